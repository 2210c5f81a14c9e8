//! Life under limits, and when system calls fail.

use std::process::Command;

use ravelin_test_support::{Lack, compile, on_ravelin, release_file, root, run, skip};

fn holds(case: &str, option_sets: &[&str]) {
    for options in option_sets {
        run(on_ravelin(compile("tests/programs/compat/limits.c", &[]), options).arg(case)).assert_clean();
    }
}

const BOTH_KINDS_OF_GUARD: &[&str] = &["", "guard_markers=off"];
const PRODUCTION_PROFILES: &[&str] = &["", "profile=lean", "profile=strict", "profile=typed"];

#[test]
fn freed_address_space_serves_other_sizes() {
    holds("each_size_gets_the_address_space_in_turn", &["", "profile=lean,guard_markers=off"]);
}

#[test]
fn the_address_space_limit_can_be_low_from_the_start_or_later() {
    holds("starts_in_little_address_space", BOTH_KINDS_OF_GUARD);
    holds("the_limit_can_fall_below_what_is_mapped", &[""]);
}

#[test]
fn a_program_runs_in_256_mib_of_address_space() {
    holds("starts_in_256_mib", PRODUCTION_PROFILES);
}

#[test]
fn addresses_are_given_up_only_at_a_real_limit_and_are_counted() {
    holds("a_refused_size_costs_no_defence", PRODUCTION_PROFILES);
    holds("a_real_limit_costs_only_what_is_needed", PRODUCTION_PROFILES);
}

#[test]
fn room_to_grow_and_the_quarantine_do_not_count_as_data() {
    holds("only_blocks_count_as_data", &["", "profile=lean", "profile=strict"]);
}

#[test]
fn a_page_that_is_checked_and_then_written_faults_once() {
    holds("checked_pages_fault_once", &["", "profile=lean"]);
}

#[test]
fn a_debugger_can_read_each_writable_mapping_to_its_end() {
    holds("writable_mappings_can_be_read_to_their_end", PRODUCTION_PROFILES);
}

#[test]
fn guards_give_way_before_mappings_run_out() {
    holds("many_blocks_take_few_mappings", &["guard_mappings=1000", "guard_mappings=1000,guard_markers=off"]);
}

#[test]
fn the_heap_survives_a_program_that_uses_up_the_mappings() {
    let most: usize = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
    if most > 1 << 20 {
        return skip(Lack::MappingLimit, "vm.max_map_count is out of reach");
    }
    holds("survives_the_limit_on_mappings", BOTH_KINDS_OF_GUARD);
}

#[test]
fn memory_can_be_locked() {
    holds("works_with_locked_memory", BOTH_KINDS_OF_GUARD);
    holds("works_with_locked_blocks", BOTH_KINDS_OF_GUARD);
}

/// Whether a child may lock so many bytes.
fn may_lock(bytes: u64) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls write nothing but `limit`.
    unsafe {
        libc::geteuid() == 0
            || libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) == 0 && limit.rlim_cur >= bytes
    }
}

#[test]
fn blocks_take_no_fault_after_mlockall() {
    if !may_lock(1 << 30) {
        return skip(Lack::Root, "locking that much memory takes root");
    }
    holds("locked_blocks_take_no_fault", PRODUCTION_PROFILES);
}

#[test]
fn a_small_program_can_lock_itself_within_the_usual_limit() {
    if !may_lock(8 << 20) {
        return skip(Lack::Root, "the limit on locked memory is below 8 MiB");
    }
    holds("locks_itself_within_8_mib", &["profile=lean"]);
    holds("locks_itself_with_many_sizes", &["profile=lean"]);
}

#[test]
fn filters_can_kill_on_getrandom_and_refuse_all_but_mmap() {
    holds("never_asks_for_entropy_again", &[""]);
    holds("needs_only_mmap", BOTH_KINDS_OF_GUARD);
}

#[test]
fn memory_goes_back_after_a_peak_and_on_trim() {
    holds("memory_goes_back", &[""]);
    holds("kept_memory_fades", &[""]);
}

#[test]
fn memory_goes_back_from_between_live_blocks() {
    holds("memory_goes_back_in_any_order", &["profile=lean", "retain=8m"]);
    holds("trim_finds_short_gaps", &["profile=lean", "retain=8m"]);
}

fn fail_every_call(options: &str) {
    let mut supervisor = Command::new(compile("tests/programs/compat/faults.c", &[]));
    let outcome = run(supervisor.arg(release_file("libravelin.so")).env("RAVELIN_OPTIONS", options));
    // A configuration file that cannot be opened gets a warning.
    let is_expected = |line: &str| !line.contains("ravelin:") || line.contains("ravelin.conf");
    assert!(outcome.status.success() && outcome.stderr.lines().all(is_expected), "{outcome:#?}");
    let seen: Vec<i64> = outcome.stdout.lines().map(|line| line.parse().unwrap()).collect();
    let usual = [libc::SYS_mmap, libc::SYS_munmap, libc::SYS_mprotect, libc::SYS_madvise];
    assert!(usual.iter().all(|call| seen.contains(call)), "{seen:?}");
    let at_start_up = [libc::SYS_getrandom, libc::SYS_fstat, libc::SYS_openat];
    assert!(seen.iter().all(|call| usual.contains(call) || at_start_up.contains(call)), "{seen:?}");
}

#[test]
fn any_system_call_can_fail() {
    fail_every_call("quarantine=12m");
}

#[test]
fn any_system_call_can_fail_without_guard_markers() {
    fail_every_call("quarantine=12m,guard_markers=off,guard_rate=50,seed=1");
}

#[test]
fn the_manual_lists_every_system_call() {
    let manual = std::fs::read_to_string(root().join("docs/compatibility.md")).unwrap();
    let found = run(Command::new("grep")
        .args(["-rohP", r"(?<!== Some\()libc::SYS_\K\w+", "src", "capi"])
        .current_dir(root()));
    for call in found.assert_clean().stdout.lines() {
        assert!(manual.contains(&format!("`{call}`")), "docs/compatibility.md does not list `{call}`");
    }
}
