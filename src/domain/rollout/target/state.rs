//! How far a target has got, and why it has failed or was stopped.

use serde::{Deserialize, Serialize};

use crate::domain::commit::CommitId;
use crate::domain::plan::Totals;
use crate::domain::plan::repair::StateLock;
use crate::domain::rollout::gate::Hold;
use crate::domain::rollout::holder::Holder;

/// Why a target was given up before its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Stop {
    Cancelled {
        login: String,
    },
    /// It was at rest, and something newer has taken its place. This is no news.
    Replaced,
    /// A merge changed the project while it waited.
    Overtaken,
    /// The pull has a new head or base, or is no longer open.
    PullChanged,
    Unlocked,
    /// A project that it depends on, or one of an earlier stage, was not applied.
    Upstream,
    /// When its turn came, the asker no longer had the right.
    Rights {
        login: String,
    },
    /// When its turn came, the pull was no longer approved, or could no longer be merged.
    NotReady,
    /// It was found waiting in a backup, and may have been carried out since.
    Restored,
    /// A person chose to keep what a deleted project had made.
    Kept {
        login: String,
    },
    /// Another project has a deleted project's state or some of its objects, or it is back itself.
    TakenOver {
        project: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "state", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TargetState {
    /// Its turn will come without anyone's help.
    Queued,
    /// Behind a project that needs a person.
    Waiting {
        blocker: String,
    },
    Locked(Holder),
    /// Its plan is the reviewed one, and its stage waits for a person.
    Unpromoted {
        stage: String,
        totals: Totals,
        /// The first addresses that its plan destroys or replaces.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        destroyed: Vec<String>,
    },
    /// It was waiting when a later landing changed the project again, so it is left to that one.
    Deferred,
    Running,
    Applied {
        totals: Totals,
    },
    /// Its plan was clean.
    Unchanged,
    /// Its directory is gone. Nothing was destroyed.
    Removed,
    /// A later landing has dealt with the project.
    Superseded {
        by: CommitId,
        /// It did so by deleting the directory, which leaves behind whatever had been made.
        orphaned: bool,
    },
    /// A person has dealt with the project by hand.
    Resolved {
        login: String,
        reason: String,
    },
    /// It was only asked for, and is no longer wanted.
    Dropped {
        stop: Stop,
    },
    Held(Hold),
    Failed(Failure),
    /// The engine was started and never reported back.
    Unknown {
        folder: String,
        /// The name of the server or runner that started it, while that is silent. The engine may
        /// still be running there.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_on_runner: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub stage: FailureKind,
    pub error: String,
    /// Addresses that the apply finished before it failed.
    pub completed: Vec<String>,
    /// Addresses that it destroyed in order to replace them, and did not finish making again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreplaced: Vec<String>,
    /// The id of a state lock that stood in the way.
    pub lock_id: Option<String>,
    /// A file with state that the engine could not write to the backend.
    pub unsaved_state: Option<String>,
    /// Set if it was stopped, rather than broke.
    #[serde(default)]
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Plan,
    /// The state would have been thrown away with the checkout.
    Refused,
    /// The plan has mock values in it.
    Mocked,
    /// Its workflow would not have applied the plan file.
    Unchecked,
    Apply,
    /// Only a pull that was closed had the project, so the apply branch cannot take it back.
    Orphaned,
    /// The plan failed for a passing cause, and was made again.
    Transient,
    /// The lock that was to be freed may be that of another project's engine.
    StateInUse,
    /// A project that remains still reads the outputs of the one that was to be destroyed. The
    /// error is its name.
    StillRead,
    /// A merge that is not applied yet may import what was to be destroyed. The error is the name of
    /// its project.
    MayBeImported,
}

impl Failure {
    pub fn new(stage: FailureKind, error: String) -> Self {
        let lock_id = StateLock::in_error(&error).map(|lock| lock.id);
        Self {
            stage,
            error,
            completed: Vec::new(),
            unreplaced: Vec::new(),
            lock_id,
            unsaved_state: None,
            stop: None,
        }
    }
}

impl TargetState {
    /// Returns its name in logs and templates.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Locked(_) | Self::Unpromoted { .. } => "waiting",
            other => other.into(),
        }
    }

    /// Returns whether nothing of it is left to do.
    pub fn is_resolved(&self) -> bool {
        self.is_success() || matches!(self, Self::Superseded { .. } | Self::Dropped { .. })
    }

    /// Returns whether the project is as the target's commit would have it.
    pub fn is_success(&self) -> bool {
        self.has_run_through() || matches!(self, Self::Resolved { .. })
    }

    /// Returns whether it is a success by Planwire's own doing.
    pub fn has_run_through(&self) -> bool {
        matches!(self, Self::Applied { .. } | Self::Unchanged | Self::Removed)
    }

    /// Returns the lock that it waits for.
    pub fn lock(&self) -> Option<&Holder> {
        if let Self::Locked(holder) = self {
            Some(holder)
        } else {
            None
        }
    }

    /// Returns the lock on the project's state that it has failed on.
    pub fn state_lock(&self) -> Option<StateLock> {
        match self {
            Self::Failed(failure) => StateLock::in_error(&failure.error),
            _ => None,
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.is_pending() || *self == Self::Running
    }

    pub fn may_be_running(&self) -> bool {
        matches!(
            self,
            Self::Running
                | Self::Unknown {
                    server: Some(_),
                    ..
                }
        )
    }

    pub fn may_have_changed_project(&self) -> bool {
        matches!(
            self,
            Self::Applied { .. }
                | Self::Resolved { .. }
                | Self::Unknown { .. }
                | Self::Failed(Failure {
                    stage: FailureKind::Apply,
                    ..
                })
        )
    }

    /// Returns whether it will start once its way is clear.
    pub fn is_pending(&self) -> bool {
        matches!(
            self,
            Self::Queued | Self::Waiting { .. } | Self::Locked(_) | Self::Unpromoted { .. }
        )
    }

    pub fn is_unpromoted(&self) -> bool {
        matches!(self, Self::Unpromoted { .. })
    }

    /// Returns whether it waits for a person, as everyone knew that it would. That is an incident
    /// only once it is overdue.
    pub fn is_expected_wait(&self) -> bool {
        matches!(
            self,
            Self::Locked(_)
                | Self::Unpromoted { .. }
                | Self::Held(Hold {
                    is_expected: true,
                    ..
                })
        )
    }

    pub fn is_unexpected_trouble(&self) -> bool {
        self.is_troubled() && !self.is_expected_wait()
    }

    /// Returns whether the apply branch and the infrastructure disagree, and Planwire will not try
    /// again by itself.
    pub fn is_troubled(&self) -> bool {
        matches!(self, Self::Held(_) | Self::Failed(_) | Self::Unknown { .. })
    }

    /// Returns whether the state may lack objects that exist, so that no plan of the project can be
    /// trusted.
    pub fn pauses_project(&self) -> bool {
        matches!(
            self,
            Self::Unknown { .. }
                | Self::Failed(Failure {
                    unsaved_state: Some(_),
                    ..
                })
        )
    }

    pub fn is_in_progress(&self) -> bool {
        matches!(self, Self::Queued | Self::Deferred | Self::Running)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_lock_is_picked_out_of_the_error() {
        let error = "Error: Error acquiring the state lock\n\nLock Info:\n  ID:        9db590f1\n  Path:      x";
        assert_eq!(
            Failure::new(FailureKind::Plan, error.to_owned())
                .lock_id
                .as_deref(),
            Some("9db590f1")
        );
        assert_eq!(
            Failure::new(FailureKind::Plan, "Error: no such\nID: 4".to_owned()).lock_id,
            None
        );
    }
}
