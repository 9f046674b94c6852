//! What a webhook tells Planwire. It is only a hint to go and look: events come late, twice, or out of order.

use serde::{Deserialize, Serialize};

use super::pull::RepoName;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    PullChanged { repo: RepoName, number: u64 },
    Pushed { repo: RepoName, branch: String },
}

impl Event {
    pub fn repo(&self) -> &RepoName {
        match self {
            Self::PullChanged { repo, .. } | Self::Pushed { repo, .. } => repo,
        }
    }
}
