"""How much memory there is, and how much of it a search is using."""

import math
import re
from contextlib import suppress
from numbers import Real
from pathlib import Path

import psutil

OUT_OF_MEMORY = "over memory_limit"
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)
_SMALLEST = 100e6  # less is surely a mistake, such as a count of gigabytes
_USABLE_SHARE = 0.9  # leaves room for the system and other programs
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller, for versions 2 and 1 of Linux's control groups."""


def memory_bytes(limit: float | str | None) -> float:
    """`memory_limit` in bytes. None is nine tenths of what the machine or container has."""
    if limit is None:
        return _USABLE_SHARE * min([psutil.virtual_memory().total, *container_limits()])
    size = float(limit) if isinstance(limit, Real) else math.nan
    if isinstance(limit, str) and (match := _SIZE.fullmatch(limit)):
        power = "kmgt".index(match[2].lower()) + 1
        size = float(match[1]) * (1024 if match[3] else 1000) ** power
    if not size >= _SMALLEST:
        raise ValueError(
            f"memory_limit must be a size such as '4GB', or a number of bytes, of at least "
            f"{size_in_words(_SMALLEST)}; got {limit!r}."
        )
    return size


def container_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control group, and of each group above it."""
    limits = []
    with suppress(FileNotFoundError):  # not Linux
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            for level in [Path(group), *Path(group).parents] if controller in _LIMIT_FILES else []:
                folder = root / "sys/fs/cgroup" / controller / level.relative_to("/")
                with suppress(OSError, ValueError):  # hidden from a container, or "max"
                    limits.append(int((folder / _LIMIT_FILES[controller]).read_text()))
    return limits


def in_use() -> int:
    """Bytes that this process holds."""
    return int(psutil.Process().memory_info().rss)


def greediest(pids: list[int], limit: float) -> int | None:
    """If this process and these workers together are over the limit, the worker with most."""
    with suppress(psutil.Error):  # one has just died, which frees its share
        workers = [psutil.Process(pid) for pid in pids]
        # The quick figure counts an inherited page once for each process, so it is an upper bound.
        if in_use() + sum(worker.memory_info().rss for worker in workers) > limit:
            own = {worker.pid: _unshared(worker) for worker in workers}
            if in_use() + sum(own.values()) > limit:
                return max(own, key=own.__getitem__)
    return None


def _unshared(worker: psutil.Process) -> int:
    try:
        return int(worker.memory_full_info().uss)
    except psutil.AccessDenied:  # on macOS, where workers are not forked and so share little
        return int(worker.memory_info().rss)


def size_in_words(size: float) -> str:
    return f"{size / 1e9:.3g} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
