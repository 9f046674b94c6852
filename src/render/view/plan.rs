//! Views of plans.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Names;
use super::changes::{Entries, Entry};
use super::project::{ChangeList, MESSAGES_SHOWN, Project, Room};
use super::tally::Tally;
use crate::config::SlackDetail;
use crate::domain::plan::attributes::Attribute;
use crate::domain::plan::look_ahead::LookAheadResult;
use crate::domain::plan::{
    Change, Class, Difference, Report, Totals, Verdict, engine_args, without_keys,
};
use crate::domain::project::in_layers;
use crate::domain::pull::run::early_plan::EarlyChange;
use crate::domain::pull::run::{self, Problem, ProjectPlan, RunResults, RunState};
use crate::render::excerpt::excerpt;
use crate::render::flowchart;

const MAX_CHARTED: usize = 40;
/// The most projects that are listed while they are still being planned.
const PLANNING_SHOWN: usize = 20;

/// The view of one run of a pull, with the plans of all its projects.
#[derive(Serialize)]
pub struct Plan {
    commit: String,
    base_branch: String,
    state: RunState,
    is_stale: bool,
    /// Whether the comment that shows this run is on the pull.
    is_visible: bool,
    /// What went wrong with the run as a whole, if anything: `conflict`, `configuration`, `hook`,
    /// `too_large`, `unposted` or `fault`.
    problem: Option<&'static str>,
    error: String,
    conflicts: Names,
    done: usize,
    total: usize,
    totals: Tally,
    is_layered: bool,
    /// The projects by layer, without those in `clean`.
    layers: Vec<Layer>,
    /// How many projects that are still being planned are left out of `layers`.
    more_planning: usize,
    /// What plans without a refresh have found in projects that are still being planned.
    early_plans: Vec<EarlyPlan>,
    clean: Names,
    failed: Names,
    removed: Names,
    /// What the projects that it deletes still have in their states.
    orphans: Vec<Orphans>,
    /// The rest of `removed`: the projects that it ignores or excludes, and those that were not planned.
    left_alone: Names,
    /// How many resources it leaves for someone to destroy or keep.
    orphaned: usize,
    /// The projects that were planned again after a passing failure.
    retried: Names,
    /// The projects with changes that cannot be applied.
    refused: Names,
    /// The addresses of all that the plans destroy or replace.
    destroyed: Names,
    /// The addresses of all that the plans open to any address, or give a wildcard.
    opening: Names,
    /// The projects with changes that a look-ahead has found.
    look_ahead: Names,
    /// Whether the run is only for information, and not what a merge or an apply would use.
    is_aside: bool,
    args: String,
    /// The projects that cannot be planned until others are applied.
    waiting: Names,
    /// The projects whose plans may change once others are applied. This includes the clean ones,
    /// which are also in `provisional_clean`.
    provisional: Names,
    provisional_clean: Names,
    /// The projects whose plans are copies from an earlier run.
    reused: Names,
    /// The order as Mermaid text, if there is more than one layer.
    flowchart: Option<String>,
    /// The projects that a policy blocks.
    blocked: Names,
    /// The projects for which an owner has waived a policy.
    waived: Names,
    /// The projects that were left out because they are planned only on request.
    unasked: Names,
    /// The projects that were left out because their `plan_requirements` are not met.
    unready: Names,
    /// Notes on what the repository's file says that Planwire does not honour.
    unhonoured: Vec<String>,
    more_unhonoured: usize,
}

#[derive(Serialize)]
struct EarlyPlan {
    name: String,
    totals: Tally,
    changes: Vec<EarlyChange>,
    more_changes: usize,
}

#[derive(Serialize)]
struct Orphans {
    name: String,
    addresses: Names,
    taken_over_by: Option<String>,
    /// The start of the error of its destroy plan.
    excerpt: Option<String>,
}

impl From<&run::Orphans> for Orphans {
    fn from(orphans: &run::Orphans) -> Self {
        Self {
            name: orphans.project.clone(),
            addresses: orphans.addresses.iter().cloned().collect(),
            taken_over_by: orphans.taken_over_by.clone(),
            excerpt: orphans.error.as_deref().map(excerpt),
        }
    }
}

