//! Follows an attempt to its end. Only the server that started it can learn that, as the engine's
//! files are there.
//!
//! Any server may have the attempt's job. If the one that started it goes silent, the outcome is
//! unknown, and the project is paused until that server returns with the result or a person
//! resolves it. The attempt is never repeated.

use std::time::Duration;

use anyhow::Result;

use super::{conclude, failed};
use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::domain::later;
use crate::domain::plan::Class;
use crate::domain::pull::RepoName;
use crate::domain::queue::job::Job;
use crate::domain::rollout::Rollout;
use crate::domain::rollout::target::{Failure, FailureKind, Stop, Target, TargetState};
use crate::domain::signed_url::RunRef;
use crate::engine::ApplyOutcome;
use crate::runner::{Log, watching};
use crate::services::heartbeat;
use crate::store::{Attempt, Priority, ReadTx};
use crate::transaction::RepoTx;

const DRAIN_INTERVAL: Duration = Duration::from_millis(250);
/// How often a server that is stopping tries to record a result. After that it leaves it in its
/// folder for the next start.
const LAST_TRIES: u32 = 20;
const MAX_FALSE_STARTS: usize = 8;
const NEVER_STARTS: &str =
    "The apply was recorded again and again, and its engine never started. Nothing was applied.";

pub(super) async fn monitor(
    ctx: RepoContext<'_>,
    target: &Target,
    attempt: &Attempt,
) -> Result<()> {
    if attempt.host != ctx.app.data_dir.host {
        return monitor_other_server(ctx, attempt).await;
    }
    let folder = ctx.app.runner.attempt(&attempt.folder);
    let ending = folder.until_ended();
    let log = log_of(ctx, target);
    let look_after = || async {
        tokio::join!(
            pass_on_stop(ctx, attempt),
            keep_log(ctx.app, log.as_ref(), attempt)
        )
    };
    settle(ctx, attempt, watching(ending, look_after).await).await
}

fn log_of<'a>(ctx: RepoContext<'a>, target: &Target) -> Option<Log<'a>> {
    ctx.runner()
        .log(RunRef::Apply(target.rollout.clone()), &target.project.key)
}

async fn keep_log(app: &App, log: Option<&Log<'_>>, attempt: &Attempt) {
    if let Some(log) = log
        && let Some(text) = app.runner.attempt(&attempt.folder).progress()
    {
        log.save(text).await;
    }
}

/// Follows this server's attempts, even when another server has their jobs or has given them up.
pub async fn keep_monitoring(app: &App) -> ! {
    loop {
        if let Err(error) = visit_own(app).await {
            tracing::warn!(
                error = app.describe(&error),
                "cannot look after this server's applies"
            );
        }
        tokio::time::sleep(app.heartbeat_interval()).await;
    }
}

/// Returns once no engine of this server is applying, and their results are on record.
pub async fn drain(app: &App) -> Result<()> {
    let mut tries = 0;
    while tries < LAST_TRIES {
        if app
            .runner
            .attempts()?
            .iter()
            .all(|folder| !folder.is_running())
        {
            match visit_own(app).await {
                Ok(()) => break,
                Err(_) => tries += 1,
            }
        }
        tokio::time::sleep(DRAIN_INTERVAL).await;
    }
    Ok(())
}

async fn visit_own(app: &App) -> Result<()> {
    let attempts = app
        .store
        .read()
        .await?
        .unfinished_attempts_on(&app.data_dir.host)
        .await?;
    for (repo, attempt) in &attempts {
        if let Some(ending) = app.runner.attempt(&attempt.folder).ending() {
            record(app, repo, attempt, ending).await?;
        } else if let Some(ctx) = app.repo_context(repo) {
            pass_on_stop(ctx, attempt).await.unwrap_or_default();
        }
    }
    Ok(())
}

/// Records the outcome of an attempt, whether or not its repository is still configured.
pub(super) async fn record(
    app: &App,
    repo: &RepoName,
    attempt: &Attempt,
    outcome: ApplyOutcome,
) -> Result<()> {
    match app.repo_context(repo) {
        Some(ctx) => settle(ctx, attempt, outcome).await,
        None => settle_unconfigured(app, repo, attempt, outcome).await,
    }
}

/// Records the outcome of an attempt whose repository has left the configuration. It has no channel
/// to tell, so its messages follow if it comes back.
async fn settle_unconfigured(
    app: &App,
    name: &RepoName,
    attempt: &Attempt,
    ending: ApplyOutcome,
) -> Result<()> {
    let (mut tx, repo) = app.store.lock_repo(name).await?;
    let target = tx.target(&attempt.target).await?;
    let state = state_after(&mut tx, &target, attempt, ending).await?;
    if tx.finish_attempt(&attempt.id, &state).await?.is_none() {
        return Ok(());
    }
    tx.release_lease_of(&target).await?;
    tx.set_target_state(&target.id, &state).await?;
    tx.enqueue(&Job::Report {
        repo: repo.name,
        rollout: target.rollout,
    })
    .await?;
    tx.commit().await?;
    let project = target.project.name;
    let outcome = state.word();
    tracing::warn!(repo = %name, project, outcome, "an apply has ended in a repository that is no longer configured");
    Ok(())
}

