//! Records what becomes of targets, and what that means for earlier targets and for open pulls.

use anyhow::Result;

use super::RepoTx;
use crate::domain::PullId;
use crate::domain::commit::CommitId;
use crate::domain::project::ProjectKey;
use crate::domain::queue::job::Job;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::supersede::superseded_by;
use crate::domain::rollout::target::{Stop, Target, TargetState};
use crate::store::Priority;

impl RepoTx<'_> {
    pub async fn set_state(&mut self, target: &Target, state: &TargetState) -> Result<()> {
        if target.state.is_in_progress() && !state.is_in_progress() {
            self.dirty.maybe_ended.insert(target.rollout.clone());
        }
        self.tx.set_target_state(&target.id, state).await
    }

    /// Gives a target up. One that is running is left word, and ends by itself.
    pub async fn stop_target(&mut self, target: &Target, stop: &Stop) -> Result<()> {
        if target.state.may_be_running() {
            self.tx.ask_to_stop(&target.id, stop).await
        } else {
            self.set_state(target, &target.stopped(stop.clone())).await
        }
    }

    /// Records how a target's own job has ended, at `commit`.
    pub async fn finish_target(
        &mut self,
        target: &Target,
        state: &TargetState,
        commit: &CommitId,
    ) -> Result<()> {
        // Its outcome may have been unknown until now.
        self.dirty.maybe_ended.insert(target.rollout.clone());
        self.dirty.succeeded = state.has_run_through().then(|| target.clone());
        self.record_outcome(target, state, commit).await
    }

    /// Records a target's outcome at `commit`, and what that means for earlier targets, for drift
    /// and for open pulls.
    pub async fn record_outcome(
        &mut self,
        target: &Target,
        state: &TargetState,
        commit: &CommitId,
    ) -> Result<()> {
        self.set_state(target, state).await?;
        self.update_drift_after(target, state).await?;
        if state.is_expected_wait() {
            self.queue_sweep().await?;
        }
        if state.is_success() && target.is_full_branch_run() {
            self.supersede_earlier(target, state, commit).await?;
        }
        // Even a clean merge can change another pull's plan, as when it changes a variable that
        // only that pull uses.
        let is_merge = target.cause.is_owed() && target.order.is_none();
        if is_merge || (state.may_have_changed_project() && !target.only_unlocks()) {
            self.invalidate_plans(target, state).await?;
        }
        Ok(())
    }

    /// Ends what earlier targets and open pulls had left in a project that is now in line with the
    /// apply branch.
    async fn supersede_earlier(
        &mut self,
        target: &Target,
        state: &TargetState,
        commit: &CommitId,
    ) -> Result<()> {
        // `resolve` runs no code, so it says nothing of a pull that is live here, unless it is
        // about that very pull.
        let is_still_live = match (state, &target.pull) {
            (TargetState::Resolved { .. }, Some(pull)) if target.cause == Trigger::Abandoned => {
                let live = self
                    .tx
                    .live_pull(&self.repo.id, &target.project.key)
                    .await?;
                live.as_ref() != Some(pull) || self.tx.pull(pull).await?.pull.is_open()
            }
            (state, _) => matches!(state, TargetState::Resolved { .. }),
        };
        if !is_still_live {
            self.tx.set_live_pull(&target.project_id, None).await?;
        }
        let live = self.tx.live_targets_on(&target.project_id).await?;
        for earlier in superseded_by(target, &live) {
            let superseded = TargetState::Superseded {
                by: commit.clone(),
                orphaned: *state == TargetState::Removed,
            };
            self.set_state(earlier, &superseded).await?;
        }
        Ok(())
    }

    /// Marks as out of date the open pulls' plans of a target's project, and of those that read its
    /// outputs.
    async fn invalidate_plans(&mut self, target: &Target, state: &TargetState) -> Result<()> {
        let project = &target.project.key;
        self.tx
            .invalidate_plans_downstream_of(&self.repo.id, project)
            .await?;
        let keeps_plan = match target.applied_pull() {
            _ if matches!(state, TargetState::Resolved { .. }) || target.repair().is_some() => None,
            Some(pull) if !self.feeds_own_pull(pull, target, state).await? => Some(pull),
            _ => None,
        };
        let mut stale = self
            .tx
            .mark_stale(&self.repo.id, project, keeps_plan)
            .await?;
        if matches!(state, TargetState::Applied { totals } if totals.output > 0) {
            for reader in self.tx.planned_downstream(&self.repo.id, project).await? {
                stale.extend(
                    self.tx
                        .mark_stale(&self.repo.id, &reader, keeps_plan)
                        .await?,
                );
            }
        }
        self.plan_again(stale).await
    }

    /// Returns whether a pull's apply has changed outputs under a project of its own that is not
    /// being applied with it.
    async fn feeds_own_pull(
        &mut self,
        pull: &PullId,
        target: &Target,
        state: &TargetState,
    ) -> Result<bool> {
        let changed_outputs = matches!(state, TargetState::Applied { totals } if totals.output > 0);
        let Some(run) = self.tx.runs(pull).await?.pop().filter(|_| changed_outputs) else {
            return Ok(false);
        };
        let together = self.tx.targets(&target.rollout).await?;
        let follows = |key: &ProjectKey| together.iter().any(|other| other.project.key == *key);
        let plans = self.tx.results(&run).await?.plans;
        Ok(target.is_refresh()
            || plans.iter().any(|plan| {
                plan.project.upstream.contains(&target.project.key) && !follows(&plan.project.key)
            }))
    }

    /// Has pulls whose plans are out of date say so, and planned again shortly.
    pub async fn plan_again(&mut self, stale: Vec<PullId>) -> Result<()> {
        for id in stale {
            let number = self.tx.pull(&id).await?.pull.number;
            let sync = Job::SyncPull {
                repo: self.repo.name.clone(),
                number,
            };
            self.tx
                .schedule(
                    &sync,
                    self.ctx.app.settings.replan_delay.0,
                    Priority::Normal,
                )
                .await?;
            self.refresh_pull(&id);
        }
        Ok(())
    }
}
