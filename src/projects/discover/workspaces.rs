//! Decides which workspaces of a root module are projects, from its variable files and from what
//! its backend lists.

use std::collections::{BTreeMap, BTreeSet};

use super::var_files::{automatic_files, values};
use super::variants::SettingsFiles;
use super::{Code, roots};
use crate::domain::project::{
    DEFAULT_WORKSPACE, Project, ProjectKey, Workspaces, is_workspace_name,
};
use crate::projects::eval;
use crate::projects::eval::Value;
use crate::projects::manifest::Manifest;
use crate::projects::syntax::label;
use crate::projects::tree::Tree;
use crate::projects::tree::module::{Module, Modules};

/// The backends that have only one state, and refuse to list workspaces.
const BACKENDS_WITHOUT_WORKSPACES: [&str; 3] = ["artifactory", "etcd", "http"];

/// A root module that the manifest does not declare.
pub struct Root<'a> {
    tree: &'a Tree,
    dir: &'a str,
    module: &'a Module,
    settings: SettingsFiles<'a>,
    /// Its projects as guessed from the files alone, without asking the backend.
    guessed: Vec<Project>,
    source: Source,
}

/// What decides which workspaces a root has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// The code decides. It leaves no doubt, so the backend is not asked.
    Code,
    /// The variable files decide. The backend's list only shows whether that guess is safe.
    VariableFiles,
    /// The backend's list of workspaces decides.
    Backend,
}

/// The projects of one root.
#[derive(Default)]
pub struct Chosen {
    pub projects: Vec<Project>,
    /// A note on each workspace that is left out.
    pub notes: Vec<String>,
    /// Whether the projects are only a guess, because the server would take them from the backend,
    /// which has not been asked.
    pub awaits_backend: bool,
}

/// Returns the roots whose workspaces the server has to list before discovery, each with the files
/// that `init` needs.
///
/// The tree keeps the modules that this parses, so discovery does not parse them again.
pub fn roots_to_list(tree: &Tree) -> Vec<Project> {
    // Discovery reports a mistake in the manifest.
    let Some(manifest) = Manifest::read(tree)
        .ok()
        .filter(|manifest| !manifest.is_complete)
    else {
        return Vec::new();
    };
    let modules = tree.modules();
    let declared = manifest.declared_dirs();
    let mut candidates = Vec::new();
    for (dir, _) in modules
        .iter()
        .filter(|(dir, module)| module.backend.is_some() && !declared.contains(*dir))
    {
        let root = Root::new(tree, modules, dir);
        if root.source != Source::Code && !root.is_ignored(&manifest) && !tree.is_in_submodule(dir)
        {
            candidates.push(root);
        }
    }
    if candidates.is_empty() {
        return Vec::new();
    }
    let code = Code::read(tree);
    let roots: BTreeSet<&str> = roots::find(&code).into_iter().map(|(dir, _)| dir).collect();
    candidates.retain(|root| roots.contains(root.dir));
    candidates
        .iter()
        .map(|root| Project {
            config: manifest.shared.clone(),
            ..root.for_init()
        })
        .collect()
}

impl<'a> Root<'a> {
    /// Examines the root module in `dir`, which must be one of `modules`.
    pub fn new(tree: &'a Tree, modules: &'a Modules, dir: &'a str) -> Self {
        let module = &modules[dir];
        let settings = SettingsFiles::find(tree, modules, dir);
        let guessed = settings.projects(module);
        let mut root = Self {
            tree,
            dir,
            module,
            settings,
            guessed,
            source: Source::Code,
        };
        root.source = root.find_source(modules);
        root
    }

    /// Decides the root's projects, with its backend's list of workspaces if the tree has that.
    pub fn choose(self) -> Chosen {
        let listing = self
            .tree
            .options
            .workspaces
            .get(self.dir)
            .filter(|_| self.source != Source::Code);
        match listing {
            None => Chosen {
                awaits_backend: self.source == Source::Backend,
                projects: self.guessed,
                notes: Vec::new(),
            },
            Some(Err(cause)) => {
                let problem = format!(
                    "the workspaces of {} cannot be listed, and planwire.yaml does not declare them: {cause}",
                    self.dir
                );
                let failed = |project| Project {
                    problem: Some(problem.clone()),
                    is_unlisted: true,
                    ..project
                };
                Chosen {
                    projects: self.guessed.into_iter().map(failed).collect(),
                    ..Chosen::default()
                }
            }
            Some(Ok(listed)) => {
                let mut chosen = match self.source {
                    Source::Backend => self.with_listed(listed),
                    Source::Code | Source::VariableFiles => Chosen {
                        projects: self.guessed,
                        ..Chosen::default()
                    },
                };
                refuse_doubtful(&mut chosen.projects, listed);
                chosen
            }
        }
    }

