//! Commit statuses, as a forge has them.

use serde::{Deserialize, Serialize};

use super::commit::CommitId;

pub const DEFAULT_STATUS_PREFIX: &str = "planwire";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub commit: CommitId,
    pub context: String,
    pub state: StatusState,
    pub description: String,
    pub url: Option<String>,
    /// The run's page, which takes the place of `url` unless the repository is public.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_url: Option<String>,
    /// The pulls whose head it is on, or else the branch. GitLab needs these to find the pipelines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pulls: Vec<u64>,
    /// Their head pipelines. They are here so that the status is sent again when one of them
    /// changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pipelines: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

/// What a repository's statuses are called.
pub struct StatusNames {
    pub plan: String,
    pub apply: String,
    pub policy: String,
}

impl StatusNames {
    /// Makes the names from a prefix. Under any other than Planwire's, they stand in for those of
    /// Atlantis.
    pub fn with_prefix(prefix: &str) -> Self {
        let policy = if prefix == DEFAULT_STATUS_PREFIX {
            "policy"
        } else {
            "policy_check"
        };
        let [plan, apply, policy] =
            ["plan", "apply", policy].map(|name| format!("{prefix}/{name}"));
        Self {
            plan,
            apply,
            policy,
        }
    }

    pub fn all(&self) -> [&str; 3] {
        [&self.plan, &self.apply, &self.policy]
    }

    /// Returns whether a status is one of these, and so is no obstacle to an apply.
    ///
    /// Planwire judges plans itself, and the apply's status cannot pass before the apply that it
    /// would block.
    pub fn include(&self, name: &str) -> bool {
        self.all().iter().any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// The state of a commit status. The variants go from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatusState {
    Failure,
    Error,
    Pending,
    Success,
}
