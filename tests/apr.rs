//! Debian's libapr, with and without `libravelin_apr.so`.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_library, release_file, run};

const SOURCE: &str = "tests/programs/pools/apr.c";
const FLAGS: [&str; 3] = ["-I/usr/include/apr-1.0", "-D_GNU_SOURCE", "-lapr-1"];
const APR: &str = "libravelin_apr.so";

fn case(library: &str, name: &str, options: &str) -> Outcome {
    run(on_library(library, compile(SOURCE, &FLAGS), options).arg(name))
}

#[test]
fn bugs_inside_pools_need_this_library() {
    for (name, report) in [
        ("overflow", "heap overflow: the 16-byte block"),
        ("overflow_of_formatted_text", "heap overflow: the 6-byte block"),
        ("overflow_in_grandchild", "heap overflow: the 4-byte block"),
        ("write_after_clear", "write after free: the 40-byte block"),
    ] {
        case("libravelin.so", name, "verify_at_exit=on").assert_clean();
        case(APR, name, "").assert_report(report);
    }
}

#[test]
fn correct_programs_run() {
    for options in ["verify_at_exit=on", "profile=strict", "profile=lean"] {
        for name in ["formats", "lifetimes", "threads"] {
            case(APR, name, options).assert_clean();
        }
        assert_eq!(case(APR, "subprocess", options).assert_clean().stdout, "from a pool\nwaited\n");
    }
}

#[test]
fn trap_stops_a_write_after_clear_at_the_access() {
    case(APR, "write_after_clear", "profile=trap").assert_signal(6).assert_says("noticed at the access");
}

#[test]
fn running_out_of_memory_calls_the_abort_function() {
    case(APR, "out_of_memory", "memory_limit=4M").assert_met_limit("4m");
}

#[test]
fn a_plug_in_with_its_own_libapr_is_protected() {
    let plugin = compile(SOURCE, &[&FLAGS[..], &["-shared", "-fPIC"]].concat());
    let host = compile("tests/programs/pools/host.c", &[]);
    run(on_library(APR, host, "").arg(plugin).arg("overflow")).assert_report("heap overflow");
}

#[test]
fn the_library_needs_libc_alone() {
    let dynamic = run(Command::new("readelf").arg("-d").arg(release_file(APR))).stdout;
    let mut needed = dynamic.lines().filter(|line| line.contains("NEEDED") && !line.contains("ld-linux"));
    assert!(needed.next().is_some_and(|line| line.contains("[libc.so.6]")) && needed.next().is_none());
}
