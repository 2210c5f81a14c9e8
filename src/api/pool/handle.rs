//! The pool behind the Rust, C and APR interfaces: lists of blocks, of cleanups and of children.
//!
//! All of it is on cards, so no write to the heap can steer it.
//!
//! # Safety
//! For each unsafe method: no other thread uses the pool meanwhile, except to create and destroy its
//! children. Clearing or destroying a pool is a use of all its descendants, and ends their objects' lives.
#![allow(clippy::missing_safety_doc, reason = "stated once, above")]

use core::cell::Cell;
use core::ffi::c_void;
use core::num::NonZeroUsize;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::Relaxed;

use super::stack::Stack;
use crate::block::{Claim, Kind, Lookup, Request};
use crate::global;
use crate::report::Violation;
use crate::space::{CARD_BYTES, Card, Space};

const ADDRESS_BITS: u32 = 48;
const ROOM: usize = CARD_BYTES - 2 * size_of::<usize>();

/// An early release looks this far back, which keeps its cost constant.
const RECENT_CARDS: usize = 2;

/// A function to call when the pool is cleared, and its argument.
#[derive(Clone, Copy)]
pub struct Cleanup(pub unsafe extern "C" fn(*mut c_void), pub *mut c_void);

/// The links are used under the lock of the cards, since siblings may belong to different threads.
struct Lists {
    objects: Stack<NonNull<u8>, { ROOM / size_of::<usize>() }>,
    cleanups: Stack<Cleanup, { ROOM / size_of::<Cleanup>() }>,
    parent: Cell<Option<Handle>>,
    youngest_child: Cell<Option<Handle>>,
    older: Cell<Option<Handle>>,
    younger: Cell<Option<Handle>>,
}

/// Names a pool by the address of its card and the card's generation, so that a stale handle names none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub NonZeroUsize);

impl Handle {
    /// A pool without a parent, unless memory has run out.
    pub fn create() -> Option<Self> {
        let card = global::heap()?.space.take_card(Lists {
            objects: Stack::new(),
            cleanups: Stack::new(),
            parent: Cell::new(None),
            youngest_child: Cell::new(None),
            older: Cell::new(None),
            younger: Cell::new(None),
        })?;
        let stamp = core::ptr::from_ref(card) as usize | card.generation.load(Relaxed) << ADDRESS_BITS;
        card.stamp.store(stamp, Relaxed);
        debug_assert!(core::ptr::from_ref(card).addr() >> ADDRESS_BITS == 0);
        NonZeroUsize::new(stamp).map(Self)
    }

    fn address(self) -> usize {
        self.0.get() & ((1 << ADDRESS_BITS) - 1)
    }

