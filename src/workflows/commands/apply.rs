//! `apply` and `refresh`, which mean something else for an open pull, a merge, a held plan and a repository.

use anyhow::{Result, bail, ensure};

use super::act::Done;
use super::call::{Call, keys, require_unpaused};
use super::second_person::{self, Weight};
use super::{branch, open_pull};
use crate::domain::RolloutId;
use crate::domain::button::{backlog_stamp, rollout_stamp};
use crate::domain::command::ApplyOptions;
use crate::domain::gate::HoldReason;
use crate::domain::lock::LockKind;
use crate::domain::operation::Operation;
use crate::domain::refusal::Refusal;
use crate::domain::rollout::{Cause, Rollout};
use crate::domain::schedule::is_overtaken;
use crate::domain::target::{Intent, Order, Remaining, Target, TargetState};
use crate::render::view::NoticeKind;
use crate::store::ReadTx;
use crate::workflows::clearance;
use crate::workflows::queries::reviewed;

pub async fn apply<'a>(call: &Call<'a>, options: &ApplyOptions) -> Result<Done<'a>> {
    ensure!(!options.remaining || call.scope.config.apply_remaining_layers, Refusal::RemainingIsOff);
    match (&options.plan, call.open_pull()) {
        (Some(stamp), _) => confirm(call, options, stamp).await,
        (None, Some(tracked)) => open_pull::apply(call, tracked, Operation::APPLY, options.remaining).await,
        (None, None) => match call.branch_rollout()? {
            Some(rollout) => take_up(call, options, &rollout.id, Intent::Apply).await,
            // Nothing would have been seen by anyone, not even a first layer.
            None if options.remaining => bail!(Refusal::RemainingNeedsPlan),
            None => branch::request(call, Intent::Apply, Operation::APPLY).await,
        },
    }
}

pub async fn refresh<'a>(call: &Call<'a>) -> Result<Done<'a>> {
    match call.open_pull() {
        Some(tracked) => open_pull::apply(call, tracked, Operation::Refresh, false).await,
        None => branch::request(call, Intent::Apply, Operation::Refresh).await,
    }
}

/// The stamp alone says which plans are meant, so no other can be confirmed by accident.
async fn confirm<'a>(call: &Call<'a>, options: &ApplyOptions, stamp: &str) -> Result<Done<'a>> {
    let mut tx = call.scope.read().await?;
    let (live, rollouts) = (tx.live_targets(&call.repo.id).await?, tx.live_rollouts(&call.repo.id).await?);
    drop(tx);
    let has_stamp = |rollout: &&Rollout| rollout_stamp(rollout, &targets_of(&live, &rollout.id)) == stamp;
    match rollouts.iter().find(has_stamp) {
        Some(rollout) => take_up(call, options, &rollout.id, Intent::Confirm).await,
        None if live.iter().any(Target::is_in_backlog) && backlog_stamp(&live) == stamp => {
            release_backlog(call, options, stamp, live).await
        }
        None => bail!(Refusal::OutOfDate),
    }
}

