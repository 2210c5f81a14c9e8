//! `profile=typed` in C and C++ programs. The compiler's sources of context are in `suites/`.

use std::path::PathBuf;

use ravelin_test_support::{Outcome, compile, on_ravelin, release_file, run};

const TYPED: &str = "profile=typed";

fn linked(source: &str) -> PathBuf {
    let library = release_file("libravelin.so");
    compile(&format!("tests/programs/typed/{source}"), &["-O2", library.to_str().unwrap()])
}

fn output(program: &PathBuf, options: &str) -> String {
    run(&mut on_ravelin(program, options)).assert_clean().stdout.clone()
}

fn life(case: &str, options: &str) -> Outcome {
    run(on_ravelin(linked("life.c"), options).arg(case))
}

const ALL_APART: &str = "loop: bounded\ndirect: apart\nwrapped: apart\ngrown: apart\n";
const NONE_APART: &str = "loop: bounded\ndirect: overlaps\nwrapped: overlaps\ngrown: overlaps\n";

#[test]
fn call_stacks_keep_an_unmodified_program_s_objects_apart() {
    let program = compile("tests/programs/typed/sites.c", &["-O2"]);
    assert_eq!(output(&program, TYPED), ALL_APART);
    assert_eq!(output(&program, ""), NONE_APART);
}

#[test]
fn too_shallow_a_stack_merges_a_wrapper_s_callers() {
    let program = compile("tests/programs/typed/sites.c", &["-O2"]);
    assert!(output(&program, "profile=typed,context_depth=2").contains("direct: apart\nwrapped: overlaps"));
}

#[test]
fn operator_new_does_not_merge_its_callers() {
    let program = compile("tests/programs/typed/sites.cpp", &[]);
    assert_eq!(output(&program, TYPED), "loop: bounded\ndirect: apart\nwrapped: apart\n");
}

#[test]
fn code_without_unwind_tables_is_told_apart_by_its_call_site() {
    let program = compile("tests/programs/typed/sites.c", &["-O2", "-fno-asynchronous-unwind-tables"]);
    assert_eq!(output(&program, TYPED), "loop: bounded\ndirect: apart\nwrapped: overlaps\ngrown: apart\n");
}

#[test]
fn explicit_tokens_keep_objects_apart_and_are_plain_allocations_elsewhere() {
    assert_eq!(output(&linked("explicit.c"), "profile=typed,context_depth=0"), ALL_APART);
    assert_eq!(output(&linked("explicit.c"), ""), NONE_APART);
}

fn assert_libraries_apart(build_id: &str) {
    let builds =
        [["-DFRAME=20", "-g"], ["-DFRAME=300", "-g"], ["-DFRAME=40", "-fno-asynchronous-unwind-tables"]];
    let libraries = builds.map(|[frame, tables]| {
        compile("tests/programs/typed/plugin.c", &["-O2", "-shared", "-fPIC", frame, tables, build_id])
    });
    run(on_ravelin(linked("life.c"), TYPED).arg("unload").args(libraries)).assert_clean();
}

#[test]
fn a_library_does_not_inherit_the_pools_of_one_unloaded_from_its_place() {
    assert_libraries_apart("-Wl,--build-id");
}

#[test]
fn the_same_holds_of_libraries_without_a_build_id() {
    assert_libraries_apart("-Wl,--build-id=none");
}

#[test]
fn blocks_freed_by_other_threads_go_home() {
    life("exchange", TYPED).assert_clean();
}

#[test]
fn live_threads_share_no_slot() {
    life("live-threads", TYPED).assert_clean();
}

#[test]
fn a_fork_is_safe_while_other_threads_use_their_pools() {
    life("forks", TYPED).assert_clean();
    life("forks", "profile=typed,context_limit=50,portable=1").assert_clean();
}

#[test]
fn the_pages_of_first_blocks_and_of_a_peak_are_released() {
    life("first-blocks", TYPED).assert_clean();
    life("peak", TYPED).assert_clean();
    life("many-peaks", TYPED).assert_clean();
}

#[test]
fn a_thread_that_frees_only_after_its_destructors_leaks_no_cache() {
    life("detached", TYPED).assert_clean();
}

#[test]
fn fifty_thousand_contexts_take_little_memory() {
    life("many-contexts", TYPED).assert_clean();
}

#[test]
fn the_statistics_count_contexts_past_the_limit() {
    life("merged", "profile=typed,context_limit=100").assert_clean();
}
