//! Works out whether GitLab would merge a merge request. GitLab names only one blocker, and that
//! may be Planwire's own status.

use gitlab::api::projects::merge_requests;

use super::client::call;
use super::wire::{Job, MergeRequest, Pipeline};
use super::{GitLab, approvals, ci, statuses};
use crate::domain::commit::CommitId;
use crate::domain::commit_status::StatusNames;
use crate::domain::pull::merge_blocker::MergeBlocker;
use crate::domain::pull::{Pull, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult};

/// The name that is reported as an unmet check where there is no job to name.
const PIPELINE: &str = "pipeline";

pub async fn merge_blocker(
    gitlab: &GitLab,
    repo: &RepoName,
    pull: &Pull,
    own: &StatusNames,
) -> RemoteResult<Option<MergeBlocker>> {
    let mut endpoint = merge_requests::MergeRequest::builder();
    endpoint
        .project(&repo.path)
        .merge_request(pull.number)
        .include_diverged_commits_count(true);
    let found: MergeRequest = gitlab.client.one(call(endpoint.build())?).await?;
    Ok(Some(match found.detailed_merge_status.as_str() {
        _ if found.sha.as_ref() != Some(&pull.head) => MergeBlocker::Undecided,
        "mergeable" => return Ok(None),
        "ci_must_pass" | "ci_still_running" => {
            return behind_pipeline(gitlab, repo, &found, &pull.head, own).await;
        }
        "unchecked" | "checking" | "preparing" | "approvals_syncing" => MergeBlocker::Undecided,
        "conflict" => MergeBlocker::Conflict,
        "need_rebase" => MergeBlocker::Behind,
        "draft_status" => MergeBlocker::Draft,
        "not_approved" | "requested_changes" => MergeBlocker::Reviews,
        _ => MergeBlocker::Rule,
    }))
}

/// Works out what blocks a merge request that GitLab says is waiting for its pipeline. Returns
/// `None` only if one of Planwire's own statuses holds the pipeline back, and nothing else that can
/// be read blocks.
async fn behind_pipeline(
    gitlab: &GitLab,
    repo: &RepoName,
    found: &MergeRequest,
    head: &CommitId,
    own: &StatusNames,
) -> RemoteResult<Option<MergeBlocker>> {
    let Some(pipeline) = &found.head_pipeline else {
        return Ok(Some(MergeBlocker::Rule));
    };
    // Until a push has a pipeline, that of the push before is shown.
    if !statuses::runs_on(gitlab, pipeline, head).await? {
        return Ok(Some(MergeBlocker::Undecided));
    }
    let unmet = match unmet_jobs(gitlab, repo, found, pipeline, own).await {
        Err(RemoteError::Denied(_) | RemoteError::NotFound(_)) if found.is_fork() => {
            return Ok(Some(MergeBlocker::Rule));
        }
        unmet => unmet?.into_iter(),
    };
    let (unmet_own, names): (Vec<String>, Vec<String>) = unmet.partition(|name| own.include(name));
    if !names.is_empty() {
        return Ok(Some(MergeBlocker::Checks { names }));
    }
    if unmet_own.is_empty() || found.blocking_discussions_resolved == Some(false) {
        return Ok(Some(MergeBlocker::Rule));
    }
    if found.has_conflicts {
        return Ok(Some(MergeBlocker::Conflict));
    }
    let approvals = approvals::read(&gitlab.client, repo, found.iid).await?;
    if approvals.approvals_left > 0 {
        return Ok(Some(MergeBlocker::Reviews));
    }
    if found.diverged_commits_count > Some(0) && requires_rebase(gitlab, repo).await? {
        return Ok(Some(MergeBlocker::Behind));
    }
    Ok(None)
}

/// Whether a merge request that is behind its target must be rebased by hand before it can merge.
async fn requires_rebase(gitlab: &GitLab, repo: &RepoName) -> RemoteResult<bool> {
    let project = gitlab.project(repo).await?;
    Ok(project.merge_method.is_some_and(|it| it != "merge")
        && project.automatic_rebase_enabled != Some(true))
}

pub async fn unpassed_checks(
    gitlab: &GitLab,
    repo: &RepoName,
    found: &MergeRequest,
    head: &CommitId,
    own: &StatusNames,
) -> RemoteResult<Vec<String>> {
    match &found.head_pipeline {
        Some(pipeline) if statuses::runs_on(gitlab, pipeline, head).await? => {
            Ok(unmet_jobs(gitlab, repo, found, pipeline, own)
                .await?
                .into_iter()
                .filter(|name| !own.include(name))
                .collect())
        }
        _ => Ok(vec![PIPELINE.to_owned()]),
    }
}

async fn unmet_jobs(
    gitlab: &GitLab,
    repo: &RepoName,
    found: &MergeRequest,
    pipeline: &Pipeline,
    own: &StatusNames,
) -> RemoteResult<Vec<String>> {
    if ci::is_missing(gitlab, repo, found, Some(pipeline), |name| {
        own.include(name)
    })
    .await?
    {
        return Ok(vec![PIPELINE.to_owned()]);
    }
    let jobs = ci::jobs(gitlab, pipeline).await?;
    let is_in_the_way = |job: &Job| match job.status.as_str() {
        "success" | "skipped" => false,
        "failed" | "canceled" | "manual" => !job.allow_failure,
        _ => true,
    };
    Ok(jobs
        .into_iter()
        .filter(is_in_the_way)
        .map(|job| job.name)
        .collect())
}
