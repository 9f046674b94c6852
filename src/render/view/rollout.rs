//! Views of rollouts and of what went wrong with them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::plan::{WaysOut, destroyed};
use super::tally::Tally;
use super::{DIFFERENCES_SHOWN, Lock, Names, Person, Project, Pull};
use crate::config::SlackDetail;
use crate::domain::command::button::{has_remaining_layers, rollout_stamp};
use crate::domain::plan::repair::{Repair, StateLock};
use crate::domain::plan::{Difference, Report, Totals, engine_args};
use crate::domain::project::in_layers;
use crate::domain::rollout::gate::HoldReason;
use crate::domain::rollout::recovery::Recovered;
use crate::domain::rollout::target::{FailureKind, Stop, TargetState};
use crate::domain::rollout::{Trigger, target};
use crate::domain::{TargetId, rollout};
use crate::render::excerpt::excerpt;

const TROUBLES_SHOWN: usize = 5;

/// Where a rollout came from, and whom to call about it.
#[derive(Serialize)]
pub struct Origin {
    pub repo: String,
    pub branch: String,
    pub commit_url: String,
    /// The rollout's pull. `None` if it has none, as for a direct push.
    pub pull: Option<Pull>,
    pub asked_by: Option<Person>,
    pub allows_remaining: bool,
    /// The users and teams that `allow_apply` lets confirm a held plan. Empty if every writer may.
    pub may_confirm: Vec<String>,
    /// The people to call on for a held plan.
    pub confirmers: Vec<Person>,
    pub acknowledged_by: Option<String>,
    pub run_url: Option<String>,
    pub alerts_mention: Option<String>,
}

/// The rollout that a target waits behind, that has made its held plan void, or that has taken its
/// place.
#[derive(Clone, Serialize)]
pub struct Related {
    /// Whether it is the target's own rollout.
    pub is_own: bool,
    pub commit: String,
    pub pull: Option<u64>,
    pub author: String,
    /// Whether it is held there with a plan that can be confirmed.
    pub can_be_confirmed: bool,
}

