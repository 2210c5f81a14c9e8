"""docs/operating.md, followed on nginx as a daemon, with Ravelin in /etc/ld.so.preload.

It changes /etc and /dev, so tests/suites/operating.sh starts it in mount and process namespaces of its own.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from server import HOST, PATIENCE, ROOT, Client, library

CONFIGURATION = Path("/etc/ravelin.conf")
NOBODY = 65534


def run(*command: str | Path, **more: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **{"check": True} | more)


def ravelin(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return run(library("ravelin"), *arguments, check=False)


def wait_until(condition: Callable[[], object]) -> None:
    for _ in range(PATIENCE * 50):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError


def take_over_etc_and_dev(work: Path) -> None:
    assert os.getpid() == 1 and os.readlink("/proc/self/ns/mnt") != sys.argv[1], "not in namespaces of its own"
    # Mounts of its own also allow setuid, whatever the machine's /tmp does.
    run("mount", "-t", "tmpfs", "-o", "mode=755", "work", work)
    (work / "etc").mkdir()
    (work / "dev").mkdir()
    for name in ["passwd", "group", "ld.so.cache"]:
        shutil.copy(f"/etc/{name}", work / "etc")
    (work / "dev/null").touch()
    run("mount", "--bind", "/dev/null", work / "dev/null")
    for name in ["etc", "dev"]:
        run("mount", "--rbind", work / name, f"/{name}")


def listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(str(path))
    listener.settimeout(PATIENCE)
    return listener


@contextlib.contextmanager
def nginx(work: Path) -> Iterator[tuple[int, int]]:
    """Gives the master's process number and the port."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    temporary = " ".join(f"{kind}_temp_path tmp;" for kind in "client_body proxy fastcgi uwsgi scgi".split())
    site = f'server {{ listen {HOST}:{port}; return 200 "fine"; }}'
    (work / "nginx.conf").write_text(f"pid pid; events {{}} http {{ {temporary} access_log off; {site} }}")
    run("/usr/sbin/nginx", "-p", work, "-c", "nginx.conf", "-e", "/dev/null", env={"LD_PRELOAD": work / "planted.so"})
    wait_until(lambda: (work / "pid").exists() and (work / "pid").read_text())
    master = int((work / "pid").read_text())
    yield master, port
    os.kill(master, signal.SIGTERM)
    os.waitpid(master, 0)


def ask(port: int, path: str) -> bytes:
    with contextlib.closing(Client(port)) as client:
        return client.ask(path).body


def survey(work: Path, reports: socket.socket) -> None:
    cat = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    with cat, nginx(work) as (master, port):
        assert cat.stdin and cat.stdout and cat.stdin.write(b"x") and cat.stdout.read(1) == b"x"
        for _ in range(12):
            assert ask(port, "/bug") == b"fine"
        log = reports.recv(1 << 16) + reports.recv(1 << 16)
        first, tenth = map(json.loads, log.splitlines())
        assert (first["bug"], first["size"], first["program"]) == ("heap overflow", 3, "/usr/sbin/nginx")
        assert (tenth["fingerprint"], tenth["count"]) == (first["fingerprint"], 10)

        worker = first["pid"]
        assert ravelin("status", str(master), str(worker)).returncode == 0
        disabled = ravelin("status", str(master), str(cat.pid))
        assert disabled.returncode == 1 and "NOT PROTECTED: turned off by enabled=off" in disabled.stdout, disabled
        everything = ravelin("status", "--all", "--json")
        processes = {process["pid"]: process for process in json.loads(everything.stdout)}
        verdicts = {pid: process["protected"] for pid, process in processes.items()}
        assert verdicts == {1: False, cat.pid: False, master: True, worker: True} and everything.returncode == 1
        assert processes[worker]["reports"] == 12 and processes[worker]["options"]["abort"] == "off"

        shutil.copy(library("ravelin"), work)
        stranger = run(work / "ravelin", "status", str(master), user=NOBODY, check=False)
        assert stranger.returncode == 1 and "UNKNOWN: cannot read its memory" in stranger.stdout, stranger

    (work / "log").write_bytes(log)
    assert "copy_method_without_room" not in ravelin("summary", work / "log").stdout
    summary = ravelin("summary", "--debug-dir", work / "debug", work / "log").stdout
    assert "heap overflow: at least 10," in summary and "#0 copy_method_without_room at " in summary, summary


