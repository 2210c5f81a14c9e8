//! From a description of a program to the instrumentation of each function.

use crate::components::Components;
use crate::context::{Gate, Step, Tag, scramble};
use crate::weights::Weights;

#[derive(Clone, Debug)]
pub struct Function {
    pub visibility: Visibility,
    pub calls: Vec<Call>,
}

/// Who can call a function, besides the direct calls in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Private,
    /// The start-up code, once.
    Main,
    /// Other modules, by name.
    Exported,
    /// Other modules, and every indirect call with this signature.
    AddressTaken {
        signature: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub callee: Callee,
    pub in_loop: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// An index into the list of functions.
    Direct(usize),
    /// Signatures are numbered from zero.
    Indirect { signature: usize },
    /// The end of a path: the allocator, or another module, which may allocate or call back.
    Outside,
}

#[derive(Clone, Debug)]
pub struct FunctionPlan {
    /// `None` if every caller is in the graph.
    pub gate: Option<Gate>,
    /// One for each of the function's calls: `None` if it cannot reach an allocation.
    pub steps: Vec<Option<Step>>,
}

/// Plans each function; `None` for one that cannot reach an allocation.
pub fn plan(functions: &[Function], module_seed: u64) -> Vec<Option<FunctionPlan>> {
    let planner = Planner::new(functions, module_seed);
    (0..functions.len()).map(|index| planner.function(index)).collect()
}

/// The call graph. Its nodes are the functions, a root that calls whatever the outside can call, a
/// sink for [`Callee::Outside`], and a hub for each signature that stands between indirect calls and
/// their possible targets.
struct Graph {
    successors: Vec<Vec<usize>>,
    /// For each function, the position of the edge to it among the root's edges, and among its hub's.
    root_edge: Vec<Option<usize>>,
    hub_edge: Vec<Option<(usize, usize)>>,
    root: usize,
    sink: usize,
}

impl Graph {
    fn new(functions: &[Function]) -> Self {
        let (root, sink) = (functions.len(), functions.len() + 1);
        let successors = vec![Vec::new(); sink + 1];
        let mut graph = Self { successors, root_edge: Vec::new(), hub_edge: Vec::new(), root, sink };
        for (index, function) in functions.iter().enumerate() {
            for call in &function.calls {
                let target = graph.node(call.callee);
                graph.connect(index, target);
            }
            let root_edge = (function.visibility != Visibility::Private).then(|| graph.connect(root, index));
            graph.root_edge.push(root_edge);
            let mut hub_edge = None;
            if let Visibility::AddressTaken { signature } = function.visibility {
                let hub = graph.node(Callee::Indirect { signature });
                hub_edge = Some((hub, graph.connect(hub, index)));
            }
            graph.hub_edge.push(hub_edge);
        }
        graph
    }

    fn node(&mut self, callee: Callee) -> usize {
        match callee {
            Callee::Direct(function) => function,
            Callee::Outside => self.sink,
            Callee::Indirect { signature } => {
                let hub = self.sink + 1 + signature;
                if hub >= self.successors.len() {
                    // Any pointer may lead into another module.
                    self.successors.resize(hub + 1, vec![self.sink]);
                }
                hub
            }
        }
    }

    fn connect(&mut self, from: usize, to: usize) -> usize {
        self.successors[from].push(to);
        self.successors[from].len() - 1
    }
}

struct Planner<'a> {
    functions: &'a [Function],
    module_seed: u64,
    graph: Graph,
    components: Components,
    weights: Weights,
    /// How many edges lead to each node.
    callers: Vec<usize>,
    /// Whether a call to each node may land in a recursion.
    recurs: Vec<bool>,
}

impl<'a> Planner<'a> {
    fn new(functions: &'a [Function], module_seed: u64) -> Self {
        let graph = Graph::new(functions);
        let components = Components::new(&graph.successors);
        let weights = Weights::new(&graph.successors, &components, graph.sink);
        let mut callers = vec![0; graph.successors.len()];
        graph.successors.iter().flatten().for_each(|&callee| callers[callee] += 1);
        let mut recurs = components.on_a_cycle.clone();
        for (function, edge) in graph.hub_edge.iter().enumerate() {
            if let Some((hub, _)) = *edge {
                recurs[hub] |= recurs[function];
            }
        }
        Self { functions, module_seed, graph, components, weights, callers, recurs }
    }

    fn function(&self, index: usize) -> Option<FunctionPlan> {
        let steps = (0..self.functions[index].calls.len()).map(|call| self.step(index, call));
        (self.weights.paths[index] > 0)
            .then(|| FunctionPlan { gate: self.gate(index), steps: steps.collect() })
    }

    fn gate(&self, function: usize) -> Option<Gate> {
        Some(Gate {
            first_nid: self.weights.edges[self.graph.root][self.graph.root_edge[function]?],
            tag: self.tag(function),
            weight: self.hub_weight(function),
            repeats: self.functions[function].visibility != Visibility::Main || self.recurs[function],
        })
    }

    fn step(&self, caller: usize, call: usize) -> Option<Step> {
        let callee = self.graph.successors[caller][call];
        let recursive = self.components.of[caller] == self.components.of[callee];
        // The only way into a function says nothing that the function's own calls do not.
        let only_way = callee < self.functions.len() && self.callers[callee] == 1;
        let site = self.module_seed ^ ((caller as u64) << 32) ^ call as u64;
        let repeats = self.functions[caller].calls[call].in_loop || self.recurs[callee];
        (self.weights.paths[callee] > 0).then(|| Step {
            weight: self.weights.edges[caller][call].wrapping_sub(self.hub_weight(callee)),
            tag: self.tag(callee),
            // Inside a recursion, the mark is set already.
            sets_loop_mark: repeats && !self.recurs[caller],
            label: (recursive && !only_way).then(|| scramble(site) as i32),
        })
    }

    /// The weight of the edge from a function's hub. An indirect call cannot add it, not knowing its
    /// target. So the target's gate adds it, and direct calls subtract it first.
    fn hub_weight(&self, node: usize) -> u64 {
        let edge = self.graph.hub_edge.get(node).copied().flatten();
        edge.map_or(0, |(hub, position)| self.weights.edges[hub][position])
    }

    /// A hub and its targets share a tag, as do the functions that are exported by name only.
    fn tag(&self, node: usize) -> Tag {
        match self.functions.get(node).map(|function| function.visibility) {
            Some(Visibility::Private) => Tag::NONE,
            Some(Visibility::Main | Visibility::Exported) => Tag::new(self.module_seed, 0),
            Some(Visibility::AddressTaken { signature }) => Tag::new(self.module_seed, 1 + signature),
            None if node == self.graph.sink => Tag::NONE,
            None => Tag::new(self.module_seed, node - self.graph.sink),
        }
    }
}
