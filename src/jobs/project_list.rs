//! Stores the list of the apply branch's projects, so that the console and the API need no checkout.

use anyhow::Result;
use tokio::task::spawn_blocking;

use crate::app::repo_context::RepoContext;
use crate::domain::project::listed::listed;
use crate::domain::pull::run_context::RunContext;

pub async fn update(ctx: RepoContext<'_>) -> Result<()> {
    let repo = ctx.repo().await?;
    if ctx.read().await?.has_current_project_list(&repo).await? {
        return Ok(());
    }
    ctx.mirror()
        .require(&repo.cursor, &repo.branch_reference())
        .await?;
    let run_context = RunContext::of(ctx.name, &repo.apply_branch, &repo.cursor, None);
    let catalog = ctx.runner().catalog_at(&run_context).await?;
    let found = spawn_blocking(|| {
        catalog
            .map(|it| listed(it.all()))
            .map_err(|it| it.to_string())
    })
    .await?;
    let (mut tx, _) = ctx.lock().await?;
    tx.save_project_list(&repo, found.as_deref().map_err(String::as_str))
        .await?;
    tx.commit().await
}
