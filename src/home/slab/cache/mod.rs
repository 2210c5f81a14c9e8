//! The pool of caches, from which each call borrows one magazine.
//!
//! - The first thread keeps a cache to itself. Any other starts with that of the core that it runs on.
//! - A call that finds its magazine lent moves its thread to the cache of its present core. It borrows any of
//!   that cache's magazines of the class, or else adds one.
//! - Classes above `thread_cache_limit`, or with costly candidates, have their magazines in one cache for all.
//! - A magazine that nobody has borrowed for a while gives up its spares: see `housekeeping`.
//!
//! Magazines are lent one by one, and not whole caches, so a thread that is preempted in a call holds one class's.

mod housekeeping;
mod magazine;
mod private;
mod shelf;
mod table;
mod turn;

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use magazine::Supply;
pub(crate) use private::{Loaded, PrivateMagazine};
use shelf::{Contents, Link, Loan, Shelf};
pub(crate) use table::Cache;
use table::Table;
pub(crate) use turn::Turn;

use super::bag::{self, Bags, Lane, OutOfMemory, SetAside, Vacated, Wait};
use super::policy::Policy;
use crate::block::Request;
use crate::config::Class;
use crate::home::Caller;
use crate::report::{Failure, Violation};
use crate::sys::os::cores;

/// Cores beyond this many share caches.
const CORES: usize = 256;

/// Where the system does not tell the core, threads that meet spread over this many caches.
const UNKNOWN_CORES: usize = 64;

/// Slots from this size on hold enough whole pages to be purged one by one.
const PURGEABLE_SLOT: usize = 16 << 10;

pub(crate) struct Caches {
    pub(crate) bags: Bags,
    /// One for each core that has made a call, and then the one for shared classes.
    pool: &'static [Link<Table>; CORES + 1],
    shared: &'static Table,
    has_first_thread: AtomicBool,
    /// How many forks lie behind this process.
    forks: AtomicU32,
    parked: AtomicUsize,
}

impl Caches {
    pub(crate) fn new(bags: Bags) -> Option<Self> {
        // SAFETY: zero bytes are links that lead nowhere.
        let pool: &[Link<Table>; CORES + 1] = unsafe { bags.space.zeroed() }?;
        let shared = Table::new(bags.space, Some(CORES))?;
        pool[CORES].set(Some(shared));
        let (has_first_thread, forks, parked) = Default::default();
        Some(Self { bags, pool, shared, has_first_thread, forks, parked })
    }

    /// The cache for a thread that has none yet.
    pub(crate) fn for_new_thread(&self) -> Option<Cache> {
        let is_first = !self.has_first_thread.load(Relaxed) && !self.has_first_thread.swap(true, Relaxed);
        if is_first { self.new_kept() } else { self.of_core(cores::current().unwrap_or(0)) }
    }

    /// A new cache outside the pool, for the calling thread alone.
    pub(crate) fn new_kept(&self) -> Option<Cache> {
        // SAFETY: the table is new.
        Table::new(self.bags.space, None).map(|table| unsafe { Cache::of(table) })
    }

    pub(crate) fn of_core(&self, core: usize) -> Option<Cache> {
        let link = &self.pool[core % CORES];
        if link.get().is_none() {
            // The loser of a race wastes its table.
            let _ = link.fill(Table::new(self.bags.space, Some(core % CORES))?);
        }
        // SAFETY: the table is in the pool.
        link.get().map(|table| unsafe { Cache::of(table) })
    }

