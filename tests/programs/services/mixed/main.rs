//! A Rust program with a C library, on the features `replace-malloc` and `allocator-api2`. Usage: mixed CASE

use std::alloc::Layout;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::hint::black_box;

use allocator_api2::alloc::Allocator;
use ravelin::{Pool, Ravelin, stats, usable_size};

#[global_allocator]
static ALLOCATOR: Ravelin = Ravelin;

#[link(name = "greeting")]
unsafe extern "C" {
    fn greeting(name: *const c_char, careless: c_int) -> *mut c_char;
    fn discard(text: *mut c_char);
}

unsafe extern "C" {
    fn strdup(text: *const c_char) -> *mut c_char;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

unsafe fn correct_c() {
    // SAFETY: each pointer is a C string, and is freed once.
    unsafe {
        let text = greeting(c"world".as_ptr(), 0);
        assert_eq!((CStr::from_ptr(text), usable_size(text)), (c"hello world", Some(12)));
        let copy = black_box(strdup)(text);
        assert_eq!(usable_size(copy), Some(12));
        discard(text);
        discard(copy);
        assert_eq!(usable_size(copy), None);

        // What a library loaded later would find, though nothing linked now asks for it.
        let next = usize::MAX as *mut c_void;
        for name in [c"pvalloc", c"aligned_alloc", c"reallocarray", c"malloc_usable_size", c"malloc_trim"] {
            assert_ne!(dlsym(std::ptr::null_mut(), name.as_ptr()), dlsym(next, name.as_ptr()), "{name:?}");
        }
    }
}

fn resize(allocator: impl Allocator) {
    let layout = |size, align| Layout::from_size_align(size, align).unwrap();
    let (mut old, mut block) = (layout(0, 1), allocator.allocate(layout(0, 1)).unwrap().cast::<u8>());
    for new in [(5, 1), (6, 256), (9000, 8), (3 << 20, 8192), (2 << 20, 1 << 20), (70, 4096), (0, 8)] {
        let new = layout(new.0, new.1);
        // SAFETY: `old` describes the block, and all its bytes are set.
        let bytes = unsafe {
            block.write_bytes(7, old.size());
            let grows = new.size() > old.size();
            if grows { allocator.grow_zeroed(block, old, new) } else { allocator.shrink(block, old, new) }
                .unwrap()
                .as_mut()
        };
        assert!(bytes.iter().enumerate().all(|(at, &byte)| byte == if at < old.size() { 7 } else { 0 }));
        assert!(bytes.len() == new.size() && bytes.as_ptr().addr().is_multiple_of(new.align()));
        (old, block) = (new, std::ptr::NonNull::from(bytes).cast());
    }
    assert!(allocator.allocate(layout(1 << 60, 1)).is_err());
    // SAFETY: as above.
    unsafe { allocator.deallocate(block, old) };
}

fn collections() {
    let (before, mut pool) = (stats().live_blocks, Pool::new());
    resize(Ravelin);
    resize(&pool);
    let mut growing = allocator_api2::vec::Vec::new_in(Ravelin);
    (0..100_000).for_each(|number| growing.push(number));
    assert!(growing.into_iter().eq(0..100_000));
    assert_eq!(stats().live_blocks, before);

    // Dropped from the oldest on, so most must wait for the reset.
    drop(Vec::from_iter((0..1000).map(|number| allocator_api2::boxed::Box::new_in(number, &pool))));
    assert!((before + 1..before + 1000).contains(&stats().live_blocks));
    pool.reset();
    assert_eq!(stats().live_blocks, before);
}

fn main() {
    // SAFETY: none for the bugs, on purpose.
    unsafe {
        match std::env::args().nth(1).as_deref() {
            Some("correct_c") => correct_c(),
            Some("collections") => collections(),
            Some("overflow_in_library") => discard(greeting(c"world".as_ptr(), 1)),
            Some("double_free_of_strdup") => {
                let copy = black_box(strdup)(c"world".as_ptr());
                discard(copy);
                discard(copy);
            }
            other => panic!("no such case: {other:?}"),
        }
    }
}
