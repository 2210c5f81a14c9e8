"""Starts a real server on a loopback port, in a folder of its own, and talks to it."""

import contextlib
import functools
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
PATIENCE = 300
PAGE = b"".join(b"line %04d of the page\n" % number for number in range(93))

# A test that is terminated must still stop its server.
signal.signal(signal.SIGTERM, signal.default_int_handler)


def library(name: str) -> str:
    return str(ROOT / "target/release" / name)


@functools.cache
def probe(name: str) -> str:
    """Builds a library to preload from a C file in this folder."""
    source, built = ROOT / f"tests/servers/{name}.c", ROOT / f"target/scratch/{name}.so"
    built.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-shared", "-fPIC", "-I", ROOT / "capi/include", source, "-o", built], check=True)
    return str(built)


@dataclass
class Answer:
    status: int
    headers: dict[bytes, bytes]
    body: bytes


class Client:
    """One connection. `http.client` would take longer than the server."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port), PATIENCE)
        self.reader = self.socket.makefile("rb")

    def close(self) -> None:
        self.reader.close()
        self.socket.close()

    def send(self, path: str, body: bytes | None = None, headers: str = "") -> None:
        method, length = ("GET", "") if body is None else ("POST", f"Content-Length: {len(body)}\r\n")
        head = f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\n{length}{headers}\r\n"
        self.socket.sendall(head.encode() + (body or b""))

    def receive(self) -> Answer:
        first = self.reader.readline()
        assert first, "the server closed the connection"
        headers = {}
        while line := self.reader.readline().rstrip():
            name, _, value = line.partition(b": ")
            headers[name.lower()] = value
        body = self.reader.read(int(headers.get(b"content-length", 0)))
        while b"transfer-encoding" in headers:
            size = int(self.reader.readline(), 16)
            body += self.reader.read(size + 2)[:size]
            if size == 0:
                break
        return Answer(int(first.split()[1]), headers, body)

    def ask(self, path: str, body: bytes | None = None, headers: str = "") -> Answer:
        self.send(path, body, headers)
        return self.receive()


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    folder: Path

    def connect(self) -> contextlib.closing[Client]:
        return contextlib.closing(Client(self.port))

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def wait_until(self, condition: Callable[[], bool]) -> None:
        for _ in range(PATIENCE * 50):
            if condition():
                return
            assert self.process.poll() is None, "the server has exited"
            time.sleep(0.02)
        raise TimeoutError

    def is_listening(self) -> bool:
        """Asks the kernel, so that nothing connects to another program that took the port."""
        # Wine keeps a program's sockets in another process, so there the program's own word must do.
        if f"listening on {HOST}:{self.port}\n" in self.log():
            return True
        with contextlib.suppress(OSError):
            sockets = {os.readlink(file) for file in Path(f"/proc/{self.process.pid}/fd").iterdir()}
            rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
            return any(
                row[1].endswith(f":{self.port:04X}") and row[3] == "0A" and f"socket:[{row[9]}]" in sockets
                for row in rows
            )
        return False

    def live_blocks(self) -> int:
        """For a server with one worker process, and the probe `census`."""
        seen = self.log().count("blocks: ")
        self.wait_until(lambda: self.log().count("blocks: ") > seen + 1)
        return int(re.findall(r"blocks: (\d+)", self.log())[-1])

    def anonymous_kib(self) -> int:
        """Resident memory of all the server's processes, without files."""
        total = 0
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, IndexError):
                if os.getsid(int(process.name)) == self.process.pid:
                    total += int((process / "status").read_text().split("RssAnon:")[1].split()[0])
        return total


@contextlib.contextmanager
def running(
    prepare: Callable[[Path, int], list[str]], preload: str = "", options: str = "", warning: str = ""
) -> Iterator[Server]:
    """Runs the command that `prepare` returns for a folder and a port. Its log has `warning`, and no other trouble."""
    # Not under the checkout, which a server that gives up root may be unable to read.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "site").mkdir()
        (folder / "site/page.txt").write_bytes(PAGE)
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        environment = os.environ | {"LD_PRELOAD": preload, "RAVELIN_OPTIONS": options}
        with (folder / "log").open("ab") as log:
            process = subprocess.Popen(
                prepare(folder, port), env=environment, stdout=log, stderr=log, start_new_session=True
            )
        server = Server(process, port, folder)
        try:
            server.wait_until(server.is_listening)
            yield server
            process.terminate()
            process.wait(PATIENCE)
            assert warning in server.log(), warning
            for trouble in ["ravelin:", "exit signal", "exited on signal", "cannot be preloaded"]:
                assert trouble not in server.log().replace(warning, "", 1), trouble
            assert process.returncode in (0, -signal.SIGTERM), process.returncode
        except BaseException:
            print(server.log()[-4000:])
            raise
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
