//! `apply` and `refresh`, which mean something else for an open pull, a merge, a held plan and a
//! repository.

use anyhow::{Result, bail, ensure};

use super::second_person::Weight;
use super::{branch, open_pull, repair, second_person};
use crate::commands::context::{CommandContext, keys, require_unpaused};
use crate::commands::transaction::CommandResult;
use crate::domain::RolloutId;
use crate::domain::command::button::{backlog_stamp, rollout_stamp};
use crate::domain::command::refusal::Refusal;
use crate::domain::command::{ApplyOptions, Verb};
use crate::domain::plan::operation::Operation;
use crate::domain::pull::AutoMerge;
use crate::domain::rollout::gate::HoldReason;
use crate::domain::rollout::holder::LockKind;
use crate::domain::rollout::schedule::is_overtaken;
use crate::domain::rollout::target::{ApplyRequest, Intent, Remaining, Target, TargetState};
use crate::domain::rollout::{Rollout, Trigger};
use crate::queries::reviewed;
use crate::render::view::NoticeKind;
use crate::services::authorization;
use crate::store::ReadTx;

pub async fn apply<'a>(
    cmd: &CommandContext<'a>,
    options: &ApplyOptions,
) -> Result<CommandResult<'a>> {
    ensure!(
        !options.remaining || cmd.ctx.config.apply_remaining_layers,
        Refusal::RemainingIsOff
    );
    ensure!(
        options.auto_merge == AutoMerge::default()
            || (cmd.open_pull().is_some() && options.plan.is_none()),
        Refusal::AutoMergeNeedsPull
    );
    match (&options.plan, cmd.open_pull()) {
        (Some(stamp), _) => confirm(cmd, options, stamp).await,
        (None, Some(tracked)) => {
            ensure!(
                !cmd.ctx.config.disable_apply_all || !cmd.selector.is_empty(),
                Refusal::ApplyAllDisabled
            );
            open_pull::apply(cmd, tracked, Operation::APPLY, options).await
        }
        (None, None) => match cmd.branch_rollout()? {
            Some(rollout) => retry(cmd, options, &rollout.id, Intent::Apply).await,
            // Nothing would have been seen by anyone, not even a first layer.
            None if options.remaining => bail!(Refusal::RemainingNeedsPlan),
            None => branch::request(cmd, Intent::Apply, Operation::APPLY).await,
        },
    }
}

pub async fn refresh<'a>(cmd: &CommandContext<'a>) -> Result<CommandResult<'a>> {
    match cmd.open_pull() {
        Some(tracked) => {
            open_pull::apply(cmd, tracked, Operation::Refresh, &ApplyOptions::default()).await
        }
        None => branch::request(cmd, Intent::Apply, Operation::Refresh).await,
    }
}

/// Confirms held plans. The stamp alone says which plans are meant, so no other can be confirmed by
/// accident.
pub(super) async fn confirm<'a>(
    cmd: &CommandContext<'a>,
    options: &ApplyOptions,
    stamp: &str,
) -> Result<CommandResult<'a>> {
    let mut tx = cmd.ctx.read().await?;
    let live = tx.live_targets(&cmd.repo.id).await?;
    let rollouts = tx.live_rollouts(&cmd.repo.id).await?;
    drop(tx);
    let has_stamp =
        |rollout: &&Rollout| rollout_stamp(rollout, &targets_of(&live, &rollout.id)) == stamp;
    match rollouts.iter().find(has_stamp) {
        Some(rollout) if cmd.verb == Verb::Destroy && rollout.cause != Trigger::Removal => {
            bail!(Refusal::NoOrphans)
        }
        Some(rollout) => retry(cmd, options, &rollout.id, Intent::Confirm).await,
        None if live.iter().any(Target::is_in_backlog) && backlog_stamp(&live) == stamp => {
            release_backlog(cmd, options, stamp, live).await
        }
        None => bail!(Refusal::OutOfDate),
    }
}

