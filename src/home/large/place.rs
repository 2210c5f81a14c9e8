//! Finds an extent for a new block: a warm one whose delay is over, or a fresh one.

use super::Large;
use super::extent::Extent;
use super::record::BlockRecord;
use super::registry::{ROOM, Registry};
use crate::block::{Block, Context, Request};
use crate::home::edges::Edges;
use crate::secret::Canary;
use crate::space::{GRANULE, Ground, LARGEST_WARM, Shape};
use crate::sys::pages::{Access, HUGE_PAGE, Pages, align_up};

/// Bounds on the address space that is spent on giving a strictly aligned block a random place.
const PLAY_PER_BYTE: usize = 4;
const PLAY: (usize, usize) = (1 << 20, 16 << 20);

/// Room to grow is at most this much, or else the block's own size.
const MOST_ROOM: usize = 1 << 30;

/// A warm extent may be this many times as long as its block needs.
const LOOSEST_FIT: usize = 16;

/// A page that must be fetched weighs as much as this many that lie idle.
const FAULT_WEIGHT: usize = 4;

/// A buffer that is barely used is used at its ends, so those have small pages: a huge page's worth of them, or
/// only this much while the program churns, since it then pays for their faults again and again.
const SHORT_ENDS: usize = 120 << 10;

/// Where in its extent a block is to lie.
#[derive(Clone, Copy)]
struct Layout {
    request: Request,
    /// The lowest offset that leaves room for a guard and for the checked bytes before the block.
    first: usize,
    shift: usize,
    /// How much of each end has small pages, if the rest is to have huge ones.
    small_ends: Option<usize>,
}

impl Layout {
    /// The length that the extent needs, with its guards.
    fn len(self, page: usize) -> usize {
        align_up(self.first + self.shift + self.request.size + Canary::LEN + page, GRANULE)
    }

    fn shape(self, page: usize, room: usize) -> Shape {
        let (lead, align) = match self.small_ends {
            _ if self.request.align() > GRANULE => (self.first, self.request.align()),
            // The small pages at the start then take no more than they must.
            Some(_) if self.request.align() < page && self.request.size > HUGE_PAGE => {
                (align_up(self.first + SHORT_ENDS, GRANULE), HUGE_PAGE)
            }
            _ => (0, GRANULE),
        };
        let is_apart = self.request.size > LARGEST_WARM;
        Shape { len: self.len(page) + align_up(room, GRANULE), lead, align, is_apart }
    }
}

impl Large {
    pub(super) fn place(&self, request: Request, context: Context) -> Option<usize> {
        let (config, page, align) = (self.space.config, self.space.config.page, request.align());
        let play = (PLAY_PER_BYTE * request.size).clamp(PLAY.0, PLAY.1);
        let places = (1 << config.settings.entropy).max(page / align).min(play / align);
        let (first, shift) =
            (align_up(page + Edges::FRONT, align.min(GRANULE)), self.space.random().below(places));
        let is_apart = request.size > LARGEST_WARM;

        let mut registry = self.registry.lock();
        registry.churn.note_allocation();
        let is_churning = registry.churn.is_on();
        let small_ends = match is_churning && !is_apart {
            // Programs count on the untouched parts of zeroed blocks taking no memory.
            _ if request.is_zeroed() || !config.wants_huge_pages() => None,
            true if align >= HUGE_PAGE => Some(0),
            true => Some(SHORT_ENDS),
            false => Some(HUGE_PAGE),
        };
        let layout = Layout { request, first, shift: shift * align, small_ends };
        let warm = (align < page && !is_apart).then(|| draw(&mut registry, layout, context, page)).flatten();
        drop(registry);

        let is_roomy = request.is_growing() || is_churning && !is_apart && align < page;
        let record =
            warm.filter(|&record| self.occupy(record, layout)).or_else(|| self.fresh(layout, is_roomy))?;
        record.context.set(context.0);
        record.has_grown.set(request.is_growing());
        record.may_be_marked.set(align >= page);
        let start = record.header.block().start;
        self.publish(record, request.kind());
        Some(start)
    }

