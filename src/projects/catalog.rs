//! The `Catalog`: every project of one commit, their order, and what each of them reads.

use std::collections::{BTreeMap, BTreeSet};

use super::change::input_index::InputIndex;
use super::change::{AffectedBy, Layout, Reason};
use super::discovered::DiscoveredProject;
use super::inputs::state::Location;
use super::order::DependencyOrder;
use super::path;
use super::terragrunt::stack::Stack;
use crate::domain::project::config::ProjectRules;
use crate::domain::project::reads::Reference;
use crate::domain::project::{Project, ProjectKey};

/// The result of discovery for one commit. Within it, a project goes by its index in `found`.
#[derive(Debug)]
pub struct Catalog {
    /// The Terragrunt stacks that a checkout needs generated.
    pub stacks: Vec<Stack>,
    /// All the projects. The declared ones come first, in the order of the manifest.
    pub(super) found: Vec<DiscoveredProject>,
    pub(super) places: BTreeMap<ProjectKey, usize>,
    pub(super) declared: usize,
    pub(super) order: DependencyOrder,
    pub(super) layout: Layout,
    pub(super) manifest_file: String,
    /// The rules that the manifest sets for all its projects.
    pub(super) shared_rules: ProjectRules,
    /// A note on each setting of the manifest that Planwire does not honour.
    pub(super) unhonoured: Vec<String>,
    /// The Terragrunt units that are left out, by directory, each with a note that says why.
    pub(super) excluded_units: BTreeMap<String, String>,
}

impl Catalog {
    pub fn all(&self) -> Vec<Project> {
        self.complete(0..self.found.len())
    }

    /// Returns the projects that the changed files affect, each with its reasons. There is no
    /// earlier commit to compare with, so a change to the manifest affects all that it declares.
    pub fn affected_by(&self, changed: &[String]) -> Vec<(Project, Vec<Reason>)> {
        let mut reasons = self.reasons(changed);
        for file in changed.iter().filter(|file| **file == self.manifest_file) {
            for at in 0..self.declared {
                reasons.entry(at).or_default().push(Reason {
                    file: file.clone(),
                    way: AffectedBy::Manifest,
                    link: None,
                });
            }
        }
        self.complete(reasons.keys().copied())
            .into_iter()
            .zip(reasons.into_values())
            .collect()
    }

    pub fn has(&self, key: &ProjectKey) -> bool {
        self.find(key).is_some()
    }

    pub fn in_dir(&self, dir: &str) -> Vec<Project> {
        let first = ProjectKey {
            dir: dir.to_owned(),
            workspace: String::new(),
        };
        self.complete(
            self.places
                .range(first..)
                .take_while(|(key, _)| key.dir == dir)
                .map(|(_, at)| *at),
        )
    }

    pub fn project(&self, key: &ProjectKey) -> Option<Project> {
        self.complete(self.find(key)).pop()
    }

    /// Returns the reason why `key` is a project, in words.
    pub fn evidence(&self, key: &ProjectKey) -> &str {
        self.find(key).map_or("", |at| &self.found[at].evidence)
    }

    /// Whether the project's workspace is only a guess. The server takes the workspaces of its root
    /// from the backend, which has not been asked.
    pub fn awaits_workspaces(&self, key: &ProjectKey) -> bool {
        self.find(key)
            .is_some_and(|at| self.found[at].awaits_workspaces)
    }

    /// Returns the names of the projects that `key` depends on directly, each with the reason.
    pub fn dependencies(&self, key: &ProjectKey) -> BTreeMap<&str, &str> {
        let edges = self
            .find(key)
            .into_iter()
            .flat_map(|at| self.order.edges.range((at, 0)..(at + 1, 0)));
        edges
            .map(|((_, to), edge)| (self.found[*to].project.name.as_str(), edge.reason.as_str()))
            .collect()
    }

    /// Returns the files in which `key` reads a state that no project is known to write.
    pub fn unmatched_states(&self, key: &ProjectKey) -> impl Iterator<Item = &str> {
        let at = self.find(key);
        self.order
            .unmatched
            .iter()
            .filter(move |(reader, _)| Some(*reader) == at)
            .map(|(_, file)| file.as_str())
    }

    /// Returns the projects that may have the state which `key` has in `other`, going by their code.
    pub fn may_share_state(&self, other: &Self, key: &ProjectKey) -> Vec<ProjectKey> {
        let wanted = other.state_of(key);
        let may_share = |found: &&DiscoveredProject| {
            let both = found.inputs.state.as_ref().zip(wanted);
            both.is_none_or(|(own, wanted)| own.may_be(wanted))
        };
        self.found
            .iter()
            .filter(may_share)
            .map(|it| it.project.key.clone())
            .collect()
    }

    pub(super) fn state_of(&self, key: &ProjectKey) -> Option<&Location> {
        self.found[self.find(key)?].inputs.state.as_ref()
    }

    /// Returns the direct dependents of `key` that may read one of these outputs.
    pub fn dependents_reading(&self, key: &ProjectKey, outputs: &[&str]) -> Vec<Project> {
        let upstream = self.find(key);
        let edges = self
            .order
            .edges
            .iter()
            .filter(|((_, to), _)| Some(*to) == upstream);
        self.complete(
            edges
                .filter(|(_, edge)| edge.outputs.includes_any(outputs))
                .map(|((from, _), _)| *from),
        )
    }

