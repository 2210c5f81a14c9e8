//! What is known about one span of a view, in sixteen bytes.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::stacks::StackId;
use crate::block::Kind;

const OFFSET_BITS: u32 = 18;
const SIZE_SHIFT: u32 = 8 + OFFSET_BITS;

pub(super) const OFFSETS: usize = 1 << OFFSET_BITS;
pub(super) const SIZES: usize = 1 << (u64::BITS - SIZE_SHIFT);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Vacant,
    Live,
    Freed,
    /// Reported, in a program that goes on. Never used again.
    Damaged,
    /// Touched after its free, in a program that goes on. It has zeroes of its own now, for good.
    Forgiven,
}

/// How a span is made to fault.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seal {
    Open,
    Marker,
    Protection,
}

#[derive(Clone, Copy)]
pub(super) struct Status {
    pub(super) state: State,
    pub(super) seal: Seal,
    pub(super) kind: Kind,
    /// The next reclaim must leave this freed span alone.
    pub(super) must_wait: bool,
    /// From the span's start to the block's.
    pub(super) offset: usize,
    pub(super) size: usize,
}

/// Written under the trap's lock, and read at any time. All zero bytes are a vacant, open span.
pub(super) struct SpanRecord {
    status: AtomicU64,
    made_at: AtomicU32,
    nonce_or_freed_at: AtomicU32,
}

impl SpanRecord {
    #[inline]
    pub(super) fn status(&self) -> Status {
        use {Seal::*, State::*};
        let word = self.status.load(Acquire) as usize;
        Status {
            state: [Vacant, Live, Freed, Damaged, Forgiven].get(word & 7).copied().unwrap_or(Vacant),
            seal: [Open, Marker, Protection].get(word >> 3 & 3).copied().unwrap_or(Open),
            kind: Kind::from_bits(word as u32 >> 5),
            must_wait: word >> 7 & 1 != 0,
            offset: (word >> 8) % OFFSETS,
            size: word >> SIZE_SHIFT,
        }
    }

    #[inline]
    pub(super) fn set(&self, Status { state, seal, kind, must_wait, offset, size }: Status) {
        debug_assert!(offset < OFFSETS && size < SIZES);
        let flags =
            state as usize | (seal as usize) << 3 | (kind as usize) << 5 | usize::from(must_wait) << 7;
        self.status.store((flags | offset << 8 | size << SIZE_SHIFT) as u64, Release);
    }

    pub(super) fn clear(&self) {
        self.status.store(0, Release);
    }

    pub(super) fn note_allocation(&self, stack: StackId, nonce: u32) {
        self.made_at.store(stack, Relaxed);
        self.nonce_or_freed_at.store(nonce, Relaxed);
    }

    pub(super) fn note_free(&self, stack: StackId) {
        self.nonce_or_freed_at.store(stack, Relaxed);
    }

    /// Of a live block. It is drawn anew for each, so that no canary is valid twice.
    pub(super) fn nonce(&self) -> u32 {
        self.nonce_or_freed_at.load(Relaxed)
    }

    pub(super) fn made_at(&self) -> StackId {
        self.made_at.load(Relaxed)
    }

    /// Of a block that is no longer live.
    pub(super) fn freed_at(&self) -> StackId {
        self.nonce_or_freed_at.load(Relaxed)
    }
}