/// Has the failed and held targets of a rollout planned again, retried, or applied as they were
/// held.
pub async fn retry<'a>(
    cmd: &CommandContext<'a>,
    options: &ApplyOptions,
    id: &RolloutId,
    intent: Intent,
) -> Result<CommandResult<'a>> {
    let mut tx = cmd.ctx.read().await?;
    let (rollout, chosen) = choose(cmd, options, &mut tx, id, intent).await?;
    let later = remaining_after(options, &tx.targets(id).await?, &chosen);
    drop(tx);
    let projects = keys(chosen.iter().chain(&later).map(|target| &target.project));
    if intent != Intent::Plan {
        cmd.require_right_to_apply(&projects).await?;
    }
    if let Some(asked) = chosen.iter().find_map(Target::repair) {
        repair::require_rights(cmd, asked, &projects).await?;
    }
    match rollout.cause {
        Trigger::Pull => require_approval_of_held(cmd, &rollout, &chosen).await?,
        _ => cmd.require_branch_unmoved(&projects).await?,
    }

    let weight = if intent == Intent::Confirm {
        second_person::weigh(cmd, options, &chosen).await?
    } else {
        Weight::Enough
    };

    let with_remaining = options.remaining;
    let mut change = cmd.begin().await?;
    let (now, still_chosen) = choose(cmd, options, &mut change.tx, id, intent).await?;
    let plans = |targets: &[Target]| {
        targets
            .iter()
            .map(|target| (target.id.clone(), target.fresh_plan.clone()))
            .collect::<Vec<_>>()
    };
    ensure!(
        now.round == rollout.round && plans(&still_chosen) == plans(&chosen),
        Refusal::OutOfDate
    );
    change.name_projects(chosen.iter().map(|target| &target.project));
    if let Weight::FirstOfTwo(plans) = weight {
        second_person::record_first(&mut change, &cmd.actor.login, plans).await?;
        change.tell_rollout(now).await?;
        return Ok(change.finish(NoticeKind::ConfirmedFirst { with_remaining }));
    }
    let notice = match intent {
        Intent::Plan => NoticeKind::Rechecking,
        Intent::Apply if chosen.iter().all(|target| target.state.is_pending()) => {
            NoticeKind::Applying { with_remaining }
        }
        Intent::Apply => NoticeKind::Retrying { with_remaining },
        Intent::Confirm => {
            second_person::notice(cmd, options, &mut change, &chosen, &weight).await?
        }
    };
    let live = change.tx.live_targets(&change.repo.id).await?;
    let stages = &cmd.ctx.config.stages;
    for target in &chosen {
        // Confirming a stage's own plans is promoting it, but not while an earlier stage is still
        // to be applied.
        let is_promoted = target.is_promoted()
            || (intent == Intent::Confirm && stages.has_reached(target, &live));
        let (intent, reviewed) = match (intent, target.held_plan()) {
            (Intent::Confirm, Some(held)) => (Intent::Confirm, Some(held)),
            // A destroy takes a new confirmation, as its last one may have been withdrawn.
            (Intent::Apply, _) if target.is_removal() => (Intent::Plan, None),
            // A retry of a confirmed plan stands on that confirmation.
            (Intent::Apply, _)
                if target.intent() == Some(Intent::Confirm) && !target.can_be_confirmed() =>
            {
                (Intent::Confirm, target.reviewed_plan.as_ref())
            }
            (Intent::Plan, _) => (Intent::Plan, target.reviewed_plan.as_ref()),
            _ => (Intent::Apply, target.reviewed_plan.as_ref()),
        };
        let remaining = options.remaining.then_some(Remaining::Follow);
        let order = ApplyRequest {
            is_owed: target.is_alarming(),
            is_promoted,
            remaining,
            caused_by: target.causer(),
            ..ApplyRequest::new(intent, &cmd.actor, target.operation().clone())
        };
        change
            .tx
            .requeue_target(&target.id, Some(&order), reviewed)
            .await?;
    }
    for target in remaining_after(options, &targets_of(&live, id), &chosen) {
        let order = ApplyRequest {
            remaining: Some(Remaining::Includes),
            ..ApplyRequest::indirect(target.order.as_ref(), &cmd.actor)
        };
        change
            .tx
            .requeue_target(&target.id, Some(&order), target.reviewed_plan.as_ref())
            .await?;
    }
    change.start_round(now, Some(&cmd.actor)).await?;
    Ok(change.finish(notice))
}

/// Returns the targets of the later layers, if the command is for those too.
fn remaining_after(options: &ApplyOptions, targets: &[Target], chosen: &[Target]) -> Vec<Target> {
    let remains = |target: &&Target| {
        options.remaining && chosen.iter().any(|first| target.remains_after(first))
    };
    targets.iter().filter(remains).cloned().collect()
}

