//! Follows an attempt on a runner. All that is known of it is in the database, so any server can.
//!
//! If the runner goes silent after it was told to apply, the outcome is unknown until it returns or
//! a person resolves it. The attempt is never repeated.

use anyhow::{Context, Result};

use super::monitor::{cancellation, end_attempt, record, waiting_target};
use crate::app::App;
use crate::app::repo_context::RepoContext;
use crate::app::task_news::LOOK_AGAIN;
use crate::domain::TaskId;
use crate::domain::pull::RepoName;
use crate::domain::rollout::target::TargetState;
use crate::domain::runner_task::Stage;
use crate::engine::ApplyOutcome;
use crate::runner::protocol::Ending;
use crate::services::{heartbeat, runners};
use crate::store::{Attempt, ON_A_RUNNER, TaskText};

/// Returns once the attempt has ended, or been given up. A server that is stopping leaves it to the
/// next.
pub(super) async fn monitor(ctx: RepoContext<'_>, attempt: &Attempt, task: &TaskId) -> Result<()> {
    let app = ctx.app;
    let mut news = app.task_news.listen(task);
    while !visit(app, ctx.name, attempt, task).await? {
        let changed = app
            .stopping
            .run_until_cancelled(news.changed(LOOK_AGAIN))
            .await;
        changed.context("the server is stopping")?;
    }
    Ok(())
}

/// Follows the attempts that have been given up, as their runners may return, and clears away what
/// nobody wants. It never returns.
pub async fn keep_monitoring_runners(app: &App) {
    if app.settings.runner_url.is_none() {
        return std::future::pending().await;
    }
    loop {
        if let Err(error) = visit_all(app).await {
            tracing::warn!(
                error = app.describe(&error),
                "cannot look after the runners"
            );
        }
        tokio::time::sleep(app.heartbeat_interval()).await;
    }
}

async fn visit_all(app: &App) -> Result<()> {
    let attempts = app
        .store
        .read()
        .await?
        .unfinished_attempts_on(ON_A_RUNNER)
        .await?;
    for (repo, attempt) in &attempts {
        visit(app, repo, attempt, &attempt.folder.clone().into()).await?;
    }
    runners::sweep(app).await
}

/// Brings an attempt up to date with its task. Returns whether there is nothing left to wait for.
async fn visit(app: &App, repo: &RepoName, attempt: &Attempt, task: &TaskId) -> Result<bool> {
    let mut tx = app.store.read().await?;
    let Some(status) = tx.task_status(task).await? else {
        drop(tx);
        return record(app, repo, attempt, ApplyOutcome::Unknown)
            .await
            .map(|()| true);
    };
    if status.stage == Stage::Ended {
        let ending = tx.task_text(task, TaskText::Outcome).await?;
        drop(tx);
        // The plan key may have been changed since.
        let outcome = match app.shared.open(&ending) {
            Ok(ending) => outcome_of(app, task, ending)?,
            Err(_) => ApplyOutcome::Unknown,
        };
        record(app, repo, attempt, outcome).await?;
        let mut tx = app.store.write().await?;
        tx.delete_task(task).await?;
        return tx.commit().await.map(|()| true);
    }
    let target = tx.target(&attempt.target).await?;
    let has_vanished =
        status.has_vanished(tx.now, app.lease()) && heartbeat::may_take_over(app, &mut tx).await?;
    drop(tx);
    if cancellation(&target).is_some() && !status.is_cancelled {
        let mut tx = app.store.write().await?;
        tx.cancel_task(task).await?;
        tx.commit().await?;
    }
    match (status.stage, app.repo_context(repo)) {
        _ if !has_vanished => Ok(false),
        (Stage::Started, Some(ctx)) if target.state == TargetState::Running => {
            give_up(ctx, attempt, status.runner_name)
                .await
                .map(|()| true)
        }
        (Stage::Started, _) => Ok(true),
        _ => {
            let never_told = Ending {
                outcome: ApplyOutcome::NotStarted,
                unsaved_state: None,
            };
            let mut tx = app.store.write().await?;
            tx.end_task(task, Stage::Approved, &app.shared.seal(&never_told)?)
                .await?;
            tx.commit().await.map(|()| false)
        }
    }
}

/// Returns an apply's outcome. A state that its engine could not save is kept on this server.
fn outcome_of(app: &App, task: &TaskId, ending: Ending) -> Result<ApplyOutcome> {
    let Ending {
        mut outcome,
        unsaved_state,
    } = ending;
    let kept = unsaved_state
        .map(|state| app.data_dir.keep_state(&task.0, &state))
        .transpose()?;
    if let ApplyOutcome::Failed(failure) = &mut outcome {
        failure.unsaved_state = kept.map(|file| file.display().to_string());
    }
    Ok(outcome)
}

async fn give_up(ctx: RepoContext<'_>, attempt: &Attempt, runner: String) -> Result<()> {
    let (mut tx, _) = ctx.lock().await?;
    let Some(target) = waiting_target(&mut tx, attempt).await? else {
        return Ok(());
    };
    let state = TargetState::Unknown {
        folder: attempt.folder.clone(),
        server: Some(runner),
        is_on_runner: true,
    };
    end_attempt(ctx, tx, &target, &state, attempt).await
}
