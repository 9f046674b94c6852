//! Describes runs, and decides when one starts. A run plans one head of a pull, once.

pub mod early_plan;
pub mod look_ahead;
pub mod provisional;
mod slot;

use serde::{Deserialize, Serialize};

use self::early_plan::EarlyPlan;
use self::provisional::mark_provisional;
pub use self::slot::{SummarySlot, summary_slot};
use super::Pull;
use crate::domain::commit::CommitId;
use crate::domain::plan::look_ahead::LookAhead;
use crate::domain::plan::warnings::WarningKind;
use crate::domain::plan::{Class, Report};
use crate::domain::project::{Project, ProjectKey, in_layers};
use crate::domain::{PlanId, RunId, Timestamp};

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    /// The run's number among those of its pull, from 1.
    pub number: i64,
    pub head: CommitId,
    pub base_branch: String,
    pub state: RunState,
    pub problem: Option<Problem>,
    /// The names of the projects that the pull deletes, ignores or excludes.
    pub removed: Vec<String>,
    /// What each of the removed projects whose code is deleted would leave behind.
    pub orphans: Vec<Orphans>,
    /// What plans without a refresh have found. Empty once the run has ended.
    pub early_plans: Vec<EarlyPlan>,
    /// Whether the run is out of date, as when one of its projects has been applied since.
    pub stale: bool,
    /// When the comment that showed the run was posted, by the forge's own clock.
    pub visible_at: Option<Timestamp>,
    /// The number of the run that first posted the Slack summary in which this run is shown.
    pub summary: Option<i64>,
    pub scope: RunScope,
    /// The files that the pull changes. They are kept only where a rule on no-ops needs them.
    pub changed_files: Option<Vec<String>>,
    pub skipped: Skipped,
    pub created_at: Timestamp,
}

/// What a project that a pull deletes still has in its state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orphans {
    pub project: String,
    pub addresses: Vec<String>,
    /// The project of the pull that has the same state, or imports some of those objects.
    pub taken_over_by: Option<String>,
    /// Why its destroy could not be planned.
    pub error: Option<String>,
}

/// What a run leaves out, and tells people about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Skipped {
    /// The affected projects that are planned only on request.
    pub unasked: Vec<Project>,
    /// The names of the affected projects whose `plan_requirements` the pull does not meet.
    pub unready: Vec<String>,
    /// Notes on the settings in the repository's file that are not honoured.
    pub unhonoured: Vec<String>,
}

impl Skipped {
    /// Whether any project was left out.
    pub fn include_projects(&self) -> bool {
        !self.unasked.is_empty() || !self.unready.is_empty()
    }
}

/// What a run plans.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RunScope {
    /// Every project that the pull affects.
    #[default]
    Whole,
    /// Every affected project, at a person's request. That includes those that are planned only on
    /// request.
    Asked,
    /// Every affected project, but only `projects` are planned afresh. The others keep their plans
    /// from the run before.
    Again { projects: Vec<ProjectKey> },
    /// A run for information only. It is never reviewed, and counts for no status. An empty
    /// `projects` means all that are affected.
    Aside {
        projects: Vec<ProjectKey>,
        args: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunState {
    Planning,
    Planned,
    /// The run was stopped by a newer head, or because the pull closed.
    Superseded,
    /// The pull's base branch was changed, so this run says nothing about the pull.
    Discarded,
    /// The run was stopped by a person. It is not started again until the pull changes, or someone
    /// asks.
    Cancelled,
}

/// What is wrong with a run as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Problem {
    Conflict {
        files: Vec<String>,
    },
    Configuration {
        message: String,
    },
    /// One of the server's hooks failed.
    Hook {
        message: String,
    },
    /// The run exceeds one of the server's limits.
    TooLarge {
        message: String,
    },
    /// The forge will not take the comment, so nobody can review the plan.
    Unposted {
        message: String,
    },
    /// A fault on Planwire's side. The run is still being tried.
    Fault {
        message: String,
    },
}

/// One project of a run. It has no report while it is being planned.
#[derive(Clone, Debug)]
pub struct ProjectPlan {
    pub id: PlanId,
    pub project: Project,
    pub report: Option<Report>,
    /// Whether this is a copy of an earlier run's plan.
    pub is_reused: bool,
}

