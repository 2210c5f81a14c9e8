//! Gives up the memory that waits in magazines.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Cache, Caches, PURGEABLE_SLOT};
use crate::config::Class;
use crate::report::Violation;

impl Caches {
    /// Counts a big slot that has gone to a shared magazine, until every slot there may be resident.
    pub(super) fn park(&self, class: &Class) {
        let most = usize::from(class.candidates + class.delay) * class.slot();
        let add = |parked: usize| (parked < most).then_some(parked + class.slot());
        // The total goes first, so that a purge never takes away more than it holds.
        let parked = &self.shared[class.id.index()].parked;
        if parked.load(Relaxed) < most {
            self.parked.fetch_add(class.slot(), Relaxed);
            if parked.fetch_update(Release, Relaxed, add).is_err() {
                self.parked.fetch_sub(class.slot(), Relaxed);
            }
        }
    }

    fn unpark(&self, class: &Class) {
        self.parked.fetch_sub(self.shared[class.id.index()].parked.swap(0, Acquire), Relaxed);
    }

    /// At most this much memory is in big free slots that wait in shared magazines.
    pub(crate) fn parked(&self) -> usize {
        self.parked.load(Relaxed)
    }

    /// Releases the parked memory that nothing has used since the last call, and then more until at
    /// most `most` bytes are left.
    pub(crate) fn purge_parked(&self, most: usize) -> Result<(), Violation> {
        for unused_only in [true, false] {
            for class in self
                .classes()
                .iter()
                .rev()
                .filter(|class| self.shared[class.id.index()].parked.load(Relaxed) > 0)
            {
                let mut shared = self.shared(class).lock();
                if if unused_only { core::mem::take(&mut shared.uses) == 0 } else { self.parked() > most } {
                    self.unpark(class);
                    shared.purge(self.supply(class, 0))?;
                }
            }
        }
        Ok(())
    }

    /// Gives up the caches of waiting threads, and what the shared magazines and this thread's can spare.
    pub(crate) fn trim(&self, mut cache: Option<&mut Cache>) -> Result<(), Violation> {
        // The first sweep only marks the caches.
        self.sweep();
        self.sweep();
        for class in self.classes().iter().filter(|class| self.bags.is_used(class)) {
            let own = cache.as_deref_mut().map(|cache| cache.magazine(class.id).0);
            for magazine in own.into_iter().chain([&mut *self.shared(class).lock()]) {
                magazine.drop_spares(self.supply(class, 0));
                if class.slot() >= PURGEABLE_SLOT && class.per_thread {
                    magazine.purge(self.supply(class, 0))?;
                }
            }
        }
        self.purge_parked(0)
    }

    /// Empties the same magazines, for when address space has run out.
    pub(crate) fn drain(&self, mut cache: Option<&mut Cache>) {
        for class in self.classes() {
            if let Some(cache) = cache.as_deref_mut() {
                cache.magazine(class.id).0.drain(self.supply(class, 0));
            }
            self.shared(class).lock().drain(self.supply(class, 0));
            self.unpark(class);
        }
    }
}

pub(super) fn is_purgeable(class: &Class) -> bool {
    class.slot() >= PURGEABLE_SLOT && !class.per_thread
}
