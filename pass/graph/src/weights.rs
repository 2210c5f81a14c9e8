//! Edge weights whose sum along a path, the nID, differs for every path (the thesis's Algorithm 1).

use crate::components::Components;
use crate::context::{NID_BITS, scramble};

const NIDS: u64 = 1 << NID_BITS;

pub(crate) struct Weights {
    /// How many paths lead from each node to the sink, modulo recursion. Saturates.
    pub paths: Vec<u64>,
    /// The weight of each node's edges, in order. Edges within a component weigh nothing.
    pub edges: Vec<Vec<u64>>,
}

impl Weights {
    pub fn new(successors: &[Vec<usize>], components: &Components, sink: usize) -> Self {
        let mut paths = vec![0; successors.len()];
        let mut edges: Vec<Vec<u64>> = successors.iter().map(|targets| vec![0; targets.len()]).collect();
        let mut scrambled = 0;

        for (component, members) in components.members.iter().enumerate() {
            let mut total = u64::from(component == components.of[sink]);
            for &node in members {
                for (weight, &target) in edges[node].iter_mut().zip(&successors[node]) {
                    if components.of[target] == component {
                        continue;
                    }
                    *weight = total;
                    total = total.saturating_add(paths[target]);
                    // Wrapped counts would collide by pattern: a ladder of diamonds makes them all
                    // multiples of `NIDS`. Arbitrary weights collide by chance alone.
                    if total > NIDS {
                        scrambled += 1;
                        *weight = scramble(scrambled) % NIDS;
                    }
                }
            }
            members.iter().for_each(|&node| paths[node] = total);
        }
        Self { paths, edges }
    }
}
