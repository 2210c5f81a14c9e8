//! The search for pointers, under each profile that uses it.
#![cfg(target_os = "linux")]

use ravelin_test_support::{Outcome, compile, on_ravelin, run};

/// A small budget brings a reclaim every few thousand frees.
const PROFILES: [&str; 2] = ["profile=sweep", "profile=trap,trap_memory=2m"];

fn case(name: &str, case: &str, amount: usize, options: &str) -> Outcome {
    let program = compile(&format!("tests/programs/scan/{name}.c"), &["-w"]);
    run(on_ravelin(program, options).args([case, &amount.to_string()]))
}

fn passes(name: &str, cases: &[&str]) {
    for options in PROFILES {
        for each in cases {
            case(name, each, 1000, options).assert_clean();
        }
    }
}

#[test]
fn a_pointer_is_found_wherever_it_is_kept() {
    passes("places", &["everywhere", "without_the_scan_of_the_page_map", "on_the_move", "after_fork"]);
}

#[test]
fn a_pointer_is_found_without_the_page_map() {
    passes("places", &["as_another_user", "as_another_user_in_a_service"]);
}

#[test]
fn untouched_reservations_are_not_read() {
    passes(
        "places",
        &["in_a_reservation", "in_a_reservation_of_another_user", "beside_a_reservation_on_an_old_kernel"],
    );
}

#[test]
fn threads_and_mappings_may_come_and_go() {
    passes("stops", &["threads_come_and_go", "mappings_come_and_go", "commands_run", "kernel_workers"]);
}

#[test]
fn the_signals_of_the_program_and_of_libc_keep_working() {
    passes(
        "stops",
        &["users_change", "own_collector", "a_thread_awaits_all_signals", "sleepers_are_cancelled"],
    );
}

#[test]
fn the_background_thread_stops_like_any_other() {
    for options in PROFILES {
        case("stops", "a_thread_awaits_all_signals", 0, &format!("{options},background=on")).assert_clean();
    }
}

#[test]
fn a_late_signal_does_not_end_the_next_program() {
    passes("stops", &["exec_with_a_stop_pending"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_stop_does_not_cut_a_sleep_short() {
    passes("stops", &["waits_go_on"]);
}

#[test]
fn a_process_with_one_thread_gets_no_signal() {
    passes("stops", &["one_thread_gets_no_signal"]);
}
