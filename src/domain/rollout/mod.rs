//! A rollout takes projects to one commit, with a target for each. Most are landings: steps on the
//! apply branch.

pub mod applied;
pub mod destruction;
pub mod freeze;
pub mod gate;
pub mod history;
pub mod holder;
pub mod incident;
pub mod lock;
pub mod recovery;
pub mod schedule;
pub mod stages;
pub mod supersede;
pub mod target;

use serde::{Deserialize, Serialize};

use self::recovery::Recovered;
use self::target::Target;
use super::actor::Actor;
use super::commit::CommitId;
use super::{PullId, RolloutId, Timestamp};

#[derive(Clone, Debug)]
pub struct Rollout {
    pub id: RolloutId,
    pub cause: Trigger,
    /// A landing's changes are those between this commit and `commit`.
    pub since: CommitId,
    /// On the apply branch, or the head of the open pull that is applied.
    pub commit: CommitId,
    /// Where it is reported. `None` for a direct push, and for what is asked of the repository.
    pub pull: Option<PullId>,
    pub commit_author: String,
    /// Why its projects could not be worked out. The next landing then takes over its changes.
    pub problem: Option<String>,
    pub recovered: Option<Recovered>,
    /// Nothing of it is left to do.
    pub resolved: bool,
    /// How many times someone has taken it up again.
    pub round: i64,
    /// Who last asked for it.
    pub asked_by: Option<Actor>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// A merged pull, or a direct push.
    Landing,
    /// A pull was applied and then closed, so its projects must go back to the apply branch.
    Abandoned,
    /// Someone asked for a plan, an apply or a refresh of the apply branch.
    Branch,
    /// Someone asked for an open pull to be applied or refreshed.
    Pull,
    /// A landing has deleted projects, and someone is to decide whether to destroy what they made.
    /// Their code is that of the rollout's `since`.
    Removal,
}

impl Trigger {
    /// Returns whether the apply branch calls for it. Such a rollout is never dropped; what a
    /// person asked for can be.
    pub fn is_owed(self) -> bool {
        matches!(self, Self::Landing | Self::Abandoned)
    }
}

impl Rollout {
    /// Returns how it stands: `applying`, `applied`, `waiting`, `held`, `failed` or `stopped`.
    pub fn state(&self, targets: &[Target]) -> &'static str {
        let has = |words: &[&str]| targets.iter().any(|it| words.contains(&it.state.word()));
        match () {
            () if self.problem.is_some() || has(&["failed", "unknown"]) => "failed",
            () if has(&["held"]) => "held",
            () if has(&["queued", "running"]) => "applying",
            () if has(&["waiting", "deferred"]) => "waiting",
            () if has(&["dropped"]) => "stopped",
            () => "applied",
        }
    }

    pub fn new(
        id: RolloutId,
        cause: Trigger,
        commit: CommitId,
        pull: Option<PullId>,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            cause,
            since: commit.clone(),
            commit,
            pull,
            commit_author: String::new(),
            problem: None,
            recovered: None,
            resolved: false,
            round: 0,
            asked_by: None,
            created_at: now,
        }
    }
}
