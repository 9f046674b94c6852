//! `status`, `locks` and `show`, which change nothing.

use anyhow::{Result, ensure};

use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::commands::context::CommandContext;
use crate::commands::readable::all_readable;
use crate::commands::reply::Reply;
use crate::config::SlackDetail;
use crate::domain::command::Verb;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::{Class, Report};
use crate::domain::project::{Project, in_layers};
use crate::domain::pull::run::RunState;
use crate::domain::rights::Logins;
use crate::domain::rollout::Rollout;
use crate::domain::signed_url::RunRef;
use crate::render::view;
use crate::services::authorization::unless_refused;
use crate::store::{ReadTx, Undelivered};

const REASONS_SHOWN: usize = 10;

pub async fn status(cmd: &CommandContext<'_>) -> Result<Reply> {
    let Some(tracked) = cmd.focus.pull.as_ref() else {
        return Ok(Reply::Status(view::Overview {
            repos: vec![overview(cmd.ctx).await?],
        }));
    };
    let mut tx = cmd.ctx.read().await?;
    let mut queries = cmd.ctx.queries(&mut tx, &cmd.repo);
    let summary = queries.pull_summary(tracked).await?;
    let view = queries.private_thread_view(tracked, &summary).await?;
    Ok(Reply::PullStatus(Box::new(view)))
}

pub async fn locks(cmd: &CommandContext<'_>) -> Result<Reply> {
    Ok(Reply::Locks(view::Overview {
        repos: vec![overview(cmd.ctx).await?],
    }))
}

/// Answers a command that names nothing, for every repository that the asker can read.
pub async fn all_repos(app: &App, verb: Verb, asker: &Logins) -> Result<Reply> {
    ensure!(
        matches!(verb, Verb::Status | Verb::Locks),
        Refusal::NoAddress { verb }
    );
    let names = all_readable(app, asker).await?;
    let mut repos = Vec::new();
    for ctx in names
        .iter()
        .filter_map(|name| app.repo_context(name))
        .collect::<Vec<_>>()
    {
        repos.push(overview(ctx).await?);
    }
    let overview = view::Overview { repos };
    Ok(if verb == Verb::Locks {
        Reply::Locks(overview)
    } else {
        Reply::Status(overview)
    })
}

async fn overview(ctx: RepoContext<'_>) -> Result<view::RepoOverview> {
    let repo = ctx.repo().await?;
    let mut tx = ctx.read().await?;
    let mut rollouts = Vec::new();
    for rollout in tx.live_rollouts(&repo.id).await? {
        let targets = tx.targets(&rollout.id).await?;
        rollouts.push(
            ctx.queries(&mut tx, &repo)
                .private_rollout_view(&rollout, &targets)
                .await?,
        );
    }
    let locks = tx.locks(&repo.id).await?;
    let those = |is_held| {
        view::Lock::grouped(
            locks
                .iter()
                .filter(|lock| lock.is_held == is_held)
                .map(|lock| &lock.holder),
        )
    };
    let undelivered = |Undelivered {
                           count,
                           error,
                           is_refused,
                       }| view::Undelivered {
        count,
        error,
        is_refused,
    };
    Ok(view::RepoOverview {
        open_pulls: tx.open_pulls(&repo.id).await?.len(),
        incidents: tx.current_incidents(&repo.id).await?.len(),
        undelivered: tx
            .undelivered(&repo.id)
            .await?
            .into_iter()
            .take(REASONS_SHOWN)
            .map(undelivered)
            .collect(),
        state_locked: rollouts
            .iter()
            .flat_map(view::Rollout::behind_state_locks)
            .collect(),
        locks: those(true),
        wanted: those(false),
        commit: repo.cursor.short().to_owned(),
        is_rewritten: repo.rewritten,
        repo: repo.name.path,
        branch: repo.apply_branch,
        rollouts,
    })
}

/// Shows what can be confirmed, if anything is held, and otherwise the latest plans.
pub async fn show(cmd: &CommandContext<'_>) -> Result<Reply> {
    let mut tx = cmd.ctx.read().await?;
    let held = unless_refused(cmd.live_targets(&mut tx).await)?
        .unwrap_or_default()
        .into_iter()
        .rfind(|target| target.held_plan().is_some());
    let rollout = match held {
        Some(target) => Some(tx.rollout(&target.rollout).await?),
        None => cmd.focus.rollout.clone(),
    };
    let (commit, run, plans) = match (rollout, &cmd.focus.pull) {
        (Some(rollout), _) => {
            let plans = plans_of(&mut tx, &rollout).await?;
            (rollout.commit, Some(RunRef::Apply(rollout.id)), plans)
        }
        (None, Some(tracked)) => {
            let current = cmd
                .current_plans(&mut tx, tracked)
                .await?
                .ok_or(Refusal::NothingToShow)?;
            ensure!(
                current.run.state != RunState::Planning,
                Refusal::StillPlanning
            );
            (
                current.run.head,
                Some(RunRef::Plan(current.run.id)),
                current
                    .plans
                    .into_iter()
                    .filter_map(|plan| Some((plan.project, plan.report?)))
                    .collect(),
            )
        }
        (None, None) => {
            let drifted = cmd
                .focus
                .drift
                .iter()
                .filter_map(|(_, plan)| Some((plan.project.clone(), plan.report.clone()?)));
            (cmd.repo.cursor.clone(), None, drifted.collect())
        }
    };
    ensure!(!plans.is_empty(), Refusal::NothingToShow);
    let plans = in_layers(
        cmd.select(plans, |(project, _)| project)?,
        |(project, _)| project,
    );
    let (clean, others): (Vec<_>, Vec<_>) = plans
        .into_iter()
        .map(|(_, plan)| plan)
        .partition(|(_, report)| report.class == Class::Clean);
    Ok(Reply::Show(view::Shown {
        commit: commit.short().to_owned(),
        run_url: run.and_then(|run| cmd.ctx.app.private_run_url(&run, tx.now)),
        projects: others
            .iter()
            .map(|(project, report)| {
                view::Project::of(&project.name, Some(report), SlackDetail::Diff)
            })
            .collect(),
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
