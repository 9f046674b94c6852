//! Plans the head of an open pull, merged into its base.

use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::app::Scope;
use super::publish::Publisher;
use crate::domain::job::Job;
use crate::domain::plan::Class;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::Repo;
use crate::domain::run::{Problem, ProjectPlan, Run, RunState};
use crate::domain::{PullId, RunId};
use crate::engine::{Planned, in_parallel};
use crate::git::{Checkout, Merged};
use crate::projects::Impact;
use crate::store::Tx;

/// A fault is shown on the pull once it has outlasted this many retries.
const QUIET_FAILURES: u32 = 2;
const SUPERSEDED_CHECK: Duration = Duration::from_millis(500);
/// Slack takes about one edit a second.
const PROGRESS_INTERVAL_MS: i64 = 2_000;

struct Planning<'a> {
    scope: Scope<'a>,
    pull: &'a PullId,
    run: RunId,
    cancel: CancellationToken,
    last_progress: AtomicI64,
}

pub async fn plan(scope: Scope<'_>, pull: &PullId, failures: u32) -> Result<()> {
    let mut tx = scope.read().await?;
    let number = tx.pull(pull).await?.pull.number;
    let Some(run) = tx.runs(pull).await?.pop().filter(|run| run.state == RunState::Planning) else { return Ok(()) };
    let (cancel, last_progress) = (scope.app.stopping.child_token(), AtomicI64::new(tx.now));
    drop(tx);

    let planning = Planning { scope, pull, run: run.id.clone(), cancel, last_progress };
    let work = async {
        let _stop_watching = planning.cancel.drop_guard_ref();
        let outcome = planning.run(&run, number).await;
        (outcome, planning.cancel.is_cancelled())
    };
    match tokio::join!(work, planning.cancel_when_superseded()).0 {
        (Err(_), true) if !scope.app.stopping.is_cancelled() => Ok(()),
        (Err(error), false) if failures >= QUIET_FAILURES => {
            let problem = Problem::Fault { message: scope.app.describe(&error) };
            planning.update(|run| run.problem = Some(problem), None).await.and(Err(error))
        }
        (outcome, _) => outcome,
    }
}

/// Notes in a report what is odd about its state, going by earlier applies. A clean plan shows that all is well.
pub async fn check_backend(
    tx: &mut Tx,
    repo: &Repo,
    checkout: &Path,
    project: &ProjectKey,
    planned: &mut Planned,
) -> Result<()> {
    let Some(saved) = planned.saved.as_ref().filter(|_| planned.report.class != Class::Clean) else { return Ok(()) };
    planned.report.backend_changed =
        tx.bound_backend(&repo.id, project).await?.is_some_and(|bound| bound != saved.backend);
    let mut sharers = tx.projects_bound_to(&repo.id, &saved.backend).await?.into_iter().map(|(_, key)| key);
    planned.report.shares_state_with =
        sharers.find(|key| key != project && checkout.join(&key.dir).exists()).map(|key| key.to_string());
    Ok(())
}

impl Planning<'_> {
    async fn run(&self, run: &Run, number: u64) -> Result<()> {
        let Scope { app, forge, name, .. } = self.scope;
        let mirror = self.scope.mirror();
        mirror.require(&run.head, &forge.head_reference(number)).await?;
        let base = mirror.fetch_branch(&run.base_branch).await?;
        let folder = app.data_dir.new_plan_folder()?;
        let checkout = Checkout::create(&folder.path().join("checkout"), &mirror.objects, &base).await?;
        let found = match checkout.merge(&run.head).await? {
            Merged::Conflicts(files) => Err(Problem::Conflict { files }),
            Merged::Cleanly(merged) => checkout.objects.impact(&base, &merged).await?.map_err(Problem::from),
        };

        let (problem, Impact { affected, removed }) = match found {
            Ok(impact) => (None, impact),
            Err(problem) => (Some(problem), Impact::default()),
        };
        let removed = removed.into_iter().map(|project| project.name).collect();
        let plans = self.update(|run| (run.problem, run.removed) = (problem, removed), Some(&affected)).await?;
        let work = plans
            .iter()
            .map(|plan| (plan.project.key.dir.as_str(), self.plan_project(plan, &checkout.root, folder.path())));
        in_parallel(work.collect(), app.parallelism).await?;
        self.update(|run| run.state = RunState::Planned, None).await?;
        tracing::info!(pull = number, commit = run.head.short(), projects = plans.len(), "planned");

        // A plan can change under an approval whose webhook was lost.
        if run.number > 1 {
            let mut tx = app.store.write().await?;
            tx.enqueue(&Job::SyncPull { repo: name.clone(), number }).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    async fn plan_project(&self, plan: &ProjectPlan, checkout: &Path, scratch: &Path) -> Result<()> {
        let key = &plan.project.key;
        let slot = self.cancel.run_until_cancelled(self.scope.app.engine_slots.acquire()).await;
        let mut planned = self.scope.planner(key, checkout, scratch, &self.cancel).plan(&plan.project).await;
        drop(slot);
        ensure!(!self.cancel.is_cancelled(), "the run was cancelled");

        let (mut tx, repo) = self.scope.lock().await?;
        check_backend(&mut tx, &repo, checkout, key, &mut planned).await?;
        tx.finish_plan(&plan.id, &planned.report, planned.saved.as_ref().map(|saved| &saved.effects)).await?;
        if tx.now - self.last_progress.load(Ordering::Relaxed) >= PROGRESS_INTERVAL_MS {
            self.last_progress.store(tx.now, Ordering::Relaxed);
            self.publish(&mut tx, &repo).await?;
        }
        tx.commit().await
    }

    /// Changes the run, unless it has been superseded. With `expected`, its plans start afresh, and are returned.
    async fn update(&self, change: impl FnOnce(&mut Run), expected: Option<&[Project]>) -> Result<Vec<ProjectPlan>> {
        let (mut tx, repo) = self.scope.lock().await?;
        let mut run = tx.run(&self.run).await?;
        let mut plans = Vec::new();
        if run.state != RunState::Planning {
            return Ok(plans);
        }
        change(&mut run);
        tx.save_run(&run).await?;
        if let Some(expected) = expected {
            tx.clear_plans(&run.id).await?;
            for project in expected {
                tx.add_plan(Some(&run.id), project).await?;
            }
            plans = tx.results(&run).await?.plans;
        }
        self.publish(&mut tx, &repo).await?;
        tx.commit().await?;
        Ok(plans)
    }

    async fn publish(&self, tx: &mut Tx, repo: &Repo) -> Result<()> {
        let tracked = tx.pull(self.pull).await?;
        Publisher { scope: self.scope, tx, repo }.pull(&tracked).await
    }

    /// It looks in the database, as the newer head may have reached another replica.
    async fn cancel_when_superseded(&self) {
        while self.cancel.run_until_cancelled(tokio::time::sleep(SUPERSEDED_CHECK)).await.is_some() {
            let run = async { self.scope.read().await?.run(&self.run).await }.await;
            if run.is_ok_and(|run| matches!(run.state, RunState::Superseded | RunState::Discarded)) {
                self.cancel.cancel();
            }
        }
    }
}
