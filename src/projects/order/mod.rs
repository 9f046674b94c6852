//! Works out which projects must be applied before which, from `depends_on`, from Terragrunt's
//! dependencies, and from the states that they read.

pub mod graph;

use std::collections::{BTreeMap, BTreeSet};

use self::graph::{Cycle, Graph};
use super::discovered::DiscoveredProject;
use super::inputs::RemoteState;
use super::inputs::path_pattern::PathPattern;
use super::inputs::state::Location;
use super::manifest::Manifest;
use super::terragrunt::{Dependency, Unit};
use super::tree::module::outputs::OutputsRead;
use crate::domain::project::reads::Reference;

/// The dependencies, each keyed by the index of a project and that of one which it depends on.
pub type Edges = BTreeMap<(usize, usize), Edge>;

#[derive(Debug)]
pub struct Edge {
    pub reason: String,
    pub outputs: OutputsRead,
    /// The blocks that read outputs, each with those that it reads. An edge that is only there for
    /// the order has none.
    pub references: Vec<(Reference, OutputsRead)>,
}

#[derive(Debug)]
pub struct DependencyOrder {
    pub graph: Graph,
    pub edges: Edges,
    /// What is wrong with the dependencies of a project.
    pub problems: BTreeMap<usize, String>,
    /// A note for each project of a cycle that Planwire broke by itself.
    pub notes: BTreeMap<usize, String>,
    /// The projects, with their files, that read a state which no project is known to write.
    pub unmatched: BTreeSet<(usize, String)>,
    /// The sets of projects that read each other's states. A loop is only a problem when two of its
    /// projects have to be applied together.
    pub loops: Vec<Loop>,
}

#[derive(Debug)]
pub struct Loop {
    pub members: BTreeSet<usize>,
    pub problem: String,
}

impl Edge {
    pub fn new(reason: &str, outputs: OutputsRead) -> Self {
        Self {
            reason: reason.to_owned(),
            outputs,
            references: Vec::new(),
        }
    }

    fn through(mut self, reference: Option<Reference>) -> Self {
        self.references
            .extend(reference.map(|it| (it, self.outputs.clone())));
        self
    }
}

impl DependencyOrder {
    pub fn infer(
        found: &[DiscoveredProject],
        units: &BTreeMap<String, Unit>,
        declared: Edges,
        manifest: &Manifest,
    ) -> Self {
        let mut order = Self {
            graph: Graph::new(found.len(), declared.keys().copied()).0,
            edges: declared,
            problems: BTreeMap::new(),
            notes: BTreeMap::new(),
            unmatched: BTreeSet::new(),
            loops: Vec::new(),
        };
        order.add_dependencies(found, units, manifest);
        for cycle in order.settle(found, manifest) {
            let problem = format!(
                "{} is a cycle; remove one of these dependencies",
                describe(found, &cycle)
            );
            order
                .problems
                .extend(cycle.members.iter().map(|&at| (at, problem.clone())));
        }
        order.add_remote_states(found);
        for cycle in order.settle(found, manifest) {
            let problem = format!(
                "{} is a cycle, as they read each other's states; say with `depends_on` in planwire.yaml which comes first",
                describe(found, &cycle)
            );
            order.loops.push(Loop {
                members: cycle.members,
                problem,
            });
        }
        order
    }

    fn add(&mut self, from: usize, to: usize, edge: Edge) {
        match self.edges.get_mut(&(from, to)) {
            Some(known) => {
                known.outputs.add(&edge.outputs);
                known.references.extend(edge.references);
            }
            None => drop(self.edges.insert((from, to), edge)),
        }
    }

