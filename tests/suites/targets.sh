#!/usr/bin/env bash
# Other targets build with the same API. Those that forward to the system's allocator say so, and work.
set -euo pipefail
# shellcheck source=tests/support/outside.sh
source "$(dirname "$0")/../support/outside.sh"

need_packages nodejs python3
forwarded=(aarch64-apple-darwin aarch64-linux-android wasm32-unknown-unknown powerpc64le-unknown-linux-gnu)
packages=("${forwarded[@]}" x86_64-pc-windows-msvc)
packages=("${packages[@]/#/rust-std-}")
# The one version for which conda-forge has all of these.
PATH=$(need_conda rust-targets rust=1.93.1 "${packages[@]/%/=1.93.1}")/bin:$PATH
export CARGO_TARGET_DIR=$PWD/target/targets RUSTFLAGS=-Dwarnings
features=allocator-api2,allocator-api2-04,serde,std,pthread-tls,static-tls

quietly cargo clippy --locked --package ravelin --target x86_64-pc-windows-msvc --features $features,require-protection
quietly cargo check --locked --package ravelin "${forwarded[@]/#/--target=}" --features $features,replace-malloc
fails_with "Ravelin cannot protect this build" \
    cargo check --package ravelin --target aarch64-apple-darwin --features require-protection

echo "the same API"
surface() {
    quietly cargo doc --no-deps --package ravelin --features allocator-api2,std --target "$1"
    python3 scripts/surface/rust.py "$CARGO_TARGET_DIR/$1/doc/ravelin" | sed '/^PROTECTED:/s/ = .*//' >"$work/$1"
}
surface "$(rustc --print host-tuple)"
surface wasm32-unknown-unknown
diff "$work/$(rustc --print host-tuple)" "$work/wasm32-unknown-unknown"

echo "wasm32 under Node"
cp Cargo.lock "$work"
cat >"$work/Cargo.toml" <<TOML
package = { name = "forwarded", edition = "2024" }
lib = { path = "$PWD/tests/programs/platforms/forwarded.rs", crate-type = ["cdylib"] }
dependencies = { allocator-api2 = "0.2", ravelin = { path = "$PWD", features = ["allocator-api2"] } }
TOML
quietly cargo build --manifest-path "$work/Cargo.toml" --target wasm32-unknown-unknown
node -e 'WebAssembly.instantiate(require("fs").readFileSync(process.argv[1]))
    .then(({ instance }) => require("assert").equal(instance.exports.run(), 1))' \
    "$CARGO_TARGET_DIR/wasm32-unknown-unknown/debug/forwarded.wasm"
