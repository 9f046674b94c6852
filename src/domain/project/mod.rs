//! A project is one root module and workspace, so one state.

pub mod backend;
pub mod config;
pub mod glob;
pub mod listed;
pub mod reads;
pub mod version;
pub mod volatile;
pub mod workflow;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use self::config::ProjectConfig;

pub const DEFAULT_WORKSPACE: &str = "default";

/// Where a project is in its repository. The root of the repository is `.`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProjectKey {
    pub dir: String,
    pub workspace: String,
}

impl ProjectKey {
    pub fn in_default_workspace(dir: &str) -> Self {
        Self {
            dir: dir.to_owned(),
            workspace: DEFAULT_WORKSPACE.to_owned(),
        }
    }
}

impl fmt::Display for ProjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.workspace.as_str() {
            DEFAULT_WORKSPACE => f.write_str(&self.dir),
            workspace => write!(f, "{}@{workspace}", self.dir),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    pub name: String,
    pub key: ProjectKey,
    /// The files for `-var-file`, relative to the project's directory.
    pub var_files: Vec<String>,
    /// Everything that it depends on, directly or through other projects.
    pub upstream: BTreeSet<ProjectKey>,
    /// The files for `-backend-config`, relative to the project's directory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backend_files: Vec<String>,
    /// Its backend files set it apart from the others of its directory, and `key.workspace` only
    /// names them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_default_workspace: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terragrunt: Option<Terragrunt>,
    /// Why it cannot be planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Its backend could not be listed, so its directory may really have other projects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unlisted: bool,
    /// It is a project no longer because its code was deleted, and not because it is now ignored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
    #[serde(
        rename = "wishes",
        default,
        skip_serializing_if = "ProjectConfig::is_default"
    )]
    pub config: ProjectConfig,
}

/// What is known of a Terragrunt unit before it runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terragrunt {
    /// `tofu` or `terraform`, if its `terraform_binary` says.
    pub engine: Option<String>,
    /// It may read the settings of another unit.
    pub reads_units: bool,
}

/// The workspaces that a root's backend lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspaces {
    /// All but `default`, which every backend has.
    pub named: BTreeSet<String>,
    pub default_has_resources: bool,
}

pub fn is_workspace_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl Project {
    pub fn new(name: String, key: ProjectKey, var_files: Vec<String>) -> Self {
        Self {
            name,
            key,
            var_files,
            upstream: Default::default(),
            backend_files: Default::default(),
            in_default_workspace: false,
            terragrunt: None,
            problem: None,
            is_unlisted: false,
            is_deleted: false,
            config: ProjectConfig::default(),
        }
    }

    /// Returns the workspace that the engine runs in.
    pub fn workspace(&self) -> &str {
        let usual = if self.in_default_workspace {
            DEFAULT_WORKSPACE
        } else {
            &self.key.workspace
        };
        self.config.workspace.as_deref().unwrap_or(usual)
    }

    /// Makes a project that is named after its directory, for samples and tests.
    pub fn named(dir: &str, upstream: &[&str]) -> Self {
        let upstream = upstream
            .iter()
            .copied()
            .map(ProjectKey::in_default_workspace)
            .collect();
        Self {
            upstream,
            ..Self::new(
                dir.to_owned(),
                ProjectKey::in_default_workspace(dir),
                Vec::new(),
            )
        }
    }
}

/// Sorts items layer by layer, then by name, and gives each its layer.
///
/// Layers count only the projects given, so they have no gaps, yet order holds through those left
/// out.
pub fn in_layers<T>(mut items: Vec<T>, project: impl Fn(&T) -> &Project) -> Vec<(usize, T)> {
    // A project has more upstream than any of its upstream has, so this order is topological.
    items.sort_by_key(|item| project(item).upstream.len());
    let mut layers: BTreeMap<ProjectKey, usize> = BTreeMap::new();
    let mut layered = Vec::with_capacity(items.len());
    for item in items {
        let Project { key, upstream, .. } = project(&item);
        let layer = upstream
            .iter()
            .filter_map(|key| layers.get(key))
            .max()
            .map_or(0, |deepest| deepest + 1);
        layers.insert(key.clone(), layer);
        layered.push((layer, item));
    }
    layered.sort_by(|(a_layer, a), (b_layer, b)| {
        (a_layer, &project(a).name).cmp(&(b_layer, &project(b).name))
    });
    layered
}

/// Returns, for each project, the indexes of those that come directly before it. Order holds
/// through projects that are left out.
pub fn nearest_upstream(projects: &[&Project]) -> Vec<Vec<usize>> {
    let nearest = |project: &&Project| {
        let all: Vec<usize> = (0..projects.len())
            .filter(|&at| project.upstream.contains(&projects[at].key))
            .collect();
        let further: BTreeSet<&ProjectKey> =
            all.iter().flat_map(|&at| &projects[at].upstream).collect();
        all.iter()
            .copied()
            .filter(|&at| !further.contains(&projects[at].key))
            .collect()
    };
    projects.iter().map(nearest).collect()
}