/// Has the failed and held targets of a rollout planned again, retried, or applied as they were held.
pub async fn take_up<'a>(call: &Call<'a>, options: &ApplyOptions, id: &RolloutId, intent: Intent) -> Result<Done<'a>> {
    let mut tx = call.scope.read().await?;
    let (rollout, chosen) = choose(call, options, &mut tx, id, intent).await?;
    let later = remaining_after(options, &tx.targets(id).await?, &chosen);
    drop(tx);
    let projects = keys(chosen.iter().chain(&later).map(|target| &target.project));
    if intent != Intent::Plan {
        call.require_right_to_apply(&projects).await?;
    }
    match rollout.cause {
        Cause::Pull => require_approval_of_held(call, &rollout, &chosen).await?,
        _ => call.require_branch_unmoved(&projects).await?,
    }

    let weight =
        if intent == Intent::Confirm { second_person::weigh(call, options, &chosen).await? } else { Weight::Enough };

    let with_remaining = options.remaining;
    let mut act = call.begin().await?;
    let (now, still_chosen) = choose(call, options, &mut act.tx, id, intent).await?;
    let plans = |targets: &[Target]| {
        targets.iter().map(|target| (target.id.clone(), target.fresh_plan.clone())).collect::<Vec<_>>()
    };
    ensure!(now.round == rollout.round && plans(&still_chosen) == plans(&chosen), Refusal::OutOfDate);
    act.name_projects(chosen.iter().map(|target| &target.project));
    if let Weight::FirstOfTwo(plans) = weight {
        second_person::record_first(&mut act, &call.actor.login, plans).await?;
        act.tell_rollout(now).await?;
        return Ok(act.finish(NoticeKind::ConfirmedFirst { with_remaining }));
    }
    let notice = match intent {
        Intent::Plan => NoticeKind::Rechecking,
        Intent::Apply if chosen.iter().all(|target| target.state.is_pending()) => {
            NoticeKind::Applying { with_remaining }
        }
        Intent::Apply => NoticeKind::Retrying { with_remaining },
        Intent::Confirm => second_person::notice(call, options, &mut act, &chosen, &weight).await?,
    };
    let (live, stages) = (act.tx.live_targets(&act.repo.id).await?, &call.scope.config.stages);
    for target in &chosen {
        // Confirming a stage's own plans is promoting it, but not while an earlier stage is still to be applied.
        let is_promoted = target.is_promoted() || (intent == Intent::Confirm && stages.has_reached(target, &live));
        let (intent, reviewed) = match (intent, target.held_plan()) {
            (Intent::Confirm, Some(held)) => (Intent::Confirm, Some(held)),
            // A retry of a confirmed plan stands on that confirmation.
            (Intent::Apply, _) if target.intent() == Some(Intent::Confirm) && !target.can_be_confirmed() => {
                (Intent::Confirm, target.reviewed_plan.as_ref())
            }
            (Intent::Plan, _) => (Intent::Plan, target.reviewed_plan.as_ref()),
            _ => (Intent::Apply, target.reviewed_plan.as_ref()),
        };
        let remaining = options.remaining.then_some(Remaining::Follow);
        let order = Order {
            is_owed: target.is_alarming(),
            is_promoted,
            remaining,
            caused_by: target.causer(),
            ..Order::new(intent, &call.actor, target.operation().clone())
        };
        act.tx.reorder_target(&target.id, Some(&order), reviewed).await?;
    }
    for target in remaining_after(options, &targets_of(&live, id), &chosen) {
        let order =
            Order { remaining: Some(Remaining::Includes), ..Order::swept_in(target.order.as_ref(), &call.actor) };
        act.tx.reorder_target(&target.id, Some(&order), target.reviewed_plan.as_ref()).await?;
    }
    act.take_up(now, Some(&call.actor)).await?;
    Ok(act.finish(notice))
}

/// The later layers, if the command is for those too.
fn remaining_after(options: &ApplyOptions, targets: &[Target], chosen: &[Target]) -> Vec<Target> {
    let remains = |target: &&Target| options.remaining && chosen.iter().any(|first| target.remains_after(first));
    targets.iter().filter(remains).cloned().collect()
}

