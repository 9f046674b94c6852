//! Plans the head of an open pull, merged into its base.

mod expected;

use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use self::expected::Expected;
use super::app::{Purpose, Scope};
use super::locks;
use super::progress::{self, Touched};
use super::publish::Publisher;
use super::watch::watching;
use crate::config::LockOn;
use crate::domain::commit::CommitId;
use crate::domain::job::Job;
use crate::domain::lock::{Lock, LockKind};
use crate::domain::pace::progress_interval;
use crate::domain::plan::Class;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::Repo;
use crate::domain::run::{Problem, ProjectPlan, Run, RunScope, RunState};
use crate::domain::turns::Urgency;
use crate::domain::{PullId, RunId, later};
use crate::engine::{Planned, Planner, in_parallel};
use crate::git::{Checkout, Merged, Objects};
use crate::projects::{Impact, ManifestError};
use crate::store::Tx;

/// A fault is shown on the pull once it has outlasted this many retries.
const QUIET_FAILURES: u32 = 2;
/// A pull that changes more is no no-op.
const MOST_FILES_KEPT: usize = 3_000;
/// A pull of more projects frees the locks of its clean ones together, each time that it shows its progress.
const MOST_FREED_SINGLY: usize = 100;

struct Planning<'a> {
    scope: Scope<'a>,
    pull: &'a PullId,
    run: Run,
    /// The code of an earlier head could have forged what it left, so not where Planwire itself may approve.
    may_reuse: bool,
    cancel: CancellationToken,
    last_progress: AtomicI64,
}

/// Plans the pull's latest run, or else the run `aside`.
pub async fn plan(scope: Scope<'_>, pull: &PullId, aside: Option<&RunId>, failures: u32) -> Result<()> {
    let mut tx = scope.read().await?;
    let current = tx.pull(pull).await?.pull;
    let may_reuse = !scope.config.no_op.as_ref().is_some_and(|rule| rule.lists_author_of(&current));
    let is_meant = |run: &Run| aside.map_or(!run.is_aside(), |id| run.id == *id);
    let Some(run) = tx.unfinished_runs(pull).await?.into_iter().rfind(is_meant) else { return Ok(()) };
    let (cancel, last_progress) = (scope.app.stopping.child_token(), AtomicI64::new(tx.now));
    drop(tx);

    let planning = Planning { scope, pull, run, may_reuse, cancel, last_progress };
    match watching(planning.run(current.number), || planning.cancel_if_stopped()).await {
        Err(_) if planning.cancel.is_cancelled() && !scope.app.stopping.is_cancelled() => Ok(()),
        Err(error) if !planning.cancel.is_cancelled() && failures >= QUIET_FAILURES => {
            let problem = Problem::Fault { message: scope.app.describe(&error) };
            planning.update(|run| run.problem = Some(problem), None).await.and(Err(error))
        }
        outcome => outcome,
    }
}

/// Notes in a report what is odd about its project, going by earlier applies. A clean plan shows that all is well.
pub async fn annotate(
    tx: &mut Tx,
    repo: &Repo,
    own_pull: Option<&PullId>,
    checkout: &Path,
    project: &ProjectKey,
    Planned { report, saved }: &mut Planned,
) -> Result<()> {
    let Some(saved) = saved.as_ref().filter(|_| report.class != Class::Clean) else { return Ok(()) };
    report.backend_changed = tx.bound_backend(&repo.id, project).await?.is_some_and(|bound| bound != saved.backend);
    let mut sharers = tx.projects_bound_to(&repo.id, &saved.backend).await?.into_iter().map(|(_, key)| key);
    report.shares_state_with =
        sharers.find(|key| key != project && checkout.join(&key.dir).exists()).map(|key| key.to_string());
    if let Some(live) = tx.live_pull(&repo.id, project).await?.filter(|live| Some(live) != own_pull) {
        report.live_pull = Some(tx.pull(&live).await?.pull.number);
    }
    Ok(())
}

