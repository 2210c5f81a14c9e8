#!/usr/bin/env bash
# Outside projects use the crate: packaged, from git, on the oldest Rust, and in two versions at once.
set -euo pipefail
# shellcheck source=tests/support/outside.sh
source "$(dirname "$0")/../support/outside.sh"

checkout=$PWD
export CARGO_TARGET_DIR=$checkout/target/outside

# project PROGRAM DEPENDENCY...: makes a project of that program, and moves into it.
project() {
    cd "$(mktemp -d -p "$work")"
    mkdir src
    cp "$checkout/tests/programs/outside/$1.rs" src/main.rs
    cp "$checkout/Cargo.lock" .
    printf '%s\n' '[package]' 'name = "outside"' 'edition = "2021"' '[profile.dev]' 'debug = false' \
        '[profile.release]' 'lto = "fat"' 'opt-level = 1' '[dependencies]' "${@:2}" >Cargo.toml
}

rm -rf "$CARGO_TARGET_DIR/package"
quietly cargo package --package ravelin --no-verify --allow-dirty
for copy in packaged later; do
    mkdir "$work/$copy"
    tar -xmf "$CARGO_TARGET_DIR"/package/ravelin-*.crate --strip-components=1 -C "$work/$copy"
done
python3 scripts/links.py "$work/packaged/README.md"
sed -i '0,/^version = .*/s//version = "999.0.0"/' "$work/later/Cargo.toml"
packaged="ravelin = { path = '$work/packaged' }"

echo "from cargo package"
project one_version "$packaged"
quietly cargo run
is_caught cargo run -- overflow

echo "two versions, without and with link-time optimisation"
project two_versions "$packaged" "later = { package = 'ravelin', path = '$work/later' }"
quietly cargo run
quietly cargo run --release

echo "from git, on the oldest Rust"
project one_version "ravelin = { git = 'file://$checkout', rev = '$(git -C "$checkout" rev-parse HEAD)' }"
quietly "$checkout/scripts/minimum-rust" cargo run
is_caught "$checkout/scripts/minimum-rust" cargo run -- overflow

echo "the libraries, the command and every feature, on the oldest Rust"
cd "$checkout"
quietly scripts/minimum-rust cargo check --locked
quietly scripts/minimum-rust cargo check --locked --package ravelin --all-features
