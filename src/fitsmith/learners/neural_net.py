"""A multilayer perceptron in NumPy.

Periodic embeddings of the quantities follow Gorishniy et al. (2022), and the learned scale of each
input follows RealMLP (Holzmüller et al., 2024). It trains by AdamW or Muon (Jordan et al., 2024).
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.features.blocks import count_distinct
from fitsmith.graph import Value, concatenate
from fitsmith.learners.activation import to_probabilities
from fitsmith.learners.base import (
    PRODUCT_SECONDS,
    SLOWDOWN,
    Fold,
    Learner,
    Params,
    Predictor,
    activated,
    in_chunks,
)
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.graphs import activated_graph
from fitsmith.learners.objectives import LOG_ODDS, Objective
from fitsmith.runtime import clock
from fitsmith.space import Choice, Float, Int

_CHECKPOINTS = 12
"""Spread evenly over the learning-rate schedule."""
_MAX_PERIODIC = 256
"""Periodic features over all columns, which bounds the first layer's size."""
_PERIODIC_KEYS = ("periodic_columns", "frequency", "phase")
_FEWEST_STEPS = 4 * _CHECKPOINTS
"""So that even the shortest schedule moves between checkpoints."""
_WIDEST, _MOST_EPOCHS = 256, 150
"""Larger networks and longer schedules do not fit a budget of a few minutes on one core."""
_BATCHES_PER_EPOCH, _SMALLEST_BATCH = 16, 48
"""Small tables need many steps, and small batches waste time in NumPy's overhead."""
_WARM_UP_SHARE = 0.1
"""Of the steps, over which the learning rate rises. It then falls linearly to almost zero."""
_TIMED_FROM, _TIMED_TO = 4, 16
"""The steps that are timed to fit the schedule to the deadline. The first few are slower."""
_USABLE_SHARE = 0.85
"""Of the time left. The rest is for scoring checkpoints."""
_MOST_FLAG_VALUES, _MOST_GRADES = 3, 10
"""A flag gets no embedding. A grade gains from one only where the target has little noise."""


