"""`max_latency_ms`: timing the prediction of one row, and which members the limit has room for."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from numbers import Real
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data import Schema
from fitsmith.data.features import Encoder, Matrix
from fitsmith.data.inputs import Input
from fitsmith.data.words import collected_warnings
from fitsmith.evaluation.out_of_fold import Scored
from fitsmith.evaluation.problem import Problem
from fitsmith.runtime import clock
from fitsmith.tabular.model import Ensemble

_ROWS, _REPEATS = 5, 3
"""Each row's quickest run counts, since the search's workers interrupt the others."""
_HEADROOM = 1.3
"""A usual call takes this much longer than the quickest, with the estimator's own checks."""


def check_latency(milliseconds: Any) -> None:
    if milliseconds is not None and not (
        isinstance(milliseconds, Real) and float(milliseconds) > 0
    ):
        raise ValueError(f"max_latency_ms must be a number above 0, or None; got {milliseconds!r}.")


class LatencyLimit:
    """All its times are milliseconds for one row, from the raw cells to the prediction."""

    def __init__(self, milliseconds: float, problem: Problem, schema: Schema, X: Any) -> None:
        self.milliseconds, self._problem = float(milliseconds), problem
        self._tables = [problem.as_read(np.array([row])) for row in _some_rows(len(problem))]
        self._reading = _reading_time(schema, X)
        self._recipes: dict[str, tuple[float, list[Matrix]]] = {}
        self._models: dict[int, tuple[float, float]] = {}
        """By entry's number: the time for its features, and for one of its models."""
        if self._reading > self.milliseconds:
            raise ValueError(
                f"No model can meet max_latency_ms={self.milliseconds:g}: on this machine, reading "
                f"one row takes {self._reading:.2g} ms. Raise the limit, or use fewer columns."
            )

    def add(self, number: int, scored: Scored) -> None:
        """Time a finished candidate."""
        bag, problem = scored.bag.only([0]), self._problem
        if bag.recipe not in self._recipes:
            encode = Encoder(problem.features.export([bag.recipe]))
            tables = [problem.trends[bag.states[0]["fold"]].for_learners(t) for t in self._tables]
            matrices = [encode(table)[bag.recipe] for table in tables]
            self._recipes[bag.recipe] = _time(encode, tables), matrices
        features, matrices = self._recipes[bag.recipe]
        self._models[number] = features, _time(bag.load(), matrices)

    def may_join(self, numbers: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
        """Of these candidates: from a mask of an ensemble's members, a mask of those that fit in.

        The baseline is first, and always fits. If no other does, the quickest is let in.
        """
        features, models = np.array([(0, 0), *(self._models[n] for n in numbers[1:])]).T
        room = max(self.milliseconds - self._reading, min((features + models)[1:], default=0))

        def fitting(members: np.ndarray) -> np.ndarray:
            # Recipes share most of their blocks, so the slowest stands for them all.
            shared = np.maximum(features, features[members].max(initial=0))
            return members | (shared + (models[members].sum() + models) <= room)

        return fitting

    def affordable(self, numbers: Sequence[int]) -> set[int]:
        """As many as fit in together, from the baseline and then the most wanted."""
        fitting, members = self.may_join(numbers), np.zeros(len(numbers), bool)
        for place in range(len(numbers)):
            members[place] = fitting(members)[place]
        return set(np.compress(members, numbers).tolist())

    def of(self, ensemble: Ensemble) -> float:
        return self._reading + _time(ensemble, self._tables)

    def notices(self, reached: float) -> list[str]:
        if reached <= self.milliseconds:
            return []
        return [
            f"No model met max_latency_ms={self.milliseconds:g}. This is the quickest that was "
            f"found, and takes about {reached:.2g} ms for a row on this machine."
        ]


def _some_rows(count: int) -> list[int]:
    return np.linspace(0, count - 1, _ROWS).astype(int).tolist()


def _reading_time(schema: Schema, X: Any) -> float:
    def read(row: Any) -> None:
        with suppress(ValueError):  # alone, a row with an invalid cell is refused
            schema.read(row)

    source = Input(X)
    rows = source.data.iloc if isinstance(source.data, pd.DataFrame) else source.data
    with collected_warnings():
        return _time(read, [rows[at : at + 1] for at in _some_rows(source.n_rows)])


def _time(function: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    def quickest(given: Any) -> float:
        least = math.inf
        for _ in range(_REPEATS):
            started = clock.now()
            function(given)
            least = min(least, clock.now() - started)
        return least

    return 1000 * _HEADROOM * fmean(map(quickest, inputs))
