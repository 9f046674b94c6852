//! A project is one root module and workspace, so one state.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub const DEFAULT_WORKSPACE: &str = "default";

/// Where a project is in its repository. The root of the repository is `.`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProjectKey {
    pub dir: String,
    pub workspace: String,
}

impl ProjectKey {
    pub fn in_default_workspace(dir: &str) -> Self {
        Self { dir: dir.to_owned(), workspace: DEFAULT_WORKSPACE.to_owned() }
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
    /// Relative to the project's directory.
    pub var_files: Vec<String>,
    /// Everything that it depends on, directly or through other projects.
    pub upstream: BTreeSet<ProjectKey>,
}

impl Project {
    pub fn new(name: String, key: ProjectKey, var_files: Vec<String>) -> Self {
        Self { name, key, var_files, upstream: BTreeSet::new() }
    }

    /// A project that is named after its directory, for samples and tests.
    pub fn named(dir: &str, upstream: &[&str]) -> Self {
        let upstream = upstream.iter().copied().map(ProjectKey::in_default_workspace).collect();
        Self { upstream, ..Self::new(dir.to_owned(), ProjectKey::in_default_workspace(dir), Vec::new()) }
    }
}

/// Sorts items layer by layer, then by name, and gives each its layer.
///
/// Layers count only the projects given, so they have no gaps, yet order holds through those left out.
pub fn in_layers<T>(mut items: Vec<T>, project: impl Fn(&T) -> &Project) -> Vec<(usize, T)> {
    // A project has more upstream than any of its upstream has, so this order is topological.
    items.sort_by_key(|item| project(item).upstream.len());
    let mut layers: BTreeMap<ProjectKey, usize> = BTreeMap::new();
    let mut layered = Vec::with_capacity(items.len());
    for item in items {
        let Project { key, upstream, .. } = project(&item);
        let layer = upstream.iter().filter_map(|key| layers.get(key)).max().map_or(0, |deepest| deepest + 1);
        layers.insert(key.clone(), layer);
        layered.push((layer, item));
    }
    layered.sort_by(|(a_layer, a), (b_layer, b)| (a_layer, &project(a).name).cmp(&(b_layer, &project(b).name)));
    layered
}
