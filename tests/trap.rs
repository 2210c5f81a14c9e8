//! `profile=trap`, sampling and the fault handler, each case in a process of its own.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_ravelin, release_file, root, run, scratch};

const TRAP: &str = "profile=trap";
/// A small budget brings the first reclaim within a few thousand frees.
const EAGER: &str = "profile=trap,trap_memory=2m";
const NO_MARKERS: &str = "profile=trap,trap_memory=2m,guard_markers=off";
const SIZES: [usize; 8] = [1, 40, 1000, 4072, 4073, 70_000, 300_000, 5 << 20];

const SIGSEGV: i32 = 11;
const HANDLED: Option<i32> = Some(42);
const ADVICE: &str = "to see where the block came from: RAVELIN_OPTIONS=profile=trap";

fn program(name: &str) -> std::path::PathBuf {
    compile(&format!("tests/programs/trap/{name}.c"), &["-w"])
}

fn case(name: &str, case: &str, amount: usize, options: &str) -> Outcome {
    run(on_ravelin(program(name), options).args([case, &amount.to_string()]))
}

#[test]
fn a_use_after_free_faults_at_every_size() {
    for (size, options) in SIZES.into_iter().flat_map(|size| [(size, EAGER), (size, NO_MARKERS)]) {
        for name in ["reading", "other_thread", "after_realloc", "after_reclaims"] {
            case("bugs", name, size, options)
                .assert_report(&format!("read after free: the {size}-byte block"))
                .assert_says(&format!("read at offset {}\n", size - 1));
        }
        case("bugs", "writing", size, options)
            .assert_report("write after free")
            .assert_says("write at offset 0\n");
        case("bugs", "forked_child", size, options)
            .assert_report("read after free")
            .assert_says("the parent's turn\nravelin: write after free");
    }
    for align in [64, 1024, 4096, 1 << 16, 1 << 22] {
        case("bugs", "aligned", align, TRAP).assert_report("read after free");
    }
}

#[test]
#[ignore = "takes half a minute: cargo test --test trap -- --ignored"]
fn a_stale_pointer_still_faults_after_ten_million_allocations() {
    case("bugs", "after_ten_million", 40, TRAP).assert_report("read after free: the 40-byte block");
}

#[test]
fn the_report_names_the_access_the_free_and_the_allocation() {
    let (program, outcome) = (program("bugs"), case("bugs", "reading", 40, TRAP));
    let prefix = format!("{}+", program.display());
    let first_functions: Vec<String> = ["noticed at", "freed at:", "allocated at:"]
        .map(|heading| {
            let (_, stack) = outcome.stderr.split_once(heading).expect(heading);
            let offset =
                stack.split_whitespace().find_map(|word| word.strip_prefix(&prefix)).expect("a frame");
            let names = run(Command::new("addr2line").arg("-fe").arg(&program).arg(offset)).stdout;
            names.lines().next().unwrap_or_default().to_owned()
        })
        .into();
    assert_eq!(first_functions, ["read_last", "drop_block", "make_block"], "{outcome:#?}");
    assert!(!outcome.stderr.contains(ADVICE));
}

#[test]
fn trapped_blocks_keep_the_other_checks() {
    for size in [40, 5000, 300_000] {
        for (name, bug) in [
            ("overflow", "heap overflow"),
            ("underflow", "heap underflow"),
            ("verified", "heap overflow"),
            ("twice", "double free"),
            ("interior", "invalid free"),
            ("wrong_size", "size mismatch"),
            ("wrong_kind", "kind mismatch"),
        ] {
            case("bugs", name, size, "profile=trap,check_kind=on")
                .assert_report(bug)
                .assert_says("allocated at:\n    #0");
        }
    }
    case("correct", "limited", 0, "profile=trap,memory_limit=1m").assert_met_limit("1m");
}