#[derive(Serialize)]
pub struct Rollout {
    #[serde(flatten)]
    origin: Origin,
    commit: String,
    commit_author: String,
    cause: Trigger,
    /// How the rollout stands: `applying`, `applied`, `waiting`, `held`, `failed` or `stopped`.
    pub(super) state: &'static str,
    problem: Option<String>,
    is_resolved: bool,
    done: usize,
    total: usize,
    /// The projects, layer by layer, without the unchanged ones.
    pub(super) projects: Vec<Target>,
    unchanged: Names,
    applied: Names,
    /// What has been applied, in all the layers.
    applied_totals: Tally,
    /// The projects that it does not change, and that are here for the outputs that they read.
    dependents: Names,
    /// The projects whose directories it has deleted.
    removed: Names,
    /// The projects whose held plans are void.
    voided: Names,
    /// Whether all its trouble is with held plans that a later merge has overtaken.
    pub is_taken_over: bool,
    /// Whether this is the repeat of an alert.
    pub is_repeat: bool,
    /// The projects that had trouble earlier, and now have none, or another kind.
    mended: Vec<Target>,
    /// The projects that a later commit removed before they were fully applied.
    orphaned: Names,
    /// The projects that are still to be applied: queued, running, waiting or deferred.
    pending: Names,
    /// The projects that need a person, grouped by what is wrong.
    troubles: Vec<Trouble>,
    more_troubles: usize,
    is_refresh: bool,
    /// The verb of its repair, such as `state rm`, if it is one.
    repair: Option<&'static str>,
    only_plans: bool,
    args: String,
    /// The projects whose held plans can be confirmed.
    held: Names,
    /// What the plans in `held` add up to.
    held_totals: Tally,
    /// The addresses of what the plans in `held` destroy or replace.
    destroyed: Names,
    /// Set if a held destroy must be confirmed by someone other than those who caused it.
    second_person: Option<SecondPerson>,
    /// Whether the forge had the rollout on record as applied when data was lost.
    was_settled: bool,
    /// The stamp that `apply --plan` takes to confirm the held plans.
    stamp: String,
    /// The projects that a policy blocks.
    blocked: Names,
    /// The projects that can be tried again.
    failed: Names,
    /// The projects to which nothing is applied until they are resolved.
    paused: Names,
    /// The projects that a person has marked as resolved.
    by_hand: Names,
    /// The projects that a later commit has dealt with.
    superseded: Names,
    /// Whether the rollout's only trouble is that someone cancelled it.
    is_cancelled: bool,
    locks: Vec<Lock>,
    /// Whether the rollout's only trouble is with plans that were known to be provisional.
    is_next_layer: bool,
    has_remaining_layers: bool,
    /// The stage that waits to be promoted.
    promotion: Option<String>,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Target {
    pub(super) name: String,
    state: &'static str,
    totals: Option<Tally>,
    blocker: Option<String>,
    superseded_by: Option<String>,
    is_orphaned: bool,
    reason: Option<HoldReason>,
    differences: Vec<Difference>,
    first_differences: Vec<Difference>,
    more_differences: usize,
    ways_out: Option<WaysOut>,
    /// The plan that is held, or that a refresh applied.
    plan: Option<Project>,
    stage: Option<FailureKind>,
    error: String,
    excerpt: String,
    completed: Option<Names>,
    /// The addresses that were destroyed for a replacement that was not finished.
    unreplaced: Option<Names>,
    lock_id: Option<String>,
    state_lock: Option<StateLock>,
    repair: Option<&'static str>,
    /// Whether it stands for what a deleted project has left.
    is_removal: bool,
    /// Whether its code was deleted, as opposed to being ignored.
    is_deleted: bool,
    /// Whether its plan was made again after a passing failure.
    was_retried: bool,
    /// A file or folder on the server that has been kept.
    kept: Option<String>,
    /// The server that started the engine, while it is silent.
    server: Option<String>,
    /// Whether that was a runner, and not a server.
    is_on_runner: bool,
    /// The lock that it waits for.
    lock: Option<Lock>,
    /// Whether its held plan is void, and so cannot be confirmed.
    is_void: bool,
    /// Whether the apply branch calls for this apply, as opposed to a person alone.
    is_owed: bool,
    is_refresh: bool,
    stop: Option<Stop>,
    resolved_by: Option<String>,
    resolution: String,
    /// Whether it is held as its reviewers were told that it might be.
    is_expected: bool,
    /// Its stage, if that waits to be promoted.
    promotion: Option<String>,
    /// Whether the project that it waits behind has no unexpected trouble: that one may need a
    /// person's confirmation, but no repair.
    is_blocker_well: bool,
    /// Whether its workflow ignored the plan file, so that what it did was not checked.
    was_unchecked: bool,
    related: Option<Related>,
    /// The trouble that it has come out of.
    earlier: Option<EarlierTrouble>,
    /// Whether it has failed with the error that it had failed with before.
    is_same_error: bool,
    /// Whether that error has been shown where this is. A template that knows so sets it.
    was_shown: bool,
    /// Who last asked for it, as by confirming it or having it tried again.
    asker: Option<String>,
}

#[derive(Clone, Serialize)]
struct EarlierTrouble {
    /// `failed`, `unknown` or `held`.
    state: &'static str,
    excerpt: String,
}

#[derive(Default, Serialize)]
struct SecondPerson {
    causers: BTreeSet<String>,
    /// Whether one who caused the destroy is unknown, as the forge does not say who pushed.
    has_unknown: bool,
    /// Who has given the first of two confirmations.
    confirmed_by: Option<String>,
}

impl SecondPerson {
    fn of(targets: &[target::Target]) -> Option<Self> {
        let mut all = Self::default();
        for destruction in targets
            .iter()
            .filter_map(|target| Some(&target.destructive_hold()?.destruction))
        {
            all.causers.extend(
                destruction
                    .causers
                    .iter()
                    .flat_map(|causers| causers.logins.clone()),
            );
            all.has_unknown |= destruction
                .causers
                .as_ref()
                .is_some_and(|causers| causers.has_unknown);
            all.confirmed_by = all.confirmed_by.or(destruction.confirmed_by.clone());
        }
        (all.has_unknown || !all.causers.is_empty()).then_some(all)
    }
}

#[derive(Serialize)]
struct Trouble {
    names: Names,
    /// The first project of the group, which stands for all of them.
    project: Target,
}

#[derive(Serialize)]
pub struct Drift {
    pub repo: String,
    pub branch: String,
    pub project: Project,
    pub is_resolved: bool,
    pub alerts_mention: Option<String>,
}

/// An apply branch that cannot be followed.
#[derive(Serialize)]
pub struct Branch {
    pub repo: String,
    pub branch: String,
    pub last_commit: String,
    pub is_resolved: bool,
    pub error: Option<String>,
    pub alerts_mention: Option<String>,
}

impl Rollout {
    pub fn of(
        origin: Origin,
        rollout: &rollout::Rollout,
        targets: &[target::Target],
        plans: &BTreeMap<TargetId, Report>,
        related: &BTreeMap<TargetId, Related>,
        detail: SlackDetail,
    ) -> Self {
        let ordered = in_layers(targets.iter().collect(), |target| &target.project);
        let mut all: Vec<Target> = ordered
            .iter()
            .map(|(_, target)| Target {
                related: related.get(&target.id).cloned(),
                ..Target::of(target, plans.get(&target.id), detail)
            })
            .collect();
        let is_well = |name: &String| {
            let blocker = targets
                .iter()
                .find(|target| target.project.name == *name)
                .map(|target| &target.state);
            !blocker.is_some_and(TargetState::is_unexpected_trouble)
        };
        all.iter_mut().for_each(|target| {
            target.is_blocker_well = target.blocker.as_ref().is_some_and(is_well)
        });
        let named = |states: &[&str]| {
            all.iter()
                .filter(|target| states.contains(&target.state))
                .map(|target| target.name.clone())
                .collect()
        };
        let those = |wanted: &dyn Fn(&target::Target) -> bool| {
            ordered
                .iter()
                .filter(|(_, target)| wanted(target))
                .map(|(_, target)| target.project.name.clone())
                .collect()
        };
        let held_plans = targets
            .iter()
            .filter(|target| target.can_be_confirmed())
            .filter_map(|target| plans.get(&target.id));
        let asked = targets.iter().find(|target| !target.is_dependent);
        let args = asked
            .iter()
            .flat_map(|target| target.operation().given_args());
        let holders = targets.iter().filter_map(|target| target.state.lock());
        let mut troubles = group(
            all.iter()
                .filter(|target| ["held", "failed", "unknown"].contains(&target.state)),
        );
        let more_troubles: usize = troubles
            .drain(TROUBLES_SHOWN.min(troubles.len())..)
            .map(|trouble| trouble.names.count)
            .sum();
        let applied_totals = targets.iter().filter_map(|target| match target.state {
            TargetState::Applied { totals } => Some(totals),
            _ => None,
        });
        let is_mended = |target: &&Target| {
            let earlier = target.earlier.as_ref();
            earlier.is_some_and(|it| it.state != target.state)
        };
        Self {
            origin,
            applied_totals: applied_totals.sum::<Totals>().into(),
            dependents: those(&|target| target.is_dependent),
            removed: named(&["removed"]),
            voided: those(&target::Target::has_void_plan),
            is_taken_over: !troubles.is_empty()
                && more_troubles == 0
                && troubles
                    .iter()
                    .all(|it| it.project.is_void && it.project.related.is_some()),
            is_repeat: false,
            mended: all
                .iter()
                .filter(is_mended)
                .take(TROUBLES_SHOWN)
                .cloned()
                .collect(),
            commit: rollout.commit.short().to_owned(),
            commit_author: rollout.commit_author.clone(),
            state: rollout.state(targets),
            cause: rollout.cause,
            is_refresh: asked.is_some_and(target::Target::is_refresh),
            repair: asked.and_then(target::Target::repair).map(Repair::verb),
            only_plans: !targets.is_empty()
                && targets
                    .iter()
                    .all(|target| target.only_plans() || is_proposal(target)),
            args: engine_args::shown(args),
            held: those(&target::Target::can_be_confirmed),
            blocked: those(&target::Target::is_blocked_by_policy),
            held_totals: held_plans
                .clone()
                .map(Report::totals)
                .sum::<Totals>()
                .into(),
            destroyed: destroyed(held_plans),
            second_person: SecondPerson::of(targets),
            was_settled: rollout.recovered == Some(Recovered::Settled),
            stamp: rollout_stamp(rollout, targets),
            failed: those(&|target| target.can_be_retried() && target.held_plan().is_none()),
            paused: those(&|target| target.state.pauses_project()),
            by_hand: named(&["resolved"]),
            superseded: named(&["superseded"]),
            is_cancelled: !troubles.is_empty()
                && troubles
                    .iter()
                    .all(|trouble| matches!(trouble.project.stop, Some(Stop::Cancelled { .. }))),
            locks: Lock::grouped(holders),
            is_next_layer: !troubles.is_empty()
                && !targets
                    .iter()
                    .any(|target| target.state.is_unexpected_trouble()),
            has_remaining_layers: has_remaining_layers(targets),
            promotion: all.iter().find_map(|target| target.promotion.clone()),
            problem: rollout.problem.clone(),
            is_resolved: rollout.resolved,
            done: targets
                .iter()
                .filter(|target| {
                    target.state.is_resolved()
                        && !matches!(target.state, TargetState::Dropped { .. })
                })
                .count(),
            total: targets.len(),
            unchanged: named(&["unchanged"]),
            applied: named(&["applied"]),
            orphaned: all
                .iter()
                .filter(|target| target.is_orphaned)
                .map(|target| target.name.clone())
                .collect(),
            pending: named(&["queued", "running", "waiting", "deferred"]),
            troubles,
            more_troubles,
            projects: all
                .iter()
                .filter(|target| target.state != "unchanged")
                .cloned()
                .collect(),
        }
    }

