//! Plans the apply branch when nothing has asked for that, and keeps an incident open for each
//! project that is not clean.

use std::num::NonZeroUsize;

use anyhow::Result;

use crate::app::repo_context::RepoContext;
use crate::domain::plan::PlanOutcome;
use crate::domain::plan::drift::{DriftChange, drift_change};
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::Repo;
use crate::domain::pull::run_context::RunContext;
use crate::domain::queue::fair_queue::{RunPriority, Waiter};
use crate::domain::queue::job::Job;
use crate::domain::rollout::incident::Subject;
use crate::domain::rollout::target::Target;
use crate::domain::{Timestamp, later};
use crate::engine::in_parallel;
use crate::queries::annotate::annotate;
use crate::runner::{PlanRequest, SharedWorkdir, SharedWorkdirs, Source};
use crate::services::repos::recovery;
use crate::store::{ReadTx, Tx};
use crate::transaction::RepoTx;

struct Check<'a> {
    ctx: RepoContext<'a>,
    run_context: RunContext,
    began_at: Timestamp,
}

/// Returns when the next check is due. `None` if the repository is not checked.
pub async fn next_check(
    ctx: RepoContext<'_>,
    tx: &mut ReadTx,
    repo: &Repo,
) -> Result<Option<Timestamp>> {
    let Some(every) = ctx
        .config
        .drift_every
        .filter(|_| ctx.config.has_live_projects())
    else {
        return Ok(None);
    };
    Ok(Some(later(tx.drift_checked_at(&repo.id).await?, every.0)))
}

/// Checks one project for drift, or all of them if that is due.
pub async fn check(ctx: RepoContext<'_>, only: Option<&ProjectKey>) -> Result<()> {
    recovery::check_once(ctx).await?;
    let repo = ctx.repo().await?;
    let mut tx = ctx.read().await?;
    let began_at = tx.now;
    let next = next_check(ctx, &mut tx, &repo).await?;
    drop(tx);
    if repo.rewritten
        || repo.recovering_to.is_some()
        || next.is_none_or(|next| next > began_at && only.is_none())
    {
        return Ok(());
    }
    ctx.mirror()
        .require(&repo.cursor, &repo.branch_reference())
        .await?;
    let runner = ctx.runner();
    let source = Source::commit(&repo.cursor);
    let clean = runner.check_out_cleanly(&source).await?;
    let check = Check {
        ctx,
        run_context: RunContext::of(ctx.name, &repo.apply_branch, &repo.cursor, None),
        began_at,
    };
    let discovery = match runner.discover_in(clean, &check.run_context, None).await? {
        Ok(discovery) => discovery,
        Err(error) => return check.give_up(error.to_string()).await,
    };
    let mut projects = discovery.all();
    projects.retain(|it| {
        ctx.config.watches_for_drift(&it.key) && only.is_none_or(|only| *only == it.key)
    });

    let workdirs = SharedWorkdirs {
        runner,
        source: &source,
        run_context: &check.run_context,
        missing: &discovery.missing,
        stacks: &discovery.catalog.stacks,
    };
    let keys = Vec::from_iter(projects.iter().map(|project| &project.key));
    let shared = workdirs.share_out(&SharedWorkdir::new(discovery.workdir.into()), &keys);
    let work = projects
        .iter()
        .zip(shared)
        .map(|(it, shared)| (it.key.dir.as_str(), check.project(it, &workdirs, shared)));
    // A plan is never interrupted, so half the engines are left for what people are waiting for.
    let engines = projects
        .iter()
        .map(|it| ctx.runner().parallelism(&it.key))
        .min();
    let most = engines
        .and_then(|engines| NonZeroUsize::new(engines.get() / 2))
        .filter(|_| !projects.iter().any(|it| it.config.plans_alone));
    in_parallel(work.collect(), most.unwrap_or(NonZeroUsize::MIN)).await?;
    if only.is_none() {
        let (mut tx, repo) = ctx.lock().await?;
        tx.close_drift_unless(|key| projects.iter().any(|project| project.key == *key))
            .await?;
        finish(tx, repo).await?;
    }
    Ok(())
}

