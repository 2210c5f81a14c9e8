//! `fork` does not copy shared memory. So the parent copies the slabs first, and the child then
//! points its views at the copies and seals them again.

use super::Keeper;
use super::record::{Facts, Seal, State};
use super::slab::Slab;
use super::stacks::Trace;
use super::view::{Cell, View};
use crate::block::{Block, Kind, Request};
use crate::sys::alias::{self, Shared};
use crate::sys::cpu::Cpu;
use crate::sys::region::Region;
use crate::sys::{module, process};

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

fn copy_of(slab: &Slab) -> Option<Shared> {
    let copy = Shared::map(slab.memory.get().pages().len())?;
    for offset in slab.used_pages() {
        let (from, to) = (slab.page_at(offset), (copy.pages().start + offset) as *mut u8);
        // SAFETY: both slabs have this page. Other threads' writes race as they would with `fork` itself.
        unsafe { to.copy_from_nonoverlapping(from.start as *const u8, from.len()) };
    }
    Some(copy)
}

impl Keeper {
    /// Blocks that other fork handlers make must not miss the snapshot, so they get private pages.
    pub(super) fn can_share(&self) -> bool {
        self.has_aliases && self.forking_process.is_none()
    }

    pub(super) fn before_fork(&mut self) {
        self.slabs().for_each(|slab| slab.snapshot.set(copy_of(slab)));
        self.forking_process = Some(alias::process_id());
    }

    pub(super) fn after_fork(&mut self) {
        if self.forking_process.take().is_some_and(|parent| parent != alias::process_id()) {
            self.leave_parent();
        }
        for snapshot in self.slabs().filter_map(|slab| slab.snapshot.take()) {
            // SAFETY: this is the parent, which has no view of the copy.
            let _ = unsafe { snapshot.pages().unmap() };
        }
    }

    /// For a block that another fork handler frees.
    pub(super) fn wipe_in_snapshot(&self, cell: Cell, block: Block) {
        if let Some(snapshot) = cell.view.slab.get().and_then(|slab| slab.snapshot.get()) {
            let home = cell.home(block, self.page());
            let start = snapshot.pages().start + (home.start() - cell.view.mapping().start);
            // SAFETY: a view and its slab's copy have the same layout.
            self.space.config.cpu.wipe(unsafe { Region::new(start, home.len()) });
        }
    }

    /// In a child. One that was forked without handlers has no snapshot, and copies what is there now.
    #[cold]
    pub(super) fn leave_parent(&mut self) {
        self.witness.reset();
        self.forking_process = None;
        self.random = self.space.random();
        let copied = self.slabs().all(|slab| {
            let Some(copy) = slab.snapshot.take().or_else(|| copy_of(slab)) else { return false };
            // SAFETY: views keep their own hold on the old memory, until they are replaced below.
            let _ = unsafe { slab.memory.replace(copy).pages().unmap() };
            true
        });
        if !(copied && self.views().all(|view| self.remap(view))) {
            process::write_stderr(b"ravelin: out of memory: a forked child cannot get a heap of its own\n");
            process::abort();
        }
    }

    fn remap(&mut self, view: &'static View) -> bool {
        let Some(slab) = view.slab.get() else { return true };
        // SAFETY: the copy has the same contents, and the seals are put back below.
        let mut worked = unsafe { slab.memory.get().alias_at(view.mapping().start) };
        for cell in view.cells().filter(|cell| cell.facts().state == State::Forgiven) {
            // SAFETY: the cell holds no block.
            worked &= unsafe { alias::replace_with_zeroes(cell.pages()) };
        }
        view.sealed_runs(
            |facts| facts.seal,
            |old, pages, indices| {
                // SAFETY: sealed cells hold no block.
                let seal = unsafe { self.seal_pages(pages, 0) };
                worked &= seal != Seal::Open;
                for cell in indices.filter(|_| seal != old).filter_map(|index| view.cell(index)) {
                    cell.record().set(Facts { seal, ..cell.facts() });
                }
            },
        );
        self.recount_mappings(view);
        worked
    }
}
