//! A target is one project of a rollout, and how far it has got.

mod request;
mod state;

pub use self::request::{ApplyRequest, Intent, Remaining};
pub use self::state::{Failure, FailureKind, Stop, TargetState};
use super::Trigger;
use super::gate::{Hold, HoldReason};
use super::holder::LockKind;
use crate::domain::actor::Actor;
use crate::domain::plan::Totals;
use crate::domain::plan::operation::Operation;
use crate::domain::plan::repair::Repair;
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
        let TargetState::Held(hold) = &self.state else {
            return false;
        };
        hold.reason == HoldReason::Policy && !hold.is_void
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
