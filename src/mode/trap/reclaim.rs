//! DangZero's reclaimer: a freed span is used again only once nothing points to it.
//!
//! Marking needs the other threads stopped. Reopening does not, as nobody can find an unmarked span.

use core::ops::Range;

use super::inventory::Inventory;
use super::place::CLASSES;
use super::record::{Seal, SpanRecord, State, Status};
use super::view::{Span, View};
use super::{MOST_SPANS, Views};
use crate::mode::scan::Quarry;
use crate::options::Settings;
use crate::report::Violation;
use crate::space::GRANULE;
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

/// Bounds the memory of the scanner's filter, which is coarser for the granules beyond.
const MOST_TILES: usize = 1000;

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
        let scanned = self.mark();
        (self.dead_pages, self.has_failed) = (0, scanned.is_none());
        let Some(scanned) = scanned else {
            self.effort = (2 * self.effort).clamp(FAILED_EFFORT, 16 * FAILED_EFFORT);
            return Ok(());
        };
        let spans: usize = self.inventory.views().map(View::count).sum();
        self.effort = (scanned + spans * size_of::<SpanRecord>()) / SCANNED_PER_DEAD_PAGE;
        self.reclaims += 1;
        self.reopen_unreferenced()
    }

    /// Unmaps each view that has only freed blocks, whatever points to them, and returns their number.
    #[cold]
    pub(super) fn drop_dead_views(&mut self) -> Result<usize, Violation> {
        let mut blocks = 0;
        for view in self.inventory.views() {
            let is_dead =
                view.spans().all(|span| matches!(span.status().state, State::Vacant | State::Freed));
            for span in view.spans().filter(|span| span.status().state == State::Freed) {
                span.record().set(Status { must_wait: !is_dead, ..span.status() });
                blocks += usize::from(is_dead);
            }
        }
        self.reopen_unreferenced().map(|()| blocks)
    }

    /// Makes each freed span wait that any word points into. Returns the bytes read, unless the search was inexact.
    fn mark(&mut self) -> Option<usize> {
        let Some(scanner) = &mut self.scanner else { return Some(0) };
        let views = || self.inventory.views();
        scanner
            .filter
            .reset(views().map(|view| view.mapping().len() / GRANULE).sum::<usize>().min(MOST_TILES), 0);
        for view in views() {
            for span in view.spans().filter(|span| span.status().state == State::Freed) {
                let pages = if view.class.get().is_some() { span.pages() } else { view.mapping() };
                scanner.filter.add(pages.start..pages.end);
            }
        }
        let outcome = scanner.search(self.inventory);
        outcome.gap.is_none().then_some(outcome.bytes_read)
    }

    /// Stops at the first damage, which leaves the rest to the next reclaim.
    fn reopen_unreferenced(&mut self) -> Result<(), Violation> {
        let _signals = self.inventory.defer_signals();
        for class in &mut self.classes {
            (class.cursor, class.to_refill) = (None, None);
        }
        for view in self.inventory.views() {
            let mut vacant = 0;
            for span in view.spans() {
                vacant += usize::from(self.reclaim_span(span)?);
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
    fn reclaim_span(&mut self, span: Span) -> Result<bool, Violation> {
        let status = span.status();
        if status.state != State::Freed || status.must_wait {
            if status.must_wait {
                span.record().set(Status { must_wait: false, ..status });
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

impl Quarry for Inventory {
    fn found(&self, address: usize) {
        if let Some(span) = Span::find(self.space, address)
            && let status @ Status { state: State::Freed, must_wait: false, .. } = span.status()
        {
            span.record().set(Status { must_wait: true, ..status });
        }
    }

    fn parts_to_read(&self, pages: Pages, read: &mut dyn FnMut(Range<usize>)) {
        if Span::find(self.space, pages.start).is_none() {
            return read(pages.start..pages.end);
        }
        let page = self.space.config.page;
        for start in (pages.start..pages.end).step_by(page) {
            if Span::find(self.space, start).is_none_or(|span| span.status().seal == Seal::Open) {
                read(start..start + page);
            }
        }
    }

    fn shared_pages(&self, visit: &mut dyn FnMut(Pages)) {
        for backing in self.backings() {
            backing.used_pages().for_each(|offset| visit(backing.page_at(offset)));
        }
    }

    /// A freed block must fault for as long as anything points to it.
    fn settles_for_inexact(&self) -> bool {
        false
    }
}
