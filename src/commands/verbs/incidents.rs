//! `resolve` and `acknowledge`.

use anyhow::{Result, ensure};

use crate::commands::context::{CommandContext, keys};
use crate::commands::transaction::CommandResult;
use crate::domain::command::button::About;
use crate::domain::command::refusal::Refusal;
use crate::domain::pull::Repo;
use crate::domain::rights::Privilege;
use crate::domain::rollout::Rollout;
use crate::domain::rollout::incident::Subject;
use crate::domain::rollout::target::{Target, TargetState};
use crate::render::view::NoticeKind;
use crate::services::authorization;
use crate::services::landings::Landing;
use crate::store::ReadTx;

/// Marks projects as dealt with by hand. What waited behind the resolved projects is then applied,
/// so this takes the right to apply.
pub async fn resolve<'a>(cmd: &CommandContext<'a>, reason: String) -> Result<CommandResult<'a>> {
    let is_whole = cmd.selector.is_empty();
    if cmd.repo.rewritten && is_whole && cmd.focus.is_repo() {
        return confirm_tip(cmd, reason).await;
    }
    let chosen = troubled(cmd, &mut cmd.ctx.read().await?).await?;
    let projects = keys(chosen.iter().map(|target| &target.project));
    authorization::require_privilege(cmd.ctx, &cmd.actor.login, Privilege::Apply, Some(&projects))
        .await?;

    let mut change = cmd.begin().await?;
    let mut targets = troubled(cmd, &mut change.tx).await?;
    targets.retain(|target| {
        chosen
            .iter()
            .any(|seen| (&seen.id, &seen.state) == (&target.id, &target.state))
    });
    let unreadable = match &cmd.focus.rollout {
        Some(rollout) if is_whole => Some(change.tx.rollout(&rollout.id).await?)
            .filter(|now| now.problem.is_some() && !now.resolved),
        _ => None,
    };
    ensure!(
        !targets.is_empty() || unreadable.is_some(),
        Refusal::NothingToResolve
    );
    refuse_while_applying(cmd, &mut change.tx, &targets).await?;
    change.name_projects(targets.iter().map(|target| &target.project));
    change.tell_rollouts_of(&targets).await?;

    let state = TargetState::Resolved {
        login: cmd.actor.login.clone(),
        reason: reason.clone(),
    };
    for target in &targets {
        let commit = change.tx.rollout(&target.rollout).await?.commit;
        change.tx.record_outcome(target, &state, &commit).await?;
    }
    if let Some(rollout) = unreadable {
        change
            .tx
            .save_rollout(&Rollout {
                resolved: true,
                ..rollout.clone()
            })
            .await?;
        change.tell_rollout(rollout).await?;
    }
    Ok(change.finish(NoticeKind::Resolved { reason }))
}

/// Refuses while an engine is applying one of the targets. A server that was silent may be back,
/// with the engine still running. Its result is about to come.
async fn refuse_while_applying(
    cmd: &CommandContext<'_>,
    tx: &mut ReadTx,
    targets: &[Target],
) -> Result<()> {
    let mut projects = Vec::new();
    for target in targets {
        if let Some(attempt) = tx.unfinished_attempt(&target.id).await?
            && tx
                .heartbeat(&attempt.host)
                .await?
                .is_some_and(|owner| !owner.is_silent(tx.now, cmd.ctx.app.lease()))
        {
            projects.push(target.project.name.clone());
        }
    }
    ensure!(projects.is_empty(), Refusal::StillApplying { projects });
    Ok(())
}

/// Returns the targets that `resolve` is about.
///
/// With nothing else wrong in a merge, those are a layer or a promotion that waits. What comes
/// after that is then given up with it, as it must not go ahead without.
async fn troubled(cmd: &CommandContext<'_>, tx: &mut ReadTx) -> Result<Vec<Target>> {
    let (alarming, mut waits): (Vec<_>, Vec<_>) = cmd
        .live_targets(tx)
        .await?
        .into_iter()
        .partition(Target::is_alarming);
    if !alarming.is_empty() || cmd.focus.is_repo() {
        return Ok(alarming);
    }
    waits.retain(|target| {
        target.is_owed() && target.state.is_expected_wait() && target.state.lock().is_none()
    });
    let is_given_up = |target: &Target| {
        let follows = |first: &Target| {
            first.rollout == target.rollout
                && cmd
                    .ctx
                    .config
                    .stages
                    .must_follow(&target.project, &first.project)
        };
        waits
            .iter()
            .any(|first| first.id == target.id || (target.state.is_pending() && follows(first)))
    };
    Ok(tx
        .live_targets(&cmd.repo.id)
        .await?
        .into_iter()
        .filter(is_given_up)
        .collect())
}

/// Goes on from the new tip of a rewritten branch, as if that had been pushed directly.
async fn confirm_tip<'a>(cmd: &CommandContext<'a>, reason: String) -> Result<CommandResult<'a>> {
    let ctx = cmd.ctx;
    let login = &cmd.actor.login;
    authorization::require_privilege(ctx, login, Privilege::Apply, None).await?;
    let mirror = ctx.mirror();
    let tip = mirror.fetch_branch(&cmd.repo.apply_branch).await?;
    let step = Landing::of_rewrite(ctx, &cmd.repo, &mirror.objects, &tip, login).await?;

    let mut change = cmd.begin().await?;
    ensure!(
        change.repo.rewritten && change.repo.cursor == cmd.repo.cursor,
        Refusal::OutOfDate
    );
    let incident = change
        .tx
        .current_incident(&change.repo.id, &Subject::Rewritten)
        .await?;
    change
        .audience
        .incidents
        .extend(incident.map(|incident| incident.id));
    change.repo = Repo {
        cursor: tip,
        rewritten: false,
        recovering_to: None,
        ..change.repo
    };
    step.record(ctx, &mut change.tx, &change.repo, &[]).await?;
    change.tx.update_rewrite_incident().await?;
    Ok(change.finish(NoticeKind::TipConfirmed { reason }))
}

pub async fn acknowledge<'a>(cmd: &CommandContext<'a>) -> Result<CommandResult<'a>> {
    let mut change = cmd.begin().await?;
    let mut count = 0;
    for incident in change.tx.current_incidents(&change.repo.id).await? {
        let rollout = match &incident.subject {
            Subject::Rollout(id) => Some(change.tx.rollout(id).await?),
            Subject::Rewritten | Subject::Stalled => None,
            // It has no reminders to stop.
            Subject::Drift(_) => continue,
        };
        let is_meant = match (&cmd.about, &rollout) {
            (About::Repo, _) => true,
            (About::Incident(id), _) => *id == incident.id,
            (About::Rollout(id), Some(rollout)) => *id == rollout.id,
            (About::Pull(_), Some(rollout)) => {
                rollout.pull.as_ref() == cmd.focus.pull.as_ref().map(|tracked| &tracked.id)
            }
            (_, None) => false,
        };
        if !is_meant || incident.acknowledged_by.is_some() {
            continue;
        }
        count += 1;
        match rollout {
            Some(rollout) => {
                change.tx.refresh_rollout(&rollout.id);
                change.tell_rollout(rollout).await?;
            }
            None => change.audience.incidents.push(incident.id.clone()),
        }
        change.tx.acknowledge(incident, &cmd.actor.login).await?;
    }
    ensure!(count > 0, Refusal::NothingToAcknowledge);
    Ok(change.finish(NoticeKind::Acknowledged))
}
