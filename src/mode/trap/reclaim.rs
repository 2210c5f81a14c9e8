//! DangZero's reclaimer: a freed span is used again only once nothing points to it.
//!
//! Marking needs the other threads stopped. Sweeping does not, as nobody can find an unmarked span.

use super::place::CLASSES;
use super::record::{Record, Seal, State, Status};
use super::view::{Span, View};
use super::{MOST_SPANS, Views};
use crate::options::Settings;
use crate::report::Violation;
use crate::sys::arch::load::load_word;
use crate::sys::os::{procfs, world};
use crate::sys::pages::Pages;

/// Freed pages before the first reclaim: at most so many, and one for so many bytes of the budget.
const WATERMARK: usize = 1 << 16;
const BUDGET_PER_DEAD_PAGE: usize = 384;

/// The watermark rises with the memory to scan, so that each free pays for this many bytes at most.
const SCANNED_PER_DEAD_PAGE: usize = 128;

/// Waiting in vain for a thread takes milliseconds. Further failures make the attempts rarer still.
const FAILED_EFFORT: usize = 1 << 18;

/// A large block leaves no page tables behind, so it counts as this many pages whatever its size.
const OWN_VIEW: usize = MOST_SPANS / 2;

/// Pointers may carry tags above these bits.
const ADDRESS_MASK: usize = (1 << 48) - 1;

fn least_watermark(settings: &Settings) -> usize {
    (settings.trap_memory / BUDGET_PER_DEAD_PAGE).clamp(MOST_SPANS, WATERMARK)
}

impl Views {
    pub(super) fn count_dead(&mut self, view: &View) {
        self.dead_pages += if view.class.get().is_some() { view.stride() / self.page() } else { OWN_VIEW };
    }

    pub(super) fn is_time_to_reclaim(&self) -> bool {
        self.dead_pages >= self.effort.max(least_watermark(&self.space.config.settings))
    }

    /// For when no span could be had. Each such miss counts too, or else a full budget would stay full.
    pub(super) fn is_worth_reclaiming_early(&mut self, is_large: bool) -> bool {
        self.dead_pages += 1;
        self.dead_pages >= OWN_VIEW.max(if is_large && !self.has_failed { 0 } else { self.effort / 4 })
    }

    /// Reclaims nothing if the scan cannot be complete, and tries again later.
    #[cold]
    pub(super) fn reclaim(&mut self) -> Result<(), Violation> {
        let scanned = if self.samples { Some(0) } else { world::while_stopped(|| self.mark()) };
        (self.dead_pages, self.has_failed) = (0, scanned.is_none());
        let Some(scanned) = scanned else {
            self.effort = (2 * self.effort).clamp(FAILED_EFFORT, 16 * FAILED_EFFORT);
            return Ok(());
        };
        let spans: usize = self.inventory.views().map(View::count).sum();
        self.effort = (scanned + spans * size_of::<Record>()) / SCANNED_PER_DEAD_PAGE;
        self.reclaims += 1;
        self.sweep()
    }

    /// Unmaps each view that has only freed blocks, whatever points to them, and returns their number.
    #[cold]
    pub(super) fn drop_dead_views(&mut self) -> Result<usize, Violation> {
        let mut blocks = 0;
        for view in self.inventory.views() {
            let is_dead =
                view.spans().all(|span| matches!(span.status().state, State::Vacant | State::Freed));
            for span in view.spans().filter(|span| span.status().state == State::Freed) {
                span.record().set(Status { pinned: !is_dead, ..span.status() });
                blocks += usize::from(is_dead);
            }
        }
        self.sweep().map(|()| blocks)
    }

    /// Pins each freed span that any word points into, and returns the number of bytes read.
    fn mark(&self) -> Option<usize> {
        let mut scanned = 0;
        let mut scan = |pages: Pages| {
            scanned += pages.len();
            for place in (pages.start..pages.end).step_by(size_of::<usize>()) {
                // SAFETY: the page is readable, and no other thread runs that could unmap it.
                let word = unsafe { load_word(place) };
                if word != 0
                    && let Some(span) = Span::find(self.space, word & ADDRESS_MASK)
                    && let status @ Status { state: State::Freed, .. } = span.status()
                {
                    span.record().set(Status { pinned: true, ..status });
                }
            }
        };
        for backing in self.inventory.backings() {
            for offset in backing.used_pages() {
                scan(backing.page_at(offset));
            }
        }
        let is_open =
            |address| Span::find(self.space, address).is_none_or(|span| span.status().seal == Seal::Open);
        procfs::private_pages(self.page(), is_open, &mut scan)?;
        Some(scanned)
    }

    /// Stops at the first damage, which leaves the rest to the next sweep.
    fn sweep(&mut self) -> Result<(), Violation> {
        let _signals = self.inventory.defer_signals();
        for class in &mut self.classes {
            (class.cursor, class.to_refill) = (None, None);
        }
        for view in self.inventory.views() {
            let mut vacant = 0;
            for span in view.spans() {
                vacant += usize::from(self.sweep_span(span)?);
            }
            if vacant == view.count() {
                self.drop_view(view);
            } else if let Some(class) = view.class.get().filter(|_| vacant * 8 >= view.count()) {
                view.next.set(self.classes[usize::from(class) % CLASSES].to_refill.replace(view));
            }
        }
        // Each class keeps one backing warm.
        for backing in self.inventory.backings().filter(|backing| backing.older.is_some()) {
            backing.release_if_empty();
        }
        Ok(())
    }

    /// Returns whether the span is vacant now.
    fn sweep_span(&mut self, span: Span) -> Result<bool, Violation> {
        let status = span.status();
        if status.state != State::Freed || status.pinned {
            if status.pinned {
                span.record().set(Status { pinned: false, ..status });
            }
            return Ok(status.state == State::Vacant);
        }
        if status.seal == Seal::Open {
            self.check_or_retire(span)?;
            if let Some(backing) = span.view.backing.get() {
                backing.give_back(span.index, status.offset);
            }
        }
        self.stacks.release(span.record().made_at());
        self.stacks.release(span.record().freed_at());
        span.record().set(Status { state: State::Vacant, ..status });
        Ok(true)
    }
}