    fn add_dependencies(
        &mut self,
        found: &[DiscoveredProject],
        units: &BTreeMap<String, Unit>,
        manifest: &Manifest,
    ) {
        let mut in_dir: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
        found
            .iter()
            .enumerate()
            .for_each(|(at, it)| in_dir.entry(&it.project.key.dir).or_default().push(at));
        for (from, dir) in found.iter().map(|found| &found.project.key.dir).enumerate() {
            let Some(unit) = units.get(dir) else { continue };
            let has_declared = !self.graph.dependencies(from).is_empty();
            for dependency in &unit.dependencies {
                let mut pending = targets(dir, units, dependency, has_declared, manifest)
                    .unwrap_or_else(|problem| {
                        self.problems.insert(
                            from,
                            format!("{}: {}: {problem}", unit.file, dependency.block),
                        );
                        Vec::new()
                    });
                let named = pending.clone();
                let mut seen = BTreeSet::new();
                while let Some(target) = pending.pop() {
                    if let Some(projects) = in_dir.get(target) {
                        // The outputs of a unit behind an excluded one are not read.
                        let outputs = match named.contains(&target) {
                            true => dependency.outputs.clone(),
                            false => OutputsRead::Only(BTreeSet::new()),
                        };
                        let reference = dependency.reads_outputs.then_some(Reference::Dependency);
                        for &to in projects {
                            let edge = Edge::new(&dependency.block, outputs.clone());
                            self.add(from, to, edge.through(reference.clone()));
                        }
                    } else if seen.insert(target) {
                        // Order holds through a unit that is excluded or ignored.
                        let behind = units[target]
                            .dependencies
                            .iter()
                            .map(|it| targets(target, units, it, true, manifest));
                        pending.extend(behind.flatten().flatten().filter(|behind| *behind != dir));
                    }
                }
            }
        }
    }

    fn add_remote_states(&mut self, found: &[DiscoveredProject]) {
        let mut in_doubt = BTreeSet::new();
        let reads = read_states(found);
        // A module that is called twice has one block for both calls.
        let mut writers_by_block = BTreeMap::<_, BTreeSet<&[usize]>>::new();
        for (from, state, writers) in &reads {
            let all = writers_by_block.entry((*from, &state.block)).or_default();
            all.insert(writers);
        }
        for (from, state, writers) in reads.iter().cloned() {
            if writers.is_empty() {
                self.unmatched.insert((from, state.block.file.clone()));
                in_doubt.extend(state.location.name().is_none().then_some(from));
            }
            let reason = format!("terraform_remote_state in {}", state.block.file);
            let is_shared = writers.len() > 1 || writers_by_block[&(from, &state.block)].len() > 1;
            let reference = match is_shared {
                true => Reference::SharedRemoteState(state.block.clone()),
                false => Reference::RemoteState(state.block.clone()),
            };
            for to in writers {
                // Between two projects that read each other's states, a dependency that is stated
                // outright decides.
                if !self.graph.leads(to, from) {
                    let edge = Edge::new(&reason, state.outputs.clone());
                    self.add(from, to, edge.through(Some(reference.clone())));
                }
            }
        }
        // A state whose name is not known may be that of any project upstream.
        for (_, edge) in self
            .edges
            .iter_mut()
            .filter(|((from, _), _)| in_doubt.contains(from))
        {
            edge.outputs = OutputsRead::All;
        }
    }

    /// Rebuilds the graph from `edges`, after dropping those that close a cycle. Returns the cycles
    /// that are mistakes.
    ///
    /// Atlantis infers no order, so with its file a cycle is no mistake: the projects go in the
    /// order of the file.
    fn settle(&mut self, found: &[DiscoveredProject], manifest: &Manifest) -> Vec<Cycle> {
        let (graph, mut cycles) = Graph::new(found.len(), self.edges.keys().copied());
        let earlier = std::mem::replace(&mut self.graph, graph);
        if cycles.is_empty() {
            return cycles;
        }
        for cycle in &cycles {
            let rank: BTreeMap<usize, _> = cycle
                .members
                .iter()
                .map(|&at| (at, rank(found, &earlier, at)))
                .collect();
            self.edges
                .retain(|&(from, to), _| match (rank.get(&from), rank.get(&to)) {
                    (Some(later), Some(sooner)) if manifest.is_atlantis() => later > sooner,
                    (Some(_), Some(_)) => earlier.dependencies(from).contains(&to),
                    _ => true,
                });
        }
        self.graph = Graph::new(found.len(), self.edges.keys().copied()).0;
        for cycle in cycles.extract_if(.., |_| manifest.is_atlantis()) {
            let note = format!(
                "{} is a cycle, so these go in the order of {}; set `depends_on` there to choose another",
                describe(found, &cycle),
                manifest.file
            );
            self.notes
                .extend(cycle.members.iter().map(|&at| (at, note.clone())));
        }
        cycles
    }
}