impl ProjectPlan {
    pub fn class(&self) -> Option<Class> {
        self.report.as_ref().map(|report| report.class)
    }

    /// Whether there is something to apply: the plan changes resources or the state, or is waiting.
    pub fn has_effect(&self) -> bool {
        matches!(
            self.class(),
            Some(Class::Changes | Class::StateOnly | Class::Waiting)
        )
    }

    pub fn is_blocked(&self) -> bool {
        self.report.as_ref().is_some_and(Report::is_blocked)
    }

    pub fn is_refused(&self) -> bool {
        self.report.as_ref().is_some_and(Report::is_refused)
    }

    fn has_failing_check(&self) -> bool {
        let mut warnings = self.report.iter().flat_map(|report| &report.warnings);
        warnings.any(|warning| warning.kind == WarningKind::Check)
    }

    pub fn look_ahead(&self) -> Option<&LookAhead> {
        self.report.as_ref()?.look_ahead.as_ref()
    }

    pub fn is_provisional(&self) -> bool {
        self.report.as_ref().is_some_and(Report::is_provisional)
    }
}

/// A run with the plans of its projects.
#[derive(Clone, Debug)]
pub struct RunResults {
    pub run: Run,
    pub plans: Vec<ProjectPlan>,
}

impl Run {
    /// Returns a finished run that belongs to no pull, as in a preview.
    pub fn unstored(head: CommitId, base_branch: String) -> Self {
        Self {
            id: RunId(String::new()),
            number: 1,
            head,
            base_branch,
            state: RunState::Planned,
            problem: None,
            removed: Vec::new(),
            orphans: Vec::new(),
            early_plans: Vec::new(),
            stale: false,
            visible_at: None,
            summary: None,
            scope: RunScope::Whole,
            changed_files: None,
            skipped: Skipped::default(),
            created_at: 0,
        }
    }

    /// Whether the run has finished planning, and nothing has happened since to make it stale.
    pub fn is_settled(&self) -> bool {
        self.state == RunState::Planned && !self.stale
    }

    pub fn is_aside(&self) -> bool {
        matches!(self.scope, RunScope::Aside { .. })
    }

    pub fn args(&self) -> &[String] {
        match &self.scope {
            RunScope::Aside { args, .. } => args,
            RunScope::Whole | RunScope::Asked | RunScope::Again { .. } => &[],
        }
    }

    /// Whether this run is of the pull's current head and base branch, and has not been discarded.
    pub fn is_of(&self, pull: &Pull) -> bool {
        self.head == pull.head
            && self.base_branch == pull.base_branch
            && self.state != RunState::Discarded
    }
}

impl RunResults {
    /// Sorts the plans by layer and then by name, and marks those that are provisional or waiting.
    pub fn new(run: Run, plans: Vec<ProjectPlan>) -> Self {
        let mut plans: Vec<_> = in_layers(plans, |plan| &plan.project)
            .into_iter()
            .map(|(_, plan)| plan)
            .collect();
        mark_provisional(&mut plans);
        Self { run, plans }
    }

    /// Whether the run has found anything besides clean plans, so far.
    pub fn is_eventful(&self) -> bool {
        self.run.problem.is_some()
            || !self.run.removed.is_empty()
            || self.run.skipped.include_projects()
            || self.plans.iter().any(ProjectPlan::is_blocked)
            || self.plans.iter().any(ProjectPlan::has_failing_check)
            || self
                .plans
                .iter()
                .filter_map(ProjectPlan::class)
                .any(|class| class != Class::Clean)
    }

    /// Whether the run has a problem or a failed plan. Ask this only of a finished run, as a
    /// project without a result counts as failed.
    pub fn has_failed(&self) -> bool {
        self.run.problem.is_some()
            || self
                .plans
                .iter()
                .any(|plan| plan.class().is_none_or(|class| class == Class::Failed))
    }

    pub fn plan_of(&self, project: &ProjectKey) -> Option<&ProjectPlan> {
        self.plans.iter().find(|plan| plan.project.key == *project)
    }

    /// Returns the early plan of a project whose full plan is still being made.
    pub fn early_plan_of(&self, plan: &ProjectPlan) -> Option<&EarlyPlan> {
        let is_awaited = self.run.state == RunState::Planning && plan.report.is_none();
        let mut early_plans = self.run.early_plans.iter();
        early_plans.find(|early| is_awaited && early.project == plan.project.key)
    }

