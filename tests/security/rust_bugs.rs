//! Heap bugs in unsafe Rust, where every release states a `Layout`.

use std::alloc::{GlobalAlloc, Layout};

use ravelin::Ravelin;

use crate::child::in_children;
use crate::table::*;

/// Commits `bug` on a block of a thread that has its cache. It prints the number that the report names.
fn check(shape: Shape, message: &str, operation: &str, bug: unsafe fn(*mut u8, Layout)) {
    let outcomes = in_children(&PROFILES, || {
        let layout = Layout::from_size_align(shape.0, shape.1).unwrap();
        // SAFETY: none; the process exists to commit this bug.
        unsafe {
            (0..100).for_each(|_| Ravelin.dealloc(Ravelin.alloc(layout), layout));
            let block = Ravelin.alloc(layout);
            print!("{block:p} {} ", shape.0);
            bug(block, layout);
        }
    });
    for outcome in outcomes {
        assert_message(outcome.assert_report(""), message);
        outcome.assert_says(operation);
    }
}

fn announced(number: usize) -> usize {
    println!("{number}");
    number
}

macro_rules! at_each_size {
    ($($bug:ident: $message:expr, $operation:literal, |$block:ident, $layout:ident| $body:block)+) => {$(
        mod $bug {
            use super::*;

            unsafe fn commit($block: *mut u8, $layout: Layout) {
                // SAFETY: none, on purpose.
                unsafe { $body }
            }

            at_each_size!(@tests $message, $operation, byte_aligned: (13, 1), wide: WIDE, shared: SHARED,
                large: LARGE, over_aligned: ALIGNED);
        }
    )+};
    (@tests $message:expr, $operation:literal, $($test:ident: $shape:expr),+) => {$(
        #[test]
        fn $test() {
            check($shape, $message, $operation, commit);
        }
    )+};
}

at_each_size! {
    overflow: OVERFLOW, "noticed in", |block, layout| {
        block.add(announced(layout.size())).write_volatile(0);
        Ravelin.dealloc(block, layout);
    }
    double_dealloc: DOUBLE_FREE, "noticed in", |block, layout| {
        announced(0);
        Ravelin.dealloc(block, layout);
        Ravelin.dealloc(block, layout);
    }
    dealloc_with_the_wrong_size: WRONG_SIZE, "check_size=off", |block, layout| {
        let size = announced(layout.size() + 1);
        Ravelin.dealloc(block, Layout::from_size_align_unchecked(size, layout.align()));
    }
    dealloc_with_the_wrong_alignment: WRONG_ALIGNMENT, "check_size=off", |block, layout| {
        let align = announced(2 << block.addr().trailing_zeros());
        Ravelin.dealloc(block, Layout::from_size_align_unchecked(layout.size(), align));
    }
    realloc_with_the_wrong_size: WRONG_SIZE, "noticed in realloc()", |block, layout| {
        let size = announced(layout.size() - 1);
        Ravelin.realloc(block, Layout::from_size_align_unchecked(size, layout.align()), size * 2);
    }
}

#[test]
fn verify_counts_the_damage_when_the_program_goes_on() {
    let outcomes = in_children(&["abort=off"], || {
        let layout = Layout::new::<[u8; 40]>();
        // SAFETY: none, on purpose.
        unsafe {
            let [overflowed, dangling, _intact] = [(); 3].map(|()| Ravelin.alloc(layout));
            Ravelin.dealloc(dangling, layout);
            assert_eq!(ravelin::verify(), 0);
            overflowed.add(40).write_volatile(1);
            dangling.write_volatile(1);
        }
        assert_eq!((ravelin::verify(), ravelin::stats().violations), (2, 2));
    });
    let outcome = outcomes[0].assert_says("heap overflow").assert_says("write after free");
    assert!(outcome.assert_says("noticed in verify()").status.success(), "{outcome:#?}");
}
