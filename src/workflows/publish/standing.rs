//! Where a pull stands: all that its messages, its buttons and its statuses are derived from.

use anyhow::Result;

use super::Publisher;
use crate::domain::Timestamp;
use crate::domain::button::{Action, pull_stamp};
use crate::domain::link::{Detail, RunRef};
use crate::domain::lock::{Lock, LockKind, ahead_of, rivals_of};
use crate::domain::message::StatusState;
use crate::domain::no_op::{Task, Verdict, next_task};
use crate::domain::project::ProjectKey;
use crate::domain::pull::{Pull, TrackedPull};
use crate::domain::review::reviewed_run;
use crate::domain::rollout::{Cause, Rollout};
use crate::domain::run::{ProjectPlan, Run, RunResults, RunState, current_run, next_run};
use crate::domain::status::head_apply_status;
use crate::domain::target::{Target, TargetState};
use crate::render::view;
use crate::workflows::policies;
use crate::workflows::stored_plans::beyond_approval;

pub struct Standing {
    pub runs: Vec<Run>,
    /// The run that speaks for the pull.
    pub current: Option<RunResults>,
    /// The projects that have been applied since that was planned.
    pub applied: Vec<ProjectKey>,
    /// Its landing, or else the last apply of its head, or what closing it has left to undo.
    pub rollout: Option<(Rollout, Vec<Target>)>,
    /// Those that it holds or waits for.
    pub locks: Vec<Lock>,
    pub needs_approval: bool,
    pub no_op: Verdict,
    pub stamp: String,
    pub view: view::Thread,
}