async fn choose(
    cmd: &CommandContext<'_>,
    options: &ApplyOptions,
    tx: &mut ReadTx,
    id: &RolloutId,
    intent: Intent,
) -> Result<(Rollout, Vec<Target>)> {
    let rollout = tx.rollout(id).await?;
    let targets = tx.targets(id).await?;
    let live = tx.live_targets(&cmd.repo.id).await?;
    ensure!(
        options
            .plan
            .as_ref()
            .is_none_or(|stamp| *stamp == rollout_stamp(&rollout, &targets)),
        Refusal::OutOfDate
    );
    let selected = cmd.select(targets, |target| &target.project)?;
    let is_open = |target: &&Target| match (intent, &target.state) {
        (Intent::Confirm, _) => target.can_be_confirmed(),
        // This is how the holder of a lock gets a merge through it.
        (Intent::Apply, TargetState::Locked(holder)) => {
            holder.is_person(&cmd.actor.login) && target.direct_asker().is_none()
        }
        _ => target.can_be_retried(),
    };
    let (overtaken, mut chosen): (Vec<&Target>, Vec<&Target>) = selected
        .iter()
        .filter(is_open)
        .partition(|target| target.cause != Trigger::Pull && is_overtaken(target, &live));
    if chosen.is_empty() {
        require_unpaused(&live, &keys(selected.iter().map(|target| &target.project)))?;
        let projects: Vec<String> = overtaken
            .iter()
            .map(|target| target.project.name.clone())
            .collect();
        ensure!(projects.is_empty(), Refusal::Overtaken { projects });
        if let Some(holder) = selected.iter().find_map(|target| target.state.lock()) {
            bail!(Refusal::Locked {
                holder: holder.clone()
            });
        }
        let blocked = selected
            .iter()
            .filter(|target| target.is_blocked_by_policy());
        let projects: Vec<String> = blocked.map(|target| target.project.name.clone()).collect();
        ensure!(projects.is_empty(), Refusal::PolicyFailed { projects });
        ensure!(
            !selected.iter().any(|target| target.state.is_unpromoted()),
            Refusal::AwaitsPromotion
        );
        ensure!(
            !selected.iter().any(|target| target.state.is_under_way()),
            Refusal::AlreadyApplying
        );
        bail!(if intent == Intent::Confirm {
            Refusal::OutOfDate
        } else {
            Refusal::NothingToRetry
        });
    }
    if intent != Intent::Plan {
        let applying = chosen.iter().filter(|target| target.repair().is_none());
        require_unpaused(&live, &keys(applying.map(|target| &target.project)))?;
        // Where a merge applies nothing, what waits behind these needs a person's word too.
        let needs_word = |target: &&Target| {
            target.order.is_none() && matches!(target.state, TargetState::Waiting { .. })
        };
        chosen.extend(
            selected
                .iter()
                .filter(needs_word)
                .filter(|target| !cmd.ctx.config.apply_on_merge && !target.is_removal()),
        );
    }
    Ok((rollout, chosen.into_iter().cloned().collect()))
}

/// Requires an approval that came after the held plans. No merge stands behind an open pull, so a
/// plan that its reviewers have not seen needs their approval anew.
async fn require_approval_of_held(
    cmd: &CommandContext<'_>,
    rollout: &Rollout,
    held: &[Target],
) -> Result<()> {
    let tracked = cmd
        .open_pull()
        .filter(|tracked| Some(&tracked.id) == rollout.pull.as_ref())
        .ok_or(Refusal::OutOfDate)?;
    open_pull::require_applicable(cmd, tracked)?;
    let projects: Vec<_> = held.iter().map(|target| &target.project).collect();
    let since = authorization::require_ready(cmd.ctx, &tracked.pull, &projects).await?;
    let mut tx = cmd.ctx.read().await?;
    for target in held {
        let was_reviewed =
            matches!(&target.state, TargetState::Held(hold) if hold.reason == HoldReason::Destroys);
        // No reviewer is shown the preview of a repair. It runs code that they have approved.
        if let Some(plan) = target
            .held_plan()
            .filter(|_| !was_reviewed && target.repair().is_none())
        {
            ensure!(
                reviewed::is_after_plan(&mut tx, since, plan).await?,
                Refusal::ApprovedBeforePlan
            );
        }
    }
    Ok(())
}

async fn release_backlog<'a>(
    cmd: &CommandContext<'a>,
    options: &ApplyOptions,
    stamp: &str,
    mut waiting: Vec<Target>,
) -> Result<CommandResult<'a>> {
    waiting.retain(Target::is_in_backlog);
    let chosen = cmd.select(waiting, |target| &target.project)?;
    cmd.require_right_to_apply(&keys(chosen.iter().map(|target| &target.project)))
        .await?;

    let mut change = cmd.begin().await?;
    ensure!(
        backlog_stamp(&change.tx.live_targets(&change.repo.id).await?) == stamp,
        Refusal::OutOfDate
    );
    change.tx.notify().retire_backlogs(None).await?;
    for lock in change.tx.locks(&change.repo.id).await? {
        if lock.holder.kind == LockKind::Backlog
            && chosen.iter().any(|target| lock.covers(&target.project_id))
        {
            change.tx.release_lock(&lock).await?;
        }
    }
    change.name_projects(chosen.iter().map(|target| &target.project));
    change.audience.includes_channel = true;
    change.tell_rollouts_of(&chosen).await?;
    Ok(change.finish(NoticeKind::BacklogConfirmed {
        with_remaining: options.remaining,
    }))
}

fn targets_of(live: &[Target], rollout: &RolloutId) -> Vec<Target> {
    live.iter()
        .filter(|target| target.rollout == *rollout)
        .cloned()
        .collect()
}