async fn finish(mut tx: RepoTx<'_>, repo: Repo) -> Result<()> {
    tx.mark_drift_checked(&repo.id).await?;
    tx.enqueue(&Job::Sweep { repo: repo.name }).await?;
    tx.commit().await
}

impl Check<'_> {
    async fn project(
        &self,
        project: &Project,
        workdirs: &SharedWorkdirs<'_>,
        shared: SharedWorkdir,
    ) -> Result<()> {
        let workdir = workdirs.open(&shared).await?;
        let request = PlanRequest {
            turn: Some(Waiter {
                owner: self.ctx.name.to_string(),
                urgency: RunPriority::Low,
            }),
            checks_policies: false,
            ..PlanRequest::new(project, &self.run_context)
        };
        let mut outcome = self.ctx.runner().plan(workdir, &request).await?.outcome;

        let (mut tx, repo) = self.ctx.lock().await?;
        if !is_explained(&mut tx, &repo, project).await? {
            annotate(&mut tx, &repo, None, workdir, &project.key, &mut outcome).await?;
            self.record(&mut tx, &repo, project, &outcome).await?;
        }
        tx.commit().await
    }

    /// Alerts that the projects could not be worked out. The repository's root stands for them, and
    /// the next full check closes that.
    async fn give_up(&self, error: String) -> Result<()> {
        let (mut tx, repo) = self.ctx.lock().await?;
        let root = Project::new(
            ".".to_owned(),
            ProjectKey::in_default_workspace("."),
            Vec::new(),
        );
        self.record(&mut tx, &repo, &root, &PlanOutcome::failed(error))
            .await?;
        finish(tx, repo).await
    }

    async fn record(
        &self,
        tx: &mut RepoTx<'_>,
        repo: &Repo,
        project: &Project,
        outcome: &PlanOutcome,
    ) -> Result<()> {
        let subject = Subject::Drift(project.key.clone());
        let incident = tx.current_incident(&repo.id, &subject).await?;
        let known = match incident
            .as_ref()
            .and_then(|incident| incident.plan.as_ref())
        {
            Some(plan) => Some(tx.report(plan).await?),
            None => None,
        };
        let news = drift_change(known.as_ref(), &outcome.report);
        if news == DriftChange::None || (news == DriftChange::Gone && incident.is_none()) {
            return Ok(());
        }
        let has_moved = repo.cursor != self.run_context.commit;
        if has_moved
            || tx
                .was_applied_since(&repo.id, &project.key, self.began_at)
                .await?
        {
            return tx.check_drift_again(&project.key).await;
        }
        if let Some(incident) = incident.filter(|_| news == DriftChange::Gone) {
            return tx.close_drift(incident).await;
        }
        let plan = tx.add_plan(None, project).await?;
        tx.finish_plan(&plan, &outcome.report, outcome.effects())
            .await?;
        tx.record_drift(
            &project.key,
            &plan,
            known.is_some() && news == DriftChange::New,
        )
        .await
    }
}

/// Returns whether there is a known reason for the project to differ from the branch, of which
/// people have been told.
async fn is_explained(tx: &mut Tx, repo: &Repo, project: &Project) -> Result<bool> {
    let id = tx.project_id(&repo.id, &project.key).await?;
    let is_open = |target: &Target| {
        !target.is_over() && (target.is_owed() || target.is_applying() || target.is_alarming())
    };
    Ok(tx.live_targets_on(&id).await?.iter().any(is_open)
        || tx.live_pull(&repo.id, &project.key).await?.is_some()
        || tx
            .locks(&repo.id)
            .await?
            .iter()
            .any(|lock| lock.project.as_ref() == Some(&id) && lock.pull.is_none()))
}
