//! The check runs of a commit. Each run of a workflow has a suite of its own, and GitHub goes on listing the old ones.

use serde::Deserialize;

use crate::domain::approval::Check;
use crate::domain::commit::CommitId;
use crate::domain::pull::RepoName;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::api::{Api, Call, encoded};

#[derive(Deserialize)]
struct CheckRun {
    name: String,
    conclusion: Option<String>,
    check_suite: Option<Suite>,
}

#[derive(Deserialize)]
struct Suite {
    id: u64,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    workflow_id: u64,
    event: String,
    check_suite_id: Option<u64>,
}

/// All of them, or those of one name, without any that a later run of the same workflow has superseded.
pub async fn latest(api: &Api, repo: &RepoName, commit: &CommitId, name: Option<&str>) -> RemoteResult<Vec<Check>> {
    let query = name.map(|name| format!("?check_name={}", encoded(name))).unwrap_or_default();
    let call = Call::get(format!("/repos/{}/commits/{commit}/check-runs{query}", repo.path)).polled();
    let runs = api.listing(call, |reply| reply.list_in::<CheckRun>("check_runs")).await?.items;
    let has_namesake = |run: &CheckRun| runs.iter().filter(|other| other.name == run.name).count() > 1;
    let workflows = match runs.iter().any(|run| !run.has_passed() && has_namesake(run)) {
        true => workflow_runs(api, repo, commit).await?,
        false => Vec::new(),
    };
    let current = runs.iter().filter(|run| !runs.iter().any(|other| other.supersedes(run, &workflows)));
    Ok(current.map(|run| Check { name: run.name.clone(), has_passed: run.has_passed() }).collect())
}

/// Without the right to read them, no check counts as superseded.
async fn workflow_runs(api: &Api, repo: &RepoName, commit: &CommitId) -> RemoteResult<Vec<WorkflowRun>> {
    let call = Call::get(format!("/repos/{}/actions/runs?head_sha={commit}", repo.path)).polled();
    match api.listing(call, |reply| reply.list_in("workflow_runs")).await {
        Err(error @ (RemoteError::Denied(_) | RemoteError::NotFound(_))) => {
            tracing::warn!(%error, "cannot tell whether a failed check has been run again");
            Ok(Vec::new())
        }
        listing => Ok(listing?.items),
    }
}

impl CheckRun {
    fn has_passed(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("success" | "neutral" | "skipped"))
    }

    /// Two workflows can each have a job of one name, and then both count.
    fn supersedes(&self, other: &Self, workflows: &[WorkflowRun]) -> bool {
        let workflow_of = |run: &Self| {
            let suite = run.check_suite.as_ref()?.id;
            workflows.iter().find(|workflow| workflow.check_suite_id == Some(suite))
        };
        let Some((own, others)) = workflow_of(self).zip(workflow_of(other)) else { return false };
        self.name == other.name
            && (own.workflow_id, &own.event) == (others.workflow_id, &others.event)
            && own.id > others.id
    }
}
