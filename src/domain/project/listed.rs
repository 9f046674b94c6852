//! The projects of an apply branch, as they are kept for the console and the API.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Project, ProjectKey, in_layers};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedProject {
    pub name: String,
    pub key: ProjectKey,
    /// Its layer among all the projects, from 0.
    pub layer: usize,
    /// The places in the list of those that come directly before it.
    pub after: Vec<usize>,
}

/// Which of the listed projects are wanted. Each condition that is given must hold.
#[derive(Default)]
pub struct ProjectFilter {
    /// A part of the name, in any letter case.
    pub search: Option<String>,
    /// A directory that they are in, however deep.
    pub folder: Option<String>,
    /// The name of a project that they depend on or that depends on them, however indirectly.
    pub around: Option<String>,
}

impl ProjectFilter {
    /// Returns the places of the wanted projects.
    pub fn choose(&self, projects: &[ListedProject]) -> Vec<usize> {
        let search = self.search.as_deref().map(str::to_lowercase);
        let connected = self.around.as_ref().map(|name| {
            let place = projects.iter().position(|project| project.name == *name);
            place
                .map(|place| connected_to(projects, place))
                .unwrap_or_default()
        });
        let is_wanted = |at: &usize| {
            let ListedProject { name, key, .. } = &projects[*at];
            search
                .as_ref()
                .is_none_or(|part| name.to_lowercase().contains(part))
                && self
                    .folder
                    .as_ref()
                    .is_none_or(|it| Path::new(&key.dir).starts_with(it))
                && connected.as_ref().is_none_or(|places| places.contains(at))
        };
        (0..projects.len()).filter(is_wanted).collect()
    }
}

/// Lists projects in the order of their names.
pub fn listed(projects: Vec<Project>) -> Vec<ListedProject> {
    let mut layered = in_layers(projects, |project| project);
    layered.sort_by(|(_, a), (_, b)| a.name.cmp(&b.name));
    let places: BTreeMap<&ProjectKey, usize> =
        layered.iter().map(|(_, it)| &it.key).zip(0..).collect();
    let upstream_of = |project: &Project| -> Vec<usize> {
        let keys = project.upstream.iter();
        keys.filter_map(|key| places.get(key).copied()).collect()
    };
    let list = |(layer, project): &(usize, Project)| {
        // From the last layer back, each is either direct or lies behind one that is.
        let mut upstream = upstream_of(project);
        upstream.sort_by_key(|&at| std::cmp::Reverse(layered[at].0));
        let mut behind = BTreeSet::new();
        upstream.retain(|at| {
            let is_direct = layered[*at].0 < *layer && !behind.contains(at);
            if is_direct {
                behind.extend(upstream_of(&layered[*at].1));
            }
            is_direct
        });
        ListedProject {
            name: project.name.clone(),
            key: project.key.clone(),
            layer: *layer,
            after: upstream,
        }
    };
    layered.iter().map(list).collect()
}

/// Returns the places of a project, of all that it depends on, and of all that depends on it.
fn connected_to(projects: &[ListedProject], place: usize) -> BTreeSet<usize> {
    let mut by_layer = Vec::from_iter(0..projects.len());
    by_layer.sort_by_key(|&at| projects[at].layer);
    let mut downstream = BTreeSet::from([place]);
    for &at in &by_layer {
        if projects[at].after.iter().any(|it| downstream.contains(it)) {
            downstream.insert(at);
        }
    }
    let mut upstream = BTreeSet::from([place]);
    for at in by_layer.into_iter().rev() {
        if upstream.contains(&at) {
            upstream.extend(&projects[at].after);
        }
    }
    &upstream | &downstream
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_has_only_direct_dependencies_and_they_lead_both_ways() {
        let list = listed(vec![
            Project::named("network", &[]),
            Project::named("db", &["network"]),
            Project::named("app", &["db", "network"]),
            Project::named("cache", &["network"]),
        ]);
        let shown = Vec::from_iter(list.iter().map(|it| (&*it.name, it.layer, &it.after[..])));
        assert_eq!(
            shown,
            [
                ("app", 2, &[2][..]),
                ("cache", 1, &[3]),
                ("db", 1, &[3]),
                ("network", 0, &[])
            ]
        );
        assert_eq!(connected_to(&list, 2), [0, 2, 3].into());
    }
}
