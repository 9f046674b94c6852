//! The view of a run's page.

mod section;

use std::collections::BTreeMap;

use serde::Serialize;

use self::section::{Attempt, Piece, Section};
use super::picture::{Picture, Tone};
use super::target::Target;
use super::{Names, Plan, Project, Pull, Rollout, time};
use crate::config::SlackDetail;
use crate::domain::plan::{Class, Report};
use crate::domain::project::in_layers;
use crate::domain::pull::run::{ProjectPlan, RunResults, RunState};
use crate::domain::rollout::target;
use crate::domain::rollout::target::{PastTrouble, TargetState};
use crate::domain::{TargetId, Timestamp, project};

/// The most bytes of diffs on one page, as the page is sent again every few seconds while its run
/// lasts.
const MAX_DIFF: usize = 4 << 20;
/// How often a page loads itself again, in seconds: while an engine is at work, and while it waits.
const LIVE_REFRESH: u32 = 2;
const WAITING_REFRESH: u32 = 5;

/// Each project's progress log, by the project's key as a string.
pub type Logs = BTreeMap<String, String>;

/// How the reader may see a page, and wants to.
#[derive(Default, Serialize)]
pub struct PageOptions {
    #[serde(skip)]
    pub detail: SlackDetail,
    /// Whether it has the diffs and the logs, or only what Slack shows.
    #[serde(skip)]
    pub is_full: bool,
    /// Only the resources that have this text are shown.
    pub search: String,
    pub is_folded: bool,
    /// Whether the reader has asked that it not load itself again.
    pub is_paused: bool,
    /// The link's own parameters, which each request for the page has to repeat.
    pub pass: BTreeMap<&'static str, String>,
    /// The address that the console is below, if there is one.
    pub base: Option<String>,
    pub is_signed_in: bool,
    /// The page's path below `base`.
    pub path: String,
}

/// What has become of a plan's pull since.
#[derive(Default, Serialize)]
pub struct PlanContext {
    pub shadowed: Names,
    /// When the pull was closed or merged.
    pub ended_at: Option<String>,
    pub replacement: Option<Replacement>,
}

#[derive(Serialize)]
pub struct Replacement {
    /// Whether it is of another commit, as opposed to the same one planned again.
    pub is_push: bool,
    pub commit: String,
    pub at: String,
    pub latest_run: Option<String>,
}

/// What is on record of a rollout, besides its targets.
#[derive(Default)]
pub struct ApplyRecord {
    pub created_at: Timestamp,
    pub plans: BTreeMap<TargetId, Report>,
    pub troubles: Vec<PastTrouble>,
    pub times: BTreeMap<TargetId, Timestamp>,
}

#[derive(Serialize)]
pub struct RunPage {
    pull: Option<Pull>,
    /// The plan, on the page of a plan. A page has either this or `rollout`.
    plan: Option<Plan>,
    rollout: Option<Rollout>,
    #[serde(flatten)]
    context: PlanContext,
    #[serde(flatten)]
    options: PageOptions,
    started_at: String,
    /// Whether an engine is at work on the run, or is about to be.
    is_live: bool,
    /// After how many seconds it would load itself again. `None` if the run has come to rest.
    refresh: Option<u32>,
    /// Whether the page has only what Slack shows with `slack_detail = "summary"`.
    is_summary: bool,
    picture: Option<Picture>,
    /// A section for each project, layer by layer.
    projects: Vec<Section>,
    /// How many pieces of diffs it has.
    piece_count: usize,
}

struct Entry<'a> {
    project: &'a project::Project,
    tone: Tone,
    report: Option<&'a Report>,
    target: Option<Target>,
    changed_at: Option<Timestamp>,
    attempts: Vec<Attempt>,
}

impl RunPage {
    pub fn of_plan(
        pull: Pull,
        results: &RunResults,
        context: PlanContext,
        logs: &Logs,
        options: PageOptions,
    ) -> Self {
        let is_live = results.run.state == RunState::Planning;
        let entries = results.plans.iter().map(|plan| Entry {
            project: &plan.project,
            tone: tone_of_plan(plan, is_live),
            report: plan.report.as_ref(),
            target: None,
            changed_at: None,
            attempts: Vec::new(),
        });
        Self {
            pull: Some(pull),
            plan: Some(Plan::of(results, SlackDetail::Summary)),
            context,
            is_live,
            refresh: is_live.then_some(LIVE_REFRESH),
            ..Self::of(entries.collect(), results.run.created_at, logs, options)
        }
    }

