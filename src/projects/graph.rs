//! The dependency graph, over projects numbered by their place in a list.

use std::collections::BTreeSet;

use petgraph::algo::{astar, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};

#[derive(Debug)]
pub struct Graph(DiGraph<(), ()>);

/// Each project depends on the next, and the last is the first again.
#[derive(Debug, PartialEq, Eq)]
pub struct Cycle(pub Vec<usize>);

impl Graph {
    /// Each edge leads from a project to one that it depends on.
    pub fn new(projects: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Result<Self, Cycle> {
        let mut graph = DiGraph::new();
        let nodes: Vec<NodeIndex> = (0..projects).map(|_| graph.add_node(())).collect();
        for (from, to) in edges {
            graph.update_edge(nodes[from], nodes[to], ());
        }
        if toposort(&graph, None).is_ok() {
            return Ok(Self(graph));
        }
        let way_back = |(from, to)| Some((from, astar(&graph, to, |node| node == from, |_| 1, |_| 0)?.1));
        let cycle = graph.raw_edges().iter().map(|edge| (edge.source(), edge.target())).find_map(way_back);
        Err(Cycle(
            cycle.into_iter().flat_map(|(from, rest)| [vec![from], rest]).flatten().map(NodeIndex::index).collect(),
        ))
    }

    pub fn dependencies(&self, project: usize) -> BTreeSet<usize> {
        self.0.neighbors(NodeIndex::new(project)).map(NodeIndex::index).collect()
    }

    /// Everything that a project depends on, however indirectly.
    pub fn upstream(&self, project: usize) -> impl Iterator<Item = usize> {
        Dfs::new(&self.0, NodeIndex::new(project)).iter(&self.0).skip(1).map(NodeIndex::index)
    }
}
