//! `resolve` and `acknowledge`.

use anyhow::{Result, ensure};

use super::act::Done;
use super::call::{Call, keys};
use crate::domain::button::About;
use crate::domain::incident::{Incident, Subject};
use crate::domain::pull::Repo;
use crate::domain::refusal::Refusal;
use crate::domain::rights::Privilege;
use crate::domain::rollout::Rollout;
use crate::domain::target::{Target, TargetState};
use crate::render::view::NoticeKind;
use crate::store::ReadTx;
use crate::workflows::clearance;
use crate::workflows::landings::Step;

/// What waited behind the resolved projects is then applied, so this takes the right to apply.
pub async fn resolve<'a>(call: &Call<'a>, reason: String) -> Result<Done<'a>> {
    let is_whole = call.selector.is_empty();
    if call.repo.rewritten && is_whole && call.focus.is_repo() {
        return confirm_tip(call, reason).await;
    }
    let chosen = troubled(call, &mut call.scope.read().await?).await?;
    let projects = keys(chosen.iter().map(|target| &target.project));
    clearance::require_privilege(call.scope, &call.actor.login, Privilege::Apply, Some(&projects)).await?;

    let mut act = call.begin().await?;
    let mut targets = troubled(call, &mut act.tx).await?;
    targets.retain(|target| chosen.iter().any(|seen| (&seen.id, &seen.state) == (&target.id, &target.state)));
    let unreadable = match &call.focus.rollout {
        Some(rollout) if is_whole => {
            Some(act.tx.rollout(&rollout.id).await?).filter(|now| now.problem.is_some() && !now.resolved)
        }
        _ => None,
    };
    ensure!(!targets.is_empty() || unreadable.is_some(), Refusal::NothingToResolve);
    refuse_while_applying(call, &mut act.tx, &targets).await?;
    act.name_projects(targets.iter().map(|target| &target.project));
    act.tell_rollouts_of(&targets).await?;

    let state = TargetState::Resolved { login: call.actor.login.clone(), reason: reason.clone() };
    for target in &targets {
        let commit = act.tx.rollout(&target.rollout).await?.commit;
        act.tx.record_outcome(target, &state, &commit).await?;
    }
    if let Some(rollout) = unreadable {
        act.tx.save_rollout(&Rollout { resolved: true, ..rollout.clone() }).await?;
        act.tell_rollout(rollout).await?;
    }
    Ok(act.finish(NoticeKind::Resolved { reason }))
}

/// A server that was silent may be back, with the engine still running. Its result is about to come.
async fn refuse_while_applying(call: &Call<'_>, tx: &mut ReadTx, targets: &[Target]) -> Result<()> {
    let mut projects = Vec::new();
    for target in targets {
        if let Some(attempt) = tx.unfinished_attempt(&target.id).await?
            && tx.presence(&attempt.host).await?.is_some_and(|owner| !owner.is_silent(tx.now, call.scope.app.lease()))
        {
            projects.push(target.project.name.clone());
        }
    }
    ensure!(projects.is_empty(), Refusal::StillApplying { projects });
    Ok(())
}

/// With nothing else wrong in a merge, it is also how a layer or a promotion that waits is given up. What comes after
/// that is then given up with it, as it must not go ahead without.
async fn troubled(call: &Call<'_>, tx: &mut ReadTx) -> Result<Vec<Target>> {
    let (alarming, mut waits): (Vec<_>, Vec<_>) =
        call.live_targets(tx).await?.into_iter().partition(Target::is_alarming);
    if !alarming.is_empty() || call.focus.is_repo() {
        return Ok(alarming);
    }
    waits.retain(|target| target.is_owed() && target.state.is_expected_wait() && target.state.lock().is_none());
    let is_given_up = |target: &Target| {
        let follows = |first: &Target| {
            first.rollout == target.rollout && call.scope.config.stages.must_follow(&target.project, &first.project)
        };
        waits.iter().any(|first| first.id == target.id || (target.state.is_pending() && follows(first)))
    };
    Ok(tx.live_targets(&call.repo.id).await?.into_iter().filter(is_given_up).collect())
}

/// Goes on from the new tip of a rewritten branch, as if that had been pushed directly.
async fn confirm_tip<'a>(call: &Call<'a>, reason: String) -> Result<Done<'a>> {
    let (scope, login) = (call.scope, &call.actor.login);
    clearance::require_privilege(scope, login, Privilege::Apply, None).await?;
    let mirror = scope.mirror();
    let tip = mirror.fetch_branch(&call.repo.apply_branch).await?;
    let step = Step::of_rewrite(scope, &call.repo, &mirror.objects, &tip, login).await?;

    let mut act = call.begin().await?;
    ensure!(act.repo.rewritten && act.repo.cursor == call.repo.cursor, Refusal::OutOfDate);
    let incident = act.tx.current_incident(&act.repo.id, &Subject::Rewritten).await?;
    act.audience.incidents.extend(incident.map(|incident| incident.id));
    act.repo = Repo { cursor: tip, rewritten: false, recovering_to: None, ..act.repo };
    step.record(scope, &mut act.tx, &act.repo, &[]).await?;
    act.tx.update_rewrite_incident().await?;
    Ok(act.finish(NoticeKind::TipConfirmed { reason }))
}

pub async fn acknowledge<'a>(call: &Call<'a>) -> Result<Done<'a>> {
    let mut act = call.begin().await?;
    let mut count = 0;
    for incident in act.tx.current_incidents(&act.repo.id).await? {
        let rollout = match &incident.subject {
            Subject::Rollout(id) => Some(act.tx.rollout(id).await?),
            Subject::Rewritten | Subject::Stalled => None,
            // It has no reminders to stop.
            Subject::Drift(_) => continue,
        };
        let is_meant = match (&call.about, &rollout) {
            (About::Repo, _) => true,
            (About::Incident(id), _) => *id == incident.id,
            (About::Rollout(id), Some(rollout)) => *id == rollout.id,
            (About::Pull(_), Some(rollout)) => {
                rollout.pull.as_ref() == call.focus.pull.as_ref().map(|tracked| &tracked.id)
            }
            (_, None) => false,
        };
        if !is_meant || incident.acknowledged_by.is_some() {
            continue;
        }
        count += 1;
        match rollout {
            Some(rollout) => {
                act.tx.refresh_rollout(&rollout.id);
                act.tell_rollout(rollout).await?;
            }
            None => act.audience.incidents.push(incident.id.clone()),
        }
        act.tx.save_incident(&Incident { acknowledged_by: Some(call.actor.login.clone()), ..incident }).await?;
    }
    ensure!(count > 0, Refusal::NothingToAcknowledge);
    Ok(act.finish(NoticeKind::Acknowledged))
}
