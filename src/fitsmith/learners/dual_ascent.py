"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), for bags of tokens.

A few passes over the rows do what takes L-BFGS fifty, and it keeps one copy of the slopes where
L-BFGS keeps a dozen. As in `walking`, no index is checked.
"""

import numpy as np
from numba import njit, uint64

from fitsmith.learners.walking import Array, compiled

SQUARES, LOGISTIC, SOFTMAX = range(3)
"""The losses. Under the first two, the outputs are independent of each other."""


@njit(fastmath=True, error_model="numpy", inline="always")
def _logistic_step(score: float, fitted: float, reach: float) -> float:
    """`_softmax_step` for two classes."""
    probability = 1 / (1 + np.exp(-min(max(score, -20), 20)))
    yes, no = max(probability, abs(fitted)), max(1 - probability, abs(1 - fitted))
    return (probability - fitted) / (1 + reach * yes * no / (yes + no))


@njit(fastmath=True, error_model="numpy", inline="always")
def _softmax_step(scores: Array, fitted: Array, reach: float, steps: Array) -> None:
    """A Newton step of a row's fitted probabilities towards the softmax of its scores.

    `reach` is how far a score falls as its fitted probability rises. Each class takes the larger
    of its two probabilities as its curvature, so that the step falls short and never overshoots.
    """
    highest, total = scores.max(), np.float32(0)
    for k in range(len(scores)):
        scores[k] = np.exp(max(scores[k] - highest, np.float32(-20)))
        total += scores[k]
    excess = room = np.float32(0)
    for k in range(len(scores)):
        probability = scores[k] / total
        curvature = max(probability, abs(fitted[k]))
        damping = np.float32(1) / (np.float32(1) + reach * curvature)
        steps[k], scores[k] = (probability - fitted[k]) * damping, curvature * damping
        excess += steps[k]
        room += scores[k]
    for k in range(len(scores)):  # the probabilities must still sum to one
        steps[k] -= excess / room * scores[k]


@compiled(
    "void(i4[::1], i4[::1], f4[::1], i8[::1], f4[::1], f4[::1], f4[:, ::1], f4[::1], f4[::1], i8)",
    fastmath=True,
    error_model="numpy",
)
def ascend(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    gains: Array,
    squares: Array,
    fitted: Array,
    slopes: Array,
    intercept: Array,
    loss: int,
) -> None:
    """Update `fitted` for each of `rows` in turn, and keep the coefficients in step with it.

    The slopes, flattened from columns x outputs, are the sum over the rows of
    gain x values x (target - fitted).
    `squares` are the rows' squared lengths, with a one for the intercept.
    """
    width = uint64(len(intercept))
    scores, steps = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in rows:
        first, last = uint64(starts[row]), uint64(starts[row + 1])
        for k in range(width):
            scores[k] = intercept[k]
        if width < 4:  # a loop this short costs more than its additions
            for k in range(width):
                total = np.float32(0)
                for cell in range(first, last):
                    total += values[cell] * slopes[uint64(columns[cell]) * width + k]
                scores[k] += total
        else:
            for cell in range(first, last):
                at, value = uint64(columns[cell]) * width, values[cell]
                for k in range(width):
                    scores[k] += value * slopes[at + k]
        reach = gains[row] * squares[row]
        if loss == SOFTMAX:
            _softmax_step(scores, fitted[row], reach, steps)
        for k in range(width):
            if loss == SQUARES:
                steps[k] = (scores[k] - fitted[row, k]) / (1 + reach)
            elif loss == LOGISTIC:
                steps[k] = _logistic_step(scores[k], fitted[row, k], reach)
            fitted[row, k] += steps[k]
            steps[k] *= gains[row]
            intercept[k] -= steps[k]
        if width < 4:
            for k in range(width):
                step = steps[k]
                for cell in range(first, last):
                    slopes[uint64(columns[cell]) * width + k] -= values[cell] * step
        else:
            for cell in range(first, last):
                at, value = uint64(columns[cell]) * width, values[cell]
                for k in range(width):
                    slopes[at + k] -= value * steps[k]
