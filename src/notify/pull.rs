//! The messages of a pull: its Slack root and summaries, its comment and its label.

use anyhow::Result;

use super::{Notifier, part_key, root_key};
use crate::config::{MirrorMode, Notify};
use crate::domain::command::button::{About, Action, rollout_stamp};
use crate::domain::no_op::NoOpVerdict;
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Message, Shown, SlackMessage};
use crate::domain::pull::TrackedPull;
use crate::domain::pull::label::Label;
use crate::domain::pull::run::{Run, RunResults, RunState, SummarySlot, summary_slot};
use crate::domain::queue::job::Job;
use crate::domain::summary::PullSummary;
use crate::render::{Template, view};

impl Notifier<'_> {
    /// Brings all messages of a pull up to date.
    pub async fn pull(&mut self, tracked: &TrackedPull, summary: &PullSummary) -> Result<()> {
        let view = self.queries().thread_view(tracked, summary).await?;
        let is_left_to_digest =
            summary.no_op != NoOpVerdict::No && self.digest_speaks_for(tracked).await?;
        let shown = if is_left_to_digest {
            None
        } else {
            self.place_summary(tracked, summary).await?
        };
        if shown.is_some() || self.has_thread(tracked).await? {
            self.put_root(tracked, summary, &view).await?;
        }
        if let Some(results) = shown {
            self.put_summary(tracked, &results).await?;
        }
        if let Some(current) = summary
            .current
            .as_ref()
            .filter(|current| current.run.state == RunState::Planned && tracked.pull.is_open())
        {
            self.put_plan_comment(tracked, current, &view).await?;
            if summary.needs_approval() {
                let sections = self.renderer().slack_single(Template::ApproveAgain(&view));
                let key = format!(
                    "{}:approve:{}",
                    tracked.id,
                    tracked.approved_at.unwrap_or_default()
                );
                self.put_in_thread(&tracked.id, &key, sections, Vec::new())
                    .await?;
            }
            self.waiting(tracked, summary).await?;
        }
        if tracked.pull.is_open() {
            self.put_label(tracked, summary).await?;
        }
        self.put_head_statuses(tracked, summary, &view).await
    }

    async fn put_label(&mut self, tracked: &TrackedPull, summary: &PullSummary) -> Result<()> {
        let lane = Lane::label(&tracked.id);
        let label = summary
            .current
            .as_ref()
            .and_then(Label::of)
            .filter(|_| self.ctx.config.labels);
        let may_stay = |(_, put): &(String, Message)| match put {
            Message::Label {
                label: Some(label), ..
            } => summary.is_planning() && label.is_warning(),
            _ => true,
        };
        if label.is_none() && self.tx.messages_in(&lane).await?.iter().all(may_stay) {
            return Ok(());
        }
        self.tx
            .put_message(
                &self.repo.name,
                &lane,
                &lane.name,
                &Message::Label {
                    pull: tracked.pull.number,
                    label,
                },
            )
            .await
    }

    /// Posts the plans of an aside, which is a run that is only for information. It gets messages
    /// of its own, once it has ended.
    pub async fn aside(&mut self, tracked: &TrackedPull, run: &Run) -> Result<()> {
        if run.state != RunState::Planned {
            return Ok(());
        }
        let results = self.tx.results(run).await?;
        let view = self.queries().run_view(tracked, Some(&results)).await?;
        self.ensure_root(tracked).await?;
        self.put_replies(
            &tracked.id,
            &format!("{}:slack", run.id),
            self.renderer().slack(Template::Plan(&view)),
            Vec::new(),
        )
        .await?;
        self.put_comments(
            tracked,
            &format!("{}:forge", run.id),
            self.renderer().comments(Template::Plan(&view)),
            None,
        )
        .await
    }

    pub(super) async fn has_thread(&mut self, tracked: &TrackedPull) -> Result<bool> {
        self.tx.has_message(&root_key(&tracked.id)).await
    }

    /// Brings the root of the pull's thread up to date, which starts the thread if it has none.
    pub(super) async fn ensure_root(&mut self, tracked: &TrackedPull) -> Result<()> {
        let summary = self.queries().pull_summary(tracked).await?;
        let view = self.queries().thread_view(tracked, &summary).await?;
        self.put_root(tracked, &summary, &view).await
    }

    async fn put_root(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
        view: &view::Thread,
    ) -> Result<()> {
        let TrackedPull { id, pull, .. } = tracked;
        let config = self.ctx.config;
        if config.mirror != MirrorMode::Off && !self.has_thread(tracked).await? {
            self.tx
                .enqueue(&Job::SyncRemarks {
                    repo: self.repo.name.clone(),
                    number: pull.number,
                })
                .await?;
        }
        let buttons = match &summary.rollout {
            Some((rollout, targets))
                if !pull.is_open()
                    || targets.iter().any(|target| {
                        target.held_plan().is_some() || target.state.is_unpromoted()
                    }) =>
            {
                let mut buttons = self.rollout_buttons(rollout, targets);
                let has_applied = targets.iter().any(|it| it.state.may_have_changed_project());
                if has_applied && buttons.iter().all(|button| button.action != Action::Show) {
                    buttons.extend(self.buttons(
                        &[Action::Show],
                        About::Rollout(rollout.id.clone()),
                        &rollout_stamp(rollout, targets),
                        &view::Question::default(),
                    ));
                }
                buttons
            }
            _ if pull.is_open() => {
                let can_lock =
                    pull.parent_branch() == self.repo.apply_branch && config.has_live_projects();
                let actions = summary.actions(config.apply_before_merge, can_lock);
                let question = view::Question::of_plans(summary.left_to_apply());
                self.buttons(
                    &actions,
                    About::Pull(pull.number),
                    &summary.stamp,
                    &question,
                )
            }
            _ => Vec::new(),
        };
        let applied = summary.targets().iter().map(|target| &target.project);
        let channel = self.ctx.thread_channel(summary.projects().chain(applied));
        let sections = self.renderer().slack_single(Template::Root(view));
        if summary.is_planning() {
            let message = SlackMessage {
                channel: channel.0.clone(),
                ..self.in_channel(sections, buttons)
            };
            self.put_progress(id, &root_key(id), message).await?;
        } else {
            self.put_thread_root(id, channel, sections, buttons).await?;
        }
        self.put_cross_posts(tracked, summary, channel).await
    }

    /// Decides which summary in the thread shows the pull's latest run, and stores that with the
    /// run. Returns the run's results, or `None` if the thread is not to show it. The run may be of
    /// an earlier head, and just superseded.
    async fn place_summary(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
    ) -> Result<Option<RunResults>> {
        let Some((latest, earlier)) = summary.runs.split_last() else {
            return Ok(None);
        };
        let mut results = match &summary.current {
            Some(current) if current.run.id == latest.id => current.clone(),
            _ => self.tx.results(latest).await?,
        };
        if latest.summary.is_none()
            && matches!(latest.state, RunState::Planning | RunState::Planned)
        {
            let last_shown = match earlier.iter().rfind(|run| run.summary.is_some()) {
                Some(run) => Some(self.tx.results(run).await?),
                None => None,
            };
            results.run.summary = match summary_slot(
                &results,
                last_shown.as_ref(),
                self.ctx.config.notify == Notify::All,
            ) {
                SummarySlot::None => None,
                SummarySlot::New => Some(latest.number),
                SummarySlot::Last => {
                    // An extra part would land at the end of the thread, away from the others.
                    let last = last_shown
                        .and_then(|last| last.run.summary)
                        .unwrap_or(latest.number);
                    let view = self.queries().run_view(tracked, Some(&results)).await?;
                    let parts = self.renderer().slack(Template::Plan(&view)).len();
                    let fits = self
                        .tx
                        .has_message(&part_key(&summary_key(tracked, last), parts))
                        .await?;
                    Some(if fits { last } else { latest.number })
                }
            };
            self.tx.save_run(&results.run).await?;
        }
        Ok(Some(results).filter(|results| {
            results.run.summary.is_some() && results.run.state != RunState::Discarded
        }))
    }

    async fn put_summary(&mut self, tracked: &TrackedPull, results: &RunResults) -> Result<()> {
        let key = summary_key(tracked, results.run.summary.unwrap_or(results.run.number));
        let thread = self.queries().run_view(tracked, Some(results)).await?;
        if results.run.state == RunState::Planning {
            let message = self.in_channel(
                self.renderer().slack_single(Template::Plan(&thread)),
                Vec::new(),
            );
            let message = SlackMessage {
                parent: Some(root_key(&tracked.id)),
                ..message
            };
            self.put_progress(&tracked.id, &part_key(&key, 1), message)
                .await?;
            return self.retract_parts_after(&key, 1).await;
        }
        if results.run.state != RunState::Planned {
            return self
                .put_replies(
                    &tracked.id,
                    &key,
                    vec![self.renderer().slack_single(Template::Plan(&thread))],
                    Vec::new(),
                )
                .await;
        }
        self.put_replies(
            &tracked.id,
            &key,
            self.renderer().slack(Template::Plan(&thread)),
            Vec::new(),
        )
        .await?;
        // The summary may have been posted before the failure was known, and an edit notifies
        // nobody.
        let failure_key = format!("{key}:failed");
        if results.has_failed() {
            self.put_in_thread(
                &tracked.id,
                &failure_key,
                self.renderer().slack_single(Template::PlanFailed(&thread)),
                Vec::new(),
            )
            .await
        } else {
            self.tx
                .retract_message(&self.repo.name, &failure_key)
                .await
                .map(drop)
        }
    }

    async fn put_plan_comment(
        &mut self,
        tracked: &TrackedPull,
        current: &RunResults,
        thread: &view::Thread,
    ) -> Result<()> {
        let key = format!("{}:plan", tracked.id);
        let has_nothing_to_say =
            current.concerns_nothing() && current.run.skipped.unhonoured.is_empty();
        if has_nothing_to_say && !self.tx.has_message(&part_key(&key, 1)).await? {
            return Ok(());
        }
        let parts = self.renderer().comments(Template::Plan(thread));
        let shows = Shown {
            run: current.run.id.clone(),
            parts: parts.len(),
        };
        self.put_comments(tracked, &key, parts, Some(shows)).await
    }
}

fn summary_key(tracked: &TrackedPull, slot: i64) -> String {
    format!("{}:summary:{slot}", tracked.id)
}
