//! The quarantine of slots: four sets for each group of 64, in its sub-bag's notes.
//!
//! | set | its slots |
//! | --- | --- |
//! | `aside` | have left their delay since the last sweep began |
//! | held | were set aside before it began. They go once a sweep finds no pointer to them |
//! | found | have a pointer, in this sweep |
//! | purged | are held, and have lost their memory |

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::home::slab::bag::{Bags, GROUP, Noted, Vacated, Wait};
use crate::mode::scan::Filter;
use crate::report::Violation;
use crate::space::GRANULE;
use crate::sys::pages::Pages;

const HELD: usize = 0;
const PURGED: usize = 2;

/// Between slots of this size and more, it pays to pass over those without a block.
const READ_ONE_BY_ONE: usize = 256;

/// The groups that go back to a bag under one hold of its lock.
const GROUPS_AT_ONCE: usize = 8;

/// The end of the wait: a sweep has found no pointer to the slot, or the address space has run out.
#[derive(Clone, Copy)]
struct Swept;

impl Wait for Swept {
    #[inline(always)]
    fn exchange(self, slot: Vacated) -> Option<Vacated> {
        Some(slot)
    }
}

/// What a sweep has left.
#[derive(Clone, Copy, Default)]
pub(super) struct Left {
    /// The bytes of slots that have blocks or are in magazines.
    pub(super) in_use: usize,
    pub(super) referenced_slots: usize,
    pub(super) referenced: usize,
    /// Those of the referenced bytes that may have memory.
    pub(super) resident: usize,
}

/// The held slots. The one value is under the sweep's lock, and only it changes the sets but for `aside`.
pub(super) struct Slots {
    bags: &'static Bags,
    /// Zero, or the address of a slot that a search has seen to be written.
    written: AtomicUsize,
}

fn set(noted: Noted, group: usize, which: usize) -> &'static AtomicU64 {
    &noted.notes(group).sets[which]
}

/// The runs of consecutive slots in a group's set.
#[inline(always)]
fn runs(group: usize, mut bits: u64) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        (bits != 0).then(|| {
            let first = bits.trailing_zeros();
            let len = (bits >> first).trailing_ones();
            bits &= bits.wrapping_add(1 << first);
            group * GROUP + first as usize..group * GROUP + (first + len) as usize
        })
    })
}

#[inline(always)]
fn members(group: usize, mut bits: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let index = (bits != 0).then(|| group * GROUP + bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(index)
    })
}

/// Writes only what changes, so that the pages of a forked child stay shared.
fn update(set: &AtomicU64, change: impl FnOnce(u64) -> u64) {
    let (before, after) = (set.load(Relaxed), change(set.load(Relaxed)));
    if after != before {
        set.store(after, Relaxed);
    }
}

fn forget(noted: Noted, index: usize) {
    for which in [HELD, PURGED] {
        update(set(noted, index / GROUP, which), |bits| bits & !(1 << (index % GROUP)));
    }
}

impl Slots {
    pub(super) fn new(bags: &'static Bags) -> Self {
        bags.aside.turn_on();
        Self { bags, written: AtomicUsize::new(0) }
    }

    /// Holds what was set aside. Returns its bytes, and the number of granules in which slots may be held.
    pub(super) fn collect(&mut self) -> (usize, usize) {
        let (mut bytes, mut granules) = (0, 0);
        for noted in self.bags.all_noted() {
            let (mut fresh, mut groups) = (0, 0);
            for group in noted.groups() {
                let (aside, held) = (&noted.notes(group).aside, set(noted, group, HELD));
                if aside.load(Relaxed) != 0 {
                    let bits = aside.swap(0, Acquire);
                    update(held, |held| held | bits);
                    fresh += bits.count_ones() as usize;
                }
                groups += usize::from(held.load(Relaxed) != 0);
            }
            bytes += fresh * noted.class().slot();
            granules += (noted.pages().len() / GRANULE).min(groups * 2 * GROUP);
        }
        self.bags.space.ledger.refund(bytes);
        (bytes, granules)
    }

    pub(super) fn add_to(&self, filter: &mut Filter) {
        for noted in self.bags.all_noted() {
            for group in noted.groups() {
                runs(group, set(noted, group, HELD).load(Relaxed))
                    .for_each(|run| filter.add(noted.addresses(run)));
            }
        }
    }

    #[inline]
    pub(super) fn found(&self, address: usize) {
        let Some(noted) = self.bags.noted_at(address) else { return };
        let index = noted.index_at(address);
        let ([held, found, _], bit) = (&noted.notes(index / GROUP).sets, 1 << (index % GROUP));
        if held.load(Relaxed) & !found.load(Relaxed) & bit != 0 {
            found.fetch_or(bit, Relaxed);
        }
    }

