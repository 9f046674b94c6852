//! Which projects must be applied before which: as declared, as Terragrunt has it, and by the states that they read.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::Found;
use super::graph::Graph;
use super::place::Place;
use super::state::Location;
use super::terragrunt::{Dependency, Unit};

/// From a project to one that it depends on, each with the reason.
pub type Edges = BTreeMap<(usize, usize), String>;

#[derive(Debug)]
pub struct Order {
    pub graph: Graph,
    pub edges: Edges,
    /// What is wrong with the dependencies of a project.
    pub problems: BTreeMap<usize, String>,
    /// The projects, with their files, that read a state which no project is known to write.
    pub unmatched: BTreeSet<(usize, String)>,
    /// Projects that read each other's states. That is no trouble until two of them have to be applied.
    pub loops: Vec<Loop>,
}

#[derive(Debug)]
pub struct Loop {
    pub members: BTreeSet<usize>,
    pub problem: String,
}

impl Order {
    pub fn infer(found: &[Found], units: &BTreeMap<String, Unit>, declared: Edges) -> Self {
        let (mut edges, mut problems) = (declared.clone(), BTreeMap::new());
        let mut in_dir: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
        found.iter().enumerate().for_each(|(at, it)| in_dir.entry(&it.project.key.dir).or_default().push(at));
        for (from, unit) in found.iter().enumerate().filter_map(|(at, it)| Some((at, units.get(&it.project.key.dir)?)))
        {
            let has_declared = declared.range((from, 0)..(from + 1, 0)).next().is_some();
            for dependency in &unit.dependencies {
                match targets(&found[from].project.key.dir, units, dependency, has_declared) {
                    Ok(dirs) => {
                        let targets = dirs.into_iter().filter_map(|dir| in_dir.get(dir)).flatten();
                        edges.extend(targets.map(|&to| ((from, to), dependency.block.clone())));
                    }
                    Err(problem) => {
                        drop(problems.insert(from, format!("{}: {}: {problem}", unit.file, dependency.block)))
                    }
                }
            }
        }
        let describe =
            |path: &[usize]| path.iter().map(|&at| &found[at].project.name[..]).collect::<Vec<_>>().join(" → ");
        let (stated, cycles) = Graph::new(found.len(), edges.keys().copied());
        for cycle in cycles {
            let problem = format!("{} is a cycle; remove one of these dependencies", describe(&cycle.path));
            problems.extend(cycle.members.iter().map(|&at| (at, problem.clone())));
        }

        // What is stated outright decides between two projects that read each other.
        edges.retain(|(from, to), _| stated.dependencies(*from).contains(to));
        let (stated_edges, mut unmatched): (BTreeSet<(usize, usize)>, _) =
            (edges.keys().copied().collect(), BTreeSet::new());
        for (from, file, writers) in read_states(found) {
            unmatched.extend(writers.is_empty().then(|| (from, file.clone())));
            for to in writers.into_iter().filter(|to| !stated.leads(*to, from)) {
                edges.entry((from, to)).or_insert_with(|| format!("terraform_remote_state in {file}"));
            }
        }
        let (_, cycles) = Graph::new(found.len(), edges.keys().copied());
        let is_in_loop =
            |(from, to): &(usize, usize)| cycles.iter().any(|it| it.members.contains(from) && it.members.contains(to));
        edges.retain(|edge, _| stated_edges.contains(edge) || !is_in_loop(edge));
        let loops = cycles.into_iter().map(|cycle| Loop {
            problem: format!(
                "{} is a cycle, as they read each other's states; say with `depends_on` in planwire.yaml which comes first",
                describe(&cycle.path)
            ),
            members: cycle.members,
        });
        Self {
            graph: Graph::new(found.len(), edges.keys().copied()).0,
            edges,
            problems,
            unmatched,
            loops: loops.collect(),
        }
    }
}

/// The directories of the units that a dependency means.
fn targets<'a>(
    own_dir: &String,
    units: &'a BTreeMap<String, Unit>,
    Dependency { places, is_tentative, .. }: &Dependency,
    has_declared: bool,
) -> Result<Vec<&'a String>, String> {
    if places.is_empty() {
        return if *is_tentative { Ok(Vec::new()) } else { Err("its path is outside the repository".to_owned()) };
    }
    let is_meant = |dir: &String| {
        let names_it = |place: &Place| match place.exact() {
            Some(exact) => exact == dir && !(*is_tentative && dir == own_dir),
            None => place.may_be(dir) && !place.is_blank() && dir != own_dir,
        };
        places.iter().any(names_it)
    };
    let mut meant: Vec<&String> = match places.iter().map(Place::exact).collect::<Option<BTreeSet<_>>>() {
        Some(dirs) => dirs.into_iter().filter_map(|dir| Some(units.get_key_value(dir)?.0)).collect(),
        None => units.keys().collect(),
    };
    meant.retain(|dir| is_meant(dir));
    match places.iter().find_map(Place::exact) {
        Some(exact) if meant.is_empty() && !is_tentative => Err(format!("{own_dir} → {exact}, where there is no unit")),
        None if meant.len() != 1 && (has_declared || *is_tentative) => Ok(Vec::new()),
        None if meant.len() != 1 => {
            Err("its path cannot be worked out without running anything; give the unit a `depends_on` in planwire.yaml"
                .to_owned())
        }
        _ => Ok(meant),
    }
}

/// Each state that a project reads, by the file that does so, with the projects that write it.
fn read_states(found: &[Found]) -> Vec<(usize, &String, Vec<usize>)> {
    let mut by_name: BTreeMap<Option<Vec<&str>>, Vec<(usize, &Location)>> = BTreeMap::new();
    for (at, state) in found.iter().enumerate().filter_map(|(at, it)| Some((at, it.reach.state.as_ref()?))) {
        by_name.entry(state.name()).or_default().push((at, state));
    }
    let writers = |read: &Location| match read.name() {
        Some(name) => read.find_in([Some(name), None].iter().filter_map(|name| by_name.get(name)).flatten().copied()),
        None => read.find_in(by_name.values().flatten().copied()),
    };
    let reads = found.iter().enumerate().flat_map(|(at, it)| it.reach.remote_states.iter().map(move |read| (at, read)));
    reads.map(|(at, (state, file))| (at, file, writers(state))).collect()
}
