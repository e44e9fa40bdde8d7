"""The cores and the memory that this process may use: in a container, less than the host has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

ROOT = Path("/")


def usable_cores() -> int:
    """The cores that the process may run on, or fewer under a CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota(ROOT)))


def refuse_oversize(shape: tuple[int, ...], way_out: str) -> None:
    """Refuse a dense result that exceeds all memory: filling it would get the process killed."""
    size, limit = 8 * math.prod(shape), memory_limit(ROOT)
    if size > limit:
        raise ValueError(
            f"a dense result of shape {shape} needs {size / 1e9:,.1f} GB, and there are "
            f"{limit / 1e9:,.1f} GB of memory; {way_out}"
        )


@cache
def cpu_quota(root: Path) -> float:
    """The cores' worth of time that Linux's control groups allow; infinite if they set no limit."""
    quota = math.inf
    for group in _control_groups(root, "cpu"):
        version_2 = _numbers(group / "cpu.max")
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match version_2 or version_1:
            case [allowed, period]:
                quota = min(quota, allowed / period)
    return quota


@cache
def memory_limit(root: Path) -> float:
    """The bytes of memory that the machine has or its control groups allow; infinite if unknown."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _control_groups(root, "memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's group and of those above it, whose limits all apply."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # Version 1 mounts each controller apart; version 2 has one tree, and names none.
        mount = root / "sys/fs/cgroup" / (controller if controllers else "")
        group = PurePosixPath(path.lstrip("/"))
        yield from (mount / folder for folder in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """The numbers in a file, without the "max" or -1 that stands for no limit."""
    return [int(word) for word in _text(file).split() if word.isdigit()]


def _text(file: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return ""
