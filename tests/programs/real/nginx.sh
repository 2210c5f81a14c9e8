#!/usr/bin/env bash
# nginx under load on loopback: files, compression and a proxy, before and after a reload.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

PATH=$PATH:/usr/sbin
require_binding nginx nginx -v
port=$(free_port)
cat >nginx.conf <<CONF
daemon off; user $(id -un) $(id -gn); worker_processes 2; pid pid; error_log log notice;
events {}
http {
    access_log off; gzip on; gzip_types *; gzip_http_version 1.0;
    client_body_temp_path temporary; proxy_temp_path temporary; fastcgi_temp_path temporary;
    uwsgi_temp_path temporary; scgi_temp_path temporary;
    server {
        listen 127.0.0.1:$port;
        root /usr/lib/python3.11;
        location ~ ^/proxy/(.*) { proxy_pass http://127.0.0.1:$port/\$1; }
    }
}
CONF
LD_PRELOAD=$ALLOCATOR nginx -p "$PWD" -c nginx.conf -e log >&2 &
server=$!
trap 'kill $server 2>/dev/null || true; cat log >&2' EXIT
await test -s pid

load() {
    for path in this.py proxy/bisect.py; do
        ab -q -k -s 300 -c 16 -n "$(sized 300 10000)" -H 'Accept-Encoding: gzip' "http://127.0.0.1:$port/$path" |
            grep -E '^(Complete requests|Failed requests|Non-2xx|HTML transferred)'
    done
    curl --silent --fail --noproxy '*' --compressed "http://127.0.0.1:$port/proxy/argparse.py" | sha256sum
}
old_workers_are_gone() { [ "$(grep -c 'exited with code 0' log)" = 2 ]; }

load
kill -HUP $server
await old_workers_are_gone
load
kill -QUIT $server
wait $server
if grep -E '\[(alert|crit|emerg|error)\]' log >&2; then fail "nginx complained"; fi
