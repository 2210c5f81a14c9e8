//! Turns a fuzzer's bytes into actions: one byte chooses the heap, and each five make an action.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::{Action, Misuse, Model};
use crate::options::{Options, Profile};

/// Keeps an input's blocks well within memory.
const MOST_ACTIONS: usize = 100;

/// Every profile, and then what no profile reaches.
fn variants() -> impl Iterator<Item = Options> + Clone {
    let fallbacks = Options::new().portable(true).guard_markers(false).guard_mappings(50);
    Profile::ALL.into_iter().map(|profile| Options::new().profile(profile)).chain([
        fallbacks.retain(0).quarantine(0).overprovision(30),
        fallbacks.profile(Profile::Trap).trap_memory(1 << 20),
        Options::new().trap_sample(5),
        Options::new().guard_sample(5),
        Options::new().delay(0).entropy(0).candidates(1).large_above(4096).class_steps(16),
        Options::new().profile(Profile::Fuzz).quarantine(1 << 20),
    ])
}

fn decode([verb, first, second, low, high]: [u8; 5], with_misuse: bool) -> Action {
    let number = usize::from(u16::from_le_bytes([low, high]));
    // Mostly small, since the model reads and writes every byte.
    let size = match second >> 3 {
        ..20 => number % 300,
        20..29 => number % 5000,
        29..31 => number * 2,
        _ => number * 33,
    };
    let (which, count) = (usize::from(first), 1 + usize::from(first));
    match verb {
        ..80 => Action::Allocate { size, align_log2: u32::from(second % 5), zeroed: verb % 2 == 1, count },
        80..102 => {
            Action::Allocate { size, align_log2: u32::from(verb - 80), zeroed: second % 2 == 1, count }
        }
        102..150 => Action::Resize { which, size },
        150..200 if with_misuse => {
            Action::Misuse { misuse: Misuse::ALL[usize::from(second) % Misuse::ALL.len()], which, at: number }
        }
        248..250 => Action::Trim,
        250..252 => Action::Reclaim,
        252..254 => Action::ChangeThread,
        254.. => Action::NextInput,
        _ => Action::Free { which: number, count },
    }
}

/// Panics if the heap departs from the model.
///
/// A heap lives for good, so each variant keeps one from input to input. A finding may therefore need the
/// inputs before it: repeat the run with the same `-seed`.
pub fn fuzz_actions(script: &[u8], with_misuse: bool) {
    std::thread_local!(static MODELS: RefCell<BTreeMap<usize, Model>> = RefCell::default());
    let Some((&first, rest)) = script.split_first() else { return };
    let variant = usize::from(first) % variants().count();
    MODELS.with_borrow_mut(|models| {
        let options = variants().nth(variant).unwrap_or_default().abort(false);
        let model = models.entry(variant).or_insert_with(|| Model::new(options));
        for &bytes in rest.as_chunks().0.iter().take(MOST_ACTIONS) {
            model.apply(decode(bytes, with_misuse));
        }
        // The full check reads all that the heap has ever used, so most inputs go without.
        if first >= 240 {
            model.assert_sound();
        }
        model.apply(Action::Free { which: 0, count: usize::MAX });
        model.apply(Action::NextInput);
        if model.heap.space.ledger.idle() > 8 << 20 {
            model.apply(Action::Reclaim);
        }
    });
}
