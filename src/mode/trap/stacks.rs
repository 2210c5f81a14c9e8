//! Call stacks. Each distinct one is stored once, for as long as a block refers to it.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::space::Space;
use crate::sys::os::signal::Blocked;
use crate::unwind::Trace;

const CHUNK: usize = 256;
const CHUNKS: usize = 4096;
const MOST_BUCKETS: usize = 1 << 17;

/// Names a stored stack. Zero names none.
pub(super) type StackId = u32;

struct Entry {
    hash: Cell<u32>,
    /// In the entry's bucket, or among the unused ones.
    next: Cell<StackId>,
    users: Cell<usize>,
    frames: [AtomicUsize; Trace::DEPTH],
}

impl Entry {
    fn holds(&self, trace: &Trace) -> bool {
        self.frames.iter().zip(&trace.0).all(|(stored, &address)| stored.load(Relaxed) == address)
    }

    fn trace(&self) -> Trace {
        Trace(core::array::from_fn(|depth| self.frames[depth].load(Relaxed)))
    }
}

/// The part that a signal handler can read. All zero bytes are an empty store.
pub(super) struct Store([AtomicPtr<[Entry; CHUNK]>; CHUNKS]);

impl Store {
    fn entry(&self, id: StackId) -> Option<&Entry> {
        let index = (id as usize).checked_sub(1)?;
        // SAFETY: a chunk is null, or lives for good. Only `Stacks` touches the cells.
        Some(&unsafe { self.0.get(index / CHUNK)?.load(Acquire).as_ref() }?[index % CHUNK])
    }

    pub(super) fn trace(&self, id: StackId) -> Trace {
        self.entry(id).map(Entry::trace).unwrap_or_default()
    }
}

pub(super) struct Stacks {
    pub(super) store: &'static Store,
    buckets: &'static [Cell<StackId>; MOST_BUCKETS],
    unused: StackId,
    made: usize,
    capacity: usize,
}

impl Stacks {
    pub(super) fn new(space: &Space, bytes: usize) -> Option<Self> {
        let capacity = (bytes / (size_of::<Entry>() + size_of::<StackId>())).min(CHUNK * CHUNKS);
        // SAFETY: zeroes are an empty store and empty buckets.
        let (store, buckets) = unsafe { (space.zeroed()?, space.zeroed()?) };
        Some(Self { store, buckets, unused: 0, made: 0, capacity })
    }

    fn bucket(&self, hash: u32) -> &'static Cell<StackId> {
        &self.buckets[(hash as usize * self.capacity.min(MOST_BUCKETS)) >> 32]
    }

    /// Gives zero if there is no room.
    pub(super) fn keep(&mut self, space: &Space, trace: &Trace) -> StackId {
        let (store, hash) = (self.store, trace.hash());
        let bucket = self.bucket(hash);
        let mut id = bucket.get();
        while let Some(entry) = store.entry(id) {
            if entry.hash.get() == hash && entry.holds(trace) {
                entry.users.update(|users| users + 1);
                return id;
            }
            id = entry.next.get();
        }
        let id = self.new_id(space).unwrap_or(0);
        if let Some(entry) = store.entry(id) {
            for (place, address) in entry.frames.iter().zip(trace.0) {
                place.store(address, Relaxed);
            }
            entry.hash.set(hash);
            entry.users.set(1);
            entry.next.set(bucket.replace(id));
        }
        id
    }

    fn new_id(&mut self, space: &Space) -> Option<StackId> {
        if let Some(entry) = self.store.entry(self.unused) {
            return Some(core::mem::replace(&mut self.unused, entry.next.get()));
        }
        let chunk = self.store.0.get(self.made / CHUNK).filter(|_| self.made < self.capacity)?;
        if self.made.is_multiple_of(CHUNK) {
            // A signal handler that allocates meanwhile may need the arena too.
            let _signals = space.config.settings.traps_all().then(Blocked::asynchronous);
            // SAFETY: zeroes are valid entries.
            chunk.store(unsafe { space.zeroed() }?, Release);
        }
        self.made += 1;
        Some(self.made as StackId)
    }

    /// Undoes one [`Self::keep`].
    pub(super) fn release(&mut self, id: StackId) {
        let store = self.store;
        let Some(entry) = store.entry(id) else { return };
        entry.users.update(|users| users - 1);
        if entry.users.get() == 0 {
            let mut link = self.bucket(entry.hash.get());
            while let Some(earlier) = store.entry(link.get()).filter(|_| link.get() != id) {
                link = &earlier.next;
            }
            link.set(entry.next.replace(self.unused));
            self.unused = id;
        }
    }
}
