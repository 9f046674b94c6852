//! Which targets may start: by stage and dependency within a rollout, and in the order of rollouts
//! across them.

use super::lock::{Lock, in_the_way, wanted_by};
use super::stages::{Staged, Stages};
use super::target::{Target, TargetState};

/// Returns the next state of each of a repository's targets, in the order given.
///
/// Only targets that have not started change: to running, queued, waiting, locked or deferred.
pub fn next_states(targets: &[Target], locks: &[Lock], stages: &Stages) -> Vec<TargetState> {
    let staged = stages.place(targets);
    let mut order: Vec<usize> = (0..targets.len())
        .filter(|&index| !targets[index].state.is_resolved())
        .collect();
    order.sort_by_key(|&at| {
        (
            targets[at].rollout_number,
            staged[at].turn,
            targets[at].project.upstream.len(),
        )
    });

    let mut states: Vec<TargetState> = targets.iter().map(|target| target.state.clone()).collect();
    let pauses: Vec<&Target> = targets
        .iter()
        .filter(|target| target.state.pauses_project())
        .collect();
    let mut ahead: Vec<Ahead> = Vec::with_capacity(order.len());
    for index in order {
        let target = &targets[index];
        let mut stuck_on = match target.state {
            TargetState::Deferred => blocked_by(target, &ahead, locks).or(Some(target)),
            _ => (target.state.is_troubled() || target.state.is_unpromoted()).then_some(target),
        };
        let is_left_to_later = || target.cause.is_owed() && is_overtaken(target, targets);
        if target.state.is_unpromoted() && is_left_to_later() {
            states[index] = TargetState::Deferred;
        } else if target.state.is_pending() && !target.state.is_unpromoted() {
            let pause = paused_by(target, &pauses);
            let lock = in_the_way(target, locks);
            let lacks_locks = target
                .applied_pull()
                .is_some_and(|pull| wanted_by(pull, locks).next().is_some());
            let earlier_stages = earlier_stages(staged[index], &staged, &ahead, locks);
            stuck_on = pause
                .or(lock.map(|_| target))
                .or_else(|| blocked_by(target, &ahead, locks))
                .or_else(|| undestroyed_dependent(target, targets))
                .or_else(|| paused_upstream(target, &pauses))
                .or_else(|| earlier_stages.iter().find_map(|blocker| *blocker));
            states[index] = match (stuck_on, lock.filter(|_| pause.is_none())) {
                (_, Some(lock)) => TargetState::Locked(lock.holder.clone()),
                (Some(_), _) if is_left_to_later() => TargetState::Deferred,
                (Some(blocker), _) => TargetState::Waiting {
                    blocker: blocker.project.name.clone(),
                },
                _ if lacks_locks
                    || !earlier_stages.is_empty()
                    || must_queue(target, &ahead, targets) =>
                {
                    TargetState::Queued
                }
                _ => TargetState::Running,
            };
            // It is waiting for merges to end, so they must not queue behind it.
            if lacks_locks {
                stuck_on = stuck_on.or(Some(target));
            }
        }
        ahead.push(Ahead {
            target,
            staged: staged[index],
            stuck_on,
        });
    }
    states
}

/// Returns whether it changes something, or stands before a target that does. The rest can wait for
/// those.
pub fn is_awaited(target: &Target, targets: &[Target], stages: &Stages) -> bool {
    let follows = |other: &Target| {
        other.project_id == target.project_id || stages.must_follow(&other.project, &target.project)
    };
    !target.expected_clean
        || targets
            .iter()
            .any(|other| !other.expected_clean && other.state.is_pending() && follows(other))
}

/// An unresolved target that comes first, and the target that keeps it from moving, if any.
struct Ahead<'a> {
    target: &'a Target,
    staged: Staged<'a>,
    stuck_on: Option<&'a Target>,
}

