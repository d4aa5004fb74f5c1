"""The kernels' similarities in one compiled pass, where NumPy makes up to six."""

import math

import numpy as np
from numba import njit

from fitsmith.learners.walking import Array, compiled

_OPTIONS = {"fastmath": {"contract", "nsz"}, "error_model": "numpy"}
_LOG_2, _FARTHEST = math.log(2), 700.0
_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
"""Of the exponential. Within half of log 2, it is exact to double precision."""


@njit(inline="always")
def _decay(distance: float) -> float:
    """exp(-distance), by arithmetic that compiles to vector instructions."""
    distance = min(distance, _FARTHEST)
    halvings = np.rint(distance * (1 / _LOG_2))
    rest, total = halvings * _LOG_2 - distance, 0.0
    for coefficient in _SERIES:
        total = total * rest + coefficient
    return total * np.int64(1023 - np.int32(halvings) << 52).view(np.float64)


@compiled("void(f8[::1], i8, f8)", **_OPTIONS)
def overwrite(squares: Array, shape: int, jitter: float) -> None:
    """Squared distances become similarities: of shape 0 Laplace, 1 Matérn or 2 Gauss."""
    if shape == 0:
        for at in range(len(squares)):
            squares[at] = _decay(np.sqrt(squares[at]))
    elif shape == 1:
        for at in range(len(squares)):
            distance = 2 * np.sqrt(squares[at])
            squares[at] = (1 + distance) * _decay(distance)
    else:
        for at in range(len(squares)):
            squares[at] = _decay(squares[at] - jitter)