    fn fresh(&self, layout: Layout, is_roomy: bool) -> Option<&'static BlockRecord> {
        let (space, size, page) = (self.space, layout.request.size, self.space.config.page);
        // Addresses are granted where memory is not, and would be entered in the map for nothing.
        let span = size + layout.request.align();
        if span > LARGEST_WARM && !Pages::could_map(align_up(span, GRANULE), Access::ReadWrite) {
            return None;
        }
        let room = if is_roomy { ((ROOM - 1) * size).min(MOST_ROOM.max(size)) } else { 0 };
        // Short of address space, the block keeps only the play within its first page.
        let tight = Layout { shift: layout.shift % page, small_ends: None, ..layout };
        // On open ground room counts as committed, so there is only enough for growth to take linear time.
        let open_room = if layout.request.is_growing() { size / 2 } else { 0 };
        let attempts = [
            (Ground::Closed, layout, room),
            (Ground::Closed, tight, 0),
            (Ground::Open, Layout { small_ends: None, ..layout }, open_room),
            (Ground::Open, tight, 0),
        ];
        attempts.into_iter().find_map(|(ground, layout, room)| {
            let extent = Extent::take(space, layout.shape(page, room), ground)?;
            let Some(record) = self.new_record() else {
                // SAFETY: just taken, and unused.
                unsafe { extent.give_back(space) };
                return None;
            };
            record.extent.set(extent);
            space.map.assign(extent.all, record.entry());
            self.occupy(record, layout).then_some(record)
        })
    }

    /// Puts a block in the extent of a seized record, or else gives the extent up.
    fn occupy(&self, record: &'static BlockRecord, layout: Layout) -> bool {
        let (space, mut extent) = (self.space, record.extent.get());
        let block =
            Block { start: extent.all.start + layout.first + layout.shift, size: layout.request.size };
        let (pages, is_new) = (extent.pages_for(block, space.config.page), extent.open.is_empty());
        let within = |ends| Pages::within(pages.start + ends, pages.end.saturating_sub(ends), HUGE_PAGE);
        let huge = layout.small_ends.map(within).unwrap_or_default();
        // SAFETY: the record is seized, and its extent is new or closed.
        let is_open = unsafe {
            // The page tables of a few stray pages would be in the way of huge ones.
            if !extent.has_huge_pages_at(huge) && record.idle.get() < extent.warm.len() / 4 {
                extent.drop_memory_from(space, extent.warm.start);
            }
            let fresh = pages.end - extent.warm.end.clamp(pages.start, pages.end);
            if fresh > 0 {
                space.idle.note_fresh(fresh, &mut self.registry.lock().given_back);
            }
            extent.open(space, pages)
        };
        if !is_open {
            // SAFETY: as above.
            unsafe { extent.revoke(space, false) };
            record.extent.set(extent);
            record.idle.take();
            let mut registry = self.registry.lock();
            if is_new {
                registry.recycle(record)
            } else {
                registry.quarantine(record)
            }
            return false;
        }
        extent.advise(space, huge);
        record.extent.set(extent);
        record.describe(space, block);
        true
    }
}

/// Seizes the warm extent whose memory is nearest to what the block needs.
///
/// A growing block gets the biggest in which another has grown, since it may well grow as far.
fn draw(
    registry: &mut Registry,
    layout: Layout,
    context: Context,
    page: usize,
) -> Option<&'static BlockRecord> {
    let (len, size, is_growing) = (layout.len(page), layout.request.size, layout.request.is_growing());
    let is_ready = |record: &&BlockRecord| {
        record.header.kind().is_none()
            && record.ready_at.get() <= registry.frees
            && record.context.get() == context.0
    };
    let mut best = None;
    for record in registry.warm.newest_first().filter(is_ready) {
        let (all, warm) = (record.extent.get().all.len(), record.extent.get().warm.len());
        let distance = match () {
            () if all < len => continue,
            () if is_growing && record.has_grown.get() => -(warm as isize),
            () if all > LOOSEST_FIT * len => continue,
            () => warm.saturating_sub(size).max(FAULT_WEIGHT * size.saturating_sub(warm)) as isize,
        };
        if best.is_none_or(|(least, _)| distance < least) {
            best = Some((distance, record));
        }
        if !is_growing && distance <= 2 * page as isize {
            break;
        }
    }
    let (_, record) = best?;
    registry.unlist(record);
    record.header.mark_unused();
    Some(record)
}
