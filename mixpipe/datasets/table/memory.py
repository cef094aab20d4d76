"""How much memory reading a file may take."""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from mixpipe.core.errors import MixpipeError

BATCH_BYTES = 2**19, 2**24
"""The least and the most. Shorter batches are slow, and longer ones are no faster."""
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def allowance(max_memory: str | float | None) -> int:
    """In bytes. Half of what is free by default, which leaves the rest to the fit."""
    if max_memory is None:
        held = psutil.Process().memory_info().rss
        return max(1, min([psutil.virtual_memory().available, *(n - held for n in _limits())]) // 2)
    size = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d\d?)?) *(?:([kmgt])(i?))?b?", str(max_memory).lower())
    if not size or not float(size[1]):
        raise MixpipeError(
            f"dataset.max_memory is {max_memory!r}, not a size such as 500MB or 2GiB."
        )
    return int(float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " "))


def batch_bytes(allowed: int) -> int:
    """Parsing and converting a batch takes several times its size."""
    least, most = BATCH_BYTES
    return min(max(allowed // 48, least), most)


def _limits() -> list[int]:
    """Those of a container or a batch job, which psutil does not see."""
    limits = []
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        file, own = "memory.limit_in_bytes" if controller else "memory.max", PurePosixPath(name[1:])
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # No such file, or "max".
                limits.append(int((GROUPS / controller / group / file).read_text()))
    return limits
