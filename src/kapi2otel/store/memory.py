"""How much memory the store may take on this machine."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kapi2otel import limits


def store_memory(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Leave half of what there is to Python and the workers."""
    return min([limits.STORE_MEMORY, *(size // 2 for size in _ceilings(cgroup) if size > 0)])


def _ceilings(cgroup: Path) -> Iterator[int]:
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such file, or "max"
            yield int((cgroup / file).read_text())
    if sys.platform != "win32":
        yield os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
