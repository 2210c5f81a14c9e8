//! The table of C's heap bugs.

use crate::table::*;

const INTERIOR: &str = "invalid free: 0x* points at offset {number} of {block}, not at its start";
const FOREIGN: &str = "invalid free: {address} is not a live block of this heap";
const FORGED: &str = "heap overflow: {block} was written past its end\n  first changed byte: offset *";
const ZEROED: &str =
    "write after free: {block} was written after it was freed\n  first changed byte: offset *";

const SLOTS: &[Shape] = &[NARROW, WIDE, PAGES, SHARED, ALIGNED];
const NOT_LEAN: &[&str] = &["profile=default", "profile=strict", "portable"];

const fn by_canary(case: &'static str, message: &'static str) -> Bug {
    Bug { missed_with: Some("canary=off"), ..bug(case, message) }
}

const fn after_free(case: &'static str) -> Bug {
    Bug { missed_with: Some("wipe=off"), touches_freed: true, ..bug(case, WRITE_AFTER_FREE) }
}

/// Without the patrol.
const fn at_reuse(case: &'static str) -> Bug {
    Bug { options: "neighbours=0", ..after_free(case) }
}

const fn foreign(case: &'static str) -> Bug {
    Bug { shapes: &[NARROW], ..bug(case, FOREIGN) }
}

bugs! {
    overflow_by_one_byte: by_canary("overflow", OVERFLOW);
    overflow_by_a_terminator: by_canary("overflow_nul", OVERFLOW);
    overflow_into_the_canarys_middle: Bug { number: 4, ..by_canary("overflow", OVERFLOW) };
    overflow_into_the_canarys_end: Bug { number: 7, ..by_canary("overflow", OVERFLOW) };
    overflow_then_realloc_in_place: by_canary("overflow_then_resize", OVERFLOW);
    overflow_then_realloc_that_moves: by_canary("overflow_then_move", OVERFLOW);
    overflow_of_a_shrunk_block: by_canary("overflow_after_shrinking", OVERFLOW);
    overflow_found_by_verify: by_canary("overflow_then_verify", OVERFLOW);
    overflow_found_at_exit: Bug {
        options: "verify_at_exit",
        missed_with: Some("verify_at_exit=off"),
        ..bug("overflow_then_exit", OVERFLOW)
    };
    a_canary_copied_from_another_block: by_canary("canary_copied", FORGED);
    a_canary_from_the_slots_last_use: Bug { shapes: &[NARROW, WIDE, PAGES, ALIGNED], ..by_canary("canary_replayed", FORGED) };
    a_canary_from_before_realloc: Bug {
        shapes: &[NARROW, WIDE, SHARED, LARGE],
        ..by_canary("canary_replayed_after_resizing", FORGED)
    };
    underflow_by_one_byte: by_canary("underflow", UNDERFLOW);
    write_past_the_canary: Bug {
        shapes: &[NARROW, WIDE, PAGES, SHARED, LARGE, WIDE_ALIGNED],
        ..by_canary("padding_after", OVERFLOW)
    };
    write_far_before_the_block: Bug {
        shapes: &[NARROW, WIDE, PAGES, WIDE_ALIGNED],
        profiles: NOT_LEAN,
        ..by_canary("padding_before", UNDERFLOW)
    };

    freed_first_byte_at_reuse: Bug { profiles: NOT_LEAN, ..at_reuse("write_first") };
    freed_last_byte_at_reuse: Bug { profiles: NOT_LEAN, ..at_reuse("write_last") };
    freed_byte_at_reuse_in_lean: Bug {
        shapes: &[NARROW, WIDE, ALIGNED],
        profiles: &["profile=lean"],
        ..at_reuse("write_last")
    };
    freed_block_overwritten: at_reuse("write_all");
    freed_block_zeroed: Bug {
        message: ZEROED,
        shapes: &[PAGES, SHARED],
        missed_with: Some("free_canary_from=2m"),
        ..at_reuse("write_zeroes")
    };
    small_freed_block_zeroed_in_strict: Bug {
        message: ZEROED,
        profiles: &["profile=strict"],
        missed_with: Some("free_canary_from=4k"),
        ..at_reuse("write_zeroes")
    };
    freed_byte_in_the_bag: Bug {
        number: 60_000,
        shapes: &[NARROW],
        missed_with: Some("neighbours=0"),
        ..after_free("write_in_bag")
    };
    freed_byte_of_a_wide_slot_in_the_bag: Bug {
        number: 400_000,
        shapes: &[WIDE, PAGES],
        missed_with: None,
        ..after_free("write_in_bag")
    };
    freed_byte_before_a_purge: Bug { shapes: SLOTS, ..at_reuse("write_then_trim") };
    // The free canary has a random place, and covers the byte in half of the runs.
    freed_byte_beside_a_small_slots_canary_before_a_purge: Bug {
        shapes: &[NARROW; 8],
        profiles: &["profile=strict"],
        ..at_reuse("write_then_trim")
    };
    freed_byte_after_a_purge: Bug { shapes: SLOTS, ..after_free("write_after_trim") };
    freed_byte_found_by_verify: after_free("write_then_verify");
    freed_byte_found_at_exit: Bug { options: "verify_at_exit", ..after_free("write_then_exit") };
    write_through_the_pointer_from_before_realloc: after_free("write_after_move");

    double_free: bug("double_free", DOUBLE_FREE);
    double_free_after_another_block: bug("double_free_later", DOUBLE_FREE);
    double_free_on_another_thread: bug("double_free_elsewhere", DOUBLE_FREE);
    realloc_of_a_freed_block: bug("resize_freed", DOUBLE_FREE);
    free_of_the_pointer_from_before_realloc: bug("free_after_move", DOUBLE_FREE);
    free_inside_a_block: Bug { number: 16, ..bug("free_inside", INTERIOR) };
    free_of_an_unaligned_pointer: Bug { number: 1, ..bug("free_inside", INTERIOR) };
    free_inside_a_freed_block: bug("free_inside_freed", FOREIGN);
    free_of_the_stack: foreign("free_stack");
    free_of_a_static: foreign("free_static");
    free_of_an_unreadable_page: foreign("free_unreadable");
    free_of_no_address_at_all: foreign("free_wild");
    free_with_the_wrong_size: Bug { missed_with: Some("check_size=off"), ..bug("free_wrong_size", WRONG_SIZE) };
    free_with_the_wrong_alignment: Bug {
        missed_with: Some("check_size=off"),
        ..bug("free_wrong_alignment", WRONG_ALIGNMENT)
    };
}

