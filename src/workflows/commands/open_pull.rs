//! Applies or refreshes an open pull, from its own code.

use anyhow::{Result, bail, ensure};

use super::act::{Act, Done};
use super::call::{Call, keys, require_unpaused};
use crate::domain::Timestamp;
use crate::domain::lock::LockKind;
use crate::domain::operation::Operation;
use crate::domain::plan::Class;
use crate::domain::project::Project;
use crate::domain::pull::TrackedPull;
use crate::domain::refusal::Refusal;
use crate::domain::review::last_shown_before;
use crate::domain::rollout::{Cause, Rollout};
use crate::domain::run::{ProjectPlan, RunResults, RunState};
use crate::domain::target::{Intent, Order, Remaining, Stop, Target, TargetState};
use crate::render::view::NoticeKind;
use crate::store::ReadTx;
use crate::store::{NewTarget, new_id};
use crate::workflows::clearance;
use crate::workflows::queries::reviewed;

/// Applies or refreshes the selected projects. `with_remaining` includes later layers whose plans only create.
pub async fn apply<'a>(
    call: &Call<'a>,
    tracked: &TrackedPull,
    operation: Operation,
    with_remaining: bool,
) -> Result<Done<'a>> {
    require_applicable(call, tracked)?;
    let mut tx = call.scope.read().await?;
    let current = finished_plans(call, &mut tx, tracked).await?;
    let chosen = match operation {
        Operation::Apply { .. } => left_to_apply(call, &mut tx, &current).await?,
        Operation::Refresh => selected(call, &current)?,
    };
    ensure!(!chosen.is_empty(), Refusal::NothingToApply);
    drop(tx);
    let projects: Vec<_> = chosen.iter().map(|plan| &plan.project).collect();
    call.require_right_to_apply(&keys(projects.clone())).await?;
    let since = clearance::require_ready(call.scope, &tracked.pull, &projects).await?;

    let mut act = call.begin().await?;
    ensure!(!act.repo.rewritten, Refusal::Rewritten);
    ensure!(finished_plans(call, &mut act.tx, tracked).await?.run.id == current.run.id, Refusal::OutOfDate);
    let approved = approved_plans(call, &mut act.tx, tracked, since, &current, &chosen).await?;
    let live = act.tx.live_targets(&act.repo.id).await?;
    require_unpaused(&live, &keys(projects.clone()))?;
    replace_earlier(&mut act, tracked, &live).await?;

    act.tx.queue_for_locks(tracked, &projects, LockKind::Automatic, &call.actor.login).await?;
    let notice = match operation {
        Operation::Apply { .. } => NoticeKind::Applying { with_remaining },
        Operation::Refresh => NoticeKind::Refreshing,
    };
    let order = Order::new(Intent::Apply, &call.actor, operation);
    let later = Order { remaining: with_remaining.then_some(Remaining::Includes), ..order.clone() };
    let is_later = |project: &Project| chosen.iter().any(|first| project.upstream.contains(&first.project.key));
    let rollout =
        Rollout::new(new_id().into(), Cause::Pull, tracked.pull.head.clone(), Some(tracked.id.clone()), act.tx.now);
    let targets: Vec<NewTarget> = projects
        .into_iter()
        .map(|project| NewTarget {
            order: Some(if is_later(project) { &later } else { &order }),
            reviewed: approved.plan_of(&project.key),
            ..NewTarget::of(project)
        })
        .collect();
    act.start(Rollout { asked_by: Some(call.actor.clone()), ..rollout }, &targets).await?;
    Ok(act.finish(notice))
}

pub fn require_applicable(call: &Call<'_>, tracked: &TrackedPull) -> Result<()> {
    call.require_unstacked(tracked)?;
    let config = call.scope.config;
    ensure!(config.has_live_projects(), Refusal::Shadow { projects: Vec::new() });
    ensure!(
        config.apply_before_merge,
        Refusal::MergeApplies { verb: call.verb, apply_on_merge: config.apply_on_merge }
    );
    Ok(())
}

