//! What `ravelin status` reads from outside, without the process's help.
//!
//! The command finds [`ANCHOR`] in the writable data of a mapped file, and follows it to lines of the form
//! `KIND NAME VALUE`. Commands and libraries of different versions meet, so kinds and names are only added.
//!
//! | kind | value |
//! | --- | --- |
//! | `fact`, `option` | text |
//! | `counter` | the address of a word |
//! | `fallback` | a sentence |

use core::fmt::{self, Write};
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use crate::heap::Heap;
use crate::secret::Mac;
use crate::sys::os::link;

#[repr(C)]
struct Anchor {
    magic: [u8; 16],
    /// Tells the anchor from a copy of it.
    own_address: AtomicUsize,
    text: AtomicPtr<AtomicU8>,
    len: AtomicUsize,
}

static ANCHOR: Anchor = Anchor {
    magic: *b"\x7fravelin status\x01",
    own_address: AtomicUsize::new(0),
    text: AtomicPtr::new(TEXT.as_ptr().cast_mut()),
    len: AtomicUsize::new(0),
};

static TEXT: [AtomicU8; 4096] = [const { AtomicU8::new(0) }; 4096];

/// Only start-up and the only thread of a forked child write, so there is one writer at a time.
struct Appender;

impl Write for Appender {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let len = ANCHOR.len.load(Relaxed);
        for (place, byte) in TEXT.get(len..len + text.len()).ok_or(fmt::Error)?.iter().zip(text.bytes()) {
            place.store(byte, Relaxed);
        }
        ANCHOR.len.store(len + text.len(), Release);
        Ok(())
    }
}

/// Call this once, at start-up.
pub(super) fn publish(heap: &Heap) -> fmt::Result {
    let (settings, out) = (&heap.config.settings, &mut Appender);
    ANCHOR.own_address.store((&raw const ANCHOR).expose_provenance(), Release);
    writeln!(out, "fact version {}\nfact malloc {:#x}", env!("CARGO_PKG_VERSION"), link::malloc_in_force())?;
    let guards_skipped = ("guards_skipped", &heap.space.guards.skipped);
    for (name, counter) in
        heap.space.ledger.counters().into_iter().chain([guards_skipped]).chain(heap.modes.counters())
    {
        writeln!(out, "counter {name} {:#x}", counter.as_ptr() as usize)?;
    }
    settings.each(&mut |name, value, _, _| match name {
        // The key is derived from it.
        "seed" if settings.seed != 0 => writeln!(Appender, "option seed hidden"),
        _ => writeln!(Appender, "option {name} {value}"),
    })?;
    if settings.seed != 0 {
        note_fallback("key", format_args!("from a fixed seed, so canaries and addresses are predictable"));
    } else if Mac::lacked_entropy() {
        note_fallback("key", format_args!("from bytes that libc also uses, since the system gave no others"));
    }
    if heap.config.cpu.native().is_none() {
        note_fallback("instructions", format_args!("portable code, which is slower"));
    }
    Ok(())
}

pub(super) fn note_fact(name: &str, value: &dyn fmt::Display) {
    let _ = writeln!(Appender, "fact {name} {value}");
}

pub(super) fn note_fallback(name: &str, sentence: fmt::Arguments<'_>) {
    let _ = writeln!(Appender, "fallback {name} {sentence}");
}
