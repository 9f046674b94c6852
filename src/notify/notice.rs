//! Posts notices, which are short records of what was done and by whom, in every place that they
//! concern.

use std::collections::BTreeSet;

use anyhow::Result;

use super::incident::AlertPlace;
use super::{Notifier, part_key};
use crate::config::ChannelId;
use crate::domain::command::button::{About, Action, backlog_stamp};
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Message, SlackMessage};
use crate::domain::project::ProjectKey;
use crate::domain::pull::TrackedPull;
use crate::domain::rollout::Rollout;
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::lock::{Lock, wanted_by};
use crate::domain::summary::PullSummary;
use crate::domain::{IncidentId, PullId};
use crate::render::view::{Notice, NoticeKind};
use crate::render::{Template, view};

const BACKLOG: &str = "backlog";

/// Where a notice is posted. If this names no thread, the notice goes to the repository's channel.
#[derive(Default)]
pub struct Audience {
    /// The pulls to tell, each in its thread and on the pull itself.
    pub pulls: Vec<TrackedPull>,
    pub rollouts: Vec<Rollout>,
    pub incidents: Vec<IncidentId>,
    /// Whether the notice is too minor to start a pull's thread for.
    pub is_quiet: bool,
    /// Whether the repository's channel is told even if a thread is.
    pub includes_channel: bool,
    /// The projects whose alerts channels are told too.
    pub alerted: Vec<ProjectKey>,
}

impl Audience {
    /// Whether the notice is sure to be a message of its own in the repository's channel.
    pub fn is_told_in_channel(&self) -> bool {
        let has_thread =
            !self.pulls.is_empty() || !self.rollouts.is_empty() || !self.incidents.is_empty();
        self.includes_channel || !has_thread
    }

    pub fn of_pull(tracked: &TrackedPull) -> Self {
        Self {
            pulls: vec![tracked.clone()],
            ..Self::default()
        }
    }
}

