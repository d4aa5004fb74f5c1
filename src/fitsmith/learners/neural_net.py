"""A multilayer perceptron, with a learned embedding of each quantity.

The learned scale of each input follows RealMLP (Holzmüller et al., 2024).
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.graph import Value, concatenate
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
from fitsmith.learners.network.curves import Curves
from fitsmith.runtime import clock
from fitsmith.space import Choice, Float, Int

_CHECKPOINTS = 12
"""Spread evenly over the learning-rate schedule."""
_WAVE_KEYS = ("periodic_columns", "frequency", "phase")
"""The networks of model formats 1 to 3 embed by sines, and have no curves."""
_CURVE_SECONDS = 4e-9
"""To read one value from a curve."""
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


class NeuralNet(Learner):
    libraries, can_be_monotone = ("fitsmith.learners.network.training",), True

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["clipped", "ranks"], default="clipped"),
            "width": Int(64, _WIDEST, step=32, default=128),
            "layers": Int(1, 4, default=3),
            "epochs": Int(6, _MOST_EPOCHS, log=True, default=25),
            "learning_rate": Float(3e-3, 4e-2, log=True, default=1e-2),
            "weight_decay": Float(0.1, 4.0, log=True, default=0.5),
            "dropout": Float(0.0, 0.3, default=0.05),
            "waves": Choice([0, 2, 4, 8], ordered=True, default=4),
            "frequency": Float(0.3, 5.0, log=True, default=0.7),
            "detail": Float(0.2, 4.0, log=True, default=1.0),
            "batch": Choice([256, 512], ordered=True, default=256),
        }

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        from fitsmith.learners.network.training import Network

        rng = np.random.default_rng(fold.seed)
        rows = len(fold.y)
        batch = min(
            rows, int(np.clip(rows // _BATCHES_PER_EPOCH, _SMALLEST_BATCH, params["batch"]))
        )
        network = Network(fold, params, batch, rng)
        per_epoch = rows // batch
        steps = max(round(params["epochs"] * per_epoch), _FEWEST_STEPS)
        checkpoint, step, started = 1, 0, clock.now()
        while True:
            if step % per_epoch == 0:
                order = rng.permutation(rows)
            chosen = order[step % per_epoch * batch :][:batch]
            step += 1
            progress = step / steps
            rate = params["learning_rate"] * min(progress / _WARM_UP_SHARE, 1.02 - progress)
            network.train(chosen, rate, step)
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
        products = sum(matrix.size for matrix in state["weights"])
        return PRODUCT_SECONDS * products + _CURVE_SECONDS * len(state.get("curves", ()))

    def load(self, states: list[State]) -> Predictor:
        return _predictor(states, np.float64)

    def graph(self, state: State, x: Value) -> Value:
        if "curves" in state:
            embedded = Curves(state["curve_columns"], state["curves"]).graph(x)
        else:
            columns, frequency, phase = (state[name] for name in _WAVE_KEYS)
            embedded = (x[:, columns] * frequency + phase).op("Sin")
        hidden = concatenate([x, embedded]).astype(np.float64)
        for layer, (matrix, bias) in enumerate(zip(state["weights"], state["biases"], strict=True)):
            hidden = (hidden.maximum(0) if layer else hidden) @ matrix + bias
        return activated_graph(hidden, state)


def _predictor(states: list[State], dtype: type) -> Predictor:
    """The networks run as one stack. Shorter embeddings are padded with zeros."""
    embed = _embedder(states)
    weights, biases = (
        [_stack(layer, dtype) for layer in zip(*(s[name] for s in states), strict=True)]
        for name in ("weights", "biases")
    )
    zeros = [np.zeros_like(matrix[0, :, 0]) for matrix in weights]  # quicker than a scalar

    def predict(x: np.ndarray) -> np.ndarray:
        hidden: np.ndarray = np.empty((len(states), len(x), weights[0].shape[1]), dtype)
        hidden[:, :, : x.shape[1]] = x
        hidden[:, :, x.shape[1] :] = embed(x).swapaxes(0, 1)
        for layer, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
            hidden = (np.maximum(hidden, zeros[layer], out=hidden) if layer else hidden) @ matrix
            hidden += bias[:, None]
        return activated(hidden, states[0])

    return in_chunks(predict, 1 + 768 // len(states), axis=1)


def _embedder(states: list[State]) -> Predictor:
    """Gives rows x networks x embedded values, in float32 as in training."""
    if "curves" in states[0]:
        return Curves(*(_stack(s[name] for s in states) for name in ("curve_columns", "curves")))
    columns, frequency, phase = (_stack(s[name] for s in states) for name in _WAVE_KEYS)
    return lambda x: np.sin(x[:, columns] * frequency + phase)


def _stack(arrays: Iterable[np.ndarray], dtype: Any = None) -> np.ndarray:
    given = list(arrays)
    shape = (len(given), max(map(len, given)), *given[0].shape[1:])
    padded = np.zeros(shape, dtype or given[0].dtype)
    for slot, array in zip(padded, given, strict=True):
        slot[: len(array)] = array
    return padded
