//! Starts the targets whose turn has come. `domain::rollout::schedule` decides which.

use std::time::Duration;

use anyhow::Result;

use super::RepoTx;
use crate::domain::queue::job::Job;
use crate::domain::remote::rate_limit::progress_interval;
use crate::domain::rollout::lock::Lock;
use crate::domain::rollout::schedule::{is_awaited, next_states};
use crate::domain::rollout::supersede::stranded;
use crate::domain::rollout::target::{Target, TargetState};
use crate::store::Priority;

/// With more targets than this waiting for an engine, a rollout's successes are dealt with
/// together.
const BATCH_THRESHOLD: usize = 8;

impl RepoTx<'_> {
    /// Leaves the scheduler to a later job, if one success of a long rollout is all that has
    /// happened.
    ///
    /// The scheduler takes time in proportion to the rollout, so running it after each project
    /// would be quadratic. It can wait while the engines have work enough and nothing is queued
    /// behind that project.
    pub(super) async fn put_off_scheduler(&mut self) -> Result<bool> {
        let Some(done) = self.dirty.succeeded.take() else {
            return Ok(false);
        };
        let size = self.tx.rollout_size(&done.rollout).await?;
        let is_far_from_done =
            size.running > BATCH_THRESHOLD + self.ctx.app.runner.parallelism().get();
        let is_routine = self.dirty.pulls.is_empty() && self.tx.changes.rollouts.len() == 1;
        if !is_far_from_done
            || !is_routine
            || self
                .tx
                .has_queued_behind(&self.repo.id, &done.project.key)
                .await?
        {
            return Ok(false);
        }
        let job = Job::Report {
            repo: self.repo.name.clone(),
            rollout: done.rollout,
        };
        self.tx
            .schedule(&job, progress_interval(size.all), Priority::Normal)
            .await?;
        Ok(true)
    }

    /// Hands out locks, and starts every target whose turn has come. Returns the locks as they are
    /// then, or none if nothing has changed that it goes by.
    pub(super) async fn run_scheduler(&mut self) -> Result<Vec<Lock>> {
        if self.tx.changes.rollouts.is_empty() && !self.tx.changes.locks_or_repo {
            return Ok(Vec::new());
        }
        self.begin_due_freezes().await?;
        let mut targets = self.tx.live_targets(&self.repo.id).await?;
        let mut locks = self.tx.locks(&self.repo.id).await?;
        self.drop_stranded(&mut targets, &locks).await?;
        self.hand_out_locks(&targets, &mut locks).await?;

        let stages = &self.ctx.config.stages;
        for (target, state) in targets.iter().zip(next_states(&targets, &locks, stages)) {
            if state == target.state || (state == TargetState::Running && self.repo.rewritten) {
                continue;
            }
            self.set_state(target, &state).await?;
            if state == TargetState::Running {
                let priority = if is_awaited(target, &targets, stages) {
                    Priority::Normal
                } else {
                    Priority::Low
                };
                let job = Job::Apply {
                    repo: self.repo.name.clone(),
                    target: target.id.clone(),
                };
                self.tx.schedule(&job, Duration::ZERO, priority).await?;
            } else if matches!(state, TargetState::Locked(_)) {
                self.queue_sweep().await?;
            }
        }
        Ok(locks)
    }

    /// Drops the targets that a person asked for and that can no longer go on.
    async fn drop_stranded(&mut self, targets: &mut [Target], locks: &[Lock]) -> Result<()> {
        let stages = &self.ctx.config.stages;
        while let Some((at, stop)) = targets
            .iter()
            .enumerate()
            .find_map(|(at, target)| Some((at, stranded(target, targets, locks, stages)?)))
        {
            let dropped = TargetState::Dropped { stop };
            self.set_state(&targets[at], &dropped).await?;
            targets[at].state = dropped;
        }
        Ok(())
    }
}
