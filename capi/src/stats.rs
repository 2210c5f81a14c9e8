//! `ravelin_get_stats`.

use core::ffi::c_int;
use core::mem::offset_of;

/// `struct ravelin_class_stats`, which never grows.
#[repr(C)]
struct ClassStats {
    slot_size: usize,
    live_blocks: usize,
    live_bytes: usize,
}

/// `struct ravelin_stats`. New fields go at its end.
#[repr(C)]
struct Stats {
    size: usize,
    classes: *mut ClassStats,
    class_capacity: usize,
    class_count: usize,
    live_blocks: usize,
    live_bytes: usize,
    large_blocks: usize,
    large_bytes: usize,
    held_bytes: usize,
    peak_bytes: usize,
    resident_bytes: usize,
    mapped_bytes: usize,
    guards_placed: usize,
    guards_skipped: usize,
    guard_markers: usize,
    violations: usize,
    trapped_blocks: usize,
    trap_misses: usize,
    trap_reclaims: usize,
    typed_pools: usize,
    typed_full_pools: usize,
    typed_merged_blocks: usize,
    given_up_bytes: usize,
    guarded_blocks: usize,
    guard_misses: usize,
    sweeps: usize,
    inexact_sweeps: usize,
    longest_pause_us: usize,
    quarantined_bytes: usize,
    referenced_bytes: usize,
}

/// The fields that the caller sets.
const INPUT: usize = offset_of!(Stats, class_count);

#[unsafe(no_mangle)]
unsafe extern "C" fn ravelin_get_stats(out: *mut Stats) -> c_int {
    debug_assert!(out.is_aligned());
    // SAFETY: the caller's struct is null, or starts with its size.
    let size = if out.is_null() { 0 } else { unsafe { (*out).size }.min(size_of::<Stats>()) };
    if size < INPUT {
        return libc::EINVAL;
    }
    // SAFETY: the struct is long enough for these.
    let (classes, class_capacity) = unsafe { ((*out).classes, (*out).class_capacity) };
    let stats = ravelin::stats();
    let room = if classes.is_null() { 0 } else { class_capacity };
    for (index, class) in stats.classes().iter().take(room).enumerate() {
        let ravelin::ClassStats { slot_size, live_blocks, live_bytes, .. } = *class;
        // SAFETY: the caller's array has this much room.
        unsafe { classes.add(index).write(ClassStats { slot_size, live_blocks, live_bytes }) };
    }
    let whole = Stats {
        size,
        classes,
        class_capacity,
        class_count: stats.classes().len(),
        live_blocks: stats.live_blocks,
        live_bytes: stats.live_bytes,
        large_blocks: stats.large_blocks,
        large_bytes: stats.large_bytes,
        held_bytes: stats.held_bytes,
        peak_bytes: stats.peak_bytes,
        resident_bytes: stats.resident_bytes,
        mapped_bytes: stats.mapped_bytes,
        guards_placed: stats.guards_placed,
        guards_skipped: stats.guards_skipped,
        guard_markers: stats.guard_markers.into(),
        violations: stats.violations,
        trapped_blocks: stats.trapped_blocks,
        trap_misses: stats.trap_misses,
        trap_reclaims: stats.trap_reclaims,
        typed_pools: stats.typed_pools,
        typed_full_pools: stats.typed_full_pools,
        typed_merged_blocks: stats.typed_merged_blocks,
        given_up_bytes: stats.given_up_bytes,
        guarded_blocks: stats.guarded_blocks,
        guard_misses: stats.guard_misses,
        sweeps: stats.sweeps,
        inexact_sweeps: stats.inexact_sweeps,
        longest_pause_us: stats.longest_pause_us,
        quarantined_bytes: stats.quarantined_bytes,
        referenced_bytes: stats.referenced_bytes,
    };
    // SAFETY: both structs have `size` bytes.
    unsafe { out.cast::<u8>().copy_from_nonoverlapping((&raw const whole).cast(), size) };
    0
}
