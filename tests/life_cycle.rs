//! From start-up to exit: the loader, `fork`, threads, unloading, privileges and core dumps.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use ravelin_test_support::{Lack, Outcome, compile, on_ravelin, release_file, root, run, skip};

const LIBRARY: &[&str] = &["-shared", "-fPIC"];
const PROCESS: &str = "tests/programs/compat/process.c";

fn process(case: &str, options: &str) -> Command {
    let mut command = on_ravelin(compile(PROCESS, &[]), options);
    command.arg(case);
    command
}

fn forks(case: &str) {
    forks_with(case, "");
}

fn forks_with(case: &str, options: &str) {
    let library = compile("tests/programs/compat/forks_library.c", LIBRARY).display().to_string();
    run(on_ravelin(compile("tests/programs/compat/forks.c", &[&library]), options).arg(case)).assert_clean();
}

fn threads(case: &str, options: &str) -> Outcome {
    run(on_ravelin(compile("tests/programs/compat/threads.c", &[]), options).arg(case))
}

fn readelf(flag: &str, file: PathBuf) -> String {
    run(Command::new("readelf").args(["-W", flag]).arg(file)).assert_clean().stdout.clone()
}

/// The program ran on Ravelin, which read the environment.
fn assert_starts(command: &mut Command) {
    let outcome = run(command.env("RAVELIN_OPTIONS", "help,delay=7"));
    assert!(outcome.assert_says("delay=7").status.success(), "{outcome:#?}");
}

#[test]
fn start_up_allocates_nothing() {
    run(&mut process("start_up_allocates_nothing", "")).assert_clean();
}

#[test]
fn start_up_reads_the_options_that_a_program_compiles_in() {
    let program = compile(PROCESS, &["-DOPTIONS=\"delay=9\"", "-Wl,--export-dynamic-symbol=ravelin_options"]);
    run(on_ravelin(program, "help").arg("starts")).assert_says("delay=9");
}

#[test]
fn it_starts_beside_libraries_that_allocate_inside_libc_functions() {
    let (ravelin, wrappers) =
        (release_file("libravelin.so"), compile("tests/programs/compat/wrappers.c", LIBRARY));
    // This one's constructor takes the place of ours, so that the first call comes from `dlsym`.
    let earlier = compile("tests/programs/compat/wrappers.c", &["-shared", "-fPIC", "-Wl,-z,initfirst"]);
    for order in [[&ravelin, &wrappers], [&wrappers, &ravelin], [&ravelin, &earlier]] {
        let preload: OsString = order.map(|path| path.as_os_str()).join(" ".as_ref());
        assert_starts(process("starts", "").env("LD_PRELOAD", preload));
    }
    assert_starts(process("starts", "").env("LD_AUDIT", wrappers));
}

#[test]
fn it_starts_under_fakechroot_and_under_the_loader_as_a_command() {
    let program = compile(PROCESS, &[]);
    let headers = readelf("-l", program.clone());
    let loader = headers.split("interpreter: ").nth(1).and_then(|rest| rest.split(']').next()).unwrap();
    run(on_ravelin("fakechroot", "").arg(&program).arg("starts")).assert_clean();
    assert_starts(
        Command::new(loader).arg("--preload").args([release_file("libravelin.so"), program]).arg("starts"),
    );
}

