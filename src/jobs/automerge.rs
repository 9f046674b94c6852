//! Merges a pull once every one of its projects has been applied.

use anyhow::Result;

use crate::app::repo_context::RepoContext;
use crate::domain::PullId;
use crate::domain::pull::run_context::RunContext;
use crate::domain::pull::{MergeMethod, Pull, Repo};
use crate::domain::queue::job::Job;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::Merging;
use crate::notify::Audience;
use crate::render::view::{Notice, NoticeKind};

/// How often a declined merge is tried again. A forge declines until it has taken in the status
/// that the last apply turned green.
const MAX_RETRIES: u32 = 4;

pub async fn merge(ctx: RepoContext<'_>, pull: &PullId, failures: u32) -> Result<()> {
    let (mut tx, repo) = ctx.lock().await?;
    let tracked = tx.pull(pull).await?;
    let summary = tx.queries().pull_summary(&tracked).await?;
    if !tx.is_merge_due(&tracked, &summary).await? {
        return Ok(());
    }
    let asked_for = tx.auto_merge(pull).await?.method;
    drop(tx);

    let method = asked_for.or(chosen_method(ctx, &repo).await?);
    let notice = match merge_now(ctx, &tracked.pull, method).await {
        Ok(Merging::Done) => Notice::of(NoticeKind::Merged, &repo),
        Ok(Merging::Queued) => Notice::of(NoticeKind::Enqueued, &repo),
        Err(error @ RemoteError::RateLimited(_)) => return Err(error.into()),
        // The head that was applied is no longer the pull's, or an answer to an earlier try was
        // lost.
        Err(_) if ctx.forge.pull(ctx.name, tracked.pull.number).await? != tracked.pull => {
            ctx.app
                .store
                .enqueue(&Job::SyncPull {
                    repo: repo.name,
                    number: tracked.pull.number,
                })
                .await?;
            anyhow::ensure!(failures >= MAX_RETRIES, "the pull has changed");
            return Ok(());
        }
        Err(error) if failures < MAX_RETRIES => return Err(error.into()),
        Err(error) => Notice::of(
            NoticeKind::NotMerged {
                error: ctx.app.describe(&error.into()),
            },
            &repo,
        ),
    };
    let (mut tx, repo) = ctx.lock().await?;
    tx.mark_merge_tried(&tracked).await?;
    tx.notify()
        .announce(
            &format!("merge:{}", tracked.pull.head),
            &Audience::of_pull(&tracked),
            &notice,
        )
        .await?;
    tx.enqueue(&Job::SyncPull {
        repo: repo.name,
        number: tracked.pull.number,
    })
    .await?;
    tx.commit().await
}

/// Returns the merge method that `planwire.yaml` asks for on the apply branch, or else the
/// server's.
pub async fn chosen_method(ctx: RepoContext<'_>, repo: &Repo) -> Result<Option<MergeMethod>> {
    let manifest = ctx
        .runner()
        .manifest_at(&RunContext::of(
            ctx.name,
            &repo.apply_branch,
            &repo.cursor,
            None,
        ))
        .await?;
    Ok(manifest
        .ok()
        .and_then(|manifest| manifest.merge_method)
        .or(ctx.config.merge_method))
}

/// Asks the forge to merge. With no method `chosen`, it takes one that the repository allows.
pub async fn merge_now(
    ctx: RepoContext<'_>,
    pull: &Pull,
    chosen: Option<MergeMethod>,
) -> RemoteResult<Merging> {
    let method = match chosen {
        Some(method) => Some(method),
        None => ctx
            .forge
            .merge_methods(ctx.name, &pull.base_branch)
            .await?
            .first()
            .copied(),
    };
    let method = method
        .ok_or_else(|| RemoteError::Declined("it allows no merge, squash or rebase".to_owned()))?;
    ctx.forge.merge(ctx.name, pull, method).await
}
