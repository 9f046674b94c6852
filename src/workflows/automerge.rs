//! Merges a pull once every one of its projects has been applied.

use anyhow::Result;

use super::notify::Audience;
use super::scope::Scope;
use crate::domain::PullId;
use crate::domain::job::Job;
use crate::domain::occasion::Occasion;
use crate::domain::pull::{MergeMethod, Pull, Repo};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::Merging;
use crate::render::view::{Notice, NoticeKind};

/// A forge declines until it has taken in the status that the last apply turned green.
const QUIET_FAILURES: u32 = 4;

pub async fn merge(scope: Scope<'_>, pull: &PullId, failures: u32) -> Result<()> {
    let (mut tx, repo) = scope.lock().await?;
    let tracked = tx.pull(pull).await?;
    let summary = tx.queries().pull_summary(&tracked).await?;
    if !tx.is_merge_due(&tracked, &summary).await? {
        return Ok(());
    }
    drop(tx);

    let notice = match merge_now(scope, &tracked.pull, chosen_method(scope, &repo).await?).await {
        Ok(Merging::Done) => Notice::of(NoticeKind::Merged, &repo),
        Ok(Merging::Queued) => Notice::of(NoticeKind::Enqueued, &repo),
        Err(error @ RemoteError::RateLimited(_)) => return Err(error.into()),
        // The head that was applied is no longer the pull's, or an answer to an earlier try was lost.
        Err(_) if scope.forge.pull(scope.name, tracked.pull.number).await? != tracked.pull => {
            scope.app.store.enqueue(&Job::SyncPull { repo: repo.name, number: tracked.pull.number }).await?;
            anyhow::ensure!(failures >= QUIET_FAILURES, "the pull has changed");
            return Ok(());
        }
        Err(error) if failures < QUIET_FAILURES => return Err(error.into()),
        Err(error) => Notice::of(NoticeKind::NotMerged { error: scope.app.describe(&error.into()) }, &repo),
    };
    let (mut tx, repo) = scope.lock().await?;
    tx.mark_merge_tried(&tracked).await?;
    tx.notify().announce(&format!("merge:{}", tracked.pull.head), &Audience::of_pull(&tracked), &notice).await?;
    tx.enqueue(&Job::SyncPull { repo: repo.name, number: tracked.pull.number }).await?;
    tx.commit().await
}

/// The one that is asked for on the apply branch, or else on the server.
pub async fn chosen_method(scope: Scope<'_>, repo: &Repo) -> Result<Option<MergeMethod>> {
    let manifest =
        scope.runner().manifest_at(&Occasion::of(scope.name, &repo.apply_branch, &repo.cursor, None)).await?;
    Ok(manifest.ok().and_then(|manifest| manifest.merge_method).or(scope.config.merge_method))
}

/// With none `chosen`, by a method that the repository allows.
pub async fn merge_now(scope: Scope<'_>, pull: &Pull, chosen: Option<MergeMethod>) -> RemoteResult<Merging> {
    let method = match chosen {
        Some(method) => Some(method),
        None => scope.forge.merge_methods(scope.name, &pull.base_branch).await?.first().copied(),
    };
    let method = method.ok_or_else(|| RemoteError::Declined("it allows no merge, squash or rebase".to_owned()))?;
    scope.forge.merge(scope.name, pull, method).await
}
