//! Reads the call graph out of a module.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use ravelin_pass_graph::{self as graph, Callee, Visibility};

use crate::ir::{Block, Call, Function, Module, Signature};
use crate::library::never_allocates;

pub struct Survey {
    pub graph: Vec<graph::Function>,
    /// The functions and calls that `graph` describes, in the same order.
    pub code: Vec<(Function, Vec<Call>)>,
    /// Differs between modules, and is the same for every build of one.
    pub seed: u64,
}

pub fn survey(module: Module) -> Survey {
    let untouchable = untouchable(module);
    let functions: Vec<Function> = module
        .functions()
        .filter(|function| function.is_defined() && !untouchable.contains(function))
        .collect();
    let mut numbering = Numbering { functions: positions(&functions), signatures: HashMap::new() };

    let mut survey = Survey { graph: Vec::new(), code: Vec::new(), seed: 0 };
    let mut hasher = DefaultHasher::new();
    for function in functions {
        let (calls, code): (Vec<_>, Vec<_>) = calls_with_loop_marks(function)
            .filter_map(|(call, in_loop)| {
                Some((graph::Call { callee: numbering.callee(call)?, in_loop }, call))
            })
            .unzip();
        (function.name(), calls.len()).hash(&mut hasher);
        survey.graph.push(graph::Function { visibility: numbering.visibility(function), calls });
        survey.code.push((function, code));
    }
    Survey { seed: hasher.finish(), ..survey }
}

/// Naked functions have no room for instrumentation. An ifunc resolver, and so whatever it calls, may
/// run before thread-local storage exists.
fn untouchable(module: Module) -> HashSet<Function> {
    let mut found: HashSet<_> = module.functions().filter(|f| f.attribute("naked").is_some()).collect();
    let mut pending: Vec<_> = module.ifunc_resolvers().collect();
    while let Some(function) = pending.pop() {
        if found.insert(function) {
            pending.extend(function.calls().filter_map(Call::callee));
        }
    }
    found
}

fn positions<T: Copy + Eq + Hash>(items: &[T]) -> HashMap<T, usize> {
    items.iter().copied().zip(0..).collect()
}

fn calls_with_loop_marks(function: Function) -> impl Iterator<Item = (Call, bool)> {
    let blocks: Vec<Block> = function.blocks().collect();
    let position = positions(&blocks);
    let successors: Vec<Vec<usize>> =
        blocks.iter().map(|block| block.successors().map(|next| position[&next]).collect()).collect();
    let marked = blocks.into_iter().zip(graph::on_a_cycle(&successors));
    marked.flat_map(|(block, in_loop)| block.calls().map(move |call| (call, in_loop)))
}

struct Numbering {
    functions: HashMap<Function, usize>,
    signatures: HashMap<Signature, usize>,
}

impl Numbering {
    fn signature(&mut self, signature: Signature) -> usize {
        let next = self.signatures.len();
        *self.signatures.entry(signature).or_insert(next)
    }

    fn callee(&mut self, call: Call) -> Option<Callee> {
        let Some(function) = call.callee() else {
            return Some(Callee::Indirect { signature: self.signature(call.signature()) });
        };
        match self.functions.get(&function) {
            Some(&index) => Some(Callee::Direct(index)),
            None => (!never_allocates(function)).then_some(Callee::Outside),
        }
    }

    fn visibility(&mut self, function: Function) -> Visibility {
        if function.is_address_taken() {
            Visibility::AddressTaken { signature: self.signature(function.signature()) }
        } else if function.is_local() {
            Visibility::Private
        } else if function.name() == "main" {
            Visibility::Main
        } else {
            Visibility::Exported
        }
    }
}
