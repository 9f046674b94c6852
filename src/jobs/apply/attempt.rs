//! Records an attempt, and starts its engine.

use std::time::SystemTime;

use anyhow::{Result, ensure};

use super::{Applying, monitor, on_runner};
use crate::domain::PlanId;
use crate::domain::plan::Class;
use crate::domain::plan::operation::Operation;
use crate::domain::project::backend::StateId;
use crate::domain::pull::Repo;
use crate::domain::pull::run::ProjectPlan;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::holder::{Holder, LockKind};
use crate::domain::rollout::lock::Lock;
use crate::domain::rollout::supersede::voided_by;
use crate::domain::rollout::target::{
    ApplyRequest, Failure, FailureKind, Intent, Remaining, TargetState,
};
use crate::engine::{ApplyOutcome, PreparedApply};
use crate::queries::reviewed::reviewed_plans;
use crate::runner::{FreshPlan, Grant};
use crate::services::repos::recovery::witness;
use crate::store::{Attempt, NewTarget, ON_A_RUNNER, Tx, new_id};
use crate::transaction::RepoTx;

impl Applying<'_> {
    pub(super) async fn record_attempt(
        &self,
        tx: &mut RepoTx<'_>,
        repo: &Repo,
        fresh: &FreshPlan,
        backend: &StateId,
        plan: PlanId,
    ) -> Result<Attempt> {
        let is_leased = match self.target.moves_project() {
            true => {
                tx.bind_project(&self.lease, &backend.current, &fresh.commit)
                    .await?
            }
            false => tx.holds_lease(&self.lease).await?,
        };
        ensure!(is_leased, "another worker has taken over the lease");
        if self.target.cause == Trigger::Pull && !self.target.only_unlocks() {
            self.mark_live(tx, repo).await?;
        } else if self.target.moves_project() && fresh.planned.outcome.report.totals().output > 0 {
            self.add_dependents(tx, repo, fresh).await?;
        }
        if fresh.planned.outcome.report.class != Class::Clean {
            let live = tx.held_targets(&repo.id).await?;
            for held in voided_by(&self.target, &live) {
                tx.set_state(held, &held.voided()).await?;
            }
        }
        let (host, folder) = match fresh.task() {
            Some(task) => (ON_A_RUNNER.to_owned(), task.to_string()),
            None => (self.ctx.app.data_dir.host.clone(), fresh.folder_name()),
        };
        let attempt = Attempt {
            id: new_id().into(),
            target: self.target.id.clone(),
            plan,
            commit: fresh.commit.clone(),
            host,
            folder,
            started_at: tx.now,
        };
        tx.add_attempt(&attempt).await.map(|()| attempt)
    }

    /// Marks the pull's code as live in the project. From now on its lock lasts until the pull
    /// ends.
    async fn mark_live(&self, tx: &mut Tx, repo: &Repo) -> Result<()> {
        tx.set_live_pull(&self.target.project_id, self.target.pull.as_ref())
            .await?;
        for lock in tx.locks(&repo.id).await? {
            if lock.pull == self.target.pull && lock.covers(&self.target.project_id) {
                let holder = Holder {
                    kind: LockKind::Applied,
                    expires_at: None,
                    ..lock.holder.clone()
                };
                tx.save_lock(&repo.id, &Lock { holder, ..lock }).await?;
            }
        }
        Ok(())
    }

    /// Adds the projects that read a changed output to the rollout. They join now, and wait, so
    /// that they are not forgotten if this apply stops half way.
    async fn add_dependents(&self, tx: &mut Tx, repo: &Repo, fresh: &FreshPlan) -> Result<()> {
        let outputs = fresh.planned.outcome.report.changed_outputs();
        let mut dependents = fresh
            .catalog
            .dependents_reading(&fresh.project.key, &outputs);
        dependents.retain(|dependent| self.ctx.config.is_live(&dependent.key));
        if dependents.is_empty() {
            return Ok(());
        }
        let present = tx.targets(&self.target.rollout).await?;
        let order = self
            .target
            .asker()
            .and_then(|asker| match self.target.remaining() {
                Some(_) => Some(ApplyRequest {
                    remaining: Some(Remaining::Includes),
                    ..ApplyRequest::indirect(None, asker)
                }),
                None => (self.target.cause == Trigger::Branch)
                    .then(|| ApplyRequest::new(Intent::Plan, asker, Operation::APPLY)),
            });
        let order = order.map(|order| ApplyRequest {
            caused_by: self.target.causer(),
            ..order
        });
        let look_aheads = self.reviewed_look_aheads(tx).await?;
        for dependent in dependents {
            match present
                .iter()
                .find(|target| target.project.key == dependent.key)
            {
                // A recheck may have found it clean while this project was still to be applied.
                Some(settled)
                    if matches!(
                        settled.state,
                        TargetState::Unchanged | TargetState::Superseded { .. }
                    ) =>
                {
                    tx.requeue_target(&settled.id, order.as_ref(), settled.reviewed_plan.as_ref())
                        .await?;
                }
                Some(_) => {}
                None => {
                    let target = NewTarget {
                        reviewed: look_aheads
                            .iter()
                            .find(|it| it.project.key == dependent.key),
                        order: order.as_ref(),
                        is_dependent: true,
                        ..NewTarget::of(&dependent)
                    };
                    tx.add_target(&repo.id, &self.target.rollout, target)
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Returns the look-aheads among the reviewed plans of the target's merge.
    async fn reviewed_look_aheads(&self, tx: &mut Tx) -> Result<Vec<ProjectPlan>> {
        let (Trigger::Landing, Some(pull)) = (self.target.cause, &self.target.pull) else {
            return Ok(Vec::new());
        };
        let tracked = tx.pull(pull).await?;
        let mut plans = reviewed_plans(tx, Some(&tracked)).await?;
        plans.retain(|plan| plan.look_ahead().is_some());
        Ok(plans)
    }

    /// Adds every dependent project, for a landing in doubt whose project is clean. There is no
    /// telling which outputs it has changed.
    pub(super) async fn add_all_dependents(
        &self,
        tx: &mut Tx,
        repo: &Repo,
        fresh: &FreshPlan,
    ) -> Result<()> {
        let present = tx.targets(&self.target.rollout).await?;
        let mut dependents = fresh.catalog.all();
        dependents.retain(|it| {
            it.upstream.contains(&fresh.project.key) && self.ctx.config.is_live(&it.key)
        });
        for dependent in dependents
            .iter()
            .filter(|it| present.iter().all(|target| target.project.key != it.key))
        {
            tx.add_target(
                &repo.id,
                &self.target.rollout,
                NewTarget {
                    is_dependent: true,
                    ..NewTarget::of(dependent)
                },
            )
            .await?;
        }
        tx.start_projects_at(&repo.id, &fresh.commit).await
    }

    /// Commits the transaction that has the attempt, and only then lets the engine start.
    pub(super) async fn commit_and_start(
        &self,
        mut tx: RepoTx<'_>,
        repo: &Repo,
        attempt: Attempt,
        mut fresh: FreshPlan,
        grant: Option<Grant>,
        start_by: SystemTime,
    ) -> Result<()> {
        let app = self.ctx.app;
        witness::note_change(self.ctx, &mut tx, repo).await?;
        if let Some(task) = attempt.task() {
            let is_waiting = tx
                .approve_task(&task, &serde_json::to_string(&grant)?)
                .await?;
            ensure!(is_waiting, "the runner that made the plan is gone");
            tx.commit().await?;
            witness::remember(self.ctx).await;
            app.task_news.announce(&task);
            drop(fresh);
            return on_runner::monitor(self.ctx, &attempt, &task).await;
        }
        let armed = app.runner.arm(&fresh, start_by)?;
        // From here the folder is the only witness of the apply, so it must outlive an error or a
        // restart.
        fresh.keep_folder();
        tx.commit().await?;
        witness::remember(self.ctx).await;
        self.start(&attempt, armed, &mut fresh, grant).await
    }

    async fn start(
        &self,
        attempt: &Attempt,
        armed: PreparedApply,
        fresh: &mut FreshPlan,
        grant: Option<Grant>,
    ) -> Result<()> {
        let app = self.ctx.app;
        let pid = match app.runner.start(armed, fresh, app, grant.as_ref()).await {
            Ok(pid) => pid,
            Err(error) => {
                let failure = Failure::new(FailureKind::Apply, app.describe(&error));
                return monitor::settle(self.ctx, attempt, ApplyOutcome::Failed(failure)).await;
            }
        };
        tracing::info!(
            project = self.target.project.name,
            commit = attempt.commit.short(),
            pid,
            "applying"
        );
        let mut tx = app.store.write().await?;
        tx.set_attempt_pid(&attempt.id, pid).await?;
        tx.commit().await?;
        monitor::monitor(self.ctx, &self.target, attempt).await
    }
}