/// Returns what each unfinished target of an earlier stage is stuck on, if anything.
///
/// The target's commit also has the changes of every merge that its project has yet to get, so
/// their stages count too.
fn earlier_stages<'a>(
    own: Staged,
    all: &[Staged<'a>],
    ahead: &[Ahead<'a>],
    locks: &[Lock],
) -> Vec<Option<&'a Target>> {
    let target = own.target;
    let owed = ahead
        .iter()
        .map(|other| other.target)
        .filter(|it| it.project_id == target.project_id && it.cause.is_owed());
    let rollouts: Vec<_> = owed
        .map(|other| &other.rollout)
        .chain([&target.rollout])
        .collect();
    let troubled = all
        .iter()
        .filter(|other| other.target.state.is_troubled())
        .map(|other| (*other, Some(other.target)));
    let unfinished = ahead.iter().map(|other| (other.staged, other.stuck_on));
    troubled
        .chain(unfinished)
        .filter(|(other, _)| {
            keeps_order(target) && other.precedes(own) && rollouts.contains(&&other.target.rollout)
        })
        .map(|(_, stuck_on)| stuck_on)
        .filter(|stuck_on| stuck_on.is_none_or(|blocker| !may_mend(target, blocker, locks)))
        .collect()
}

/// Returns whether it waits for its upstream projects, and for earlier stages.
fn keeps_order(target: &Target) -> bool {
    !target.only_plans() && target.moves_project()
}

/// Finds a deleted project that has to be destroyed or kept before this one is destroyed.
fn undestroyed_dependent<'a>(target: &Target, targets: &'a [Target]) -> Option<&'a Target> {
    if !target.is_removal() || target.only_plans() {
        return None;
    }
    targets.iter().find(|other| {
        other.is_removal()
            && !other.state.is_resolved()
            && other.project.upstream.contains(&target.project.key)
    })
}

/// Finds the target that pauses this one's project. A repair is how a paused project is mended, so
/// only an engine that may still be running stops it.
fn paused_by<'a>(target: &Target, pauses: &[&'a Target]) -> Option<&'a Target> {
    let stops_it = |other: &&Target| target.repair().is_none() || other.state.may_be_running();
    pauses
        .iter()
        .copied()
        .filter(stops_it)
        .find(|other| !target.only_plans() && other.project_id == target.project_id)
}

/// Finds the upstream target that pauses this one. Even that of a later rollout does, as its engine
/// may still be running.
fn paused_upstream<'a>(target: &Target, pauses: &[&'a Target]) -> Option<&'a Target> {
    pauses
        .iter()
        .copied()
        .find(|other| keeps_order(target) && target.project.upstream.contains(&other.project.key))
}

/// Returns whether a later landing changes the project too. That one was reviewed against the state
/// as it is, and may be a revert, so a target that could not start must not slip in before it.
pub fn is_overtaken(target: &Target, targets: &[Target]) -> bool {
    targets.iter().any(|other| {
        let is_later =
            other.project_id == target.project_id && other.rollout_number > target.rollout_number;
        is_later && other.cause.is_owed() && !other.is_dependent && !other.state.is_resolved()
    })
}

fn blocked_by<'a>(target: &Target, ahead: &[Ahead<'a>], locks: &[Lock]) -> Option<&'a Target> {
    let upstream = ahead
        .iter()
        .filter(|other| {
            keeps_order(target) && target.project.upstream.contains(&other.target.project.key)
        })
        .filter(|other| {
            other.target.cause.is_owed()
                || other.target.rollout == target.rollout
                || other.target.state.pauses_project()
        });
    // Nobody reviewed a plan of a dependent, so it would be held with the changes that wait for
    // promotion.
    let awaits_promotion = |other: &&Target| {
        target.is_dependent
            && other.project_id == target.project_id
            && other.cause.is_owed()
            && other.state.is_unpromoted()
    };
    let mut blockers = upstream.filter_map(|other| other.stuck_on);
    let mut earlier = ahead.iter().map(|other| other.target);
    blockers
        .find(|blocker| !may_mend(target, blocker, locks))
        .or_else(|| earlier.find(awaits_promotion))
}

/// Returns whether a target may pass `blocker`: trouble on a project of its own is what it, or its
/// pull, may be about to mend.
fn may_mend(target: &Target, blocker: &Target, locks: &[Lock]) -> bool {
    let is_locked_by = |pull| {
        locks
            .iter()
            .any(|lock| lock.is_of(pull) && lock.covers(&blocker.project_id))
    };
    let is_pulls_own =
        blocker.rollout != target.rollout && target.applied_pull().is_some_and(is_locked_by);
    blocker.project_id == target.project_id || is_pulls_own
}

