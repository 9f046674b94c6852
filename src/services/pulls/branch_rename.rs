//! Carries pulls and their plans over when the apply branch is renamed, which would otherwise look
//! like a retarget.

use anyhow::Result;

use crate::app::repo_context::RepoContext;
use crate::domain::pull::Repo;
use crate::domain::remote::unless_gone;
use crate::services::pulls;

/// Follows a rename of the apply branch to `branch`. It counts as one if the stored branch has
/// gone, and this has its history.
pub async fn follow_rename(ctx: RepoContext<'_>, repo: Repo, branch: &str) -> Result<Repo> {
    if branch == repo.apply_branch {
        return Ok(repo);
    }
    let mirror = ctx.mirror();
    let former = &repo.apply_branch;
    if mirror
        .list_branches(former)
        .await?
        .iter()
        .any(|(name, _)| name == former)
    {
        return Ok(repo);
    }
    let tip = mirror.fetch_branch(branch).await?;
    if !mirror.objects.contains(&tip, &repo.cursor).await? {
        return Ok(repo);
    }

    // A pull that was merged just before the rename keeps the former name on the forge.
    let open = ctx.read().await?.open_pulls(&repo.id).await?;
    for tracked in open {
        let pull = unless_gone(ctx.forge.pull(ctx.name, tracked.pull.number).await)?;
        if let Some(pull) = pull.filter(|pull| pull.landed_at(former).is_some()) {
            pulls::record(ctx, pull).await?;
        }
    }

    let (mut tx, locked) = ctx.lock().await?;
    if locked.apply_branch != *former {
        return Ok(locked);
    }
    let renamed = Repo {
        apply_branch: branch.to_owned(),
        ..locked
    };
    tx.save_repo(&renamed).await?;
    tx.rename_base_of_pulls(&repo.id, former, branch).await?;
    tx.rename_base_of_runs(&repo.id, former, branch).await?;
    tx.commit().await?;
    tracing::info!(
        from = former,
        to = branch,
        "the apply branch has been renamed"
    );
    Ok(renamed)
}