impl Publisher<'_> {
    pub async fn standing(&mut self, tracked: &TrackedPull) -> Result<Standing> {
        let TrackedPull { id, pull, approved_at, .. } = tracked;
        let (runs, mut rollouts) = (self.tx.runs(id).await?, self.tx.rollouts_of(id).await?);
        let stamp = pull_stamp(pull, runs.last(), rollouts.last());
        let (current, applied) = match current_run(pull, &runs) {
            Some(run) => (Some(policies::results(self.tx, tracked, run).await?), self.tx.applied_since(&run.id).await?),
            None => (None, Vec::new()),
        };
        let beyond_approval = match (reviewed_run(pull, *approved_at, &runs), &current) {
            (Some(approved), Some(current)) if pull.is_open() => beyond_approval(self.tx, approved, current).await?,
            _ => Vec::new(),
        };
        rollouts.retain(|rollout| match rollout.cause {
            Cause::Landing => true,
            Cause::Abandoned => !pull.is_open(),
            Cause::Pull => pull.is_open() && rollout.commit == pull.head,
            Cause::Branch => false,
        });
        // A stack can land as one commit, whose landing is that of the pull at the top.
        if let Some(commit) = pull.landed_at(&self.repo.apply_branch).filter(|_| rollouts.is_empty()) {
            rollouts.extend(self.tx.landing_at(&self.repo.id, commit).await?.filter(|it| it.pull.is_some()));
        }
        let mut view = self.thread_view(tracked, current.as_ref()).await?;
        let mut rollout = None;
        if let Some(last) = rollouts.pop() {
            let targets = self.tx.targets(&last.id).await?;
            let slot = if last.cause == Cause::Landing { &mut view.landing } else { &mut view.rollout };
            let is_dropped = |target: &Target| matches!(target.state, TargetState::Dropped { .. });
            if (targets.is_empty() || !targets.iter().all(is_dropped)) && !self.is_left_to_other_tool(&last, &targets) {
                *slot = Some(self.rollout_view(&last, &targets).await?);
                view.run_url = self.rollout_url(&last, Detail::AsInSlack);
            }
            rollout = Some((last, targets));
        }

        let mut locks = self.tx.locks(&self.repo.id).await?;
        view.waits_for = view::Lock::grouped(rivals_of(id, &locks).into_iter().map(|lock| &lock.holder));
        if let Some(current) = current.as_ref().filter(|_| pull.is_open() && pull.base_branch == self.repo.apply_branch)
        {
            let changed = current.left_to_apply(&applied).map(|plan| plan.project.name.as_str()).collect();
            view.locked_by_others = view::Lock::grouped(ahead_of(id, &changed, &locks).map(|lock| &lock.holder));
        }
        locks.retain(|lock| lock.is_of(id));
        view.locks = view::Lock::grouped(locks.iter().filter(|lock| lock.is_held).map(|lock| &lock.holder));
        let needs_approval = !beyond_approval.is_empty();
        view.beyond_approval = beyond_approval.into_iter().collect();
        let rule = self.scope.config.no_op();
        let no_op = rule.map_or(Verdict::No, |rule| rule.judge(pull, &self.repo.apply_branch, current.as_ref()));
        let task = next_task(no_op, false, &pull.head, self.tx.no_op(id).await?.as_ref());
        view.is_withdrawing = pull.is_open() && task == Some(Task::Withdraw);
        let mut standing = Standing { runs, current, applied, rollout, locks, needs_approval, no_op, stamp, view };
        standing.view.left_to_apply = standing.left_to_apply();
        standing.view.next = self.next_step(tracked, &standing);
        Ok(standing)
    }

    pub(super) async fn thread_view(
        &mut self,
        tracked: &TrackedPull,
        results: Option<&RunResults>,
    ) -> Result<view::Thread> {
        let plan = results.map(|results| view::Plan::of(results, self.shows_diff()));
        let projects = results.iter().flat_map(|results| &results.plans).map(|plan| &plan.project);
        let shadowed = projects.filter(|it| !self.scope.config.is_live(&it.key)).map(|it| it.name.clone()).collect();
        let run_url = results.and_then(|results| self.plan_url(&results.run, Detail::AsInSlack));
        Ok(view::Thread { shadowed, run_url, ..view::Thread::of(Some(self.pull_view(&tracked.pull).await?), plan) })
    }

    pub(super) fn plan_url(&self, run: &Run, detail: Detail) -> Option<String> {
        self.scope.app.run_url(&RunRef::Plan(run.id.clone()), detail, run.created_at)
    }

    /// For an answer to one person. Its link is to the full page.
    pub async fn private_thread_view(&mut self, tracked: &TrackedPull) -> Result<view::Thread> {
        let standing = self.standing(tracked).await?;
        let run_url = standing.latest().and_then(|(run, _)| self.scope.app.private_run_url(&run, self.tx.now));
        Ok(view::Thread { run_url, ..standing.view })
    }

    /// Its link is to the full page too.
    pub async fn private_rollout_view(&mut self, rollout: &Rollout, targets: &[Target]) -> Result<view::Rollout> {
        let run_url = self.scope.app.private_run_url(&RunRef::Apply(rollout.id.clone()), self.tx.now);
        Ok(self.rollout_view(rollout, targets).await?.linked_to(run_url))
    }

    /// Whether it is applied in full, and all its projects are merged by Planwire.
    pub async fn is_to_be_merged(&mut self, tracked: &TrackedPull) -> Result<bool> {
        if !tracked.pull.is_open() {
            return Ok(false);
        }
        let Standing { current, view, .. } = self.standing(tracked).await?;
        let projects = current.iter().flat_map(|current| &current.plans).map(|plan| &plan.project);
        Ok(view.next == Some(view::NextStep::MergeApplied) && self.scope.config.merges_by_itself(projects))
    }

    fn next_step(&self, tracked: &TrackedPull, standing: &Standing) -> Option<view::NextStep> {
        let (config, pull) = (self.scope.config, &tracked.pull);
        let current = standing.current.as_ref().filter(|current| current.run.is_settled())?;
        if !pull.is_open() || pull.parent_branch() != self.repo.apply_branch || standing.is_applying() {
            return None;
        }
        let has_applied =
            standing.targets().iter().any(|target| target.state.has_run_through() && !target.is_refresh());
        let is_approved = match config.approvals_needed(current.left_to_apply(&standing.applied).map(|it| &it.project))
        {
            0 if config.required_approvals > 0 => true,
            0 => tracked.is_approved,
            _ => tracked.is_approved && tracked.approved_at.is_some(),
        };
        Some(match () {
            () if current.has_failed() => view::NextStep::Mend,
            () if current.plans.iter().any(ProjectPlan::is_blocked) => view::NextStep::Waive,
            () if !current.plans.iter().any(|plan| config.is_live(&plan.project.key)) => return None,
            () if has_applied && standing.head_apply_status() == StatusState::Success => view::NextStep::MergeApplied,
            () if standing.left_to_apply().count == 0 || standing.no_op != Verdict::No => return None,
            () if current.plans.iter().flat_map(|plan| &plan.report).any(|report| report.live_pull.is_some()) => {
                view::NextStep::Wait
            }
            () if !is_approved || standing.needs_approval => view::NextStep::Approve,
            () if config.apply_before_merge => view::NextStep::Apply,
            () => view::NextStep::Merge,
        })
    }
}

