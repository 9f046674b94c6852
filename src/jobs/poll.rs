//! Finds what webhooks would have told of, and wakes the same jobs as they do.

use std::time::Duration;

use anyhow::Result;

use super::comment_sync::OLDEST_COMMAND;
use crate::app::pacing::Limit;
use crate::app::repo_context::RepoContext;
use crate::domain::pull::Pull;
use crate::domain::pull::polling::{PollChanges, compare};
use crate::domain::queue::job::Job;
use crate::domain::{RepoId, Timestamp, earlier};
use crate::store::Priority;

/// How far the forge's clock may be behind ours.
const CLOCK_SLACK: Duration = Duration::from_secs(300);

pub async fn poll(ctx: RepoContext<'_>) -> Result<()> {
    let repo = ctx.repo().await?;
    let mut tx = ctx.read().await?;
    let now = tx.now;
    let last = tx.comments_polled_at(&repo.id).await?;
    drop(tx);
    let oldest_command = earlier(now, OLDEST_COMMAND);
    pulls(ctx, oldest_command).await?;
    let since = earlier(last.unwrap_or(now), CLOCK_SLACK).max(oldest_command);
    comments(ctx, &repo.id, since, now).await
}

/// Wakes the pulls that have opened, closed, or been pushed to, reviewed or commented on.
async fn pulls(ctx: RepoContext<'_>, oldest_command: Timestamp) -> Result<()> {
    let open = ctx.forge.open_pulls(ctx.name).await?;
    let (mut tx, repo) = ctx.lock().await?;
    let stored: Vec<Pull> = tx
        .open_pulls(&repo.id)
        .await?
        .into_iter()
        .map(|tracked| tracked.pull)
        .collect();
    let was_quiet = tx.quiet_pulls(&repo.id).await?;
    let PollChanges {
        changed,
        old,
        discussed,
        quiet,
    } = compare(&open, &stored, &was_quiet, oldest_command, tx.now);
    if quiet != was_quiet {
        tx.set_quiet_pulls(&repo.id, &quiet).await?;
    }
    for number in changed {
        tx.enqueue(&Job::SyncPull {
            repo: repo.name.clone(),
            number,
        })
        .await?;
    }
    // One whose turn has not come is found again by a later poll.
    for number in old {
        let limit = Limit::OldPulls {
            forge: repo.name.forge.clone(),
        };
        let wait = ctx.wait_under(limit, &format!("{}#{number}", repo.name));
        if wait.is_zero() {
            tx.schedule(
                &Job::SyncPull {
                    repo: repo.name.clone(),
                    number,
                },
                Duration::ZERO,
                Priority::Low,
            )
            .await?;
        }
    }
    for number in discussed {
        tx.enqueue(&Job::SyncRemarks {
            repo: repo.name.clone(),
            number,
        })
        .await?;
    }
    if ctx.forge.has_merge_queues() && !(open.is_empty() && stored.is_empty()) {
        tx.enqueue(&Job::SyncQueue {
            repo: repo.name.clone(),
        })
        .await?;
    }
    tx.enqueue(&Job::Sweep { repo: repo.name }).await?;
    tx.commit().await
}

/// Wakes the pulls that have new comments. One that has ended still takes commands, such as the
/// retry of its apply.
async fn comments(
    ctx: RepoContext<'_>,
    repo: &RepoId,
    since: Timestamp,
    polled_at: Timestamp,
) -> Result<()> {
    let comments = ctx.forge.comments_since(ctx.name, since).await?;
    let (mut tx, _) = ctx.lock().await?;
    tx.set_comments_polled_at(repo, polled_at).await?;
    for comment in comments {
        if tx.mark_comment_seen(repo, &comment.id).await? {
            tx.enqueue(&Job::SyncRemarks {
                repo: ctx.name.clone(),
                number: comment.pull,
            })
            .await?;
        }
    }
    tx.commit().await
}
