//! `status`, `locks` and `show`, which change nothing.

use anyhow::{Result, ensure};

use super::admit::{self, Asker};
use super::call::Call;
use super::reply::Reply;
use crate::domain::command::Verb;
use crate::domain::link::RunRef;
use crate::domain::plan::{Class, Report};
use crate::domain::project::{Project, in_layers};
use crate::domain::refusal::Refusal;
use crate::domain::rollout::Rollout;
use crate::domain::run::RunState;
use crate::render::view;
use crate::store::ReadTx;
use crate::store::Undelivered;
use crate::workflows::app::App;
use crate::workflows::clearance::unless_refused;
use crate::workflows::scope::Scope;

const REASONS_SHOWN: usize = 10;

pub async fn status(call: &Call<'_>) -> Result<Reply> {
    let Some(tracked) = call.focus.pull.as_ref() else {
        return Ok(Reply::Status(view::Overview { repos: vec![overview(call.scope).await?] }));
    };
    let mut tx = call.scope.read().await?;
    let mut queries = call.scope.queries(&mut tx, &call.repo);
    let summary = queries.pull_summary(tracked).await?;
    let view = queries.private_thread_view(tracked, &summary).await?;
    Ok(Reply::PullStatus(Box::new(view)))
}

pub async fn locks(call: &Call<'_>) -> Result<Reply> {
    Ok(Reply::Locks(view::Overview { repos: vec![overview(call.scope).await?] }))
}

/// For a command that names nothing: every repository that the asker can read.
pub async fn everywhere(app: &App, verb: Verb, asker: &Asker) -> Result<Reply> {
    ensure!(matches!(verb, Verb::Status | Verb::Locks), Refusal::NoAddress { verb });
    let (names, mut repos) = (admit::all_readable(app, asker).await?, Vec::new());
    for scope in names.iter().filter_map(|name| app.scope(name)).collect::<Vec<_>>() {
        repos.push(overview(scope).await?);
    }
    let overview = view::Overview { repos };
    Ok(if verb == Verb::Locks { Reply::Locks(overview) } else { Reply::Status(overview) })
}

async fn overview(scope: Scope<'_>) -> Result<view::RepoOverview> {
    let repo = scope.follow().await?;
    let (mut tx, mut rollouts) = (scope.read().await?, Vec::new());
    for rollout in tx.live_rollouts(&repo.id).await? {
        let targets = tx.targets(&rollout.id).await?;
        rollouts.push(scope.queries(&mut tx, &repo).private_rollout_view(&rollout, &targets).await?);
    }
    let locks = tx.locks(&repo.id).await?;
    let those =
        |is_held| view::Lock::grouped(locks.iter().filter(|lock| lock.is_held == is_held).map(|lock| &lock.holder));
    let undelivered = |Undelivered { count, error, is_refused }| view::Undelivered { count, error, is_refused };
    Ok(view::RepoOverview {
        open_pulls: tx.open_pulls(&repo.id).await?.len(),
        incidents: tx.current_incidents(&repo.id).await?.len(),
        undelivered: tx.undelivered(&repo.id).await?.into_iter().take(REASONS_SHOWN).map(undelivered).collect(),
        locks: those(true),
        wanted: those(false),
        commit: repo.cursor.short().to_owned(),
        is_rewritten: repo.rewritten,
        repo: repo.name.path,
        branch: repo.apply_branch,
        rollouts,
    })
}

/// What can be confirmed, if anything is held. Otherwise the latest plans.
pub async fn show(call: &Call<'_>) -> Result<Reply> {
    let mut tx = call.scope.read().await?;
    let held = unless_refused(call.live_targets(&mut tx).await)?
        .unwrap_or_default()
        .into_iter()
        .rfind(|target| target.held_plan().is_some());
    let rollout = match held {
        Some(target) => Some(tx.rollout(&target.rollout).await?),
        None => call.focus.rollout.clone(),
    };
    let (commit, run, plans) = match (rollout, &call.focus.pull) {
        (Some(rollout), _) => {
            let plans = plans_of(&mut tx, &rollout).await?;
            (rollout.commit, Some(RunRef::Apply(rollout.id)), plans)
        }
        (None, Some(tracked)) => {
            let current = call.current_plans(&mut tx, tracked).await?.ok_or(Refusal::NothingToShow)?;
            ensure!(current.run.state != RunState::Planning, Refusal::StillPlanning);
            (
                current.run.head,
                Some(RunRef::Plan(current.run.id)),
                current.plans.into_iter().filter_map(|plan| Some((plan.project, plan.report?))).collect(),
            )
        }
        (None, None) => {
            let drifted =
                call.focus.drift.iter().filter_map(|(_, plan)| Some((plan.project.clone(), plan.report.clone()?)));
            (call.repo.cursor.clone(), None, drifted.collect())
        }
    };
    ensure!(!plans.is_empty(), Refusal::NothingToShow);
    let plans = in_layers(call.select(plans, |(project, _)| project)?, |(project, _)| project);
    let (clean, others): (Vec<_>, Vec<_>) =
        plans.into_iter().map(|(_, plan)| plan).partition(|(_, report)| report.class == Class::Clean);
    Ok(Reply::Show(view::Shown {
        commit: commit.short().to_owned(),
        run_url: run.and_then(|run| call.scope.app.private_run_url(&run, tx.now)),
        projects: others.iter().map(|(project, report)| view::Project::of(&project.name, Some(report), true)).collect(),
        clean: clean.into_iter().map(|(project, _)| project.name).collect(),
    }))
}

async fn plans_of(tx: &mut ReadTx, rollout: &Rollout) -> Result<Vec<(Project, Report)>> {
    let mut plans = Vec::new();
    for target in tx.targets(&rollout.id).await? {
        if let Some(plan) = target.fresh_plan.or(target.reviewed_plan) {
            plans.push((target.project, tx.report(&plan).await?));
        }
    }
    Ok(plans)
}