#[test]
fn a_free_slot_is_checked_before_it_is_trapped() {
    case("bugs", "stray", 40, "profile=trap").assert_report("stray write");
}

#[test]
fn a_program_can_go_on_after_a_report() {
    for size in [40, 5000, 300_000] {
        let outcome = case("bugs", "going_on", size, &format!("{EAGER},abort=off"));
        assert!(outcome.status.success(), "{outcome:#?}");
        outcome.assert_says("ravelin: write after free").assert_says("ravelin: heap overflow");
    }
}

#[test]
fn threads_and_forks_keep_their_contents() {
    for options in ["profile=trap,trap_memory=16m", "profile=trap,trap_memory=16m,guard_markers=off"] {
        case("correct", "threads", 20_000, options).assert_clean();
        case("correct", "forks", 20_000, options).assert_clean();
        case("correct", "fork_without_handlers", 0, options).assert_clean();
    }
    case("correct", "threads", 100_000, "trap_sample=20,trap_memory=1m").assert_clean();
}

#[test]
fn a_block_that_a_fork_handler_frees_in_the_parent_stays_in_the_child() {
    let early = compile("tests/programs/trap/early_handlers.c", &["-shared", "-fPIC", "-Wl,-z,initfirst"]);
    let preload = format!("{} {}", release_file("libravelin.so").display(), early.display());
    run(on_ravelin(program("correct"), TRAP).env("LD_PRELOAD", preload).arg("frees_in_fork_handlers"))
        .assert_clean();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_signal_handler_can_fork_or_allocate_at_every_instruction() {
    case("interrupted", "forking", 1, TRAP).assert_clean();
    case("interrupted", "forking", 0, NO_MARKERS).assert_clean();
    assert_one_warning(&case("interrupted", "allocating", 0, TRAP));
    assert_one_warning(&case("interrupted", "tending", 0, TRAP));
}

#[test]
fn addresses_are_reclaimed_after_the_main_thread_has_exited() {
    case("correct", "main_thread_exits", 0, EAGER).assert_clean();
}

#[test]
fn churn_takes_bounded_mappings_and_page_tables() {
    let outcome = case("correct", "bounded", 500_000, EAGER);
    outcome.assert_clean();
    // Without reuse there would be a thousand views, each with a page table.
    assert!(outcome.figure("mappings") < 250 && outcome.figure("tables_kib") < 1000, "{outcome:#?}");
    case("correct", "small_address_space", 0, TRAP).assert_clean();
}

#[track_caller]
fn assert_one_warning(outcome: &Outcome) {
    let messages: Vec<&str> = outcome.stderr.lines().filter(|line| line.starts_with("ravelin:")).collect();
    let is_one = matches!(messages[..], [only] if only.starts_with("ravelin: warning"));
    assert!(outcome.status.success() && is_one, "{outcome:#?}");
}

#[test]
fn a_thread_that_blocks_signals_stops_reclaiming_but_not_the_program() {
    assert_one_warning(&case("correct", "deaf_thread", 0, EAGER));
}

#[test]
fn past_a_budget_the_program_goes_on() {
    for options in ["trap_memory=512k", "trap_mappings=40", "trap_mappings=400,guard_markers=off"] {
        let outcome = case("correct", "many_live", 50_000, &format!("{TRAP},{options}"));
        assert_one_warning(&outcome);
        assert!(outcome.figure("mappings_after") < 600, "{outcome:#?}");
    }
}

#[test]
fn freed_blocks_give_up_their_addresses_before_an_allocation_fails() {
    assert_one_warning(&case("correct", "hoarded_addresses", 0, TRAP));
}

#[test]
fn a_partly_locked_block_is_freed_and_then_faults() {
    for options in [TRAP, "trap_sample=1"] {
        case("bugs", "partly_locked", 4096, options)
            .assert_report("read after free")
            .assert_says("freed\nravelin:");
    }
}

#[test]
fn sampling_finds_a_repeated_dangling_read() {
    case("bugs", "repeated_read", 20_000, "").assert_clean();
    for profile in ["default", "lean", "strict", "typed", "default,portable=on"] {
        case("bugs", "repeated_read", 20_000, &format!("trap_sample=5000,profile={profile}"))
            .assert_report("read after free: the 48-byte block")
            .assert_says("read at offset 8");
    }
}

#[test]
fn sampling_keeps_its_rate_and_its_budget() {
    for (size, rate, options) in
        [(40, 1000, ""), (40, 1000, "portable"), (40_000, 20, ""), (8000, 20, "large_above=4k")]
    {
        let outcome = case("correct", "sample_rate", size, &format!("trap_sample={rate},{options}"));
        assert!((850..1200).contains(&outcome.assert_clean().figure("trapped")), "{outcome:#?}");
    }
    let outcome = case("correct", "many_live", 10_000, "trap_sample=1,trap_memory=1m");
    assert!((9750..10_000).contains(&outcome.assert_clean().figure("misses")), "{outcome:#?}");
}

#[test]
fn other_faults_reach_the_programs_handler() {
    for name in ["null_with_handler", "stack_overflow"] {
        let outcome = case("handlers", name, 40, TRAP);
        assert!(outcome.status.code() == HANDLED && outcome.stderr.is_empty(), "{outcome:#?}");
    }
    for name in ["null_without_handler", "sent_signal", "chaining_back"] {
        let outcome = case("handlers", name, 40, TRAP);
        assert_eq!(outcome.assert_signal(SIGSEGV).stderr, "");
        assert_eq!(outcome.stdout, if name == "chaining_back" { "chaining\n" } else { "" });
    }
    case("handlers", "own_protection", 40, EAGER).assert_clean();
}

#[test]
fn a_handler_that_is_installed_twice_runs_once_for_each_fault() {
    assert_eq!(case("handlers", "installed_twice", 40, TRAP).assert_clean().stdout, "chaining\nchaining\n");
}

#[test]
fn a_later_handler_does_not_hide_a_use_after_free() {
    for name in ["bug_with_handler", "bug_on_alternate_stack"] {
        case("handlers", name, 40, TRAP).assert_report("write after free").assert_says("allocated at:");
    }
}

#[test]
fn a_child_steps_in_front_although_its_parent_was_just_doing_so() {
    let outcome = case("handlers", "bug_in_child_of_a_change", 40, TRAP);
    assert!(outcome.assert_says("ravelin: write after free").status.success(), "{outcome:#?}");
}

#[test]
fn rusts_stack_guard_still_reports() {
    let binary = scratch("trap").join("stack_guard");
    let source = root().join("tests/programs/trap/stack_guard.rs");
    run(Command::new("rustc").arg(source).arg("-o").arg(&binary)).assert_clean();
    run(&mut on_ravelin(binary, TRAP)).assert_says("has overflowed its stack");
}

#[test]
fn faults_are_explained_on_request_under_any_profile() {
    const LARGE: usize = 5 << 20;
    assert_eq!(case("handlers", "use_after_free", LARGE, "").assert_signal(SIGSEGV).stderr, "");
    case("handlers", "use_after_free", LARGE, "explain_faults")
        .assert_signal(SIGSEGV)
        .assert_says("ravelin: write after free")
        .assert_says("write at offset 5\n")
        .assert_says(ADVICE);
    let outcome = case("handlers", "bug_with_handler", LARGE, "explain_faults");
    assert_eq!(outcome.assert_says("ravelin: write after free").status.code(), HANDLED);
    case("bugs", "runaway", LARGE, "explain_faults").assert_signal(SIGSEGV).assert_says("read past its end");
    case("bugs", "runaway", 40, "explain_faults,guard_rate=100")
        .assert_signal(SIGSEGV)
        .assert_says("guard page");
    case("bugs", "runaway", LARGE, TRAP).assert_report("heap over-read");
}
