"""Types at an interactive shell on a pseudo-terminal, which runs a program through `ravelin run`."""

import os
import pty
import signal
import sys

PROGRAM = """
import os, signal
awaited = {signal.SIGINT, signal.SIGCONT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("terminal", [os.isatty(n) for n in range(3)], os.tcgetpgrp(2) == os.getpgrp(), flush=True)
print("read", input(), os.getppid(), "is my parent", flush=True)
interrupts = 0
while (got := signal.sigwaitinfo(awaited)).si_signo != signal.SIGUSR1:
    interrupts += got.si_signo == signal.SIGINT
    print("got", signal.Signals(got.si_signo).name, "from", got.si_pid, flush=True)
exit(40 + interrupts)
"""


def type_and_expect(terminal: int, keys: bytes, wanted: bytes) -> bytes:
    os.write(terminal, keys)
    seen = b""
    while not seen.endswith(wanted):
        seen += os.read(terminal, 1)
        os.write(1, seen[-1:])
    return seen


def main() -> None:
    shell, terminal = pty.fork()
    if shell == 0:
        for inherited in (signal.SIGINT, signal.SIGTSTP):
            signal.signal(inherited, signal.SIG_DFL)
        os.environ.update(RAVELIN=sys.argv[1], PYTHON=sys.executable, PROGRAM=PROGRAM)
        os.environ.update(PS1="ready> ", HISTFILE="", LC_ALL="C")
        os.execvp("bash", ["bash", "--norc", "--noediting", "-i"])
    signal.alarm(300)
    type_and_expect(terminal, b"", b"ready> ")
    type_and_expect(terminal, b'"$RAVELIN" run "$PYTHON" -c "$PROGRAM"\n', b"terminal [True, True, True] True")
    type_and_expect(terminal, b"hello\n", b"read hello ")
    parent = int(type_and_expect(terminal, b"", b"is my parent").split()[0])
    type_and_expect(terminal, b"\x03", b"got SIGINT from 0")
    type_and_expect(terminal, b"\x1a", b"Stopped")
    type_and_expect(terminal, b"fg\n", b"got SIGCONT")
    os.kill(parent, signal.SIGUSR1)
    type_and_expect(terminal, b"", b"ready> ")
    type_and_expect(terminal, b"first=$?\n", b"ready> ")

    # `timeout` leaves the process group that the terminal signals.
    sleeper = b"sh -c 'echo asleep $((1 + 1)); exec sleep 600'"
    type_and_expect(terminal, b'"$RAVELIN" run timeout 600 ' + sleeper + b"\n", b"asleep 2")
    type_and_expect(terminal, b"\x03", b"ready> ")
    type_and_expect(terminal, b"exit $first\n", b"exit")
    print("\nstatus", os.waitstatus_to_exitcode(os.waitpid(shell, 0)[1]))


main()
