"""Builds the allocators and the programs that are measured."""

import subprocess
from pathlib import Path

from .allocators import PEER_FOLDER, RAVELIN, Allocator
from .process import BenchError

SOURCES = Path("benches/programs")
OUTPUT = Path("target/bench")
RUST_PROGRAMS = OUTPUT / "macro/release"


def _run(*command: str | Path) -> None:
    if subprocess.run(command, check=False).returncode != 0:
        raise BenchError(f"failed: {' '.join(map(str, command))}")


def _cargo(action: str, package: str, *arguments: str) -> None:
    manifest = f"benches/{package}/Cargo.toml"
    _run("cargo", action, "--quiet", "--manifest-path", manifest, "--target-dir", OUTPUT / package, *arguments)


def libraries(allocators: list[Allocator]) -> None:
    paths = {allocator.library for allocator in allocators if allocator.library}
    if RAVELIN in paths:
        _run("cargo", "build", "--quiet", "--release", "--target-dir", "target")
    if any(path.parent == PEER_FOLDER for path in paths):
        _run("benches/peers/build.sh")
    for path in paths:
        if not path.is_file():
            raise BenchError(f"no such library: {path}")


def native(compiler: str, name: str) -> None:
    source = SOURCES / name
    program = OUTPUT / source.stem
    changed = max(path.stat().st_mtime for path in (source, *SOURCES.glob("*.h")))
    if not program.exists() or program.stat().st_mtime < changed:
        OUTPUT.mkdir(parents=True, exist_ok=True)
        _run(compiler, "-O2", "-Wall", "-Wextra", "-pthread", source, "-o", program)


def workloads() -> None:
    _cargo("build", "macro", "--release", "--locked")
    native("g++", "search_index.cpp")


def scaling_programs() -> None:
    native("gcc", "threads.c")
    native("gcc", "live_blocks.c")


def criterion(*arguments: str) -> None:
    """Builds the Criterion benchmarks, and runs them unless told `--no-run`."""
    _cargo("bench", "micro", *arguments)
