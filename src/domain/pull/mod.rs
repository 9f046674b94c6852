//! Describes repositories and pulls in a form that is the same for every forge.

pub mod comment;
pub mod event;
pub mod label;
pub mod merge_blocker;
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

/// The name of a repository on a configured forge. Forges ignore letter case in paths, so the path
/// is kept in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RepoName {
    pub forge: String,
    pub path: String,
}

impl RepoName {
    /// Returns the name, or `None` unless the path is `owner/name` or longer, in characters that
    /// are safe in a URL.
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
    /// Whether the apply branch has been rewritten, so that it lacks the cursor. Nothing is applied
    /// while this is so.
    pub rewritten: bool,
    /// The tip of the apply branch when a loss of data was noticed. It is set until the cursor has
    /// reached it.
    pub recovering_to: Option<CommitId>,
}

impl Repo {
    /// Returns the latest commit that a project may have been taken to. The apply branch has to
    /// contain it.
    pub fn latest_known(&self) -> &CommitId {
        self.recovering_to.as_ref().unwrap_or(&self.cursor)
    }

    /// Whether two readings of a repository are at the same point, with no landing and no recovery
    /// between them.
    pub fn is_as_far_as(&self, other: &Self) -> bool {
        self.cursor == other.cursor && self.recovering_to == other.recovering_to
    }

    /// Returns how many commits at the start of `history` are from before a loss of data was
    /// noticed.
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

/// Converts a number to a pull's number. Returns `None` if it is negative or does not fit an `i32`.
/// No forge counts that far, and the limit keeps it within what the database can hold.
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
    /// The branch that the head is on. It is empty where the forge does not say.
    #[serde(default)]
    pub head_branch: String,
    /// The path of the repository that the head is in. It is empty where the forge does not say.
    #[serde(default)]
    pub head_repo: String,
    /// The branch that the pull lands on. For a pull in a stack, that is the base of the whole
    /// stack.
    pub base_branch: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<Stack>,
    /// The id of the pull's head pipeline on GitLab, which statuses have to follow. A pull that
    /// comes from a list of pulls does not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<u64>,
    /// The logins of those who are asked to review it. Gitea and GitLab go on listing them once they
    /// have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reviewers: Vec<String>,
    /// The teams of the repository's owner that are asked to review it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reviewing_teams: Vec<String>,
    pub is_draft: bool,
    /// Whether the head is outside the repository, in which case the author need not be a writer.
    pub is_fork: bool,
    pub state: PullState,
}

/// A pull's place in one of GitHub's stacks. Merging the pull merges those below it too.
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

impl PullState {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Closed => "closed",
            Self::Merged(_) => "merged",
        }
    }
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

    /// Returns the branch that the pull was opened against. Only a pull whose parent is the apply
    /// branch can lock, or be applied.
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

    /// Returns the commit at which this pull landed on `branch`, if it did.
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
    /// Whether the pull had enough approvals, and no request for changes, when it was last read.
    /// This decides which next step people are shown, and whether a project that needs approval in
    /// its `plan_requirements` is planned.
    pub is_approved: bool,
    /// The logins of those whose approvals stand for its head.
    pub approvers: Vec<String>,
    /// When Planwire first saw this head.
    pub head_since: Timestamp,
}

/// What `apply` was told about merging its pull afterwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AutoMerge {
    pub is_disabled: bool,
    pub method: Option<MergeMethod>,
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
    /// All the methods, in order of preference.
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
            reviewers: Vec::new(),
            reviewing_teams: Vec::new(),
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