def enforce(work: Path, reports: socket.socket) -> None:
    CONFIGURATION.write_text(CONFIGURATION.read_text().replace("abort = off\n", ""))
    with nginx(work) as (_, port):
        with contextlib.closing(Client(port)) as client:
            client.send("/bug")
            assert client.reader.read() == b""
        assert json.loads(reports.recv(1 << 16))["count"] == 1
        assert ask(port, "/") == b"fine"


def check_syslog(work: Path) -> None:
    fallen_back = run(work / "overflow", check=False)
    assert '{"bug":"heap overflow"' in fallen_back.stderr and not Path("/dev/log").exists(), fallen_back
    with listen(Path("/dev/log")) as logger:
        assert run(work / "overflow", check=False).stderr == ""
        head, _, body = logger.recv(1 << 16).partition(b": ")
        assert head == b"<10>ravelin[%d]" % json.loads(body)["pid"]


def check_setuid(work: Path) -> None:
    program, own_file = work / "setuid", work / "own.conf"
    shutil.copy(work / "overflow", program)
    program.chmod(0o4755)
    (work / "link").symlink_to(program)
    own_file.write_text("enabled = off")

    def is_stopped(path: Path = program, warning: str = "") -> bool:
        environment = {"RAVELIN_CONFIG": own_file, "RAVELIN_OPTIONS": "enabled=off", "RAVELIN_PROGRAM": "link"}
        outcome = run(path, user=NOBODY, env=environment, check=False)
        assert warning in outcome.stderr, outcome
        return outcome.returncode == -signal.SIGABRT

    CONFIGURATION.write_text("[link]\nenabled = off")
    assert is_stopped() and is_stopped(work / "link")
    CONFIGURATION.write_text("[setuid]\nenabled = off")
    assert not is_stopped()
    (work / "planted").symlink_to(work / "victim")
    CONFIGURATION.write_text(f"log = {work}/planted")
    assert is_stopped(warning="heap overflow") and not (work / "victim").exists()
    CONFIGURATION.write_text(f"log = {work}/log")
    assert is_stopped() and "heap overflow" in (work / "log").read_text()
    (work / "existing").write_text("kept")
    for profile in [work / "planted", work / "existing", work / "profile"]:
        CONFIGURATION.write_text(f"[setuid]\nabort = off\nheap_profile = {profile}")
        run(program, user=NOBODY)
        assert not (work / "victim").exists() and (work / "existing").read_text() == "kept", profile
    assert (work / "profile").read_text().startswith("heap profile")
    CONFIGURATION.write_text("[setuid]\nenabled = off")
    for owner, mode in [(0, 0o664), (0, 0o646), (NOBODY, 0o644)]:
        os.chown(CONFIGURATION, owner, 0)
        CONFIGURATION.chmod(mode)
        assert is_stopped(warning="not only root can write it")

    # The file takes absolute paths only, so a relative one must be compiled in.
    CONFIGURATION.unlink()
    (work / "options.c").write_text('const char *ravelin_options = "log=./victim";')
    run("gcc", "-w", "-fno-builtin", "-rdynamic", ROOT / "examples/overflow.c", work / "options.c", "-o", program)
    program.chmod(0o4755)
    outcome = run(program, user=NOBODY, cwd=work, check=False)
    assert "permission denied" in outcome.stderr and not (work / "victim").exists(), outcome


def main() -> None:
    work = Path(tempfile.mkdtemp(dir=sys.argv[2]))
    os.umask(0o022)
    planted = ["-g", "-shared", "-fPIC", "-Wl,--build-id", ROOT / "tests/servers/planted.c"]
    take_over_etc_and_dev(work)
    (work / "debug").mkdir()
    run("gcc", "-w", "-fno-builtin", *planted, "-o", work / "debug/unstripped")
    run("objcopy", "--strip-all", work / "debug/unstripped", work / "planted.so")
    run("gcc", "-w", "-fno-builtin", ROOT / "examples/overflow.c", "-o", work / "overflow")

    sections = f"[nginx]\nlog = {work}/reports\n[cat]\nenabled = off\n"
    CONFIGURATION.write_text((ROOT / "docs/ravelin.conf").read_text() + sections)
    Path("/etc/ld.so.preload").write_text(shutil.copy(library("libravelin.so"), work))
    assert ravelin("options", "--for", "nginx").returncode == 0
    with listen(work / "reports") as reports:
        survey(work, reports)
        enforce(work, reports)
    check_syslog(work)
    check_setuid(work)
    print("fleet: from survey to enforcement")


if __name__ == "__main__":
    main()
