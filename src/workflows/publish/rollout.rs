//! The messages of a rollout: its result in a thread and on the pull, and a landing's `planwire/apply`.

use std::collections::BTreeMap;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{Publisher, slack_lane};
use crate::domain::button::{About, Action, rollout_actions, rollout_stamp};
use crate::domain::incident::Subject;
use crate::domain::link::{Detail, RunRef};
use crate::domain::message::{Button, Status, StatusState};
use crate::domain::pull::TrackedPull;
use crate::domain::recovery::Recovered;
use crate::domain::rights::{Principal, Privilege};
use crate::domain::rollout::{Cause, Rollout};
use crate::domain::status::apply_status;
use crate::domain::target::{Stop, Target, TargetState};
use crate::render::{Page, view};
use crate::workflows::landings::merged_with;

impl Publisher<'_> {
    pub async fn rollout(&mut self, rollout: &Rollout, targets: &[Target]) -> Result<()> {
        let (tracked, view) = (self.pull_of(rollout).await?, self.rollout_view(rollout, targets).await?);
        // The forge and the thread have had its result. Only a status that was still in the outbox has to be put right.
        let is_settled = rollout.recovered == Some(Recovered::Settled);
        if is_settled && targets.is_empty() && rollout.problem.is_none() {
            return match &tracked {
                Some(tracked) if self.has_thread(tracked).await? => self.ensure_root(tracked).await,
                _ => Ok(()),
            };
        }
        if rollout.cause == Cause::Landing && !self.is_left_to_other_tool(rollout, targets) {
            self.put_status(Status {
                commit: rollout.commit.clone(),
                context: self.scope.config.status_names().apply,
                state: if is_settled { StatusState::Success } else { apply_status(rollout, targets) },
                description: self.renderer().status(Page::Result(&view)),
                url: tracked.as_ref().map(|tracked| tracked.pull.url.clone()),
                page_url: self.rollout_url(rollout, Detail::Full),
                pulls: Vec::new(),
                pipelines: Vec::new(),
                branch: Some(self.repo.apply_branch.clone()),
            })
            .await?;
        }

        let lane = slack_lane(tracked.as_ref().map_or(&rollout.id.0, |tracked| &tracked.id.0));
        let mut said = self.tx.keys_in(&lane).await?;
        said.retain(|key| key.starts_with(&format!("{}:result:", rollout.id)));
        let result = result_key(rollout, targets, !said.is_empty()).filter(|_| !is_settled);
        let thread = match &tracked {
            Some(tracked) => {
                let is_left_to_digest = rollout.asked_by.is_none()
                    && targets.iter().all(|target| target.state.has_run_through())
                    && self.tx.no_op(&tracked.id).await?.is_some_and(|no_op| no_op.stands_behind(&tracked.pull.head))
                    && self.digest_speaks_for(tracked).await?;
                let has_news = (result.is_some() && !is_left_to_digest) || targets.iter().any(Target::is_alarming);
                if has_news || self.has_thread(tracked).await? {
                    self.ensure_root(tracked).await?;
                }
                Some(&tracked.id.0).filter(|_| !is_left_to_digest)
            }
            None => self.own_root(rollout, targets).await?.then_some(&rollout.id.0),
        };
        for other in merged_with(self.tx, self.repo, rollout).await? {
            if self.has_thread(&other).await? {
                self.ensure_root(&other).await?;
            }
        }
        if let (Some(key), Some(thread)) = (&result, thread) {
            let (parts, buttons) = (self.renderer().slack(Page::Result(&view)), self.rollout_buttons(rollout, targets));
            self.put_replies(thread, &format!("{key}:slack"), parts, buttons).await?;
            said.retain(|earlier| !earlier.starts_with(key));
            if !said.is_empty() {
                self.retire(&lane, |key| said.iter().any(|earlier| earlier == key), None).await?;
            }
        }
        if let (Some(key), Some(tracked)) = (&result, &tracked) {
            self.put_comments(tracked, &format!("{key}:forge"), self.renderer().comments(Page::Result(&view)), None)
                .await?;
        }
        self.rollout_incident(rollout, targets, tracked.as_ref(), &view, result.filter(|_| thread.is_none())).await
    }

    /// In shadow mode, a landing with nothing to apply says nothing of whether it has been applied.
    pub(super) fn is_left_to_other_tool(&self, rollout: &Rollout, targets: &[Target]) -> bool {
        self.scope.config.is_shadow() && targets.is_empty() && rollout.problem.is_none()
    }

    /// What is asked of the repository gets a thread of its own. Returns whether this is such a rollout.
    pub(super) async fn own_root(&mut self, rollout: &Rollout, targets: &[Target]) -> Result<bool> {
        let has_own_thread = rollout.cause == Cause::Branch && rollout.pull.is_none();
        if has_own_thread {
            let view = self.rollout_view(rollout, targets).await?;
            let (sections, buttons) =
                (self.renderer().slack_single(Page::Request(&view)), self.rollout_buttons(rollout, targets));
            let channel = self.thread_channel(targets.iter().map(|target| &target.project));
            self.put_thread_root(&rollout.id, channel, sections, buttons).await?;
        }
        Ok(has_own_thread)
    }

    pub(super) fn rollout_buttons(&self, rollout: &Rollout, targets: &[Target]) -> Vec<Button> {
        let (about, stamp) = (About::Rollout(rollout.id.clone()), rollout_stamp(rollout, targets));
        let buttons = |action: Action| {
            let question =
                if action == Action::Promote { view::Question::of_unpromoted } else { view::Question::of_held };
            self.buttons(&[action], about.clone(), &stamp, &question(targets))
        };
        rollout_actions(targets, self.scope.config.apply_remaining_layers).into_iter().flat_map(buttons).collect()
    }

    pub async fn rollout_view(&mut self, rollout: &Rollout, targets: &[Target]) -> Result<view::Rollout> {
        let mut plans = BTreeMap::new();
        for target in targets {
            let is_refreshed = target.is_refresh() && matches!(target.state, TargetState::Applied { .. });
            let is_shown = is_refreshed || matches!(target.state, TargetState::Held(_));
            let may_be_unchecked = self.scope.config.allow_unchecked_apply && target.state.may_have_changed_project();
            if let Some(plan) = target.fresh_plan.as_ref().filter(|_| is_shown || may_be_unchecked) {
                plans.insert(target.id.clone(), self.tx.report(plan).await?);
            }
        }
        let incident = self.tx.current_incident(&self.repo.id, &Subject::Rollout(rollout.id.clone())).await?;
        let origin = view::Origin {
            repo: self.repo.name.path.clone(),
            branch: self.repo.apply_branch.clone(),
            commit_url: self.scope.forge.commit_url(&self.repo.name, &rollout.commit),
            pull: match self.pull_of(rollout).await? {
                Some(tracked) => Some(self.pull_view(&tracked.pull).await?),
                None => None,
            },
            asked_by: match &rollout.asked_by {
                Some(actor) => Some(self.person(&actor.login).await?),
                None => None,
            },
            run_url: self.rollout_url(rollout, Detail::AsInSlack),
            allows_remaining: self.scope.config.apply_remaining_layers,
            may_confirm: Vec::from_iter(self.allowed_to_confirm(targets).iter().map(ToString::to_string)),
            acknowledged_by: incident.and_then(|incident| incident.acknowledged_by),
            // With routes, a resolved alert no longer shows whose trouble it was.
            alerts_mention: self
                .alerts_mention(targets)
                .filter(|_| !rollout.resolved || self.scope.config.routes().next().is_none()),
        };
        Ok(view::Rollout::of(origin, rollout, targets, &plans, self.shows_diff()))
    }

    /// The narrowest `allow_apply` over the first held plan that destroys something. Empty for every writer.
    fn allowed_to_confirm(&self, targets: &[Target]) -> &[Principal] {
        let Some(target) = targets.iter().find(|target| target.destructive_hold().is_some()) else { return &[] };
        let mut lists = self.scope.config.allowed(Privilege::Apply).iter();
        lists.rfind(|(glob, _)| glob.matches_project(&target.project.key)).map_or(&[], |(_, allowed)| allowed)
    }

    pub(super) fn rollout_url(&self, rollout: &Rollout, detail: Detail) -> Option<String> {
        self.scope.app.run_url(&RunRef::Apply(rollout.id.clone()), detail, rollout.created_at)
    }

    pub async fn pull_of(&mut self, rollout: &Rollout) -> Result<Option<TrackedPull>> {
        match &rollout.pull {
            Some(id) => self.tx.pull(id).await.map(Some),
            None => Ok(None),
        }
    }
}

