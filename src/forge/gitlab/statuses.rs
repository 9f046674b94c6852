//! Sets and reads commit statuses, which on GitLab are jobs in a pipeline.
//!
//! A status that matches no pipeline makes one. That can take the place of the real CI's pipeline
//! on the merge request, and hide its result. So a status joins the pipeline that is there, and
//! makes one only when none is coming.

use gitlab::api::common::NameOrId;
use gitlab::api::projects::merge_requests::pipelines::MergeRequestPipelines;
use gitlab::api::projects::repository::commits;
use gitlab::api::projects::repository::commits::{
    CommitStatusState, CommitStatuses, CreateCommitStatus,
};

use super::client::call;
use super::wire::{Commit, Job, MergeRequest, Pipeline};
use super::{GitLab, ci};
use crate::domain::commit::CommitId;
use crate::domain::commit_status::{Status, StatusState};
use crate::domain::pull::RepoName;
use crate::domain::remote::{RemoteError, RemoteResult, unless_gone};
use crate::forge::Forge;

/// The longest reference, link or description that a status may have, in bytes.
const MAX_FIELD: usize = 255;
/// How long after a push its pipeline is waited for, where an earlier push had one.
const PIPELINE_TIMEOUT: chrono::TimeDelta = chrono::TimeDelta::seconds(30);
/// How many of the newest pipelines are checked for being merged results of a commit. It takes a
/// call to see what each one merges.
const RECENT_PIPELINES: usize = 10;

/// Where a status goes.
struct Slot<'a> {
    project: NameOrId<'a>,
    /// The commit that gets the status. For a merged results pipeline, this is not the head.
    commit: CommitId,
    pipeline: Option<u64>,
    /// The reference to make a pipeline for, where there is none yet.
    reference: Option<String>,
}

impl<'a> Slot<'a> {
    fn on_reference(repo: &'a RepoName, commit: &CommitId, reference: Option<String>) -> Self {
        Self {
            project: (&repo.path).into(),
            commit: commit.clone(),
            pipeline: None,
            reference,
        }
    }
}

/// Sets the status on each of its merge requests, or on its branch if it has none. Each needs its
/// own, because merge requests that share a head do not share their pipelines.
pub async fn set(gitlab: &GitLab, repo: &RepoName, status: &Status) -> RemoteResult<()> {
    if status.pulls.is_empty() {
        return set_in(
            gitlab,
            &Slot::on_reference(repo, &status.commit, status.branch.clone()),
            status,
        )
        .await;
    }
    let mut outcome = Ok(());
    for number in &status.pulls {
        outcome = outcome.and(set_on_merge_request(gitlab, repo, *number, status).await);
    }
    outcome
}

/// Returns the state of the latest status of this name that Planwire's own account has set.
pub async fn own(
    gitlab: &GitLab,
    repo: &RepoName,
    commit: &CommitId,
    name: &str,
) -> RemoteResult<Option<StatusState>> {
    let mut endpoint = CommitStatuses::builder();
    // Without `all`, someone else's status of the same name would hide it.
    endpoint
        .project(&repo.path)
        .commit(commit.as_str())
        .name(name)
        .all(true);
    let jobs = gitlab.client.all::<Job>(call(endpoint.build())?).await?;
    let own = gitlab.own_login().await?;
    let own = jobs.into_iter().filter(|job| job.is_by(&own));
    Ok(own
        .max_by_key(|job| job.id)
        .map(|job| match job.status.as_str() {
            "success" => StatusState::Success,
            "failed" => StatusState::Failure,
            _ if is_unfinished(&job) => StatusState::Pending,
            _ => StatusState::Error,
        }))
}

async fn set_on_merge_request(
    gitlab: &GitLab,
    repo: &RepoName,
    number: u64,
    status: &Status,
) -> RemoteResult<()> {
    let Some(found) = unless_gone(gitlab.merge_request(repo, number).await)? else {
        return Ok(());
    };
    let pipeline = pipeline_of(gitlab, repo, &found, &status.commit).await?;
    let prefix = status.context.trim_end_matches(|c| c != '/');
    let is_own = |name: &str| name.starts_with(prefix);
    let lacks_ci = match ci::is_missing(gitlab, repo, &found, pipeline.as_ref(), is_own).await {
        Err(RemoteError::Denied(_) | RemoteError::NotFound(_)) if found.is_fork() => true,
        lacks_ci => lacks_ci?,
    };
    // Without CI, only a failure is set, and only in an existing pipeline. A failure cannot let a
    // merge through, and where skipped pipelines count as passed, it is all that blocks one.
    if lacks_ci && (pipeline.is_none() || status.state != StatusState::Failure) {
        let is_awaited = found.is_open() && found.sha.as_ref() == Some(&status.commit);
        let waits = RemoteError::Declined(format!(
            "the status waits for a pipeline of !{number} that runs its CI"
        ));
        return if is_awaited { Err(waits) } else { Ok(()) };
    }
    match pipeline {
        Some(pipeline) => {
            let is_in_fork = pipeline.project_id != found.target_project_id;
            let slot = Slot {
                project: pipeline.project_id.into(),
                commit: pipeline.sha,
                pipeline: Some(pipeline.id),
                reference: None,
            };
            match set_in(gitlab, &slot, status).await {
                Err(RemoteError::Denied(_) | RemoteError::NotFound(_)) if is_in_fork => {}
                set => return set,
            }
        }
        None if expects_pipeline(&found, &status.commit) => {
            return Err(RemoteError::Declined(format!(
                "the status waits for the pipeline of !{number}"
            )));
        }
        None => {}
    }
    // A fork's branch may have the name of one of the project's own.
    let reference = if found.is_fork() {
        gitlab.head_reference(number)
    } else {
        found.source_branch
    };
    set_in(
        gitlab,
        &Slot::on_reference(repo, &status.commit, Some(reference)),
        status,
    )
    .await
}

