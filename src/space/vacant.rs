//! The addresses of large blocks. Extents are split from vacant ranges, and merge into them again.
//!
//! A vacant range has no memory, and stays mapped only where a hole would cost the kernel a mapping. The map's
//! entries for its first and last granule lead to its record, which is how neighbours find it.

use core::cell::Cell;

use super::region::map_onward;
use super::{Area, Entry, GRANULE, Linked, Links, List, Owner, Space};
use crate::sys::os::futex::is_readable;
use crate::sys::pages::{Access, Hint, Pages, align_up};
use crate::sys::region::Region;

/// A vacant range of this length, and of this share of the heap, is worth a hole. There cannot be many.
const WORTH_A_HOLE: usize = 32 << 20;
const HOLE_SHARE: usize = 64;

/// One for each power of two of granules.
const BINS: usize = 32;

/// How many ranges of a bin are tried before those of the next.
const TRIES: usize = 8;

/// The access that the pages around blocks have. Neighbours with the same access are one mapping.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ground {
    /// None. So each block costs two mappings, and nothing else counts as committed.
    #[default]
    Closed,
    /// That of blocks, which then cost no mapping.
    Open,
}

impl Ground {
    const fn access(self) -> Access {
        if matches!(self, Self::Open) { Access::ReadWrite } else { Access::None }
    }
}

/// An extent that is wanted. All figures are whole granules.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) len: usize,
    /// The address `lead` bytes into the extent is a multiple of `align`.
    pub(crate) lead: usize,
    pub(crate) align: usize,
    /// It gets a place of its own, with free addresses above it.
    pub(crate) is_apart: bool,
}

impl Shape {
    fn place_in(self, range: Pages) -> Option<Pages> {
        let pages = Pages::at(align_up(range.start + self.lead, self.align) - self.lead, self.len);
        (pages.end <= range.end).then_some(pages)
    }
}

#[derive(Default)]
struct Vacancy {
    pages: Cell<Pages>,
    ground: Cell<Ground>,
    links: Links<Self>,
}

// SAFETY: the cells are used under the lock of the vacancies only.
unsafe impl Sync for Vacancy {}

impl Linked for Vacancy {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

#[derive(Default)]
pub(super) struct Vacancies {
    bins: [[List<Vacancy>; BINS]; 2],
    unused: List<Vacancy>,
    /// The top of the open ground. Linux does not join mappings that were first written to apart, so extents
    /// are cut from this one.
    ahead: Pages,
}

fn bin_of(len: usize) -> usize {
    (len / GRANULE).max(1).ilog2() as usize % BINS
}

impl Vacancies {
    /// The vacancy whose first or last granule is at `address`.
    fn at(&self, space: &Space, address: usize, ground: Ground) -> Option<&'static Vacancy> {
        let entry = Some(space.map.entry(address)).filter(|entry| entry.owner() == Owner::Guard)?;
        // SAFETY: only `add` gives such an entry metadata, and records live for good.
        unsafe { (entry.metadata() as *const Vacancy).as_ref() }.filter(|found| found.ground.get() == ground)
    }

    fn mark_ends(space: &Space, pages: Pages, entry: Entry) {
        for start in [pages.start, pages.end - GRANULE] {
            space.map.assign(Pages::at(start, GRANULE), entry);
        }
    }

    fn remove(&mut self, space: &Space, vacancy: &'static Vacancy) -> Pages {
        let pages = vacancy.pages.get();
        Self::mark_ends(space, pages, Entry::GUARD);
        self.bins[vacancy.ground.get() as usize][bin_of(pages.len())].remove(vacancy);
        self.unused.push(vacancy);
        pages
    }

    /// # Safety
    /// The pages have no memory, and nothing uses them.
    unsafe fn add(&mut self, space: &Space, mut pages: Pages, ground: Ground) {
        if pages.is_empty() {
            return;
        }
        if let Some(below) = self.at(space, pages.start - GRANULE, ground) {
            pages.start = self.remove(space, below).start;
        }
        if let Some(above) = self.at(space, pages.end, ground) {
            pages.end = self.remove(space, above).end;
        }
        let is_nobodys = |address| space.map.entry(address).owner() == Owner::Nobody;
        let stays = !is_nobodys(pages.start - GRANULE)
            && !is_nobodys(pages.end)
            && pages.len() < WORTH_A_HOLE.max(space.mapped() / HOLE_SHARE);
        // SAFETY: passed on to the caller.
        if !stays && unsafe { space.try_unmap(pages) } {
            return;
        }
        match self.unused.pop_oldest().or_else(|| space.keep(Vacancy::default()).map(|new| &*new)) {
            Some(vacancy) => self.list(space, vacancy, pages, ground),
            // SAFETY: as above.
            None => unsafe { space.unmap_pages(pages) },
        }
    }