    /// The table that holds the caller's magazines of `class`.
    fn table(&self, caller: &Caller, class: &Class) -> &'static Table {
        caller.cache.filter(|_| !class.shared).map_or(self.shared, |cache| cache.0)
    }

    fn supply(&self, table: &Table, class: &'static Class) -> Supply<'_> {
        let lane = table.place.filter(|&place| place < CORES).map_or(0, |core| core + 1);
        Supply { bags: &self.bags, class, lane: Lane::Shared(lane % bag::LANES) }
    }

    /// Borrows a magazine of `class` without waiting. Gives nothing only if memory has run out.
    fn borrow(&self, caller: &mut Caller, class: &'static Class) -> Option<(Loan, Supply<'_>)> {
        let current = caller.cache.and_then(|cache| cache.0.current[class.id.index()].get());
        // SAFETY: a kept shelf is in a kept cache only, which is this thread's.
        let mut loan = match current.and_then(|shelf| unsafe { shelf.borrow() }) {
            Some(loan) => loan,
            None => self.borrow_another(caller, class, current.is_some())?,
        };
        let forks = self.forks.load(Relaxed);
        if loan.forks != forks {
            loan.turn.start_over(self.bags.space);
            (loan.ahead, loan.forks) = (loan.turn.random.roll().0, forks);
        }
        Some((loan, self.supply(self.table(caller, class), class)))
    }

    fn borrow_another(&self, caller: &mut Caller, class: &Class, has_met_a_call: bool) -> Option<Loan> {
        if let Some(place) = caller.cache.and_then(|cache| cache.0.place).filter(|_| has_met_a_call) {
            let core = cores::current().unwrap_or((place + 1) % UNKNOWN_CORES);
            caller.cache = self.of_core(core).or(caller.cache);
        }
        let table = self.table(caller, class);
        // SAFETY: as in `borrow`.
        let free = table.shelves(class).find_map(|shelf| unsafe { shelf.borrow() });
        let loan = free.or_else(|| self.add_shelf(table, class))?;
        // Big shared slots always take the slow way, which counts them as parked.
        if let Some(cache) = caller.cache.filter(|_| !is_parked(class)) {
            cache.0.current[class.id.index()].set(Some(loan.shelf()));
        }
        Some(loan)
    }

    #[cold]
    fn add_shelf(&self, table: &Table, class: &Class) -> Option<Loan> {
        let loan = Shelf::lend_new(self.bags.space, class, table.place.is_none(), self.forks.load(Relaxed))?;
        let mut end = &table.first[class.id.index()];
        while let Err(other) = end.fill(loan.shelf()) {
            end = &other.next;
        }
        Some(loan)
    }

    /// Puts a slot in the ring of a magazine, and returns that, unless memory has run out.
    ///
    /// # Safety
    /// The slot is of this class, and of this heap.
    #[inline(always)]
    unsafe fn queue(
        &self,
        caller: &mut Caller,
        class: &'static Class,
        slot: Vacated,
        then: impl Wait,
    ) -> Option<Loan> {
        let Some((mut loan, supply)) = self.borrow(caller, class) else {
            let supply = self.supply(self.shared, class);
            supply.give_back(bag::reopen(slot, (OutOfMemory, supply.after_delay())), 1);
            return None;
        };
        // SAFETY: the shelf is of this class, and the caller vouches for the slot.
        unsafe { loan.magazine.accept(supply, slot, then) };
        if is_parked(class) {
            self.park(&mut loan, supply);
        }
        Some(loan)
    }

    /// [`Policy::accept`], but the slot that leaves the ring is set aside.
    ///
    /// # Safety
    /// As for that, and the heap has turned this on.
    pub(crate) unsafe fn accept_aside(&self, caller: &mut Caller, class: &'static Class, slot: Vacated) {
        let is_suspect = self
            .borrow(caller, class)
            .is_some_and(|(loan, _)| !loan.magazine.oldest_looks_clean(self.bags.ops(class)));
        // SAFETY: passed on to the caller.
        let loan = unsafe {
            self.queue(caller, class, slot, SetAside::new(self.bags.space.map, self.bags.ops(class)))
        };
        if let Some(mut loan) = loan {
            self.bags.aside.bytes.fetch_add(core::mem::take(&mut loan.set_aside) + class.slot(), Relaxed);
        }
        if is_suspect {
            self.bags.aside.has_suspect.store(true, Relaxed);
        }
    }

    /// Runs `work` as if the caller had been preempted in a call about `class`.
    #[cfg(all(test, not(loom)))]
    pub(crate) fn while_lent(&self, caller: &mut Caller, class: &'static Class, work: impl FnOnce()) {
        let _loan = self.borrow(caller, class);
        work();
    }

    fn tables(&self) -> impl Iterator<Item = &'static Table> + use<> {
        self.pool.iter().filter_map(Link::get)
    }
}

/// Whether the free slots in this class's magazines count as idle memory.
fn is_parked(class: &Class) -> bool {
    class.shared && class.slot() >= PURGEABLE_SLOT && !class.is_closed()
}

impl Policy for Caches {
    unsafe fn allocate(
        &self,
        caller: &mut Caller,
        class: &'static Class,
        request: Request,
    ) -> Result<usize, Failure> {
        let (mut loan, supply) = self.borrow(caller, class).ok_or(Failure::OutOfMemory)?;
        let Contents { magazine, turn, .. } = &mut *loan;
        // SAFETY: the shelf is of this class, which the caller chose for the request.
        unsafe { magazine.allocate(supply, request, &mut turn.random) }
    }

    unsafe fn accept(&self, caller: &mut Caller, class: &'static Class, slot: Vacated) {
        // SAFETY: passed on to the caller.
        unsafe { self.queue(caller, class, slot, ()) };
    }

    fn take_turn(&self, caller: &mut Caller, class: &'static Class) -> Result<bool, Violation> {
        let Some((mut loan, _)) = self.borrow(caller, class) else { return Ok(false) };
        if !loan.turn.count_slow(self.bags.space) {
            return Ok(false);
        }
        loan.ahead = loan.turn.random.roll().0;
        drop(loan);
        self.keep_house(caller, class).map(|()| true)
    }

    fn takes_sample(&self, caller: &mut Caller, class: &'static Class) -> bool {
        self.borrow(caller, class).is_some_and(|(mut loan, _)| loan.turn.takes_sample(self.bags.space))
    }

    fn trim(&self, caller: &mut Caller) -> Result<(), Violation> {
        self.give_up_spares(caller)
    }

    fn drain(&self, caller: &mut Caller) {
        self.empty_all(caller);
    }

    /// Shelves that the parent's other threads had borrowed stay lent, since they may be half changed.
    fn diverge(&self, caller: &Caller) {
        self.forks.fetch_add(1, Relaxed);
        // Each shelf's next use is then a slow one. Writing to the shelves now would copy their pages.
        for table in self.tables().chain(caller.cache.map(|cache| cache.0)) {
            for class in self.bags.space.config.classes.all() {
                table.current[class.id.index()].set(None);
            }
        }
    }
}
