//! Finds a span for a new block, and makes the views and backings that this takes.

use super::Views;
use super::backing::{MOST_SLOTS, SharedPages};
use super::budget::Cost;
use super::record::{OFFSETS, SIZES, Seal, State, Status};
use super::view::{Span, View};
use crate::block::Request;
use crate::report::Violation;
use crate::secret::Canary;
use crate::space::GRANULE;
use crate::sys::arch::prefetch;
use crate::sys::pages::{HUGE_PAGE, Hint, Pages, align_up};
use crate::unwind::Trace;

/// One class for each size of slot, and then one for each size of private span.
pub(super) const SHARED_CLASSES: usize = MOST_SLOTS.ilog2() as usize + 1;
pub(super) const CLASSES: usize = SHARED_CLASSES + (OFFSETS / 4096).ilog2() as usize + 1;

/// A sampled block takes at most this fraction of the budget.
const SAMPLES_THAT_FIT: usize = 16;

/// The views that serve one size.
#[derive(Default)]
pub(super) struct ViewClass {
    /// The span to try next.
    pub(super) cursor: Option<Span>,
    /// Views in which a reclaim has made room.
    pub(super) to_refill: Option<&'static View>,
    last_backing: Option<&'static SharedPages>,
}

/// How a request is to be housed.
#[derive(Clone, Copy)]
struct Plan {
    request: Request,
    /// Nothing for a view of its own.
    class: Option<usize>,
    /// The bytes of the slot or the span.
    room: usize,
    /// Padding before the block, which shows an underflow.
    front: usize,
    /// The bytes among which the block's offset is chosen.
    play: usize,
}

impl Views {
    fn plan(&self, request: Request, may_share: bool) -> Option<Plan> {
        let (page, align, settings) = (self.page(), request.align(), &self.space.config.settings);
        let largest = if self.samples { settings.trap_memory / SAMPLES_THAT_FIT } else { SIZES - 1 };
        if request.size > largest.min(SIZES - 1) {
            return None;
        }
        let needed = align + request.size + Canary::LEN;
        let plan = |class, room, front, span: usize| {
            Some(Plan { request, class, room, front, play: span - front - request.size - Canary::LEN })
        };
        if needed <= page && may_share {
            let slot = needed.next_power_of_two().max(page / MOST_SLOTS);
            plan(Some((page / slot).ilog2() as usize), slot, align, slot)
        } else if needed <= OFFSETS && request.size <= settings.large_above {
            let stride = needed.next_power_of_two().max(page);
            plan(
                Some(SHARED_CLASSES + (stride / page).ilog2() as usize),
                stride,
                align,
                align_up(needed, page),
            )
        } else {
            let front = align % page;
            let stride = align_up(front + request.size + Canary::LEN, page);
            plan(None, stride, front, stride)
        }
    }

    /// Gives nothing if the block cannot be trapped.
    pub(super) fn allocate(
        &mut self,
        request: Request,
        may_share: bool,
        trace: &Trace,
    ) -> Result<Option<usize>, Violation> {
        let Some(plan) = self.plan(request, may_share && self.inventory.can_share()) else { return Ok(None) };
        if self.is_time_to_reclaim() {
            self.reclaim()?;
        }
        let mut span = self.find_span(plan);
        if span.is_none() && self.is_worth_reclaiming_early(plan.class.is_none()) {
            self.reclaim()?;
            span = self.find_span(plan);
        }
        span.map(|span| self.occupy(span, plan, trace)).transpose()
    }

    fn occupy(&mut self, span: Span, plan: Plan, trace: &Trace) -> Result<usize, Violation> {
        let (config, request) = (self.space.config, plan.request);
        let (nonce, place) = self.random.roll();
        let backing = span.view.backing.get();
        let offset = backing.map_or(0, |backing| backing.take(span.index))
            + plan.front
            + place.below((plan.play >> request.align_log2()) + 1) * request.align();
        let (state, seal, kind) = (State::Live, Seal::Open, request.kind());
        let status = Status { state, seal, kind, must_wait: false, offset, size: request.size };
        let block = span.block(status);
        // Being a read, this also makes the kernel map the pages around, for the blocks to come.
        if let Some(at) = backing.and_then(|_| config.first_nonzero(span.bytes(block, config.page))) {
            return Err(Violation::StrayWrite { at });
        }
        span.record().note_allocation(self.stacks.keep(self.space, trace), nonce.below(1 << 32) as u32);
        span.edges(block, config.page).write_canary(config);
        span.record().set(status);
        self.budget.spend(self.surcharge(backing.is_some(), span.view.stride()));
        if let Some((backing, next)) = backing.zip(span.view.span(span.index + 1)) {
            // Every block is on a page that the TLB has never seen.
            prefetch(next.pages().start + backing.next_slot(next.index));
        }
        Ok(block.start)
    }

    /// A private span counts against the budget where it holds a sample, or stands in for a slot.
    pub(super) fn surcharge(&self, is_shared: bool, stride: usize) -> Cost {
        Cost::bytes(if !is_shared && (self.samples || stride == self.page()) { stride } else { 0 })
    }

