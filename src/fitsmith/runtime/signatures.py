"""What public signatures share: their parameters' types, and their docstrings' entries."""

import inspect
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike


class Splitter(Protocol):
    """A cross-validator of scikit-learn's, such as `KFold`."""

    def split(self, *args: Any, **kwargs: Any) -> Any: ...


class DaskClient(Protocol):
    """A `distributed.Client`, which need not be installed."""

    def scheduler_info(self) -> Any: ...


FilePath: TypeAlias = str | os.PathLike[str]
CVSpec: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
MetricSpec: TypeAlias = str | Callable[..., Any]
RandomStateSpec: TypeAlias = int | np.random.RandomState
SchedulerSpec: TypeAlias = str | DaskClient

_Documented = TypeVar("_Documented", bound=Callable[..., Any])
_ENTRY = re.compile(r"^(\w+) : (.*?)(?:, default=.*)?((?:\n    .*)+)", re.MULTILINE)
_NAMES = re.compile(r"^\w+(?:, \w+)*$(?!\n[- ])", re.MULTILINE)


def shares_entries(*sources: str | None) -> Callable[[_Documented], _Documented]:
    """A decorator for numpydoc docstrings, so that a parameter is described only once.

    A line that only lists names is replaced by their entries in the `sources`, each with the
    default that the decorated signature gives it.
    """
    entries = {
        name: (kind, text)
        for source in sources
        for name, kind, text in _ENTRY.findall(inspect.cleandoc(source or ""))
    }

    def decorate(target: _Documented) -> _Documented:
        parameters = inspect.signature(target).parameters.values()
        defaults = {
            p.name: f", default={p.default!r}" for p in parameters if p.default is not p.empty
        }

        def entry(name: str) -> str:
            kind, text = entries[name]
            return f"{name} : {kind}{defaults.get(name, '')}{text}"

        if target.__doc__:  # `python -OO` leaves none
            doc = inspect.cleandoc(target.__doc__)
            target.__doc__ = _NAMES.sub(
                lambda line: "\n".join(map(entry, line[0].split(", "))), doc
            )
        return target

    return decorate
