//! Keeps in `data_dir` the time of a repository's last command or apply. A database with an earlier one is a backup.
//!
//! The forge cannot show that a freeze was lost, nor an apply whose status had yet to be posted.

use anyhow::Result;

use crate::domain::pull::Repo;
use crate::store::Tx;
use crate::workflows::scope::Scope;

/// For the transaction that makes such a change. A loss that has yet to be dealt with is not covered up.
pub async fn note_change(scope: Scope<'_>, tx: &mut Tx, repo: &Repo) -> Result<()> {
    if tx.changed_at(&repo.id).await? < scope.app.data_dir.changed_at(&repo.id) {
        return Ok(());
    }
    catch_up(scope, tx, repo).await
}

/// For when that has committed.
pub async fn remember(scope: Scope<'_>) {
    let remembered = async {
        let mut tx = scope.read().await?;
        let Some(repo) = tx.repo(scope.name).await? else { return Ok(()) };
        scope.app.data_dir.raise_changed_at(&repo.id, tx.changed_at(&repo.id).await?)
    };
    if let Err(error) = remembered.await {
        tracing::warn!(error = scope.app.describe(&error), "cannot note a change in `data_dir`");
    }
}

pub(super) async fn is_ahead(scope: Scope<'_>, repo: &Repo) -> Result<bool> {
    // First, as it is written last.
    let remembered = scope.app.data_dir.changed_at(&repo.id);
    Ok(remembered > scope.read().await?.changed_at(&repo.id).await?)
}

/// A clock can be set back, and this never is.
pub(super) async fn catch_up(scope: Scope<'_>, tx: &mut Tx, repo: &Repo) -> Result<()> {
    let last = tx.changed_at(&repo.id).await?.max(scope.app.data_dir.changed_at(&repo.id));
    tx.set_changed_at(&repo.id, tx.now.max(last.saturating_add(1))).await
}