async fn state_after(
    tx: &mut ReadTx,
    target: &Target,
    attempt: &Attempt,
    ending: ApplyOutcome,
) -> Result<TargetState> {
    let report = tx.report(&attempt.plan).await?;
    Ok(match ending {
        ApplyOutcome::Applied if report.class == Class::Clean => TargetState::Unchanged,
        ApplyOutcome::Applied => TargetState::Applied {
            totals: report.totals(),
        },
        ApplyOutcome::Failed(failure) => TargetState::Failed(Failure {
            stop: cancellation(target),
            ..failure
        }),
        ApplyOutcome::Unknown => TargetState::Unknown {
            folder: attempt.folder.clone(),
            server: None,
            is_on_runner: attempt.task().is_some(),
        },
        ApplyOutcome::NotStarted if tx.false_starts(&target.id).await? < MAX_FALSE_STARTS => {
            TargetState::Queued
        }
        ApplyOutcome::NotStarted => failed(FailureKind::Plan, NEVER_STARTS.to_owned()),
    })
}

/// Returns why an engine that is applying has to be interrupted, if it has. Apart from its limits,
/// only a person's word does that. Whoever resolved it took it for dead, and later applies may have
/// begun.
pub(super) fn cancellation(target: &Target) -> Option<Stop> {
    match (&target.state, &target.stop) {
        (TargetState::Resolved { login, .. }, _) | (_, Some(Stop::Cancelled { login })) => {
            Some(Stop::Cancelled {
                login: login.clone(),
            })
        }
        _ => None,
    }
}

async fn pass_on_stop(ctx: RepoContext<'_>, attempt: &Attempt) -> Result<()> {
    let target = ctx.read().await?.target(&attempt.target).await?;
    if cancellation(&target).is_some() {
        let cancelled = ctx.app.runner.attempt(&attempt.folder).cancel();
        cancelled.inspect_err(|error| {
            tracing::warn!(error = ctx.app.describe(error), "cannot cancel yet")
        })?;
    }
    Ok(())
}

async fn monitor_other_server(ctx: RepoContext<'_>, attempt: &Attempt) -> Result<()> {
    let app = ctx.app;
    let (mut tx, repo) = ctx.lock().await?;
    let Some(target) = waiting_target(&mut tx, attempt).await? else {
        return Ok(());
    };
    let owner = tx.heartbeat(&attempt.host).await?;
    let is_lost = match &owner {
        Some(owner) => {
            owner.is_silent(tx.now, app.lease()) && heartbeat::may_take_over(app, &mut tx).await?
        }
        None => true,
    };
    // A server's last heartbeat can be older than its attempt.
    let may_still_start = tx.now <= later(attempt.started_at, app.lease());
    if !is_lost || may_still_start {
        let again = Job::Apply {
            repo: repo.name,
            target: target.id,
        };
        tx.schedule(&again, app.heartbeat_interval(), Priority::Normal)
            .await?;
        return tx.commit().await;
    }
    let state = TargetState::Unknown {
        folder: attempt.folder.clone(),
        server: owner.map(|owner| owner.name),
        is_on_runner: false,
    };
    end_attempt(ctx, tx, &target, &state, attempt).await
}

/// Returns the attempt's target, if that is still waiting for this attempt to end.
pub(super) async fn waiting_target(tx: &mut ReadTx, attempt: &Attempt) -> Result<Option<Target>> {
    let target = tx.target(&attempt.target).await?;
    let is_current = tx.unfinished_attempt(&target.id).await?.as_ref() == Some(attempt);
    Ok((is_current && target.state == TargetState::Running).then_some(target))
}

/// Records the outcome of an attempt. If two callers race, the second changes nothing.
pub(super) async fn settle(
    ctx: RepoContext<'_>,
    attempt: &Attempt,
    ending: ApplyOutcome,
) -> Result<()> {
    // First, as the page of a run that has ended is not loaded again.
    let is_local = attempt.task().is_none();
    if is_local && ctx.app.settings.public_url.is_some() {
        let target = ctx.read().await?.target(&attempt.target).await?;
        keep_log(ctx.app, log_of(ctx, &target).as_ref(), attempt).await;
    }
    let (mut tx, _) = ctx.unfenced().lock().await?;
    let target = tx.target(&attempt.target).await?;
    let state = state_after(&mut tx, &target, attempt, ending).await?;
    let Some(time) = tx.finish_attempt(&attempt.id, &state).await? else {
        return Ok(());
    };
    if state != TargetState::Queued {
        ctx.app.runner.observe_apply(!state.has_run_through(), time);
    }
    let was_resolved = !matches!(
        target.state,
        TargetState::Running | TargetState::Unknown { .. }
    );
    if was_resolved && matches!(state, TargetState::Queued | TargetState::Unknown { .. }) {
        tx.commit().await?;
    } else {
        if was_resolved {
            // It was taken for dead, and has changed things since.
            let rollout = tx.rollout(&target.rollout).await?;
            tx.save_rollout(&Rollout {
                resolved: false,
                ..rollout
            })
            .await?;
        }
        end_attempt(ctx.unfenced(), tx, &target, &state, attempt).await?;
    }
    if is_local && !state.pauses_project() {
        ctx.app.runner.attempt(&attempt.folder).delete().await?;
    }
    Ok(())
}

/// Frees the project's lease, and records the attempt's outcome. One that never started is queued
/// again.
pub(super) async fn end_attempt(
    ctx: RepoContext<'_>,
    mut tx: RepoTx<'_>,
    target: &Target,
    state: &TargetState,
    attempt: &Attempt,
) -> Result<()> {
    tx.release_lease_of(target).await?;
    if *state == TargetState::Queued {
        tx.set_state(target, state).await?;
        return tx.commit().await;
    }
    conclude(ctx, tx, target, state, &attempt.commit).await
}