class NeuralNet(Learner):
    can_be_monotone = True

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["clipped", "ranks"], default="clipped"),
            "width": Int(64, _WIDEST, step=32, default=128),
            "layers": Int(1, 4, default=3),
            "epochs": Int(12, _MOST_EPOCHS, log=True, default=40),
            "learning_rate": Float(2e-3, 4e-2, log=True, default=5e-3),
            "weight_decay": Float(0.1, 4.0, log=True, default=1.0),
            "dropout": Float(0.0, 0.3, default=0.05),
            "waves": Choice([0, 4, 8], ordered=True, default=4),
            "frequency": Float(0.5, 10.0, log=True, default=2.0),
            "muon": Choice([False, True], default=False),
            "batch": Choice([256, 512], ordered=True, default=256),
            "embeds_grades": Choice([False, True], default=False),
        }

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        rng = np.random.default_rng(fold.seed)
        rows = len(fold.y)
        batch = min(
            rows, int(np.clip(rows // _BATCHES_PER_EPOCH, _SMALLEST_BATCH, params["batch"]))
        )
        network = _Network(fold, params, batch, rng)
        weight = (fold.weight / batch).astype(np.float32)[:, None]
        per_epoch = rows // batch
        steps = max(round(params["epochs"] * per_epoch), _FEWEST_STEPS)
        checkpoint, step, started = 1, 0, clock.now()
        while True:
            if step % per_epoch == 0:
                order = rng.permutation(rows)
            chosen = order[step % per_epoch * batch :][:batch]
            outputs = network.forward(fold.x[chosen])
            targets = fold.targets(chosen)[:, -fold.outputs :]
            network.backward(_residuals(outputs, targets, fold) * weight[chosen])
            step += 1
            progress = step / steps
            network.update(
                params["learning_rate"] * min(progress / _WARM_UP_SHARE, 1.02 - progress), step
            )
            if step == _TIMED_FROM:
                started = clock.now()
            elif step == _TIMED_TO and stopping.last_checkpoint is None:
                # A schedule that ends in time beats a longer one that is cut off.
                step_seconds = (clock.now() - started + 1e-9) / (_TIMED_TO - _TIMED_FROM)
                if (affordable := _USABLE_SHARE * stopping.seconds_left / step_seconds) < steps:
                    steps = max(int(affordable), _FEWEST_STEPS)
                    params["epochs"] = steps / per_epoch
            if step * _CHECKPOINTS >= checkpoint * steps or (
                step > _TIMED_TO and stopping.seconds_left < 0
            ):
                state = network.state()
                more = stopping.record(
                    lambda: _predictor([state], np.float32)(fold.x_valid)[0],  # noqa: B023
                    patience=4,
                    **state,
                )
                if not more or checkpoint == _CHECKPOINTS:
                    return {}
                checkpoint += 1

    def slower(self, params: Params) -> Params:
        width = min(params["width"] + 64, _WIDEST)
        longer = max(SLOWDOWN * (params["width"] / width) ** 1.2, 1)
        return params | {
            "width": width,
            "epochs": min(round(params["epochs"] * longer), _MOST_EPOCHS),
        }

    def for_more_rows(self, params: Params, factor: float) -> Params:
        return params | {
            "weight_decay": params["weight_decay"] / factor,
            "dropout": params["dropout"] / factor,
        }

    def row_seconds(self, state: State) -> float:
        return PRODUCT_SECONDS * sum(matrix.size for matrix in state["weights"])

    def load(self, states: list[State]) -> Predictor:
        return _predictor(states, np.float64)

    def graph(self, state: State, x: Value) -> Value:
        angles = x[:, state["periodic_columns"]] * state["frequency"] + state["phase"]
        hidden = concatenate([x, angles.op("Sin")]).astype(np.float64)
        for layer, (matrix, bias) in enumerate(zip(state["weights"], state["biases"], strict=True)):
            hidden = (hidden.maximum(0) if layer else hidden) @ matrix + bias
        return activated_graph(hidden, state)


def _predictor(states: list[State], dtype: type) -> Predictor:
    """The networks run as one stack. Shorter periodic embeddings are padded with zeros."""
    n_periodic = max(len(state["periodic_columns"]) for state in states)

    def stack(arrays: Iterable[np.ndarray], like: Any = None) -> np.ndarray:
        given = list(arrays)
        shape = (len(given), max(map(len, given)), *given[0].shape[1:])
        padded = np.zeros(shape, like or given[0].dtype)
        for slot, array in zip(padded, given, strict=True):
            slot[: len(array)] = array
        return padded

    periodic_columns, frequency, phase = (stack(s[name] for s in states) for name in _PERIODIC_KEYS)
    weights, biases = (
        [stack(layer, dtype) for layer in zip(*(s[name] for s in states), strict=True)]
        for name in ("weights", "biases")
    )

    zeros = [np.zeros_like(matrix[0, :, 0]) for matrix in weights]  # quicker than a scalar

    def predict(x: np.ndarray) -> np.ndarray:
        hidden = np.empty((len(states), len(x), x.shape[1] + n_periodic), dtype)
        hidden[:, :, : x.shape[1]] = x
        # In float32, as in training: NumPy's sine is many times slower in float64.
        hidden[:, :, x.shape[1] :] = np.sin(x[:, periodic_columns] * frequency + phase).swapaxes(
            0, 1
        )
        for layer, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
            hidden = (np.maximum(hidden, zeros[layer], out=hidden) if layer else hidden) @ matrix
            hidden += bias[:, None]
        return activated(hidden, states[0])

    return in_chunks(predict, 1 + 768 // len(states), axis=1)


def _residuals(outputs: np.ndarray, targets: np.ndarray, fold: Fold) -> np.ndarray:
    """The loss's gradient with respect to the outputs."""
    if fold.task.has_several_targets:
        return np.nan_to_num(_objective(fold).smooth(targets, outputs)[1], copy=False)
    if fold.task.is_classification:
        # Tiny gradients turn into denormal numbers, which are many times slower.
        return to_probabilities(np.clip(outputs, -20, 20))[:, -fold.outputs :] - targets
    return fold.objective.smooth(targets, outputs)[1]


def _objective(fold: Fold) -> Objective:
    """Of each of several targets."""
    return LOG_ODDS if fold.task.is_classification else fold.objective


def _orthogonalised(step: np.ndarray) -> np.ndarray:
    """Singular values evened out by Newton-Schulz iterations, at about unit size for each entry."""
    if step.shape[0] > step.shape[1]:
        return _orthogonalised(step.T).T
    step = step / (np.linalg.norm(step) + 1e-12)
    for _ in range(3):
        gram = step @ step.T
        # The coefficients of Jordan et al. (2024).
        step = 3.4445 * step + (2.0315 * (gram @ gram) - 4.775 * gram) @ step
    return step * math.sqrt(step.shape[1])


def _bound_signs(
    signs: np.ndarray, depth: int, lows: list[np.ndarray], highs: list[np.ndarray]
) -> None:
    """Set the bounds of a `_Network`'s parameters that make it monotonic in inputs with a sign.

    A hidden unit rises with all of those, falls with all, or sees none. The first two kinds give
    convex and concave effects (Runje and Shankaranarayana, 2023).
    """
    lows[2 * depth][signs != 0] = 0  # the inputs' scales
    for layer in range(depth):
        kinds = np.resize([1, -1, 0], lows[layer].shape[1])
        products, is_signed = np.outer(signs, kinds), signs[:, None] != 0
        lows[layer][is_signed & (products >= 0)] = 0
        highs[layer][is_signed & (products <= 0)] = 0
        signs = kinds


class _Network:
    """All parameters are views of one vector, so that AdamW is a handful of array operations."""

    def __init__(self, fold: Fold, params: Params, batch: int, rng: np.random.Generator) -> None:
        self._output, self._rng = fold.output, rng
        is_free = True if fold.monotone is None else fold.monotone == 0
        plain = _MOST_FLAG_VALUES if params["embeds_grades"] else _MOST_GRADES
        quantities = np.flatnonzero((count_distinct(fold.x[:1000]) > plain) & is_free)
        self._periodic_columns = np.repeat(
            quantities, min(params["waves"], _MAX_PERIODIC // max(len(quantities), 1))
        )
        inputs, n_periodic = (
            fold.x.shape[1] + len(self._periodic_columns),
            len(self._periodic_columns),
        )
        layers = list(pairwise([inputs, *[params["width"]] * params["layers"], fold.outputs]))
        start = [
            *(rng.normal(0, math.sqrt(1 / max(shape[0], 1)), shape) for shape in layers),
            *(np.zeros(shape[1]) for shape in layers),
            np.concatenate([np.ones(inputs - n_periodic), np.full(n_periodic, 0.3)]),
            rng.normal(0, params["frequency"], n_periodic),
            rng.uniform(-np.pi, np.pi, n_periodic),
        ]
        if fold.task.has_several_targets:
            known = zip(fold.y.T, ~np.isnan(fold.y.T), strict=True)
            biases = [_objective(fold).start(y[own], fold.weight[own]) for y, own in known]
            start[2 * len(layers) - 1] += biases
        elif fold.task.is_classification:
            shares = np.log(np.bincount(fold.y, fold.weight) + 1e-3)
            start[2 * len(layers) - 1] += (
                np.diff(shares) if fold.outputs == 1 else shares - shares.max()
            )
        else:
            start[2 * len(layers) - 1] += fold.objective.start(fold.y, fold.weight)
        start[len(layers) - 1] *= 0.3
        self._values = np.concatenate([part.ravel() for part in start], dtype=np.float32)
        self._gradient, self._mean, self._square, self._scratch = np.zeros(
            (4, len(self._values)), dtype=np.float32
        )
        ends = np.cumsum([part.size for part in start])

        def views(vector: np.ndarray) -> list[np.ndarray]:
            pieces = zip(np.split(vector, ends[:-1]), start, strict=True)
            return [piece.reshape(part.shape) for piece, part in pieces]

        depth = len(layers)
        *rest, self._scale, self._frequency, self._phase = views(self._values)
        self._weights, self._biases = rest[:depth], rest[depth:]
        *rest, self._d_scale, self._d_frequency, self._d_phase = views(self._gradient)
        self._d_weights, self._d_biases = rest[:depth], rest[depth:]
        self._decayed, self._input_parameters = (
            slice(ends[depth - 1]),
            slice(ends[2 * depth - 1], None),
        )
        self._bounds = None
        if fold.monotone is not None:
            self._bounds = np.full((2, len(self._values)), [[-np.inf], [np.inf]], np.float32)
            _bound_signs(np.pad(fold.monotone, (0, n_periodic)), depth, *map(views, self._bounds))
            low, high = self._bounds
            self._values[(self._values < low) | (self._values > high)] *= -1
            self._values.clip(low, high, out=self._values)
        self._decay = params["weight_decay"]
        self._muon = list(
            zip(views(self._mean), self._d_weights, views(self._scratch), strict=False)
        )
        del self._muon[depth - 1 if params["muon"] else 0 :]
        # Drawing masks costs as much as a layer, so each step takes a window of one long mask.
        keep = 1 - params["dropout"]
        self._masks = ((rng.random(4 * batch * params["width"]) < keep) / keep).astype(np.float32)

    def forward(self, x: np.ndarray) -> np.ndarray:
        self._periodic_x = x[:, self._periodic_columns]
        self._angles = self._periodic_x * self._frequency + self._phase
        self._inputs = np.concatenate([x, np.sin(self._angles)], axis=1)
        self._hidden, self._gates = [self._inputs * self._scale], []
        for matrix, bias in zip(self._weights[:-1], self._biases, strict=False):
            hidden = self._hidden[-1] @ matrix
            hidden += bias
            offset = self._rng.integers(len(self._masks) - hidden.size)
            gate = self._masks[offset : offset + hidden.size].reshape(hidden.shape) * (hidden > 0)
            hidden *= gate
            self._hidden.append(hidden)
            self._gates.append(gate)
        return self._hidden[-1] @ self._weights[-1] + self._biases[-1]

    def backward(self, delta: np.ndarray) -> None:
        ones = np.ones(len(delta), dtype=np.float32)  # a product with these is the fastest sum
        for layer in reversed(range(len(self._weights))):
            np.dot(self._hidden[layer].T, delta, out=self._d_weights[layer])
            np.dot(ones, delta, out=self._d_biases[layer])
            delta = np.dot(delta, self._weights[layer].T)
            if layer:
                delta *= self._gates[layer - 1]
        np.dot(ones, delta * self._inputs, out=self._d_scale)
        if n_periodic := len(self._periodic_columns):
            d_angles = delta[:, -n_periodic:] * self._scale[-n_periodic:] * np.cos(self._angles)
            np.dot(ones, d_angles, out=self._d_phase)
            np.dot(ones, d_angles * self._periodic_x, out=self._d_frequency)

    def update(self, rate: float, step: int) -> None:
        gradient, change = self._gradient, self._scratch
        gradient += 1e-12  # a dead unit's moments would decay to slow denormal numbers
        self._mean *= 0.9
        self._mean += gradient
        self._square *= 0.98
        self._square += np.square(gradient, out=change)
        np.sqrt(self._square, out=change)
        change += 1e-6
        np.divide(self._mean, change, out=change)
        change *= rate * 0.1 / (1 - 0.9**step) * math.sqrt((1 - 0.98**step) / 0.02)
        change[self._input_parameters] *= 5
        for momentum, latest, own_change in self._muon:
            own_change[:] = 0.4 * rate * _orthogonalised(0.9 * momentum + latest)
        self._scale *= 1 - 2 * rate  # weight decay, so that useless inputs fade out
        self._values[self._decayed] *= 1 - rate * self._decay
        self._values -= change
        if self._bounds is not None:
            self._values.clip(*self._bounds, out=self._values)

    def state(self) -> State:
        first, *others = self._weights
        return {
            "weights": [first * self._scale[:, None], *(matrix.copy() for matrix in others)],
            "biases": [bias.copy() for bias in self._biases],
            "periodic_columns": self._periodic_columns,
            "frequency": self._frequency.copy(),
            "phase": self._phase.copy(),
            **self._output,
        }