    /// For a handle that was once valid.
    fn card(self) -> &'static Card {
        debug_assert!(self.address().is_multiple_of(align_of::<Card>()));
        // SAFETY: cards live for good.
        unsafe { &*(self.address() as *const Card) }
    }

    /// For a handle that was once valid. Cleanups and hooks may destroy any pool, so ask again after each.
    fn lists(self) -> Option<&'static Lists> {
        // SAFETY: only `create` stamps a card, and giving it back removes the stamp.
        (self.card().stamp.load(Relaxed) == self.0.get()).then(|| unsafe { &*self.card().contents() })
    }

    /// Checks a handle from the program, which may be stale, or point to a forgery in the heap.
    #[inline]
    fn open(self, operation: &str) -> Option<(&'static Space, &'static Lists)> {
        let is_plausible = self.address().is_multiple_of(align_of::<Card>())
            && global::look_up(self.address()) == Lookup::Foreign;
        let pool =
            global::started().filter(|_| is_plausible).and_then(|heap| Some((heap.space, self.lists()?)));
        if pool.is_none() {
            global::raise(&Violation::InvalidPool { handle: self.0.get() }, operation);
        }
        pool
    }

    /// A pool that is destroyed, at the latest, when this one is cleared.
    pub unsafe fn create_child(self) -> Option<Self> {
        self.open("the creation of a pool")?;
        let child = Self::create()?;
        // SAFETY: passed on to the caller.
        unsafe { self.adopt(child) };
        Some(child)
    }

    /// Makes `child`, which has no parent and is not an ancestor, the youngest child. Both pools are live.
    pub unsafe fn adopt(self, child: Self) {
        let (Some(heap), Some(parent), Some(lists)) = (global::started(), self.lists(), child.lists()) else {
            return;
        };
        debug_assert!(child != self && lists.parent.get().is_none());
        let _links = heap.space.cards.lock();
        lists.parent.set(Some(self));
        lists.older.set(parent.youngest_child.replace(Some(child)));
        if let Some(older) = lists.older.get().and_then(Self::lists) {
            older.younger.set(Some(child));
        }
    }

    /// A block that lives until the pool is cleared, or null. The request's kind is `Malloc`.
    #[inline]
    pub unsafe fn allocate(self, request: Request) -> *mut u8 {
        debug_assert!(request.kind() == Kind::Malloc);
        // The allocation may call a hook, so it comes before the pool is opened.
        let Some(block) = NonNull::new(global::allocate(request)) else { return null_mut() };
        let pool = self.open("an allocation from a pool");
        if pool.and_then(|(space, lists)| lists.objects.push(space, block)).is_some() {
            return block.as_ptr();
        }
        // SAFETY: nothing has seen the block.
        unsafe { free(block) };
        null_mut()
    }

    /// Frees an object now if it is among the newest. Else it waits for the pool to be cleared.
    pub unsafe fn release(self, block: NonNull<u8>) {
        let Some((space, lists)) = self.open("a free to a pool") else { return };
        if lists.objects.remove(space, RECENT_CARDS, |object| object == block).is_some() {
            // SAFETY: the caller gives the object up.
            unsafe { free(block) };
        }
    }

    /// Fails if memory has run out.
    pub unsafe fn add_cleanup(self, cleanup: Cleanup) -> Option<()> {
        let (space, lists) = self.open("the addition of a cleanup")?;
        lists.cleanups.push(space, cleanup)
    }

    /// Forgets the newest such cleanup, and fails if there is none.
    pub unsafe fn remove_cleanup(self, Cleanup(function, argument): Cleanup) -> Option<()> {
        let (space, lists) = self.open("the removal of a cleanup")?;
        let is_same = |other: Cleanup| core::ptr::fn_addr_eq(other.0, function) && other.1 == argument;
        lists.cleanups.remove(space, usize::MAX, is_same).map(drop)
    }

    /// Destroys the children, runs the cleanups and frees the objects, each from the newest on.
    pub unsafe fn clear(self) {
        if let Some((space, _)) = self.open("the clearing of a pool") {
            // SAFETY: passed on to the caller.
            unsafe { self.empty(space) };
        }
    }

    pub unsafe fn destroy(self) {
        if let Some((space, _)) = self.open("the destruction of a pool") {
            // SAFETY: passed on to the caller.
            unsafe {
                self.empty(space);
                self.discard(space);
            }
        }
    }

    /// Takes one step at a time, since each may call the program. No depth of nesting needs more stack.
    unsafe fn empty(self, space: &Space) {
        let mut current = self;
        while let Some(root) = self.lists() {
            let lists = current.lists().unwrap_or_else(|| {
                current = self;
                root
            });
            // SAFETY: passed on to the caller, and to whoever added the cleanup.
            unsafe {
                if let Some(child) = lists.youngest_child.get() {
                    current = child;
                } else if let Some(Cleanup(function, argument)) = lists.cleanups.pop(space) {
                    function(argument);
                } else if let Some(block) = lists.objects.pop(space) {
                    free(block);
                } else if current == self {
                    return;
                } else {
                    core::mem::replace(&mut current, lists.parent.get().unwrap_or(self)).discard(space);
                }
            }
        }
    }

    /// Ends an empty pool, unless a cleanup already has.
    unsafe fn discard(self, space: &Space) {
        let Some(lists) = self.lists() else { return };
        debug_assert!(lists.youngest_child.get().is_none());
        debug_assert!(lists.objects.is_empty() && lists.cleanups.is_empty());
        if let Some(parent) = lists.parent.get().and_then(Self::lists) {
            let _links = space.cards.lock();
            let (older, younger) = (lists.older.get(), lists.younger.get());
            if let Some(older) = older.and_then(Self::lists) {
                older.younger.set(younger);
            }
            younger.and_then(Self::lists).map_or(&parent.youngest_child, |younger| &younger.older).set(older);
        }
        // SAFETY: nothing links to the card any more.
        unsafe { space.return_card(self.card()) };
    }
}

/// The address of `len` zero bytes outside the heap, for good: for tables that hold handles.
pub fn metadata(len: usize) -> Option<usize> {
    global::heap()?.space.metadata_bytes(len)
}

unsafe fn free(block: NonNull<u8>) {
    // SAFETY: the caller gives the block up.
    unsafe { global::free(block.as_ptr(), Claim::unsized_of(Kind::Malloc)) }
}
