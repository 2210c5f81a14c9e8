//! Heap bugs committed on purpose, and the report that each must get.

use std::vec::Vec;

use super::Model;
use crate::block::{Block, Claim, Kind, Lookup, Request};
use crate::home::slab::bag::Spot;
use crate::report::{Failure, Violation};
use crate::secret::Canary;
use crate::space::Owner;

/// Past this, only small blocks are damaged, so that a long run stays within memory.
const MOST_SPOILED: usize = 16 << 20;
const SMALL: usize = 256;

/// How many blocks are made in the hope of getting a damaged slot.
const ATTEMPTS: usize = 50;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Misuse {
    DoubleFree,
    InteriorFree,
    ForeignFree,
    WrongSize,
    WrongKind,
    Overflow,
    Underflow,
    WriteAfterFree,
}

impl Misuse {
    pub(crate) const ALL: [Self; 8] = [
        Self::DoubleFree,
        Self::InteriorFree,
        Self::ForeignFree,
        Self::WrongSize,
        Self::WrongKind,
        Self::Overflow,
        Self::Underflow,
        Self::WriteAfterFree,
    ];
}

fn flip(address: usize) {
    // SAFETY: the model passes only mapped addresses of its private heap.
    unsafe { (address as *mut u8).write_volatile(!(address as *const u8).read_volatile()) }
}

impl Model {
    /// Does nothing where the heap promises no report, or where the bug would fault.
    pub(super) fn commit(&mut self, misuse: Misuse, which: usize, at: usize) {
        let Some((start, size, align, _)) = self.pick(which) else { return };
        let (block, claim) = (Block { start, size }, Claim::sized(Kind::Rust, size, align));
        let (settings, page) = (&self.heap.config.settings, self.heap.config.page);
        let is_painted = settings.profile == crate::Profile::Fuzz;
        let has_own_pages =
            self.heap.space.map.entry(start).owner() != Owner::Slab && !is_painted || size + align > 500_000;
        let meets_guard = self.heap.space.map.entry(start).owner() == Owner::GUARDED
            && block.end() + at % Canary::LEN >= block.end().next_multiple_of(page);
        let is_closed =
            size == 0 && matches!(self.heap.space.map.entry(start).owner(), Owner::Slab | Owner::Large);
        let may_spoil = !is_closed && (size + align <= SMALL || self.spoiled < MOST_SPOILED);
        let (pointer, lie, expected) = match misuse {
            Misuse::InteriorFree if size > 1 => {
                let pointer = start + 1 + at % (size - 1);
                (pointer, claim, Violation::InteriorFree { block, pointer })
            }
            Misuse::ForeignFree => {
                let pointer = [at, &raw const at as usize, usize::MAX - at][at % 3];
                (pointer, claim, Violation::ForeignFree { pointer })
            }
            Misuse::WrongSize if at != size => {
                (start, Claim::sized(Kind::Rust, at, align), Violation::WrongSize { block, claimed: at })
            }
            Misuse::WrongKind if settings.check_kind => {
                let expected = Violation::WrongKind { block, made: Kind::Rust, claimed: Kind::New };
                (start, Claim::unsized_of(Kind::New), expected)
            }
            Misuse::DoubleFree => return self.free_twice(block, claim),
            Misuse::Overflow if may_spoil && !meets_guard => {
                return self.damage(block, claim, block.end() + at % Canary::LEN);
            }
            Misuse::Underflow
                if may_spoil && !(has_own_pages && start % page == 0 || self.is_retired(start - 1)) =>
            {
                return self.damage(block, claim, start - 1);
            }
            Misuse::WriteAfterFree if may_spoil && !has_own_pages && size > 0 => {
                return self.write_after_free(block, claim, start + at % size);
            }
            _ => return self.adopt(start, size, align),
        };
        // A call that is refused for its arguments leaves the block as it was.
        assert_eq!(self.heap.try_resize(pointer, lie, Request::new(Kind::Rust, at, align)), Err(expected));
        assert_eq!(self.free(pointer, lie), Err(expected));
        self.adopt(start, size, align);
    }

    fn note_spoiled(&mut self, block: Block, claim: Claim) {
        self.spoiled += block.size + claim.align();
        self.spoiled_starts.insert(block.start);
    }

    /// Whether `address` lies in a slot that may have been taken out of use. Nothing checks those again.
    fn is_retired(&self, address: usize) -> bool {
        let spot = Spot::at(self.heap.space, address);
        spot.and_then(|spot| Some((spot.slot()?.start(), spot.class().slot())))
            .is_some_and(|(start, len)| self.spoiled_starts.range(start..start + len).next().is_some())
    }

    fn free_twice(&mut self, block: Block, claim: Claim) {
        self.free(block.start, claim).unwrap();
        let expected = match self.heap.look_up(block.start) {
            // Its addresses have gone back already.
            Lookup::Foreign | Lookup::Unused => Violation::ForeignFree { pointer: block.start },
            _ => Violation::DoubleFree { block },
        };
        assert_eq!(self.free(block.start, claim), Err(expected));
    }

    fn damage(&mut self, block: Block, claim: Claim, at: usize) {
        self.note_spoiled(block, claim);
        flip(at);
        assert_eq!(self.free(block.start, claim), Err(Violation::of_damage_near(block, at)));
    }

    /// The report must come before the slot is used again, or else from the full check.
    fn write_after_free(&mut self, block: Block, claim: Claim, at: usize) {
        self.note_spoiled(block, claim);
        self.free(block.start, claim).unwrap();
        flip(at);
        let expected = Violation::WriteAfterFree { block, at };
        let request = Request::new(Kind::Rust, block.size, claim.align());
        let is_scanned = (block.size + claim.align()) * 4 < self.heap.config.settings.scan_limit;
        for _ in 0..if is_scanned { ATTEMPTS } else { 0 } {
            let outcome = self.allocate(request).and_then(|start| {
                assert!(!(start..start + block.size).contains(&at), "reused without a report: {expected}");
                Ok(self.free(start, claim)?)
            });
            if let Err(failure) = outcome {
                return assert_eq!(failure, Failure::Violation(expected));
            }
        }
        let mut found = Vec::new();
        self.heap.verify(&mut |violation| found.push(violation));
        assert_eq!(found, [expected]);
        flip(at);
    }
}
