//! What commit statuses say. Each is derived from every project that is expected, so none is green
//! by default.

use super::commit_status::StatusState;
use super::plan::Class;
use super::plan::policy::Policy;
use super::project::ProjectKey;
use super::pull::Pull;
use super::pull::run::{Problem, ProjectPlan, RunResults, RunState};
use super::rollout::Rollout;
use super::rollout::target::{Target, TargetState};

/// Returns the plan status of a pull. `current` is the run of the pull's head, if it has one.
pub fn plan_status(pull: &Pull, current: Option<&RunResults>) -> StatusState {
    let Some(results @ RunResults { run, .. }) = current else {
        return StatusState::Pending;
    };
    match run.state {
        RunState::Planning if matches!(run.problem, Some(Problem::Fault { .. })) => {
            StatusState::Error
        }
        RunState::Planning => StatusState::Pending,
        RunState::Superseded | RunState::Discarded | RunState::Cancelled => StatusState::Error,
        RunState::Planned if run.stale && pull.is_open() => StatusState::Pending,
        RunState::Planned if results.has_failed() => StatusState::Failure,
        RunState::Planned if results.plans.iter().any(ProjectPlan::is_refused) => {
            StatusState::Failure
        }
        RunState::Planned if !run.skipped.unready.is_empty() => StatusState::Pending,
        // Green lets people merge, so it waits until the plan is on the pull for them to read.
        RunState::Planned if run.visible_at.is_some() || results.concerns_nothing() => {
            StatusState::Success
        }
        RunState::Planned => StatusState::Pending,
    }
}

/// Returns the policy status of a pull.
///
/// `of_plan` is the status of the plans themselves, without which no policy has had its say. A plan
/// that is still to be made, in a later layer, is checked before it is applied.
pub fn policy_status(
    of_plan: StatusState,
    current: Option<&RunResults>,
    policies: &[Policy],
) -> StatusState {
    let mut plans = current.iter().flat_map(|current| &current.plans);
    let is_unchecked = |plan: &ProjectPlan| {
        let findings = plan.report.iter().flat_map(|report| &report.findings);
        let is_missing = |policy: &Policy| {
            findings
                .clone()
                .all(|finding| finding.policy != policy.name)
        };
        plan.class() != Some(Class::Waiting)
            && policies
                .iter()
                .any(|it| it.covers(&plan.project.key) && is_missing(it))
    };
    let mut unasked = current
        .iter()
        .flat_map(|current| &current.run.skipped.unasked);
    match of_plan {
        StatusState::Success if plans.clone().any(ProjectPlan::is_blocked) => StatusState::Failure,
        StatusState::Success if plans.any(is_unchecked) => StatusState::Pending,
        StatusState::Success
            if unasked.any(|project| policies.iter().any(|it| it.covers(&project.key))) =>
        {
            StatusState::Pending
        }
        state => state,
    }
}

/// Returns the status of a pull's group in a merge queue. One that is pending until a person acts
/// would keep every pull behind it waiting, so it fails, which takes the pull out of the queue.
pub fn group_status(of_pull: StatusState, is_at_work: bool) -> StatusState {
    if of_pull == StatusState::Pending && !is_at_work {
        StatusState::Failure
    } else {
        of_pull
    }
}

pub fn apply_status(rollout: &Rollout, targets: &[Target]) -> StatusState {
    let mut states = targets.iter().map(|target| &target.state);
    if rollout.problem.is_some() || states.clone().any(TargetState::is_unexpected_trouble) {
        StatusState::Failure
    } else if states.all(TargetState::is_resolved) {
        StatusState::Success
    } else {
        StatusState::Pending
    }
}

/// Returns the apply status of an open pull's head. `applied` are the projects that have been
/// applied since `current` was planned, and `latest` the targets of the last rollout of this head.
pub fn head_apply_status(
    current: Option<&RunResults>,
    applied: &[ProjectKey],
    latest: &[Target],
) -> StatusState {
    let is_left = |key: &ProjectKey| {
        current.is_some_and(|run| {
            run.left_to_apply(applied)
                .any(|plan| plan.project.key == *key)
        })
    };
    let has_failed = |target: &Target| {
        matches!(target.state, TargetState::Failed(_)) && is_left(&target.project.key)
    };
    if latest
        .iter()
        .any(|target| has_failed(target) || target.state.pauses_project())
    {
        return StatusState::Failure;
    }
    let is_complete = |results: &RunResults| {
        let is_planned = results.run.is_settled() && !results.has_failed();
        is_planned
            && !results.run.skipped.include_projects()
            && results.left_to_apply(applied).next().is_none()
    };
    let is_at_rest = latest.iter().all(Target::is_over);
    if current.is_some_and(is_complete) && is_at_rest {
        StatusState::Success
    } else {
        StatusState::Pending
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::PlanId;
    use crate::domain::plan::{Class, Report};
    use crate::domain::project::Project;
    use crate::domain::pull::run::{ProjectPlan, Run};

    #[test]
    fn green_takes_a_visible_current_plan_of_every_project() {
        let status = |run: Run, classes: &[Option<Class>]| {
            let plan = |class: &Option<Class>| ProjectPlan {
                is_reused: false,
                id: PlanId(String::new()),
                project: Project::named("a", &[]),
                report: class.map(|class| Report {
                    class,
                    ..Report::failed(String::new())
                }),
            };
            plan_status(
                &Pull::opened(1),
                Some(&RunResults {
                    run,
                    plans: classes.iter().map(plan).collect(),
                }),
            )
        };
        let unseen = Run::numbered(1, RunState::Planned);
        let seen = || Run {
            visible_at: Some(1),
            ..unseen.clone()
        };
        let changes = Some(Class::Changes);
        let conflict = Some(Problem::Conflict { files: Vec::new() });

        assert_eq!(status(seen(), &[changes]), StatusState::Success);
        assert_eq!(status(unseen.clone(), &[]), StatusState::Success);
        assert_eq!(status(unseen.clone(), &[changes]), StatusState::Pending);
        assert_eq!(
            status(Run::numbered(1, RunState::Planning), &[]),
            StatusState::Pending
        );
        assert_eq!(
            status(
                Run {
                    stale: true,
                    ..seen()
                },
                &[changes]
            ),
            StatusState::Pending
        );
        assert_eq!(
            status(seen(), &[changes, Some(Class::Failed)]),
            StatusState::Failure
        );
        assert_eq!(status(seen(), &[changes, None]), StatusState::Failure);
        assert_eq!(
            status(
                Run {
                    problem: conflict,
                    ..seen()
                },
                &[]
            ),
            StatusState::Failure
        );
    }
}
