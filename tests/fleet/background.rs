//! Bugs in blocks that are never freed: the patrol, and the thread of `background=on`.

use ravelin_test_support::{Outcome, compile, on_ravelin, release_file, run};

fn kept(options: &str, arguments: &[&str]) -> Outcome {
    let library = release_file("libravelin.so");
    let program = compile("tests/programs/fleet/kept.c", &["-w", library.to_str().unwrap()]);
    run(on_ravelin(program, options).args(arguments))
}

#[test]
fn the_patrol_finds_an_overflow_in_a_class_that_is_no_longer_used() {
    for (options, size) in [("", "100"), ("", "5000"), ("profile=strict", "100"), ("profile=typed", "100")] {
        let outcome = kept(options, &["allocates_other_sizes", size]);
        outcome.assert_report(&format!("heap overflow: the {size}-byte")).assert_says("noticed in malloc()");
    }
    kept("neighbours=0", &["allocates_other_sizes"]).assert_clean();
}

#[test]
fn the_patrol_and_the_thread_know_a_bug_by_one_fingerprint() {
    let fingerprint = |options: &str, case| {
        crate::json_lines(&kept(&format!("log_format=json,{options}"), &[case]).stderr)[0]["fingerprint"]
            .to_string()
    };
    assert_eq!(fingerprint("", "allocates_other_sizes"), fingerprint("background", "sleeps"));
}

#[test]
fn the_thread_finds_an_overflow_in_a_process_that_sleeps() {
    for size in ["100", "3000000"] {
        let outcome = kept("background=on", &["sleeps", size]);
        outcome.assert_report(&format!("heap overflow: the {size}-byte")).assert_says("the background check");
    }
}

#[test]
fn a_rust_program_has_the_thread_too() {
    let outcome = crate::isolation::isolated("background=on", || {
        let block = std::hint::black_box(Box::into_raw(Box::new([0u8; 10]))).cast::<u8>();
        // SAFETY: none; the process exists to commit this bug.
        unsafe { block.add(10).write_volatile(!block.add(10).read_volatile()) };
        std::thread::sleep(std::time::Duration::from_secs(240));
    });
    outcome.assert_report("heap overflow: the 10-byte block").assert_says("the background check");
}

#[test]
fn a_forked_child_has_the_thread_too() {
    let outcome = kept("background=on", &["child_sleeps"]);
    assert!(outcome.assert_says("noticed in the background check").status.success());
}

#[test]
fn a_child_of_a_bare_fork_does_not_wait_for_the_thread() {
    kept("background=on", &["child_without_handlers_exits"]).assert_clean();
}

#[test]
fn there_is_one_thread_and_only_on_request() {
    assert_eq!(kept("", &["threads"]).assert_clean().stdout, "1\n");
    assert_eq!(kept("background=on", &["threads"]).assert_clean().stdout, "2\n");
    assert_eq!(kept("background=on,enabled=off", &["threads"]).assert_clean().stdout, "1\n");
}

#[test]
fn the_thread_takes_no_signal() {
    kept("background=on", &["blocks_signals"]).assert_clean();
}

#[test]
fn the_thread_keeps_no_process_alive() {
    assert_eq!(kept("background=on", &["main_thread_exits"]).assert_clean().stdout, "done\n");
}

#[test]
fn the_thread_gives_idle_memory_back() {
    kept("background=on", &["rests_after_a_peak"]).assert_clean();
}

#[test]
fn busy_threads_get_no_false_report() {
    kept("background=on", &["busy_and_correct"]).assert_clean();
}
