//! Keeps in `data_dir` the time of a repository's last command or apply. A database with an earlier
//! one is a backup.
//!
//! The forge cannot show that a freeze was lost, nor an apply whose status had yet to be posted.

use anyhow::Result;

use crate::app::repo_context::RepoContext;
use crate::domain::pull::Repo;
use crate::store::Tx;

/// Notes the time of a command or an apply, in its transaction. A loss that has yet to be dealt
/// with is not covered up.
pub async fn note_change(ctx: RepoContext<'_>, tx: &mut Tx, repo: &Repo) -> Result<()> {
    if tx.changed_at(&repo.id).await? < ctx.app.data_dir.changed_at(&repo.id) {
        return Ok(());
    }
    catch_up(ctx, tx, repo).await
}

/// Copies that time to `data_dir`, once the transaction has committed.
pub async fn remember(ctx: RepoContext<'_>) {
    let remembered = async {
        let mut tx = ctx.read().await?;
        let Some(repo) = tx.repo(ctx.name).await? else {
            return Ok(());
        };
        ctx.app
            .data_dir
            .raise_changed_at(&repo.id, tx.changed_at(&repo.id).await?)
    };
    if let Err(error) = remembered.await {
        tracing::warn!(
            error = ctx.app.describe(&error),
            "cannot note a change in `data_dir`"
        );
    }
}

pub(super) async fn is_ahead(ctx: RepoContext<'_>, repo: &Repo) -> Result<bool> {
    // First, as it is written last.
    let remembered = ctx.app.data_dir.changed_at(&repo.id);
    Ok(remembered > ctx.read().await?.changed_at(&repo.id).await?)
}

/// Moves the time of the last change on, past that in `data_dir`. A clock can be set back, and this
/// never is.
pub(super) async fn catch_up(ctx: RepoContext<'_>, tx: &mut Tx, repo: &Repo) -> Result<()> {
    let last = tx
        .changed_at(&repo.id)
        .await?
        .max(ctx.app.data_dir.changed_at(&repo.id));
    tx.set_changed_at(&repo.id, tx.now.max(last.saturating_add(1)))
        .await
}
