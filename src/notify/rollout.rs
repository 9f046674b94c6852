//! The messages of a rollout: its result in a thread and on the pull, and a landing's
//! `planwire/apply` status.

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::Notifier;
use crate::domain::command::button::{About, Action, rollout_actions, rollout_stamp};
use crate::domain::commit_status::{Status, StatusState};
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::Button;
use crate::domain::rollout::incident::Incident;
use crate::domain::rollout::recovery::Recovered;
use crate::domain::rollout::target::{Stop, Target, TargetState};
use crate::domain::rollout::{Rollout, Trigger};
use crate::domain::signed_url::Detail;
use crate::domain::status::apply_status;
use crate::render::{Template, view};

impl Notifier<'_> {
    /// Brings the messages of a rollout up to date, other than its alert.
    pub async fn rollout(
        &mut self,
        rollout: &Rollout,
        targets: &[Target],
        incident: Option<&Incident>,
    ) -> Result<()> {
        let tracked = self.tx.pull_of(rollout).await?;
        let view = self
            .queries()
            .rollout_view_with(rollout, targets, incident)
            .await?;
        // A settled rollout had its result on the forge and in the thread before data was lost.
        // Only a status that was still in the outbox has to be put right.
        let is_settled = rollout.recovered == Some(Recovered::Settled);
        if is_settled && targets.is_empty() && rollout.problem.is_none() {
            return match &tracked {
                Some(tracked) if self.has_thread(tracked).await? => self.ensure_root(tracked).await,
                _ => Ok(()),
            };
        }
        if rollout.cause == Trigger::Landing && !self.ctx.leaves_to_other_tool(rollout, targets) {
            self.put_status(Status {
                commit: rollout.commit.clone(),
                context: self.ctx.config.status_names().apply,
                state: if is_settled {
                    StatusState::Success
                } else {
                    apply_status(rollout, targets)
                },
                description: self.renderer().status(Template::Result(&view)),
                url: tracked.as_ref().map(|tracked| tracked.pull.url.clone()),
                page_url: self.ctx.rollout_url(rollout, Detail::Full),
                pulls: Vec::new(),
                pipelines: Vec::new(),
                branch: Some(self.repo.apply_branch.clone()),
            })
            .await?;
        }

        let lane = Lane::slack(
            tracked
                .as_ref()
                .map_or(&rollout.id.0, |tracked| &tracked.id.0),
        );
        let mut said = self.tx.keys_in(&lane).await?;
        said.retain(|key| key.starts_with(&format!("{}:result:", rollout.id)));
        let result = result_key(rollout, targets, !said.is_empty()).filter(|_| !is_settled);
        let thread = match &tracked {
            Some(tracked) => {
                let is_left_to_digest = rollout.asked_by.is_none()
                    && targets.iter().all(|target| target.state.has_run_through())
                    && self
                        .tx
                        .no_op(&tracked.id)
                        .await?
                        .is_some_and(|no_op| no_op.stands_behind(&tracked.pull.head))
                    && self.digest_speaks_for(tracked).await?;
                let has_news = (result.is_some() && !is_left_to_digest)
                    || targets.iter().any(Target::is_alarming);
                if has_news || self.has_thread(tracked).await? {
                    self.ensure_root(tracked).await?;
                }
                Some(&tracked.id.0).filter(|_| !is_left_to_digest)
            }
            None => self
                .own_root(rollout, targets)
                .await?
                .then_some(&rollout.id.0),
        };
        for other in self.tx.merged_with(self.repo, rollout).await? {
            if self.has_thread(&other).await? {
                self.ensure_root(&other).await?;
            }
        }
        if let (Some(key), Some(thread)) = (&result, thread) {
            let parts = self.renderer().slack(Template::Result(&view));
            let buttons = self.rollout_buttons(rollout, targets);
            self.put_replies(thread, &format!("{key}:slack"), parts, buttons)
                .await?;
            said.retain(|earlier| !earlier.starts_with(key));
            if !said.is_empty() {
                self.retire(&lane, |key| said.iter().any(|earlier| earlier == key), None)
                    .await?;
            }
        }
        if let (Some(key), Some(tracked)) = (&result, &tracked) {
            self.put_comments(
                tracked,
                &format!("{key}:forge"),
                self.renderer().comments(Template::Result(&view)),
                None,
            )
            .await?;
        }
        Ok(())
    }

    /// Puts the root of the rollout's own thread, if it belongs to no pull and is no landing.
    /// Returns whether it is such a rollout.
    pub(super) async fn own_root(&mut self, rollout: &Rollout, targets: &[Target]) -> Result<bool> {
        let has_own_thread = rollout.pull.is_none()
            && match rollout.cause {
                Trigger::Branch => true,
                // It may yet turn out that there is nothing to destroy.
                Trigger::Removal => {
                    rollout.round > 0 || result_key(rollout, targets, false).is_some()
                }
                Trigger::Landing | Trigger::Abandoned | Trigger::Pull => false,
            };
        if has_own_thread {
            let view = self.queries().rollout_view(rollout, targets).await?;
            let sections = self.renderer().slack_single(match rollout.cause {
                Trigger::Removal => Template::Removal(&view),
                _ => Template::Request(&view),
            });
            let buttons = self.rollout_buttons(rollout, targets);
            let channel = self
                .ctx
                .thread_channel(targets.iter().map(|target| &target.project));
            self.put_thread_root(&rollout.id, channel, sections, buttons)
                .await?;
        }
        Ok(has_own_thread)
    }

    pub(super) fn rollout_buttons(&self, rollout: &Rollout, targets: &[Target]) -> Vec<Button> {
        let about = About::Rollout(rollout.id.clone());
        let stamp = rollout_stamp(rollout, targets);
        let buttons = |action: Action| {
            let question = match action {
                Action::Promote => view::Question::of_unpromoted,
                Action::Keep => view::Question::of_undecided,
                Action::FreeStateLock => view::Question::of_state_locks,
                _ => view::Question::of_held,
            };
            self.buttons(&[action], about.clone(), &stamp, &question(targets))
        };
        rollout_actions(targets, self.ctx.config.apply_remaining_layers)
            .into_iter()
            .flat_map(buttons)
            .collect()
    }
}

