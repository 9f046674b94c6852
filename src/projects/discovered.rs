//! A project, with all that discovery has found out about it.

use super::inputs::ProjectInputs;
use super::manifest::atlantis::Patterns;
use super::path;
use crate::domain::project::Project;

#[derive(Debug)]
pub struct DiscoveredProject {
    /// The project. Its `upstream` is filled in only when the `Catalog` hands it out.
    pub project: Project,
    /// Why it is a project.
    pub evidence: String,
    pub inputs: ProjectInputs,
    pub patterns: Patterns,
    /// Its execution group. It comes after the projects of lower groups that are run with it.
    /// Unlike a dependency, that draws in no other projects.
    pub group: i64,
    /// The notes to show on a pull that affects it.
    pub notes: Vec<String>,
    /// Whether its workspace is only a guess, because the server would take its root's workspaces
    /// from the backend, which has not been asked.
    pub awaits_workspaces: bool,
}

impl DiscoveredProject {
    pub fn new(project: Project, evidence: String) -> Self {
        Self {
            project,
            evidence,
            inputs: ProjectInputs::default(),
            patterns: Patterns::default(),
            group: 0,
            notes: Vec::new(),
            awaits_workspaces: false,
        }
    }

    /// Returns its variable and backend files, as paths from the root of the repository.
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
