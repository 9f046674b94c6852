//! A run: the plan of a pull, or an apply.

use serde::Serialize;
use utoipa::ToSchema;

use super::{PullLink, Repository, Time};
use crate::domain::plan::Class;
use crate::domain::plan::Totals;
use crate::domain::project::Project;
use crate::domain::pull::run::{self, Problem, ProjectPlan, RunState};
use crate::domain::pull::{Pull, RepoName};
use crate::domain::rollout::Rollout;
use crate::domain::rollout::gate::HoldReason;
use crate::domain::rollout::target::{Target, TargetState};
use crate::render::excerpt::excerpt;

#[derive(Serialize, ToSchema)]
pub struct Run {
    id: String,
    /// `plan` or `apply`.
    kind: &'static str,
    #[serde(flatten)]
    repository: Repository,
    pub pull: Option<PullLink>,
    commit: String,
    created_at: Time,
    /// For a plan `planning`, `planned`, `superseded`, `discarded` or `cancelled`. For an apply
    /// `applying`, `waiting`, `held`, `failed`, `stopped`, `superseded` (by a later
    /// merge), `resolved` (by a person) or `applied`.
    pub state: &'static str,
    /// Whether any of its projects is being planned or applied, or is about to be. Some can be,
    /// although another has failed.
    is_running: bool,
    /// What is wrong with the run as a whole.
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct RunWithProjects {
    #[serde(flatten)]
    pub run: Run,
    pub projects: Vec<RunProject>,
}

/// One project of a run.
#[derive(Clone, Serialize, ToSchema)]
pub struct RunProject {
    pub name: String,
    dir: String,
    workspace: String,
    /// In a plan `planning`, `clean`, `state-only`, `changes`, `waiting` or `failed`. In an apply
    /// `queued`, `waiting`, `locked`, `unpromoted`, `deferred`, `running`, `held`, `failed`, `unknown`,
    /// `applied`, `unchanged`, `removed`, `superseded`, `resolved` or `dropped`.
    pub state: &'static str,
    /// Why it is held, such as `differs` or `second_person`.
    #[schema(value_type = Option<String>)]
    hold_reason: Option<HoldReason>,
    /// How many changes there are of each kind, such as `add` and `destroy`.
    #[schema(value_type = Option<std::collections::BTreeMap<String, u64>>)]
    totals: Option<Totals>,
    /// The start of its error.
    error: Option<String>,
}

impl Run {
    pub fn of_plan(repo: &RepoName, pull: &Pull, run: &run::Run) -> Self {
        let error = run.problem.as_ref().map(|problem| match problem {
            Problem::Conflict { files } => format!("conflicts in {}", files.join(", ")),
            Problem::Configuration { message }
            | Problem::Hook { message }
            | Problem::TooLarge { message }
            | Problem::Unposted { message }
            | Problem::Fault { message } => message.clone(),
        });
        Self {
            id: run.id.0.clone(),
            kind: "plan",
            repository: repo.into(),
            pull: Some(pull.into()),
            commit: run.head.to_string(),
            created_at: Time(run.created_at),
            state: run.state.into(),
            is_running: run.state == run::RunState::Planning,
            error: error.as_deref().map(excerpt),
        }
    }

    pub fn of_apply(
        repo: &RepoName,
        pull: Option<&Pull>,
        rollout: &Rollout,
        targets: &[Target],
    ) -> Self {
        let has = |word| targets.iter().any(|target| target.state.word() == word);
        Self {
            id: rollout.id.0.clone(),
            kind: "apply",
            repository: repo.into(),
            pull: pull.map(Into::into),
            commit: rollout.commit.to_string(),
            created_at: Time(rollout.created_at),
            state: match rollout.state(targets) {
                "applied" if has("resolved") => "resolved",
                "applied" if has("superseded") => "superseded",
                state => state,
            },
            is_running: has("queued") || has("running"),
            error: rollout.problem.as_deref().map(excerpt),
        }
    }
}

impl RunProject {
    fn new(project: &Project, state: &'static str) -> Self {
        Self {
            name: project.name.clone(),
            dir: project.key.dir.clone(),
            workspace: project.key.workspace.clone(),
            state,
            hold_reason: None,
            totals: None,
            error: None,
        }
    }
}

impl From<&ProjectPlan> for RunProject {
    fn from(plan: &ProjectPlan) -> Self {
        let Some(report) = &plan.report else {
            return Self::new(&plan.project, RunState::Planning.into());
        };
        let has_failed = report.class == Class::Failed;
        Self {
            totals: (!has_failed).then(|| report.totals()),
            error: has_failed.then(|| excerpt(&report.text)),
            ..Self::new(&plan.project, report.class.into())
        }
    }
}

impl From<&Target> for RunProject {
    fn from(target: &Target) -> Self {
        let bare = Self::new(&target.project, (&target.state).into());
        match &target.state {
            TargetState::Applied { totals } | TargetState::Unpromoted { totals, .. } => Self {
                totals: Some(*totals),
                ..bare
            },
            TargetState::Held(hold) => Self {
                hold_reason: Some(hold.reason),
                totals: Some(hold.totals),
                ..bare
            },
            TargetState::Failed(failure) if !failure.error.is_empty() => Self {
                error: Some(excerpt(&failure.error)),
                ..bare
            },
            _ => bare,
        }
    }
}
