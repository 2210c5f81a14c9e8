//! The build script of every C library.

fn main() {
    println!("cargo::rerun-if-changed=../link.rs");
    // Blocks and thread destructors outlive any `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // The allocator's `fork` handlers must be registered before those of any other library.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,initfirst");
}
