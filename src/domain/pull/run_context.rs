//! Tells hooks and the steps of workflows about a run, in variables with the names that Atlantis
//! uses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{RepoName, TrackedPull};
use crate::domain::commit::CommitId;

/// Why a plan is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The plan is only to be shown. It gets `plan_env`, takes no state lock, may use mocks, and
    /// its file is deleted at once.
    Speculative,
    /// The plan is to be applied if the gate allows. It gets `apply_env`. It takes the state lock too,
    /// unless it has only a plan's OIDC token.
    ForApply,
}

/// The facts about a run that hooks and the steps of workflows are given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunContext {
    pub repo: RepoName,
    /// The branch that the code is on, or is to be merged into.
    pub branch: String,
    pub commit: CommitId,
    pub pull: Option<TrackedPull>,
    /// The person who asked for the run. If there is none, the pull's author stands in.
    pub asker: Option<String>,
    pub args: Vec<String>,
    pub purpose: Purpose,
}

impl RunContext {
    pub fn of(repo: &RepoName, branch: &str, commit: &CommitId, pull: Option<TrackedPull>) -> Self {
        let repo = repo.clone();
        let branch = branch.to_owned();
        let commit = commit.clone();
        Self {
            repo,
            branch,
            commit,
            pull,
            asker: None,
            args: Vec::new(),
            purpose: Purpose::Speculative,
        }
    }

    /// Returns the environment variables for hooks and the steps of workflows. After a merge they
    /// still describe the pull, so that a plan which uses them matches the reviewed one.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let pull = self.pull.as_ref().map(|tracked| &tracked.pull);
        let (base_owner, base_name) = self.repo.path.rsplit_once('/').unwrap_or_default();
        let (head_owner, head_name) = match pull.filter(|pull| pull.is_fork) {
            Some(pull) => pull.head_repo.rsplit_once('/').unwrap_or_default(),
            None => (base_owner, base_name),
        };
        let author = pull.map_or("", |pull| &pull.author);
        let is_approved = self
            .pull
            .as_ref()
            .is_some_and(|tracked| tracked.approved_at.is_some());
        let escaped = |arg: &String| arg.chars().flat_map(|c| ['\\', c]).collect::<String>();
        let all = [
            ("BASE_REPO_OWNER", base_owner),
            ("BASE_REPO_NAME", base_name),
            ("BASE_BRANCH_NAME", &self.branch),
            ("HEAD_REPO_OWNER", head_owner),
            ("HEAD_REPO_NAME", head_name),
            (
                "HEAD_BRANCH_NAME",
                pull.map_or(&self.branch, |pull| &pull.head_branch),
            ),
            (
                "HEAD_COMMIT",
                pull.map_or(&self.commit, |pull| &pull.head).as_str(),
            ),
            ("PULL_NUM", &pull.map_or(0, |pull| pull.number).to_string()),
            ("PULL_URL", pull.map_or("", |pull| &pull.url)),
            ("PULL_AUTHOR", author),
            ("USER_NAME", self.asker.as_deref().unwrap_or(author)),
            (
                "COMMENT_ARGS",
                &self.args.iter().map(escaped).collect::<Vec<_>>().join(","),
            ),
            ("ATLANTIS_PR_APPROVED", &is_approved.to_string()),
            // Nothing is applied unless the forge has merged it, or would. For a speculative plan,
            // the forge is not asked.
            (
                "ATLANTIS_PR_MERGEABLE",
                &(self.purpose == Purpose::ForApply).to_string(),
            ),
        ];
        all.into_iter()
            .map(|(name, value)| (name.to_owned(), value.replace('\0', "")))
            .collect()
    }
}