async fn pipeline_of(
    gitlab: &GitLab,
    repo: &RepoName,
    found: &MergeRequest,
    commit: &CommitId,
) -> RemoteResult<Option<Pipeline>> {
    if let Some(head) = &found.head_pipeline
        && runs_on(gitlab, head, commit).await?
    {
        return Ok(Some(head.clone()));
    }
    // A new pipeline takes a moment to become the head pipeline, and that of a merge train takes
    // its place.
    let endpoint = MergeRequestPipelines::builder()
        .project(&repo.path)
        .merge_request(found.iid)
        .build();
    let mut newest_first: Vec<Pipeline> = gitlab.client.all(call(endpoint)?).await?;
    newest_first.sort_by_key(|pipeline| std::cmp::Reverse(pipeline.id));
    for (at, pipeline) in newest_first.into_iter().enumerate() {
        if pipeline.sha == *commit
            || (at < RECENT_PIPELINES && runs_on(gitlab, &pipeline, commit).await?)
        {
            return Ok(Some(pipeline));
        }
    }
    Ok(None)
}

/// Whether the pipeline runs on `commit`, or on that merged into the base.
pub async fn runs_on(
    gitlab: &GitLab,
    pipeline: &Pipeline,
    commit: &CommitId,
) -> RemoteResult<bool> {
    let is_of_merged_results = pipeline.reference.starts_with("refs/merge-requests/")
        && pipeline.reference.ends_with("/merge");
    if pipeline.sha == *commit || !is_of_merged_results {
        return Ok(pipeline.sha == *commit);
    }
    let endpoint = commits::Commit::builder()
        .project(pipeline.project_id)
        .commit(pipeline.sha.as_str())
        .build();
    let merged = unless_gone(gitlab.client.one::<Commit>(call(endpoint)?).await)?;
    Ok(merged.is_some_and(|merged| merged.parent_ids.contains(commit)))
}

fn expects_pipeline(found: &MergeRequest, commit: &CommitId) -> bool {
    let has_ci = found
        .head_pipeline
        .as_ref()
        .is_some_and(|pipeline| pipeline.source != "external");
    let is_fresh = (chrono::Utc::now() - found.updated_at).abs() < PIPELINE_TIMEOUT;
    found.is_open()
        && found.sha.as_ref() == Some(commit)
        && is_fresh
        && (has_ci || found.is_being_prepared())
}

/// Sets the status in `slot`, unless it is there already. A final state also ends the same status
/// in any older pipeline, which would otherwise run for ever.
async fn set_in(gitlab: &GitLab, slot: &Slot<'_>, status: &Status) -> RemoteResult<()> {
    let mut endpoint = CommitStatuses::builder();
    endpoint
        .project(slot.project.clone())
        .commit(slot.commit.as_str())
        .name(&status.context);
    let mut jobs = gitlab.client.all::<Job>(call(endpoint.build())?).await?;
    let own = gitlab.own_login().await?;
    jobs.retain(|job| job.is_by(&own));
    jobs.sort_by_key(|job| std::cmp::Reverse(job.id));
    let latest = jobs.iter().find(|job| {
        if slot.pipeline.is_some() {
            job.pipeline_id == slot.pipeline
        } else {
            job.reference == slot.reference
        }
    });
    let written = match next_state(latest, status) {
        Some(state) => write(gitlab, slot, status, state).await?,
        None => latest.and_then(|job| job.pipeline_id),
    };
    let is_left_behind =
        |job: &&Job| is_unfinished(job) && written.is_some() && job.pipeline_id != written;
    for job in jobs
        .iter()
        .filter(|_| status.state != StatusState::Pending)
        .filter(is_left_behind)
    {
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

/// Returns the state to write, or `None` if there is nothing to write. GitLab lets an unfinished
/// job change its description only as it goes from pending to running.
fn next_state(latest: Option<&Job>, status: &Status) -> Option<CommitStatusState> {
    let (state, word) = state_of(status);
    let Some(job) = latest else {
        return Some(state);
    };
    let says_it = job.description.as_deref() == Some(description(status));
    match (status.state, job.status.as_str()) {
        (StatusState::Pending, "pending") => (!says_it).then_some(CommitStatusState::Running),
        (StatusState::Pending, "running") => None,
        (_, shown) => (shown != word || !says_it).then_some(state),
    }
}

/// Returns GitLab's state for a status, and the word by which GitLab shows it. `Error`, a plan that
/// did not come to an end, becomes `canceled`. As `failed`, it would send the author mail after
/// every quick push.
fn state_of(status: &Status) -> (CommitStatusState, &'static str) {
    match status.state {
        StatusState::Pending => (CommitStatusState::Pending, "pending"),
        StatusState::Success => (CommitStatusState::Success, "success"),
        StatusState::Failure => (CommitStatusState::Failed, "failed"),
        StatusState::Error => (CommitStatusState::Canceled, "canceled"),
    }
}

fn description(status: &Status) -> &str {
    &status.description[..status.description.floor_char_boundary(MAX_FIELD)]
}

/// Writes the status, and returns the pipeline that it went into.
async fn write(
    gitlab: &GitLab,
    slot: &Slot<'_>,
    status: &Status,
    state: CommitStatusState,
) -> RemoteResult<Option<u64>> {
    let mut endpoint = CreateCommitStatus::builder();
    endpoint
        .project(slot.project.clone())
        .commit(slot.commit.as_str())
        .name(&status.context);
    endpoint.state(state).description(description(status));
    let fits = |text: &&String| text.len() <= MAX_FIELD;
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
