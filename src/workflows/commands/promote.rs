//! `promote`: lets a change into the stage that waits for a person.

use anyhow::{Result, ensure};

use super::act::Done;
use super::call::{Call, keys};
use crate::domain::promotion::Stages;
use crate::domain::refusal::Refusal;
use crate::domain::rollout::Cause;
use crate::domain::target::{Order, Target, TargetState};
use crate::render::view::NoticeKind;
use crate::workflows::clearance;

pub async fn promote<'a>(call: &Call<'a>) -> Result<Done<'a>> {
    let stages = &call.scope.config.stages;
    let chosen = waiting(stages, &call.live_targets(&mut call.scope.read().await?).await?)?;
    let projects = keys(chosen.iter().map(|target| &target.project));
    call.require_right_to_apply(&projects).await?;
    match call.open_pull().filter(|_| chosen[0].cause == Cause::Pull) {
        Some(tracked) => {
            let projects: Vec<_> = chosen.iter().map(|target| &target.project).collect();
            clearance::require_ready(call.scope, &tracked.pull, &projects).await?;
        }
        None => call.require_branch_unmoved(&projects).await?,
    }

    let mut act = call.begin().await?;
    let still_chosen = waiting(stages, &call.live_targets(&mut act.tx).await?)?;
    ensure!(still_chosen.iter().map(|it| &it.id).eq(chosen.iter().map(|it| &it.id)), Refusal::OutOfDate);
    let mut promoted = String::new();
    for target in &still_chosen {
        let order = Order { is_promoted: true, ..Order::swept_in(target.order.as_ref(), &call.actor) };
        act.tx.reorder_target(&target.id, Some(&order), target.reviewed_plan.as_ref()).await?;
        if let TargetState::Unpromoted { stage, .. } = &target.state {
            promoted.clone_from(stage);
        }
    }
    let rollout = act.tx.rollout(&chosen[0].rollout).await?;
    act.name_projects(chosen.iter().map(|target| &target.project));
    act.take_up(rollout, Some(&call.actor)).await?;
    Ok(act.finish(NoticeKind::Promoted { stage: promoted }))
}

/// The oldest stage that waits, with its later layers. One word promotes one change by one stage.
fn waiting(stages: &Stages, targets: &[Target]) -> Result<Vec<Target>, Refusal> {
    let staged = stages.place(targets);
    let unpromoted = staged.iter().filter(|it| it.target.state.is_unpromoted());
    let first = *unpromoted.min_by_key(|it| (it.target.rollout_number, it.turn)).ok_or(Refusal::NothingToPromote)?;
    let stage = staged.iter().filter(|it| it.target.rollout == first.target.rollout && it.goes_with(first));
    let stage: Vec<&Target> = stage.map(|it| it.target).filter(|target| !target.only_plans()).collect();
    match stage.iter().any(|target| target.state == TargetState::Running) {
        true => Err(Refusal::StillPlanning),
        false => Ok(stage.into_iter().filter(|target| target.state.is_pending()).cloned().collect()),
    }
}
