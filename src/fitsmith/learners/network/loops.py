"""The compiled passes of a training step. As in `walking`, no index is checked."""

from typing import Any

import numpy as np
from numba import float32, njit, uint64

from fitsmith.learners.network.curves import LAST_PLACE, PER_UNIT, REACH
from fitsmith.learners.walking import Array, compiled

_OPTIONS = {"fastmath": {"contract", "nsz"}, "error_model": "numpy"}
MOMENTUM, _SQUARES_KEPT = np.float32(0.9), np.float32(0.98)
_LEAST_SLOPE = np.float32(1e-12)
"""Without it, a dead unit's moments would decay to denormal numbers, which are slow."""


@njit(inline="always")
def _place(value: Any) -> tuple[Any, Any]:
    """The knot before a value, and the share of the way to the next."""
    place: Any = (value + float32(REACH)) * PER_UNIT
    place = min(place, LAST_PLACE) if place > 0 else float32(0)
    return uint64(place), place - np.floor(place)


@compiled("void(f4[:,::1], i8[::1], f4[:,:,::1], f4[:,::1])", **_OPTIONS)
def embed(x: Array, columns: Array, curves: Array, inputs: Array) -> None:
    """Fill the inputs after `x`'s own, from knots x columns x curves."""
    count = curves.shape[2]
    for row in range(len(x)):
        for at in range(len(columns)):
            knot, share = _place(x[row, uint64(columns[at])])
            for curve in range(count):
                low, high = curves[knot, at, curve], curves[knot + uint64(1), at, curve]
                inputs[row, uint64(x.shape[1] + at * count + curve)] = low + share * (high - low)


@compiled("void(f4[:,::1], i8[::1], f4[:,:,::1], f4[:,::1])", **_OPTIONS)
def embed_backward(x: Array, columns: Array, d_curves: Array, d_inputs: Array) -> None:
    count = d_curves.shape[2]
    for row in range(len(x)):
        for at in range(len(columns)):
            knot, share = _place(x[row, uint64(columns[at])])
            for curve in range(count):
                slope = d_inputs[row, uint64(x.shape[1] + at * count + curve)]
                d_curves[knot, at, curve] += slope - share * slope
                d_curves[knot + uint64(1), at, curve] += share * slope


@compiled("void(f4[:,::1], f4[::1], f4[::1])", **_OPTIONS)
def activate(hidden: Array, bias: Array, masks: Array) -> None:
    """The bias, ReLU and dropout."""
    rows, width = hidden.shape
    for row in range(rows):
        for unit in range(width):
            active = max(hidden[row, unit] + bias[unit], float32(0))
            hidden[row, unit] = active * masks[uint64(row * width + unit)]


@compiled("void(f4[:,::1], f4[:,::1], f4, f4[::1])", **_OPTIONS)
def activate_backward(delta: Array, hidden: Array, gain: float, d_bias: Array) -> None:
    """`gain` is the mask's value for the units that dropout kept."""
    for unit in range(len(d_bias)):
        d_bias[unit] = 0
    for row in range(len(delta)):
        for unit in range(len(d_bias)):
            slope = delta[row, unit] * (gain if hidden[row, unit] > 0 else float32(0))
            delta[row, unit] = slope
            d_bias[unit] += slope


@compiled("void(f4[::1], f4[::1], f4[::1], i8)", **_OPTIONS)
def adam(gradient: Array, mean: Array, square: Array, step: int) -> None:
    """Overwrite the gradient with Adam's direction (Kingma and Ba, 2015)."""
    unbiased = float32(np.sqrt(1 - _SQUARES_KEPT ** float(step)) / (1 - MOMENTUM ** float(step)))
    for at in range(len(gradient)):
        slope = gradient[at] + _LEAST_SLOPE
        mean[at] += float32(1 - MOMENTUM) * (slope - mean[at])
        square[at] += float32(1 - _SQUARES_KEPT) * (slope * slope - square[at])
        gradient[at] = unbiased * mean[at] / (np.sqrt(square[at]) + float32(1e-8))


@compiled("void(f4[::1], f4[::1])", **_OPTIONS)
def nesterov(gradient: Array, momentum: Array) -> None:
    """Overwrite the gradient with the momentum's next direction."""
    for at in range(len(gradient)):
        momentum[at] = MOMENTUM * momentum[at] + gradient[at] + _LEAST_SLOPE
        gradient[at] += MOMENTUM * momentum[at]


@compiled("void(f4[::1], f4[::1], f4, f4)", **_OPTIONS)
def mix(values: Array, added: Array, kept: float, factor: float) -> None:
    for at in range(len(values)):
        values[at] = kept * values[at] + factor * added[at]
