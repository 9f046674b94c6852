//! Views of plans.

use serde::Serialize;

use super::Names;
use crate::domain::plan::{
    Action, Change, Class, Difference, Report, Totals, UncheckedApply, Verdict, engine_args, policy,
};
use crate::domain::project::in_layers;
use crate::domain::pull::run::{Problem, ProjectPlan, RunResults, RunState};
use crate::render::flowchart;
use crate::util::text::shorten;

/// The most changes that are listed for a project. Past this, Slack points to the pull. The most
/// harmful changes come first, so those are the ones shown.
const CHANGES_SHOWN: usize = 200;
const ERROR_EXCERPT: usize = 700;
const MESSAGES_SHOWN: usize = 20;
const MAX_CHARTED: usize = 40;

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
    clean: Names,
    failed: Names,
    removed: Names,
    /// The projects with changes that cannot be applied.
    refused: Names,
    /// The addresses of all that the plans destroy or replace.
    destroyed: Names,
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
struct Layer {
    /// The layer's number, counted from 1.
    number: usize,
    projects: Vec<Project>,
}

#[derive(Clone, Serialize)]
pub struct Project {
    name: String,
    /// What the plan amounts to. `None` while the project is being planned.
    class: Option<Class>,
    totals: Tally,
    changes: Vec<Change>,
    more_changes: usize,
    /// The engine's diff, or its errors.
    text: String,
    excerpt: String,
    show_diff: bool,
    throwaway_state: bool,
    backend_changed: bool,
    shares_state_with: Option<String>,
    /// The number of another pull that has applied the project and is not merged.
    live_pull: Option<u64>,
    is_provisional: bool,
    used_mocks: bool,
    /// The projects whose applies may change its plan.
    awaits: Names,
    step_output: String,
    unchecked_apply: Option<UncheckedApply>,
    /// The findings of the policies that have a failure, a warning or an error.
    findings: Vec<Finding>,
}

#[derive(Clone, Serialize)]
struct Finding {
    policy: String,
    blocks: bool,
    waived_by: Option<String>,
    error: Option<String>,
    failures: Vec<String>,
    warnings: Vec<String>,
    /// How many failures and warnings are left out.
    more: usize,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Tally {
    #[serde(flatten)]
    totals: Totals,
    /// Destroys and replacements together.
    destructive: usize,
    /// The counts that are not zero.
    counts: Vec<Count>,
}

#[derive(Clone, Serialize)]
struct Count {
    action: Action,
    count: usize,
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
    pub fn of(RunResults { run, plans }: &RunResults, show_diff: bool) -> Self {
        let named = |class| {
            plans
                .iter()
                .filter(move |plan| plan.class() == Some(class))
                .map(|plan| plan.project.name.clone())
        };
        let mut layered: Vec<(usize, &ProjectPlan)> =
            in_layers(plans.iter().collect(), |plan| &plan.project);
        let is_layered = layered.iter().any(|(layer, _)| *layer > 0);
        layered.retain(|(_, plan)| {
            !is_silent(plan) && (plan.report.is_some() || run.state == RunState::Planning)
        });
        let layer = |members: &[(usize, &ProjectPlan)]| Layer {
            number: members[0].0 + 1,
            projects: members
                .iter()
                .map(|(_, plan)| Project::of(&plan.project.name, plan.report.as_ref(), show_diff))
                .collect(),
        };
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
        let is_refused = |plan: &&ProjectPlan| {
            plan.has_effect()
                && plan.report.as_ref().is_some_and(|report| {
                    report.throwaway_state
                        || report.unchecked_apply == Some(UncheckedApply::Refused)
                })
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
            totals: Totals::of(reports.flat_map(|report| &report.changes)).into(),
            is_layered,
            layers: layered.chunk_by(|a, b| a.0 == b.0).map(layer).collect(),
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
            refused: plans
                .iter()
                .filter(is_refused)
                .map(|plan| plan.project.name.clone())
                .collect(),
            removed: run.removed.iter().cloned().collect(),
        }
    }
}

impl Project {
    pub fn of(name: &str, report: Option<&Report>, show_diff: bool) -> Self {
        let pending = Report::failed(String::new());
        let Report {
            changes,
            text,
            throwaway_state,
            backend_changed,
            shares_state_with,
            live_pull,
            ..
        } = report.unwrap_or(&pending);
        Self {
            name: name.to_owned(),
            class: report.map(|report| report.class),
            totals: Totals::of(changes).into(),
            changes: changes.iter().take(CHANGES_SHOWN).cloned().collect(),
            more_changes: changes.len().saturating_sub(CHANGES_SHOWN),
            text: text.clone(),
            excerpt: excerpt(text),
            show_diff,
            throwaway_state: *throwaway_state,
            backend_changed: *backend_changed,
            shares_state_with: shares_state_with.clone(),
            live_pull: *live_pull,
            is_provisional: report.is_some_and(Report::is_provisional),
            used_mocks: report.is_some_and(|report| report.used_mocks),
            awaits: report
                .iter()
                .flat_map(|report| report.awaits.clone())
                .collect(),
            step_output: report
                .map(|report| report.step_output.clone())
                .unwrap_or_default(),
            unchecked_apply: report.and_then(|report| report.unchecked_apply),
            findings: report
                .iter()
                .flat_map(|report| &report.findings)
                .filter_map(Finding::of)
                .collect(),
        }
    }

