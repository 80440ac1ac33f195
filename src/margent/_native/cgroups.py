"""The memory limit that Linux's control groups put on this process, as in a container."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def memory_bytes() -> float:
    """Return the tightest limit on this process's group and its ancestors, or infinity."""
    limit = math.inf
    for path in _limit_files():
        with contextlib.suppress(OSError, ValueError):  # No limit is a missing file, or "max".
            limit = min(limit, int(path.read_bytes()))
    return limit


def _limit_files() -> Iterator[Path]:
    if not os.access(_MEMBERSHIP, os.R_OK):
        return
    for line in _MEMBERSHIP.read_bytes().splitlines():
        _, controllers, path = os.fsdecode(line).split(":", 2)
        leaf = PurePosixPath(path.lstrip("/"))
        # The last parent is the mount itself, which is where a container finds its own group.
        for group in (leaf, *leaf.parents):
            if not controllers:  # Version 2 has one tree for all controllers.
                yield _MOUNT / group / "memory.max"
            elif "memory" in controllers.split(","):
                yield _MOUNT / controllers / group / "memory.limit_in_bytes"
