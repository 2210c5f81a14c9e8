//! `fork` does not copy shared memory. So the parent copies the backings first, and the child then
//! points its views at the copies and seals them again.

use super::backing::SharedPages;
use super::inventory::{Forking, Inventory};
use super::record::{Seal, State, Status};
use super::view::View;
use super::{Trap, Views};
use crate::block::{Kind, Request};
use crate::sys::arch::Cpu;
use crate::sys::lock::Fork;
use crate::sys::os::alias::{self, Shared};
use crate::sys::os::{module, process};
use crate::unwind::Trace;

/// Whether this may be one of the blocks that libc writes to in the child before any fork handler has
/// run: a `FILE`, a table of thread-specific data, or the name service's state. Takes the loader's lock.
pub(super) fn may_be_libcs(request: Request, trace: &Trace) -> bool {
    let range_of = |code| module::containing(code).map(|module| module.range());
    let is_called_by_libc = || {
        let (own, libc) = (range_of(may_be_libcs as *const () as usize)?, range_of(alias::code_in_libc())?);
        Some(own == libc || libc.contains(&trace.frames().find(|address| !own.contains(address))?))
    };
    request.kind() == Kind::Malloc
        && (192..=1024).contains(&request.size)
        && is_called_by_libc() != Some(false)
}

fn copy_of(backing: &SharedPages) -> Option<Shared> {
    let copy = Shared::map(backing.memory.get().pages().len())?;
    for offset in backing.used_pages() {
        let (from, to) = (backing.page_at(offset), (copy.pages().start + offset) as *mut u8);
        // SAFETY: both backings have this page. Other threads' writes race as they would with `fork` itself.
        unsafe { to.copy_from_nonoverlapping(from.start as *const u8, from.len()) };
    }
    Some(copy)
}

impl Trap {
    pub(super) fn before_fork(&self, fork: Fork) {
        let (inventory, _signals) = (self.inventory, self.inventory.defer_signals());
        let interrupts_call = fork == Fork::BeforeAlone && self.views.is_locked();
        // Signals were not deferred, so the lists may be in the middle of a change. There is nothing to copy.
        if interrupts_call && !inventory.has_aliases {
            return;
        }
        fork.hold(&self.views);
        // This process may itself be a child that has not left its parent yet.
        let _views = (!interrupts_call).then(|| self.lock());
        for backing in inventory.backings() {
            backing.snapshot.set(copy_of(backing));
        }
        inventory.forking_process.set(Some(process::id()));
        inventory.forking.set(Some(Forking { interrupts_call, _signals }));
    }

    pub(super) fn after_fork(&self) {
        let inventory = self.inventory;
        let Some(forking) = inventory.forking.take() else { return };
        if inventory.forking_process.take().is_some_and(|parent| parent != process::id()) {
            inventory.fork_detector.trip();
            // An interrupted call may have sealed a span without noting that yet, so it leaves once more.
            if forking.interrupts_call { inventory.leave_parent(false) } else { drop(self.lock()) }
        }
        inventory.is_copy_stale.set(false);
        for snapshot in inventory.backings().filter_map(|backing| backing.snapshot.take()) {
            // SAFETY: this is the parent, which has no view of the copy.
            let _ = unsafe { snapshot.pages().unmap() };
        }
        Fork::After.hold(&self.views);
    }
}

impl Views {
    /// Gives a child its own memory. One that was forked without handlers finds out here.
    #[inline]
    pub(super) fn notice_fork(&mut self) {
        if self.inventory.fork_detector.is_in_child() {
            self.start_as_child();
        }
    }

    #[cold]
    fn start_as_child(&mut self) {
        let _signals = self.inventory.defer_signals();
        self.inventory.fork_detector.reset();
        crate::mode::scan::after_fork();
        self.inventory.forking_process.set(None);
        self.random = self.space.random();
        self.inventory.leave_parent(true);
        for view in self.inventory.views().filter(|view| view.backing.get().is_some()) {
            self.recount_mappings(view);
        }
    }
}

impl Inventory {
    /// Without a snapshot, this copies what is there now. Records change only if the trap `is_at_rest`.
    fn leave_parent(&self, is_at_rest: bool) {
        let copied = self.backings().all(|backing| {
            let Some(copy) = backing.snapshot.take().or_else(|| copy_of(backing)) else { return false };
            // SAFETY: views keep their own hold on the old memory, until they are replaced below.
            let _ = unsafe { backing.memory.replace(copy).pages().unmap() };
            true
        });
        if !(copied && self.views().all(|view| self.remap(view, is_at_rest))) {
            process::write_stderr(b"ravelin: out of memory: a forked child cannot get a heap of its own\n");
            process::abort();
        }
        if self.is_copy_stale.take() {
            self.wipe_freed();
        }
    }

    /// The parent cannot do this in the snapshot: its handlers also run after the `fork`, when that is the child's.
    fn wipe_freed(&self) {
        let config = self.space.config;
        let unsealed = self
            .views()
            .filter(|view| view.backing.get().is_some())
            .flat_map(View::spans)
            .filter(|span| matches!(span.status(), Status { state: State::Freed, seal: Seal::Open, .. }))
            .map(|span| span.bytes(span.block(span.status()), config.page));
        for slot in self.backings().flat_map(SharedPages::free_regions).chain(unsealed) {
            config.cpu.wipe(slot);
        }
    }

    fn remap(&self, view: &'static View, is_at_rest: bool) -> bool {
        let Some(backing) = view.backing.get() else { return true };
        // SAFETY: the copy has the same contents, and the seals are put back below.
        let mut worked = unsafe { backing.memory.get().alias_at(view.mapping().start) };
        for span in view.spans().filter(|span| span.status().state == State::Forgiven) {
            // SAFETY: the span holds no block.
            worked &= unsafe { alias::replace_with_zeroes(span.pages()) };
        }
        view.sealed_runs(
            |status| status.seal,
            |old, pages, indices| {
                // SAFETY: sealed spans hold no block.
                let seal = unsafe { self.seal_pages(pages, true) };
                worked &= seal != Seal::Open;
                for span in indices.filter(|_| is_at_rest && seal != old).filter_map(|index| view.span(index))
                {
                    span.record().set(Status { seal, ..span.status() });
                }
            },
        );
        worked
    }
}
