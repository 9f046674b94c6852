//! The views of the console's pages.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Graph, HomeLock};
use crate::domain::rights::Logins;
use crate::domain::rollout::target::Target;
use crate::render::json::{self, Page};

const PROJECTS_SHOWN: usize = 8;

/// What every page has around its content.
#[derive(Serialize)]
pub struct Console<T> {
    /// The server's `public_url`.
    pub base: String,
    pub logins: Logins,
    /// Whether a repository may be missing, as its forge gave no answer.
    pub is_partial: bool,
    /// Every repository that the reader can see.
    pub choices: Vec<RepoChoice>,
    /// The page's filters as they were given, with an empty text for those that were not.
    pub given: BTreeMap<&'static str, String>,
    /// Those that were given, as a query that is escaped for an attribute, for the link to the next page.
    pub filters: String,
    #[serde(flatten)]
    pub content: T,
}

#[derive(Serialize)]
pub struct RepoChoice {
    /// As in `github:acme/infra`.
    pub value: String,
    #[serde(flatten)]
    pub repository: json::Repository,
    pub is_chosen: bool,
}

#[derive(Serialize)]
pub struct Estate {
    pub repos: Vec<EstateRepo>,
    pub graph: Option<Graph>,
    /// How many projects match, on all pages.
    pub total: usize,
    pub projects: Page<json::Project>,
}

#[derive(Serialize)]
pub struct EstateRepo {
    #[serde(flatten)]
    pub repository: json::Repository,
    pub count: usize,
    /// False until its projects have first been worked out.
    pub is_listed: bool,
    /// Why those of its latest commit cannot be.
    pub error: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Attention {
    pub incidents: Vec<json::Incident>,
    /// The applies that wait for a person, and have no incident.
    pub holds: Vec<UnfinishedRun>,
    pub locks: Vec<HomeLock>,
    /// The places in the queues for locks.
    pub waiters: Vec<HomeLock>,
    /// The other applies that have not ended.
    pub queued: Vec<UnfinishedRun>,
    /// How many items are left out of the lists.
    pub more: usize,
}

#[derive(Serialize)]
pub struct UnfinishedRun {
    run: json::Run,
    /// The first projects that it has not got through, with those in trouble first.
    projects: Vec<json::RunProject>,
    more_projects: usize,
}

#[derive(Serialize)]
pub struct Applies {
    pub applies: Page<json::Apply>,
    /// The filter that cannot be read, if there is one.
    pub mistake: Option<&'static str>,
}

#[derive(Serialize)]
pub struct SignIn {
    pub base: String,
    pub forges: Vec<String>,
    /// The path to go on to afterwards.
    pub next: String,
    pub problem: Option<SignInProblem>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SignInProblem {
    /// It was begun too long ago, or in another browser.
    Expired,
    Declined,
    Fault,
}

impl UnfinishedRun {
    pub fn of(run: json::Run, targets: &[Target]) -> Self {
        let mut left = Vec::from_iter(targets.iter().filter(|target| !target.is_over()));
        left.sort_by_key(|target| !target.state.is_troubled());
        Self {
            run,
            projects: left
                .iter()
                .take(PROJECTS_SHOWN)
                .map(|it| (*it).into())
                .collect(),
            more_projects: left.len().saturating_sub(PROJECTS_SHOWN),
        }
    }
}
