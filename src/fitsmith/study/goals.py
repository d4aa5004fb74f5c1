"""What a study seeks: its objectives, their directions, and bounds on other outputs."""

import math
import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

Objectives = Mapping[str, str]
Constraints = Mapping[str, tuple[float | None, float | None]]
Reported = float | dict[str, float]
"""One point of a learning curve: a value of the first objective, or values by name."""
_DIRECTIONS = ("minimize", "maximize")


class Result(NamedTuple):
    """What one call of the objective gave. `loss` is the first objective's own value."""

    loss: float = math.nan
    values: dict[str, float] | None = None
    info: dict[str, Any] | None = None
    pruned: bool = False


class Goals:
    """`objectives` is empty if the study has one objective with no name."""

    def __init__(
        self,
        maximize: bool = False,
        objectives: Objectives | None = None,
        constraints: Constraints | None = None,
    ) -> None:
        if maximize not in (True, False):
            raise ValueError(f"maximize must be True or False, got {maximize!r}")
        self.objectives = {} if objectives is None else _checked_objectives(objectives)
        self.constraints = {} if constraints is None else _checked_constraints(constraints)
        directions = list(self.objectives.values()) or [_DIRECTIONS[bool(maximize)]]
        if maximize and "minimize" in directions:
            raise ValueError(f"maximize=True contradicts objectives={objectives!r}: leave it out")
        self.maximize = directions[0] == "maximize"
        self.signs = np.array([-1.0 if d == "maximize" else 1.0 for d in directions])
        self.names = list(self.objectives | self.constraints)
        self.is_multi = len(directions) > 1

    def describe(self) -> dict[str, Any]:
        return {
            "maximize": self.maximize,
            "objectives": [list(pair) for pair in self.objectives.items()],
            "constraints": {name: list(bounds) for name, bounds in self.constraints.items()},
        }

    def read(self, returned: Any) -> Result:
        """What an objective returned, or a TypeError that says what it should have."""
        if isinstance(returned, float) and not self.names:
            return Result(float(returned))
        outputs = self._by_name(returned)
        first = next(iter(self.objectives), "loss")
        if not self.objectives and self.maximize and "loss" not in outputs:
            first = "score"
        wanted = list(dict.fromkeys([first, *self.names]))
        numbers = {name: as_number(outputs.pop(name, None)) for name in wanted}
        found = {name: value for name, value in numbers.items() if value is not None}
        if len(found) == len(wanted):
            values = {name: found[name] for name in self.names}
            return Result(found[first], values or None, outputs or None)
        if self.names and math.isnan(found.get(first, 0)):  # a bare NaN marks a failure
            return Result()
        got = f"got {reprlib.repr(returned)}"
        if self.names:
            missing = next(name for name in wanted if name not in found)
            raise TypeError(f"the result must be a dict with a number under {missing!r}; {got}")
        if "score" in outputs and not self.maximize:
            got += ". To seek the highest 'score', pass maximize=True"
        elif isinstance(returned, tuple) and len(returned) > 1:
            got += ". To optimise several values, name them in objectives={...}"
        key = "'score' or 'loss'" if self.maximize else "'loss'"
        raise TypeError(f"the loss must be a number, or a dict with one under {key}; {got}")

    def read_report(self, value: Any) -> Reported:
        if not isinstance(value, Mapping):
            if (number := as_number(value)) is not None:
                return number
        elif value and all(name in self.objectives for name in value):
            numbers = {name: as_number(each) for name, each in value.items()}
            if None not in numbers.values():
                return {name: number for name, number in numbers.items() if number is not None}
        by_name = f", or a dict of numbers for {list(self.objectives)}" if self.objectives else ""
        raise TypeError(f"the reported value must be a number{by_name}; got {reprlib.repr(value)}")

    def losses(self, loss: float, values: Mapping[str, float] | None) -> np.ndarray:
        """A result's objectives, all to be minimised. NaN where it has none."""
        if not self.is_multi:
            return self.signs * loss
        return self.signs * [(values or {}).get(name, math.nan) for name in self.objectives]

    def curve(self, reports: Mapping[float, Reported]) -> tuple[np.ndarray, np.ndarray]:
        """The steps in order, and a row of `losses` for each."""
        steps, names = sorted(reports), list(self.objectives) or [""]
        rest = [math.nan] * (len(names) - 1)
        rows = [
            [value.get(name, math.nan) for name in names]
            if isinstance(value := reports[step], dict)
            else [value, *rest]
            for step in steps
        ]
        return np.array(steps, dtype=float), self.signs * np.reshape(rows, (-1, len(names)))

    def violations(self, values: Mapping[str, float] | None) -> list[float]:
        """For each bound, how far a result is past it. That is negative if it is within."""
        return [
            sign * ((values or {}).get(name, math.nan) - bound)
            for name, bounds in self.constraints.items()
            for sign, bound in zip((-1, 1), bounds, strict=True)
            if bound is not None
        ]

    def shortfall(self, values: Mapping[str, float] | None) -> float:
        """0 for a feasible result, and otherwise its violations as shares of their bounds."""
        bounds = [b for pair in self.constraints.values() for b in pair if b is not None]
        pairs = zip(self.violations(values), bounds, strict=True)
        return sum(max(violation, 0) / (abs(bound) or 1) for violation, bound in pairs)

    def _by_name(self, returned: Any) -> dict[str, Any]:
        if isinstance(returned, Mapping):
            return dict(returned)
        is_row = isinstance(returned, tuple | list | np.ndarray) and np.shape(returned) != ()
        if is_row and self.objectives and len(returned) == len(self.objectives):
            return dict(zip(self.objectives, returned, strict=True))
        return {next(iter(self.objectives), "loss"): returned}


def as_number(value: Any) -> float | None:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, str | bytes | np.complexfloating):
        return None
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _checked_objectives(objectives: Any) -> dict[str, str]:
    pairs = objectives.items() if isinstance(objectives, Mapping) else ()
    if not pairs or not all(isinstance(n, str) and d in _DIRECTIONS for n, d in pairs):
        raise ValueError(
            "objectives must be a dict of names and directions, such as "
            f"{{'error': 'minimize', 'speed': 'maximize'}}; got {objectives!r}"
        )
    return dict(pairs)


def _checked_constraints(constraints: Any) -> dict[str, tuple[float | None, float | None]]:
    def refusal(got: Any) -> ValueError:
        return ValueError(
            "constraints must be a dict of names and (low, high) bounds, of which one may be "
            f"None, such as {{'ms': (None, 20)}}; got {got!r}"
        )

    if not isinstance(constraints, Mapping):
        raise refusal(constraints)
    checked = {}
    for name, bounds in constraints.items():
        is_pair = isinstance(name, str) and isinstance(bounds, tuple | list) and len(bounds) == 2
        if not is_pair or not all(b is None or isinstance(b, Real) for b in bounds):
            raise refusal({name: bounds})
        low = -math.inf if bounds[0] is None else float(bounds[0])
        high = math.inf if bounds[1] is None else float(bounds[1])
        if not low <= high or (math.isinf(low) and math.isinf(high)):
            raise refusal({name: bounds})
        checked[name] = None if math.isinf(low) else low, None if math.isinf(high) else high
    return checked