    fn find_source(&self, modules: &Modules) -> Source {
        let Some(backend) = &self.module.backend else {
            return Source::Code;
        };
        if self.settings.is_split_by_backend()
            || BACKENDS_WITHOUT_WORKSPACES.contains(&label(backend))
        {
            return Source::Code;
        }
        let from_files = values(
            self.tree,
            self.dir,
            &self.settings.backend_files(DEFAULT_WORKSPACE),
        );
        let workspaces = eval::constants(&backend.body)
            .merged(&from_files)
            .get("workspaces");
        if workspaces.get("name").is_set() {
            return Source::Code;
        }
        let has_many = workspaces.get("tags").is_set() || workspaces.get("prefix").is_set();
        if has_many || reads_workspace(self.tree, modules, self.dir) {
            return Source::Backend;
        }
        let has_guesses = self
            .guessed
            .iter()
            .any(|project| project.key.workspace != DEFAULT_WORKSPACE);
        if has_guesses {
            Source::VariableFiles
        } else {
            Source::Code
        }
    }

    fn is_ignored(&self, manifest: &Manifest) -> bool {
        match self.source {
            Source::Backend => manifest.ignore.iter().any(|glob| glob.matches(self.dir)),
            Source::Code | Source::VariableFiles => self
                .guessed
                .iter()
                .all(|project| manifest.ignores(&project.key)),
        }
    }

    /// Returns a project with which to run `init`. Any workspace's variable files will do, as all
    /// the workspaces share the backend.
    fn for_init(&self) -> Project {
        let var_files = self
            .guessed
            .first()
            .map(|project| project.var_files.clone());
        self.project(DEFAULT_WORKSPACE, var_files.unwrap_or_default())
    }

    fn project(&self, workspace: &str, var_files: Vec<String>) -> Project {
        let key = ProjectKey {
            dir: self.dir.to_owned(),
            workspace: workspace.to_owned(),
        };
        let backend_files = self.settings.backend_files(DEFAULT_WORKSPACE);
        Project {
            backend_files,
            ..Project::new(key.to_string(), key, var_files)
        }
    }

    fn with_listed(&self, listed: &Workspaces) -> Chosen {
        let mut projects = BTreeMap::new();
        for project in self
            .guessed
            .iter()
            .filter(|project| !project.var_files.is_empty())
        {
            projects.insert(project.key.workspace.as_str(), project.clone());
        }
        let default = listed.default_has_resources.then_some(DEFAULT_WORKSPACE);
        let names: Vec<&str> = listed
            .named
            .iter()
            .map(String::as_str)
            .chain(default)
            .collect();
        let any_has_file = !projects.is_empty()
            || names
                .iter()
                .any(|name| self.settings.has_variable_file(name));
        let mut notes = Vec::new();
        for name in names {
            if projects.contains_key(name) {
                continue;
            }
            match self.listed_project(name, any_has_file) {
                Ok(project) => drop(projects.insert(name, project)),
                Err(why) => notes.push(format!(
                    "{}: the workspace `{name}` is not planned, as {why}",
                    self.dir
                )),
            }
        }
        let mut projects: Vec<Project> = projects.into_values().collect();
        if projects.is_empty() {
            projects.push(self.without_workspace());
        }
        Chosen {
            projects,
            notes,
            awaits_backend: false,
        }
    }

    /// Returns the project for a workspace that only the backend names. The error says why it is
    /// not planned.
    fn listed_project(&self, name: &str, any_has_file: bool) -> Result<Project, String> {
        if !is_workspace_name(name) {
            return Err("its name has more than letters, digits, `-`, `_` and `.`".to_owned());
        }
        // A root that only has `default` runs as it would at a terminal, with no variable file.
        if name == DEFAULT_WORKSPACE && !any_has_file {
            return Ok(self.project(name, Vec::new()));
        }
        let var_files = self.settings.variable_files(name, self.module);
        let lacks_file = any_has_file && !self.settings.has_variable_file(name);
        match self.unset_variable(&var_files).filter(|_| lacks_file) {
            Some(variable) => Err(format!(
                "no variable file sets `{variable}` for it; add one, or declare it in planwire.yaml"
            )),
            None => Ok(self.project(name, var_files)),
        }
    }

