# shellcheck shell=bash
# Shared by the suites that use Ravelin from outside the checkout, in the temporary folder $work.
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ulimit -c 0
unset DESTDIR PREFIX LD_PRELOAD RAVELIN_OPTIONS

# fails_with TEXT COMMAND...
fails_with() {
    local output
    if output=$("${@:2}" 2>&1); then die "succeeded: ${*:2}"; fi
    grep -qF -- "$1" <<<"$output" || die "no '$1' from ${*:2}: $output"
}

is_caught() {
    fails_with "ravelin: heap overflow" "$@"
}

# Shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || die "failed: $*: $output"
}
