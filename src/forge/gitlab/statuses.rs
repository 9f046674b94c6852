//! Commit statuses, which on GitLab are jobs in a pipeline.
//!
//! A status that matches no pipeline makes one, and that can take the place of the real CI's on the merge request,
//! and so hide its result. So a status joins the pipeline that is there, and makes one only when none is coming.

use gitlab::api::common::NameOrId;
use gitlab::api::projects::pipelines::Pipelines;
use gitlab::api::projects::repository::commits::{self, CommitStatusState, CommitStatuses, CreateCommitStatus};

use super::GitLab;
use super::client::call;
use super::wire::{Commit, Job, MergeRequest, Pipeline};
use crate::domain::commit::CommitId;
use crate::domain::message::{Status, StatusState};
use crate::domain::pull::RepoName;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::Forge;

/// For a reference, a link and a description alike, in bytes.
const LONGEST_FIELD: usize = 255;
/// How long after a push its pipeline is waited for, where an earlier push had one.
const PIPELINE_PATIENCE: chrono::TimeDelta = chrono::TimeDelta::seconds(30);

/// Where a status goes.
struct Slot<'a> {
    project: NameOrId<'a>,
    /// For a merged results pipeline, this is not the head.
    commit: CommitId,
    pipeline: Option<u64>,
    /// Where there is no pipeline yet, what to make one for.
    reference: Option<String>,
}

pub async fn set(gitlab: &GitLab, repo: &RepoName, status: &Status) -> RemoteResult<()> {
    let fresh =
        |reference| Slot { project: (&repo.path).into(), commit: status.commit.clone(), pipeline: None, reference };
    let found = match status.pull {
        Some(number) => gitlab.merge_request(repo, number).await?,
        None => return set_in(gitlab, &fresh(status.branch.clone()), status).await,
    };
    // A fork's branch may have the name of one of the project's own.
    let reference = if found.is_fork() { gitlab.head_reference(found.iid) } else { found.source_branch.clone() };
    match pipeline_of(gitlab, repo, &found, &status.commit).await? {
        Some(pipeline) => {
            let (project, commit) = (pipeline.project_id.into(), pipeline.sha);
            match set_in(gitlab, &Slot { project, commit, pipeline: Some(pipeline.id), reference: None }, status).await
            {
                // The pipeline runs in a fork that Planwire may not write to.
                Err(RemoteError::Denied(_) | RemoteError::NotFound(_))
                    if pipeline.project_id != found.target_project_id => {}
                set => return set,
            }
        }
        None if expects_pipeline(&found, &status.commit) => {
            return Err(RemoteError::Declined(format!("the status waits for the pipeline of !{}", found.iid)));
        }
        None => {}
    }
    set_in(gitlab, &fresh(Some(reference)), status).await
}

async fn pipeline_of(
    gitlab: &GitLab,
    repo: &RepoName,
    found: &MergeRequest,
    commit: &CommitId,
) -> RemoteResult<Option<Pipeline>> {
    if let Some(head) = &found.head_pipeline
        && (head.sha == *commit || merges(gitlab, head, commit).await?)
    {
        return Ok(Some(head.clone()));
    }
    // A new pipeline takes a moment to become the head pipeline.
    let newest_first: Vec<Pipeline> =
        gitlab.client.all(call(Pipelines::builder().project(&repo.path).sha(commit.as_str()).build())?).await?;
    let is_of_branch = |pipeline: &Pipeline| pipeline.reference == found.source_branch && !found.is_fork();
    Ok(newest_first
        .into_iter()
        .find(|pipeline| is_of_branch(pipeline) || pipeline.reference == gitlab.head_reference(found.iid)))
}

/// Whether it is a merged results pipeline, which runs on `commit` merged into the base.
async fn merges(gitlab: &GitLab, pipeline: &Pipeline, commit: &CommitId) -> RemoteResult<bool> {
    if !(pipeline.reference.starts_with("refs/merge-requests/") && pipeline.reference.ends_with("/merge")) {
        return Ok(false);
    }
    let endpoint = commits::Commit::builder().project(pipeline.project_id).commit(pipeline.sha.as_str()).build();
    Ok(gitlab.client.one::<Commit>(call(endpoint)?).await?.parent_ids.contains(commit))
}

