//! Looks after magazines that no call may be using: patrols them, and gives their memory back.
//!
//! A magazine keeps its ring, and the candidates with it. Slots that joined another ring would push that one's out.

use core::sync::atomic::Ordering::Relaxed;

use super::magazine::Supply;
use super::shelf::Loan;
use super::table::Table;
use super::{Caches, PURGEABLE_SLOT, is_parked};
use crate::config::Class;
use crate::home::Caller;
use crate::report::Violation;

/// A magazine that nobody has borrowed for this long gives up its spares.
const IDLE_MS: u64 = 100;

/// The slots that a turn checks in the other buckets of its class, all together.
const SLOTS_IN_OTHER_BUCKETS: usize = 64;

impl Caches {
    fn used_classes(&self) -> impl DoubleEndedIterator<Item = &'static Class> + Clone {
        self.bags.space.config.classes.all().iter().filter(|class| self.bags.is_used(class))
    }

    /// The end of a turn of the class `busy`. It tends the next class: in the caller's cache, in one other
    /// cache, and in its bag.
    pub(super) fn keep_house(&self, caller: &mut Caller, busy: &Class) -> Result<(), Violation> {
        self.patrol_other_buckets(caller, busy)?;
        let (last_class, last_table) = &caller.cache.map_or(self.shared, |cache| cache.0).tended;
        let done = last_class.load(Relaxed);
        let later = self.used_classes().find(|class| class.id.index() > done);
        let Some(class) = later.or_else(|| self.used_classes().next()) else { return Ok(()) };
        last_class.store(class.id.index(), Relaxed);
        if later.is_none() {
            let later = self.tables().find(|table| table.place > Some(last_table.load(Relaxed)));
            let next = later.or_else(|| self.tables().next()).and_then(|table| table.place);
            last_table.store(next.unwrap_or(0), Relaxed);
        }
        let other = self.pool.get(last_table.load(Relaxed)).and_then(|link| link.get());
        self.tend(caller, class, other.filter(|_| !class.shared).unwrap_or(self.shared))?;
        self.bags.patrol_free(class)
    }

    /// Patrols the caller's magazine of `class`, and those in `table` that are quiet. Idle ones lose their spares.
    fn tend(&self, caller: &mut Caller, class: &'static Class, table: &Table) -> Result<(), Violation> {
        let Some((mut own, supply)) = self.borrow_for_housekeeping(caller, class) else { return Ok(()) };
        own.magazine.patrol(supply)?;
        for mut other in table.shelves(class).filter_map(|shelf| shelf.borrow_if_quiet()) {
            other.magazine.patrol(supply)?;
            if other.shelf().quiet_for_ms() >= IDLE_MS {
                other.magazine.keep_spares(supply, 0);
            }
        }
        Ok(())
    }

    /// A dangling pointer's slot may wait in a bucket that no longer allocates.
    fn patrol_other_buckets(&self, caller: &mut Caller, busy: &Class) -> Result<(), Violation> {
        let classes = &self.bags.space.config.classes;
        let others = classes.in_other_buckets(busy).filter(|other| self.bags.is_used(other));
        let count = SLOTS_IN_OTHER_BUCKETS / others.clone().count().max(1);
        for other in others {
            if let Some((mut loan, supply)) = self.borrow_for_housekeeping(caller, other) {
                loan.magazine.patrol_ring(supply, count)?;
            }
        }
        Ok(())
    }

    /// The caller's magazine of `class`. Parked ones would never lose their pages if this counted as a use.
    fn borrow_for_housekeeping(
        &self,
        caller: &mut Caller,
        class: &'static Class,
    ) -> Option<(Loan, Supply<'_>)> {
        if !is_parked(class) {
            return self.borrow(caller, class);
        }
        Some((self.shared.shelves(class).next()?.borrow_unnoticed()?, self.supply(self.shared, class)))
    }

    /// Counts a big slot that has gone to a shared magazine, until every slot there may be resident.
    pub(super) fn park(&self, loan: &mut Loan, supply: Supply<'_>) {
        // One spare keeps a loop of `malloc` and `free` off the bag's lock. In the bag, the others count as idle.
        loan.magazine.keep_spares(supply, 1);
        let class = supply.class;
        if loan.parked < usize::from(class.candidates + class.delay) * class.slot() {
            loan.parked += class.slot();
            self.parked.fetch_add(class.slot(), Relaxed);
        }
    }

    /// At most this much memory is in big free slots that wait in shared magazines.
    pub(crate) fn parked(&self) -> usize {
        self.parked.load(Relaxed)
    }

    /// Releases the parked memory that nothing has used since the last call, and then more until at
    /// most `most` bytes are left.
    pub(crate) fn purge_parked(&self, most: usize) -> Result<(), Violation> {
        for quiet_only in [true, false] {
            for class in self.used_classes().rev().filter(|class| is_parked(class)) {
                for shelf in self.shared.shelves(class) {
                    let loan = match quiet_only {
                        _ if self.parked() <= if quiet_only { 0 } else { most } => None,
                        true => shelf.borrow_if_quiet(),
                        false => shelf.borrow_unnoticed(),
                    };
                    if let Some(mut loan) = loan.filter(|loan| loan.parked > 0) {
                        self.unpark(&mut loan);
                        loan.magazine.purge(self.supply(self.shared, class))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn unpark(&self, loan: &mut Loan) {
        self.parked.fetch_sub(core::mem::take(&mut loan.parked), Relaxed);
    }

    /// Gives up what the caller's magazines can spare, and those of the pool that are not lent.
    pub(super) fn give_up_spares(&self, caller: &Caller) -> Result<(), Violation> {
        for class in self.used_classes() {
            let supply = self.supply(self.shared, class);
            for mut loan in self.all_within_reach(caller, class) {
                loan.magazine.keep_spares(supply, 0);
                if class.slot() >= PURGEABLE_SLOT {
                    self.unpark(&mut loan);
                    loan.magazine.purge(supply)?;
                }
            }
        }
        Ok(())
    }

    /// Empties the same magazines into the bags, for when address space has run out.
    pub(super) fn empty_all(&self, caller: &Caller) {
        for class in self.used_classes() {
            for mut loan in self.all_within_reach(caller, class) {
                self.unpark(&mut loan);
                loan.magazine.drain(self.supply(self.shared, class));
            }
        }
    }

    fn all_within_reach(&self, caller: &Caller, class: &'static Class) -> impl Iterator<Item = Loan> {
        let kept = caller.cache.filter(|cache| cache.0.place.is_none());
        // SAFETY: a kept shelf is in a kept cache only, which is this thread's.
        let own = kept
            .into_iter()
            .flat_map(|cache| cache.0.shelves(class))
            .filter_map(|shelf| unsafe { shelf.borrow() });
        let pooled = self.tables().flat_map(|table| table.shelves(class));
        own.chain(pooled.filter_map(|shelf| shelf.borrow_unnoticed()))
    }

    /// How many magazines of the pool hold slots and are not lent.
    #[cfg(test)]
    pub(crate) fn filled_magazines(&self) -> usize {
        let nobody = Caller::with(None);
        let loans = self.used_classes().flat_map(|class| self.all_within_reach(&nobody, class));
        loans.filter(|loan| !loan.magazine.is_empty()).count()
    }
}
