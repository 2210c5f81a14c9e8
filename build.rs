//! Decides whether the target gets Ravelin's heap, and which parts of it.

use std::env;

/// These must see every block themselves.
const HEAP_SANITIZERS: [&str; 5] = ["address", "hwaddress", "leak", "memory", "thread"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let cfg = |name: &str| env::var(format!("CARGO_CFG_{name}")).unwrap_or_default();
    let (system, cpu) = (cfg("TARGET_OS"), cfg("TARGET_ARCH"));
    let is_protected = matches!((&*system, &*cpu), ("linux", "x86_64" | "aarch64") | ("windows", "x86_64"))
        && (cfg("TARGET_POINTER_WIDTH"), cfg("TARGET_ENDIAN")) == ("64".into(), "little".into())
        && cfg("TARGET_VENDOR") != "win7"
        && env::var_os("CARGO_CFG_MIRI").is_none()
        && !cfg("SANITIZE").split(',').any(|sanitizer| HEAP_SANITIZERS.contains(&sanitizer));
    if env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-cfg=ravelin_unoptimised");
    }
    if !is_protected {
        println!("cargo::rustc-cfg=ravelin_forwards");
    }
    if !is_protected || system != "linux" {
        for part in ["sweep", "trap", "typed", "fuzz", "malloc"] {
            println!("cargo::rustc-cfg=ravelin_without=\"{part}\"");
        }
        if env::var_os("CARGO_FEATURE_REPLACE_MALLOC").is_some() {
            println!(
                "cargo::warning=`replace-malloc` has no effect in this build: C code keeps its own heap"
            );
        }
    }
}