fn expects_pipeline(found: &MergeRequest, commit: &CommitId) -> bool {
    let has_ci = found.head_pipeline.as_ref().is_some_and(|pipeline| pipeline.source != "external");
    let is_fresh = (chrono::Utc::now() - found.updated_at).abs() < PIPELINE_PATIENCE;
    found.is_open() && found.sha.as_ref() == Some(commit) && is_fresh && (has_ci || found.is_being_prepared())
}

/// Also ends the same status in any older pipeline, which would otherwise run for ever.
async fn set_in(gitlab: &GitLab, slot: &Slot<'_>, status: &Status) -> RemoteResult<()> {
    let mut endpoint = CommitStatuses::builder();
    endpoint.project(slot.project.clone()).commit(slot.commit.as_str()).name(&status.context);
    let (mut jobs, own) = (gitlab.client.all::<Job>(call(endpoint.build())?).await?, gitlab.own_login().await?);
    jobs.retain(|job| job.author.as_ref().is_some_and(|author| author.is(&own)));
    jobs.sort_by_key(|job| std::cmp::Reverse(job.id));
    let latest = jobs.iter().find(|job| slot.pipeline.is_none() || job.pipeline_id == slot.pipeline);
    let written = match next_state(latest, status) {
        Some(state) => write(gitlab, slot, status, state).await?,
        None => latest.and_then(|job| job.pipeline_id),
    };
    let is_left_behind = |job: &&Job| is_unfinished(job) && written.is_some() && job.pipeline_id != written;
    for job in jobs.iter().filter(|_| status.state != StatusState::Pending).filter(is_left_behind) {
        let older = Slot {
            project: slot.project.clone(),
            commit: slot.commit.clone(),
            pipeline: job.pipeline_id,
            reference: None,
        };
        write(gitlab, &older, status, state_of(status).0).await?;
    }
    Ok(())
}

fn is_unfinished(job: &Job) -> bool {
    matches!(job.status.as_str(), "pending" | "running")
}

/// `None` if there is nothing to say. An unfinished job takes new words only as it goes from pending to running.
fn next_state(latest: Option<&Job>, status: &Status) -> Option<CommitStatusState> {
    let (state, word) = state_of(status);
    let Some(job) = latest else { return Some(state) };
    let says_it = job.description.as_deref() == Some(description(status));
    match (status.state, job.status.as_str()) {
        (StatusState::Pending, "pending") => (!says_it).then_some(CommitStatusState::Running),
        (StatusState::Pending, "running") => None,
        (_, shown) => (shown != word || !says_it).then_some(state),
    }
}

/// An error is a plan that did not come to an end. As `failed`, it would send the author mail after every quick push.
fn state_of(status: &Status) -> (CommitStatusState, &'static str) {
    match status.state {
        StatusState::Pending => (CommitStatusState::Pending, "pending"),
        StatusState::Success => (CommitStatusState::Success, "success"),
        StatusState::Failure => (CommitStatusState::Failed, "failed"),
        StatusState::Error => (CommitStatusState::Canceled, "canceled"),
    }
}

fn description(status: &Status) -> &str {
    &status.description[..status.description.floor_char_boundary(LONGEST_FIELD)]
}

/// Returns the pipeline that it went into.
async fn write(
    gitlab: &GitLab,
    slot: &Slot<'_>,
    status: &Status,
    state: CommitStatusState,
) -> RemoteResult<Option<u64>> {
    let mut endpoint = CreateCommitStatus::builder();
    endpoint.project(slot.project.clone()).commit(slot.commit.as_str()).name(&status.context);
    endpoint.state(state).description(description(status));
    let fits = |text: &&String| text.len() <= LONGEST_FIELD;
    if let Some(url) = status.url.as_ref().filter(fits) {
        endpoint.target_url(url);
    }
    if let Some(reference) = slot.reference.as_ref().filter(fits) {
        endpoint.ref_(reference);
    }
    if let Some(pipeline) = slot.pipeline {
        endpoint.pipeline_id(pipeline);
    }
    match gitlab.client.one::<Job>(call(endpoint.build())?).await {
        // It is in that state already.
        Err(RemoteError::Invalid(why)) if why.contains("Cannot transition status") => Ok(None),
        written => Ok(written?.pipeline_id),
    }
}
