#!/usr/bin/env bash
# Headless Chromium runs a script in a local page. It has its own malloc, but not all of the family.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

cat >page.html <<HTML
<!doctype html><body><script>
let text = 0;
for (let n = 0; n < $(sized 500 20000); n++) {
    const line = document.body.appendChild(document.createElement("p"));
    line.textContent = "line ".repeat(1 + n % 40);
    text += line.textContent.length;
}
document.body.textContent = "result: " + text + " characters, laid out: " + (document.body.offsetHeight > 0);
</script>
HTML

flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server "--host-resolver-rules=MAP * ~NOTFOUND"
    "--user-data-dir=$PWD/profile")
# It refuses to start its sandbox as root.
[ "$(id -u)" != 0 ] || flags+=(--no-sandbox)
# Keeps it away from the machine's message buses.
export DBUS_{SYSTEM,SESSION}_BUS_ADDRESS=disabled:
HOME=$PWD preloaded chromium "${flags[@]}" --dump-dom "file://$PWD/page.html" | grep -o 'result: [0-9][^<]*true'
