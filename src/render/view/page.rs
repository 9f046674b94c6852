//! The view of a run's page.

use std::collections::BTreeMap;

use serde::Serialize;

use super::picture::Picture;
use super::rollout::Target;
use super::{Plan, Project, Pull, Rollout};
use crate::config::SlackDetail;
use crate::domain::plan::{Class, Report};
use crate::domain::project::in_layers;
use crate::domain::pull::run::{ProjectPlan, RunResults, RunState};
use crate::domain::rollout::target;
use crate::domain::rollout::target::TargetState;
use crate::domain::{TargetId, project};

/// The most bytes of diffs on one page, as the page is sent again every few seconds while its run
/// lasts.
const MAX_DIFF: usize = 4 << 20;

/// Each project's progress log, by the project's key as a string.
type Logs = BTreeMap<String, String>;

#[derive(Serialize)]
pub struct RunPage {
    pull: Option<Pull>,
    /// The plan, on the page of a plan. A page has either this or `rollout`.
    plan: Option<Plan>,
    rollout: Option<Rollout>,
    /// Whether an engine is at work on the run, or is about to be.
    is_live: bool,
    /// Whether the page has only what Slack shows with `slack_detail = "summary"`.
    is_summary: bool,
    picture: Option<Picture>,
    /// A section for each project, layer by layer.
    projects: Vec<Section>,
}

#[derive(Serialize)]
struct Section {
    name: String,
    /// How the project is coloured: `done`, `busy`, `changes`, `danger` or `idle`.
    tone: &'static str,
    plan: Option<Project>,
    /// How far the project's apply has got. `None` on the page of a plan, and for a project that an
    /// apply left unchanged.
    target: Option<Target>,
    is_diff_left_out: bool,
    log: String,
}

struct Entry<'a> {
    project: &'a project::Project,
    tone: &'static str,
    report: Option<&'a Report>,
    target: Option<Target>,
}

impl RunPage {
    pub fn of_plan(pull: Pull, results: &RunResults, logs: &Logs, detail: SlackDetail) -> Self {
        let is_live = results.run.state == RunState::Planning;
        let entries = results.plans.iter().map(|plan| Entry {
            project: &plan.project,
            tone: tone_of_plan(plan, is_live),
            report: plan.report.as_ref(),
            target: None,
        });
        let page = Self::of(entries.collect(), logs, is_live, detail);
        Self {
            pull: Some(pull),
            plan: Some(Plan::of(results, SlackDetail::Summary)),
            ..page
        }
    }

    pub fn of_apply(
        view: Rollout,
        targets: &[target::Target],
        plans: &BTreeMap<TargetId, Report>,
        logs: &Logs,
        detail: SlackDetail,
    ) -> Self {
        let views: BTreeMap<&str, &Target> = view
            .projects
            .iter()
            .map(|target| (target.name.as_str(), target))
            .collect();
        let entries = targets.iter().map(|target| Entry {
            project: &target.project,
            tone: tone_of_target(&target.state),
            report: plans.get(&target.id),
            target: views.get(target.project.name.as_str()).copied().cloned(),
        });
        let page = Self::of(
            entries.collect(),
            logs,
            targets.iter().any(|target| target.state.is_in_progress()),
            detail,
        );
        Self {
            rollout: Some(view),
            ..page
        }
    }

    /// Returns the page without the diffs and the logs, and with only the start of each error.
    pub fn summarized(self) -> Self {
        let section = |section: Section| Section {
            plan: section.plan.map(Project::summarized),
            target: section.target.map(Target::summarized),
            is_diff_left_out: false,
            log: String::new(),
            ..section
        };
        Self {
            is_summary: true,
            projects: self.projects.into_iter().map(section).collect(),
            ..self
        }
    }

    fn of(entries: Vec<Entry>, logs: &Logs, is_live: bool, detail: SlackDetail) -> Self {
        let entries: Vec<Entry> = in_layers(entries, |entry| entry.project)
            .into_iter()
            .map(|(_, it)| it)
            .collect();
        let picture = Picture::of(
            &entries
                .iter()
                .map(|entry| (entry.project, entry.tone))
                .collect::<Vec<_>>(),
        );
        let mut room = MAX_DIFF;
        let section = |Entry {
                           project,
                           tone,
                           report,
                           target,
                       }| {
            let room_after =
                room.checked_sub(report.map_or(0, |report: &Report| report.text.len()));
            room = room_after.unwrap_or(room);
            let plan = report.map(|report| Project::of(&project.name, Some(report), detail));
            Section {
                name: project.name.clone(),
                plan: plan.map(|plan| {
                    if room_after.is_some() {
                        plan
                    } else {
                        plan.without_diff()
                    }
                }),
                is_diff_left_out: room_after.is_none(),
                log: logs
                    .get(&project.key.to_string())
                    .cloned()
                    .unwrap_or_default(),
                tone,
                target,
            }
        };
        Self {
            pull: None,
            plan: None,
            rollout: None,
            is_live,
            is_summary: false,
            picture,
            projects: entries.into_iter().map(section).collect(),
        }
    }
}

fn tone_of_plan(plan: &ProjectPlan, is_live: bool) -> &'static str {
    let totals = plan.report.as_ref().map(Report::totals).unwrap_or_default();
    match plan.class() {
        None if is_live => "busy",
        None | Some(Class::Waiting) => "idle",
        Some(Class::Failed) => "danger",
        Some(_) if plan.is_blocked() || totals.destructive() > 0 => "danger",
        Some(Class::Clean) => "done",
        Some(Class::Changes | Class::StateOnly) => "changes",
    }
}

fn tone_of_target(state: &TargetState) -> &'static str {
    match state {
        TargetState::Running => "busy",
        TargetState::Failed(_) | TargetState::Unknown { .. } => "danger",
        TargetState::Held(_) | TargetState::Unpromoted { .. } => "changes",
        state if state.is_success() => "done",
        _ => "idle",
    }
}
