//! What a webhook tells Planwire. An event is only a hint to go and look, as events come late,
//! twice, or out of order.

use serde::{Deserialize, Serialize};

use super::RepoName;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    PullChanged {
        repo: RepoName,
        number: u64,
    },
    /// A review was given or changed. It can change what is approved, and counts as a comment too.
    Reviewed {
        repo: RepoName,
        number: u64,
    },
    Commented {
        repo: RepoName,
        number: u64,
    },
    Pushed {
        repo: RepoName,
        branch: String,
    },
    /// A merge queue has made or dropped a group.
    QueueChanged {
        repo: RepoName,
    },
}

impl Event {
    pub fn repo(&self) -> &RepoName {
        match self {
            Self::PullChanged { repo, .. }
            | Self::Reviewed { repo, .. }
            | Self::Commented { repo, .. }
            | Self::Pushed { repo, .. }
            | Self::QueueChanged { repo } => repo,
        }
    }
}
