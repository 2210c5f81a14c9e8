# shellcheck shell=bash
# Shared by the project's scripts: moves to the root of the checkout, and installs what is missing.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
ravelin_scripts=$PWD/scripts

die() {
    echo "error: $*" >&2
    exit 1
}

# skip LACK REASON: says that a check cannot run here. As `skip` in tests/support, it fails if that is unexpected.
skip() {
    [[ " ${RAVELIN_MAY_LACK-$1} " = *" $1 "* ]] || die "unexpected skip: $2. To allow it, add $1 to RAVELIN_MAY_LACK"
    echo "SKIPPED: $2" >&2
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Ends a command that hangs. The limit is far beyond what any takes, even on a busy machine.
limited() {
    timeout --foreground --verbose --kill-after=10 30m "$@"
}

# Runs a command that installs something, never two at once.
one_at_a_time() {
    (flock 9 && "$@" 9>&-) 9<"$ravelin_scripts"
}

install_packages() {
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "note: not a Debian system; install the equivalents of: $*" >&2
        return
    fi
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "installing: ${missing[*]}" >&2
    one_at_a_time install_packages "${missing[@]}" >&2
}

# holds_packages FOLDER PACKAGE...: exactly those were installed there, to the end.
holds_packages() {
    [ "$(cat "$1/.packages" 2>/dev/null)" = "${*:2}" ]
}

install_conda() {
    # Another script may have made it while this one waited for its turn, and be using it.
    ! holds_packages "$@" || return 0
    rm -rf "$1"
    micromamba create -q -y -p "$1" -c conda-forge "${@:2}" && echo "${*:2}" >"$1/.packages"
}

# need_conda NAME PACKAGE...: makes an environment of conda-forge packages once, and prints its folder.
need_conda() {
    local prefix="${XDG_CACHE_HOME:-$HOME/.cache}/ravelin/$1"
    shift
    if ! holds_packages "$prefix" "$@"; then
        command -v micromamba >/dev/null || die "micromamba is needed to install: $*"
        one_at_a_time install_conda "$prefix" "$@" >&2 || die "could not install: $*"
    fi
    echo "$prefix"
}

# Unpacks a newer glibc, also for aarch64, and Valkey with its libraries, from Debian 13 into a folder of their own. Prints it.
need_debian_13() {
    local prefix="${XDG_CACHE_HOME:-$HOME/.cache}/ravelin/debian-13" mirror package
    local packages=(libc6 valkey-tools libjemalloc2 libatomic1 liblzf1 libssl3t64 libsystemd0 libcap2 libzstd1 zlib1g
        libstdc++6 libgcc-s1 libc6-arm64-cross)
    if ! holds_packages "$prefix" "${packages[@]}"; then
        # shellcheck disable=SC1091,SC2016
        mirror=$(source /etc/os-release && apt-get indextargets --no-release-info --format '$(REPO_URI)' \
            "Release: $VERSION_CODENAME" "Component: main" | sed -n 1p)
        rm -rf "$prefix"
        mkdir -p "$prefix/apt/lists/partial"
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$prefix/apt/sources"
        local apt=(apt-get -qq -o "Dir::Etc::SourceList=$prefix/apt/sources" -o Dir::Etc::SourceParts=-
            -o "Dir::State::Lists=$prefix/apt/lists" -o "Dir::Cache=$prefix/apt" -o Acquire::Languages=none)
        (cd "$prefix/apt" && "${apt[@]}" update && "${apt[@]}" download "${packages[@]/%//trixie}") >&2 ||
            die "could not download from Debian 13: ${packages[*]}"
        for package in "$prefix"/apt/*.deb; do dpkg-deb --extract "$package" "$prefix"; done
        rm -r "$prefix/apt"
        echo "${packages[*]}" >"$prefix/.packages"
    fi
    echo "$prefix"
}

command -v cargo >/dev/null || die "Rust is needed: see https://rustup.rs"
