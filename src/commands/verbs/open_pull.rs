//! Applies or refreshes an open pull, from its own code.

use anyhow::{Result, bail, ensure};

use crate::commands::context::{CommandContext, keys, require_unpaused};
use crate::commands::transaction::{CommandResult, CommandTx};
use crate::domain::Timestamp;
use crate::domain::command::ApplyOptions;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::Class;
use crate::domain::plan::operation::Operation;
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::pull::review::last_shown_before;
use crate::domain::pull::run::{ProjectPlan, RunResults, RunState};
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::target::{ApplyRequest, Intent, Remaining, Stop, Target, TargetState};
use crate::queries::reviewed;
use crate::render::view::NoticeKind;
use crate::services::authorization;
use crate::store::{NewTarget, ReadTx};

/// Applies or refreshes the selected projects.
pub async fn apply<'a>(
    cmd: &CommandContext<'a>,
    tracked: &TrackedPull,
    operation: Operation,
    options: &ApplyOptions,
) -> Result<CommandResult<'a>> {
    let with_remaining = options.remaining;
    let is_refresh = operation == Operation::Refresh;
    require_applicable(cmd, tracked)?;
    let mut tx = cmd.ctx.read().await?;
    let current = finished_plans(cmd, &mut tx, tracked).await?;
    let chosen = match is_refresh {
        true => selected(cmd, &current)?,
        false => left_to_apply(cmd, &mut tx, &current).await?,
    };
    ensure!(!chosen.is_empty(), Refusal::NothingToApply);
    drop(tx);
    let projects: Vec<_> = chosen.iter().map(|plan| &plan.project).collect();
    cmd.require_right_to_apply(&keys(projects.clone())).await?;
    let since = authorization::require_ready(cmd.ctx, &tracked.pull, &projects).await?;

    let mut change = cmd.begin().await?;
    ensure!(!change.repo.rewritten, Refusal::Rewritten);
    ensure!(
        finished_plans(cmd, &mut change.tx, tracked).await?.run.id == current.run.id,
        Refusal::OutOfDate
    );
    let approved = approved_plans(cmd, &mut change.tx, tracked, since, &current, &chosen).await?;
    let live = change.tx.live_targets(&change.repo.id).await?;
    require_unpaused(&live, &keys(projects.clone()))?;
    replace_earlier(&mut change, tracked, &live).await?;

    change
        .tx
        .queue_for_locks(tracked, &projects, LockKind::Automatic, &cmd.actor.login)
        .await?;
    let notice = match is_refresh {
        true => NoticeKind::Refreshing,
        false => {
            change
                .tx
                .set_auto_merge(&tracked.id, options.auto_merge)
                .await?;
            NoticeKind::Applying { with_remaining }
        }
    };
    let order = ApplyRequest::new(Intent::Apply, &cmd.actor, operation);
    let later = ApplyRequest {
        remaining: with_remaining.then_some(Remaining::Includes),
        ..order.clone()
    };
    let is_later = |project: &Project| {
        chosen
            .iter()
            .any(|first| project.upstream.contains(&first.project.key))
    };
    let targets: Vec<NewTarget> = projects
        .into_iter()
        .map(|project| NewTarget {
            order: Some(if is_later(project) { &later } else { &order }),
            reviewed: approved.plan_of(&project.key),
            ..NewTarget::of(project)
        })
        .collect();
    change.start_on_pull(tracked, &targets).await?;
    Ok(change.finish(notice))
}

pub fn require_applicable(cmd: &CommandContext<'_>, tracked: &TrackedPull) -> Result<()> {
    cmd.require_unstacked(tracked)?;
    let config = cmd.ctx.config;
    ensure!(
        config.has_live_projects(),
        Refusal::Shadow {
            projects: Vec::new()
        }
    );
    ensure!(
        config.apply_before_merge,
        Refusal::MergeApplies {
            verb: cmd.verb,
            apply_on_merge: config.apply_on_merge
        }
    );
    Ok(())
}