/// The numbers are those of docs/threat-model.md.
#[test]
fn the_patrol_finds_a_write_within_the_stated_allocations() {
    let patrol = Bug { missed_with: Some("neighbours=0"), ..after_free("write_then_allocate") };
    type Bounds = &'static [(&'static [Shape], usize)];
    let bounds: [(&[&str], Bounds); 3] = [
        (&["profile=default", "portable"], &[(&[NARROW, WIDE, PAGES], 100), (&[SHARED], 1000)]),
        (&["profile=lean"], &[(&[NARROW, WIDE, PAGES], 100)]),
        (&["profile=strict"], &[(&[NARROW], 300), (&[WIDE], 1700), (&[PAGES], 5500)]),
    ];
    for (profiles, rows) in bounds {
        rows.iter().for_each(|&(shapes, number)| Bug { profiles, shapes, number, ..patrol }.check());
    }
}

/// The slot leaves the queue on the way, so the patrol may need a second lap. No call here needs the slow path.
#[test]
fn the_fast_path_reports_what_its_patrol_finds_at_once() {
    let profiles = &["seed=1", "seed=2", "seed=3", "seed=4", "seed=5", "seed=6"];
    Bug { number: 200, shapes: &[NARROW], profiles, ..after_free("write_then_churn") }.check();
}

#[test]
fn freed_memory_reads_as_zero_or_faults() {
    let read = bug("read_freed", "");
    read.run(WIDE, "warm", "").assert_clean();
    read.run(LARGE, "warm", "").assert_signal(SIGSEGV);
}

#[test]
fn a_program_that_goes_on_never_meets_a_damaged_slot_again() {
    for profile in PROFILES {
        for shape in SLOTS.iter().copied().filter(|&shape| !is_large(shape, profile)) {
            let outcome = bug("go_on", "").run(shape, "warm", &format!("{profile},abort=off,scan_limit=2m"));
            assert_message(&outcome, OVERFLOW);
            assert!(outcome.status.success() && count_reports(&outcome) == 2, "{outcome:#?}");
        }
    }
}
