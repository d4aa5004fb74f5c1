"""Bags, trends, the blend and the choice of labels, as ONNX operators. Each mirrors its twin."""

from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np

from fitsmith.data.features import State
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.blend import SMALLEST_PROBABILITY, Blend
from fitsmith.evaluation.scaling import Scaling
from fitsmith.evaluation.trend import FARTHEST, LEAST_RATIO, Line, Trend
from fitsmith.graph import GraphMatrix, Value, concatenate, where
from fitsmith.learners import LEARNERS
from fitsmith.learners.graphs import of_log_odds


def bag_graph(bag: Bag, x: GraphMatrix) -> Value:
    def predict(state: State) -> Value:
        columns = state["columns"]
        own = LEARNERS[state["learner"]].graph(state, x if columns is None else x[:, columns])
        return unscaled(own, bag.scaling) if bag.scaling else _widened(own, state, bag)

    return _mix(bag.shares, map(predict, bag.states))


def _mix(weights: Iterable[float], predictions: Iterable[Value]) -> Value:
    pairs = zip(weights, predictions, strict=True)
    return reduce(add, (each * weight for weight, each in pairs if weight))


def unscaled(standard: Value, scaling: Scaling) -> Value:
    values = standard * scaling.spread + scaling.centre
    if scaling.shift is not None:
        values = scaling.factor * values.minimum(scaling.highest).exp() - scaling.shift
    return values.maximum(scaling.floor)


def _widened(probabilities: Value, state: State, bag: Bag) -> Value:
    known, n_classes = state["classes"], bag.task.n_classes
    if len(known) == n_classes:
        return probabilities
    order = np.full(n_classes, len(known))
    order[known] = np.arange(len(known))
    wide = concatenate([probabilities, probabilities.for_each_row([0.5 / state["rows"]])])[:, order]
    return wide / wide.sum(1, keepdims=True)


def numbers_for_learners(trend: Trend, numbers: Value, width: int) -> Value:
    if not trend.columns:
        return numbers
    low, high = np.full(width, -np.inf), np.full(width, np.inf)
    for line in trend.lines:
        low[line.column], high[line.column] = line.low, line.high
    is_hidden = numbers.graph.constant(np.isin(np.arange(width), trend.hidden))
    return where(is_hidden, 0, numbers.clip(low, high))


def with_trend(trend: Trend, values: Value, numbers: Value) -> Value:
    sloped = [line for line in trend.lines if line.below or line.above]
    if not sloped:
        return values
    change = _change(sloped, numbers[:, np.array([line.column for line in sloped])])
    if trend.level is None:
        moved = values + change
    else:
        moved = values * (1 + change / trend.level).maximum(LEAST_RATIO)
    return moved.clip(values.minimum(trend.floor), values.maximum(trend.ceiling))


def _change(lines: list[Line], values: Value) -> Value:
    """The sum of the lines' changes. `values` has a column for each."""
    low, high, below, above, throughout, most = np.array(
        [(x.low, x.high, x.below, x.above, x.throughout, x.most) for x in lines], float
    ).T
    finite = values.fillna((low + high) / 2)
    finite = where(finite.op("IsInf"), finite.clip(-FARTHEST, FARTHEST), finite)
    inside = finite.clip(low, high)
    slopes = where(finite < low, finite.like(below), above)
    past = (slopes * (finite - inside)).clip(-most, most)
    return (past + (inside - high) * (above * throughout)).sum(1)


def blend_graph(blend: Blend, predictions: list[Value], is_regression: bool) -> Value:
    mixed = _mix(blend.weights, predictions)
    if blend.stretch:
        centre, factor, lowest, highest = blend.stretch
        stretched = centre + factor * (mixed - centre)
        return stretched.clip(mixed.minimum(lowest), mixed.maximum(highest))
    if not is_regression:
        mixed = temperature_graph(mixed, blend.inverse_temperature)
    if not blend.adjustment:
        return mixed
    slope, intercept, floor = blend.adjustment
    if is_regression:
        return (slope * mixed + intercept).maximum(floor)
    logs = _logs(mixed)
    return of_log_odds(slope * (logs[:, 1:] - logs[:, :1]) + intercept)


def temperature_graph(probabilities: Value, inverse_temperature: float) -> Value:
    return (inverse_temperature * _logs(probabilities)).op("Softmax")


def _logs(probabilities: Value) -> Value:
    return probabilities.maximum(SMALLEST_PROBABILITY**2).log()


def label_codes(probabilities: Value, class_weights: np.ndarray) -> Value:
    """`choose_labels`. Of equal gains, the first class wins."""
    is_matrix = class_weights.ndim == 2
    return (probabilities @ class_weights if is_matrix else probabilities * class_weights).argmax(1)
