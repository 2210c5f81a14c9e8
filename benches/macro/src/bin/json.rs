//! Takes batches of orders to text, to an untyped tree, edits the tree, and reads it back typed.

use ravelin_bench_macro::Order;
use serde_json::{Value, json};

const BATCHES: u64 = 3;
const BATCH: u64 = 8_000;

fn main() -> serde_json::Result<()> {
    for batch in 0..BATCHES {
        let orders: Vec<_> = (batch * BATCH..(batch + 1) * BATCH).map(Order::numbered).collect();
        let mut tree: Vec<Value> = serde_json::from_str(&serde_json::to_string(&orders)?)?;
        tree.retain(|order| order["lines"][1].is_object());
        for order in &mut tree {
            order["audit"] = json!({ "batch": batch, "by": order["customer"] });
        }
        let text = serde_json::to_string_pretty(&tree)?;
        let kept: Vec<Order> = serde_json::from_str(&text)?;
        println!("{} {} {}", kept.len(), text.len(), kept.iter().map(Order::total).sum::<u64>());
    }
    Ok(())
}
