//! A target is one project of a rollout, and how far it has got.

use serde::{Deserialize, Serialize};

use super::Trigger;
use super::gate::{Hold, HoldReason};
use super::holder::{Holder, LockKind};
use crate::domain::actor::Actor;
use crate::domain::commit::CommitId;
use crate::domain::plan::Totals;
use crate::domain::plan::engine_args::may_destroy;
use crate::domain::plan::operation::Operation;
use crate::domain::plan::repair::{Repair, StateLock};
use crate::domain::project::Project;
use crate::domain::{PlanId, ProjectId, PullId, RolloutId, TargetId, Timestamp};

#[derive(Clone, Debug)]
pub struct Target {
    pub id: TargetId,
    pub rollout: RolloutId,
    /// Counts the rollouts of a repository, from 1.
    pub rollout_number: i64,
    pub cause: Trigger,
    pub pull: Option<PullId>,
    pub project_id: ProjectId,
    pub project: Project,
    /// The plan that was approved, merged or confirmed.
    pub reviewed_plan: Option<PlanId>,
    /// The plan made for the apply, once there is one.
    pub fresh_plan: Option<PlanId>,
    /// The reviewed plan was clean, so nobody is waiting for this one.
    pub expected_clean: bool,
    /// The rollout did not change it. It is here because outputs that it may read have changed.
    pub is_dependent: bool,
    /// Data was lost, so its landing may have been applied already.
    pub is_in_doubt: bool,
    /// `None` while it runs on a merge's own authority.
    pub order: Option<ApplyRequest>,
    /// Why it is to stop, if that was decided while it was running.
    pub stop: Option<Stop>,
    pub state: TargetState,
    /// The last failure that it has come out of, or else its first hold.
    pub earlier_trouble: Option<TargetState>,
}

/// A try at a target that ended failed, held or unknown.
pub struct PastTrouble {
    pub target: TargetId,
    pub state: TargetState,
    /// Who had asked for that try, if it was not a merge.
    pub order: Option<ApplyRequest>,
    pub at: Timestamp,
}

/// What a person asked of a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplyRequest {
    pub intent: Intent,
    pub by: Actor,
    #[serde(rename = "args")]
    pub operation: Operation,
    /// It takes up an apply that was left half done, so it cannot be dropped as other requests can.
    pub is_owed: bool,
    /// Its stage has been given the word to go ahead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_promoted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remaining: Option<Remaining>,
    /// It was swept in with a whole stage or the remaining layers, so even its asker's own lock
    /// stops it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_indirect: bool,
    /// Who gave the arguments that can make it destroy something, if that is not `by`. They may be
    /// an upstream's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<String>,
}

/// Where a target stands in a request to apply the remaining layers, whose plans need no review if
/// they only create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remaining {
    /// They are the ones after it.
    Follow,
    /// It is among them.
    Includes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// Plan, and hold whatever is found.
    Plan,
    /// Apply what the reviewed plan covers.
    Apply,
    /// Applies a plan that was held, whose reason for being held is thereby answered.
    Confirm,
}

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

impl ApplyRequest {
    pub fn new(intent: Intent, by: &Actor, operation: Operation) -> Self {
        Self {
            intent,
            by: by.clone(),
            operation,
            is_owed: false,
            is_promoted: false,
            remaining: None,
            is_indirect: false,
            caused_by: None,
        }
    }

    /// Returns who asked for a `-destroy`, a `-replace`, a `-var` or a repair.
    pub fn causer(&self) -> Option<String> {
        let may_cause_loss = may_destroy(self.operation.given_args())
            || matches!(self.operation, Operation::Repair(_));
        self.caused_by
            .clone()
            .or_else(|| may_cause_loss.then(|| self.by.login.clone()))
    }

