//! The table of the heap bugs that only C++ has.

use crate::table::*;

const fn cpp(case: &'static str, message: &'static str) -> Bug {
    Bug { program: "bugs.cpp", shapes: &[NARROW, WIDE, SHARED, LARGE, ALIGNED], ..bug(case, message) }
}

const fn sized(case: &'static str) -> Bug {
    Bug { missed_with: Some("check_size=off"), ..cpp(case, WRONG_SIZE) }
}

const fn mixed(case: &'static str, message: &'static str) -> Bug {
    let profiles = &["profile=strict", "check_kind", "check_kind,portable"];
    Bug { profiles, missed_with: Some("check_kind=off"), ..cpp(case, message) }
}

const NEW_THEN_FREE: &str = "kind mismatch: {block} was made by new and released by free";

bugs! {
    overflow_of_an_array: cpp("overflow", OVERFLOW);
    double_delete: cpp("double_delete", DOUBLE_FREE);
    delete_with_a_smaller_size: sized("delete_smaller");
    delete_with_a_larger_size: sized("delete_larger");
    delete_through_a_base_class: Bug { shapes: &[NARROW], ..sized("delete_as_base") };
    new_then_free: mixed("new_then_free", NEW_THEN_FREE);
    new_then_realloc: mixed("new_then_realloc", NEW_THEN_FREE);
    malloc_then_delete:
        mixed("malloc_then_delete", "kind mismatch: {block} was made by malloc and released by delete");
    array_new_then_delete:
        mixed("array_then_delete", "kind mismatch: {block} was made by new[] and released by delete");
    new_then_array_delete:
        mixed("new_then_array_delete", "kind mismatch: {block} was made by new and released by delete[]");
}

#[test]
fn a_mismatch_names_its_switch() {
    sized("delete_smaller").run(NARROW, "warm", "").assert_says("RAVELIN_OPTIONS=check_size=off");
    let new_then_free = mixed("new_then_free", NEW_THEN_FREE);
    new_then_free.run(NARROW, "warm", "check_kind").assert_says("RAVELIN_OPTIONS=check_kind=off");
    new_then_free.run(NARROW, "warm", "").assert_clean();
}
