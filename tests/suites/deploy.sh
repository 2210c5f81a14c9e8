#!/usr/bin/env bash
# The recipes of docs/install.md, each done and undone in a small root file system of its own.
set -euo pipefail
# shellcheck source=tests/support/outside.sh
source "$(dirname "$0")/../support/outside.sh"

need_packages build-essential dpkg-dev systemd buildah
trap 'as_root rm -rf "$work"' EXIT
library=/usr/local/lib/libravelin.so

quietly cargo build --release
cc -w -fno-builtin examples/overflow.c -o "$work/overflow"

# new_root FOLDER: this machine's shell and C library, and /overflow.
new_root() {
    local programs=(/bin/sh /bin/grep /bin/rm /bin/mv /bin/sed) file
    mkdir -p "$1"/{etc,proc,sbin,tmp}
    for file in "${programs[@]}" /sbin/ldconfig $(ldd "${programs[@]}" target/release/ravelin | grep -o '/[^ ]*\.so[^ ]*'); do
        install -D "$file" "$1$file"
    done
    cp "$work/overflow" "$1"
}

echo "/etc/ld.so.preload"
root=$work/preload
new_root "$root"
inside() { as_root chroot "$root" "$@"; }
DESTDIR=$root quietly scripts/install --no-build
as_root install -m 4755 "$work/overflow" "$root/setuid"
quietly inside /overflow
inside /bin/sh -c "echo $library >>/etc/ld.so.preload"
is_caught inside /overflow
is_caught as_root chroot --userspec=65534:65534 "$root" /setuid
DESTDIR=$root fails_with "still names the library" scripts/install --uninstall
inside /bin/sed -i /libravelin/d /etc/ld.so.preload
quietly inside /overflow
DESTDIR=$root quietly scripts/install --uninstall

echo "the Debian package"
package=$(scripts/deb 2>"$work/log") || die "$(cat "$work/log")"
[[ $(dpkg-deb --field "$package" Depends) == "libc6 (>= "* ]] || die "the package does not depend on libc6"
root=$work/debian
new_root "$root"
mkdir -p "$root/var/lib/dpkg"
touch "$root/var/lib/dpkg/status"
# The C library is there, but not as a package.
dpkg_inside() { as_root dpkg --root="$root" --log=/dev/null --force-depends "$@"; }
quietly dpkg_inside --install "$package"
[ -z "$(dpkg_inside --verify ravelin)" ] || die "the checksums are wrong"
packaged=/usr/lib/$(uname -m)-linux-gnu/libravelin.so
echo "$packaged" >"$root/etc/ld.so.preload"
is_caught inside /overflow
quietly dpkg_inside --install "$package"
fails_with "still names the library" dpkg_inside --remove ravelin
rm "$root/etc/ld.so.preload"
quietly dpkg_inside --purge ravelin
[ -z "$(find "$root" -name '*ravelin*')" ] || die "the package left files"

# No service manager runs here: systemd parses the unit, and the program runs in the environment that it found.
echo "a systemd drop-in"
root=$work/systemd
new_root "$root"
DESTDIR=$root quietly scripts/install --no-build
units=$root/etc/systemd/system
install -D -m 644 packaging/systemd.conf "$units/server.service.d/ravelin.conf"
printf '%s\n' '[Unit]' DefaultDependencies=no '[Service]' ExecStart=/overflow >"$units/server.service"
start_service() {
    local dump variables
    dump=$(SYSTEMD_LOG_LEVEL=debug systemd-analyze verify --man=no --root="$root" server.service 2>&1) || die "$dump"
    mapfile -t variables < <(sed -n 's/^\s*Environment: //p' <<<"$dump")
    # shellcheck disable=SC2016 # The inner shell expands it.
    inside /bin/sh -c 'for variable; do export "${variable?}"; done; exec /overflow' sh "${variables[@]}"
}
complaints=$(systemd-analyze verify --man=no --root="$root" server.service 2>&1) || die "$complaints"
! grep -F ravelin.conf <<<"$complaints" || die "systemd dislikes the drop-in"
is_caught start_service
rm "$units/server.service.d/ravelin.conf"
quietly start_service

echo "systemd's filter for services"
# calls_in GROUP: the system calls of a group, and of those that it names.
calls_in() {
    local name
    for name in $(systemd-analyze syscall-filter --no-pager "$1" | sed '1d; /#/d'); do
        if [[ $name = @* ]]; then calls_in "$name"; else echo "$name"; fi
    done
}
allowed=$(calls_in @system-service)
# shellcheck disable=SC2016 # The manual has these backticks.
sweeping=$(grep '^| a search for pointers' docs/compatibility.md | cut -d'|' -f3 | grep -oP '`\K[a-z_0-9]+(?=`)')
grep -qx rt_tgsigqueueinfo <<<"$sweeping" || die "the manual's list of calls was not found"
for call in $sweeping; do
    [ "$call" = mincore ] || grep -qx "$call" <<<"$allowed" || die "@system-service kills a sweep at $call"
done

echo "a container image"
if ! as_root unshare --mount true; then
    echo "note: not tested, since buildah needs a mount namespace" >&2
    exit
fi
new_root "$work/base"
containers() {
    as_root env BUILDAH_ISOLATION=chroot buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"
}
base=$(containers from scratch)
quietly containers add "$base" "$work/base" /
quietly containers commit "$base" localhost/server
DESTDIR=$work/stage quietly scripts/install --no-build
quietly containers build --pull-never --build-arg BASE=localhost/server -f packaging/Containerfile \
    -t localhost/server-ravelin "$work/stage"
container=$(containers from --pull-never localhost/server-ravelin)
is_caught containers run "$container" /overflow
quietly containers run --env LD_PRELOAD= "$container" /overflow
quietly containers run "$base" /overflow
