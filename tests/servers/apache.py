"""Debian's Apache with per-object pools: right answers, level memory, and every way to run it."""

import contextlib
import gzip
import signal
from pathlib import Path

from server import HOST, PAGE, Client, Server, library, probe, running

MODULES = "authz_core mime dir autoindex rewrite headers filter deflate include cgi proxy proxy_http"
REQUESTS = 100_000
CONNECTIONS = 4
PER_CONNECTION = 50

THREADS = "StartServers 1\nServerLimit 1\nThreadsPerChild 16\nMaxRequestWorkers 16\nMinSpareThreads 1\n"
PROCESSES = "StartServers 10\nMaxSpareServers 20\n"


def apache(folder: Path, port: int, mpm: str = "event", features: bool = True) -> list[str]:
    site = folder / "site"
    (site / "query.shtml").write_text('<!--#echo var="QUERY_STRING" --> <!--#include virtual="page.txt" -->')
    (site / "echo.cgi").write_text("#!/bin/sh\necho Content-Type: text/plain\necho\nexec cat\n")
    (site / "echo.cgi").chmod(0o755)
    (folder / "types").write_text("text/plain txt shtml\n")
    modules = [f"mpm_{mpm}", *MODULES.split()[: None if features else 2]]
    lines = [f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in modules]
    lines.append(f"""
        ServerName {HOST}
        Listen {HOST}:{port}
        User nobody
        Group nogroup
        PidFile pid
        DefaultRuntimeDir .
        ErrorLog log
        TypesConfig types
        DocumentRoot site
        MaxKeepAliveRequests 0
        KeepAliveTimeout 300
        {PROCESSES if mpm == "prefork" else THREADS}""")
    if features:
        lines.append(f"""
            Options Indexes Includes ExecCGI FollowSymLinks
            AddOutputFilter INCLUDES shtml
            AddOutputFilterByType DEFLATE text/plain
            AddHandler cgi-script cgi
            Header echo ^X-Number
            RewriteEngine on
            RewriteRule ^/old/(.*) /new/$1 [R=301]
            ProxyPass /proxy/ http://{HOST}:{port}/ disablereuse=on""")
    (folder / "httpd.conf").write_text("\n".join(lines) + "\n")
    return ["/usr/sbin/apache2", "-d", str(folder), "-f", "httpd.conf", "-DFOREGROUND"]


def send(client: Client, number: int) -> None:
    paths = ["/page.txt", f"/query.shtml?{number}", f"/old/{number}", f"/missing/{number}", "/page.txt"]
    headers = f"X-Number: {number}\r\n" + ("Range: bytes=22-43\r\n" if number % 5 == 4 else "")
    client.send(paths[number % 5], headers=headers)


def check(client: Client, number: int) -> None:
    answer = client.receive()
    assert answer.status == [200, 200, 301, 404, 206][number % 5], answer
    if answer.status == 301:
        assert answer.headers[b"location"].endswith(b"/new/%d" % number), answer
    elif answer.status != 404:
        assert answer.headers[b"x-number"] == b"%d" % number, answer
        assert answer.body == {0: PAGE, 1: b"%d %s" % (number, PAGE), 4: PAGE[22:44]}[number % 5], answer


def load(server: Server, numbers: range) -> None:
    """Connections come and go, so that their pools end too."""
    for first in numbers[:: CONNECTIONS * PER_CONNECTION]:
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(server.connect()) for _ in range(CONNECTIONS)]
            for base in range(first, first + CONNECTIONS * PER_CONNECTION, CONNECTIONS):
                for number, client in enumerate(clients, base):
                    send(client, number)
                for number, client in enumerate(clients, base):
                    check(client, number)


def use_heavy_features(server: Server) -> None:
    with server.connect() as client:
        assert gzip.decompress(client.ask("/page.txt", headers="Accept-Encoding: gzip\r\n").body) == PAGE
        assert b'href="query.shtml"' in client.ask("/").body
        assert client.ask("/echo.cgi", PAGE * 10).body == PAGE * 10
        assert client.ask("/proxy/query.shtml?far").body == b"far " + PAGE


def main() -> None:
    preload = library("libravelin_apr.so")
    with running(apache, f"{preload} {probe('census')}") as server:
        blocks, kib = [], []
        for half in (range(REQUESTS // 2), range(REQUESTS // 2, REQUESTS)):
            load(server, half)
            blocks.append(server.live_blocks())
            kib.append(server.anonymous_kib())
        print(f"apache: {REQUESTS} right answers; halfway and at the end, {blocks} live blocks and {kib} KiB")
        # The last few connections may still be closing, and resident memory moves by whole huge pages.
        assert blocks[1] < blocks[0] + REQUESTS // 2 // PER_CONNECTION
        assert kib[1] < kib[0] + (10 << 10)

    for mpm, options in [("event", "profile=strict"), ("worker", ""), ("prefork", "verify_at_exit=on")]:
        with running(lambda folder, port, mpm=mpm: apache(folder, port, mpm), preload, options) as server:
            use_heavy_features(server)
            server.process.send_signal(signal.SIGHUP)
            server.wait_until(lambda: server.log().count("resuming normal operations") == 2)
            load(server, range(400))
            use_heavy_features(server)


if __name__ == "__main__":
    main()