    pub(super) fn without_diff(self) -> Self {
        Self {
            text: String::new(),
            ..self
        }
    }

    pub(super) fn summarized(self) -> Self {
        let excerpt = if self.class == Some(Class::Failed) {
            self.excerpt
        } else {
            String::new()
        };
        Self {
            text: excerpt.clone(),
            excerpt,
            step_output: String::new(),
            ..self
        }
    }

    /// Returns the view with no change left out, for a terminal.
    pub fn in_full(name: &str, report: &Report) -> Self {
        Self {
            changes: report.changes.clone(),
            more_changes: 0,
            ..Self::of(name, Some(report), false)
        }
    }
}

impl Finding {
    fn of(finding: &policy::PolicyFinding) -> Option<Self> {
        let policy::PolicyFinding {
            policy,
            failures,
            warnings,
            error,
            waived_by,
        } = finding.clone();
        let count = failures.len() + warnings.len();
        let more = [&failures, &warnings].map(|it| it.len().saturating_sub(MESSAGES_SHOWN));
        let [failures, warnings] =
            [failures, warnings].map(|all| all.into_iter().take(MESSAGES_SHOWN).collect());
        let view = Self {
            policy,
            blocks: finding.blocks(),
            waived_by,
            error,
            failures,
            warnings,
            more: more.iter().sum(),
        };
        (count > 0 || view.error.is_some()).then_some(view)
    }
}

/// Whether a plan needs no entry of its own: it is clean, and no policy blocks it or was waived for
/// it.
fn is_silent(plan: &ProjectPlan) -> bool {
    let mut findings = plan.report.iter().flat_map(|report| &report.findings);
    plan.class() == Some(Class::Clean)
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
    reports.flat_map(Report::destroyed).collect()
}

/// Returns the start of an engine's output from its first error on, past any warnings that come
/// before it.
pub(super) fn excerpt(text: &str) -> String {
    let from_error = if text.starts_with("Error: ") {
        text
    } else {
        text.find("\nError: ").map_or(text, |at| &text[at + 1..])
    };
    shorten(&from_error.replace("\n\n", "\n"), ERROR_EXCERPT)
}

impl From<Totals> for Tally {
    fn from(totals: Totals) -> Self {
        let counts = [
            (Action::Add, totals.add),
            (Action::Change, totals.change),
            (Action::Replace, totals.replace),
            (Action::Destroy, totals.destroy),
            (Action::Import, totals.import),
            (Action::Move, totals.moves),
            (Action::Forget, totals.forget),
            (Action::Other, totals.other),
            (Action::Output, totals.output),
        ];
        let counts = counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(action, count)| Count { action, count });
        Self {
            totals,
            destructive: totals.destructive(),
            counts: counts.collect(),
        }
    }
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