impl Planning<'_> {
    async fn run(&self, number: u64) -> Result<()> {
        let (Scope { app, forge, name, .. }, run) = (self.scope, &self.run);
        let mirror = self.scope.mirror();
        let base = mirror.fetch_branch_with(&run.base_branch, &run.head, &forge.head_reference(number)).await?;
        let folder = app.data_dir.new_plan_folder()?;
        let checkout = Checkout::create(&folder.path().join("checkout"), &mirror.objects, &base).await?;
        let found = match checkout.merge(&run.head).await? {
            Merged::Conflicts(files) => Err(Problem::Conflict { files }),
            Merged::Cleanly(merged) => self.impact(&checkout.objects, &base, &merged).await?.map_err(Problem::from),
        };

        let most = app.settings.limits.projects_per_pull.get();
        let (problem, Impact { affected, removed, changed_files, digests }) = match found {
            Ok(Impact { affected, .. }) if affected.len() > most => {
                let message = format!("it affects {} projects, and limits.projects_per_pull is {most}", affected.len());
                (Some(Problem::TooLarge { message }), Impact::default())
            }
            Ok(impact) => (None, impact),
            Err(problem) => (Some(problem), Impact::default()),
        };
        let removed = removed.into_iter().map(|project| project.name).collect();
        let files =
            Some(changed_files).filter(|files| self.scope.config.no_op.is_some() && files.len() <= MOST_FILES_KEPT);
        let record = |run: &mut Run| (run.problem, run.removed, run.changed_files) = (problem, removed, files);
        let digests = if self.may_reuse && !run.is_aside() { digests } else { Default::default() };
        let expected = Expected::of(self.scope, affected, &digests);
        let plans = self.update(record, Some(&expected)).await?;
        let work = plans.iter().filter(|plan| plan.report.is_none()).map(|plan| {
            (plan.project.key.dir.as_str(), self.plan_project(plan, plans.len(), &checkout.root, folder.path()))
        });
        // One more than can run, so that a slot is never idle while a result is being stored.
        in_parallel(work.collect(), app.parallelism.saturating_add(1)).await?;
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

    /// A pull's projects include every one that it ever started to apply, even if it no longer changes it.
    async fn impact(
        &self,
        objects: &Objects,
        base: &CommitId,
        merged: &CommitId,
    ) -> Result<Result<Impact, ManifestError>> {
        if let RunScope::Aside { projects, .. } = &self.run.scope
            && !projects.is_empty()
        {
            let affected = objects
                .catalog(merged)
                .await?
                .map(|catalog| projects.iter().filter_map(|key| catalog.project(key)).collect());
            return Ok(affected.map(|affected| Impact { affected, ..Impact::default() }));
        }
        let started = self.scope.read().await?.projects_started_by(self.pull).await?;
        objects.impact_with(base, merged, started).await
    }

    async fn plan_project(&self, plan: &ProjectPlan, among: usize, checkout: &Path, scratch: &Path) -> Result<()> {
        let key = &plan.project.key;
        let slot = self
            .cancel
            .run_until_cancelled(self.scope.app.engine_slots.take(self.pull.0.clone(), Urgency::Usual))
            .await;
        let (args, cancel) = (self.run.args().to_vec(), self.cancel.clone());
        let last_init = self.may_reuse.then(|| self.scope.app.last_inits.of(self.pull, key));
        let planner = Planner { args, cancel, last_init, ..self.scope.planner(key, Purpose::Show, checkout, scratch) };
        let mut planned = planner.plan(&plan.project).await;
        drop(slot);
        ensure!(!self.cancel.is_cancelled(), "the run was cancelled");

        let (mut tx, repo) = self.scope.lock().await?;
        annotate(&mut tx, &repo, Some(self.pull), checkout, key, &mut planned).await?;
        tx.finish_plan(&plan.id, &planned.report, planned.saved.as_ref().map(|saved| &saved.effects)).await?;
        let run = tx.run(&self.run.id).await?;
        let is_news = tx.now >= later(self.last_progress.load(Ordering::Relaxed), progress_interval(among));
        let frees_lock = self.locks_projects(&repo) && planned.report.class == Class::Clean;
        if run.state == RunState::Planning && (is_news || (frees_lock && among <= MOST_FREED_SINGLY)) {
            self.last_progress.store(tx.now, Ordering::Relaxed);
            let moves_locks = frees_lock || (self.locks_projects(&repo) && among > MOST_FREED_SINGLY);
            self.publish(Publisher { scope: self.scope, tx: &mut tx, repo: &repo }, &run, moves_locks).await?;
        }
        tx.commit().await
    }

    /// Changes the run, unless it has been stopped. With `expected`, its plans start afresh, and are returned.
    async fn update(&self, change: impl FnOnce(&mut Run), expected: Option<&[Expected]>) -> Result<Vec<ProjectPlan>> {
        let (mut tx, repo) = self.scope.lock().await?;
        let mut run = tx.run(&self.run.id).await?;
        let mut plans = Vec::new();
        if run.state != RunState::Planning {
            return Ok(plans);
        }
        change(&mut run);
        tx.save_run(&run).await?;
        if let Some(expected) = expected {
            expected::lay_out(&mut tx, self.pull, &run, expected, self.scope.app.settings.engine.reuse_for.0).await?;
            plans = tx.results(&run).await?.plans;
        }
        let moves_locks = (expected.is_some() || run.state == RunState::Planned) && self.locks_projects(&repo);
        self.publish(Publisher { scope: self.scope, tx: &mut tx, repo: &repo }, &run, moves_locks).await?;
        tx.commit().await?;
        Ok(plans)
    }

    fn locks_projects(&self, repo: &Repo) -> bool {
        self.scope.config.lock_on == LockOn::Plan && !self.run.is_aside() && self.run.base_branch == repo.apply_branch
    }

    /// With `moves_locks`, the pull also queues for each project that is not known to be clean, and frees the others.
    async fn publish(&self, mut publisher: Publisher<'_>, run: &Run, moves_locks: bool) -> Result<()> {
        let tracked = publisher.tx.pull(self.pull).await?;
        if run.is_aside() {
            return publisher.aside(&tracked, run).await;
        }
        let mut touched = Touched { pulls: [tracked.id.clone()].into(), ..Touched::default() };
        if !moves_locks {
            return progress::report(&mut publisher, touched).await;
        }
        let plans = publisher.tx.results(run).await?.plans;
        let wanted: Vec<&Project> =
            plans.iter().filter(|plan| plan.class() != Some(Class::Clean)).map(|plan| &plan.project).collect();
        let wanted = locks::queue(&mut publisher, &tracked, &wanted, &tracked.pull.author).await?;
        let is_done =
            |lock: &Lock| lock.holder.kind == LockKind::Automatic && !wanted.iter().any(|project| lock.covers(project));
        locks::release_of(&mut publisher, &tracked.id, is_done, &mut touched).await?;
        progress::advance(&mut publisher, touched).await
    }

    async fn cancel_if_stopped(&self) {
        let run = async { self.scope.read().await?.run(&self.run.id).await }.await;
        if run.is_ok_and(|run| !matches!(run.state, RunState::Planning | RunState::Planned)) {
            self.cancel.cancel();
        }
    }
}
