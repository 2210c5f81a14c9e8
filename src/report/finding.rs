//! All that one report says, whatever its format.

use core::ops::Range;

use super::{Neighbour, NextStep, Violation};
use crate::sys::arch::frame::Frame;
use crate::sys::os::module;
use crate::unwind::{self, Trace};

/// How a bug came to light.
#[derive(Clone, Copy)]
pub(crate) enum Noticed<'a> {
    /// In this call of the program's.
    In(&'a str),
    /// In this check of the whole heap, whose stack says nothing about the bug.
    InHeapCheck(&'a str),
    AtTheAccess,
}

impl Noticed<'_> {
    pub(crate) fn operation(&self) -> &str {
        match self {
            Self::In(operation) | Self::InHeapCheck(operation) => operation,
            Self::AtTheAccess => "the access",
        }
    }
}

/// Addresses of instructions, innermost first, without the frames of Ravelin's own library.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stack(Trace);

impl Stack {
    /// Leaves out the function that calls this one, and its caller. Hold no lock of the heap, since walking
    /// the stack may take the loader's.
    #[inline(always)]
    pub(crate) fn of_caller() -> Self {
        let (mut stack, library, mut is_first, mut depth) = (Self::default(), own_library(), true, 0);
        unwind::walk(Frame::here(), |return_address| {
            let is_own = core::mem::take(&mut is_first) || depth == 0 && library.contains(&return_address);
            if !is_own && let Some(place) = stack.0.0.get_mut(depth) {
                *place = return_address - 1;
                depth += 1;
            }
            depth < Trace::DEPTH
        });
        stack
    }

    /// Starts at the instruction that faulted.
    pub(crate) fn of_fault(frame: Frame) -> Self {
        Self::of(&mut [frame.pc].into_iter().chain(Trace::above(frame).frames().map(|address| address - 1)))
    }

    pub(crate) fn of_trace(trace: &Trace) -> Self {
        let library = own_library();
        Self::of(
            &mut trace.frames().skip_while(|address| library.contains(address)).map(|address| address - 1),
        )
    }

    #[inline(never)]
    fn of(addresses: &mut dyn Iterator<Item = usize>) -> Self {
        Self(Trace(core::array::from_fn(|_| addresses.next().unwrap_or(0))))
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = usize> {
        self.0.frames()
    }
}

pub(crate) struct Finding<'a> {
    pub(crate) violation: &'a Violation,
    pub(crate) neighbour: Option<Neighbour>,
    pub(crate) noticed: Noticed<'a>,
    pub(crate) stack: &'a Stack,
    /// Only a trapped or guarded block has these.
    pub(crate) freed_at: Option<Stack>,
    pub(crate) allocated_at: Option<Stack>,
    pub(crate) next_step: Option<NextStep>,
    /// Under `fuzz`: what a replay needs.
    pub(crate) seed: Option<u64>,
    pub(crate) fingerprint: u64,
    /// How often this process has met the fingerprint.
    pub(crate) count: u64,
}

impl Finding<'_> {
    /// Whether the stack is that of code which only came upon the bug.
    pub(super) fn is_bystander(&self) -> bool {
        matches!(self.noticed, Noticed::InHeapCheck(_)) || self.violation.is_found_afterwards()
    }

    /// The stacks of the block's history, each with the event that it belongs to.
    pub(super) fn history(&self) -> impl Iterator<Item = (&str, &Stack)> {
        let events = [("freed", &self.freed_at), ("allocated", &self.allocated_at)];
        events.into_iter().filter_map(|(event, stack)| Some((event, stack.as_ref()?)))
    }
}

/// The addresses of the file that holds this code, if it is one of Ravelin's own libraries.
///
/// In any other file, nothing tells the allocator's code from the program's.
pub(crate) fn own_library() -> Range<usize> {
    let own = module::containing(own_library as *const () as usize);
    own.filter(|module| file_name(module.path()).starts_with(b"libravelin"))
        .map_or(0..0, |module| module.range())
}

pub(super) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}
