//! Stores how far a run has got, has that shown, and moves the pull's locks to match.

use anyhow::Result;

use super::Planning;
use super::inputs::{self, Expected};
use crate::domain::plan::Class;
use crate::domain::project::Project;
use crate::domain::pull::Repo;
use crate::domain::pull::run::{ProjectPlan, Run, RunState};
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::lock::Lock;
use crate::transaction::RepoTx;

impl Planning<'_> {
    /// Changes the run, unless it has been stopped. With `expected`, its plans start afresh, and
    /// are returned.
    pub(super) async fn update(
        &self,
        change: impl FnOnce(&mut Run),
        expected: Option<&Expected<'_>>,
    ) -> Result<Vec<ProjectPlan>> {
        let (mut tx, repo) = self.ctx.lock().await?;
        let mut run = tx.run(&self.run.id).await?;
        let mut plans = Vec::new();
        if run.state != RunState::Planning {
            return Ok(plans);
        }
        change(&mut run);
        tx.save_run(&run).await?;
        if let Some(expected) = expected {
            inputs::create_plans(
                &mut tx,
                self.pull,
                &run,
                expected,
                self.ctx.app.settings.engine.reuse_for.0,
            )
            .await?;
            plans = tx.results(&run).await?.plans;
        }
        let moves_locks =
            (expected.is_some() || run.state == RunState::Planned) && self.may_lock(&repo);
        self.publish(&mut tx, &run, moves_locks).await?;
        tx.commit().await?;
        Ok(plans)
    }

    pub(super) fn may_lock(&self, repo: &Repo) -> bool {
        let is_next = self
            .run_context
            .pull
            .as_ref()
            .is_some_and(|it| it.pull.parent_branch() == repo.apply_branch);
        is_next && !self.run.is_aside() && self.run.base_branch == repo.apply_branch
    }

    /// Has the run shown as it stands. With `moves_locks`, the pull also queues for each project
    /// that is not known to be clean, and frees the others.
    pub(super) async fn publish(
        &self,
        tx: &mut RepoTx<'_>,
        run: &Run,
        moves_locks: bool,
    ) -> Result<()> {
        let tracked = tx.pull(self.pull).await?;
        if run.is_aside() {
            return tx.notify().aside(&tracked, run).await;
        }
        tx.refresh_pull(&tracked.id);
        if !moves_locks {
            return Ok(());
        }
        let plans = tx.results(run).await?.plans;
        let unsettled = plans
            .iter()
            .filter(|plan| plan.class() != Some(Class::Clean))
            .map(|plan| &plan.project);
        let wanted: Vec<&Project> = unsettled
            .filter(|project| self.ctx.config.locks_on_plan(project))
            .collect();
        let is_for_a_plan =
            |lock: &Lock| lock.is_of(&tracked.id) && lock.holder.kind == LockKind::Planned;
        let wanted = tx
            .queue_for_locks(&tracked, &wanted, LockKind::Planned, &tracked.pull.author)
            .await?;
        let is_done =
            |lock: &Lock| is_for_a_plan(lock) && !wanted.iter().any(|project| lock.covers(project));
        tx.release_locks_of(&tracked.id, is_done).await
    }
}