    fn list(&mut self, space: &Space, vacancy: &'static Vacancy, pages: Pages, ground: Ground) {
        vacancy.pages.set(pages);
        vacancy.ground.set(ground);
        self.bins[ground as usize][bin_of(pages.len())].push(vacancy);
        // SAFETY: a vacancy is that owner's record.
        Self::mark_ends(space, pages, unsafe {
            Entry::new(Owner::Guard, core::ptr::from_ref(vacancy) as usize)
        });
    }

    /// Makes all of `range` vacant but for `kept`.
    ///
    /// # Safety
    /// As for [`Self::add`].
    unsafe fn add_around(&mut self, space: &Space, range: Pages, kept: Pages, ground: Ground) {
        for rest in [Pages { end: kept.start, ..range }, Pages { start: kept.end, ..range }] {
            // SAFETY: passed on to the caller.
            unsafe { self.add(space, rest, ground) };
        }
    }

    fn split(&mut self, space: &Space, vacancy: &'static Vacancy, shape: Shape) -> Option<Pages> {
        let (pages, ground) = (shape.place_in(vacancy.pages.get())?, vacancy.ground.get());
        let range = self.remove(space, vacancy);
        // SAFETY: the range was vacant.
        unsafe { self.add_around(space, range, pages, ground) };
        Some(pages)
    }

    fn take(&mut self, space: &Space, shape: Shape, ground: Ground) -> Option<Pages> {
        let bins = self.bins[ground as usize].iter().skip(bin_of(shape.len));
        let mut candidates = bins.flat_map(|bin| bin.oldest_first().take(TRIES));
        let vacancy = candidates.find(|vacancy| shape.place_in(vacancy.pages.get()).is_some())?;
        self.split(space, vacancy, shape)
    }

    /// Takes addresses that are not yet vacant.
    fn take_new(&mut self, space: &Space, shape: Shape, ground: Ground) -> Option<Pages> {
        let len = shape.len + shape.align - GRANULE;
        let range = match ground {
            Ground::Open => self.cut_from_the_top(space, len)?,
            Ground::Closed if shape.is_apart => space.map_in(Area::Apart, len, GRANULE, Access::None)?,
            Ground::Closed => space.map_in(Area::ClosedGround, len, GRANULE, Access::None)?,
        };
        let pages = shape.place_in(range)?;
        // SAFETY: no block has been there.
        unsafe { self.add_around(space, range, pages, ground) };
        Some(pages)
    }

    fn cut_from_the_top(&mut self, space: &Space, len: usize) -> Option<Pages> {
        if self.ahead.len() <= len {
            let map = |len| space.map_in(Area::OpenGround, len, GRANULE, Access::ReadWrite);
            let more = map(len + align_up(space.ahead() + 1, GRANULE)).or_else(|| map(len))?;
            keep_pages_small(more, Ground::Open);
            if more.start != self.ahead.end {
                self.unmap_ahead(space);
                self.ahead.start = more.start;
            }
            self.ahead.end = more.end;
        }
        self.ahead.start += len;
        Some(Pages::at(self.ahead.start - len, len))
    }

    /// Returns whether there was anything.
    fn unmap_ahead(&mut self, space: &Space) -> bool {
        let ahead = core::mem::take(&mut self.ahead);
        // SAFETY: never handed out.
        unsafe { space.unmap_pages(ahead) };
        !ahead.is_empty()
    }
}

impl Space {
    /// Takes zeroes with the access of `ground`, ready for [`super::Map::assign`].
    pub(crate) fn take_range(&self, shape: Shape, ground: Ground) -> Option<Pages> {
        debug_assert!((shape.len | shape.lead | shape.align).is_multiple_of(GRANULE));
        let vacant = (!shape.is_apart).then(|| self.vacancies.lock().take(self, shape, ground)).flatten();
        vacant.and_then(|pages| self.renew(pages, ground)).or_else(|| self.take_new_range(shape, ground))
    }

