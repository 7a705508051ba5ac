"""The cores and memory that this process may use: the machine's, or its container's where that is less.

Linux sets a container's limits in control groups. A group is bound by the limits of all its ancestors too, and
versions 1 and 2 keep them in different files.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_VERSION_2 = ""  # its one hierarchy is listed without the name of a controller


def cores() -> int:
    """How many threads of this process can run at once."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(allowed, _processor_quota()))


def memory_bytes() -> float:
    """How much memory this process can have. It is infinite where the system does not say."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for (limit,) in _limits(_VERSION_2, "memory.max"):
        limits.append(limit)
    for (limit,) in _limits("memory", "memory.limit_in_bytes"):
        limits.append(limit)
    return min(limits)


@cache
def _processor_quota() -> float:
    """The processor time that the container may use, in whole cores. It is infinite without a limit."""
    limits = [*_limits(_VERSION_2, "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((math.ceil(quota / period) for quota, period in limits), default=math.inf)


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for the process's own group and each ancestor that sets a limit."""
    own = _own_group(controller)
    for group in (own, *own.parents):
        folder = _GROUPS / controller / group
        with suppress(OSError, ValueError):  # the group is hidden from the container, or its limit is "max"
            numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
            if min(numbers) > 0:  # version 1 writes −1 for no limit
                yield numbers


def _own_group(controller: str) -> PurePosixPath:
    """The process's group in a controller's hierarchy, as a path from its root."""
    with suppress(OSError):  # not Linux
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller in controllers.split(","):
                return PurePosixPath(group.lstrip("/"))
    return PurePosixPath()
