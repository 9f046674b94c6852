//! Moves a repository's rollouts and its queue for locks on, in the same transaction as whatever has changed.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::publish::Publisher;
use super::scope::Scope;
use super::{automerge, drift, hooks, locks};
use crate::domain::commit::CommitId;
use crate::domain::job::Job;
use crate::domain::lock::Lock;
use crate::domain::pace::progress_interval;
use crate::domain::project::ProjectKey;
use crate::domain::rollout::Cause;
use crate::domain::schedule::{is_awaited, next_states};
use crate::domain::takeover::{stranded, superseded_by};
use crate::domain::target::{Stop, Target, TargetState};
use crate::domain::{PullId, RolloutId};
use crate::store::Priority;

/// With more than these waiting for an engine, a rollout's successes are dealt with together.
const FEW: usize = 8;

/// The rollouts and pulls whose messages may have to change.
#[derive(Default)]
pub struct Touched {
    pub rollouts: BTreeSet<RolloutId>,
    pub pulls: BTreeSet<PullId>,
    /// The rollouts in which a target has stopped being in progress, and may have been the last to.
    pub maybe_ended: BTreeSet<RolloutId>,
}

impl Touched {
    pub fn rollout(id: &RolloutId) -> Self {
        Self { rollouts: [id.clone()].into(), ..Self::default() }
    }
}

pub async fn set_state(
    publisher: &mut Publisher<'_>,
    target: &Target,
    state: &TargetState,
    touched: &mut Touched,
) -> Result<()> {
    touched.rollouts.insert(target.rollout.clone());
    if target.state.is_in_progress() && !state.is_in_progress() {
        touched.maybe_ended.insert(target.rollout.clone());
    }
    publisher.tx.set_target_state(&target.id, state).await
}

/// Gives a target up. One that is running is left word, and ends by itself.
pub async fn stop(publisher: &mut Publisher<'_>, target: &Target, stop: &Stop, touched: &mut Touched) -> Result<()> {
    match target.state {
        _ if target.state.may_be_running() => publisher.tx.ask_to_stop(&target.id, stop).await,
        _ => set_state(publisher, target, &target.stopped(stop.clone()), touched).await,
    }
}

/// Records how a target ended, at `commit`, and what that means for earlier targets and for open pulls.
pub async fn conclude(
    publisher: &mut Publisher<'_>,
    target: &Target,
    state: &TargetState,
    commit: &CommitId,
    touched: &mut Touched,
) -> Result<()> {
    set_state(publisher, target, state, touched).await?;
    drift::after_target(publisher, target, state).await?;
    if state.is_expected_wait() {
        publisher.tx.enqueue(&Job::Sweep { repo: publisher.repo.name.clone() }).await?;
    }
    if state.is_success() && target.is_full_branch_run() {
        // `resolve` runs no code, so it says nothing of a pull that is live here, unless it is about that very pull.
        let is_still_live = match (state, &target.pull) {
            (TargetState::Resolved { .. }, Some(pull)) if target.cause == Cause::Abandoned => {
                let live = publisher.tx.live_pull(&publisher.repo.id, &target.project.key).await?;
                live.as_ref() != Some(pull) || publisher.tx.pull(pull).await?.pull.is_open()
            }
            (state, _) => matches!(state, TargetState::Resolved { .. }),
        };
        if !is_still_live {
            publisher.tx.set_live_pull(&target.project_id, None).await?;
        }
        let live = publisher.tx.live_targets_on(&target.project_id).await?;
        for earlier in superseded_by(target, &live) {
            let superseded = TargetState::Superseded { by: commit.clone(), orphaned: *state == TargetState::Removed };
            set_state(publisher, earlier, &superseded, touched).await?;
        }
    }
    // Even a clean merge can change another pull's plan, as when it changes a variable that only that pull uses.
    let is_merge = target.cause.is_owed() && target.order.is_none();
    if is_merge || state.may_have_changed_project() {
        publisher.tx.forget_inputs_from(&publisher.repo.id, &target.project.key).await?;
        let keeps_plan = match target.applied_pull() {
            _ if matches!(state, TargetState::Resolved { .. }) => None,
            Some(pull) if !feeds_own_pull(publisher, pull, target, state).await? => Some(pull),
            _ => None,
        };
        let mut stale = publisher.tx.mark_stale(&publisher.repo.id, &target.project.key, keeps_plan).await?;
        if matches!(state, TargetState::Applied { totals } if totals.output > 0) {
            for reader in publisher.tx.planned_downstream(&publisher.repo.id, &target.project.key).await? {
                stale.extend(publisher.tx.mark_stale(&publisher.repo.id, &reader, keeps_plan).await?);
            }
        }
        plan_again(publisher, stale).await?;
    }
    Ok(())
}

