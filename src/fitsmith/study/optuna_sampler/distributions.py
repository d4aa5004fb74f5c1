"""Optuna's distributions as parameters. A *code* is a number's value or an option's index."""

import math
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from fitsmith.space import Choice, Cube, Float, Int
from fitsmith.space.parameters import LARGEST_INT, Parameter
from fitsmith.space.rules import Rules, SpaceColumn


def parameter_of(distribution: Any) -> Parameter:
    """A choice is among the indices that Optuna can record: the first of equal options."""
    if isinstance(distribution, CategoricalDistribution):
        options: Any = distribution.choices
        indices = sorted(set(map(int, map(distribution.to_internal_repr, options))))
        if _are_amounts([options[index] for index in indices]):
            return Choice(sorted(indices, key=options.__getitem__), ordered=True)
        return Choice(indices)
    low, high, log = distribution.low, distribution.high, distribution.log
    if not isinstance(distribution, IntDistribution):
        return Float(low, high, log, distribution.step)
    if max(-low, high) > LARGEST_INT:
        return Float(low, high, log)
    return Int(low, high, log, distribution.step)


def value_of(distribution: Any, code: float) -> Any:
    """What the objective gets for a code: an option, or the nearest number that is allowed."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[int(code)]
    if isinstance(distribution, IntDistribution):
        low, step = distribution.low, distribution.step
        return min(low + max(0, round((code - low) / step)) * step, distribution.high)
    return Float(distribution.low, distribution.high, step=distribution.step).nearest(code)


def value_at(distribution: BaseDistribution, position: float) -> Any:
    """The value at a position from 0 to 1 in a distribution's range."""
    if isinstance(distribution, CategoricalDistribution):
        count = len(distribution.choices)
        return distribution.choices[min(int(position * count), count - 1)]
    cube = _axis(distribution)
    return value_of(distribution, cube.point(np.full(cube.dims, position))[0])


def position_of(distribution: BaseDistribution, value: float) -> float:
    units = _axis(distribution).units(np.array([value]))
    return float(units[0]) if len(units) else 0.5


def is_within(distribution: Any, value: Any) -> bool:
    return isinstance(value, Real) and distribution.low <= value <= distribution.high


@lru_cache(maxsize=1024)
def _axis(distribution: BaseDistribution) -> Cube:
    columns = [SpaceColumn("", parameter_of(distribution))]
    return Cube(columns, Rules(columns, []))


def _are_amounts(options: list[Any]) -> bool:
    """Optuna has no ordinal distribution, so sizes such as 16, 32 and 64 come as categories.

    Consecutive integers are labels, or they would have come from `suggest_int`.
    """
    if len(options) < 3 or not all(type(o) in (int, float) and math.isfinite(o) for o in options):
        return False
    return bool((np.diff(sorted(options)) != 1).any())
