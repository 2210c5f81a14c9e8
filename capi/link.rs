//! The build script of every C library.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

/// The number in the soname. It changes only if a program linked against an older library would break.
const ABI: u32 = 0;

fn main() {
    println!("cargo::rerun-if-changed=../link.rs");
    println!("cargo::rerun-if-changed=Cargo.toml");
    // Blocks and thread destructors outlive any `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // The allocator's `fork` handlers must be registered before those of any other library.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,initfirst");
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "gnu") {
        // Named here, so that `libravelin.a` leaves these two to libc.
        for name in ["dlopen", "dlmopen"] {
            // GNU ld would otherwise discard the code as unused, and export the name with address zero.
            println!("cargo::rustc-link-arg-cdylib=-Wl,--undefined=ravelin_{name}");
            println!("cargo::rustc-link-arg-cdylib=-Wl,--defsym={name}=ravelin_{name}");
        }
    }
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|cpu| cpu == "x86_64") {
        // One unmarked library turns a process's shadow stacks off. Every return here matches its call.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,shstk");
    }

    let file = format!("lib{}.so", library_name());
    let soname = format!("{file}.{ABI}");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,{soname}");

    // A linked program asks the loader for the soname, and cargo writes no file of that name.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let products = out.ancestors().nth(3).expect("OUT_DIR is PROFILE/build/PACKAGE/out");
    if let Err(error) = std::os::unix::fs::symlink(&file, products.join(&soname))
        && error.kind() != ErrorKind::AlreadyExists
    {
        println!("cargo::warning=could not link {soname} to {file} in {}: {error}", products.display());
    }
}

/// Cargo tells a build script the name of the package, but not that of its library.
fn library_name() -> String {
    let manifest = fs::read_to_string("Cargo.toml").expect("a build script runs beside its manifest");
    let mut section = manifest.lines().skip_while(|line| *line != "[lib]");
    let name = section.find_map(|line| line.strip_prefix("name = ")).expect("[lib] names the library");
    name.trim_matches('"').to_owned()
}
