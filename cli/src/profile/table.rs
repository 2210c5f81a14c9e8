//! A profile as people read it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use super::samples::{Amount, Holding, is_standard};

const MOST_FUNCTIONS: usize = 20;
/// Enough to look past a wrapper such as `xmalloc`.
const MOST_CALLERS: usize = 3;

/// A row for each function, with the stack of it that holds most.
pub fn of(holdings: &[Holding]) -> String {
    let mut total = Amount::default();
    let mut functions: BTreeMap<_, (Amount, &Holding)> = BTreeMap::new();
    for holding in holdings {
        // Static functions and closures of different files may have one name.
        let key = holding.calls.first().map(|call| {
            (
                &call.function,
                &call.module,
                call.place.as_ref().and_then(|place| Some(place.rsplit_once(':')?.0)),
            )
        });
        let (sum, biggest) = functions.entry(key).or_insert((Amount::default(), holding));
        *sum += holding.amount;
        total += holding.amount;
        if holding.amount.bytes > biggest.amount.bytes {
            *biggest = holding;
        }
    }
    if total.bytes == 0 {
        return "no live block is a sample: the heap holds little, or `heap_sample` is too high for it\n"
            .into();
    }
    let mut rows: Vec<_> = functions.into_values().collect();
    rows.sort_by_key(|(sum, _)| Reverse(sum.bytes));

    let mut text =
        format!("about {} in {} blocks, estimated from samples\n\n", size(total.bytes), total.blocks);
    let _ =
        writeln!(text, "{:>10} {:>5} {:>9}  function, and its biggest callers", "memory", "share", "blocks");
    let figures = |sum: Amount| {
        format!(
            "{:>10} {:>4.0}% {:>9}",
            size(sum.bytes),
            sum.bytes as f64 * 100.0 / total.bytes as f64,
            sum.blocks
        )
    };
    for (sum, Holding { calls, .. }) in rows.iter().take(MOST_FUNCTIONS) {
        let function = calls.first().map_or("(no stack)".into(), ToString::to_string);
        let _ = writeln!(text, "{}  {function}", figures(*sum));
        for caller in calls.iter().skip(1).filter(|call| !is_standard(call)).take(MOST_CALLERS) {
            let _ = writeln!(text, "{:30}from {caller}", "");
        }
    }
    if let Some(others @ [_, ..]) = rows.get(MOST_FUNCTIONS..) {
        let mut rest = Amount::default();
        others.iter().for_each(|(sum, _)| rest += *sum);
        let _ = writeln!(text, "{}  {} more", figures(rest), others.len());
    }
    text
}

fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).clamp(1, 3);
    format!(
        "{:.1} {}",
        bytes as f64 / f64::from(1 << (10 * power)),
        ["KiB", "MiB", "GiB"][power as usize - 1]
    )
}
