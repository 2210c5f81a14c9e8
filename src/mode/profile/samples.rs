//! Chooses the samples, and keeps them while their blocks live.
//!
//! A hash of a block's address decides, with odds in proportion to its size. Live blocks have different
//! addresses, so they are chosen independently, and no thread needs a counter.

use core::fmt;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::block::Lookup;
use crate::space::Space;
use crate::sys::arch::frame::Frame;
use crate::sys::lock::{Fork, Mutex};
use crate::sys::os::process;
use crate::unwind;

const DEPTH: usize = 30;
const BUCKET_BITS: u32 = 13;
const CHUNK: usize = 256;
const CHUNKS: usize = 4096;

const FULL: &[u8] = b"ravelin: warning: the heap profile is full, and misses blocks: raise `heap_sample`\n";

/// The index of a sample, plus one. Zero names none.
type Id = u32;

/// Read from outside the process: see [`Samples::layout`].
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Sample {
    /// Zero while the sample is unused.
    address: usize,
    pub(super) size: usize,
    /// In the sample's bucket, or among the unused ones.
    next: Id,
    /// Return addresses, innermost first, and then zeroes.
    pub(super) stack: [usize; DEPTH],
}

struct Store {
    chunks: &'static mut [Option<&'static mut [Sample; CHUNK]>; CHUNKS],
    made: usize,
    unused: Id,
    has_warned: bool,
}

impl Store {
    fn get(&mut self, id: Id) -> Option<&mut Sample> {
        let index = (id as usize).checked_sub(1)?;
        Some(&mut self.chunks.get_mut(index / CHUNK)?.as_mut()?[index % CHUNK])
    }

    fn new_id(&mut self, space: &Space) -> Option<Id> {
        if let Some(next) = self.get(self.unused).map(|sample| sample.next) {
            return Some(core::mem::replace(&mut self.unused, next));
        }
        let chunk = self.chunks.get_mut(self.made / CHUNK)?;
        if chunk.is_none() {
            // SAFETY: zeroes are unused samples.
            *chunk = Some(unsafe { space.zeroed() }?);
        }
        self.made += 1;
        Some(self.made as Id)
    }
}

struct Layout {
    chunks: usize,
    period: u64,
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const { assert!(core::mem::offset_of!(Sample, stack) == 3 * size_of::<usize>()) };
        write!(out, "{:#x} {CHUNKS} {CHUNK} {DEPTH} {}", self.chunks, self.period)
    }
}

pub(crate) struct Samples {
    pub(crate) space: &'static Space,
    /// The mean bytes between samples.
    period: u64,
    /// Each is written under the lock. A free reads one without it, and mostly finds it empty.
    buckets: &'static [AtomicU32; 1 << BUCKET_BITS],
    store: Mutex<Store>,
}

impl Samples {
    pub(super) fn new(space: &'static Space) -> Option<&'static Self> {
        // SAFETY: zeroes are empty buckets, and chunks that are `None`.
        let (buckets, chunks) = unsafe { (space.zeroed()?, space.zeroed()?) };
        let period = space.config.settings.heap_sample as u64;
        let store = Mutex::new(Store { chunks, made: 0, unused: 0, has_warned: false });
        Some(space.keep(Self { space, period, buckets, store })?)
    }

    #[inline(always)]
    fn bucket(&self, address: usize) -> &AtomicU32 {
        &self.buckets[((address as u64).wrapping_mul(0xd6e8_feb8_6659_fd93) >> (64 - BUCKET_BITS)) as usize]
    }

    #[inline(always)]
    fn is_chosen(&self, address: usize, size: usize) -> bool {
        let hash = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (((u128::from(hash) * u128::from(self.period)) >> 64) as usize) < size
    }

    /// The quick test before [`Self::forget`].
    #[inline(always)]
    pub(crate) fn may_hold(&self, address: usize) -> bool {
        self.bucket(address).load(Relaxed) != 0
    }

    /// Samples a new block if it is chosen, with the stack above `frame`. Zero is no block. Hold no lock.
    #[inline(always)]
    pub(crate) fn offer(&self, address: usize, size: usize, frame: Frame) {
        if self.is_chosen(address, size) && address != 0 {
            self.add(address, size, frame);
        }
    }

    #[cold]
    #[inline(never)]
    fn add(&self, address: usize, size: usize, frame: Frame) {
        let mut sample = Sample { address, size, next: 0, stack: [0; DEPTH] };
        let mut places = sample.stack.iter_mut();
        unwind::walk(frame, |return_address| places.next().map(|place| *place = return_address).is_some());
        let mut store = self.store.lock();
        let id = store.new_id(self.space).unwrap_or(0);
        if let Some(place) = store.get(id) {
            *place = Sample { next: self.bucket(address).swap(id, Relaxed), ..sample };
        } else if !core::mem::replace(&mut store.has_warned, true) {
            process::write_stderr(FULL);
        }
    }

    /// Drops a block's sample, if it has one. Call this while no other thread can be given the address.
    #[inline(never)]
    pub(crate) fn forget(&self, address: usize, look_up: impl FnOnce() -> Lookup) {
        // This spares most frees of a big heap the lock.
        if matches!(look_up(), Lookup::Live(block) if self.is_chosen(address, block.size)) {
            self.remove(address);
        }
    }

    #[cold]
    #[inline(never)]
    fn remove(&self, address: usize) {
        let (mut store, bucket) = (self.store.lock(), self.bucket(address));
        let (mut earlier, mut id, unused) = (0, bucket.load(Relaxed), store.unused);
        while let Some(sample) = store.get(id) {
            if sample.address == address {
                sample.address = 0;
                let next = core::mem::replace(&mut sample.next, unused);
                store.unused = id;
                match store.get(earlier) {
                    Some(earlier) => earlier.next = next,
                    None => bucket.store(next, Relaxed),
                }
                return;
            }
            (earlier, id) = (id, sample.next);
        }
    }

    /// Tells `ravelin profile` where the samples are: the address of a table of pointers to chunks, its length,
    /// the samples in a chunk, the frames in a sample, and the period. A sample's frames follow its address, its
    /// size and one more word.
    pub(crate) fn layout(&self) -> impl fmt::Display {
        Layout { chunks: self.store.lock().chunks.as_ptr() as usize, period: self.period }
    }

    /// Copies of the samples. No lock is held between them, so the caller may allocate.
    pub(super) fn live(&self) -> impl Iterator<Item = Sample> {
        let made = self.store.lock().made as Id;
        (1..=made).filter_map(|id| self.store.lock().get(id).copied()).filter(|sample| sample.address != 0)
    }

    pub(crate) fn hold_lock(&self, fork: Fork) {
        fork.hold(&self.store);
    }
}
