"""The recipe for nginx: it serves right answers, splits its pools into blocks, and has the stated limits."""

import contextlib
import re
import subprocess
from functools import partial
from pathlib import Path

from server import HOST, PAGE, ROOT, Server, library, probe, running

NGINX = "/usr/sbin/nginx"
RECIPE = ROOT / "examples/nginx-pools.conf"
RAVELIN = library("libravelin.so")


def nginx(folder: Path, port: int, recipe: bool = True) -> list[str]:
    temporary = " ".join(f"{kind}_temp_path tmp;" for kind in "client_body proxy fastcgi uwsgi scgi".split())
    (folder / "nginx.conf").write_text(f"""
        daemon off;
        pid pid;
        events {{}}
        http {{
            {f'include "{RECIPE}";' if recipe else ""}
            {temporary}
            access_log off;
            keepalive_requests 1000000;
            server {{
                listen {HOST}:{port};
                root site;
                location /echo/ {{ return 200 "$uri $arg_n $http_x_number"; }}
                location /proxy/ {{ proxy_pass http://{HOST}:{port}/; }}
            }}
        }}""")
    return [NGINX, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]


def load(server: Server) -> None:
    for number in range(100):
        with server.connect() as client:
            for _ in range(20):
                assert client.ask("/page.txt").body == PAGE
                echo = client.ask(f"/echo/{'a' * number}?n={number}", headers=f"X-Number: {number}\r\n")
                assert echo.body == b"/echo/%s %d %d" % (b"a" * number, number, number)
            assert client.ask("/proxy/page.txt").body == PAGE


def blocks_per_request(recipe: bool) -> int:
    """Counts with 50 proxied requests that wait for their bodies."""
    preload = f"{RAVELIN} {probe('census')}"
    with running(partial(nginx, recipe=recipe), preload) as server, contextlib.ExitStack() as stack:
        assert stack.enter_context(server.connect()).ask("/page.txt").body == PAGE
        before = server.live_blocks()
        for _ in range(50):
            client = stack.enter_context(server.connect())
            assert client.ask("/proxy/", headers="Content-Length: 9\r\nExpect: 100-continue\r\n").status == 100
        return round((server.live_blocks() - before) / 50)


def overflow_is_reported(pool_size: int, size: int) -> bool:
    environment = {"LD_PRELOAD": f"{RAVELIN} {probe('nginx_overflow')}", "OVERFLOW": f"{pool_size} {size}"}
    outcome = subprocess.run([NGINX, "-v"], env=environment, capture_output=True, check=False)
    assert outcome.returncode == 0 or outcome.stderr.startswith(b"ravelin: heap overflow"), outcome
    return outcome.returncode != 0


def main() -> None:
    with running(nginx, RAVELIN, "verify_at_exit=on") as server:
        load(server)

    plain, split = blocks_per_request(recipe=False), blocks_per_request(recipe=True)
    print(f"nginx: a waiting request holds {plain} blocks by default, and {split} with the recipe")
    assert split > 2 * plain

    smallest = int(re.findall(r"request_pool_size (\d+);", RECIPE.read_text())[0])
    assert not overflow_is_reported(4096, 33)
    assert overflow_is_reported(smallest, 33)
    assert not overflow_is_reported(smallest, 24)


if __name__ == "__main__":
    main()
