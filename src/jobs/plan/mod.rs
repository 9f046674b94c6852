//! Plans the head of an open pull, merged into its base.

mod early_plan;
mod inputs;
mod look_ahead;
mod orphans;
mod progress;
mod projects;
mod skipped;

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use self::inputs::{Expected, PlanInput};
use super::hooks;
use crate::app::repo_context::RepoContext;
use crate::domain::plan::engine_args;
use crate::domain::plan::last_plan::LastPlan;
use crate::domain::project::ProjectKey;
use crate::domain::pull::run::{Problem, Run, RunScope, RunState};
use crate::domain::pull::run_context::RunContext;
use crate::domain::queue::job::Job;
use crate::domain::{PullId, RunId, Timestamp};
use crate::git::{Assessment, Difference};
use crate::notify::Audience;
use crate::projects::Impact;
use crate::runner::{
    Conflicts, RepoResult, RepoRunner, SharedWorkdir, SharedWorkdirs, Source, Workdir, watching,
};

/// A fault is shown on the pull once it has outlasted this many retries.
const MAX_RETRIES: u32 = 2;
/// How often a failed fetch is tried again, which takes about two minutes. A host that stays out of
/// reach then fails the projects that need it.
const FETCH_RETRIES: u32 = 7;
/// The most changed files that are stored for a run. A pull that changes more cannot be a no-op.
const MAX_FILES_KEPT: usize = 3_000;

struct Planning<'a> {
    ctx: RepoContext<'a>,
    pull: &'a PullId,
    run: Run,
    run_context: RunContext,
    /// The key that the pull's last plans were hashed with.
    key_id: Option<String>,
    /// False where Planwire itself may approve the pull, as an earlier head's code could have
    /// forged its plan.
    may_reuse: bool,
    cancel: CancellationToken,
    last_progress: AtomicI64,
    /// How many projects are still to be planned.
    unplanned: AtomicUsize,
    outputs: look_ahead::Outputs,
    last_plans: HashMap<ProjectKey, LastPlan>,
    began_at: Timestamp,
}

/// Plans the pull's latest run, or else the run `aside`.
pub async fn plan(
    ctx: RepoContext<'_>,
    pull: &PullId,
    aside: Option<&RunId>,
    failures: u32,
) -> Result<()> {
    let mut tx = ctx.read().await?;
    let tracked = tx.pull(pull).await?;
    let current = tracked.pull.clone();
    let may_reuse = !ctx
        .config
        .no_op()
        .is_some_and(|rule| rule.lists_author_of(&current));
    let is_meant = |run: &Run| aside.map_or(!run.is_aside(), |id| run.id == *id);
    let Some(run) = tx.unfinished_runs(pull).await?.into_iter().rfind(is_meant) else {
        return Ok(());
    };
    // Its plans are compared with the one that was approved.
    let keys = &ctx.app.keys;
    let earlier = if keys.former.is_empty() {
        None
    } else {
        tx.latest_effects(pull).await?
    };
    let key_id = earlier.map(|effects| effects.key_id);
    let cancel = ctx.app.stopping.child_token();
    let began_at = tx.now;
    let repo = tx
        .repo(ctx.name)
        .await?
        .context("the repository is not stored")?;
    let last_plans = tx.last_plans(&repo.id).await?;
    drop(tx);
    tracing::Span::current()
        .record("pull", current.number)
        .record("run", &run.id.0);

    let run_context = RunContext {
        args: engine_args::opened(run.args(), keys)?,
        ..RunContext::of(ctx.name, &run.base_branch, &run.head, Some(tracked))
    };
    let planning = Planning {
        ctx,
        pull,
        run,
        run_context,
        key_id,
        may_reuse,
        cancel,
        last_progress: AtomicI64::new(began_at),
        last_plans,
        began_at,
        unplanned: AtomicUsize::new(0),
        outputs: look_ahead::Outputs::default(),
    };
    match watching(planning.run(current.number, failures), || {
        planning.cancel_if_stopped()
    })
    .await
    {
        Err(_) if planning.cancel.is_cancelled() && !ctx.app.stopping.is_cancelled() => Ok(()),
        Err(error) if !planning.cancel.is_cancelled() && failures >= MAX_RETRIES => {
            let problem = Problem::Fault {
                message: ctx.app.describe(&error),
            };
            planning
                .update(|run| run.problem = Some(problem), None)
                .await
                .and(Err(error))
        }
        outcome => outcome,
    }
}

