"""The kinds of parameter. Each maps its values to one float of a point, and back, exactly."""

import math
import re
from collections.abc import Iterable, Mapping, Set, Sized
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from fitsmith.runtime.signatures import shares_entries

LARGEST_INT = 2**53  # beyond it a float no longer tells neighbours apart
MAX_OPTIONS = 1_000_000
_STEP_TOLERANCE = 1e-6  # as a share of a step, for values that went through float arithmetic


class Float:
    """A real-valued parameter.

    Parameters
    ----------
    low : float
        The smallest value.
    high : float
        The largest value, which is included.
    log : bool, default=False
        Whether to search on a logarithmic scale. `low` must then be above 0.
    step : float or None, default=None
        If given, only the values `low + k * step` are tried.
    default : float or None, default=None
        The value to try first, and to use where a config leaves the parameter out.
    """

    def __init__(
        self,
        low: float,
        high: float,
        log: bool = False,
        step: float | None = None,
        default: float | None = None,
    ) -> None:
        self.low, self.high = self._checked("low", low), self._checked("high", high)
        if not isinstance(log, bool | np.bool_):
            raise ValueError(f"log must be True or False, got {log!r}")
        self.log = bool(log)
        self.step = None if step is None else self._checked("step", step)
        if self.low > self.high:
            raise ValueError(f"low must not exceed high, got low={low!r} and high={high!r}")
        if math.isinf(self.high - self.low):
            raise ValueError(f"the range from {low!r} to {high!r} is too wide for a float")
        if self.log and self.low <= 0:
            raise ValueError(f"a log scale needs low above 0, got {low!r}")
        if self.step is not None and self.step <= 0:
            raise ValueError(f"step must be above 0, got {step!r}")
        self.size = self._count()
        self.has_default = default is not None
        if default is None:
            default = math.sqrt(low) * math.sqrt(high) if log else low / 2 + high / 2
        elif not self.low <= self._checked("default", default) <= self.high:
            raise ValueError(f"default must be from {low!r} to {high!r}, got {default!r}")
        self.default = self.decode(self.nearest(default))

    def _checked(self, name: str, value: Any) -> float:
        if not _is_number(value) or not math.isfinite(value):
            raise ValueError(f"{name} must be a finite number, got {value!r}")
        return float(value)

    def _count(self) -> float:
        if self.step is None:
            return 1 if self.low == self.high else math.inf
        return math.floor((self.high - self.low) / self.step + _STEP_TOLERANCE) + 1

    def code_at(self, index: int) -> float:
        """The value `index` steps above `low`, summed in decimal so that 3 * 0.1 is 0.3."""
        exact = Decimal(repr(self.low)) + index * Decimal(repr(self.step or 0))
        return float(min(float(exact), self.high))

    def nearest(self, value: float) -> float:
        """The closest value that is in bounds and on a step."""
        value = min(max(float(value), self.low), self.high)
        if self.step is None:
            return value
        return self.code_at(int(min(round((value - self.low) / self.step), self.size - 1)))

    def encode(self, value: Any) -> float:
        if _is_number(value) and not math.isnan(value):
            nearest = self.nearest(value)
            if abs(nearest - value) <= _STEP_TOLERANCE * (self.step or 0):
                return nearest
        steps = f" in steps of {self.step}" if self.step else ""
        raise ValueError(f"must be from {self.low} to {self.high}{steps}, got {value!r}")

    def decode(self, code: float) -> Any:
        return float(code)

    def describe(self) -> dict[str, Any]:
        kind = type(self).__name__.lower()
        return {
            "type": kind,
            "low": self.low,
            "high": self.high,
            "log": self.log,
            "step": self.step,
        }

    def __repr__(self) -> str:
        log = ", log=True" if self.log else ""
        step = f", step={self.step}" if self.step else ""
        return f"{type(self).__name__}({self.low}, {self.high}{log}{step})"


@shares_entries(Float.__doc__)
class Int(Float):
    """An integer parameter. All the numbers below must be whole.

    Parameters
    ----------
    low, high, log, step, default
    """

    def __init__(
        self,
        low: int,
        high: int,
        log: bool = False,
        step: int | None = None,
        default: int | None = None,
    ) -> None:
        super().__init__(low, high, log, 1 if step is None else step, default)

    def _checked(self, name: str, value: Any) -> int:
        if not super()._checked(name, value).is_integer() or abs(value) > LARGEST_INT:
            raise ValueError(f"{name} must be a whole number within ±2**53, got {value!r}")
        return int(value)

    def _count(self) -> float:
        return (self.high - self.low) // (self.step or 1) + 1

    def decode(self, code: float) -> Any:
        return int(code)