#[derive(Serialize)]
struct Layer {
    /// The layer's number, counted from 1.
    number: usize,
    shared: Vec<Shared>,
    projects: Vec<Project>,
}

/// The changes that several projects of a layer have in common.
#[derive(Serialize)]
struct Shared {
    names: Names,
    /// Those of them that were planned with the planned outputs of other projects.
    look_ahead: Names,
    /// Whether the pull leaves the code of all those alone.
    is_dependent: bool,
    /// What those changes add up to, in each of the projects.
    totals: Tally,
    #[serde(flatten)]
    list: ChangeList,
}

#[derive(Serialize)]
pub struct Comparison {
    verdict: &'static str,
    differences: Vec<Difference>,
    ways_out: WaysOut,
}

/// What a person can do about a plan that differs from the reviewed one, other than confirm it.
#[derive(Clone, Default, Serialize)]
pub(super) struct WaysOut {
    /// Whether to suggest putting an outside change in the code. Something has changed an object
    /// since the review, and the plan would undo or destroy that.
    keep_change: bool,
    /// Whether to suggest listing a value as `volatile`. A value differs, as it would if it were
    /// new in every plan.
    list_as_volatile: bool,
}

impl WaysOut {
    pub fn of(differences: &[Difference]) -> Self {
        let is_change = |it: &Difference| {
            matches!(
                it,
                Difference::Before { .. }
                    | Difference::Object { .. }
                    | Difference::Safeguards { .. }
            )
        };
        Self {
            keep_change: differences.iter().any(is_change),
            list_as_volatile: differences
                .iter()
                .any(|it| matches!(it, Difference::Before { .. } | Difference::After { .. })),
        }
    }
}