impl Planning<'_> {
    async fn run(&self, number: u64, failures: u32) -> Result<()> {
        let RepoContext {
            app, forge, name, ..
        } = self.ctx;
        let run = &self.run;
        let mirror = self.ctx.mirror();
        let base = mirror
            .fetch_branch_with(&run.base_branch, &run.head, &forge.head_reference(number))
            .await?;
        let source = Source {
            base,
            head: Some(run.head.clone()),
        };
        let mut first = SharedWorkdir::default();
        let mut missing = Vec::new();
        let found = match self.runner().check_out(&source).await? {
            Err(Conflicts(files)) => Err(Problem::Conflict { files }),
            Ok(clean) => {
                let (workdir, difference) = self
                    .runner()
                    .difference_in(clean, &source.base, &self.run_context)
                    .await?;
                first = SharedWorkdir::new(workdir.into());
                missing.clone_from(&difference.missing);
                self.impact(difference, failures)
                    .await?
                    .map_err(Problem::from)
            }
        };

        let most = app.settings.limits.projects_per_pull.get();
        let (impact, problem) = match found.and_then(|impact| within_limit(impact, most)) {
            Ok(impact) => (impact, None),
            Err(problem) => (Impact::default(), Some(problem)),
        };
        let Impact {
            affected,
            removed,
            changed_files,
            digests,
            unhonoured,
            catalog,
            stacks,
        } = impact;
        let files = Some(changed_files)
            .filter(|files| self.ctx.config.no_op().is_some() && files.len() <= MAX_FILES_KEPT);
        let (affected, skipped) = self.filter_projects(affected, unhonoured).await?;
        let record = |run: &mut Run| {
            run.problem = problem;
            run.removed = removed.iter().map(|it| it.name.clone()).collect();
            run.changed_files = files;
            run.skipped = skipped;
            run.early_plans.clear();
        };
        let digests = if self.may_reuse && !run.is_aside() {
            digests
        } else {
            Default::default()
        };
        let catalog = catalog.filter(|_| self.ctx.config.look_ahead && !run.is_aside());
        let expected = Expected {
            plans: PlanInput::of(self.ctx, affected, &digests),
            catalog: catalog.as_ref(),
        };
        let plans = self.update(record, Some(&expected)).await?;
        let workdirs = SharedWorkdirs {
            runner: self.runner(),
            source: &source,
            run_context: &self.run_context,
            missing: &missing,
            stacks: &stacks,
        };
        self.plan_projects(&plans, &first, &workdirs).await?;
        if let Some(catalog) = &catalog {
            self.look_ahead(catalog, &plans, &workdirs).await?;
        }
        let orphans = self.find_orphans(&removed, &source.base, &plans).await?;
        let finish = |run: &mut Run| {
            run.orphans = orphans;
            run.early_plans.clear();
            run.state = RunState::Planned;
        };
        self.update(finish, None).await?;
        tracing::info!(commit = run.head.short(), projects = plans.len(), "planned");

        // A plan can change under an approval whose webhook was lost.
        let runs = self.ctx.read().await?.runs(self.pull).await?;
        if runs
            .iter()
            .any(|other| other.head == run.head && other.id != run.id)
        {
            app.store
                .enqueue(&Job::SyncPull {
                    repo: name.clone(),
                    number,
                })
                .await?;
        }
        if plans.is_empty() {
            Ok(())
        } else {
            self.run_hooks_after(workdirs.open(&first).await?).await
        }
    }

    async fn run_hooks_after(&self, workdir: &Workdir) -> Result<()> {
        if self.ctx.config.after.is_empty() {
            return Ok(());
        }
        let has_errors = self
            .ctx
            .read()
            .await?
            .results(&self.run)
            .await?
            .has_failed();
        let audience = Audience {
            pulls: Vec::from_iter(self.run_context.pull.clone()),
            ..Audience::default()
        };
        match self
            .ctx
            .runner()
            .run_after_hooks(workdir, &self.run_context, has_errors)
            .await?
        {
            Some(error) => {
                hooks::announce_failure(self.ctx, &self.run.id.0, &audience, error).await
            }
            None => Ok(()),
        }
    }

    fn runner(&self) -> RepoRunner<'_> {
        self.ctx.runner().cancelled_by(&self.cancel)
    }

    /// Works out the pull's projects. They include every one that it ever started to apply, even if
    /// it no longer changes it.
    async fn impact(&self, difference: Difference, failures: u32) -> RepoResult<Impact> {
        let started = self
            .ctx
            .read()
            .await?
            .projects_started_by(self.pull)
            .await?;
        let scope = self.run.scope.clone();
        let assess = move || match scope {
            RunScope::Aside { projects, .. } if !projects.is_empty() => difference.only(&projects),
            _ => difference.impact(started),
        };
        let Assessment {
            impact, transient, ..
        } = tokio::task::spawn_blocking(assess).await?;
        match transient {
            Some(missing) if failures < FETCH_RETRIES => bail!("{missing}"),
            _ => Ok(impact),
        }
    }

    async fn cancel_if_stopped(&self) {
        let run = async { self.ctx.read().await?.run(&self.run.id).await }.await;
        if run.is_ok_and(|run| !matches!(run.state, RunState::Planning | RunState::Planned)) {
            self.cancel.cancel();
        }
    }
}

fn within_limit(impact: Impact, most: usize) -> Result<Impact, Problem> {
    let count = impact.affected.len();
    if count > most {
        let message =
            format!("it affects {count} projects, and limits.projects_per_pull is {most}");
        return Err(Problem::TooLarge { message });
    }
    Ok(impact)
}