#[test]
fn the_library_needs_libc_alone_and_little_static_tls() {
    let listing = readelf("-dls", release_file("libravelin.so"));
    let needed = listing.lines().filter(|line| line.contains("(NEEDED)"));
    assert_eq!(
        needed.filter(|line| !line.contains("[libc.so") && !line.contains("[ld-")).count(),
        0,
        "{listing}"
    );
    assert!(!listing.contains("atexit") && !listing.contains("__tls_get_addr"));
    let tls = listing.lines().find(|line| line.trim_start().starts_with("TLS")).unwrap();
    let size = usize::from_str_radix(&tls.split_whitespace().nth(5).unwrap()[2..], 16).unwrap();
    assert!(size <= 64, "{tls}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_libraries_leave_shadow_stacks_on() {
    for library in ["libravelin.so", "libravelin_checked.so", "libravelin_apr.so"] {
        let notes = readelf("-n", release_file(library));
        assert!(notes.contains("SHSTK") && !notes.contains("IBT"), "{notes}");
    }
}

#[test]
fn fork_works_while_threads_allocate() {
    forks("among_threads");
}

#[test]
fn fork_handlers_can_allocate_and_wait_for_threads_that_do() {
    forks("with_handlers_from_before_and_after");
}

#[test]
fn the_heap_is_locked_last_also_if_another_constructor_runs_first() {
    let library = compile("tests/programs/compat/forks_library.c", LIBRARY).display().to_string();
    let archive = release_file("libravelin.a").display().to_string();
    let program = compile("tests/programs/compat/forks.c", &[&library, &archive]);
    run(Command::new(program).arg("with_handlers_from_before_and_after")).assert_clean();
}

#[test]
fn fork_does_not_deadlock_with_stdio() {
    forks("among_streams");
    forks("streams_work_after_a_fork_without_threads");
}

#[test]
fn one_thread_can_fork_from_a_signal_handler() {
    let program = compile("tests/programs/compat/handler_forks.c", &[]);
    let profiles = [
        "default",
        "lean",
        "strict",
        "typed",
        "trap",
        "fuzz",
        "default,trap_sample=3",
        "default,guard_sample=3",
    ];
    for profile in profiles {
        run(on_ravelin(&program, &format!("profile={profile}")).arg("forks_in_a_handler")).assert_clean();
    }
}

#[test]
fn children_draw_other_addresses() {
    forks("children_draw_other_addresses");
}

#[test]
fn children_do_not_inherit_the_next_slot() {
    for options in ["", "profile=strict", "profile=typed"] {
        forks_with("children_do_not_inherit_the_next_slot", options);
    }
}

#[test]
fn threads_leave_nothing_behind() {
    threads("allocate_after_their_destructors", "quarantine=0").assert_clean();
    threads("exit_by_the_ten_thousand", "").assert_clean();
}

#[test]
fn threads_that_first_allocate_in_their_last_destructor_leave_nothing_behind() {
    for options in ["", "profile=typed"] {
        threads("allocate_first_in_their_last_destructor", options).assert_clean();
    }
}

#[test]
fn idle_threads_hold_little() {
    threads("idle_by_the_thousand", "").assert_clean();
}

#[test]
fn a_producer_and_a_consumer_do_not_grow_the_heap() {
    threads("produce_and_consume", "").assert_clean();
}

#[test]
fn the_smallest_stack_is_enough() {
    for options in ["", "portable", "profile=strict", "profile=typed", "profile=trap"] {
        threads("run_on_the_smallest_stack", options).assert_clean();
        threads("report_on_the_smallest_stack", options).assert_report("double free").assert_says("#1 ");
    }
}

#[test]
fn a_rust_library_can_be_loaded_and_unloaded() {
    let (host, target) = (compile("tests/programs/compat/unloader.c", &[]), root().join("target"));
    for features in ["", "pthread-tls"] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--example", "plugin", "--features", features, "--target-dir"]).arg(&target);
        run(cargo.current_dir(root())).assert_clean();
        let library = target.join("debug/examples/libplugin.so");
        assert_eq!(readelf("-d", library.clone()).contains("STATIC_TLS"), features.is_empty());
        run(Command::new(&host).arg(library)).assert_clean();
    }
}

#[test]
fn a_privileged_process_ignores_the_environment() {
    if std::fs::metadata("/proc/self").unwrap().uid() != 0 {
        return skip(Lack::Root, "changing the group takes root");
    }
    let program = compile(PROCESS, &[&release_file("libravelin.a").display().to_string()]);
    let outcome = run(Command::new(program).arg("becomes_privileged").env("RAVELIN_OPTIONS", "help"));
    assert!(outcome.status.success(), "{outcome:#?}");
    assert_eq!(outcome.stderr.matches("options in force").count(), 1, "only before the exec: {outcome:#?}");
}

#[test]
fn a_program_keeps_its_own_fault_handler() {
    run(&mut process("keeps_its_own_fault_handler", "")).assert_clean();
}

#[test]
fn a_core_dump_is_small_and_has_no_key() {
    run(&mut process("core_dump_is_small_and_has_no_key", "")).assert_clean();
}