impl Plan {
    pub fn of(results: &RunResults, detail: SlackDetail) -> Self {
        let RunResults { run, plans } = results;
        let early_plan = |plan: &ProjectPlan| {
            results.early_plan_of(plan).map(|early| EarlyPlan {
                name: plan.project.name.clone(),
                totals: early.totals.into(),
                changes: early.changes.clone(),
                more_changes: early.more_changes,
            })
        };
        let named = |class| {
            plans
                .iter()
                .filter(move |plan| plan.class() == Some(class))
                .map(|plan| plan.project.name.clone())
        };
        let mut layered: Vec<(usize, &ProjectPlan)> =
            in_layers(plans.iter().collect(), |plan| &plan.project);
        let is_layered = layered.iter().any(|(layer, _)| *layer > 0);
        let mut planning = 0_usize;
        layered.retain(|(_, plan)| match plan.report {
            Some(_) => !is_silent(plan),
            None if run.state == RunState::Planning => {
                planning += 1;
                planning <= PLANNING_SHOWN
            }
            None => false,
        });
        let (problem, error, conflicts) = match &run.problem {
            None => (None, "", &[][..]),
            Some(Problem::Conflict { files }) => (Some("conflict"), "", &files[..]),
            Some(Problem::Configuration { message }) => {
                (Some("configuration"), &message[..], &[][..])
            }
            Some(Problem::Hook { message }) => (Some("hook"), &message[..], &[][..]),
            Some(Problem::TooLarge { message }) => (Some("too_large"), &message[..], &[][..]),
            Some(Problem::Unposted { message }) => (Some("unposted"), &message[..], &[][..]),
            Some(Problem::Fault { message }) => (Some("fault"), &message[..], &[][..]),
        };
        let provisional = plans
            .iter()
            .filter(|plan| plan.is_provisional() && plan.class() != Some(Class::Waiting));
        let reports = plans.iter().filter_map(|plan| plan.report.as_ref());
        let those = |wanted: &dyn Fn(&ProjectPlan) -> bool| {
            plans
                .iter()
                .filter(|plan| wanted(plan))
                .map(|plan| plan.project.name.clone())
                .collect()
        };
        Self {
            commit: run.head.short().to_owned(),
            base_branch: run.base_branch.clone(),
            state: run.state,
            is_stale: run.stale,
            is_visible: run.visible_at.is_some(),
            problem,
            error: error.to_owned(),
            conflicts: conflicts.iter().cloned().collect(),
            destroyed: destroyed(reports.clone()),
            is_aside: run.is_aside(),
            args: engine_args::shown(run.args()),
            done: reports.clone().count(),
            total: plans.len(),
            totals: Totals::of(reports.clone().flat_map(|report| &report.changes)).into(),
            is_layered,
            layers: Layer::all(&layered, detail),
            more_planning: planning.saturating_sub(PLANNING_SHOWN),
            early_plans: plans.iter().filter_map(early_plan).collect(),
            clean: those(&is_silent),
            blocked: those(&ProjectPlan::is_blocked),
            waived: those(&|plan| {
                plan.report
                    .iter()
                    .flat_map(|it| &it.findings)
                    .any(|it| it.waived_by.is_some())
            }),
            unasked: run
                .skipped
                .unasked
                .iter()
                .map(|project| project.name.clone())
                .collect(),
            unready: run.skipped.unready.iter().cloned().collect(),
            unhonoured: run
                .skipped
                .unhonoured
                .iter()
                .take(MESSAGES_SHOWN)
                .cloned()
                .collect(),
            more_unhonoured: run.skipped.unhonoured.len().saturating_sub(MESSAGES_SHOWN),
            failed: named(Class::Failed).collect(),
            waiting: named(Class::Waiting).collect(),
            provisional: provisional
                .clone()
                .map(|plan| plan.project.name.clone())
                .collect(),
            provisional_clean: provisional
                .filter(|plan| !plan.has_effect())
                .map(|plan| plan.project.name.clone())
                .collect(),
            reused: plans
                .iter()
                .filter(|plan| plan.is_reused)
                .map(|plan| plan.project.name.clone())
                .collect(),
            flowchart: is_layered.then(|| chart(plans)).flatten(),
            refused: those(&ProjectPlan::is_refused),
            look_ahead: those(&|plan| plan.has_effect() && is_look_ahead(plan)),
            opening: opening(reports.clone()),
            removed: run.removed.iter().cloned().collect(),
            orphans: run.orphans.iter().map(Orphans::from).collect(),
            left_alone: run
                .removed
                .iter()
                .filter(|name| run.orphans.iter().all(|it| it.project != **name))
                .cloned()
                .collect(),
            orphaned: run
                .orphans
                .iter()
                .filter(|it| it.taken_over_by.is_none())
                .map(|it| it.addresses.len())
                .sum(),
            retried: those(&|plan| {
                !plan.is_reused && plan.report.as_ref().is_some_and(|it| it.was_retried)
            }),
        }
    }
}

impl Layer {
    /// Returns the layers of `plans`, which are in order, each with its layer's index.
    fn all(plans: &[(usize, &ProjectPlan)], detail: SlackDetail) -> Vec<Self> {
        let layers = Vec::from_iter(plans.chunk_by(|a, b| a.0 == b.0));
        let entries_of = |members: &&[(usize, &ProjectPlan)]| {
            let reports = members.iter().map(|(_, plan)| plan.report.as_ref());
            let changes: Vec<&[Change]> = reports
                .map(|report| report.map_or(&[][..], |it| &it.changes))
                .collect();
            Entries::of(&changes, detail)
        };
        let entries = Vec::from_iter(layers.iter().map(entries_of));
        let room = Room::shared_by(
            entries.iter().flat_map(|it| &it.by_project),
            plans.iter().filter_map(|(_, plan)| plan.report.as_ref()),
        );
        let layer = |(members, entries)| Self::of(members, entries, detail, room);
        layers.into_iter().zip(entries).map(layer).collect()
    }

    fn of(
        members: &[(usize, &ProjectPlan)],
        entries: Entries,
        detail: SlackDetail,
        room: Room,
    ) -> Self {
        let shared = |(indexes, entries): (Vec<usize>, Vec<Entry>)| {
            let plans = Vec::from_iter(indexes.iter().map(|&at| members[at].1));
            Shared::of(&plans, entries, room)
        };
        let project = |((_, plan), entries): (&(usize, &ProjectPlan), Vec<Entry>)| {
            Project::within(
                &plan.project.name,
                plan.report.as_ref(),
                entries,
                detail,
                room,
            )
        };
        Self {
            number: members[0].0 + 1,
            shared: entries.shared.into_iter().map(shared).collect(),
            projects: members
                .iter()
                .zip(entries.by_project)
                .map(project)
                .collect(),
        }
    }
}

