//! An incident.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Repository, Run, RunProject, Time};
use crate::domain::pull::Repo;
use crate::domain::rollout::incident::{self, Subject};
use crate::render::excerpt::excerpt;

const PROJECTS_SHOWN: usize = 20;

/// The apply branch and the infrastructure disagree.
#[derive(Serialize, ToSchema)]
pub struct Incident {
    pub id: String,
    /// `apply`, `drift`, or for the apply branch itself `rewritten` or `stalled`.
    pub kind: &'static str,
    #[serde(flatten)]
    pub repository: Repository,
    branch: String,
    pub opened_at: Time,
    closed_at: Option<Time>,
    acknowledged_by: Option<String>,
    /// For drift, the directory of the project, with `@` and any workspace but the default.
    drifted: Option<String>,
    /// The apply that it is about.
    pub run: Option<Run>,
    /// Only in an event: a signed link to the page of that apply, as an alert in Slack has.
    pub run_url: Option<String>,
    /// Only in the event that opens it: why the apply branch cannot be read.
    error: Option<String>,
    /// The first twenty projects that need a person.
    pub projects: Vec<RunProject>,
    more_projects: usize,
}

impl Incident {
    pub fn of(repo: &Repo, incident: &incident::Incident, mut projects: Vec<RunProject>) -> Self {
        let more_projects = projects.len().saturating_sub(PROJECTS_SHOWN);
        projects.truncate(PROJECTS_SHOWN);
        Self {
            id: incident.id.0.clone(),
            kind: match incident.subject {
                Subject::Rollout(_) => "apply",
                Subject::Drift(_) => "drift",
                Subject::Rewritten => "rewritten",
                Subject::Stalled => "stalled",
            },
            repository: (&repo.name).into(),
            branch: repo.apply_branch.clone(),
            opened_at: Time(incident.opened_at),
            closed_at: incident.closed_at.map(Time),
            acknowledged_by: incident.acknowledged_by.clone(),
            drifted: match &incident.subject {
                Subject::Drift(project) => Some(project.to_string()),
                _ => None,
            },
            run: None,
            run_url: None,
            error: None,
            projects,
            more_projects,
        }
    }

    pub fn set_error(&mut self, error: &str) {
        self.error = Some(excerpt(error));
    }
}
