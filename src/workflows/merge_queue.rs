//! Keeps track of the groups in a merge queue, so that each gets the statuses that the queue waits for.
//!
//! Nothing is ever planned or applied from a group. Its commits become landings if and when they reach the branch.

use anyhow::Result;

use super::pulls;
use super::scope::Scope;
use crate::domain::merge_queue::{GROUP_BRANCHES, Group};

pub async fn sync(scope: Scope<'_>) -> Result<()> {
    let repo = scope.follow().await?;
    let branches = scope.mirror().list_branches(GROUP_BRANCHES).await?;
    let groups: Vec<Group> = branches.into_iter().filter_map(|(name, tip)| Group::of_branch(&name, tip)).collect();
    let known = scope.read().await?.merge_queue(&repo.id).await?;
    if groups == known {
        return Ok(());
    }
    // A group must not get the status of an earlier head.
    for group in groups.iter().filter(|group| !known.contains(group)) {
        pulls::refresh(scope, group.pull).await?;
    }
    let (mut tx, repo) = scope.lock().await?;
    tx.set_merge_queue(&repo.id, &groups).await?;
    tx.notify().put_group_statuses(&groups).await?;
    tx.commit().await
}
