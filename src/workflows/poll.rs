//! Finds what webhooks would have told of, and wakes the same jobs as they do.

use std::time::Duration;

use anyhow::Result;

use super::app::Scope;
use super::mirror::{self, OLDEST_COMMAND};
use crate::domain::job::Job;
use crate::domain::{RepoId, Timestamp, later};
use crate::forge::OpenPull;

/// How far the forge's clock may be behind ours.
const CLOCK_SLACK: Duration = Duration::from_secs(300);

pub async fn poll(scope: Scope<'_>) -> Result<()> {
    let repo = scope.follow().await?;
    let mut tx = scope.read().await?;
    let (now, last) = (tx.now, tx.comments_polled_at(&repo.id).await?);
    drop(tx);
    pulls(scope).await?;
    let since = (last.unwrap_or(now) - later(0, CLOCK_SLACK)).max(now - later(0, OLDEST_COMMAND));
    comments(scope, &repo.id, since, now).await
}

/// Wakes the pulls that have opened, closed, or been pushed to, reviewed or commented on.
async fn pulls(scope: Scope<'_>) -> Result<()> {
    let open = scope.forge.open_pulls(scope.name).await?;
    let (mut tx, repo) = scope.lock().await?;
    let mut known = tx.watched_pulls(&repo.id).await?;
    let may_have_queue = scope.forge.has_merge_queues() && !(open.is_empty() && known.is_empty());
    let mut touched = Vec::new();
    for OpenPull { pull, quiet_since } in open {
        let number = pull.number;
        if known.remove(&number) != Some((pull, quiet_since)) || quiet_since.is_none() {
            tx.set_quiet_since(&repo.id, number, quiet_since).await?;
            touched.push(number);
        }
    }
    for number in touched.into_iter().chain(known.into_keys()) {
        tx.enqueue(&Job::SyncPull { repo: repo.name.clone(), number }).await?;
        tx.enqueue(&Job::SyncRemarks { repo: repo.name.clone(), number }).await?;
    }
    if may_have_queue {
        tx.enqueue(&Job::SyncQueue { repo: repo.name.clone() }).await?;
    }
    tx.enqueue(&Job::Sweep { repo: repo.name }).await?;
    tx.commit().await
}

/// A pull that has ended still takes commands, such as the retry of its apply.
async fn comments(scope: Scope<'_>, repo: &RepoId, since: Timestamp, polled_at: Timestamp) -> Result<()> {
    let comments = scope.forge.comments_since(scope.name, since).await?;
    let (mut tx, _) = scope.lock().await?;
    tx.set_comments_polled_at(repo, polled_at).await?;
    for comment in comments {
        if mirror::is_new(&mut tx, scope, comment.pull, &comment.id).await? {
            tx.enqueue(&Job::SyncRemarks { repo: scope.name.clone(), number: comment.pull }).await?;
        }
    }
    tx.commit().await
}
