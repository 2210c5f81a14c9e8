//! Joins the modes to the entrances. `heap/modes.rs` joins them to the heap, and no other file of the core names one.
//!
//! A call comes here if its thread has no cache yet, or a mode or the option `buckets` needs to see it. It then
//! takes the same ladder, with the heap profile wrapped around it.

use core::ffi::c_void;
use core::fmt::Write;

use super::{heap, ladder, local, slow, started, status};
use crate::block::{Claim, Context, Kind, Request, Resize};
use crate::heap::Heap;
use crate::mode::profile;
#[cfg(not(ravelin_without = "sweep"))]
use crate::mode::sweep::SettingAside;
#[cfg(not(ravelin_without = "typed"))]
use crate::mode::typed::OwnBins;
use crate::options::Profile;
use crate::report::Stderr;
use crate::sys::arch::frame::Frame;
use crate::sys::lock::Fork;
use crate::unwind;

pub(crate) use profile::write_profile;
pub use profile::write_profile_file;

/// The return addresses that make a call site. The first may be Ravelin's own, and in Rust the next is `alloc`'s.
const C_SITE_DEPTH: usize = 2;
const RUST_SITE_DEPTH: usize = 3;

const NO_TABLES: &str = "cannot be told apart without unwind tables: build with `-Cforce-unwind-tables`, \
                         and link a static program with `-Wl,--eh-frame-hdr`";

#[inline(never)]
pub(super) fn allocate(request: Request, context: Context) -> *mut u8 {
    // The first block needs a context too, so the heap starts here.
    let Some(heap) = heap() else { return slow::allocate(request, context) };
    let frame = Frame::here();
    let block = place(heap, frame, request, context);
    if let Some(samples) = profile::samples() {
        samples.offer(block as usize, request.size, frame);
    }
    block
}

/// Allocates for the call site above `frame`.
#[inline(always)]
fn place(heap: &Heap, frame: Frame, mut request: Request, context: Context) -> *mut u8 {
    let (way, settings) = (heap.modes.quick_way().zip(local::cache()), &heap.config.settings);
    #[cfg(not(ravelin_without = "typed"))]
    if heap.modes.typed.is_some() {
        let of_stack = || Context::of_stack(unwind::fingerprint(frame, settings.context_depth));
        let context = if context == Context::UNKNOWN { of_stack() } else { context };
        // SAFETY: the cache is this thread's, and the bins are not used again once the slow way starts.
        return match way.and_then(|(cpu, cache)| Some((cpu, unsafe { OwnBins::of(cache, context) }?))) {
            Some((cpu, bins)) => ladder::allocate_any_form(cpu, bins, request),
            None => slow::allocate(request, context),
        };
    }
    if settings.buckets > 1 {
        let site = if context == Context::UNKNOWN { call_site(frame, request) } else { context.0 };
        request = request.in_bucket(heap.config.bucket_of(site));
    }
    match way {
        Some((cpu, cache)) => ladder::allocate_any_form(cpu, cache, request),
        None => slow::allocate(request, context),
    }
}

#[inline(always)]
fn call_site(frame: Frame, request: Request) -> u64 {
    if request.kind() != Kind::Rust {
        return unwind::fingerprint_without_lock(frame, C_SITE_DEPTH);
    }
    // An attacker chooses the length of a buffer, so only sizes that a struct could have tell sites apart.
    let size = if request.size.is_multiple_of(size_of::<usize>()) { request.size } else { 0 };
    unwind::fingerprint_without_lock(frame, RUST_SITE_DEPTH) ^ size as u64
}

/// # Safety
/// As for [`super::free`].
#[inline(never)]
pub(super) unsafe fn free(address: usize, claim: Claim) {
    // SAFETY: passed on to the caller. The bins are used as in `place`.
    unsafe {
        let Some(heap) = started() else { return slow::free(address, claim) };
        forget_sample(heap, address);
        match heap.modes.quick_way().zip(local::cache()) {
            #[cfg(not(ravelin_without = "typed"))]
            Some((cpu, cache)) if heap.modes.typed.is_some() => match OwnBins::of(cache, Context::UNKNOWN) {
                Some(bins) => ladder::free(cpu, bins, address, claim),
                None => slow::free(address, claim),
            },
            #[cfg(not(ravelin_without = "sweep"))]
            Some((cpu, cache)) if heap.modes.sweep.is_some() => {
                ladder::free(cpu, SettingAside::new(cache), address, claim)
            }
            Some((cpu, cache)) => ladder::free(cpu, cache, address, claim),
            None => slow::free(address, claim),
        }
    }
}

/// For the heap profile, a block that is resized where it is counts as a new one.
#[inline(never)]
pub(super) fn try_resize(address: usize, claim: Claim, request: Request) -> Option<Resize> {
    let Some(heap) = started() else { return slow::try_resize(address, claim, request) };
    forget_sample(heap, address);
    let outcome = match heap.modes.quick_way() {
        Some(cpu) => ladder::try_resize(cpu, (heap.config, heap.space.map), address, claim, request),
        None => slow::try_resize(address, claim, request),
    };
    if let Some(samples) = profile::samples().filter(|_| outcome == Some(Resize::Done)) {
        samples.offer(address, request.size, Frame::here());
    }
    outcome
}

#[inline(always)]
fn forget_sample(heap: &Heap, address: usize) {
    if let Some(samples) = profile::samples().filter(|samples| samples.may_hold(address)) {
        samples.forget(address, || heap.look_up(address));
    }
}

/// The core needs no work when a thread exits.
pub(super) extern "C" fn thread_exits(_value: *mut c_void) {
    #[cfg(not(ravelin_without = "typed"))]
    if let Some(typed) = started().and_then(|heap| heap.modes.typed) {
        typed.this_thread_exits(_value);
    }
}

/// Call this before any thread can use the heap.
pub(super) fn start(heap: &Heap) {
    let settings = &heap.config.settings;
    if (settings.buckets > 1 || settings.profile == Profile::Typed) && unwind::lacks_own_tables() {
        let _ = writeln!(Stderr::new(), "ravelin: warning: call sites {NO_TABLES}");
        status::note_fallback("sites", format_args!("{NO_TABLES}"));
    }
    profile::start(heap.space);
    if let Some(samples) = profile::samples() {
        status::note_fact("samples", &samples.layout());
    }
}

/// These locks come before any of the heap's.
pub(super) fn hold_locks(fork: Fork) {
    profile::hold_lock(fork);
}

pub(super) fn finish() {
    profile::write_at_exit();
}
