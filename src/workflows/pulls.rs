//! Reads a pull from its forge, and brings its runs and messages in line with it. Webhooks and polling both end here.

use std::collections::BTreeMap;

use anyhow::Result;

use super::app::Scope;
use super::publish::Publisher;
use crate::domain::Timestamp;
use crate::domain::job::Job;
use crate::domain::pull::{Pull, TrackedPull};
use crate::domain::remote::RemoteError;
use crate::domain::review::standing_approvals;
use crate::domain::run::{RunState, next_run};

/// Finds the pulls that have opened, changed or closed without a word.
pub async fn poll(scope: Scope<'_>) -> Result<()> {
    scope.follow().await?;
    let open = scope.forge.open_pulls(scope.name).await?;
    let (mut tx, repo) = scope.lock().await?;
    let mut known: BTreeMap<u64, Pull> =
        tx.open_pulls(&repo.id).await?.into_iter().map(|tracked| (tracked.pull.number, tracked.pull)).collect();
    let changed: Vec<u64> =
        open.iter().filter(|pull| known.remove(&pull.number).as_ref() != Some(pull)).map(|pull| pull.number).collect();
    for number in changed.into_iter().chain(known.into_keys()) {
        tx.enqueue(&Job::SyncPull { repo: repo.name.clone(), number }).await?;
    }
    tx.commit().await
}

pub async fn sync(scope: Scope<'_>, number: u64) -> Result<()> {
    scope.follow().await?;
    match scope.forge.pull(scope.name, number).await {
        Ok(pull) => track(scope, pull).await.map(drop),
        // If it is only late to appear, polling will find it.
        Err(RemoteError::NotFound(answer)) => {
            tracing::warn!(answer, "the pull cannot be read");
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

/// Stores what the forge has just said of a pull, and starts or stops a run to match.
pub async fn track(scope: Scope<'_>, pull: Pull) -> Result<TrackedPull> {
    let approved_at = latest_approval(scope, &pull).await?;
    let (mut tx, repo) = scope.lock().await?;
    let before = tx.pull_numbered(&repo.id, pull.number).await?;
    let was_merged = before.as_ref().is_some_and(|before| before.pull.merge().is_some());
    if let Some(merged) = before.clone().filter(|_| was_merged && pull.merge().is_none()) {
        // A merge is final, so this reading is older than the stored one.
        return Ok(merged);
    }
    let mut publisher = Publisher { scope, tx: &mut tx, repo: &repo };
    let mut runs = match &before {
        Some(before) => publisher.tx.runs(&before.id).await?,
        None => Vec::new(),
    };
    let next = next_run(&pull, before.as_ref().is_some_and(|before| before.pull.is_open()), runs.last());
    // Reported while the pull still has its old head, so that no status is left pending there.
    if let Some((latest, before)) = runs.last_mut().filter(|_| next.stop_latest).zip(before.as_ref()) {
        latest.state = RunState::Superseded;
        publisher.tx.save_run(latest).await?;
        publisher.pull(before).await?;
    }

    let tracked = publisher.tx.save_pull(&repo.id, &pull, approved_at).await?;
    for run in runs.iter_mut().filter(|run| run.base_branch != pull.base_branch) {
        run.state = RunState::Discarded;
        publisher.tx.save_run(run).await?;
    }
    if next.start {
        publisher.tx.add_run(&tracked).await?;
        publisher.tx.enqueue(&Job::Plan { repo: repo.name.clone(), pull: tracked.id.clone() }).await?;
    }
    publisher.pull(&tracked).await?;
    if let Some(before) = before.filter(|before| before.pull.head != pull.head) {
        for other in publisher.tx.open_pulls_at(&repo.id, &before.pull.head).await? {
            publisher.pull(&other).await?;
        }
    }
    if !was_merged && pull.landed_at(&repo.apply_branch).is_some() {
        tx.enqueue(&Job::Reconcile { repo: repo.name.clone() }).await?;
    }
    tx.commit().await?;
    Ok(tracked)
}

/// Anyone who can read a repository can approve its pulls, so only a writer's approval counts.
async fn latest_approval(scope: Scope<'_>, pull: &Pull) -> Result<Option<Timestamp>> {
    let reviews = scope.forge.reviews(scope.name, pull.number).await?;
    for approval in standing_approvals(pull, &reviews) {
        let by_writer = match approval.by_writer {
            Some(known) => known,
            None => scope.forge.can_write(scope.name, &approval.reviewer).await?,
        };
        if by_writer {
            return Ok(Some(approval.at));
        }
    }
    Ok(None)
}
