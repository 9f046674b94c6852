//! Works out whether Gitea would merge a pull. Gitea's own verdict covers only conflicts, so the
//! branch's protection is read too.

use serde::Deserialize;

use super::Gitea;
use crate::domain::commit_status::StatusNames;
use crate::domain::pull::merge_blocker::{MergeBlocker, unmet_checks};
use crate::domain::pull::review::valid_approvals;
use crate::domain::pull::{Pull, RepoName};
use crate::domain::remote::RemoteResult;
use crate::forge::Forge;
use crate::forge::api::{Api, encoded};
use crate::forge::rest::wire::Mergeable;
use crate::forge::rest::{RestForge, statuses};

/// As much of a branch's protection as Gitea shows to a writer.
#[derive(Deserialize)]
pub struct Branch {
    pub required_approvals: usize,
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
}

pub async fn protection(api: &Api, repo: &RepoName, branch: &str) -> RemoteResult<Branch> {
    api.get(&format!(
        "/repos/{}/branches/{}",
        repo.path,
        encoded(branch)
    ))
    .await
}

pub async fn merge_blocker(
    forge: &RestForge<Gitea>,
    repo: &RepoName,
    pull: &Pull,
    own: &StatusNames,
) -> RemoteResult<Option<MergeBlocker>> {
    let path = format!("/repos/{}/pulls/{}", repo.path, pull.number);
    let verdict: Mergeable = forge.api.get(&path).await?;
    if verdict.mergeable != Some(true) {
        return Ok(Some(MergeBlocker::Conflict));
    }
    let branch = protection(&forge.api, repo, &pull.base_branch).await?;
    if branch.required_approvals > 0 {
        let reviews = forge.reviews(repo, pull).await?;
        let official = valid_approvals(pull, &reviews)
            .into_iter()
            .filter(|review| review.by_writer == Some(true));
        if official.count() < branch.required_approvals {
            return Ok(Some(MergeBlocker::Reviews));
        }
    }
    if !branch.enable_status_check {
        return Ok(None);
    }
    let required = branch
        .status_check_contexts
        .filter(|contexts| !contexts.is_empty());
    let checks = statuses::latest_checks(statuses::list(&forge.api, repo, &pull.head).await?);
    let names = unmet_checks(
        &required.unwrap_or_else(|| vec!["*".to_owned()]),
        &checks,
        own,
    );
    Ok((!names.is_empty()).then_some(MergeBlocker::Checks { names }))
}
