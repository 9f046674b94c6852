//! Clears away old rows, and what runs have left on this server's disk.

use std::time::Duration;

use anyhow::Result;

use crate::app::App;
use crate::domain::rollout::target::TargetState;
use crate::domain::{Timestamp, earlier, later};
use crate::store::AttemptEnd;

const INTERVAL: Duration = Duration::from_secs(3600);
/// How long events are kept, to know a repeat, and the files of an apply that someone had to
/// resolve.
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

pub async fn keep_deleting(app: &App) -> ! {
    loop {
        for tidied in [folders(app).await, rows(app).await] {
            if let Err(error) = tidied {
                tracing::warn!(error = app.describe(&error), "cannot clear old things away");
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn rows(app: &App) -> Result<()> {
    let limits = &app.settings.limits;
    let mut tx = app.store.write().await?;
    let now = tx.now;
    let repos = tx.repos().await?;
    let ago = |time: Duration| earlier(now, time);
    tx.delete_events(ago(WEEK)).await?;
    tx.delete_logs(ago(limits.keep_history.0)).await?;
    tx.delete_expired_sessions().await?;
    tx.commit().await?;

    let mut has_more = true;
    while has_more {
        let mut tx = app.store.write().await?;
        has_more = tx.delete_audit(ago(limits.keep_audit.0)).await?;
        tx.commit().await?;
    }
    for name in repos.into_iter().map(|repo| repo.name) {
        let mut has_more = true;
        while has_more {
            let (mut tx, repo) = app.store.lock_repo(&name).await?;
            has_more = tx
                .delete_history(&repo.id, ago(limits.keep_history.0))
                .await?;
            tx.commit().await?;
        }
        if let Some(ctx) = app.repo_context(&name) {
            ctx.runner()
                .delete_unused_objects(limits.keep_history.0)
                .await?;
        }
    }
    let mut tx = app.store.write().await?;
    tx.delete_fresh_plans(ago(limits.keep_history.0)).await?;
    tx.commit().await
}

async fn folders(app: &App) -> Result<()> {
    app.runner.delete_unused().await?;
    for folder in app.runner.attempts()? {
        // Asked first: once nothing runs there, no attempt can come to be recorded for it.
        let is_running = folder.is_running();
        let never_started = folder.never_started();
        let mut tx = app.store.read().await?;
        let attempt = tx.attempt_in(&app.data_dir.host, &folder.name()).await?;
        let now = tx.now;
        drop(tx);
        // An apply that the database does not know of was made after the backup that it was
        // restored from.
        if !is_running && attempt.map_or(never_started, |attempt| is_done_with(&attempt, now)) {
            folder.delete().await?;
        }
    }
    Ok(())
}

fn is_done_with(AttemptEnd { outcome, state }: &AttemptEnd, now: Timestamp) -> bool {
    let has_served = |(outcome, at): &(_, Timestamp)| {
        !TargetState::pauses_project(outcome) || later(*at, WEEK) < now
    };
    !state.pauses_project() && outcome.as_ref().is_some_and(has_served)
}
