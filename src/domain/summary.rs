//! Where a pull stands. Its messages, buttons and statuses, and whether Planwire merges it, all
//! follow from this.

use serde::Serialize;

use super::Timestamp;
use super::command::button::Action;
use super::commit_status::StatusState;
use super::no_op::NoOpVerdict;
use super::plan::Difference;
use super::project::{Project, ProjectKey};
use super::pull::run::{ProjectPlan, Run, RunResults, RunState, next_run};
use super::pull::{Pull, TrackedPull};
use super::rollout::Rollout;
use super::rollout::holder::LockKind;
use super::rollout::lock::Lock;
use super::rollout::target::Target;
use super::signed_url::RunRef;
use super::status::head_apply_status;

/// All that is on record about one pull at one moment.
pub struct PullSummary {
    pub runs: Vec<Run>,
    /// The run that speaks for the pull.
    pub current: Option<RunResults>,
    /// The projects that have been applied since that run was planned.
    pub applied: Vec<ProjectKey>,
    /// Its landing, or else the last apply of its head, or what closing it has left to undo.
    pub rollout: Option<(Rollout, Vec<Target>)>,
    /// That rollout has something to tell, so messages show it.
    pub shows_rollout: bool,
    /// The locks that it holds or waits for.
    pub locks: Vec<Lock>,
    /// Other people's locks that it is in the queue for.
    pub waits_for: Vec<Lock>,
    /// Other people's locks that it is not in the queue for, and that would hold up its apply.
    pub locked_by_others: Vec<Lock>,
    /// The projects whose plans go beyond what was approved, each with how it does.
    pub beyond_approval: Vec<(ProjectKey, Vec<Difference>)>,
    pub no_op: NoOpVerdict,
    /// Planwire's own approval is out of date, and is still on the pull.
    pub is_withdrawing: bool,
    /// What its buttons are bound to.
    pub stamp: String,
    pub next_step: Option<NextStep>,
}

/// The one thing that people should do next with an open pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NextStep {
    #[serde(rename = "mend")]
    Fix,
    /// A policy is against its plan.
    Waive,
    /// Its plan may undo what another pull has applied and not yet merged.
    Wait,
    Approve,
    Apply,
    Merge,
    MergeApplied,
}

/// What the repository's settings say about the projects of one pull.
pub struct ApplyRules<'a> {
    pub apply_branch: &'a str,
    pub apply_before_merge: bool,
    /// What the repository asks for, which a project may lower.
    pub required_approvals: usize,
    /// What the projects that are left to apply ask for.
    pub approvals_needed: usize,
    /// Planwire applies at least one of its projects, and does not leave them all to another tool.
    pub has_live_project: bool,
}

impl PullSummary {
    pub fn targets(&self) -> &[Target] {
        self.rollout.as_ref().map_or(&[], |(_, targets)| targets)
    }

    /// Returns the projects of its current run.
    pub fn projects(&self) -> impl Iterator<Item = &Project> + Clone {
        self.current
            .iter()
            .flat_map(|current| &current.plans)
            .map(|plan| &plan.project)
    }

    pub fn left_to_apply(&self) -> impl Iterator<Item = &ProjectPlan> {
        self.current
            .iter()
            .flat_map(|current| current.left_to_apply(&self.applied))
    }

    /// Returns whether it has changed since it was approved.
    pub fn needs_approval(&self) -> bool {
        !self.beyond_approval.is_empty()
    }

    pub fn is_planning(&self) -> bool {
        self.current
            .as_ref()
            .is_some_and(|it| it.run.state == RunState::Planning && it.run.problem.is_none())
    }

    /// Returns whether all its projects have been applied before the merge.
    pub fn is_applied_in_full(&self) -> bool {
        self.next_step == Some(NextStep::MergeApplied)
    }

    /// Returns the apply that its messages show, or else its plan, with when that began.
    pub fn shown_run(&self) -> Option<(RunRef, Timestamp)> {
        let applied = self.rollout.as_ref().filter(|_| self.shows_rollout);
        let planned = self
            .current
            .as_ref()
            .map(|it| (RunRef::Plan(it.run.id.clone()), it.run.created_at));
        applied
            .map(|(rollout, _)| (RunRef::Apply(rollout.id.clone()), rollout.created_at))
            .or(planned)
    }

