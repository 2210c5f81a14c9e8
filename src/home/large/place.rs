//! Finds a mapping for a new block: a warm one from the stock, or a fresh one.

use super::Large;
use super::mapping::Mapping;
use super::record::Record;
use crate::block::{Block, Context, Request};
use crate::secret::Canary;
use crate::sys::pages::{HUGE_PAGE, Hint, Pages};

/// Bounds on the address space that is spent on giving a strictly aligned block a random place.
const PLAY_PER_BYTE: usize = 4;
const LEAST_PLAY: usize = 1 << 20;
const MOST_PLAY: usize = 16 << 20;

/// A mapping that may have to hold bigger blocks has room for this many times its first, up to a limit.
const ROOM: usize = 4;
const MOST_ROOM: usize = 1 << 30;

/// A warm mapping may be this many times as long as its block needs.
const LOOSEST_FIT: usize = 16;

/// Where in a mapping a block is to lie.
#[derive(Clone, Copy)]
struct Layout {
    offset: usize,
    /// The offsets of the pages that the block and its canary touch.
    open: Pages,
    /// The length that the mapping needs, with its guards.
    len: usize,
}

impl Layout {
    fn new(request: Request, shift: usize, page: usize) -> Self {
        let offset = page.max(request.align()) + shift;
        let open = Pages::around(offset, offset + request.size + Canary::LEN, page);
        Self { offset, open, len: open.end + page }
    }
}

impl Large {
    pub(super) fn place(&self, request: Request, context: Context) -> Option<usize> {
        let (config, align, mut random) = (self.space.config, request.align(), self.space.random());
        let play = (PLAY_PER_BYTE * request.size).clamp(LEAST_PLAY, MOST_PLAY);
        let places = (1 << config.settings.entropy).max(config.page / align).min(play / align);
        let shift = random.below(places) * align;

        let mut registry = self.lock_aged();
        let stock = &mut registry.stock;
        stock.note_allocation();
        // A growing block goes at once to a place that is as big as its like have come to need.
        let has_history = request.is_growing() && stock.is_churning();
        let expected = request.size.max(if has_history { stock.grown_to } else { 0 });
        let layout = Layout::new(request, shift, config.page);
        let len = layout.len + (expected - request.size);
        let fits = |record: &Record| {
            let all = record.mapping.get().all;
            (len..=LOOSEST_FIT * len).contains(&all.len())
                && all.start.is_multiple_of(align)
                && record.context.get() == context.0
        };
        let warm = stock.draw(expected, fits, &mut random);
        let is_roomy = request.is_growing() || stock.is_churning();
        // Programs count on the untouched parts of zeroed blocks taking no memory.
        let may_be_huge = config.wants_huge_pages() && !request.is_zeroed() && expected >= HUGE_PAGE;
        let is_huge = warm.is_none() && may_be_huge && stock.filled >= expected / 2;
        stock.filled = stock.filled.saturating_sub(if is_huge { expected } else { 0 });
        drop(registry);

        let (record, layout) = match warm.filter(|record| self.reopen(record, layout)) {
            Some(record) => (record, layout),
            None => {
                let room = if is_roomy { ((ROOM - 1) * expected).min(MOST_ROOM.max(expected)) } else { 0 };
                // Short of address space, the block keeps only the play within its first page.
                let tight = Layout::new(request, shift % config.page, config.page);
                let map = |layout: Layout, len| Some((self.map(layout, len, align, is_huge)?, layout));
                map(layout, len + room).or_else(|| map(tight, tight.len))?
            }
        };
        let block = Block { start: record.mapping.get().all.start + layout.offset, size: request.size };
        record.context.set(context.0);
        record.has_grown.set(request.is_growing());
        record.describe(self.space, block);
        record.fence_in(self.space, true);
        record.header.mark_live(request.kind());
        Some(block.start)
    }

    /// Opens a mapping that has just been drawn, or else gives it up.
    fn reopen(&self, record: &'static Record, layout: Layout) -> bool {
        let mut mapping = record.mapping.get();
        // SAFETY: the record is seized, and its mapping was closed when it joined the stock.
        let is_open = unsafe { mapping.reopen(layout.open) };
        record.mapping.set(mapping);
        if !is_open {
            self.registry.lock().stock.remove(record);
            self.quarantine(record, true);
        }
        is_open
    }

    fn map(&self, layout: Layout, len: usize, align: usize, is_huge: bool) -> Option<&'static Record> {
        let mapping = Mapping::new(self.space, len, align, layout.open)?;
        let Some(record) = self.new_record() else {
            // SAFETY: just mapped, and unused.
            unsafe { mapping.unmap(self.space) };
            return None;
        };
        record.has_huge_pages.set(is_huge && mapping.all.hint(Hint::Huge));
        record.mapping.set(mapping);
        record.warm_end.set(0);
        self.space.map.assign(mapping.all, record.entry());
        Some(record)
    }
}