    fn take_new_range(&self, shape: Shape, ground: Ground) -> Option<Pages> {
        let mut vacancies = self.vacancies.lock();
        let (ahead, pages) = (vacancies.ahead, vacancies.take_new(self, shape, ground)?);
        drop(vacancies);
        // A neighbour without guards may have spilled into what was mapped ahead.
        let exposed = Pages::within(pages.start.max(ahead.start), pages.end.min(ahead.end), GRANULE);
        // SAFETY: the pages are the caller's now. They are open, unless discarding them takes that away.
        unsafe {
            if exposed.is_empty() {
                return Some(pages);
            } else if exposed.discard().is_err() {
                self.config.wipe_touched_pages(Region::new(exposed.start, exposed.len()));
            } else if !reopen(exposed) && !is_readable(exposed.start) {
                self.unmap_pages(pages);
                return None;
            }
        }
        Some(pages)
    }

    /// The same for exactly `pages`, which begin where an extent ends. Returns whether they were free.
    pub(crate) fn take_onward(&self, pages: Pages, ground: Ground) -> bool {
        let shape = Shape { len: pages.len(), lead: 0, align: GRANULE, is_apart: false };
        let mut vacancies = self.vacancies.lock();
        if let Some(above) = vacancies.at(self, pages.start, ground) {
            let vacant = vacancies.split(self, above, shape);
            drop(vacancies);
            return vacant.and_then(|pages| self.renew(pages, ground)).is_some();
        }
        if vacancies.ahead.start == pages.start {
            vacancies.unmap_ahead(self);
        }
        let mapped = map_onward(pages, ground.access(), self.map).and_then(|pages| self.adopt(pages));
        mapped.inspect(|&new| keep_pages_small(new, ground)).is_some()
    }

    /// On open ground, a neighbour without guards may have spilled into a vacant range.
    fn renew(&self, pages: Pages, ground: Ground) -> Option<Pages> {
        // SAFETY: the pages were vacant, and are the caller's now.
        unsafe {
            if ground == Ground::Closed
                || pages.discard().or_else(|_| pages.revoke()).is_ok() && reopen(pages)
            {
                return Some(pages);
            }
            self.unmap_pages(pages);
        }
        None
    }

    /// Takes back whole granules of an extent.
    ///
    /// # Safety
    /// Nothing uses the pages again, and nothing has opened them since they were taken or revoked.
    pub(crate) unsafe fn give_range(&self, pages: Pages, ground: Ground) {
        self.map.assign(pages, Entry::GUARD);
        // SAFETY: passed on to the caller.
        unsafe {
            if ground == Ground::Open && !pages.is_empty() {
                reopen(pages);
            }
            self.vacancies.lock().add(self, pages, ground);
        }
    }

    /// Unmaps one of the longest vacant ranges, at the price of a hole. Returns whether that worked.
    pub(crate) fn unmap_vacancy(&self) -> bool {
        let mut vacancies = self.vacancies.lock();
        let bins = (0..BINS).rev().flat_map(|bin| vacancies.bins.iter().map(move |bins| &bins[bin]));
        let longest = bins.flat_map(List::oldest_first).next();
        let Some(vacancy) = longest else { return vacancies.unmap_ahead(self) };
        let (ground, pages) = (vacancy.ground.get(), vacancies.remove(self, vacancy));
        // SAFETY: the range was vacant.
        let is_unmapped = unsafe { self.try_unmap(pages) };
        // At the limit on mappings a hole is refused.
        if !is_unmapped {
            vacancies.unused.remove(vacancy);
            vacancies.list(self, vacancy, pages, ground);
        }
        is_unmapped || vacancies.unmap_ahead(self)
    }
}

/// Makes revoked pages part of the open ground's mapping again, and returns whether that worked.
///
/// # Safety
/// The pages are the caller's.
unsafe fn reopen(pages: Pages) -> bool {
    // SAFETY: the pages only gain access.
    let is_open = unsafe { pages.protect(Access::ReadWrite) }.is_ok();
    keep_pages_small(pages, Ground::Open);
    is_open
}

/// Where huge pages are always on, they would span blocks that are barely used, and the ranges between them.
fn keep_pages_small(pages: Pages, ground: Ground) {
    if ground == Ground::Open {
        pages.hint(Hint::NotHuge);
    }
}