    /// Gives the parts of `pages` that have blocks, and checks the freed slots among them.
    ///
    /// # Safety
    /// If the pages are a sub-bag's, it keeps them meanwhile.
    pub(super) unsafe fn parts_to_read(&self, pages: Pages, read: &mut dyn FnMut(Range<usize>)) {
        let Some(noted) = self.bags.noted_at(pages.start).filter(|noted| !noted.class().is_closed()) else {
            return;
        };
        let (first, end) = (noted.index_at(pages.start), noted.index_at(pages.end - 1) + 1);
        let mut read_slots = |indices| {
            let bytes = noted.addresses(indices);
            if bytes.start < pages.end && pages.start < bytes.end {
                read(bytes.start.max(pages.start)..bytes.end.min(pages.end));
            }
        };
        for group in first / GROUP..end.div_ceil(GROUP) {
            let base = group * GROUP;
            let census = noted.census(first.max(base)..end.min(base + GROUP));
            if noted.class().slot() >= READ_ONE_BY_ONE {
                runs(group, census.in_use).for_each(&mut read_slots);
            } else if let Some(last) = census.in_use.checked_ilog2() {
                read_slots(base + census.in_use.trailing_zeros() as usize..base + last as usize + 1);
            }
            for run in runs(group, census.waiting) {
                // SAFETY: passed on to the caller.
                if !unsafe { noted.look_clean(run.clone(), pages) } {
                    self.written.store(noted.addresses(run).start, Relaxed);
                }
            }
        }
    }

    /// The pages of all sub-bags with slots out.
    pub(super) fn pages(&self) -> impl Iterator<Item = Pages> {
        self.bags.all_noted().filter(|noted| noted.bytes_out() != 0).map(Noted::pages)
    }

    /// Finds out what a search has seen. A held slot that is damaged is retired. If there are more, the next
    /// sweep or their reuse reports them.
    ///
    /// # Safety
    /// No sub-bag has lost its addresses since the search.
    pub(super) unsafe fn diagnose(&mut self) -> Result<(), Violation> {
        let address = core::mem::take(self.written.get_mut());
        let Some(noted) = self.bags.noted_at(address) else { return Ok(()) };
        let first = noted.index_at(address);
        (first..noted.index_at(noted.pages().end - 1) + 1).take(GROUP).try_for_each(|index| {
            let is_held = set(noted, index / GROUP, HELD).load(Relaxed) >> (index % GROUP) & 1 != 0;
            // SAFETY: held slots are this value's, and the caller vouches for the addresses.
            unsafe {
                if is_held {
                    noted.check_or_retire(index).inspect_err(|_| forget(noted, index))
                } else {
                    noted.damage(index).map_or(Ok(()), Err)
                }
            }
        })
    }

    /// Gives the bags every held slot that the search has not found. With no search before it, that is all.
    pub(super) fn release_unfound(&mut self) -> Left {
        let mut left = Left::default();
        for noted in self.bags.all_noted() {
            let (mut referenced, mut resident, groups) = (0, 0, noted.groups());
            for first in groups.clone().step_by(GROUPS_AT_ONCE) {
                let mut going = [[0; GROUPS_AT_ONCE]; 2];
                for (place, group) in (0..GROUPS_AT_ONCE).zip(first..groups.end) {
                    let sets = &noted.notes(group).sets;
                    let [held, found, purged] = sets.each_ref().map(|set| set.load(Relaxed));
                    if held == 0 {
                        continue;
                    }
                    (going[0][place], going[1][place]) = (held & !found & !purged, held & !found & purged);
                    for (set, bits) in sets.iter().zip([held & found, 0, purged & found]) {
                        set.store(bits, Relaxed);
                    }
                    referenced += (held & found).count_ones() as usize;
                    resident += (held & found & !purged).count_ones() as usize;
                }
                for (going, are_purged) in going.iter().zip([false, true]) {
                    if going.iter().any(|&bits| bits != 0) {
                        let indices = (first..).zip(going).flat_map(|(group, &bits)| members(group, bits));
                        // SAFETY: each was held, and no longer is.
                        let slots = indices.map(|index| unsafe { noted.vacated(index) });
                        self.bags.end_wait(noted, slots, Swept, are_purged);
                    }
                }
            }
            let slot = noted.class().slot();
            left.in_use += noted.bytes_out().saturating_sub(referenced * slot);
            left.referenced_slots += referenced;
            left.referenced += referenced * slot;
            left.resident += resident * slot;
        }
        left
    }

    /// Gives back the pages that hold only held slots. Returns whether there were any.
    pub(super) fn purge(&mut self) -> Result<bool, Violation> {
        let mut had_any = false;
        for noted in self.bags.all_noted() {
            let with_memory =
                |group| set(noted, group, HELD).load(Relaxed) & !set(noted, group, PURGED).load(Relaxed);
            let mut pieces = noted.groups().flat_map(|group| runs(group, with_memory(group))).peekable();
            while let Some(mut run) = pieces.next() {
                while let Some(next) = pieces.next_if(|next| next.start == run.end) {
                    run.end = next.end;
                }
                // SAFETY: held slots are this value's.
                let gone = unsafe { noted.purge(run) }.map_err(|(damaged, violation)| {
                    forget(noted, damaged);
                    violation
                })?;
                had_any |= !gone.is_empty();
                for index in gone {
                    update(set(noted, index / GROUP, PURGED), |bits| bits | 1 << (index % GROUP));
                }
            }
        }
        Ok(had_any)
    }
}