/// Whether a pull's apply has changed outputs under a project of its own that is not being applied with it.
async fn feeds_own_pull(
    publisher: &mut Publisher<'_>,
    pull: &PullId,
    target: &Target,
    state: &TargetState,
) -> Result<bool> {
    let changed_outputs = matches!(state, TargetState::Applied { totals } if totals.output > 0);
    let Some(run) = publisher.tx.runs(pull).await?.pop().filter(|_| changed_outputs) else { return Ok(false) };
    let together = publisher.tx.targets(&target.rollout).await?;
    let follows = |key: &ProjectKey| together.iter().any(|other| other.project.key == *key);
    let plans = publisher.tx.results(&run).await?.plans;
    Ok(target.is_refresh()
        || plans.iter().any(|plan| plan.project.upstream.contains(&target.project.key) && !follows(&plan.project.key)))
}

/// Hands out locks, starts every target whose turn has come, and reports on all that changed.
pub async fn advance(publisher: &mut Publisher<'_>, mut touched: Touched) -> Result<()> {
    let repo = publisher.repo;
    let (mut targets, mut locks) = (publisher.tx.live_targets(&repo.id).await?, publisher.tx.locks(&repo.id).await?);
    drop_stranded(publisher, &mut targets, &locks, &mut touched).await?;
    locks::hand_out(publisher, &targets, &mut locks, &mut touched).await?;

    let stages = &publisher.scope.config.stages;
    for (target, state) in targets.iter().zip(next_states(&targets, &locks, stages)) {
        if state == target.state || (state == TargetState::Running && repo.rewritten) {
            continue;
        }
        set_state(publisher, target, &state, &mut touched).await?;
        if state == TargetState::Running {
            let priority = if is_awaited(target, &targets, stages) { Priority::Normal } else { Priority::Low };
            let job = Job::Apply { repo: repo.name.clone(), target: target.id.clone() };
            publisher.tx.schedule(&job, Duration::ZERO, priority).await?;
        } else if matches!(state, TargetState::Locked(_)) {
            publisher.tx.enqueue(&Job::Sweep { repo: repo.name.clone() }).await?;
        }
    }
    report(publisher, touched).await?;
    publisher.backlog(&locks).await
}

/// `advance`, after a target has succeeded. It takes time in proportion to the rollout, so a long one puts it off
/// while its engines have work enough and nothing is queued behind that project.
pub async fn advance_after(publisher: &mut Publisher<'_>, done: &Target, touched: Touched) -> Result<()> {
    let (repo, size) = (publisher.repo, publisher.tx.rollout_size(&done.rollout).await?);
    let is_far_from_done = size.running > FEW + publisher.scope.app.parallelism.get();
    let is_routine = touched.pulls.is_empty() && touched.rollouts.len() == 1;
    if !is_far_from_done || !is_routine || publisher.tx.has_queued_behind(&repo.id, &done.project.key).await? {
        return advance(publisher, touched).await;
    }
    let job = Job::Report { repo: repo.name.clone(), rollout: done.rollout.clone() };
    publisher.tx.schedule(&job, progress_interval(size.all), Priority::Normal).await
}

pub async fn report_on(scope: Scope<'_>, rollout: &RolloutId) -> Result<()> {
    let (mut tx, repo) = scope.lock().await?;
    advance(&mut Publisher { scope, tx: &mut tx, repo: &repo }, Touched::rollout(rollout)).await?;
    tx.commit().await
}

async fn drop_stranded(
    publisher: &mut Publisher<'_>,
    targets: &mut [Target],
    locks: &[Lock],
    touched: &mut Touched,
) -> Result<()> {
    while let Some((at, stop)) = targets
        .iter()
        .enumerate()
        .find_map(|(at, target)| Some((at, stranded(target, targets, locks, &publisher.scope.config.stages)?)))
    {
        let dropped = TargetState::Dropped { stop };
        set_state(publisher, &targets[at], &dropped, touched).await?;
        targets[at].state = dropped;
    }
    Ok(())
}

/// For a change that can start nothing.
pub async fn report(publisher: &mut Publisher<'_>, touched: Touched) -> Result<()> {
    let Touched { rollouts, mut pulls, maybe_ended } = touched;
    for id in maybe_ended {
        hooks::consider_after_apply(publisher, &id).await?;
    }
    for id in rollouts {
        let (mut rollout, targets) = (publisher.tx.rollout(&id).await?, publisher.tx.targets(&id).await?);
        if rollout.problem.is_none() && targets.iter().all(Target::is_over) {
            rollout.resolved = true;
            publisher.tx.save_rollout(&rollout).await?;
        }
        publisher.rollout(&rollout, &targets).await?;
        pulls.extend(targets.first().and_then(Target::applied_pull).cloned());
    }
    for id in pulls {
        let tracked = publisher.tx.pull(&id).await?;
        publisher.pull(&tracked).await?;
        automerge::consider(publisher, &tracked).await?;
    }
    Ok(())
}

/// Says that these pulls are out of date, and has them planned again shortly.
pub async fn plan_again(publisher: &mut Publisher<'_>, stale: Vec<PullId>) -> Result<()> {
    let (repo, delay) = (publisher.repo, publisher.scope.app.settings.replan_delay.0);
    for id in stale {
        let tracked = publisher.tx.pull(&id).await?;
        let sync = Job::SyncPull { repo: repo.name.clone(), number: tracked.pull.number };
        publisher.tx.schedule(&sync, delay, Priority::Normal).await?;
        publisher.pull(&tracked).await?;
    }
    Ok(())
}