/// A rollout reports each time that it comes to rest in a new state. A merge that changed nothing stays silent,
/// unless it has said that it is waiting.
fn result_key(rollout: &Rollout, targets: &[Target], has_reported: bool) -> Option<String> {
    let states = || targets.iter().map(|target| &target.state);
    let is_wanted = rollout.asked_by.is_some() || rollout.cause == Cause::Abandoned || rollout.problem.is_some();
    let has_news = is_wanted || has_reported || states().any(|state| *state != TargetState::Unchanged);
    let mark = |target: &Target| match (&target.state, rollout.cause.is_owed()) {
        (TargetState::Unpromoted { stage, .. }, _) => stage.clone(),
        (state, true) => state.word().to_owned(),
        // A held plan that goes out of date edits its own message.
        (TargetState::Held(_) | TargetState::Waiting { .. } | TargetState::Dropped { stop: Stop::Replaced }, false) => {
            target.fresh_plan.as_ref().map(ToString::to_string).unwrap_or_default()
        }
        (state, false) => state.word().to_owned(),
    };
    let round = (rollout.round > 0).then(|| rollout.round.to_string());
    let digest = Sha256::digest(targets.iter().map(mark).chain(round).collect::<Vec<_>>().join(" "));
    (has_news && !states().any(TargetState::is_in_progress))
        .then(|| format!("{}:result:{}", rollout.id, hex::encode(&digest[..8])))
}
