//! `promote`: lets a change into the stage that waits for a person.

use anyhow::{Result, ensure};

use crate::commands::context::{CommandContext, keys};
use crate::commands::transaction::CommandResult;
use crate::domain::command::refusal::Refusal;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::stages::Stages;
use crate::domain::rollout::target::{ApplyRequest, Target, TargetState};
use crate::render::view::NoticeKind;
use crate::services::authorization;

pub async fn promote<'a>(cmd: &CommandContext<'a>) -> Result<CommandResult<'a>> {
    let stages = &cmd.ctx.config.stages;
    let chosen = waiting(stages, &cmd.live_targets(&mut cmd.ctx.read().await?).await?)?;
    let projects = keys(chosen.iter().map(|target| &target.project));
    cmd.require_right_to_apply(&projects).await?;
    match cmd.open_pull().filter(|_| chosen[0].cause == Trigger::Pull) {
        Some(tracked) => {
            let projects: Vec<_> = chosen.iter().map(|target| &target.project).collect();
            authorization::require_ready(cmd.ctx, &tracked.pull, &projects).await?;
        }
        None => cmd.require_branch_unmoved(&projects).await?,
    }

    let mut change = cmd.begin().await?;
    let still_chosen = waiting(stages, &cmd.live_targets(&mut change.tx).await?)?;
    ensure!(
        still_chosen
            .iter()
            .map(|it| &it.id)
            .eq(chosen.iter().map(|it| &it.id)),
        Refusal::OutOfDate
    );
    let mut promoted = String::new();
    for target in &still_chosen {
        let order = ApplyRequest {
            is_promoted: true,
            ..ApplyRequest::indirect(target.order.as_ref(), &cmd.actor)
        };
        change
            .tx
            .requeue_target(&target.id, Some(&order), target.reviewed_plan.as_ref())
            .await?;
        if let TargetState::Unpromoted { stage, .. } = &target.state {
            promoted.clone_from(stage);
        }
    }
    let rollout = change.tx.rollout(&chosen[0].rollout).await?;
    change.name_projects(chosen.iter().map(|target| &target.project));
    change.start_round(rollout, Some(&cmd.actor)).await?;
    Ok(change.finish(NoticeKind::Promoted { stage: promoted }))
}

/// Returns the targets of the oldest stage that waits, with its later layers. One command promotes
/// one change by one stage.
fn waiting(stages: &Stages, targets: &[Target]) -> Result<Vec<Target>, Refusal> {
    let staged = stages.place(targets);
    let unpromoted = staged.iter().filter(|it| it.target.state.is_unpromoted());
    let first = *unpromoted
        .min_by_key(|it| (it.target.rollout_number, it.turn))
        .ok_or(Refusal::NothingToPromote)?;
    let stage = staged
        .iter()
        .filter(|it| it.target.rollout == first.target.rollout && it.goes_with(first));
    let stage: Vec<&Target> = stage
        .map(|it| it.target)
        .filter(|target| !target.only_plans())
        .collect();
    match stage
        .iter()
        .any(|target| target.state == TargetState::Running)
    {
        true => Err(Refusal::StillPlanning),
        false => Ok(stage
            .into_iter()
            .filter(|target| target.state.is_pending())
            .cloned()
            .collect()),
    }
}