impl Notifier<'_> {
    /// Posts a notice to its audience. `name` goes into its keys, and must tell it from all other
    /// notices in the repository.
    pub async fn announce(
        &mut self,
        name: &str,
        audience: &Audience,
        notice: &Notice,
    ) -> Result<()> {
        let sections = self.renderer().slack_single(Template::Notice(notice));
        let mut has_place = !audience.pulls.is_empty() || !audience.incidents.is_empty();
        for tracked in &audience.pulls {
            if !audience.is_quiet || self.has_thread(tracked).await? {
                self.ensure_root(tracked).await?;
                self.put_in_thread(
                    &tracked.id,
                    &format!("{}:{name}", tracked.id),
                    sections.clone(),
                    Vec::new(),
                )
                .await?;
            }
            self.put_comments(
                tracked,
                &comment_key(name, tracked),
                self.renderer().comments(Template::Notice(notice)),
                None,
            )
            .await?;
        }
        for rollout in &audience.rollouts {
            let targets = self.tx.targets(&rollout.id).await?;
            if self.own_root(rollout, &targets).await? {
                has_place = true;
                self.put_in_thread(
                    &rollout.id,
                    &format!("{}:{name}", rollout.id),
                    sections.clone(),
                    Vec::new(),
                )
                .await?;
            }
        }
        for incident in &audience.incidents {
            self.put_alert(
                incident,
                AlertPlace::Reply(name.to_owned()),
                sections.clone().into(),
            )
            .await?;
        }
        let settings = &self.ctx.app.settings;
        let config = self.ctx.config;
        for channel in audience
            .alerted
            .iter()
            .map(|it| self.ctx.alerts_channel_of(it))
            .collect::<BTreeSet<_>>()
        {
            if channel != settings.channel(config) || !audience.includes_channel {
                self.put_in_alerts_channel(name, channel, notice).await?;
            }
        }
        if has_place && !audience.includes_channel {
            Ok(())
        } else {
            self.put_in_channel(name, Message::Slack(self.in_channel(sections, Vec::new())))
                .await
        }
    }

    /// Tells the repository's alerts channel that Planwire has lost data.
    pub async fn data_lost(&mut self) -> Result<()> {
        let channel = self.ctx.app.settings.alerts_channel(self.ctx.config);
        let notice = Notice::of(
            NoticeKind::DataLost {
                alerts_mention: self.ctx.alerts_mention(&[]),
            },
            self.repo,
        );
        self.put_in_alerts_channel(&format!("data-lost-{}", self.tx.now), channel, &notice)
            .await
    }

    /// Posts a notice in an alerts channel. It gets a lane of its own, so that a channel that
    /// refuses it holds up nothing else.
    async fn put_in_alerts_channel(
        &mut self,
        name: &str,
        channel: &ChannelId,
        notice: &Notice,
    ) -> Result<()> {
        let message = self.in_channel(
            self.renderer().slack_single(Template::Notice(notice)),
            Vec::new(),
        );
        let message = Message::Slack(SlackMessage {
            channel: channel.0.clone(),
            ..message
        });
        let repo = &self.repo.id;
        let channel = &channel.0;
        let lane = Lane::slack_aside(repo, &format!("@{channel}"));
        let key = format!("{repo}:{name}@{channel}");
        self.tx
            .put_message(&self.repo.name, &lane, &key, &message)
            .await
    }

    async fn has_announced(&mut self, name: &str, tracked: &TrackedPull) -> Result<bool> {
        self.tx
            .has_message(&part_key(&comment_key(name, tracked), 1))
            .await
    }

    /// Tells a pull whose locks it is waiting for. It does nothing while an apply of the pull is
    /// pending, as that says so in its own result.
    pub(super) async fn waiting(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
    ) -> Result<()> {
        let is_applying = summary
            .targets()
            .iter()
            .any(|target| target.state.is_pending());
        let Some(first) = wanted_by(&tracked.id, &summary.locks).next() else {
            return Ok(());
        };
        if is_applying || summary.waits_for.is_empty() {
            return Ok(());
        }
        let locks = view::Lock::grouped(summary.waits_for.iter().map(|lock| &lock.holder));
        let notice = Notice::of(NoticeKind::Waiting { locks }, self.repo);
        self.announce(&waiting_name(first), &Audience::of_pull(tracked), &notice)
            .await
    }

    /// Tells a pull that it has got its locks, if it was told earlier that it had to wait. `before`
    /// is all the locks as they stood before it got them.
    pub async fn granted(&mut self, pull: &PullId, before: &[Lock]) -> Result<()> {
        let tracked = self.tx.pull(pull).await?;
        let wanted = wanted_by(pull, before).collect::<Vec<_>>();
        let Some(first) = wanted.first() else {
            return Ok(());
        };
        if !self.has_announced(&waiting_name(first), &tracked).await? {
            return Ok(());
        }
        let notice = Notice {
            by: Some(self.queries().person(&tracked.pull.author).await?),
            projects: wanted
                .iter()
                .filter_map(|lock| lock.holder.project.clone())
                .collect(),
            ..Notice::of(NoticeKind::Granted, self.repo)
        };
        self.announce(
            &format!("granted:{}", first.id),
            &Audience::of_pull(&tracked),
            &notice,
        )
        .await
    }

    /// Lists what waited behind a freeze, and asks for confirmation before that is applied. It asks
    /// again whenever the list changes.
    pub async fn backlog(&mut self, locks: &[Lock]) -> Result<()> {
        let Some(lock) = locks
            .iter()
            .find(|lock| lock.holder.kind == LockKind::Backlog)
        else {
            return Ok(());
        };
        let mut targets = self.tx.live_targets(&self.repo.id).await?;
        targets.retain(|target| target.is_in_backlog());
        let mut entries = Vec::new();
        let mut all_reviewed = Vec::new();
        for together in targets.chunk_by(|a, b| a.rollout == b.rollout) {
            let rollout = self.tx.rollout(&together[0].rollout).await?;
            let earlier = all_reviewed.len();
            for plan in together
                .iter()
                .flat_map(|target| &target.reviewed_plan)
                .collect::<Vec<_>>()
            {
                all_reviewed.push(self.tx.report(plan).await?);
            }
            entries.push(view::BacklogEntry::of(
                self.queries().rollout_view(&rollout, together).await?,
                &all_reviewed[earlier..],
            ));
        }
        if entries.is_empty() {
            return Ok(());
        }
        let stamp = backlog_stamp(&targets);
        let lifted_by = self.queries().person(&lock.holder.login).await?;
        let view = view::Backlog {
            repo: self.repo.name.path.clone(),
            stamp: stamp.clone(),
            lifted_by,
            entries,
        };
        let buttons = self.buttons(
            &[Action::Confirm],
            About::Repo,
            &stamp,
            &view::Question::of_backlog(&targets, &all_reviewed),
        );
        let message = self.in_channel(
            self.renderer().slack_single(Template::Backlog(&view)),
            buttons,
        );
        let name = format!("{BACKLOG}:{}:{stamp}", lock.id);
        self.retire_backlogs(Some(&name)).await?;
        self.put_in_channel(&name, Message::Slack(message)).await
    }

    /// Takes the request for confirmation off each list of a backlog, but for the one called
    /// `current`.
    pub async fn retire_backlogs(&mut self, current: Option<&str>) -> Result<()> {
        let prefix = format!("{}:{BACKLOG}:", self.repo.id);
        let is_past =
            |key: &str| key.starts_with(&prefix) && current.is_none_or(|name| !key.ends_with(name));
        self.retire(&Lane::slack(&self.repo.id), is_past, None)
            .await
    }

    pub(super) async fn put_in_channel(&mut self, name: &str, message: Message) -> Result<()> {
        self.tx
            .put_message(
                &self.repo.name,
                &Lane::slack(&self.repo.id),
                &format!("{}:{name}", self.repo.id),
                &message,
            )
            .await
    }
}

fn comment_key(name: &str, tracked: &TrackedPull) -> String {
    format!("{}:{name}:forge", tracked.id)
}

fn waiting_name(wanted: &Lock) -> String {
    format!("waiting:{}", wanted.id)
}
