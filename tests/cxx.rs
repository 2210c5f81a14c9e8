//! The C++ operators, under both runtimes, however they are linked.

use std::path::PathBuf;
use std::process::Command;

use ravelin_test_support::{compile, on_ravelin, release_file, root, run, scratch};

const OPERATORS: &str = "tests/programs/compat/operators.cpp";
const REPLACED: &str = "tests/programs/compat/replaced.cpp";
const LIBRARY: &[&str] = &["-shared", "-fPIC"];
/// A wrong kind or size in the operators themselves would be reported.
const PICKY: &str = "check_kind,check_size";

fn operators_on_libcxx(name: &str, flags: &[&str]) -> PathBuf {
    let binary = scratch("cxx").join(name);
    let mut clang = Command::new("clang++-19");
    clang.args(["-std=c++17", "-stdlib=libc++", "-fno-builtin"]).arg(root().join(OPERATORS)).args(flags);
    run(clang.arg("-o").arg(&binary)).assert_clean();
    binary
}

fn archive() -> String {
    release_file("libravelin.a").display().to_string()
}

#[test]
fn every_form_allocates_throws_and_runs_the_new_handler() {
    for program in [compile(OPERATORS, &[]), operators_on_libcxx("program", &[])] {
        run(&mut on_ravelin(program, PICKY)).assert_clean();
    }
}

#[test]
fn a_c_program_can_load_either_runtime_or_both() {
    let host = compile("tests/programs/compat/plugin_host.c", &[]);
    let (gnu, llvm) = (compile(OPERATORS, LIBRARY), operators_on_libcxx("library.so", LIBRARY));
    let with_its_own = compile(OPERATORS, &["-shared", "-fPIC", "-static-libstdc++"]);
    for libraries in [[&gnu, &llvm, &with_its_own], [&with_its_own, &llvm, &gnu]] {
        run(on_ravelin(&host, PICKY).args(libraries)).assert_clean();
    }
}

#[test]
fn the_archive_serves_a_shared_or_a_static_runtime() {
    for runtime in ["-shared-libgcc", "-static-libstdc++", "-static"] {
        let program = compile(OPERATORS, &[&archive(), runtime]);
        let outcome = run(Command::new(program).env("RAVELIN_OPTIONS", "check_kind,help"));
        assert!(outcome.assert_says("check_kind").status.success(), "{outcome:#?}");
    }
}

#[test]
fn a_program_can_replace_some_of_the_operators() {
    for replaced in [&["-DNEW"][..], &["-DDELETE"], &["-DNEW", "-DDELETE"], &["-DARRAY"], &["-DALIGNED"]] {
        let program = compile(REPLACED, replaced);
        let on_glibc = run(&mut Command::new(&program)).assert_clean().stdout.clone();
        assert!(on_glibc.contains(" 1"), "{on_glibc}");
        assert_eq!(run(&mut on_ravelin(&program, PICKY)).assert_clean().stdout, on_glibc);
        let linked = compile(REPLACED, &[replaced, &[&archive(), "-static-libstdc++"]].concat());
        assert_eq!(run(Command::new(linked).env("RAVELIN_OPTIONS", PICKY)).assert_clean().stdout, on_glibc);
    }
}

#[test]
fn each_mismatch_has_a_switch_that_its_report_names() {
    let program = compile("tests/programs/compat/mismatch.cpp", &[]);
    let attempt = |case, options| run(on_ravelin(&program, options).arg(case));
    attempt("size", "").assert_report("").assert_says("check_size=off");
    attempt("size", "check_size=off").assert_clean();
    for case in ["new-free", "malloc-delete", "array-delete"] {
        attempt(case, "").assert_clean();
        attempt(case, "check_kind").assert_report("").assert_says("check_kind=off");
    }
}