async fn choose(
    call: &Call<'_>,
    options: &ApplyOptions,
    tx: &mut ReadTx,
    id: &RolloutId,
    intent: Intent,
) -> Result<(Rollout, Vec<Target>)> {
    let (rollout, targets, live) =
        (tx.rollout(id).await?, tx.targets(id).await?, tx.live_targets(&call.repo.id).await?);
    ensure!(options.plan.as_ref().is_none_or(|stamp| *stamp == rollout_stamp(&rollout, &targets)), Refusal::OutOfDate);
    let selected = call.select(targets, |target| &target.project)?;
    let is_open = |target: &&Target| match (intent, &target.state) {
        (Intent::Confirm, _) => target.can_be_confirmed(),
        // This is how the holder of a lock gets a merge through it.
        (Intent::Apply, TargetState::Locked(holder)) => {
            holder.is_person(&call.actor.login) && target.direct_asker().is_none()
        }
        _ => target.can_be_taken_up(),
    };
    let (overtaken, mut chosen): (Vec<&Target>, Vec<&Target>) =
        selected.iter().filter(is_open).partition(|target| target.cause != Cause::Pull && is_overtaken(target, &live));
    if chosen.is_empty() {
        require_unpaused(&live, &keys(selected.iter().map(|target| &target.project)))?;
        let projects: Vec<String> = overtaken.iter().map(|target| target.project.name.clone()).collect();
        ensure!(projects.is_empty(), Refusal::Overtaken { projects });
        if let Some(holder) = selected.iter().find_map(|target| target.state.lock()) {
            bail!(Refusal::Locked { holder: holder.clone() });
        }
        let blocked = selected.iter().filter(|target| target.is_blocked_by_policy());
        let projects: Vec<String> = blocked.map(|target| target.project.name.clone()).collect();
        ensure!(projects.is_empty(), Refusal::PolicyFailed { projects });
        ensure!(!selected.iter().any(|target| target.state.is_unpromoted()), Refusal::AwaitsPromotion);
        ensure!(!selected.iter().any(|target| target.state.is_under_way()), Refusal::AlreadyApplying);
        bail!(if intent == Intent::Confirm { Refusal::OutOfDate } else { Refusal::NothingToRetry });
    }
    if intent != Intent::Plan {
        require_unpaused(&live, &keys(chosen.iter().map(|target| &target.project)))?;
        // Where a merge applies nothing, what waits behind these needs a person's word too.
        let needs_word =
            |target: &&Target| target.order.is_none() && matches!(target.state, TargetState::Waiting { .. });
        chosen.extend(selected.iter().filter(needs_word).filter(|_| !call.scope.config.apply_on_merge));
    }
    Ok((rollout, chosen.into_iter().cloned().collect()))
}

/// No merge stands behind an open pull, so a plan that its reviewers have not seen needs their approval anew.
async fn require_approval_of_held(call: &Call<'_>, rollout: &Rollout, held: &[Target]) -> Result<()> {
    let tracked =
        call.open_pull().filter(|tracked| Some(&tracked.id) == rollout.pull.as_ref()).ok_or(Refusal::OutOfDate)?;
    open_pull::require_applicable(call, tracked)?;
    let projects: Vec<_> = held.iter().map(|target| &target.project).collect();
    let since = clearance::require_ready(call.scope, &tracked.pull, &projects).await?;
    let mut tx = call.scope.read().await?;
    for target in held {
        let was_reviewed = matches!(&target.state, TargetState::Held(hold) if hold.reason == HoldReason::Destroys);
        if let Some(plan) = target.held_plan().filter(|_| !was_reviewed) {
            ensure!(reviewed::is_after_plan(&mut tx, since, plan).await?, Refusal::ApprovedBeforePlan);
        }
    }
    Ok(())
}

async fn release_backlog<'a>(
    call: &Call<'a>,
    options: &ApplyOptions,
    stamp: &str,
    mut waiting: Vec<Target>,
) -> Result<Done<'a>> {
    waiting.retain(Target::is_in_backlog);
    let chosen = call.select(waiting, |target| &target.project)?;
    call.require_right_to_apply(&keys(chosen.iter().map(|target| &target.project))).await?;

    let mut act = call.begin().await?;
    ensure!(backlog_stamp(&act.tx.live_targets(&act.repo.id).await?) == stamp, Refusal::OutOfDate);
    for lock in act.tx.locks(&act.repo.id).await? {
        if lock.holder.kind == LockKind::Backlog && chosen.iter().any(|target| lock.covers(&target.project_id)) {
            act.tx.release_lock(&lock).await?;
        }
    }
    act.name_projects(chosen.iter().map(|target| &target.project));
    act.audience.includes_channel = true;
    act.tell_rollouts_of(&chosen).await?;
    Ok(act.finish(NoticeKind::BacklogConfirmed { with_remaining: options.remaining }))
}

fn targets_of(live: &[Target], rollout: &RolloutId) -> Vec<Target> {
    live.iter().filter(|target| target.rollout == *rollout).cloned().collect()
}