class Distributed(Float):
    """A real number that is searched evenly over the quantiles of a SciPy distribution."""

    TAIL = 1e-4
    """The share that is left out at each end, where the values may be infinite or not allowed."""

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution
        low, median, high = self.values(np.array([0, 0.5, 1])).tolist()
        is_skewed = low > 0 and median < low + (high - low) / 10  # for the axes of plots
        super().__init__(low, high, log=is_skewed)

    def values(self, units: np.ndarray) -> np.ndarray:
        return self._distribution.ppf(self.TAIL + units * (1 - 2 * self.TAIL))

    def units(self, values: np.ndarray) -> np.ndarray:
        return np.clip((self._distribution.cdf(values) - self.TAIL) / (1 - 2 * self.TAIL), 0, 1)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"type": "float"}


class Choice:
    """A categorical parameter.

    Parameters
    ----------
    options : iterable
        The values to choose among, which may be any objects.
    ordered : bool, default=False
        Whether the options are ordinal, so that neighbours give similar results.
    default : object, optional
        The option to try first, and to use where a config leaves the parameter out.
    """

    def __init__(self, options: Iterable[Any], ordered: bool = False, default: Any = ...) -> None:
        if isinstance(options, str | bytes | Mapping) or not isinstance(options, Iterable):
            raise ValueError(f"options must be a list, got {options!r}")
        if isinstance(options, Sized) and len(options) > MAX_OPTIONS:
            raise ValueError(f"a choice may have {MAX_OPTIONS:,} options, got {len(options):,}")
        if isinstance(options, Set):  # its order changes from one process to the next
            options = sorted(options, key=lambda o: (0, o) if _is_number(o) else (1, _text(o)))
        # An option listed twice would be tried twice.
        self.options = list({_identity(o): o for o in map(_native, options)}.values())
        if not self.options:
            raise ValueError("options must hold at least one value, got none")
        self.ordered = bool(ordered)
        self.size = len(self.options)
        self.has_default = default is not ...
        try:
            self.default = self.options[int(self.encode(default)) if self.has_default else 0]
        except ValueError as error:
            raise ValueError(f"default {error}") from None

    @cached_property
    def _indices(self) -> dict[Any, int]:
        return {_identity(option): index for index, option in enumerate(self.options)}

    def __getstate__(self) -> dict[str, Any]:
        # The index is by `id`, which a copy's options do not share.
        return {name: value for name, value in vars(self).items() if name != "_indices"}

    def code_at(self, index: int) -> float:
        return float(index)

    def encode(self, value: Any) -> float:
        value = _native(value)
        if (index := self._indices.get(_identity(value))) is not None:
            return float(index)
        # A value that went through JSON or pickle: a list for a tuple, 2.0 for 2, a copy.
        for index, option in enumerate(self.options):
            if _alike(option, value):
                return float(index)
        raise ValueError(f"must be one of {_text(self.options)}, got {value!r}")

    def decode(self, code: float) -> Any:
        return _copied(self.options[int(code)])

    def describe(self) -> dict[str, Any]:
        return {
            "type": "choice",
            "options": [label(o) for o in self.options],
            "ordered": self.ordered,
        }

    def __repr__(self) -> str:
        return f"Choice({self.options!r}{', ordered=True' if self.ordered else ''})"


Parameter = Float | Choice


def label(value: Any) -> Any:
    """`value` itself where JSON can hold it, or else a text that is the same in every process."""
    plain = value is None or type(value) in (bool, int, str)
    return value if plain or (type(value) is float and math.isfinite(value)) else _text(value)


def _text(value: Any) -> str:
    if type(value) in (list, tuple):
        inside = ", ".join(map(_text, value))
        return f"[{inside}]" if isinstance(value, list) else f"({inside})"
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(_text, value))) + "}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_text(k)}: {_text(v)}" for k, v in value.items()) + "}"
    if hasattr(value, "__qualname__"):
        return str(value.__qualname__)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(_native(value)))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _native(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _identity(value: Any) -> Any:
    """A key that keeps 1, 1.0 and True apart, and never calls an arbitrary object's `==`."""
    if type(value) in (list, tuple):
        return type(value), tuple(map(_identity, value))
    if type(value) is dict:
        return dict, frozenset((key, _identity(item)) for key, item in value.items())
    return repr(value) if value is None or type(value) in (bool, int, float, str) else id(value)


def _alike(option: Any, value: Any) -> bool:
    if isinstance(option, list | tuple) and isinstance(value, list | tuple):
        return len(option) == len(value) and all(map(_alike, option, value))
    if _is_number(option) and _is_number(value):
        return bool(option == value)
    return type(option) is type(value) and _text(option) == _text(value)


def _copied(value: Any) -> Any:
    """Fresh lists and dicts, so that an objective that edits its config leaves the space alone."""
    if type(value) is list:
        return [_copied(item) for item in value]
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return value
