//! A project, with all that discovery has found out about it.

use super::inputs::ProjectInputs;
use super::manifest::atlantis::Patterns;
use super::path;
use crate::domain::project::Project;

#[derive(Debug)]
pub struct DiscoveredProject {
    /// Its `upstream` is filled in on the way out.
    pub project: Project,
    /// Why it is a project.
    pub evidence: String,
    pub reach: ProjectInputs,
    pub patterns: Patterns,
    /// It comes after those of lower groups that are run with it. Unlike a dependency, that draws in no others.
    pub group: i64,
    /// What a pull that affects it is told.
    pub notes: Vec<String>,
    /// Its workspace is a guess, where the server would take its root's workspaces from the backend.
    pub awaits_workspaces: bool,
}

impl DiscoveredProject {
    pub fn new(project: Project, evidence: String) -> Self {
        Self {
            project,
            evidence,
            reach: ProjectInputs::default(),
            patterns: Patterns::default(),
            group: 0,
            notes: Vec::new(),
            awaits_workspaces: false,
        }
    }

    pub fn settings_files(&self) -> impl Iterator<Item = String> {
        let Project {
            key,
            var_files,
            backend_files,
            ..
        } = &self.project;
        var_files
            .iter()
            .chain(backend_files)
            .filter_map(|file| path::join(&key.dir, file))
    }
}