/// Returns the key of the rollout's result message, or `None` while it is in progress or has
/// nothing to report.
///
/// The key changes each time that the rollout comes to rest in a new state, so each such state gets
/// a new message. A merge that changed nothing stays silent, unless it `has_reported` before, as
/// when it said that it was waiting.
pub(super) fn result_key(
    rollout: &Rollout,
    targets: &[Target],
    has_reported: bool,
) -> Option<String> {
    let states = || targets.iter().map(|target| &target.state);
    let is_wanted = rollout.asked_by.is_some()
        || rollout.cause == Trigger::Abandoned
        || rollout.problem.is_some();
    let has_news =
        is_wanted || has_reported || states().any(|state| *state != TargetState::Unchanged);
    let mark = |target: &Target| match (&target.state, rollout.cause.is_owed()) {
        (TargetState::Unpromoted { stage, .. }, _) => stage.clone(),
        (state, true) => state.word().to_owned(),
        // A held plan that goes out of date edits its own message.
        (
            TargetState::Held(_)
            | TargetState::Waiting { .. }
            | TargetState::Dropped {
                stop: Stop::Replaced,
            },
            false,
        ) => target
            .fresh_plan
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
        (state, false) => state.word().to_owned(),
    };
    let round = (rollout.round > 0).then(|| rollout.round.to_string());
    let digest = Sha256::digest(
        targets
            .iter()
            .map(mark)
            .chain(round)
            .collect::<Vec<_>>()
            .join(" "),
    );
    (has_news && !states().any(TargetState::is_in_progress))
        .then(|| format!("{}:result:{}", rollout.id, hex::encode(&digest[..8])))
}
