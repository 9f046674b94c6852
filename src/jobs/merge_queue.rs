//! Keeps track of the groups in a merge queue, so that each gets the statuses that the queue waits
//! for.
//!
//! Nothing is ever planned or applied from a group. Its commits become landings if and when they
//! reach the branch.

use anyhow::Result;

use crate::app::repo_context::RepoContext;
use crate::domain::pull::merge_queue::{GROUP_BRANCHES, Group};
use crate::services::pulls;

pub async fn sync(ctx: RepoContext<'_>) -> Result<()> {
    let repo = ctx.repo().await?;
    let branches = ctx.mirror().list_branches(GROUP_BRANCHES).await?;
    let groups: Vec<Group> = branches
        .into_iter()
        .filter_map(|(name, tip)| Group::of_branch(&name, tip))
        .collect();
    let known = ctx.read().await?.merge_queue(&repo.id).await?;
    if groups == known {
        return Ok(());
    }
    // A group must not get the status of an earlier head.
    for group in groups.iter().filter(|group| !known.contains(group)) {
        pulls::refresh(ctx, group.pull).await?;
    }
    let (mut tx, repo) = ctx.lock().await?;
    tx.set_merge_queue(&repo.id, &groups).await?;
    tx.notify().put_group_statuses(&groups).await?;
    tx.commit().await
}
