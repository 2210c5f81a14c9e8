//! Other allocators in the same process: glibc's behind `RTLD_DEEPBIND`, the program's own, and jemalloc.

use std::path::{Path, PathBuf};
use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_library, on_ravelin, release_file, run};

const HOST: &str = "tests/programs/compat/deep_host.cpp";
const PLUG_IN: &str = "tests/programs/compat/deep_plugin.cpp";
const JEMALLOC: &str = "tests/programs/compat/jemalloc.c";

fn plug_in(runtime: &str) -> PathBuf {
    compile(PLUG_IN, &["-shared", "-fPIC", runtime])
}

fn host(function: &str, plug_in: &Path, options: &str) -> Command {
    let mut command = on_ravelin(compile(HOST, &["-rdynamic"]), options);
    command.arg(function).arg(plug_in);
    command
}

#[test]
fn blocks_cross_to_and_from_a_deep_bound_plug_in() {
    for plug_in in ["-shared-libgcc", "-static-libstdc++"].map(plug_in) {
        for options in ["", "profile=lean", "profile=typed", "profile=trap"] {
            run(&mut host("dlopen", &plug_in, options)).assert_clean();
        }
        run(&mut host("dlmopen", &plug_in, "")).assert_clean();
        for options in ["profile=strict", "profile=fuzz"] {
            let outcome = run(&mut host("dlopen", &plug_in, options));
            assert!(outcome.assert_says("warning: check_kind").status.success(), "{outcome:#?}");
            assert_eq!(outcome.stderr.matches("ravelin:").count(), 1, "{outcome:#?}");
        }
    }
}

#[test]
fn bugs_are_still_reported_beside_a_deep_bound_plug_in() {
    let plug_in = plug_in("-shared-libgcc");
    run(host("dlopen", &plug_in, "").arg("overflow")).assert_report("heap overflow");
    run(host("dlopen", &plug_in, "").arg("size")).assert_report("size mismatch");
}

#[test]
fn the_first_of_two_libraries_serves_a_deep_bound_plug_in() {
    let libraries =
        ["libravelin_checked.so", "libravelin.so"].map(|name| release_file(name).into_os_string());
    let mut command = host("dlopen", &plug_in("-shared-libgcc"), "");
    run(command.env("LD_PRELOAD", libraries.join(" ".as_ref()))).assert_clean();
}

#[test]
fn dlopen_still_searches_from_its_caller() {
    let plug_in = plug_in("-shared-libgcc");
    let folder = plug_in.parent().unwrap().file_name().unwrap().display();
    let program =
        compile(HOST, &["-rdynamic", &format!("-Wl,--enable-new-dtags,-rpath,$ORIGIN/../{folder}")]);
    for function in ["dlopen", "dlmopen"] {
        for name in ["deep_plugin", &format!("$ORIGIN/../{folder}/deep_plugin")] {
            run(on_ravelin(&program, "").args([function, name])).assert_clean();
        }
    }
}

#[test]
fn what_is_built_on_malloc_uses_the_programs_own() {
    let program = compile("tests/programs/compat/own_allocator.cpp", &[]);
    run(&mut Command::new(&program)).assert_clean();
    for library in ["libravelin.so", "libravelin_checked.so"] {
        assert_eq!(run(&mut on_library(library, &program, "")).assert_clean().stdout, "sized\njemalloc\n");
    }
}

fn with_jemalloc(case: &str, options: &str) -> Outcome {
    run(on_ravelin(compile(JEMALLOC, &["-l:libjemalloc.so.2"]), options).arg(case))
}

#[test]
fn jemallocs_extensions_share_the_heap() {
    run(Command::new(compile(JEMALLOC, &["-l:libjemalloc.so.2"])).arg("blocks_cross")).assert_clean();
    for options in ["", "profile=strict", "profile=fuzz,report_limit=off"] {
        with_jemalloc("blocks_cross", options).assert_clean();
    }
    with_jemalloc("overflows", "").assert_report("heap overflow");
}

#[test]
fn mallctl_reaches_an_idle_jemalloc() {
    assert_eq!(with_jemalloc("controls_answer", "").assert_clean().stdout, "0 MiB\n");
}
