//! Tells when a merge request's own CI has not run.
//!
//! GitLab works out a pipeline's status from its jobs alone. So one passing job of Planwire's would
//! turn green a pipeline that failed or was skipped before it had any jobs. And a pipeline that
//! Planwire's status creates would stand in for one that is missing.

use gitlab::api::projects::repository::commits::CommitStatuses;
use serde::de::IgnoredAny;

use super::GitLab;
use super::client::{below_project, call};
use super::wire::{Job, MergeRequest, Pipeline};
use crate::domain::pull::RepoName;
use crate::domain::remote::{RemoteError, RemoteResult, unless_gone};
use crate::forge::api::encoded;

/// Whether the merge request's own CI should have run and has not. Either its pipeline failed, was
/// skipped or was cancelled with no jobs but Planwire's, or the project requires CI and no job of
/// anyone else's is there.
///
/// `pipeline` is that of the head, and `is_own` knows Planwire's jobs by name.
pub async fn is_missing(
    gitlab: &GitLab,
    repo: &RepoName,
    found: &MergeRequest,
    pipeline: Option<&Pipeline>,
    is_own: impl Fn(&str) -> bool,
) -> RemoteResult<bool> {
    let may_be = match pipeline {
        Some(pipeline) if pipeline.source != "external" => {
            matches!(pipeline.status.as_str(), "failed" | "skipped" | "canceled")
        }
        _ => is_required(gitlab, repo, &found.target_branch).await?,
    };
    match pipeline {
        Some(pipeline) if may_be => Ok(jobs(gitlab, pipeline)
            .await?
            .iter()
            .all(|job| is_own(&job.name))),
        _ => Ok(may_be),
    }
}

/// Lists the project's latest pipelines. The list is empty where CI is turned off, which GitLab
/// answers with a refusal.
pub async fn latest_pipelines(gitlab: &GitLab, repo: &RepoName) -> RemoteResult<Vec<Pipeline>> {
    match gitlab
        .client
        .one(below_project(http::Method::GET, &repo.path, "pipelines?per_page=100").polled())
        .await
    {
        Err(RemoteError::Denied(_)) => Ok(Vec::new()),
        pipelines => pipelines,
    }
}

pub async fn jobs(gitlab: &GitLab, pipeline: &Pipeline) -> RemoteResult<Vec<Job>> {
    let mut endpoint = CommitStatuses::builder();
    endpoint
        .project(pipeline.project_id)
        .commit(pipeline.sha.as_str());
    let mut jobs: Vec<Job> = gitlab.client.all(call(endpoint.build())?).await?;
    // Older versions of GitLab cannot be asked for the jobs of one pipeline.
    jobs.retain(|job| job.pipeline_id.is_none_or(|id| id == pipeline.id));
    Ok(jobs)
}

/// Whether the branch has CI, and a merge needs that to pass. The merge request's own files have no
/// say in it.
async fn is_required(gitlab: &GitLab, repo: &RepoName, branch: &str) -> RemoteResult<bool> {
    let project = gitlab.project(repo).await?;
    let has_ci_off = project.builds_access_level.as_deref() == Some("disabled");
    if has_ci_off || project.only_allow_merge_if_pipeline_succeeds != Some(true) {
        return Ok(false);
    }
    if project.ci_config_path.is_some_and(|path| !path.is_empty()) {
        return Ok(true);
    }
    let file = format!("repository/files/.gitlab-ci.yml?ref={}", encoded(branch));
    let found = gitlab
        .client
        .one::<IgnoredAny>(below_project(http::Method::GET, &repo.path, &file).polled())
        .await;
    Ok(unless_gone(found)?.is_some())
}