    fn unset_variable(&self, var_files: &[String]) -> Option<&str> {
        let files = [&automatic_files(self.tree, self.dir), var_files].concat();
        let given = values(self.tree, self.dir, &files);
        let required = self
            .module
            .variables
            .iter()
            .filter(|(_, variable)| variable.default.is_none());
        required
            .map(|(name, _)| name.as_str())
            .find(|name| given.get(name) == Value::Absent)
    }

    fn without_workspace(&self) -> Project {
        let example = self.project("NAME", Vec::new());
        let problem = format!(
            "{} goes by its workspace, but its backend has none that can be planned, and Planwire fills none on a \
             guess. Declare one in planwire.yaml, where NAME may be `default`:\n\n{}",
            self.dir,
            declaration([&example])
        );
        Project {
            problem: Some(problem),
            ..self.project(DEFAULT_WORKSPACE, Vec::new())
        }
    }
}

/// Whether the module in `dir`, or a local one that it calls, refers to `terraform.workspace`.
fn reads_workspace(tree: &Tree, modules: &Modules, dir: &str) -> bool {
    let mut pending = vec![dir.to_owned()];
    let mut seen = BTreeSet::new();
    while let Some(dir) = pending.pop() {
        let Some(module) = modules.get(&dir).filter(|_| seen.insert(dir.clone())) else {
            continue;
        };
        if module.reads_workspace {
            return true;
        }
        pending.extend(
            module
                .literal_sources()
                .filter_map(|source| tree.resolve(&dir, &source).path),
        );
    }
    false
}

/// Gives a problem to each project whose workspace does not exist yet, if `default` has resources.
/// Its variable file may be meant for those resources, and a new workspace would create them all a
/// second time.
fn refuse_doubtful(projects: &mut [Project], listed: &Workspaces) {
    if !listed.default_has_resources {
        return;
    }
    let all = projects.to_vec();
    for project in projects {
        let workspace = &project.key.workspace;
        if workspace != DEFAULT_WORKSPACE && !listed.named.contains(workspace) {
            project.problem = Some(both_readings(project, &all));
        }
    }
}

/// Words the problem of a doubtful project, with a `planwire.yaml` for each thing that may be
/// meant. Both list the root's other projects too, as a declared directory has only the projects
/// that are declared.
fn both_readings(doubtful: &Project, all: &[Project]) -> String {
    let ProjectKey { dir, workspace } = &doubtful.key;
    let in_default = Project {
        key: ProjectKey::in_default_workspace(dir),
        ..doubtful.clone()
    };
    let others = all
        .iter()
        .filter(|other| other.key != doubtful.key && other.key != in_default.key);
    format!(
        "{dir} has resources in its `default` workspace, and no workspace `{workspace}`, which only {} suggests. A new \
         workspace would make everything a second time, so say in planwire.yaml which is meant.\n\n\
         If the variables are for the resources in `default`:\n\n{}\n\n\
         If `{workspace}` is a new workspace:\n\n{}",
        doubtful.var_files.last().map_or("a file", String::as_str),
        declaration([&in_default].into_iter().chain(others)),
        declaration(all),
    )
}

/// Returns the text of a `planwire.yaml` that declares the projects. Values are written as JSON,
/// whose strings and arrays are YAML too.
fn declaration<'a>(projects: impl IntoIterator<Item = &'a Project>) -> String {
    let mut lines = vec!["projects:".to_owned()];
    for Project { key, var_files, .. } in projects {
        lines.push(format!("  - dir: {}", serde_json::json!(key.dir)));
        if key.workspace != DEFAULT_WORKSPACE {
            lines.push(format!(
                "    workspace: {}",
                serde_json::json!(key.workspace)
            ));
        }
        if !var_files.is_empty() {
            lines.push(format!("    var_files: {}", serde_json::json!(var_files)));
        }
    }
    lines.join("\n")
}
