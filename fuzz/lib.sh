# shellcheck shell=bash
# Shared by the scripts that build fuzz targets. Source it after scripts/lib.sh.

need_packages build-essential clang-19 libclang-rt-19-dev

# Debian's libFuzzer saves the minute that libfuzzer-sys takes to compile its own.
CUSTOM_LIBFUZZER_PATH=$(clang-19 -print-file-name="libclang_rt.fuzzer-$(uname -m).a")
if [ -f "$CUSTOM_LIBFUZZER_PATH" ]; then export CUSTOM_LIBFUZZER_PATH; else unset CUSTOM_LIBFUZZER_PATH; fi

# shellcheck disable=SC2034 # used by the scripts that source this one
host=$(rustc --print host-tuple)

# Makes the compiler announce each load and store to Ravelin.
# shellcheck disable=SC2034
trace_accesses="-Cllvm-args=-sanitizer-coverage-trace-loads -Cllvm-args=-sanitizer-coverage-trace-stores"