    pub fn left_to_apply<'a>(
        &'a self,
        applied: &'a [ProjectKey],
    ) -> impl Iterator<Item = &'a ProjectPlan> {
        self.plans
            .iter()
            .filter(|plan| plan.has_effect() && !applied.contains(&plan.project.key))
    }

    /// Whether the pull affects no project, and the run has nothing else to report.
    pub fn concerns_nothing(&self) -> bool {
        self.plans.is_empty() && !self.is_eventful()
    }
}

/// Returns the run that represents the pull: the last one, if it is of the pull's current head and
/// base. Once the pull is not open, a finished run is preferred to a later one that closing cut
/// short.
pub fn current_run<'a>(pull: &Pull, runs: &'a [Run]) -> Option<&'a Run> {
    let finished = runs
        .iter()
        .rfind(|run| !pull.is_open() && run.is_of(pull) && run.state == RunState::Planned);
    finished.or(runs.last().filter(|run| run.is_of(pull)))
}

/// What a fresh reading of a pull means for its runs.
#[derive(Debug, PartialEq, Eq)]
pub struct NextRun {
    pub stop_latest: bool,
    pub start: bool,
}

/// Decides whether to stop a pull's latest run, and whether to start a new one.
pub fn next_run(pull: &Pull, was_open: bool, latest: Option<&Run>) -> NextRun {
    let is_current = |run: &Run| run.is_of(pull) && run.state != RunState::Superseded && !run.stale;
    let keep = pull.is_open() && was_open && latest.is_some_and(is_current);
    NextRun {
        stop_latest: !keep && latest.is_some_and(|run| run.state == RunState::Planning),
        // A plan runs the pull's code with the server's credentials, so a stranger's fork is never
        // planned unasked.
        start: !keep && pull.is_open() && !pull.is_draft && !pull.is_fork,
    }
}

#[cfg(test)]
impl Run {
    pub fn numbered(number: i64, state: RunState) -> Self {
        Self {
            number,
            state,
            ..Self::unstored(CommitId::numbered(1), "main".to_owned())
        }
    }
}

#[cfg(test)]
impl RunResults {
    pub fn sample(reports: &[Report]) -> Self {
        let plan = |(at, report): (usize, &Report)| ProjectPlan {
            is_reused: false,
            id: PlanId(at.to_string()),
            project: Project::named(&at.to_string(), &[]),
            report: Some(report.clone()),
        };
        Self::new(
            Run::numbered(1, RunState::Planned),
            reports.iter().enumerate().map(plan).collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::pull::PullState;

    #[test]
    fn runs_follow_the_pull() {
        let planning = Run::numbered(1, RunState::Planning);
        let planned = Run::numbered(1, RunState::Planned);
        let stale = Run {
            stale: true,
            ..planned.clone()
        };
        let open = Pull::opened(1);
        let pushed = Pull {
            head: CommitId::numbered(2),
            ..open.clone()
        };
        let cases = [
            ("opened", open.clone(), false, None, (false, true)),
            (
                "read again",
                open.clone(),
                true,
                Some(&planning),
                (false, false),
            ),
            (
                "pushed in mid-plan",
                pushed.clone(),
                true,
                Some(&planning),
                (true, true),
            ),
            (
                "retargeted",
                Pull {
                    base_branch: "next".into(),
                    ..open.clone()
                },
                true,
                Some(&planned),
                (false, true),
            ),
            ("stale", open.clone(), true, Some(&stale), (false, true)),
            (
                "reopened",
                open.clone(),
                false,
                Some(&planned),
                (false, true),
            ),
            (
                "pushed as a draft",
                Pull {
                    is_draft: true,
                    ..pushed
                },
                true,
                Some(&planning),
                (true, false),
            ),
            (
                "fork",
                Pull {
                    is_fork: true,
                    ..open.clone()
                },
                false,
                None,
                (false, false),
            ),
            (
                "closed in mid-plan",
                Pull {
                    state: PullState::Closed,
                    ..open
                },
                true,
                Some(&planning),
                (true, false),
            ),
        ];
        for (case, pull, was_open, latest, (stop_latest, start)) in cases {
            assert_eq!(
                next_run(&pull, was_open, latest),
                NextRun { stop_latest, start },
                "{case}"
            );
        }
    }
}
