//! glibc's allocation interface, as C programs use it.

use std::process::Command;

use ravelin_test_support::{Outcome, compile, on_ravelin, release_file, run};

fn case(name: &str, options: &str) -> Outcome {
    let program = compile("tests/programs/compat/interface.c", &["-O2", "-D_FORTIFY_SOURCE=3", "-w"]);
    run(on_ravelin(program, options).arg(name))
}

fn holds(name: &str) {
    for options in ["", "profile=lean", "profile=strict"] {
        case(name, options).assert_clean();
    }
}

#[test]
fn every_symbol_is_exported() {
    const SYMBOLS: &str = "malloc calloc realloc reallocarray free free_sized free_aligned_sized posix_memalign \
        aligned_alloc memalign valloc pvalloc malloc_usable_size malloc_trim mallopt mallinfo mallinfo2 \
        malloc_info malloc_stats cfree __libc_malloc __libc_calloc __libc_realloc __libc_free __libc_memalign \
        __libc_valloc __libc_pvalloc __libc_mallopt __libc_mallinfo";
    let listing = run(Command::new("nm").args(["-Dj", "--defined-only"]).arg(release_file("libravelin.so")));
    let exported: Vec<_> = listing.assert_clean().stdout.lines().collect();
    for symbol in SYMBOLS.split_whitespace() {
        assert!(exported.contains(&symbol), "{symbol} is missing");
    }
    assert_eq!(exported.iter().filter(|symbol| symbol.starts_with("_Z")).count(), 20, "{exported:?}");
    assert!(!exported.iter().any(|symbol| symbol.contains('*')), "{exported:?}");
}

#[test]
fn aliases_share_the_heap() {
    holds("aliases_share_the_heap");
}

#[test]
fn edge_cases_are_as_in_glibc() {
    holds("zero_sizes");
    holds("any_alignment_with_any_size");
    holds("failure_sets_errno_and_keeps_the_block");
    holds("free_keeps_errno");
}

#[test]
fn fortified_programs_can_fill_the_usable_size() {
    holds("usable_size_is_the_requested_size");
}

#[test]
fn growth_by_small_steps_is_linear() {
    holds("growth_copies_each_byte_a_few_times");
}

#[test]
fn untouched_calloc_takes_no_memory() {
    holds("untouched_calloc_takes_no_memory");
}

#[test]
fn statistics_follow_the_heap() {
    let outcome = case("statistics_follow_the_heap", "");
    let xml = &outcome.assert_clean().assert_says("in use bytes").stdout;
    assert!(xml.starts_with("<malloc version=\"1\">\n") && xml.ends_with("</malloc>\n"), "{xml}");
}

#[test]
fn the_header_functions_see_the_heap() {
    case("header_functions", "").assert_clean();
}
