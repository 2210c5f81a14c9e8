//! Cards: small pieces of metadata that, unlike the rest of the arena, can be given back and used again.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Space;

/// The most that a card holds.
pub(crate) const CARD_BYTES: usize = 496;

/// A card is retired after this many uses, so that the 16 bits beside an address tell them all apart.
const GENERATIONS: usize = 1 << 16;

/// A card stays a card for good, so its `stamp` can be read through a stale pointer.
#[repr(C)]
pub(crate) struct Card {
    /// For the holder to recognise the card by. Zero while it has none.
    pub(crate) stamp: AtomicUsize,
    /// How many times the card has been given back.
    pub(crate) generation: AtomicUsize,
    contents: UnsafeCell<MaybeUninit<[usize; CARD_BYTES / size_of::<usize>()]>>,
}

// SAFETY: only the card's holder uses its contents.
unsafe impl Sync for Card {}

impl Card {
    pub(crate) fn contents<T>(&self) -> *mut T {
        const { assert!(size_of::<T>() <= CARD_BYTES && align_of::<T>() <= align_of::<usize>()) };
        self.contents.get().cast()
    }
}

/// The cards that nobody holds. Each contains the next.
#[derive(Default)]
pub(crate) struct Cards {
    top: Option<&'static Card>,
}

impl Space {
    pub(crate) fn take_card<T>(&self, contents: T) -> Option<&'static Card> {
        let mut cards = self.cards.lock();
        let unused = cards.top;
        if let Some(card) = unused {
            // SAFETY: see `Cards`.
            cards.top = unsafe { card.contents::<Option<&Card>>().read() };
        }
        drop(cards);
        // SAFETY: zero bytes are a card.
        let card = unused.or_else(|| unsafe { self.zeroed::<Card>() }.map(|card| &*card))?;
        // SAFETY: the card is the caller's now.
        unsafe { card.contents::<T>().write(contents) };
        Some(card)
    }

    /// # Safety
    /// The card is the caller's, and nothing uses its contents again.
    pub(crate) unsafe fn return_card(&self, card: &'static Card) {
        card.stamp.store(0, Relaxed);
        let generation = card.generation.load(Relaxed) + 1;
        if generation == GENERATIONS {
            return;
        }
        card.generation.store(generation, Relaxed);
        let mut cards = self.cards.lock();
        // SAFETY: passed on to the caller.
        unsafe { card.contents::<Option<&Card>>().write(cards.top.replace(card)) };
    }
}
