//! The lanes of the outbox. The messages of one lane are delivered one at a time, in order.

use std::fmt::Display;

use crate::domain::commit::CommitId;
use crate::domain::{PullId, RepoId};

const SLACK: &str = "slack:";
const NOTIFY: &str = "notify:";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lane {
    /// Its name in the database and in the job that delivers it.
    pub name: String,
    /// The id of the pull, rollout, incident or repository that its messages are about. They are
    /// deleted with that.
    pub owner: String,
}

impl Lane {
    /// Returns the lane of a Slack thread, or of a repository's own messages in its channel.
    pub fn slack(owner: &impl Display) -> Self {
        Self::slack_aside(owner, "")
    }

    /// Returns a further lane in Slack, so that a channel which refuses its messages holds up
    /// nothing else.
    pub fn slack_aside(owner: &impl Display, suffix: &str) -> Self {
        Self {
            name: format!("{SLACK}{owner}{suffix}"),
            owner: owner.to_string(),
        }
    }

    pub fn comments(pull: &PullId) -> Self {
        Self {
            name: format!("forge:{pull}"),
            owner: pull.to_string(),
        }
    }

    /// Returns the lane of a pull's label. Its one message has the lane's name as its key.
    pub fn label(pull: &PullId) -> Self {
        Self {
            name: format!("label:{pull}"),
            owner: pull.to_string(),
        }
    }

    /// Returns the lane of a commit status. Its one message has the lane's name as its key.
    pub fn status(repo: &RepoId, commit: &CommitId, context: &str) -> Self {
        Self {
            name: format!("status:{repo}:{commit}:{context}"),
            owner: repo.to_string(),
        }
    }

    /// Returns the lane of a repository's events for one `[[notify]]`. Its messages have various
    /// owners.
    pub fn events(repo: &RepoId, endpoint: &str, owner: &impl Display) -> Self {
        Self {
            name: format!("{NOTIFY}{repo}:{endpoint}"),
            owner: owner.to_string(),
        }
    }

    /// Returns the id of the `[[notify]]` that a lane is for, if it is for one.
    pub fn endpoint_of(name: &str) -> Option<&str> {
        Some(name.strip_prefix(NOTIFY)?.split_once(':')?.1)
    }

    pub fn is_for_slack(name: &str) -> bool {
        name.starts_with(SLACK)
    }
}
