//! `destroy` and `keep`, which decide what becomes of the resources of deleted projects.

use anyhow::{Result, ensure};

use super::apply;
use crate::commands::context::{CommandContext, keys};
use crate::commands::transaction::CommandResult;
use crate::domain::command::ApplyOptions;
use crate::domain::command::button::About;
use crate::domain::command::refusal::Refusal;
use crate::domain::rollout::target::{Intent, Stop, Target, TargetState};
use crate::render::view::NoticeKind;
use crate::store::ReadTx;

/// Confirms the destroy that has this stamp. With no stamp it is only planned again.
pub async fn destroy<'a>(
    cmd: &CommandContext<'a>,
    options: &ApplyOptions,
) -> Result<CommandResult<'a>> {
    if let Some(stamp) = &options.plan {
        return apply::confirm(cmd, options, stamp).await;
    }
    let targets = undecided(cmd, &mut cmd.ctx.read().await?).await?;
    apply::retry(cmd, options, &targets[0].rollout, Intent::Plan).await
}

pub async fn keep<'a>(cmd: &CommandContext<'a>) -> Result<CommandResult<'a>> {
    let chosen = undecided(cmd, &mut cmd.ctx.read().await?).await?;
    cmd.require_right_to_apply(&keys(chosen.iter().map(|target| &target.project)))
        .await?;

    let mut change = cmd.begin().await?;
    let mut targets = undecided(cmd, &mut change.tx).await?;
    targets.retain(|target| chosen.iter().any(|seen| seen.id == target.id));
    ensure!(!targets.is_empty(), Refusal::OutOfDate);
    let stop = Stop::Kept {
        login: cmd.actor.login.clone(),
    };
    for target in &targets {
        change
            .tx
            .set_state(target, &TargetState::Dropped { stop: stop.clone() })
            .await?;
    }
    change.name_projects(targets.iter().map(|target| &target.project));
    change.tell_rollouts_of(&targets).await?;
    Ok(change.finish(NoticeKind::Kept))
}

/// Returns the deleted projects that the command is about. There is at least one, and they are all
/// of one merge.
async fn undecided(cmd: &CommandContext<'_>, tx: &mut ReadTx) -> Result<Vec<Target>> {
    let is_meant = |target: &Target| match (&cmd.about, &cmd.focus.rollout) {
        (About::Repo, _) => true,
        (About::Pull(_), _) => target.pull.as_ref() == cmd.focus.pull.as_ref().map(|it| &it.id),
        (About::Rollout(_) | About::Incident(_), rollout) => {
            rollout.as_ref().is_some_and(|it| it.id == target.rollout)
        }
    };
    let mut targets = tx.live_targets(&cmd.repo.id).await?;
    targets.retain(|it| {
        it.is_removal() && is_meant(it) && (it.can_be_retried() || it.state.is_pending())
    });
    ensure!(!targets.is_empty(), Refusal::NoOrphans);
    let targets = cmd.select(targets, |target| &target.project)?;
    ensure!(
        targets
            .iter()
            .all(|target| target.rollout == targets[0].rollout),
        Refusal::ChooseOne {
            verb: cmd.verb,
            choices: targets.into_iter().map(|it| it.project.name).collect(),
        }
    );
    Ok(targets)
}