impl Standing {
    pub fn is_planning(&self) -> bool {
        self.current.as_ref().is_some_and(|it| it.run.state == RunState::Planning && it.run.problem.is_none())
    }

    pub(super) fn targets(&self) -> &[Target] {
        self.rollout.as_ref().map_or(&[], |(_, targets)| targets)
    }

    /// The apply that its messages show, or else its plan, with when that began.
    pub(super) fn latest(&self) -> Option<(RunRef, Timestamp)> {
        let applied = self.rollout.as_ref().filter(|_| self.view.landing.is_some() || self.view.rollout.is_some());
        let planned = self.current.as_ref().map(|it| (RunRef::Plan(it.run.id.clone()), it.run.created_at));
        applied.map(|(rollout, _)| (RunRef::Apply(rollout.id.clone()), rollout.created_at)).or(planned)
    }

    fn left_to_apply(&self) -> view::Names {
        let plans = self.current.iter().flat_map(|current| current.left_to_apply(&self.applied));
        plans.map(|plan| plan.project.name.clone()).collect()
    }

    fn is_applying(&self) -> bool {
        self.targets().iter().any(|target| !target.is_over())
    }

    /// Whether its statuses will change with no help from a person.
    pub fn is_at_work(&self, pull: &Pull) -> bool {
        let is_on_its_way = |results: &RunResults| match results.run.state {
            RunState::Planning => true,
            RunState::Planned if results.run.stale => next_run(pull, true, Some(&results.run)).start,
            RunState::Planned => results.run.visible_at.is_none() && !results.concerns_nothing(),
            _ => false,
        };
        self.current.as_ref().is_some_and(is_on_its_way)
            || self.targets().iter().any(|target| target.state.is_in_progress())
    }

    pub fn head_apply_status(&self) -> StatusState {
        head_apply_status(self.current.as_ref(), &self.applied, self.targets())
    }

    /// For the root message of an open pull.
    pub fn actions(&self, offers_apply: bool, can_lock: bool) -> Vec<Action> {
        let Some(current) = &self.current else { return vec![Action::Plan] };
        if current.run.state == RunState::Planning || self.targets().iter().any(|target| target.state.is_under_way()) {
            return vec![Action::Cancel];
        }
        let offers_apply = |next| offers_apply && self.view.next == Some(next);
        // Freeing a project in which the pull is live should take more than a tap.
        let is_locked = self.locks.iter().any(|lock| lock.is_held)
            && self.locks.iter().all(|lock| lock.holder.kind != LockKind::Applied);
        let offered = [
            (Action::Apply, offers_apply(view::NextStep::Apply)),
            (Action::Show, current.run.state == RunState::Planned && current.is_eventful()),
            // An approval may have been given that Planwire has not heard of.
            (Action::Apply, offers_apply(view::NextStep::Approve)),
            (Action::Waive, self.view.next == Some(view::NextStep::Waive)),
            (Action::Replan, true),
            (Action::Lock, can_lock && self.locks.is_empty() && !current.plans.is_empty()),
            (Action::Unlock, is_locked),
        ];
        offered.into_iter().filter_map(|(action, is_offered)| is_offered.then_some(action)).collect()
    }
}
