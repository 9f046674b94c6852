//! Wakes the same jobs as webhooks do, on a timer. Webhooks get lost, and no forge sends them again
//! by itself.

use std::collections::HashSet;

use anyhow::Result;

use crate::app::App;
use crate::domain::pull::RepoName;
use crate::domain::queue::job::Job;

/// Polls at once, which catches up on whatever happened while the server was down, and then at each
/// `poll_interval` until the server stops.
pub async fn poll(app: &App) -> ! {
    while !app.stopping.is_cancelled() {
        if let Err(error) = wake_all(app).await {
            tracing::error!(error = app.describe(&error), "cannot start a poll");
        }
        tokio::time::sleep(app.settings.poll_interval.0).await;
    }
    std::future::pending().await
}

async fn wake_all(app: &App) -> Result<()> {
    let known = app.store.read().await?.repos().await?;
    let repos: HashSet<RepoName> = known
        .into_iter()
        .map(|repo| repo.name)
        .chain(app.settings.named_repos())
        .collect();
    for forge in app.settings.forges_to_search() {
        app.store
            .enqueue(&Job::Discover {
                forge: forge.name.clone(),
            })
            .await?;
    }
    for repo in repos {
        let mut tx = app.store.write().await?;
        tx.enqueue(&Job::Reconcile { repo: repo.clone() }).await?;
        tx.enqueue(&Job::Poll { repo }).await?;
        tx.commit().await?;
    }
    Ok(())
}
