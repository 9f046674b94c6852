//! A pull.

use serde::Serialize;
use utoipa::ToSchema;

use super::Repository;
use crate::domain::RunId;
use crate::domain::pull::{self, RepoName, TrackedPull};

#[derive(Clone, Serialize, ToSchema)]
pub struct PullLink {
    pub number: u64,
    pub title: String,
    pub url: String,
    author: String,
}

/// A pull request or a merge request, as Planwire last read it.
#[derive(Serialize, ToSchema)]
pub struct Pull {
    #[serde(flatten)]
    repository: Repository,
    #[serde(flatten)]
    link: PullLink,
    /// `open`, `closed` or `merged`.
    state: &'static str,
    is_draft: bool,
    head: String,
    base_branch: String,
    /// Those whose approvals stand for its head.
    approvers: Vec<String>,
    /// The id of the run that plans its head.
    run: Option<String>,
}

impl From<&pull::Pull> for PullLink {
    fn from(pull: &pull::Pull) -> Self {
        Self {
            number: pull.number,
            title: pull.title.clone(),
            url: pull.url.clone(),
            author: pull.author.clone(),
        }
    }
}

impl Pull {
    pub fn of(repo: &RepoName, tracked: &TrackedPull, run: Option<&RunId>) -> Self {
        let pull = &tracked.pull;
        Self {
            repository: repo.into(),
            link: pull.into(),
            state: pull.state.word(),
            is_draft: pull.is_draft,
            head: pull.head.to_string(),
            base_branch: pull.base_branch.clone(),
            approvers: tracked.approvers.clone(),
            run: run.map(ToString::to_string),
        }
    }
}
