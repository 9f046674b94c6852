//! Repositories and pulls, the same on every forge.

pub mod approval;
pub mod comment;
pub mod event;
pub mod label;
pub mod merge_queue;
pub mod polling;
pub mod reuse;
pub mod review;
pub mod run;
pub mod run_context;

use std::fmt;

use serde::{Deserialize, Serialize};

use super::commit::{Commit, CommitId};
use super::rights::is_login;
use super::{PullId, RepoId, Timestamp};

/// A repository on a configured forge. Forges ignore letter case in paths, so the path is kept in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RepoName {
    pub forge: String,
    pub path: String,
}

impl RepoName {
    /// `None` unless the path is `owner/name` or longer, in characters that are safe in a URL.
    pub fn new(forge: &str, path: &str) -> Option<Self> {
        (path.contains('/') && path.split('/').all(is_login)).then(|| Self {
            forge: forge.to_owned(),
            path: path.to_ascii_lowercase(),
        })
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.forge, self.path)
    }
}

/// A repository that Planwire follows.
#[derive(Clone, Debug)]
pub struct Repo {
    pub id: RepoId,
    pub name: RepoName,
    pub apply_branch: String,
    /// The last commit of the apply branch that has been turned into a landing.
    pub cursor: CommitId,
    /// The apply branch no longer contains the cursor, so nothing is applied.
    pub rewritten: bool,
    /// After a loss of data: the tip at that time, until the cursor has reached it.
    pub recovering_to: Option<CommitId>,
}

impl Repo {
    /// The latest commit that a project may have been taken to. The apply branch has to contain it.
    pub fn latest_known(&self) -> &CommitId {
        self.recovering_to.as_ref().unwrap_or(&self.cursor)
    }

    /// Whether no landing and no recovery has come between the two.
    pub fn is_as_far_as(&self, other: &Self) -> bool {
        self.cursor == other.cursor && self.recovering_to == other.recovering_to
    }

    /// How many commits at the start of `history` are from before a loss of data was noticed.
    pub fn to_recover(&self, history: &[Commit]) -> usize {
        let through = |tip: &CommitId| {
            history
                .iter()
                .position(|commit| commit.id == *tip)
                .map_or(history.len(), |at| at + 1)
        };
        self.recovering_to.as_ref().map_or(0, through)
    }

    pub fn branch_reference(&self) -> String {
        format!("refs/heads/{}", self.apply_branch)
    }
}

/// `None` beyond what any forge counts to, and the database could hold.
pub fn pull_number(number: impl TryInto<i32>) -> Option<u64> {
    number.try_into().ok()?.try_into().ok()
}

/// What the forge says of a pull.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub title: String,
    pub url: String,
    pub author: String,
    pub head: CommitId,
    /// These two only go into the variables of workflows and hooks, and are empty where the forge does not say.
    #[serde(default)]
    pub head_branch: String,
    #[serde(default)]
    pub head_repo: String,
    /// Where it lands. For a pull in a stack, that is the base of the whole stack.
    pub base_branch: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<Stack>,
    /// The id of its head pipeline on GitLab, which statuses have to follow. Lists of pulls do not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<u64>,
    pub is_draft: bool,
    /// Its head is not a branch of the repository, so its author need not be a writer.
    pub is_fork: bool,
    pub state: PullState,
}

/// A pull's place in one of GitHub's stacks. Merging it merges the pulls below it too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub number: u64,
    /// The branch of the pull below, unless this one is at the bottom.
    pub branch_below: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    Open,
    Closed,
    Merged(Merge),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merge {
    /// The commit that the base branch moved to.
    pub commit: Option<CommitId>,
    pub at: Timestamp,
    pub by: Option<String>,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == PullState::Open
    }

    pub fn merge(&self) -> Option<&Merge> {
        match &self.state {
            PullState::Merged(merge) => Some(merge),
            PullState::Open | PullState::Closed => None,
        }
    }

    /// The branch that it was opened against. Only a pull whose parent is the apply branch can lock, or be applied.
    pub fn parent_branch(&self) -> &str {
        self.stack
            .as_ref()
            .and_then(|stack| stack.branch_below.as_deref())
            .unwrap_or(&self.base_branch)
    }

    pub fn shares_stack_with(&self, other: &Self) -> bool {
        self.stack
            .as_ref()
            .zip(other.stack.as_ref())
            .is_some_and(|(own, other)| own.number == other.number)
    }

    /// The commit at which this pull landed on `branch`, if it did.
    pub fn landed_at(&self, branch: &str) -> Option<&CommitId> {
        self.merge()
            .filter(|_| self.base_branch == branch)?
            .commit
            .as_ref()
    }
}

/// A pull as it was last read, with what Planwire keeps about it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrackedPull {
    pub id: PullId,
    pub pull: Pull,
    /// When the latest valid approval of the head was given.
    pub approved_at: Option<Timestamp>,
    /// It had enough approvals, and no objection. That only decides which next step people are shown.
    pub is_approved: bool,
    /// When Planwire first saw this head.
    pub head_since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

impl MergeMethod {
    /// In the order of preference.
    pub const ALL: [Self; 3] = [Self::Merge, Self::Squash, Self::Rebase];
}

impl std::fmt::Display for MergeMethod {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
impl Pull {
    pub fn opened(number: u64) -> Self {
        Self {
            number,
            title: "Add a queue".to_owned(),
            url: format!("https://forge.example/acme/infra/pull/{number}"),
            author: "author".to_owned(),
            head: CommitId::numbered(1),
            head_branch: "queue".to_owned(),
            head_repo: "acme/infra".to_owned(),
            base_branch: "main".to_owned(),
            stack: None,
            pipeline: None,
            is_draft: false,
            is_fork: false,
            state: PullState::Open,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_path_cannot_leave_its_place_in_a_url() {
        assert_eq!(
            RepoName::new("f", "Acme/Infra.v2").unwrap().path,
            "acme/infra.v2"
        );
        for path in [
            "acme",
            "acme/../admin",
            "acme/infra?x=1",
            "/infra",
            "acme/in fra",
            "acme/*",
        ] {
            assert_eq!(RepoName::new("f", path), None, "{path}");
        }
    }
}
