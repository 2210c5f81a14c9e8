//! The little that Rust needs in a library that depends on libc alone.

#[cfg(panic = "unwind")]
extern crate std;

// Nothing here allocates, but the crate links `alloc`, which asks for one.
#[cfg(not(panic = "unwind"))]
#[global_allocator]
static ALLOCATOR: ravelin::Ravelin = ravelin::Ravelin;

#[cfg(not(panic = "unwind"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    ravelin::raw::write_stderr(b"ravelin: internal error\n");
    ravelin::raw::abort()
}

// The precompiled `core` names this symbol, though nothing here unwinds.
#[cfg(not(panic = "unwind"))]
core::arch::global_asm!(
    ".pushsection .text.rust_eh_personality,\"ax\",@progbits",
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality:",
    ".zero 4",
    ".popsection",
);

#[link(name = "c")]
unsafe extern "C" {}
