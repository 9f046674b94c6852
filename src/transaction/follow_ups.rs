//! Queues the jobs that a change calls for: the hooks after an apply, a merge, and the approval of
//! a no-op.

use anyhow::Result;

use super::RepoTx;
use crate::domain::no_op::{NoOp, NoOpTask, NoOpVerdict, next_task};
use crate::domain::pull::TrackedPull;
use crate::domain::queue::job::Job;
use crate::domain::rollout::target::Target;
use crate::domain::summary::PullSummary;

impl RepoTx<'_> {
    /// Queues the hooks of each rollout that has come to rest, if an engine has applied anything in
    /// it.
    pub(super) async fn queue_after_apply_hooks(&mut self) -> Result<()> {
        if !self
            .ctx
            .config
            .after
            .iter()
            .any(|hook| hook.is_for("apply"))
        {
            return Ok(());
        }
        for rollout in std::mem::take(&mut self.dirty.maybe_ended) {
            if self.tx.rollout_size(&rollout).await?.running > 0 {
                continue;
            }
            let targets = self.tx.targets(&rollout).await?;
            let has = |wanted: fn(&Target) -> bool| targets.iter().any(wanted);
            if has(|target| target.state.may_have_changed_project())
                && !has(|target| target.state.is_in_progress())
            {
                self.tx
                    .enqueue(&Job::AfterApply {
                        repo: self.repo.name.clone(),
                        rollout,
                    })
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn queue_merge_or_approval(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
    ) -> Result<()> {
        if tracked.pull.is_open() && self.no_op_task(tracked, summary).await?.is_some() {
            self.tx
                .enqueue(&Job::FinishNoOp {
                    repo: self.repo.name.clone(),
                    pull: tracked.id.clone(),
                })
                .await?;
        }
        if self.is_merge_due(tracked, summary).await? {
            self.tx
                .enqueue(&Job::Merge {
                    repo: self.repo.name.clone(),
                    pull: tracked.id.clone(),
                })
                .await?;
        }
        Ok(())
    }

    /// Returns whether Planwire is to merge a pull that has been applied in full. It tries once for
    /// each head.
    pub async fn is_merge_due(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
    ) -> Result<bool> {
        let config = self.ctx.config;
        Ok(config.may_automerge()
            && summary.is_applied_in_full()
            && config.merges_by_itself(summary.projects())
            && !self.tx.has_tried_to_merge(tracked).await?
            && !self.tx.auto_merge(&tracked.id).await?.is_disabled)
    }

    /// Returns what is to be done about a pull as a no-op, with the record that this is about.
    ///
    /// An approval stands for the latest run that has met the rule, so this also moves the record
    /// on to that run.
    pub async fn no_op_task(
        &mut self,
        tracked: &TrackedPull,
        summary: &PullSummary,
    ) -> Result<Option<(NoOpTask, NoOp)>> {
        let TrackedPull { id, pull, .. } = tracked;
        let mut so_far = self.tx.no_op(id).await?;
        let run = summary
            .current
            .as_ref()
            .filter(|_| summary.no_op == NoOpVerdict::Yes)
            .map(|it| it.run.id.clone());
        if let (Some(no_op), Some(run)) = (&mut so_far, &run)
            && no_op.stands_behind(&pull.head)
            && no_op.run != *run
        {
            no_op.run = run.clone();
            self.tx.save_no_op(no_op).await?;
        }
        let merges = self.ctx.config.no_op().is_some_and(|rule| rule.merge);
        Ok(
            match next_task(summary.no_op, merges, &pull.head, so_far.as_ref())
                .filter(|_| pull.is_open())
            {
                Some(NoOpTask::Approve) => {
                    run.map(|run| (NoOpTask::Approve, NoOp::begun(id, &pull.head, run)))
                }
                task => task.zip(so_far),
            },
        )
    }
}