    pub fn of_apply(
        view: Rollout,
        targets: &[target::Target],
        record: &ApplyRecord,
        logs: &Logs,
        options: PageOptions,
    ) -> Self {
        let views: BTreeMap<&str, &Target> = view
            .projects
            .iter()
            .map(|target| (target.name.as_str(), target))
            .collect();
        let mut troubles = BTreeMap::<_, Vec<_>>::new();
        for trouble in &record.troubles {
            troubles.entry(&trouble.target).or_default().push(trouble);
        }
        let entries = targets.iter().map(|target| Entry {
            project: &target.project,
            tone: tone_of_target(&target.state),
            report: record.plans.get(&target.id),
            target: views.get(target.project.name.as_str()).copied().cloned(),
            changed_at: record.times.get(&target.id).copied(),
            attempts: Attempt::earlier(
                troubles.remove(&target.id).unwrap_or_default(),
                &target.state,
                &options,
            ),
        });
        let entries = entries.collect();
        let page = Self::of(entries, record.created_at, logs, options);
        let is_live = targets.iter().any(|target| target.state.is_in_progress());
        let is_waiting = view.state == "waiting";
        Self {
            rollout: Some(view),
            is_live,
            refresh: is_live
                .then_some(LIVE_REFRESH)
                .or(is_waiting.then_some(WAITING_REFRESH)),
            ..page
        }
    }

    fn of(
        entries: Vec<Entry>,
        started_at: Timestamp,
        logs: &Logs,
        mut options: PageOptions,
    ) -> Self {
        // A search would tell what is in the diffs that are not shown.
        if !options.is_full {
            options.search.clear();
        }
        let entries = Vec::from_iter(
            in_layers(entries, |it| it.project)
                .into_iter()
                .map(|(_, it)| it),
        );
        let picture = Picture::of(&Vec::from_iter(
            entries.iter().map(|it| (it.project, it.tone)),
        ));
        let mut room = MAX_DIFF;
        let section = |entry: Entry| entry.into_section(logs, &options, &mut room);
        let projects = Vec::from_iter(entries.into_iter().map(section));
        Self {
            pull: None,
            plan: None,
            rollout: None,
            context: PlanContext::default(),
            started_at: time(started_at),
            is_live: false,
            refresh: None,
            is_summary: !options.is_full,
            options,
            picture,
            piece_count: projects.iter().map(|it| it.pieces.len()).sum(),
            projects,
        }
    }
}

impl Entry<'_> {
    /// `room` is how many bytes of diffs the page still has room for.
    fn into_section(self, logs: &Logs, options: &PageOptions, room: &mut usize) -> Section {
        let name = &self.project.name;
        let plan = self
            .report
            .map(|report| Project::of(name, Some(report), options.detail));
        let bare = Section {
            name: name.clone(),
            tone: self.tone,
            plan,
            target: self.target,
            changed_at: self.changed_at.map(time),
            attempts: self.attempts,
            pieces: Vec::new(),
            is_diff_left_out: false,
            log: String::new(),
        };
        if !options.is_full {
            return Section {
                plan: bare.plan.map(Project::summarized),
                target: bare.target.map(Target::summarized),
                ..bare
            };
        }

        let log = logs
            .get(&self.project.key.to_string())
            .cloned()
            .unwrap_or_default();
        let with_diff = self
            .report
            .filter(|it| matches!(it.class, Class::Changes | Class::StateOnly));
        let pieces = with_diff.map_or_else(Vec::new, |report| Piece::all(name, report, options));
        let size = match with_diff {
            Some(_) => pieces.iter().map(|piece| piece.text.len()).sum(),
            None => self.report.map_or(0, |report| report.text.len()),
        };
        let Some(left) = room.checked_sub(size) else {
            return Section {
                plan: bare.plan.map(Project::without_diff),
                is_diff_left_out: true,
                log,
                ..bare
            };
        };
        *room = left;
        Section {
            pieces,
            log,
            ..bare
        }
    }
}

fn tone_of_plan(plan: &ProjectPlan, is_live: bool) -> Tone {
    let totals = plan.report.as_ref().map(Report::totals).unwrap_or_default();
    match plan.class() {
        None if is_live => Tone::Busy,
        None | Some(Class::Waiting) => Tone::Idle,
        Some(Class::Failed) => Tone::Danger,
        Some(_) if plan.is_blocked() || totals.destructive() > 0 => Tone::Danger,
        Some(Class::Clean) => Tone::Done,
        Some(Class::Changes | Class::StateOnly) => Tone::Changes,
    }
}

fn tone_of_target(state: &TargetState) -> Tone {
    match state {
        TargetState::Running => Tone::Busy,
        TargetState::Failed(_) | TargetState::Unknown { .. } => Tone::Danger,
        TargetState::Held(_) | TargetState::Unpromoted { .. } => Tone::Changes,
        state if state.is_success() => Tone::Done,
        _ => Tone::Idle,
    }
}