    /// Returns what has been asked so far, if anything, now on the word of someone who did not name
    /// its project.
    pub fn indirect(so_far: Option<&Self>, by: &Actor) -> Self {
        let is_indirect = so_far.is_none_or(|order| order.is_indirect || !order.by.is(&by.login));
        Self {
            by: by.clone(),
            is_indirect,
            caused_by: so_far.and_then(Self::causer),
            ..so_far
                .cloned()
                .unwrap_or_else(|| Self::new(Intent::Apply, by, Operation::APPLY))
        }
    }
}

impl Target {
    pub fn asker(&self) -> Option<&Actor> {
        self.order.as_ref().map(|order| &order.by)
    }

    /// Returns who asked for this very project.
    pub fn direct_asker(&self) -> Option<&Actor> {
        self.order
            .as_ref()
            .filter(|order| !order.is_indirect)
            .map(|order| &order.by)
    }

    pub fn causer(&self) -> Option<String> {
        self.order.as_ref()?.causer()
    }

    pub fn intent(&self) -> Option<Intent> {
        self.order.as_ref().map(|order| order.intent)
    }

    pub fn operation(&self) -> &Operation {
        static APPLY: Operation = Operation::APPLY;
        match &self.order {
            _ if self.is_removal() => &Operation::Destroy,
            Some(order) => &order.operation,
            None => &APPLY,
        }
    }

    /// Returns whether it stands for what a deleted project has left.
    pub fn is_removal(&self) -> bool {
        self.cause == Trigger::Removal
    }

    pub fn repair(&self) -> Option<&Repair> {
        match self.operation() {
            Operation::Repair(repair) => Some(repair),
            Operation::Apply { .. } | Operation::Refresh | Operation::Destroy => None,
        }
    }

    /// Returns whether it only frees the lock on a state, and so changes nothing in it.
    pub fn only_unlocks(&self) -> bool {
        matches!(self.repair(), Some(Repair::Unlock { .. }))
    }

    /// Returns whether it takes the project to its rollout's commit, as an apply and a refresh do.
    pub fn moves_project(&self) -> bool {
        !self.is_removal() && self.repair().is_none()
    }

    /// Returns whether it makes the infrastructure match some code.
    pub fn applies_code(&self) -> bool {
        matches!(self.operation(), Operation::Apply { .. })
    }

    /// Returns whether it stays until someone has dealt with it, even if it fails or is stopped.
    pub fn must_be_settled(&self) -> bool {
        self.is_owed() || self.is_removal()
    }

    /// Returns how many of these changes may take a second person's word.
    pub fn losses(&self, totals: &Totals) -> usize {
        match self.operation() {
            Operation::Apply { .. } | Operation::Destroy => totals.destructive(),
            Operation::Refresh => 0,
            Operation::Repair(_) => totals.forget,
        }
    }

    pub fn is_promoted(&self) -> bool {
        self.order.as_ref().is_some_and(|order| order.is_promoted)
    }

    pub fn remaining(&self) -> Option<Remaining> {
        self.order.as_ref()?.remaining
    }

    /// Returns whether it has yet to be planned, in a layer after that of `other`.
    pub fn remains_after(&self, other: &Self) -> bool {
        let is_to_come = self.state.is_pending() && !self.state.is_unpromoted();
        is_to_come
            && matches!(self.intent(), None | Some(Intent::Apply))
            && self.project.upstream.contains(&other.project.key)
    }

    pub fn is_owed(&self) -> bool {
        self.cause.is_owed() || self.order.as_ref().is_some_and(|order| order.is_owed)
    }

    pub fn only_plans(&self) -> bool {
        match self.intent() {
            Some(Intent::Plan) => true,
            Some(Intent::Confirm) => false,
            Some(Intent::Apply) | None => self.is_removal(),
        }
    }

    pub fn is_applying(&self) -> bool {
        self.state.may_be_running() && !self.only_plans()
    }

    pub fn is_refresh(&self) -> bool {
        *self.operation() == Operation::Refresh
    }

    /// Returns the open pull whose code it runs.
    pub fn applied_pull(&self) -> Option<&PullId> {
        self.pull.as_ref().filter(|_| self.cause == Trigger::Pull)
    }