    /// Returns the projects that depend on any of `keys`, however indirectly.
    pub fn downstream_of(&self, keys: &[ProjectKey]) -> Vec<Project> {
        let upstream: BTreeSet<usize> = keys.iter().filter_map(|key| self.find(key)).collect();
        let follows = |at: &usize| {
            !upstream.is_empty()
                && self
                    .order
                    .graph
                    .upstream(*at)
                    .any(|it| upstream.contains(&it))
        };
        // One by one, as they are not to be applied together.
        (0..self.found.len())
            .filter(follows)
            .flat_map(|at| self.complete([at]))
            .collect()
    }

    /// Returns the blocks through which `reader` reads any of these outputs of `upstream`. `None`
    /// if it may read them in some way that its code does not show, as behind a `depends_on`.
    pub fn references(
        &self,
        reader: &ProjectKey,
        upstream: &ProjectKey,
        outputs: &[&str],
    ) -> Option<Vec<Reference>> {
        let ends = self.find(reader).zip(self.find(upstream))?;
        let Some(edge) = self.order.edges.get(&ends) else {
            return Some(Vec::new());
        };
        let mut found = Vec::new();
        for (reference, read) in &edge.references {
            if read.includes_any(outputs) && !found.contains(reference) {
                found.push(reference.clone());
            }
        }
        (!edge.references.is_empty()).then_some(found)
    }

    /// Returns what is known to bear on a project: the directories of its modules, and then the
    /// other paths, some of which are globs.
    pub fn inputs(&self, key: &ProjectKey) -> (BTreeSet<String>, BTreeSet<String>) {
        let Some(found) = self.find(key).map(|at| &self.found[at]) else {
            return Default::default();
        };
        let mut files: BTreeSet<String> = found
            .settings_files()
            .chain(found.inputs.reads.keys().filter_map(|it| it.as_glob()))
            .collect();
        let is_used = |link: &String| {
            files.iter().any(|file| path::is_within(link, file))
                || self
                    .layout
                    .owner(link)
                    .is_some_and(|owner| found.inputs.modules.contains(owner))
        };
        let targets: Vec<String> = self
            .layout
            .links
            .iter()
            .filter(|(link, _)| is_used(link))
            .map(|(_, to)| to.clone())
            .collect();
        files.extend(targets);
        (found.inputs.modules.clone(), files)
    }

    pub(super) fn find(&self, key: &ProjectKey) -> Option<usize> {
        self.places.get(key).copied()
    }

    /// Returns the `chosen` projects as they are when run together: each with its `upstream`, and
    /// with a problem if it is in a loop with another of them.
    pub(super) fn complete(&self, chosen: impl IntoIterator<Item = usize>) -> Vec<Project> {
        let chosen: BTreeSet<usize> = chosen.into_iter().collect();
        let earlier = self.earlier_groups(&chosen);
        let project = |&at: &usize| {
            let own = self.found[at].project.clone();
            let mut loops = self
                .order
                .loops
                .iter()
                .filter(|it| it.members.contains(&at));
            let unordered = loops
                .find(|it| it.members.intersection(&chosen).count() > 1)
                .map(|it| it.problem.clone());
            let upstream = self
                .order
                .graph
                .upstream(at)
                .chain(earlier[&self.found[at].group].iter().copied());
            let upstream = upstream
                .map(|other| self.found[other].project.key.clone())
                .collect();
            Project {
                upstream,
                problem: own.problem.clone().or(unordered),
                ..own
            }
        };
        chosen.iter().map(project).collect()
    }

    /// Returns, for each execution group among `chosen`, the chosen projects of earlier groups and
    /// all that those depend on.
    fn earlier_groups(&self, chosen: &BTreeSet<usize>) -> BTreeMap<i64, BTreeSet<usize>> {
        let mut members = BTreeMap::<i64, Vec<usize>>::new();
        chosen
            .iter()
            .for_each(|&at| members.entry(self.found[at].group).or_default().push(at));
        let mut so_far = BTreeSet::new();
        let mut earlier = BTreeMap::new();
        while let Some((group, own)) = members.pop_first() {
            earlier.insert(group, so_far.clone());
            let own = own.into_iter().filter(|_| !members.is_empty());
            so_far.extend(own.flat_map(|at| self.order.graph.upstream(at).chain([at])));
        }
        earlier
    }

    /// Returns the reasons why the changed files affect each project that they do.
    pub(super) fn reasons(&self, changed: &[String]) -> BTreeMap<usize, Vec<Reason>> {
        let inferred = (0..self.found.len()).filter(|&at| !self.found[at].patterns.are_exclusive);
        let index = InputIndex::among(&self.found, inferred);
        let mut reasons = BTreeMap::<_, Vec<Reason>>::new();
        for (at, reason) in changed.iter().flat_map(|file| index.of(&self.layout, file)) {
            reasons.entry(at).or_default().push(reason);
        }
        for (at, found) in self
            .found
            .iter()
            .enumerate()
            .filter(|(_, found)| !found.patterns.is_empty())
        {
            for file in changed.iter().filter(|file| found.patterns.matches(file)) {
                let known = reasons.entry(at).or_default();
                if found.patterns.are_exclusive || known.iter().all(|reason| reason.file != *file) {
                    known.push(Reason {
                        file: file.clone(),
                        way: AffectedBy::Pattern,
                        link: None,
                    });
                }
            }
        }
        reasons
    }
}