fn must_queue(target: &Target, ahead: &[Ahead], targets: &[Target]) -> bool {
    // An earlier dependent goes first too: it was reviewed against the outputs as they are now.
    let related = |other: &Target| {
        other.project_id == target.project_id
            || target.project.upstream.contains(&other.project.key)
            || other.project.upstream.contains(&target.project.key)
            || (target.project.config.applies_alone && other.rollout == target.rollout)
    };
    ahead
        .iter()
        .any(|other| other.stuck_on.is_none() && related(other.target))
        || targets
            .iter()
            .any(|other| other.state == TargetState::Running && related(other))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::actor::{Actor, CommandSource};
    use crate::domain::plan::operation::Operation;
    use crate::domain::rollout::Trigger;
    use crate::domain::rollout::target::{ApplyRequest, Failure, FailureKind, Intent};

    /// A rollout, a project, its upstream, its state now, and the state expected next.
    type Row<'a> = (i64, &'a str, &'a [&'a str], &'a str, &'a str);

    #[track_caller]
    fn check(rows: &[Row]) {
        check_under(&[], rows);
    }

    /// Checks the next state of each row. Rollouts are landings, except that 7 applies pull 7, and
    /// 8 and 9 are an apply and a plan that `ann` asked for.
    #[track_caller]
    fn check_under(locks: &[Lock], rows: &[Row]) {
        let state = |word: &str| match word.split_once(' ') {
            Some(("behind", blocker)) => TargetState::Waiting {
                blocker: blocker.to_owned(),
            },
            Some(("lock", at)) => {
                TargetState::Locked(locks[at.parse::<usize>().unwrap()].holder.clone())
            }
            _ => match word {
                "queued" | "dependent" => TargetState::Queued,
                "deferred" => TargetState::Deferred,
                "unpromoted" => TargetState::Unpromoted {
                    destroyed: Vec::new(),
                    stage: String::new(),
                    totals: Default::default(),
                },
                "unsaved" => TargetState::Failed(Failure {
                    unsaved_state: Some(String::new()),
                    ..Failure::new(FailureKind::Apply, String::new())
                }),
                "running" => TargetState::Running,
                "done" => TargetState::Unchanged,
                "failed" => TargetState::Failed(Failure::new(FailureKind::Apply, String::new())),
                "unknown" => TargetState::Unknown {
                    is_on_runner: false,
                    folder: String::new(),
                    server: None,
                },
                other => panic!("no state is called {other}"),
            },
        };
        let ann = Actor {
            login: "ann".into(),
            way: CommandSource::Slash,
        };
        let target = |&(number, name, upstream, now, _): &Row| {
            let (cause, intent) = match number {
                7 => (Trigger::Pull, Some(Intent::Apply)),
                8 => (Trigger::Branch, Some(Intent::Apply)),
                9 => (Trigger::Branch, Some(Intent::Plan)),
                _ => (Trigger::Landing, None),
            };
            Target {
                cause,
                pull: Some(number.to_string().into()),
                order: intent.map(|intent| ApplyRequest::new(intent, &ann, Operation::APPLY)),
                is_dependent: now == "dependent",
                state: state(now),
                ..Target::sample(number, name, upstream)
            }
        };
        let targets: Vec<Target> = rows.iter().map(target).collect();
        assert_eq!(
            next_states(&targets, locks, &Stages::sample()),
            rows.iter().map(|row| state(row.4)).collect::<Vec<_>>()
        );
    }

    #[test]
    fn a_clean_project_is_hurried_only_for_a_change_that_waits_for_it() {
        let clean = |name| Target {
            expected_clean: true,
            ..Target::sample(1, name, &[])
        };
        let targets = [
            clean("net"),
            clean("dev/a"),
            clean("dns"),
            Target::sample(1, "prod/app", &["net"]),
        ];
        assert_eq!(
            targets
                .each_ref()
                .map(|it| is_awaited(it, &targets, &Stages::sample())),
            [true, true, false, true]
        );
    }

    #[test]
    fn a_lock_stops_merges_and_other_peoples_applies_but_no_plan() {
        let locks = [
            Lock::sample("net", "Ann", true),
            Lock::sample("db", "bob", true),
        ];
        check_under(
            &locks,
            &[
                (1, "net", &[], "queued", "lock 0"),
                (1, "app", &["net"], "queued", "behind net"),
                (8, "net", &[], "queued", "running"),
                (8, "db", &[], "queued", "lock 1"),
                (9, "db", &[], "queued", "running"),
            ],
        );
        check_under(
            &[
                Lock::sample("new", "bob", true),
                Lock::sample("", "bob", true),
            ],
            &[(1, "new", &[], "queued", "lock 1")],
        );
    }

    #[test]
    fn an_unknown_outcome_holds_up_even_an_earlier_merge_that_depends_on_it() {
        check_under(
            &[],
            &[
                (1, "app", &["net"], "queued", "behind net"),
                (2, "net", &[], "unknown", "unknown"),
            ],
        );
    }

    #[test]
    fn a_pull_never_waits_for_a_merge_that_waits_for_it() {
        let held = [
            Lock::sample("net", "#7", true),
            Lock::sample("app", "#7", true),
        ];
        check_under(
            &held,
            &[
                (1, "net", &[], "queued", "lock 0"),
                (1, "db", &["net"], "queued", "behind net"),
                (7, "app", &["db", "net"], "queued", "running"),
            ],
        );
        check_under(
            &held,
            &[
                (1, "net", &[], "queued", "lock 0"),
                (1, "db", &["net"], "deferred", "deferred"),
                (2, "db", &["net"], "queued", "behind net"),
                (7, "app", &["db", "net"], "queued", "running"),
            ],
        );
        let wanted = [Lock::sample("net", "#7", false)];
        check_under(
            &wanted,
            &[
                (7, "net", &[], "queued", "queued"),
                (10, "net", &[], "queued", "running"),
            ],
        );
    }

    #[test]
    fn a_pull_starts_nothing_until_it_has_all_its_locks() {
        let locks = [
            Lock::sample("db", "#3", true),
            Lock::sample("db", "#7", false),
            Lock::sample("dns", "#7", false),
        ];
        check_under(
            &locks,
            &[
                (7, "db", &[], "queued", "lock 0"),
                (7, "dns", &[], "queued", "lock 0"),
            ],
        );
    }

    #[test]
    fn what_a_person_asked_for_holds_up_only_its_own_dependents() {
        check(&[
            (8, "net", &[], "failed", "failed"),
            (8, "db", &["net"], "queued", "behind net"),
            (10, "app", &["net"], "queued", "running"),
        ]);
        check(&[
            (7, "net", &[], "unknown", "unknown"),
            (10, "app", &["net"], "queued", "behind net"),
        ]);
    }

    #[test]
    fn a_project_starts_once_its_own_upstream_is_done() {
        check(&[
            (1, "app", &["db", "net"], "queued", "queued"),
            (1, "db", &["net"], "queued", "running"),
            (1, "net", &[], "done", "done"),
            (1, "dns", &[], "queued", "running"),
        ]);
    }

    #[test]
    fn landings_keep_their_order_on_a_project_and_on_its_dependents() {
        check(&[
            (2, "net", &[], "queued", "queued"),
            (1, "net", &[], "queued", "running"),
        ]);
        check(&[
            (1, "app", &["net"], "queued", "running"),
            (2, "net", &[], "queued", "queued"),
        ]);
        check(&[
            (1, "net", &[], "queued", "queued"),
            (2, "net", &[], "running", "running"),
        ]);
    }

    #[test]
    fn a_failure_stops_dependents_of_any_later_landing_and_nothing_else() {
        check(&[
            (1, "early", &["net"], "queued", "running"),
            (2, "net", &[], "failed", "failed"),
            (2, "db", &["net"], "queued", "behind net"),
            (3, "app", &["db", "net"], "queued", "behind net"),
            (3, "dns", &[], "queued", "running"),
        ]);
    }

    #[test]
    fn the_fix_for_a_failure_goes_ahead() {
        check(&[
            (1, "net", &[], "failed", "failed"),
            (1, "app", &["net"], "behind net", "behind net"),
            (2, "net", &[], "queued", "running"),
        ]);
    }

    #[test]
    fn a_fix_that_turns_the_dependency_around_does_not_wait_for_itself() {
        check(&[
            (1, "a", &[], "failed", "failed"),
            (1, "b", &["a"], "behind a", "behind a"),
            (2, "a", &["b"], "queued", "running"),
        ]);
    }

    #[test]
    fn a_waiting_target_is_left_to_a_later_landing_that_changes_its_project() {
        check(&[
            (1, "net", &[], "failed", "failed"),
            (1, "app", &["net"], "behind net", "deferred"),
            (1, "db", &["net"], "behind net", "behind net"),
            (2, "net", &[], "queued", "running"),
            (2, "app", &["net"], "queued", "behind net"),
            (2, "db", &["net"], "dependent", "behind net"),
        ]);
        check(&[
            (1, "app", &["net"], "deferred", "deferred"),
            (1, "web", &["app", "net"], "behind net", "behind app"),
            (2, "app", &["net"], "behind net", "running"),
        ]);
    }

    #[test]
    fn a_stage_starts_only_when_the_earlier_ones_have_succeeded() {
        let with_dev = |now, next, prod| {
            check(&[
                (1, "prod/a", &[], "queued", prod),
                (1, "dev/b", &[], now, next),
                (1, "dns", &[], "queued", "running"),
            ]);
        };
        with_dev("queued", "running", "queued");
        with_dev("failed", "failed", "behind dev/b");
        with_dev("unpromoted", "unpromoted", "behind dev/b");
        with_dev("done", "done", "running");
    }

    #[test]
    fn a_later_run_cannot_carry_a_change_past_the_stage_that_it_failed_in() {
        check(&[
            (1, "dev/a", &[], "failed", "failed"),
            (1, "prod/a", &[], "behind dev/a", "deferred"),
            (2, "prod/a", &[], "queued", "behind dev/a"),
            (3, "prod/other", &[], "queued", "running"),
            (4, "dev/a", &[], "queued", "running"),
            (8, "prod/a", &[], "queued", "behind dev/a"),
        ]);
    }

    #[test]
    fn what_an_earlier_stage_depends_on_goes_with_it_unless_that_stage_has_failed() {
        let with_other = |now, next, upstream| {
            check(&[
                (
                    1,
                    "dev/a",
                    &["prod/a"],
                    "queued",
                    if upstream == "running" {
                        "queued"
                    } else {
                        upstream
                    },
                ),
                (1, "dev/b", &["prod/b"], now, next),
                (1, "prod/a", &[], "queued", upstream),
                (1, "prod/b", &[], "done", "done"),
                (
                    1,
                    "prod/c",
                    &[],
                    "queued",
                    if upstream == "running" {
                        "queued"
                    } else {
                        upstream
                    },
                ),
            ]);
        };
        with_other("queued", "running", "running");
        with_other("failed", "failed", "behind dev/b");
    }

    #[test]
    fn a_target_waits_for_its_promotion_until_a_later_merge_takes_it_over() {
        check(&[
            (1, "prod/a", &[], "unpromoted", "unpromoted"),
            (2, "prod/a", &[], "dependent", "behind prod/a"),
        ]);
        check(&[
            (8, "prod/a", &[], "unpromoted", "unpromoted"),
            (10, "prod/a", &[], "dependent", "running"),
        ]);
        check(&[
            (1, "prod/a", &[], "unpromoted", "deferred"),
            (2, "prod/a", &[], "queued", "running"),
        ]);
    }

    #[test]
    fn a_state_that_may_be_incomplete_pauses_its_project() {
        check(&[
            (1, "net", &[], "unsaved", "unsaved"),
            (2, "net", &[], "queued", "behind net"),
        ]);
        check(&[
            (1, "net", &[], "unknown", "unknown"),
            (2, "net", &[], "queued", "behind net"),
        ]);
    }
}
