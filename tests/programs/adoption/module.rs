//! A Python module on Ravelin, with more thread-local storage than the loader keeps spare.

use std::cell::Cell;
use std::hint::black_box;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

thread_local!(static BALLAST: Cell<[u8; 8192]> = const { Cell::new([0; 8192]) });

/// The sizes that the heap has for blocks of `0..count` bytes, added up.
#[pyfunction]
fn total(count: usize) -> usize {
    BALLAST.with(|ballast| black_box(ballast).set([1; 8192]));
    (0..count).filter_map(|len| ravelin::usable_size(vec![1u8; len].as_ptr())).sum()
}

#[pyfunction]
fn overflow() {
    let mut block = black_box(vec![0u8; 24]);
    // SAFETY: none. This is the bug.
    unsafe { block.as_mut_ptr().add(24).write_volatile(!block.as_ptr().add(24).read_volatile()) };
}

#[pymodule]
fn hardened(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(total, module)?)?;
    module.add_function(wrap_pyfunction!(overflow, module)?)
}
