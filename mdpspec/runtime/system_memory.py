"""Finds how much memory the machine, `ulimit` and a container leave to this process."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def free_bytes() -> int:
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            free.append(address_space - process.memory_info().vms)
        free += _free_in_cgroups()
    return max(min(free), 0)


def _free_in_cgroups() -> Iterator[int]:
    """Yield the bytes that each cgroup's cap leaves free.

    All of a group's processes count against its cap, but the cached files that it can drop do not.
    """
    for group, cap_file, counter in _memory_cgroups():
        with suppress(OSError, ValueError):  # a group without a cap has no such file, or "max" in it
            cap = int((group / cap_file).read_text())
            yield cap - resident_bytes()
            counters = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
            yield cap - int(counters.get(counter, 0))


def _memory_cgroups() -> Iterator[tuple[Path, str, str]]:
    """Yield the folder of this process's cgroup and of each parent, with the names of its cap file and usage counter.

    A container may be told its path on the host, and yet have its own group mounted as the root. The root is among the
    parents, so that case is covered.
    """
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text(errors="surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:  # version 2
                root, cap_file, counter = _CGROUPS, "memory.max", "anon"
            elif "memory" in controllers.split(","):
                root, cap_file, counter = _CGROUPS / "memory", "memory.limit_in_bytes", "total_rss"
            else:
                continue
            group = PurePosixPath(path.lstrip("/"))
            for each in (group, *group.parents):
                yield root / each, cap_file, counter
