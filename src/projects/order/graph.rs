//! The dependency graph, over projects numbered by their place in a list.

use std::collections::BTreeSet;

use petgraph::algo::{astar, has_path_connecting, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};

#[derive(Debug)]
pub struct Graph(DiGraph<(), ()>);

/// Projects that all depend on each other.
#[derive(Debug, PartialEq, Eq)]
pub struct Cycle {
    pub members: BTreeSet<usize>,
    /// One loop through some of the members: each depends on the next, and the last is the first
    /// again.
    pub path: Vec<usize>,
}

impl Graph {
    /// Builds the graph, and returns its cycles with it. Each edge leads from a project to one that
    /// it depends on. The edges within a cycle are left out of the graph.
    pub fn new(
        projects: usize,
        edges: impl IntoIterator<Item = (usize, usize)>,
    ) -> (Self, Vec<Cycle>) {
        let mut graph = DiGraph::new();
        let nodes: Vec<NodeIndex> = (0..projects).map(|_| graph.add_node(())).collect();
        for (from, to) in BTreeSet::from_iter(edges) {
            graph.add_edge(nodes[from], nodes[to], ());
        }
        let mut cycles: Vec<Cycle> = kosaraju_scc(&graph)
            .iter()
            .filter_map(|group| Cycle::among(&graph, group))
            .collect();
        cycles.sort_by_key(|cycle| cycle.path[0]);
        graph.retain_edges(|graph, edge| {
            let ends = graph
                .edge_endpoints(edge)
                .map(|(from, to)| [from.index(), to.index()]);
            !cycles
                .iter()
                .any(|cycle| ends.iter().flatten().all(|end| cycle.members.contains(end)))
        });
        (Self(graph), cycles)
    }

    pub fn dependencies(&self, project: usize) -> BTreeSet<usize> {
        self.0
            .neighbors(NodeIndex::new(project))
            .map(NodeIndex::index)
            .collect()
    }

    /// Returns everything that a project depends on, however indirectly.
    pub fn upstream(&self, project: usize) -> impl Iterator<Item = usize> {
        Dfs::new(&self.0, NodeIndex::new(project))
            .iter(&self.0)
            .skip(1)
            .map(NodeIndex::index)
    }

    /// Whether `from` is `to`, or depends on it, however indirectly.
    pub fn leads(&self, from: usize, to: usize) -> bool {
        has_path_connecting(&self.0, NodeIndex::new(from), NodeIndex::new(to), None)
    }
}

impl Cycle {
    /// Returns the cycle in a strongly connected component, if it has one. The path is the shortest
    /// through its first member.
    fn among(graph: &DiGraph<(), ()>, group: &[NodeIndex]) -> Option<Self> {
        let members: BTreeSet<usize> = group.iter().map(|node| node.index()).collect();
        let first = *group.iter().min()?;
        let next = graph
            .neighbors(first)
            .filter(|next| members.contains(&next.index()));
        let way_back = next
            .filter_map(|next| astar(graph, next, |node| node == first, |_| 1, |_| 0))
            .min()?
            .1;
        Some(Self {
            members,
            path: [first]
                .into_iter()
                .chain(way_back)
                .map(NodeIndex::index)
                .collect(),
        })
    }
}
