//! The data that the Rust workloads share: a shop's orders, each a pure function of its number.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const WORDS: [&str; 8] = ["oak", "copper", "linen", "granite", "porcelain", "tin", "walnut", "aluminium"];

#[derive(Clone, Deserialize, Serialize)]
pub struct Order {
    pub id: u64,
    pub customer: String,
    pub note: String,
    pub labels: BTreeMap<String, String>,
    pub lines: Vec<Line>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Line {
    pub product: String,
    pub quantity: u64,
    pub cents: u64,
}

impl Order {
    pub fn numbered(id: u64) -> Self {
        let mut state = id;
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % limit
        };
        let word = |index: u64| WORDS[index as usize];
        Self {
            id,
            customer: format!("customer-{}", below(5000)),
            note: (0..below(40)).map(|_| word(below(8))).collect::<Vec<_>>().join(" "),
            labels: (0..below(5)).map(|_| (word(below(8)).into(), below(99).to_string())).collect(),
            lines: (0..=below(10))
                .map(|_| Line {
                    product: format!("{}-{}", word(below(8)), below(900)),
                    quantity: 1 + below(9),
                    cents: below(20_000),
                })
                .collect(),
        }
    }

    pub fn total(&self) -> u64 {
        self.lines.iter().map(|line| line.quantity * line.cents).sum()
    }
}
