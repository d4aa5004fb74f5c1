"""The one clock that budgets, deadlines and time limits are read from."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_replacements: list[Callable[[], float]] = []


def now() -> float:
    """Seconds from an arbitrary start. Only differences within one process mean anything."""
    return _replacements[-1]() if _replacements else time.perf_counter()


@contextmanager
def replaced_by(source: Callable[[], float]) -> Iterator[None]:
    """Read the time from `source`, so that a test can spend an hour's budget in a second."""
    _replacements.append(source)
    try:
        yield
    finally:
        _replacements.pop()
