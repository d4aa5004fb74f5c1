"""A network while it trains: its parameters, and the passes forward and back."""

import math
from itertools import pairwise

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.features.blocks import count_distinct
from fitsmith.learners.activation import LARGEST_LOG, to_probabilities
from fitsmith.learners.base import Fold, Params
from fitsmith.learners.network import loops
from fitsmith.learners.network.curves import KNOTS, SEGMENTS
from fitsmith.learners.network.descent import HiddenWeights, Parameter
from fitsmith.learners.network.products import aligned, multiply
from fitsmith.learners.objectives import LOG_ODDS, Objective

_MOST_CURVES = 256
"""Over all columns, which bounds the first layer's size."""
_MOST_FLAG_VALUES = 3
"""A flag gets no embedding."""
_HIDDEN_START, _OUTPUT_START = 0.5, 0.15
"""Of the weights' usual size. Muon soon grows those that are needed."""
_INPUT_PACE = 5.0
"""Of the learning rate, for the inputs' scales and waves."""
_SCALE_DECAY, _SCALE_LASSO, _LEAST_SCALE = 2.0, 0.3, 1e-4
"""Penalties on the inputs' scales, so that useless inputs fade out."""
_AVERAGED_SHARE, _AVERAGED_EVERY = 0.15, 4
"""A checkpoint is a moving average over about this share of the steps so far."""


class Network:
    def __init__(self, fold: Fold, params: Params, batch: int, rng: np.random.Generator) -> None:
        self._fold, self._rng = fold, rng
        self._embedding = _Embedding(fold, params, rng)
        sizes = [fold.x.shape[1] + self._embedding.size, *[params["width"]] * params["layers"]]
        *hidden, last = (
            rng.normal(0, 1 / math.sqrt(shape[0]), shape)
            for shape in pairwise([*sizes, fold.outputs])
        )
        decay = params["weight_decay"]
        self._weights: list[Parameter] = [HiddenWeights(_HIDDEN_START * w, decay) for w in hidden]
        self._weights.append(Parameter(_OUTPUT_START * last, decay=decay))
        self._biases = [*(Parameter(np.zeros(n)) for n in sizes[1:]), Parameter(_baseline(fold))]
        self._scale = Parameter(np.ones(sizes[0]), _INPUT_PACE, _SCALE_DECAY)
        self._parameters = [*self._weights, *self._biases, self._scale, *self._embedding.parameters]
        if fold.monotone is not None:
            self._keep_monotone(np.pad(fold.monotone, (0, self._embedding.size)))
        self._inputs, self._outputs = aligned(batch, sizes[0]), aligned(batch, fold.outputs)
        self._hidden, self._deltas = ([aligned(batch, size) for size in sizes] for _ in range(2))
        # Drawing masks costs as much as a layer, so each step takes a window of one long mask.
        self._gain = 1 / (1 - params["dropout"])
        is_kept = rng.random(4 * batch * params["width"]) >= params["dropout"]
        self._masks = (is_kept * self._gain).astype(np.float32)

    def train(self, rows: np.ndarray, rate: float, step: int) -> None:
        """One step on a batch of the fold's rows. Steps count from one."""
        fold = self._fold
        x = np.ascontiguousarray(fold.x[rows], np.float32)
        residuals = _residuals(self._forward(x), fold.targets(rows)[:, -fold.outputs :], fold)
        weight = fold.weight[rows, None] / len(rows)
        self._backward(x, np.multiply(residuals, weight, out=self._outputs))
        for parameter in self._parameters:
            parameter.descend(rate, step)
        scale = self._scale.value
        np.copysign(np.maximum(abs(scale) - rate * _SCALE_LASSO, _LEAST_SCALE), scale, out=scale)
        if step % _AVERAGED_EVERY == 0 or step == 1:
            share = min(_AVERAGED_EVERY / (_AVERAGED_SHARE * step), 1)
            for parameter in self._parameters:
                parameter.add_to_average(share)

    def state(self) -> State:
        first, *others = (weights.average.copy() for weights in self._weights)
        return {
            "weights": [first * self._scale.average[:, None], *others],
            "biases": [bias.average.copy() for bias in self._biases],
            **self._embedding.state(),
            **self._fold.output,
        }

    def _forward(self, x: np.ndarray) -> np.ndarray:
        self._embedding.forward(x, self._inputs)
        np.multiply(self._inputs, self._scale.value, out=self._hidden[0])
        layers = zip(self._weights, self._biases, pairwise(self._hidden), strict=False)
        for weights, bias, (below, above) in layers:
            masks = self._masks[int(self._rng.random() * (len(self._masks) - above.size)) :]
            loops.activate(multiply(below, weights.value, above), bias.value, masks)
        outputs = multiply(self._hidden[-1], self._weights[-1].value, self._outputs)
        return outputs + self._biases[-1].value

    def _backward(self, x: np.ndarray, delta: np.ndarray) -> None:
        delta.sum(axis=0, out=self._biases[-1].gradient)
        for layer, weights in reversed(list(enumerate(self._weights))):
            below = self._hidden[layer]
            multiply(below.T, delta, weights.gradient)
            delta = multiply(delta, weights.value.T, self._deltas[layer])
            if layer:
                loops.activate_backward(delta, below, self._gain, self._biases[layer - 1].gradient)
        np.einsum("ij,ij->j", delta, self._inputs, out=self._scale.gradient)
        delta *= self._scale.value
        self._embedding.backward(x, delta)

    def _keep_monotone(self, signs: np.ndarray) -> None:
        """Bound the parameters, so that the output is monotonic in the inputs that have a sign.

        A hidden unit rises with all of those, falls with all, or sees none. The first two kinds
        give convex and concave effects (Runje and Shankaranarayana, 2023).
        """
        self._scale.bound(signs == 0, np.array(True))
        for weights in self._weights:
            kinds = np.resize([1, -1, 0], weights.value.shape[1])
            products, is_free = np.outer(signs, kinds), signs[:, None] == 0
            weights.bound(is_free | (products < 0), is_free | (products > 0))
            signs = kinds