    fn find_span(&mut self, plan: Plan) -> Option<Span> {
        let surcharge = self.surcharge(plan.class.is_some_and(|class| class < SHARED_CLASSES), plan.room);
        if !self.budget.admits(surcharge) {
            return None;
        }
        let Some(class) = plan.class else { return self.own_view(plan)?.span(0) };
        loop {
            while let Some(span) = self.classes[class % CLASSES].cursor {
                self.classes[class % CLASSES].cursor = span.view.span(span.index + 1);
                if let Status { state: State::Vacant, seal: Seal::Open, .. } = span.status()
                    && span.view.backing.get().is_none_or(|backing| backing.has_room_in(span.index))
                {
                    return Some(span);
                }
            }
            let _signals = self.inventory.defer_signals();
            let view = match self.classes[class % CLASSES].to_refill {
                Some(view) => {
                    self.classes[class % CLASSES].to_refill = view.next.take();
                    if view.backing.get().is_some_and(|backing| !backing.is_worth_a_view()) {
                        continue;
                    }
                    self.unseal_vacant(view);
                    view
                }
                None => self.class_view(class, plan.room)?,
            };
            self.classes[class % CLASSES].cursor = view.span(0);
            self.random = self.space.random();
        }
    }

    /// With 4 KiB pages, a view has one page table to itself, which goes when the view does.
    fn view_len(&self) -> usize {
        HUGE_PAGE.max(MOST_SLOTS * self.page())
    }

    fn class_view(&mut self, class: usize, room: usize) -> Option<&'static View> {
        let len = self.view_len();
        let (view, mapping) = self.new_view(len, len, Some(class))?;
        let stride = room.max(self.page());
        view.describe(mapping, mapping.start, stride, len / stride);
        if class < SHARED_CLASSES {
            // SAFETY: the mapping is new.
            view.backing.set(
                self.backing_for(class, room)
                    .filter(|backing| unsafe { backing.memory.get().alias_at(mapping.start) }),
            );
            let Some(backing) = view.backing.get() else {
                self.drop_view(view);
                return None;
            };
            backing.prepare(mapping);
        } else {
            mapping.hint(Hint::NotHuge);
        }
        self.space.map.assign(mapping, view.entry());
        Some(view)
    }

    fn backing_for(&mut self, class: usize, slot: usize) -> Option<&'static SharedPages> {
        let (len, newest) = (self.view_len(), &self.inventory.newest_backings[class % SHARED_CLASSES]);
        let last = &mut self.classes[class % CLASSES].last_backing;
        *last = last
            .iter()
            .copied()
            .chain(SharedPages::from_newest(newest.get()))
            .find(|backing| backing.is_worth_a_view());
        if last.is_none() {
            *last = Some(SharedPages::new(self.space, len, slot, newest.get())?);
            newest.set(*last);
            self.budget.spend(Cost { mappings: 1, bytes: 0, addresses: len });
        }
        *last
    }

    fn own_view(&mut self, plan: Plan) -> Option<&'static View> {
        let (page, align) = (self.page(), plan.request.align());
        let (lead, _signals) = (page.max(align), self.inventory.defer_signals());
        let (view, mapping) =
            self.new_view(align_up(lead + plan.room + page, GRANULE), align.max(GRANULE), None)?;
        let span = Pages::at(mapping.start + lead, plan.room);
        view.describe(mapping, span.start, span.len(), 1);
        for start in [span.start - page, span.end] {
            let may_split = self.budget.admits_splits(2);
            // SAFETY: the page is in the new mapping, outside the span.
            if unsafe { self.inventory.seal_pages(Pages::at(start, page), may_split) } == Seal::Protection {
                self.set_mappings(view, view.mappings.get() + 2);
            }
        }
        self.space.map.assign(mapping, view.entry());
        Some(view)
    }

    /// The page tables of one large block are no extra cost, and go when it is freed.
    fn cost_of_view(&self, len: usize, in_class: bool, mappings: usize) -> Cost {
        let page_tables = if in_class { len / self.page() * size_of::<usize>() } else { 0 };
        Cost { mappings, bytes: size_of::<View>() + page_tables, addresses: len }
    }

    fn new_view(&mut self, len: usize, align: usize, class: Option<usize>) -> Option<(&'static View, Pages)> {
        let cost = self.cost_of_view(len, class.is_some(), 1);
        if !self.budget.admits(cost) {
            return None;
        }
        if self.unused_view.is_none() {
            // SAFETY: zeroes are a view that is not in use.
            let view: &'static mut View = unsafe { self.space.zeroed() }?;
            view.older = self.inventory.newest_view.get();
            self.unused_view = Some(view);
            self.inventory.newest_view.set(self.unused_view);
        }
        let (view, mapping) = (self.unused_view?, self.space.map_pages(len, align)?);
        self.unused_view = view.next.take();
        self.budget.spend(cost);
        view.mappings.set(1);
        view.class.set(class.map(|class| class as u8));
        Some((view, mapping))
    }

    /// Gives back the addresses and page tables of a view whose spans are all vacant.
    pub(super) fn drop_view(&mut self, view: &'static View) {
        debug_assert!(view.spans().all(|span| span.status().state == State::Vacant));
        let mapping = view.mapping();
        self.budget.refund(self.cost_of_view(mapping.len(), view.class.get().is_some(), view.mappings.get()));
        // SAFETY: no block is there.
        unsafe { self.space.unmap_pages(mapping) };
        view.forget();
        view.next.set(self.unused_view.replace(view));
    }
}
