//! Compiles the C++ that registers the passes, which LLVM's C interface cannot do.

use std::process::Command;

fn main() -> Result<(), &'static str> {
    let missing = "LLVM 19's headers are needed: install llvm-19-dev, which has llvm-config-19";
    let output = Command::new("llvm-config-19").arg("--includedir").output().map_err(|_| missing)?;
    let headers = String::from_utf8(output.stdout).map_err(|_| missing)?;
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(0)
        .define("NDEBUG", None)
        .flags(["-fno-rtti", "-fno-exceptions", "-isystem", headers.trim()])
        .file("src/register.cpp")
        .compile("register");
    println!("cargo::rerun-if-changed=src/register.cpp");
    Ok(())
}
