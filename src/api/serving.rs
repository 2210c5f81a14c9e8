//! Whether the program's allocations reach Ravelin. Only trying one tells: an allocator may be wrapped or preloaded.

use core::alloc::Layout;
use core::hint::black_box;

use super::inspect::object_size;

/// Which allocations go to Ravelin, from [`serving`].
///
/// ```
/// fn is_all_protected() -> bool {
///     let ravelin::Serving { rust, malloc, .. } = ravelin::serving();
///     rust && malloc
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Serving {
    /// `Box`, `Vec` and all else that uses the global allocator.
    pub rust: bool,
    /// C and C++ code, through the feature `replace-malloc` or `libravelin.so`.
    pub malloc: bool,
}

/// Whether Rust's allocations, and whether `malloc`, go to Ravelin now.
///
/// [`PROTECTED`](crate::PROTECTED) only says that they could. This makes and frees one block each way, so a way
/// that has run out of memory counts as not served.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;
///
/// let serving = ravelin::serving();
/// assert!(serving.rust && !serving.malloc);
/// ```
#[must_use]
pub fn serving() -> Serving {
    Serving { rust: with_rust_block(is_ravelins), malloc: serves_malloc() }
}

/// Lends `judge` a block of the global allocator, or null.
fn with_rust_block(judge: fn(*const u8) -> bool) -> bool {
    let layout = Layout::new::<u8>();
    // SAFETY: the layout is not empty.
    let block = black_box(unsafe { alloc::alloc::alloc(layout) });
    let verdict = judge(block);
    if !block.is_null() {
        // SAFETY: made above, with this layout.
        unsafe { alloc::alloc::dealloc(block, layout) };
    }
    verdict
}

fn is_ravelins(block: *const u8) -> bool {
    #[cfg(not(ravelin_without = "malloc"))]
    if crate::sys::os::link::library_object_size().is_some_and(|size_at| size_at(block) != usize::MAX) {
        return true;
    }
    object_size(block).is_some()
}

#[cfg(not(ravelin_without = "malloc"))]
fn serves_malloc() -> bool {
    let functions = crate::sys::os::link::in_force();
    // SAFETY: any size is sound.
    let block = unsafe { (functions.malloc)(1) };
    let verdict = is_ravelins(block.cast());
    // SAFETY: the block is null, or was made above.
    unsafe { (functions.free)(block) };
    verdict
}

#[cfg(ravelin_without = "malloc")]
fn serves_malloc() -> bool {
    false
}

/// The constructor of a program that uses `configure!`: its options are for a heap that allocations should start.
#[cfg(not(ravelin_forwards))]
pub extern "C" fn warn_unless_in_use() {
    use core::fmt::Write;

    use crate::global;

    let is_in_use = |block: *const u8| block.is_null() || global::started().is_some();
    if !global::before_main(|| with_rust_block(is_in_use)) {
        let _ = writeln!(
            crate::report::Stderr::new(),
            "ravelin: warning: `configure!` has no effect on Rust's allocations: Ravelin is not the global allocator\n  \
             to make it so: #[global_allocator] static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;\n  \
             if only pools and single collections are meant: configure!(not_global: OPTIONS)"
        );
    }
}

/// Runs [`warn_unless_in_use`] when the program or the library is loaded.
#[cfg(not(ravelin_forwards))]
#[doc(hidden)]
#[macro_export]
macro_rules! check_at_start_up {
    () => {
        const _: () = {
            #[used]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            #[cfg_attr(not(windows), unsafe(link_section = ".init_array"))]
            static CHECK: extern "C" fn() = $crate::raw::warn_unless_in_use;
        };
    };
}

#[cfg(ravelin_forwards)]
#[doc(hidden)]
#[macro_export]
macro_rules! check_at_start_up {
    () => {};
}