    /// Returns whether its success brings the whole project in line with the apply branch.
    pub fn is_full_branch_run(&self) -> bool {
        self.cause != Trigger::Pull && self.operation().applies_all_code()
    }

    /// Returns the plan that waits for a person.
    pub fn held_plan(&self) -> Option<&PlanId> {
        self.fresh_plan
            .as_ref()
            .filter(|_| matches!(&self.state, TargetState::Held(hold) if !hold.is_void))
    }

    /// Returns whether it is held with a plan that can no longer be confirmed.
    pub fn has_void_plan(&self) -> bool {
        matches!(&self.state, TargetState::Held(hold) if hold.is_void)
    }

    /// Returns whether its held plan waits for a waiver, and so cannot be confirmed.
    pub fn is_blocked_by_policy(&self) -> bool {
        matches!(&self.state, TargetState::Held(hold) if hold.reason == HoldReason::Policy && !hold.is_void)
    }

    pub fn can_be_confirmed(&self) -> bool {
        self.held_plan().is_some() && !self.is_blocked_by_policy()
    }

    /// Returns its hold, if the plan can be confirmed and has `losses`.
    pub fn destructive_hold(&self) -> Option<&Hold> {
        let TargetState::Held(hold) = &self.state else {
            return None;
        };
        (self.losses(&hold.totals) > 0 && self.can_be_confirmed()).then_some(hold)
    }

    /// Returns whether a person can have it tried again.
    pub fn can_be_retried(&self) -> bool {
        self.state.is_troubled() && !self.state.pauses_project() && !self.is_over()
    }

    /// Returns whether nothing more will come of it. That includes a failure which is only its
    /// asker's concern.
    pub fn is_over(&self) -> bool {
        self.state.is_resolved()
            || (matches!(self.state, TargetState::Failed(_))
                && !self.is_alarming()
                && !self.is_removal())
    }

    /// Returns its state once its held plan can no longer be confirmed.
    pub fn voided(&self) -> TargetState {
        match &self.state {
            TargetState::Held(hold) if self.is_owed() => TargetState::Held(Hold {
                is_void: true,
                ..hold.clone()
            }),
            _ => TargetState::Dropped {
                stop: Stop::Replaced,
            },
        }
    }

    pub fn is_in_backlog(&self) -> bool {
        matches!(&self.state, TargetState::Locked(holder) if holder.kind == LockKind::Backlog)
    }

    /// Returns whether it calls for an alert. The rest of what people ask for is answered where
    /// they asked.
    pub fn is_alarming(&self) -> bool {
        let broke_half_way = matches!(
            self.state,
            TargetState::Failed(Failure {
                stage: FailureKind::Apply,
                ..
            })
        );
        match self.is_owed() {
            true => self.state.is_unexpected_trouble(),
            false => {
                // A repair that fails has written nothing.
                let is_on_branch = self.cause != Trigger::Pull && self.repair().is_none();
                self.state.pauses_project() || (broke_half_way && is_on_branch)
            }
        }
    }

    /// Returns its state once it is stopped before its engine has applied anything.
    pub fn stopped(&self, stop: Stop) -> TargetState {
        match self.must_be_settled() {
            true => TargetState::Failed(Failure {
                stop: Some(stop),
                ..Failure::new(FailureKind::Plan, String::new())
            }),
            false => TargetState::Dropped { stop },
        }
    }

    /// Makes a queued target of a landing, for samples and tests.
    pub fn sample(rollout_number: i64, name: &str, upstream: &[&str]) -> Self {
        Self {
            id: format!("{rollout_number}{name}").into(),
            rollout: rollout_number.to_string().into(),
            rollout_number,
            cause: Trigger::Landing,
            pull: None,
            project_id: name.to_owned().into(),
            project: Project::named(name, upstream),
            reviewed_plan: None,
            fresh_plan: None,
            expected_clean: false,
            is_dependent: false,
            is_in_doubt: false,
            order: None,
            stop: None,
            state: TargetState::Queued,
            earlier_trouble: None,
        }
    }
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