    /// Returns whether its statuses will change with no help from a person.
    pub fn is_at_work(&self, pull: &Pull) -> bool {
        let is_on_its_way = |results: &RunResults| match results.run.state {
            RunState::Planning => true,
            RunState::Planned if results.run.stale => {
                next_run(pull, true, Some(&results.run)).start
            }
            RunState::Planned => results.run.visible_at.is_none() && !results.concerns_nothing(),
            RunState::Superseded | RunState::Discarded | RunState::Cancelled => false,
        };
        self.current.as_ref().is_some_and(is_on_its_way)
            || self
                .targets()
                .iter()
                .any(|target| target.state.is_in_progress())
    }

    pub fn head_apply_status(&self) -> StatusState {
        head_apply_status(self.current.as_ref(), &self.applied, self.targets())
    }

    /// Works out `next_step`. There is none while Planwire is at work, or if nothing is left to do.
    pub fn find_next_step(&self, tracked: &TrackedPull, rules: &ApplyRules) -> Option<NextStep> {
        let current = self
            .current
            .as_ref()
            .filter(|current| current.run.is_settled())?;
        let is_applying = self.targets().iter().any(|target| !target.is_over());
        if !tracked.pull.is_open()
            || tracked.pull.parent_branch() != rules.apply_branch
            || is_applying
        {
            return None;
        }
        if current.has_failed() || current.plans.iter().any(ProjectPlan::is_refused) {
            return Some(NextStep::Fix);
        }
        if current.plans.iter().any(ProjectPlan::is_blocked) {
            return Some(NextStep::Waive);
        }
        if !rules.has_live_project {
            return None;
        }

        let has_applied = self
            .targets()
            .iter()
            .any(|target| target.state.has_run_through() && target.applies_code());
        if has_applied && self.head_apply_status() == StatusState::Success {
            return Some(NextStep::MergeApplied);
        }
        if self.left_to_apply().next().is_none() || self.no_op != NoOpVerdict::No {
            return None;
        }

        let is_approved = match rules.approvals_needed {
            0 if rules.required_approvals > 0 => true,
            0 => tracked.is_approved,
            _ => tracked.is_approved && tracked.approved_at.is_some(),
        };
        let mut reports = current.plans.iter().flat_map(|plan| &plan.report);
        Some(if reports.any(|report| report.live_pull.is_some()) {
            NextStep::Wait
        } else if !is_approved || self.needs_approval() {
            NextStep::Approve
        } else if rules.apply_before_merge {
            NextStep::Apply
        } else {
            NextStep::Merge
        })
    }

    /// Returns the buttons of an open pull's root message.
    pub fn actions(&self, offers_apply: bool, can_lock: bool) -> Vec<Action> {
        let Some(current) = &self.current else {
            return vec![Action::Plan];
        };
        if current.run.state == RunState::Planning
            || self
                .targets()
                .iter()
                .any(|target| target.state.is_under_way())
        {
            return vec![Action::Cancel];
        }
        let offers_apply = |next| offers_apply && self.next_step == Some(next);
        // Freeing a project in which the pull is live should take more than a tap.
        let is_locked = self.locks.iter().any(|lock| lock.is_held)
            && self
                .locks
                .iter()
                .all(|lock| lock.holder.kind != LockKind::Applied);
        let offered = [
            (Action::Apply, offers_apply(NextStep::Apply)),
            (
                Action::Show,
                current.run.state == RunState::Planned && current.is_eventful(),
            ),
            // An approval may have been given that Planwire has not heard of.
            (Action::Apply, offers_apply(NextStep::Approve)),
            (Action::Waive, self.next_step == Some(NextStep::Waive)),
            (Action::Replan, true),
            (
                Action::Lock,
                can_lock && self.locks.is_empty() && !current.plans.is_empty(),
            ),
            (Action::Unlock, is_locked),
        ];
        offered
            .into_iter()
            .filter_map(|(action, is_offered)| is_offered.then_some(action))
            .collect()
    }
}
