//! `fork` does not copy shared memory. So the parent copies the backings first, and the child then
//! points its views at the copies and seals them again.

use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::Relaxed;

use super::backing::SharedPages;
use super::record::{Seal, State, Status};
use super::view::{Span, View};
use super::{Trap, Views};
use crate::block::{Block, Kind, Request};
use crate::sys::arch::Cpu;
use crate::sys::lock::{Fork, Lock};
use crate::sys::os::alias::{self, Shared};
use crate::sys::os::signal::Blocked;
use crate::sys::os::{link, module, process};
use crate::sys::region::Region;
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

/// The views under their lock. The lock is released first, and any signals come after that.
pub(super) struct Locked<'a> {
    pub(super) views: lock_api::MutexGuard<'a, Lock, Views>,
    pub(super) _signals: Option<Blocked>,
}

impl Deref for Locked<'_> {
    type Target = Views;

    fn deref(&self) -> &Views {
        &self.views
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Views {
        &mut self.views
    }
}

impl Trap {
    /// A process with one thread may fork from a signal handler, and shared memory can be copied only at rest.
    pub(super) fn defer_signals(&self) -> Option<Blocked> {
        (self.has_aliases && link::is_single_threaded()).then(Blocked::asynchronous)
    }

    pub(super) fn before_fork(&self, fork: Fork) {
        // The interrupted call holds the lock. The child notices the `fork` at its next call.
        if fork == Fork::BeforeAlone && self.views.is_locked() {
            return;
        }
        let signals = self.defer_signals();
        fork.hold(&self.views);
        let mut views = self.lock();
        views.before_fork();
        views.signals_during_fork = signals;
        self.is_forking.store(true, Relaxed);
    }

    pub(super) fn after_fork(&self) {
        if self.is_forking.swap(false, Relaxed) {
            let signals = self.lock().after_fork();
            Fork::After.hold(&self.views);
            drop(signals);
        }
    }
}

impl Views {
    /// Blocks that other fork handlers make must not miss the snapshot, so they get private pages.
    pub(super) fn can_share(&self) -> bool {
        self.has_aliases && self.forking_process.is_none()
    }

    fn before_fork(&mut self) {
        for backing in self.backings() {
            backing.snapshot.set(copy_of(backing));
        }
        self.forking_process = Some(process::id());
    }

    fn after_fork(&mut self) -> Option<Blocked> {
        if self.forking_process.take().is_some_and(|parent| parent != process::id()) {
            self.leave_parent();
        }
        for snapshot in self.backings().filter_map(|backing| backing.snapshot.take()) {
            // SAFETY: this is the parent, which has no view of the copy.
            let _ = unsafe { snapshot.pages().unmap() };
        }
        self.signals_during_fork.take()
    }

    /// For a block that another fork handler frees.
    pub(super) fn wipe_in_snapshot(&self, span: Span, block: Block) {
        if let Some(snapshot) = span.view.backing.get().and_then(|backing| backing.snapshot.get()) {
            let home = span.bytes(block, self.page());
            let start = snapshot.pages().start + (home.start() - span.view.mapping().start);
            // SAFETY: a view and its backing's copy have the same layout.
            self.space.config.cpu.wipe(unsafe { Region::new(start, home.len()) });
        }
    }

    /// In a child. One that was forked without handlers has no snapshot, and copies what is there now.
    #[cold]
    pub(super) fn leave_parent(&mut self) {
        self.fork_detector.reset();
        self.forking_process = None;
        self.random = self.space.random();
        let copied = self.backings().all(|backing| {
            let Some(copy) = backing.snapshot.take().or_else(|| copy_of(backing)) else { return false };
            // SAFETY: views keep their own hold on the old memory, until they are replaced below.
            let _ = unsafe { backing.memory.replace(copy).pages().unmap() };
            true
        });
        if !(copied && self.views().all(|view| self.remap(view))) {
            process::write_stderr(b"ravelin: out of memory: a forked child cannot get a heap of its own\n");
            process::abort();
        }
    }

    fn remap(&mut self, view: &'static View) -> bool {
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
                let seal = unsafe { self.seal_pages(pages, 0) };
                worked &= seal != Seal::Open;
                for span in indices.filter(|_| seal != old).filter_map(|index| view.span(index)) {
                    span.record().set(Status { seal, ..span.status() });
                }
            },
        );
        self.recount_mappings(view);
        worked
    }
}
