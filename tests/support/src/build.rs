//! Builds what the tests run.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, Once, OnceLock};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is two folders deep")
}

/// A folder under `target` for a test's own files.
pub fn scratch(name: &str) -> PathBuf {
    let folder = root().join("target/scratch").join(name);
    std::fs::create_dir_all(&folder).expect("target is writable");
    folder
}

/// A product of `cargo build --release`, which `cargo test` does not run by itself.
pub fn release_file(name: &str) -> PathBuf {
    static BUILT: Once = Once::new();
    let target = root().join("target");
    BUILT.call_once(|| {
        succeed(Command::new(env!("CARGO")).args(["build", "--release", "--target-dir"]).arg(&target));
    });
    let file = target.join("release").join(name);
    assert!(file.exists(), "the release build left no {name}");
    file
}

/// Compiles a C or C++ file, named from the root, once per test process.
///
/// The compiler is told to assume nothing about `malloc`, so that it keeps deliberate bugs.
pub fn compile(source: &str, flags: &[&str]) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<u64, Arc<OnceLock<PathBuf>>>>> = LazyLock::new(Mutex::default);
    let mut hasher = DefaultHasher::new();
    // The tests of an emulated architecture run beside the native ones, with another `gcc`.
    (std::env::consts::ARCH, source, flags).hash(&mut hasher);
    let key = hasher.finish();
    let cell = BUILT.lock().unwrap().entry(key).or_default().clone();
    cell.get_or_init(|| compile_to(source, flags, &scratch(&format!("{key:016x}")))).clone()
}

fn compile_to(source: &str, flags: &[&str], folder: &Path) -> PathBuf {
    let binary = folder.join(Path::new(source).file_stem().expect("a file name"));
    // Another test process may be running the binary, so replace it in one step.
    let fresh = binary.with_extension(std::process::id().to_string());
    let compiler: &[&str] = if source.ends_with(".c") { &["gcc"] } else { &["g++", "-std=c++17"] };
    succeed(
        Command::new(compiler[0])
            .args(&compiler[1..])
            .args(["-O0", "-g", "-fno-builtin", "-pthread", "-Icapi/include", source, "-o"])
            .arg(&fresh)
            .args(flags),
    );
    std::fs::rename(fresh, &binary).expect("target is writable");
    binary
}

fn succeed(command: &mut Command) {
    let output = crate::output(command.current_dir(root()));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}
