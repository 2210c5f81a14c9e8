"""Runs one program, and refuses a run that went wrong."""

import os
import signal
import subprocess
from dataclasses import dataclass

TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Sample:
    output: str
    seconds: float
    """For the whole program; for a server, per request."""
    peak_kib: int
    p99_seconds: float = 0.0
    slowest_seconds: float = 0.0


class BenchError(Exception):
    """A failure that is shown to the user without a traceback."""


class ProgramFailed(BenchError):
    def __init__(self, command: list[str], status: int, errors: str) -> None:
        super().__init__(f"`{' '.join(command)}` ended with status {status} and wrote:\n{errors}".strip())
        self.status = status


def output_of(command: list[str], seconds: int = TIMEOUT_SECONDS) -> str:
    """Anything on stderr is a failure: a report, a refused option, or a library that did not load."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True) as child:
        try:
            output, errors = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise BenchError(f"`{' '.join(command)}` took more than {seconds} s") from None
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode != 0 or errors:
        raise ProgramFailed(command, child.returncode, errors)
    return output