    /// Returns the projects that a state lock of the engine's own is in the way of.
    pub fn behind_state_locks(&self) -> impl Iterator<Item = String> {
        let locked = self.projects.iter().filter(|it| it.lock_id.is_some());
        locked.map(|target| target.name.clone())
    }

    /// Returns the view with `run_url` as the link to its page.
    pub fn linked_to(self, run_url: Option<String>) -> Self {
        Self {
            origin: Origin {
                run_url,
                ..self.origin
            },
            ..self
        }
    }
}

/// Whether a target comes from `apply` on a repository and has no reviewed plan. All that such a
/// target can do by itself is plan.
fn is_proposal(target: &target::Target) -> bool {
    target.cause == Trigger::Branch && target.reviewed_plan.is_none() && target.applies_code()
}

fn group<'a>(troubled: impl Iterator<Item = &'a Target>) -> Vec<Trouble> {
    let mut groups: Vec<Vec<&Target>> = Vec::new();
    for target in troubled {
        match groups
            .iter_mut()
            .find(|group| group[0].has_same_trouble(target))
        {
            Some(group) => group.push(target),
            None => groups.push(vec![target]),
        }
    }
    let trouble = |group: Vec<&Target>| Trouble {
        names: group.iter().map(|target| target.name.clone()).collect(),
        project: group[0].clone(),
    };
    groups.into_iter().map(trouble).collect()
}

