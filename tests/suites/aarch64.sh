#!/usr/bin/env bash
# aarch64 under qemu-user, with 4, 16 and 64 KiB pages. With `--all`, no unit test is skipped.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

need_packages qemu-user g++-aarch64-linux-gnu jq
use_cross_rust
target=aarch64-unknown-linux-gnu
release=$built/$target/release
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc QEMU_LD_PREFIX=/usr/aarch64-linux-gnu

cargo build --quiet --release --target $target --package libravelin
cargo build --quiet --release --target $target --manifest-path "$(rust_program_manifest program)"
unit_tests=$(cargo test --quiet --target $target --package ravelin --lib --no-run \
    --message-format json-render-diagnostics | jq -r '.executable // empty')
aarch64-linux-gnu-gcc "${c_flags[@]}" "$programs/program.c" -o "$release/c"
aarch64-linux-gnu-gcc "${c_flags[@]}" "$programs/program.c" "$release/libravelin.a" -static -o "$release/c-static"
aarch64-linux-gnu-g++ "${c_flags[@]}" "$programs/program.cpp" -o "$release/cpp"
aarch64-linux-gnu-gcc "${c_flags[@]}" "$programs/tagged.c" -o "$release/tagged"
preload=(-E "LD_PRELOAD=$release/libravelin.so")

# The emulator accepts ranges that a kernel with big pages would refuse, so read them from its log.
check_alignment_of_system_calls() {
    local page=$1 call address calls=0
    # Threads write into each other's lines, which mixes up their arguments.
    local whole_line='^\d+ \K(mmap|munmap|mprotect|madvise)\(0x[0-9a-f]{16}(?=,\d+(,[\w|-]+)*\) = )'
    qemu-aarch64 -p "$page" -strace -D "$release/calls" "$release/c-static" correct >/dev/null
    while IFS='(' read -r call address; do
        # To tell a kernel from a filter that accepts anything, advice is repeated one byte further on.
        [ "$call$((address % page))" != madvise1 ] || continue
        ((address % page == 0)) || die "a system call got $address, with $page-byte pages"
        calls=$((calls + 1))
    done < <(grep -aoP "$whole_line" "$release/calls")
    ((calls > 100)) || die "the log shows only $calls calls"
}

# Some unit tests compile C themselves.
mkdir -p "$built/cross-bin"
ln -sf "$(command -v aarch64-linux-gnu-gcc)" "$built/cross-bin/gcc"
skipped=(--skip heap::tests --skip options::)
[ "${1:-}" != --all ] || skipped=()

for page in 4096 16384 65536; do
    echo "$page-byte pages"
    qemu=(qemu-aarch64 -p "$page")
    PATH=$built/cross-bin:$PATH expect 0 "test secret::mac::tests::matches_rfc_4493 ... ok" \
        "${qemu[@]}" "$unit_tests" "${skipped[@]}"
    check_c $page "${qemu[@]}" "${preload[@]}" "$release/c"
    check_cpp "${qemu[@]}" "${preload[@]}" "$release/cpp"
    check_rust "${qemu[@]}" "$release/program"
    check_alignment_of_system_calls $page
done

echo "a plug-in that is opened with RTLD_DEEPBIND"
aarch64-linux-gnu-g++ -shared -fPIC tests/programs/compat/deep_plugin.cpp -o "$release/plugin.so"
aarch64-linux-gnu-g++ -rdynamic tests/programs/compat/deep_host.cpp -Wl,-rpath,"$release" -o "$release/host"
expect 0 "" qemu-aarch64 "${preload[@]}" "$release/host" dlopen plugin.so

# Debian 13's libc is marked for branch protection, so its code has the rights 0x15, before the patch and after.
marked=$(need_debian_13)/usr/aarch64-linux-gnu
qemu-aarch64 -cpu max -L "$marked" -strace -D "$release/calls" "${preload[@]}" \
    -E "LD_LIBRARY_PATH=$marked/lib:$QEMU_LD_PREFIX/lib" "$release/host" dlopen plugin.so
restored=$(grep -a -A1 'mprotect(.*PROT_EXEC.*PROT_WRITE' "$release/calls" | tail -1)
[[ $restored = *PROT_EXEC*0x10* && $restored != *PROT_WRITE* ]] || die "libc lost its branch protection: $restored"