pub(super) async fn finished_plans(
    cmd: &CommandContext<'_>,
    tx: &mut ReadTx,
    tracked: &TrackedPull,
) -> Result<RunResults> {
    let current = cmd
        .current_plans(tx, tracked)
        .await?
        .ok_or(Refusal::NoPlan)?;
    let is_planned_unasked = !tracked.pull.is_draft && !tracked.pull.is_fork;
    match current.run.state {
        RunState::Planning => bail!(Refusal::StillPlanning),
        RunState::Planned if current.run.stale && is_planned_unasked => {
            bail!(Refusal::StillPlanning)
        }
        RunState::Planned if !current.run.stale && current.run.problem.is_none() => Ok(current),
        _ => bail!(Refusal::NoPlan),
    }
}

fn selected(cmd: &CommandContext<'_>, current: &RunResults) -> Result<Vec<ProjectPlan>, Refusal> {
    cmd.only_live(
        cmd.select(current.plans.clone(), |plan| &plan.project)?,
        |plan| &plan.project,
    )
}

async fn left_to_apply(
    cmd: &CommandContext<'_>,
    tx: &mut ReadTx,
    current: &RunResults,
) -> Result<Vec<ProjectPlan>> {
    let mut chosen = selected(cmd, current)?;
    let applied = tx.applied_since(&current.run.id).await?;
    let names = |plans: &mut dyn Iterator<Item = &ProjectPlan>| {
        plans
            .map(|plan| plan.project.name.clone())
            .collect::<Vec<_>>()
    };
    let projects = names(
        &mut chosen
            .iter()
            .filter(|plan| plan.class() == Some(Class::Failed)),
    );
    ensure!(projects.is_empty(), Refusal::PlanFailed { projects });

    chosen.retain(|plan| plan.has_effect() && !applied.contains(&plan.project.key));
    let projects = names(&mut chosen.iter().filter(|plan| plan.is_blocked()));
    ensure!(projects.is_empty(), Refusal::PolicyFailed { projects });
    let is_skipped = |plan: &&ProjectPlan| {
        let is_open = plan.class() != Some(Class::Clean) && !applied.contains(&plan.project.key);
        is_open
            && chosen.iter().all(|own| own.id != plan.id)
            && chosen.iter().any(|own| {
                cmd.ctx
                    .config
                    .stages
                    .must_follow(&own.project, &plan.project)
            })
    };
    let projects = names(&mut current.plans.iter().filter(is_skipped));
    ensure!(projects.is_empty(), Refusal::UpstreamFirst { projects });
    Ok(chosen)
}

/// Returns the plans that were on the pull when it was approved, and when the command was sent.
/// They must cover what is chosen.
pub(super) async fn approved_plans(
    cmd: &CommandContext<'_>,
    tx: &mut ReadTx,
    tracked: &TrackedPull,
    since: Timestamp,
    current: &RunResults,
    chosen: &[ProjectPlan],
) -> Result<RunResults> {
    let runs = tx.runs(&tracked.id).await?;
    ensure!(
        last_shown_before(&tracked.pull, cmd.sent_at, &runs).is_some(),
        Refusal::StillPlanning
    );
    let approved =
        last_shown_before(&tracked.pull, since, &runs).ok_or(Refusal::ApprovedBeforePlan)?;
    let beyond = reviewed::beyond_approval(tx, approved, current).await?;
    let projects: Vec<String> = chosen
        .iter()
        .filter(|plan| beyond.iter().any(|(key, _)| *key == plan.project.key))
        .map(|plan| plan.project.name.clone())
        .collect();
    ensure!(projects.is_empty(), Refusal::BeyondApproval { projects });
    tx.results(approved).await
}

/// Drops an earlier apply of the pull that has come to rest on a held plan. One that is still
/// moving is not replaced.
async fn replace_earlier(
    change: &mut CommandTx<'_>,
    tracked: &TrackedPull,
    live: &[Target],
) -> Result<()> {
    let earlier: Vec<&Target> = live
        .iter()
        .filter(|target| target.applied_pull() == Some(&tracked.id))
        .collect();
    let is_moving = |target: &&Target| {
        matches!(
            target.state,
            TargetState::Queued | TargetState::Locked(_) | TargetState::Running
        )
    };
    ensure!(!earlier.iter().any(is_moving), Refusal::AlreadyApplying);
    for target in earlier
        .into_iter()
        .filter(|target| target.held_plan().is_some() || target.state.is_pending())
    {
        change.tx.stop_target(target, &Stop::Replaced).await?;
    }
    Ok(())
}