impl Target {
    fn of(target: &target::Target, plan: Option<&Report>, detail: SlackDetail) -> Self {
        let name = &target.project.name;
        let error_of = |state: &TargetState| match state {
            TargetState::Failed(failure) => excerpt(&failure.error),
            _ => String::new(),
        };
        let is_transient = |state: &TargetState| matches!(state, TargetState::Failed(it) if it.stage == FailureKind::Transient);
        let has_story = |state: &&TargetState| {
            !is_transient(state) && (target.moves_project() || state.word() != "held")
        };
        let earlier = target
            .earlier_trouble
            .as_ref()
            .filter(has_story)
            .map(|state| EarlierTrouble {
                state: state.word(),
                excerpt: error_of(state),
            });
        let bare = Self {
            is_same_error: earlier
                .as_ref()
                .is_some_and(|it| !it.excerpt.is_empty() && it.excerpt == error_of(&target.state)),
            earlier,
            asker: target.asker().map(|actor| actor.login.clone()),
            name: name.clone(),
            state: target.state.word(),
            is_refresh: target.is_refresh(),
            repair: target.repair().map(Repair::verb),
            is_removal: target.is_removal(),
            is_deleted: target.project.is_deleted,
            was_retried: target.earlier_trouble.as_ref().is_some_and(is_transient)
                || plan.is_some_and(|it| it.was_retried),
            state_lock: target.state.state_lock(),
            is_owed: target.is_owed(),
            was_unchecked: target.state.may_have_changed_project()
                && plan.is_some_and(|it| it.unchecked_apply.is_some()),
            ..Self::default()
        };
        let differences = match &target.state {
            TargetState::Held(hold) => &hold.differences[..],
            _ => &[],
        };
        let plan = plan.map(|report| Project::of_differences(name, report, differences, detail));
        match &target.state {
            TargetState::Queued
            | TargetState::Deferred
            | TargetState::Running
            | TargetState::Unchanged
            | TargetState::Removed => bare,
            TargetState::Waiting { blocker } => Self {
                blocker: Some(blocker.clone()),
                ..bare
            },
            TargetState::Applied { totals } => Self {
                totals: Some((*totals).into()),
                plan: plan.filter(|_| target.is_refresh()),
                ..bare
            },
            TargetState::Locked(holder) => Self {
                blocker: Some(name.clone()),
                lock: Lock::grouped([holder]).pop(),
                ..bare
            },
            TargetState::Unpromoted { stage, totals, .. } => Self {
                blocker: Some(name.clone()),
                promotion: Some(stage.clone()),
                totals: Some((*totals).into()),
                ..bare
            },
            TargetState::Resolved { login, reason } => Self {
                resolved_by: Some(login.clone()),
                resolution: reason.clone(),
                ..bare
            },
            TargetState::Dropped { stop } => Self {
                stop: Some(stop.clone()),
                ..bare
            },
            TargetState::Superseded { by, orphaned } => Self {
                superseded_by: Some(by.short().to_owned()),
                is_orphaned: *orphaned,
                ..bare
            },
            TargetState::Unknown {
                folder,
                server,
                is_on_runner,
            } => Self {
                is_on_runner: *is_on_runner,
                kept: Some(folder.clone()),
                server: server.clone(),
                ..bare
            },
            TargetState::Held(hold) => Self {
                totals: Some(hold.totals.into()),
                reason: Some(hold.reason),
                differences: hold.differences.clone(),
                first_differences: hold
                    .differences
                    .iter()
                    .take(DIFFERENCES_SHOWN)
                    .cloned()
                    .collect(),
                more_differences: hold.differences.len().saturating_sub(DIFFERENCES_SHOWN),
                ways_out: (hold.reason == HoldReason::Differs
                    && !hold.is_expected
                    && !hold.is_void)
                    .then(|| WaysOut::of(&hold.differences)),
                is_void: hold.is_void,
                is_expected: hold.is_expected,
                plan,
                ..bare
            },
            TargetState::Failed(failure) => Self {
                stage: Some(failure.stage),
                error: failure.error.clone(),
                excerpt: match failure.stage {
                    FailureKind::StillRead | FailureKind::MayBeImported => String::new(),
                    _ => excerpt(&failure.error),
                },
                completed: Some(failure.completed.iter().cloned().collect()),
                unreplaced: Some(failure.unreplaced.iter().cloned().collect()),
                lock_id: failure.lock_id.clone(),
                kept: failure.unsaved_state.clone(),
                stop: failure.stop.clone(),
                ..bare
            },
        }
    }

    pub(super) fn summarized(self) -> Self {
        let plan = self.plan.map(Project::summarized);
        Self {
            error: self.excerpt.clone(),
            differences: self.first_differences.clone(),
            plan,
            ..self
        }
    }

    fn has_same_trouble(&self, other: &Self) -> bool {
        (self.state, self.reason, self.stage, &self.excerpt)
            == (other.state, other.reason, other.stage, &other.excerpt)
            && (&self.differences, &self.kept, &self.lock_id)
                == (&other.differences, &other.kept, &other.lock_id)
            && (&self.completed, &self.stop, self.is_void)
                == (&other.completed, &other.stop, other.is_void)
            && (&self.unreplaced, self.is_expected) == (&other.unreplaced, other.is_expected)
            && self.related.is_some() == other.related.is_some()
            && self.reason != Some(HoldReason::Policy)
    }
}