echo "memory tags"
mte=(qemu-aarch64 -cpu max "${preload[@]}")
# Some emulators do not say whether an access reads or writes, so the reports differ in those words.
at_the_access() {
    expect_report "$1" "${@:2}"
    expect $((128 + 6)) "  noticed at the access" "${@:2}"
}
# qemu 7.2 faults when `dc zva` gets a tagged pointer. For this CPU, glibc's memset does without it.
export GLIBC_TUNABLES=glibc.cpu.name=kunpeng920 RAVELIN_OPTIONS=tagging=sync
for size in 1 24 32 1000 5000 100000; do
    at_the_access "heap over.*: the $size-byte" "${mte[@]}" "$release/tagged" read-past $size
    at_the_access "heap over.*: the $size-byte" "${mte[@]}" "$release/tagged" write-past $size
    at_the_access "heap under.*: the $size-byte" "${mte[@]}" "$release/tagged" read-before $size
    at_the_access ".* after free: the $size-byte" "${mte[@]}" "$release/tagged" read-freed $size
    at_the_access ".* after free: the $size-byte" "${mte[@]}" "$release/tagged" write-freed $size
    expect_report "heap overflow" "${mte[@]}" "$release/tagged" write-tail $size
    expect_report "double free" "${mte[@]}" "$release/tagged" twice $size
done
at_the_access "stray" "${mte[@]}" "$release/tagged" read-reused 1000
expect_report "invalid free" "${mte[@]}" "$release/tagged" free-reused 1000
expect_report "invalid free" "${mte[@]}" "$release/tagged" free-mistagged 1000
expect 0 "tags are sound" "${mte[@]}" "$release/tagged" resized 3000000
RAVELIN_OPTIONS+=,abort=off expect 0 "tags are sound" "${mte[@]}" "$release/tagged" refused 1000
expect_report "double free" "${mte[@]}" "$release/tagged" race 3000000
# A large block may end or start at a page's edge, so a fixed seed places it.
for bug in "read-past:heap over" "read-before:heap under"; do
    RAVELIN_OPTIONS+=,seed=1 at_the_access "${bug#*:}" "${mte[@]}" "$release/tagged" "${bug%:*}" 3000000
done
for size in 8 24 1000; do
    expect 0 "tags are sound" "${mte[@]}" "$release/tagged" tags $size
done
for options in profile=default profile=lean profile=strict,verify_at_exit tagging=async,guard_sample=10; do
    RAVELIN_OPTIONS+=,$options expect 0 correct "${mte[@]}" "$release/c" correct
done
check_cpp "${mte[@]}" "$release/cpp"
check_rust qemu-aarch64 -cpu max "$release/program"
at_the_access ".* after free" qemu-aarch64 -cpu max "$release/c-static" stale 24
RAVELIN_OPTIONS=tagging=async expect_report "stray use" "${mte[@]}" "$release/tagged" read-freed 24
RAVELIN_OPTIONS=tagging=async,abort=off expect 0 "no hook ran inside" timeout 60 "${mte[@]}" "$release/tagged" late 3000000
# Each new mapping is kept from huge pages (advice 15), and none asks for them (14).
"${mte[@]}" -strace -D "$release/calls" "$release/tagged" resized 30000000 >/dev/null
awk '/prctl\(55/ { on = 1 } on && / mmap\(/ { mapped++ } on && /,(14|MADV_HUGEPAGE)\)/ { huge++ }
    on && /,(15|MADV_NOHUGEPAGE)\)/ { small++ } END { exit huge || !mapped || small < mapped }' "$release/calls" ||
    die "tagged memory may get huge pages"
expect 0 "ravelin: warning: .tagging=sync. has no effect" qemu-aarch64 -cpu cortex-a72 "$release/c-static" correct
unset GLIBC_TUNABLES RAVELIN_OPTIONS

echo "static linking, and the choice of instructions"
check_c 4096 qemu-aarch64 "$release/c-static"

# Prints how many AES instructions the emulator met. Its log shows their encoding, not always their name.
aes_instructions() {
    RAVELIN_OPTIONS=$1 expect_report "heap overflow" qemu-aarch64 -d in_asm -D "$release/code" "$release/c-static" overflow 24
    grep -cE '\baese\b|4e284[89ab]' "$release/code" || true
}
[ "$(aes_instructions portable=false)" -gt 0 ] || die "the AES instructions were not used"
[ "$(aes_instructions portable=true)" = 0 ] || die "the portable path used AES instructions"