impl Shared {
    fn of(plans: &[&ProjectPlan], entries: Vec<Entry>, room: Room) -> Self {
        let name = |plan: &&ProjectPlan| plan.project.name.clone();
        let mut look_aheads = plans.iter().filter(|plan| is_look_ahead(plan));
        let changes = Vec::from_iter(entries.iter().flat_map(Entry::changes));
        Self {
            names: plans.iter().map(name).collect(),
            look_ahead: look_aheads.clone().map(name).collect(),
            is_dependent: look_aheads
                .all(|plan| plan.look_ahead().is_some_and(|it| it.is_dependent)),
            totals: Totals::of(&changes).into(),
            list: ChangeList::of(entries, room),
        }
    }
}

fn is_look_ahead(plan: &ProjectPlan) -> bool {
    plan.look_ahead()
        .is_some_and(|it| it.result == LookAheadResult::Made)
}

/// Whether a plan needs no entry of its own: it is clean, it has no warning or failed look-ahead, and no policy blocks it
/// or was waived for it.
fn is_silent(plan: &ProjectPlan) -> bool {
    let mut findings = plan.report.iter().flat_map(|report| &report.findings);
    plan.class() == Some(Class::Clean)
        && plan.report.iter().all(|report| report.warnings.is_empty())
        && plan.look_ahead().is_none_or(|it| it.obstacle().is_none())
        && findings.all(|finding| !finding.blocks() && finding.waived_by.is_none())
}

/// Returns a flowchart of the projects that have an order among them. If those are too many to
/// read, it keeps the pairs in which one, or else both, are not clean. `None` if no such choice
/// fits.
fn chart(plans: &[ProjectPlan]) -> Option<String> {
    let are_ordered = |a: &ProjectPlan, b: &ProjectPlan| {
        a.project.upstream.contains(&b.project.key) || b.project.upstream.contains(&a.project.key)
    };
    let eventful = |ends: [&ProjectPlan; 2]| {
        ends.iter()
            .filter(|plan| plan.class() != Some(Class::Clean))
            .count()
    };
    let mut choices = (0..=2).map(|least_eventful| {
        let matters = |a: &ProjectPlan, b: &ProjectPlan| {
            are_ordered(a, b) && eventful([a, b]) >= least_eventful
        };
        let is_shown = |plan: &&ProjectPlan| plans.iter().any(|other| matters(plan, other));
        plans
            .iter()
            .filter(is_shown)
            .map(|plan| &plan.project)
            .collect::<Vec<_>>()
    });
    choices
        .find(|shown| (2..=MAX_CHARTED).contains(&shown.len()))
        .map(|shown| flowchart(&shown))
}

/// The addresses of all that the plans destroy or replace.
pub fn destroyed<'a>(reports: impl Iterator<Item = &'a Report>) -> Names {
    let mut seen = BTreeSet::new();
    let addresses = reports.flat_map(Report::destroyed);
    addresses.filter(|it| seen.insert(it.clone())).collect()
}

fn opening<'a>(reports: impl Iterator<Item = &'a Report>) -> Names {
    let changes = reports.flat_map(|report| &report.changes);
    let opens = |change: &&Change| change.edits.attributes.iter().any(Attribute::is_opening);
    let addresses = changes.filter(opens).map(|it| without_keys(&it.address));
    BTreeSet::from_iter(addresses).into_iter().collect()
}

impl From<Verdict> for Comparison {
    fn from(verdict: Verdict) -> Self {
        let (verdict, differences) = match verdict {
            Verdict::Same => ("same", Vec::new()),
            Verdict::Covered => ("covered", Vec::new()),
            Verdict::Differs(differences) => ("differs", differences),
        };
        Self {
            verdict,
            ways_out: WaysOut::of(&differences),
            differences,
        }
    }
}
