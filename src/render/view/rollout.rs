//! The view of a rollout as a whole.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::plan::destroyed;
use super::tally::Tally;
use super::target::{Related, Target};
use super::{Lock, Names, Person, Pull};
use crate::config::SlackDetail;
use crate::domain::command::button::{has_remaining_layers, rollout_stamp};
use crate::domain::plan::repair::Repair;
use crate::domain::plan::{Report, Totals, engine_args};
use crate::domain::project::in_layers;
use crate::domain::rollout::recovery::Recovered;
use crate::domain::rollout::target::{Stop, TargetState};
use crate::domain::rollout::{Trigger, target};
use crate::domain::{TargetId, rollout};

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
            .map(|(_, target)| {
                let related = related.get(&target.id).cloned();
                Target::of(target, plans.get(&target.id), related, detail)
            })
            .collect();
        let is_well = |name: &String| {
            let blocker = targets
                .iter()
                .find(|target| target.project.name == *name)
                .map(|target| &target.state);
            !blocker.is_some_and(TargetState::is_unexpected_trouble)
        };
        for target in &mut all {
            target.is_blocker_well = target.blocker.as_ref().is_some_and(is_well);
        }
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
                .filter(|target| target.is_mended())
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
                && more_troubles == 0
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
        project: Target::of_group(&group),
    };
    groups.into_iter().map(trouble).collect()
}