class _Embedding:
    """Some curves of each quantity. Each is a wave, plus a learned rise between every two knots.

    A rise moves all the knots on one side of it, so the curves learn their outlines first.
    """

    def __init__(self, fold: Fold, params: Params, rng: np.random.Generator) -> None:
        is_free = True if fold.monotone is None else fold.monotone == 0
        is_quantity = count_distinct(fold.x[:1000]) > _MOST_FLAG_VALUES
        self._columns = np.flatnonzero(is_quantity & is_free).astype(np.int64)
        count = min(params["waves"], _MOST_CURVES // max(len(self._columns), 1))
        self.size, self._shape = len(self._columns) * count, (len(KNOTS), len(self._columns), count)
        self._frequency = Parameter(rng.normal(0, params["frequency"], self.size), _INPUT_PACE)
        self._phase = Parameter(rng.uniform(-np.pi, np.pi, self.size), _INPUT_PACE)
        self._rises = Parameter(np.zeros((SEGMENTS, self.size)), params["detail"])
        self.parameters = [self._frequency, self._phase, self._rises] if self.size else []
        # By knot, the rises that lie between it and the middle one.
        before = np.tri(len(KNOTS), SEGMENTS, -1, dtype=np.float32)
        self._paths = before - before[SEGMENTS // 2]
        self._curves, self._d_curves = (aligned(len(KNOTS), self.size) for _ in range(2))

    def forward(self, x: np.ndarray, inputs: np.ndarray) -> None:
        inputs[:, : x.shape[1]] = x
        if self.size:
            self._angles = KNOTS[:, None] * self._frequency.value + self._phase.value
            multiply(self._paths, self._rises.value, self._curves)
            self._curves += np.sin(self._angles)
            loops.embed(x, self._columns, self._curves.reshape(self._shape), inputs)

    def backward(self, x: np.ndarray, d_inputs: np.ndarray) -> None:
        if self.size:
            self._d_curves.fill(0)
            loops.embed_backward(x, self._columns, self._d_curves.reshape(self._shape), d_inputs)
            multiply(self._paths.T, self._d_curves, self._rises.gradient)
            d_angles = self._d_curves * np.cos(self._angles)
            d_angles.sum(axis=0, out=self._phase.gradient)
            np.dot(KNOTS, d_angles, out=self._frequency.gradient)

    def state(self) -> State:
        waves = np.sin(KNOTS[:, None] * self._frequency.average + self._phase.average)
        return {
            "curve_columns": np.repeat(self._columns, self._shape[2]),
            "curves": np.ascontiguousarray((waves + self._paths @ self._rises.average).T),
        }


def _baseline(fold: Fold) -> np.ndarray:
    """The best constant outputs."""
    if fold.task.has_several_targets:
        known = zip(fold.y.T, ~np.isnan(fold.y.T), strict=True)
        return np.array([_objective(fold).start(y[own], fold.weight[own]) for y, own in known])
    if fold.task.is_classification:
        shares = np.log(np.bincount(fold.y, fold.weight) + 1e-3)
        return np.diff(shares) if fold.outputs == 1 else shares - shares.max()
    return np.array([fold.objective.start(fold.y, fold.weight)])


def _residuals(outputs: np.ndarray, targets: np.ndarray, fold: Fold) -> np.ndarray:
    """The loss's gradient with respect to the outputs."""
    if fold.task.has_several_targets:
        return np.nan_to_num(_objective(fold).smooth(targets, outputs)[1], copy=False)
    if fold.task.is_classification:
        # Tiny gradients turn into denormal numbers, which are many times slower.
        bounded = np.clip(outputs, -LARGEST_LOG, LARGEST_LOG)
        return to_probabilities(bounded)[:, -fold.outputs :] - targets
    return fold.objective.smooth(targets, outputs)[1]


def _objective(fold: Fold) -> Objective:
    """Of each of several targets."""
    return LOG_ODDS if fold.task.is_classification else fold.objective
