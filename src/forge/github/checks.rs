//! Reads the check runs of a commit. Each run of a GitHub Actions workflow has a check suite of its
//! own, and GitHub goes on listing the old ones.

use serde::Deserialize;

use crate::domain::commit::CommitId;
use crate::domain::pull::RepoName;
use crate::domain::pull::merge_blocker::Check;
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
    conclusion: Option<String>,
    /// The path of the workflow's file. It can start with a repository, and end in `@` and a
    /// reference.
    path: String,
    workflow_url: String,
}

/// Lists the commit's check runs, or only those called `name`. One that a later run of the same
/// workflow has superseded is left out.
pub async fn latest(
    api: &Api,
    repo: &RepoName,
    commit: &CommitId,
    name: Option<&str>,
) -> RemoteResult<Vec<Check>> {
    let query = name
        .map(|name| format!("?check_name={}", encoded(name)))
        .unwrap_or_default();
    let call = Call::get(format!(
        "/repos/{}/commits/{commit}/check-runs{query}",
        repo.path
    ))
    .polled();
    let runs = api
        .listing(call, |reply| reply.list_in::<CheckRun>("check_runs"))
        .await?
        .items;
    let has_namesake =
        |run: &CheckRun| runs.iter().filter(|other| other.name == run.name).count() > 1;
    let workflows = match runs
        .iter()
        .any(|run| !run.has_passed() && has_namesake(run))
    {
        true => visible_workflow_runs(api, repo, commit).await?,
        false => Vec::new(),
    };
    let current = runs
        .iter()
        .filter(|run| !runs.iter().any(|other| other.supersedes(run, &workflows)));
    Ok(current
        .map(|run| Check {
            name: run.name.clone(),
            has_passed: run.has_passed(),
        })
        .collect())
}

/// Returns the paths in `required`, the workflows that rulesets require, whose latest run has not
/// passed.
pub async fn unpassed_workflows(
    api: &Api,
    repo: &RepoName,
    commit: &CommitId,
    required: &[&str],
) -> RemoteResult<Vec<String>> {
    if required.is_empty() {
        return Ok(Vec::new());
    }
    let mut runs = workflow_runs(api, repo, commit).await?;
    // The pull can bring a workflow of the same name, but only a ruleset starts one of these.
    runs.retain(|run| run.workflow_url.contains("/actions/required_workflows/"));
    runs.sort_by_key(|run| (run.workflow_id, std::cmp::Reverse(run.id)));
    runs.dedup_by_key(|run| run.workflow_id);
    let has_passed = |path: &str| {
        let mut own = runs.iter().filter(|run| {
            run.path
                .split('@')
                .next()
                .is_some_and(|file| file.ends_with(path))
        });
        own.clone().count() >= required.iter().filter(|other| **other == path).count()
            && own.all(|run| run.conclusion.as_deref() == Some("success"))
    };
    Ok(required
        .iter()
        .filter(|path| !has_passed(path))
        .map(|path| (*path).to_owned())
        .collect())
}

/// Lists the commit's workflow runs, or none if Planwire may not read them. In that case no check
/// counts as superseded.
async fn visible_workflow_runs(
    api: &Api,
    repo: &RepoName,
    commit: &CommitId,
) -> RemoteResult<Vec<WorkflowRun>> {
    match workflow_runs(api, repo, commit).await {
        Err(error @ (RemoteError::Denied(_) | RemoteError::NotFound(_))) => {
            tracing::warn!(%error, "cannot tell whether a failed check has been run again");
            Ok(Vec::new())
        }
        runs => runs,
    }
}

async fn workflow_runs(
    api: &Api,
    repo: &RepoName,
    commit: &CommitId,
) -> RemoteResult<Vec<WorkflowRun>> {
    let call = Call::get(format!(
        "/repos/{}/actions/runs?head_sha={commit}",
        repo.path
    ))
    .polled();
    Ok(api
        .listing(call, |reply| reply.list_in("workflow_runs"))
        .await?
        .items)
}

impl CheckRun {
    fn has_passed(&self) -> bool {
        matches!(
            self.conclusion.as_deref(),
            Some("success" | "neutral" | "skipped")
        )
    }

    /// Whether this is the same check as `other`, from a later run of the same workflow for the
    /// same event. Two workflows can each have a job of one name, and then both count.
    fn supersedes(&self, other: &Self, workflows: &[WorkflowRun]) -> bool {
        let workflow_of = |run: &Self| {
            let suite = run.check_suite.as_ref()?.id;
            workflows
                .iter()
                .find(|workflow| workflow.check_suite_id == Some(suite))
        };
        let Some((own, others)) = workflow_of(self).zip(workflow_of(other)) else {
            return false;
        };
        self.name == other.name
            && (own.workflow_id, &own.event) == (others.workflow_id, &others.event)
            && own.id > others.id
    }
}
