//! What becomes of earlier targets when a later one is added, starts to apply, or succeeds.

use super::Trigger;
use super::lock::Lock;
use super::stages::Stages;
use super::target::{Stop, Target, TargetState};

/// What a new landing knows about a target that is still unresolved on one of its projects.
#[derive(Clone, Copy)]
pub struct LandingContext {
    /// The earlier commit lacks code that is live, has changes that are taken back, or has left the
    /// apply branch.
    pub must_not_run: bool,
    /// The landing may undo what the earlier target would do, as a revert does.
    pub may_undo: bool,
}

/// Returns the earlier target's new state, if it has one.
pub fn after_landing(earlier: &Target, landing: LandingContext) -> Option<TargetState> {
    // Merges that wait for a lock keep their order, and each applies its own plan.
    let is_undone = landing.may_undo && matches!(earlier.state, TargetState::Locked(_));
    match earlier.cause {
        Trigger::Pull => None,
        Trigger::Removal => {
            let project = earlier.project.name.clone();
            let stop = Stop::TakenOver { project };
            (is_idle(earlier) && !earlier.state.is_resolved())
                .then_some(TargetState::Dropped { stop })
        }
        _ if earlier.held_plan().is_some() => Some(earlier.voided()),
        _ if !earlier.state.is_pending() => None,
        Trigger::Branch => Some(TargetState::Dropped {
            stop: Stop::Overtaken,
        }),
        Trigger::Landing | Trigger::Abandoned => {
            (landing.must_not_run || is_undone).then_some(TargetState::Deferred)
        }
    }
}

/// Returns why a target that a person asked for can no longer go on, if it cannot.
pub fn stranded(
    target: &Target,
    targets: &[Target],
    locks: &[Lock],
    stages: &Stages,
) -> Option<Stop> {
    let is_asked_for = matches!(target.cause, Trigger::Branch | Trigger::Pull);
    if !is_asked_for || target.only_plans() || !target.state.is_pending() {
        return None;
    }
    if target.applied_pull().is_some_and(|pull| {
        !locks
            .iter()
            .any(|lock| lock.is_of(pull) && lock.covers(&target.project_id))
    }) {
        return Some(Stop::Unlocked);
    }
    let comes_first = |other: &&Target| stages.must_follow(&target.project, &other.project);
    let has_stopped =
        |other: &&Target| other.rollout == target.rollout && !other.state.is_under_way();
    targets
        .iter()
        .filter(has_stopped)
        .filter(comes_first)
        .find_map(|upstream| match &upstream.state {
            TargetState::Dropped { stop } => Some(stop.clone()),
            TargetState::Failed(_) if upstream.is_over() => Some(Stop::Upstream),
            state => {
                (state.pauses_project() && target.cause == Trigger::Pull).then_some(Stop::Upstream)
            }
        })
}

/// Returns the targets whose held plans say nothing any more, now that `started` is changing their
/// project or its upstream.
pub fn voided_by<'a>(started: &Target, targets: &'a [Target]) -> Vec<&'a Target> {
    let is_affected = |other: &&Target| {
        other.project_id == started.project_id
            || other.project.upstream.contains(&started.project.key)
    };
    targets
        .iter()
        .filter(|other| {
            other.held_plan().is_some() && !other.is_removal() && !started.only_unlocks()
        })
        .filter(is_affected)
        .collect()
}

/// Returns the targets that need nothing more now that `done` has brought their project in line
/// with a later commit.
pub fn superseded_by<'a>(done: &Target, targets: &'a [Target]) -> Vec<&'a Target> {
    let is_earlier = |other: &&Target| {
        other.project_id == done.project_id && other.rollout_number < done.rollout_number
    };
    let is_due = |other: &&Target| {
        !other.state.is_resolved() && (other.cause.is_owed() || other.is_alarming())
    };
    targets
        .iter()
        .filter(|_| done.is_full_branch_run())
        .filter(is_earlier)
        .filter(|other| is_idle(other))
        .filter(is_due)
        .collect()
}

/// Returns whether it is not running, and has left no doubt about its project's state.
fn is_idle(target: &Target) -> bool {
    target.state != TargetState::Running && !target.state.pauses_project()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::actor::{Actor, CommandSource};
    use crate::domain::rollout::target::{ApplyRequest, Intent};

    #[test]
    fn a_merge_that_waits_for_a_lock_keeps_its_turn_unless_it_is_undone_or_outdated() {
        let state = TargetState::Locked(Lock::sample("net", "ann", true).holder);
        let locked = Target {
            state,
            ..Target::sample(1, "net", &[])
        };
        let after = |target, must_not_run, may_undo| {
            after_landing(
                target,
                LandingContext {
                    must_not_run,
                    may_undo,
                },
            )
        };
        assert_eq!(after(&locked, false, false), None);
        assert_eq!(after(&locked, false, true), Some(TargetState::Deferred));
        assert_eq!(after(&locked, true, false), Some(TargetState::Deferred));

        let asked = Target {
            cause: Trigger::Branch,
            ..locked.clone()
        };
        assert_eq!(
            after(&asked, false, false),
            Some(TargetState::Dropped {
                stop: Stop::Overtaken
            })
        );
    }

    #[test]
    fn only_a_full_run_of_the_branch_settles_earlier_trouble() {
        let earlier = [Target {
            state: TargetState::Deferred,
            ..Target::sample(1, "net", &[])
        }];
        let settles = |cause, args: &[&str]| {
            let args: Vec<String> = args.iter().map(ToString::to_string).collect();
            let order = ApplyRequest::new(
                Intent::Confirm,
                &Actor {
                    login: "ann".into(),
                    way: CommandSource::Slash,
                },
                args.into(),
            );
            !superseded_by(
                &Target {
                    cause,
                    order: Some(order),
                    ..Target::sample(2, "net", &[])
                },
                &earlier,
            )
            .is_empty()
        };
        assert!(settles(Trigger::Branch, &[]) && settles(Trigger::Branch, &["-replace=a.b"]));
        for partial in ["-target=a.b", "-refresh-only", "-destroy", "-var=a=b"] {
            assert!(!settles(Trigger::Branch, &[partial]), "{partial}");
        }
        assert!(!settles(Trigger::Pull, &[]));
    }
}