/// Returns a key that sorts projects by group and then as they are listed, but never before what
/// they depend on in `graph`.
fn rank(found: &[DiscoveredProject], graph: &Graph, at: usize) -> (i64, usize, usize, usize) {
    let group = graph
        .upstream(at)
        .map(|other| found[other].group)
        .fold(found[at].group, i64::max);
    let last_listed = graph.upstream(at).fold(at, usize::max);
    (group, last_listed, graph.upstream(at).count(), at)
}

fn describe(found: &[DiscoveredProject], cycle: &Cycle) -> String {
    cycle
        .path
        .iter()
        .map(|&at| found[at].project.name.as_str())
        .collect::<Vec<_>>()
        .join(" → ")
}

/// Returns the directories of the units that a dependency refers to, or what is wrong with it.
fn targets<'a>(
    own_dir: &String,
    units: &'a BTreeMap<String, Unit>,
    Dependency {
        places,
        is_tentative,
        ..
    }: &Dependency,
    has_declared: bool,
    manifest: &Manifest,
) -> Result<Vec<&'a String>, String> {
    if places.is_empty() {
        return if *is_tentative {
            Ok(Vec::new())
        } else {
            Err("its path is outside the repository".to_owned())
        };
    }
    let is_meant = |dir: &String| {
        let names_it = |place: &PathPattern| match place.exact() {
            Some(exact) => exact == dir && !(*is_tentative && dir == own_dir),
            None => place.may_be(dir) && !place.is_blank() && dir != own_dir,
        };
        places.iter().any(names_it)
    };
    let mut meant: Vec<&String> = match places
        .iter()
        .map(PathPattern::exact)
        .collect::<Option<BTreeSet<_>>>()
    {
        Some(dirs) => dirs
            .into_iter()
            .filter_map(|dir| Some(units.get_key_value(dir)?.0))
            .collect(),
        None => units.keys().collect(),
    };
    meant.retain(|dir| is_meant(dir));
    match places.iter().find_map(PathPattern::exact) {
        Some(exact) if meant.is_empty() && !is_tentative => {
            Err(format!("{own_dir} → {exact}, where there is no unit"))
        }
        None if meant.len() != 1 && (has_declared || *is_tentative) => Ok(Vec::new()),
        None if meant.len() != 1 => Err(format!(
            "its path cannot be worked out without running anything; give the unit a `depends_on` in {}",
            manifest.file_to_edit()
        )),
        _ => Ok(meant),
    }
}

/// Returns each read of a state: the project that reads it, the state, and the projects that write
/// it.
fn read_states(found: &[DiscoveredProject]) -> Vec<(usize, &RemoteState, Vec<usize>)> {
    let mut by_name: BTreeMap<Option<Vec<&str>>, Vec<(usize, &Location)>> = BTreeMap::new();
    for (at, state) in found
        .iter()
        .enumerate()
        .filter_map(|(at, it)| Some((at, it.inputs.state.as_ref()?)))
    {
        by_name.entry(state.name()).or_default().push((at, state));
    }
    let writers = |read: &Location| match read.name() {
        Some(name) => read.find_in(
            [Some(name), None]
                .iter()
                .filter_map(|name| by_name.get(name))
                .flatten()
                .copied(),
        ),
        None => read.find_in(by_name.values().flatten().copied()),
    };
    let reads = found
        .iter()
        .enumerate()
        .flat_map(|(at, it)| it.inputs.remote_states.iter().map(move |read| (at, read)));
    reads
        .map(|(at, state)| (at, state, writers(&state.location)))
        .collect()
}
