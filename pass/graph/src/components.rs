//! Strongly connected components: recursion in a call graph, loops in a control-flow graph.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

pub(crate) struct Components {
    /// The nodes of each component, ascending. A component comes after all those it leads to.
    pub members: Vec<Vec<usize>>,
    /// The component of each node.
    pub of: Vec<usize>,
    /// Whether each node can reach itself.
    pub on_a_cycle: Vec<bool>,
}

impl Components {
    pub fn new(successors: &[Vec<usize>]) -> Self {
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<NodeIndex> = successors.iter().map(|_| graph.add_node(())).collect();
        for (from, targets) in successors.iter().enumerate() {
            graph.extend_with_edges(targets.iter().map(|&to| (nodes[from], nodes[to])));
        }

        let mut of = vec![0; successors.len()];
        let mut members = Vec::new();
        // Unlike petgraph's Tarjan, this does not recurse, so a deep graph cannot overflow the stack.
        for component in kosaraju_scc(&graph) {
            let mut nodes: Vec<usize> = component.into_iter().map(NodeIndex::index).collect();
            nodes.sort_unstable();
            nodes.iter().for_each(|&node| of[node] = members.len());
            members.push(nodes);
        }

        let stays_inside = |node: usize| successors[node].iter().any(|&next| of[next] == of[node]);
        let on_a_cycle = (0..successors.len()).map(stays_inside).collect();
        Self { members, of, on_a_cycle }
    }
}

/// For each node, whether it can reach itself. Loops with several entrances count too.
pub fn on_a_cycle(successors: &[Vec<usize>]) -> Vec<bool> {
    Components::new(successors).on_a_cycle
}
