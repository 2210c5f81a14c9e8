//! Which samples get a slot, and which slot.
//!
//! Blocks that are never freed would use the stock up, and busy call sites would crowd out rare ones. So
//! the more a site holds, the sooner it is refused, and the last quarter is kept for sites that hold none.
//! There a site that has never freed a sample needs ever more luck, and it never gets the last sixteenth.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::queue::Queue;
use super::slot::Slot;
use crate::secret::Random;
use crate::space::Space;
use crate::stats::Stats;
use crate::sys::os::process::address_limit;
use crate::unwind::Trace;

/// Freed slots take no memory, so many can wait while stale pointers to them fault.
const SLOTS_PER_LIVE_BLOCK: usize = 4;

/// A site is refused once it holds a block for each so many that are left outside the reserve.
const SHARE: usize = 4;

/// How often the chance halves, from the reserve's first block to its last, for a site that has freed none.
const HALVINGS: usize = 16;

const SITES: usize = 4096;

/// Names the innermost calls of a stack. Outer ones would split a site in a recursive program into many.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Site(pub(super) u32);

impl Site {
    pub(super) fn of(trace: &Trace) -> Self {
        const CALLS: usize = 10;
        let mut innermost = *trace;
        innermost.0[CALLS..].fill(0);
        Self(innermost.hash())
    }
}

/// What is known about the sites that share a place in the table.
struct Usage {
    live: u32,
    last_to_free: Site,
}

/// The counters are written under the lock, and read at any time.
#[derive(Default)]
pub(super) struct Tally {
    live: AtomicUsize,
    live_bytes: AtomicUsize,
    guarded: AtomicUsize,
    missed: AtomicUsize,
}

impl Tally {
    pub(super) fn count(&self, stats: &mut Stats) {
        stats.add_live(self.live.load(Relaxed), self.live_bytes.load(Relaxed));
        (stats.guarded_blocks, stats.guard_misses) = (self.guarded.load(Relaxed), self.missed.load(Relaxed));
    }
}

pub(super) struct Stock {
    space: &'static Space,
    most_live: usize,
    /// How many more slots may be made.
    unmade: usize,
    newest: Option<&'static Slot>,
    freed: Queue,
    /// Freed slots that are longer than usual, and the address space that they keep.
    freed_long: Queue,
    long_bytes: usize,
    sites: &'static mut [Usage; SITES],
    tally: &'static Tally,
}

impl Stock {
    pub(super) fn new(space: &'static Space, tally: &'static Tally) -> Option<Self> {
        // Most of a limited address space is left to the program.
        let affordable = address_limit() / 16 / Slot::usual_len(space.config.page) / SLOTS_PER_LIVE_BLOCK;
        let most_live = space.config.settings.guarded_at_once().min(affordable);
        Some(Self {
            space,
            most_live,
            unmade: most_live * SLOTS_PER_LIVE_BLOCK,
            newest: None,
            freed: Queue::default(),
            freed_long: Queue::default(),
            long_bytes: 0,
            // SAFETY: zeroes are sites that hold nothing.
            sites: unsafe { space.zeroed() }?,
            tally,
        })
    }

    fn usage(&mut self, site: Site) -> &mut Usage {
        &mut self.sites[site.0 as usize % SITES]
    }

    fn admits(&mut self, site: Site, random: &mut Random) -> bool {
        let (left, reserve) = (self.most_live - self.tally.live.load(Relaxed), self.most_live / 4);
        let usage = self.usage(site);
        if left > reserve {
            return usage.live as usize * SHARE < left - reserve;
        }
        let is_lucky = left > reserve / 4 && random.below(1 << (HALVINGS * (reserve - left) / reserve)) == 0;
        left > 0 && usage.live == 0 && (usage.last_to_free == site || is_lucky)
    }

    /// Finds a slot for a sample from `site`, in which `occupy` then puts the block if it can.
    pub(super) fn take(
        &mut self,
        site: Site,
        random: &mut Random,
        occupy: impl FnOnce(&'static Slot, &mut Random) -> bool,
    ) -> Option<&'static Slot> {
        if self.admits(site, random)
            && let Some(slot) = self.new_slot().or_else(|| self.longest_freed())
        {
            if occupy(slot, random) {
                self.usage(site).live += 1;
                self.tally.live.fetch_add(1, Relaxed);
                self.tally.live_bytes.fetch_add(slot.header.block().size, Relaxed);
                self.tally.guarded.fetch_add(1, Relaxed);
                return Some(slot);
            }
            self.enqueue(slot);
        }
        self.tally.missed.fetch_add(1, Relaxed);
        None
    }

    /// Takes back a slot whose block has just been freed.
    pub(super) fn put_back(&mut self, slot: &'static Slot) {
        let site = Site::of(&slot.made_at());
        let usage = self.usage(site);
        *usage = Usage { live: usage.live - 1, last_to_free: site };
        self.tally.live.fetch_sub(1, Relaxed);
        self.tally.live_bytes.fetch_sub(slot.header.block().size, Relaxed);
        self.enqueue(slot);
    }

    fn new_slot(&mut self) -> Option<&'static Slot> {
        let unmade = self.unmade.checked_sub(1)?;
        self.newest = Some(self.space.keep(Slot::new(self.newest))?);
        self.unmade = unmade;
        self.newest
    }

    /// Long slots keep their addresses only within `quarantine`, as large blocks do.
    fn enqueue(&mut self, slot: &'static Slot) {
        if slot.len() <= Slot::usual_len(self.space.config.page) {
            return self.freed.push(slot);
        }
        self.freed_long.push(slot);
        self.long_bytes += slot.len();
        while self.long_bytes > self.space.config.settings.quarantine && self.unmap_oldest_long().is_some() {}
    }

    /// Moves a long slot to the usual queue, and returns how many bytes of addresses it gave back.
    fn unmap_oldest_long(&mut self) -> Option<usize> {
        let slot = self.freed_long.pop()?;
        self.long_bytes -= slot.len();
        self.freed.push(slot);
        Some(slot.unmap(self.space))
    }

    /// A slot can be retired while it waits, so this is where such slots leave the queue.
    fn longest_freed(&mut self) -> Option<&'static Slot> {
        loop {
            match self.freed.pop() {
                Some(slot) if slot.is_retired() => {}
                Some(slot) => return Some(slot),
                None => _ = self.unmap_oldest_long()?,
            }
        }
    }

    /// Unmaps about `wanted` bytes, from the slots that have waited longest. Returns how many went.
    pub(super) fn unmap_freed(&mut self, wanted: usize) -> usize {
        let mut unmapped = 0;
        while unmapped < wanted
            && let Some(len) = self.unmap_oldest_long()
        {
            unmapped += len;
        }
        for slot in self.freed.iter() {
            if unmapped >= wanted {
                break;
            }
            unmapped += slot.unmap(self.space);
        }
        unmapped
    }

    /// The slots that have been made so far. Following them needs no lock.
    pub(super) fn slots(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        core::iter::successors(self.newest, |slot| slot.older)
    }
}
