"""The allocators under comparison, and how a program is started on one."""

from dataclasses import dataclass
from pathlib import Path

RAVELIN = Path("target/release/libravelin.so")
PEER_FOLDER = Path("target/peers")


@dataclass(frozen=True)
class Allocator:
    name: str
    library: Path | None = None
    options: str = ""

    def wrap(self, command: tuple[str, ...]) -> list[str]:
        """Runs `command` in a clean environment, where no stray variable tunes an allocator."""
        preload = self.library.resolve() if self.library else ""
        return ["env", "-i", f"LD_PRELOAD={preload}", f"RAVELIN_OPTIONS={self.options}", *command]


def parse(text: str) -> Allocator:
    """Reads `LIBRARY` or `LIBRARY@OPTIONS`."""
    library, _, options = text.partition("@")
    return Allocator(f"{Path(library).stem} {options}".strip(), Path(library), options)


GLIBC = Allocator("glibc")
DEFAULT = Allocator("Ravelin", RAVELIN)
PROFILES = [
    DEFAULT,
    *(Allocator(f"Ravelin {name}", RAVELIN, f"profile={name}") for name in ("lean", "strict", "sweep")),
]
PEERS = [
    Allocator("mimalloc secure", PEER_FOLDER / "mimalloc_secure.so"),
    Allocator("Scudo", PEER_FOLDER / "scudo.so"),
    Allocator("hardened_malloc", PEER_FOLDER / "hardened_malloc.so"),
]

_DEFENCES = {
    "delayed reuse": "delay=1",
    "random slot choice": "candidates=1,entropy=0",
    "random offsets": "offset_reserve=0,min_offsets=1,entropy=5",
    "guard pages between sub-bags": "guard_rate=0",
    "the patrol": "neighbours=0",
    "the patrol and canaries": "neighbours=0,canary=off",
    "the patrol, wiping and scanning": "wipe=off",
}
_ALL = "delay=0,candidates=1,entropy=0,offset_reserve=0,min_offsets=1,guard_rate=0,canary=off,wipe=off"
SWITCHED_OFF = [
    *(Allocator(name, RAVELIN, options) for name, options in _DEFENCES.items()),
    Allocator("all of the above", RAVELIN, _ALL),
    Allocator("huge pages (a tuning, not a defence)", RAVELIN, "huge_pages=off"),
    Allocator("added: 8 bits of entropy", RAVELIN, "entropy=8"),
    Allocator("added: 4 buckets", RAVELIN, "buckets=4"),
    Allocator("added: 8 buckets", RAVELIN, "buckets=8"),
]