async fn finished_plans(call: &Call<'_>, tx: &mut ReadTx, tracked: &TrackedPull) -> Result<RunResults> {
    let current = call.current_plans(tx, tracked).await?.ok_or(Refusal::NoPlan)?;
    let is_planned_unasked = !tracked.pull.is_draft && !tracked.pull.is_fork;
    match current.run.state {
        RunState::Planning => bail!(Refusal::StillPlanning),
        RunState::Planned if current.run.stale && is_planned_unasked => bail!(Refusal::StillPlanning),
        RunState::Planned if !current.run.stale && current.run.problem.is_none() => Ok(current),
        _ => bail!(Refusal::NoPlan),
    }
}

fn selected(call: &Call<'_>, current: &RunResults) -> Result<Vec<ProjectPlan>, Refusal> {
    call.only_live(call.select(current.plans.clone(), |plan| &plan.project)?, |plan| &plan.project)
}

async fn left_to_apply(call: &Call<'_>, tx: &mut ReadTx, current: &RunResults) -> Result<Vec<ProjectPlan>> {
    let (mut chosen, applied) = (selected(call, current)?, tx.applied_since(&current.run.id).await?);
    let names =
        |plans: &mut dyn Iterator<Item = &ProjectPlan>| plans.map(|plan| plan.project.name.clone()).collect::<Vec<_>>();
    let projects = names(&mut chosen.iter().filter(|plan| plan.class() == Some(Class::Failed)));
    ensure!(projects.is_empty(), Refusal::PlanFailed { projects });

    chosen.retain(|plan| plan.has_effect() && !applied.contains(&plan.project.key));
    let projects = names(&mut chosen.iter().filter(|plan| plan.is_blocked()));
    ensure!(projects.is_empty(), Refusal::PolicyFailed { projects });
    let is_skipped = |plan: &&ProjectPlan| {
        let is_open = plan.class() != Some(Class::Clean) && !applied.contains(&plan.project.key);
        is_open
            && chosen.iter().all(|own| own.id != plan.id)
            && chosen.iter().any(|own| call.scope.config.stages.must_follow(&own.project, &plan.project))
    };
    let projects = names(&mut current.plans.iter().filter(is_skipped));
    ensure!(projects.is_empty(), Refusal::UpstreamFirst { projects });
    Ok(chosen)
}

/// The run that was on the pull when it was approved, and when the command was sent. It must cover what is chosen.
async fn approved_plans(
    call: &Call<'_>,
    tx: &mut ReadTx,
    tracked: &TrackedPull,
    since: Timestamp,
    current: &RunResults,
    chosen: &[ProjectPlan],
) -> Result<RunResults> {
    let runs = tx.runs(&tracked.id).await?;
    ensure!(last_shown_before(&tracked.pull, call.sent_at, &runs).is_some(), Refusal::StillPlanning);
    let approved = last_shown_before(&tracked.pull, since, &runs).ok_or(Refusal::ApprovedBeforePlan)?;
    let mut projects = reviewed::beyond_approval(tx, approved, current).await?;
    projects.retain(|name| chosen.iter().any(|plan| plan.project.name == *name));
    ensure!(projects.is_empty(), Refusal::BeyondApproval { projects });
    tx.results(approved).await
}

/// An earlier apply of the pull that has come to rest on a held plan gives way. One that is moving does not.
async fn replace_earlier(act: &mut Act<'_>, tracked: &TrackedPull, live: &[Target]) -> Result<()> {
    let earlier: Vec<&Target> = live.iter().filter(|target| target.applied_pull() == Some(&tracked.id)).collect();
    let is_moving =
        |target: &&Target| matches!(target.state, TargetState::Queued | TargetState::Locked(_) | TargetState::Running);
    ensure!(!earlier.iter().any(is_moving), Refusal::AlreadyApplying);
    for target in earlier.into_iter().filter(|target| target.held_plan().is_some() || target.state.is_pending()) {
        act.tx.stop_target(target, &Stop::Replaced).await?;
    }
    Ok(())
}
