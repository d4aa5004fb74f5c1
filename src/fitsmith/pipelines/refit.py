"""The final fit, in workers, so that it too can be stopped.

They are always this machine's. A cluster's would need the table again, and seconds to start.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from fitsmith.evaluation.importance import likeliest_first, permutation_importance
from fitsmith.evaluation.losses import Loss
from fitsmith.evaluation.splits import Split
from fitsmith.pipelines.catalogue import GUESS, as_line
from fitsmith.pipelines.expressions import Call
from fitsmith.pipelines.pace import UNDERSTUDY_SHARE
from fitsmith.pipelines.search import Entry, Search
from fitsmith.pipelines.training import Training
from fitsmith.runtime import Workers, count_slots
from fitsmith.runtime.threads import silence_warnings

_TICK = 0.1
_GRACE_SHARE, _GRACE_SECONDS = 0.035, 0.3
_FEWEST_ROWS_TO_WEIGH = 300
_IMPORTANCE = "importance"


@dataclass
class Fitted:
    entry: Entry
    rows: int
    pipeline: Pipeline
    importance: dict[str, Any] | None = None
    notice: str | None = None


def expression_of(search: Search, entry: Entry) -> Call:
    evaluator, threshold = search.evaluator, entry.verdict.threshold
    decision = {}
    if threshold is not None and evaluator.training.labels is not None:
        positive = evaluator.training.labels.tolist()[1]
        decision = {
            "threshold": threshold,
            "pos_label": positive,
            "response_method": "predict_proba",
        }
    adjustment = entry.verdict.adjustment
    line = as_line(adjustment, search.judge.y) if adjustment else None
    return evaluator.catalogue.pipeline(entry.tree, evaluator.head.steps, line, **decision)


class Refit:
    """Fits the winner. A far quicker understudy steps in if that fails or comes too late."""

    def __init__(self, search: Search) -> None:
        self._search, self._budget, self._pace = search, search.budget, search.pace
        if search.budget.scheduler is not None:
            slots = min(search.budget.slots, count_slots(-1))
            self._budget = replace(search.budget, scheduler=None, slots=slots)
        self._training, self._winner = search.evaluator.training, search.winner
        self._rows: dict[Entry, int] = {}
        self._done: dict[Any, Any] = {}
        self._running: set[Any] = set()
        self._problem = "it would have overrun the budget"
        grace = _GRACE_SHARE * self._budget.seconds + _GRACE_SECONDS
        self._deadline = time.perf_counter() + self._budget.left + grace
        self._expected_end = 0.0

    def run(self) -> Fitted:
        winner, training = self._winner, self._training
        if winner.tree != GUESS:
            with self._budget.workers(training) as workers:
                self._fit(workers)
        if winner in self._done:
            return Fitted(
                winner, self._rows[winner], self._done[winner], self._done.get(_IMPORTANCE)
            )
        notice = f"The best pipeline, {winner.name}, was not fitted: {self._problem}."
        for entry in self._rows.keys() & self._done.keys():
            return Fitted(entry, self._rows[entry], self._done[entry], notice=notice)
        guess, rows = self._search.entries[GUESS], training.sample(training.n_rows)
        pipeline = training.fit(expression_of(self._search, guess), rows)
        return Fitted(guess, len(rows), pipeline, notice=None if winner is guess else notice)

    def _fit(self, workers: Workers) -> None:
        winner, pace, budget = self._winner, self._pace, self._budget
        share = 1 if budget.slots > 1 else 1 / (1 + UNDERSTUDY_SHARE)
        is_interrupted = self._search.stop_reason == "interrupted"
        left = min(budget.left, budget.elapsed) if is_interrupted else budget.left
        self._rows[winner] = pace.refit_rows(winner.tree, 1.1 * share * left)
        seconds = pace.refit_seconds(winner.tree, self._rows[winner])
        understudy = self._understudy(UNDERSTUDY_SHARE * seconds)
        queue: list[Any] = [winner]
        if understudy and (is_interrupted or 2 * seconds > self._deadline - time.perf_counter()):
            queue.insert(budget.slots > 1, understudy)
        if self._training.table.sparse is None and not is_interrupted:
            queue.append(_IMPORTANCE)
        # The first Ctrl-C asks for what has been found, and that takes this fit.
        patience = int(not is_interrupted)
        while (queue or self._running) and time.perf_counter() < self._deadline:
            try:
                while queue and workers.idle:
                    self._submit(workers, queue.pop(0))
                for outcome in workers.collect(min(_TICK, self._deadline - time.perf_counter())):
                    self._running.discard(outcome.key)
                    if not outcome.error:
                        self._done[outcome.key] = outcome.value
                    if outcome.key is winner:
                        self._problem = outcome.error or ""
                        queue = self._after_winner(workers, queue, understudy)
            except KeyboardInterrupt:
                if (patience := patience - 1) < 0 or winner in self._done:
                    self._problem = "it was interrupted"
                    return

    def _after_winner(
        self, workers: Workers, queue: list[Any], understudy: Entry | None
    ) -> list[Any]:
        succeeded = self._winner in self._done
        needless = understudy if succeeded else _IMPORTANCE
        workers.cancel(needless)
        self._running.discard(needless)
        if succeeded:
            self._deadline = self._end_of_weighing()
            return [key for key in queue if key != needless]
        is_started = understudy in self._running or understudy in self._done
        return [understudy] if understudy and not is_started else []

    def _understudy(self, seconds: float) -> Entry | None:
        """The best that takes these seconds, or else the quickest."""
        pace = self._pace
        others = [e for e in self._search.scored() if e is not self._winner and e.tree != GUESS]
        others = [entry for entry in others if entry.result.fit_seconds]
        if math.isinf(self._budget.seconds):
            self._rows |= {entry: pace.refit_rows(entry.tree, math.inf) for entry in others[:1]}
            return next(iter(others), None)
        costs = {e: pace.refit_seconds(e.tree, pace.refit_rows(e.tree, 0)) for e in others}
        entry = min(others, key=lambda each: max(costs[each], seconds), default=None)
        if entry:
            self._rows[entry] = pace.refit_rows(entry.tree, seconds)
        return entry

    def _submit(self, workers: Workers, key: Any) -> None:
        search, budget, now = self._search, self._budget, time.perf_counter()
        if key != _IMPORTANCE:
            workers.submit(key, _fit_sample, expression_of(search, key), self._rows[key])
            if key is self._winner and budget.slots > 1:
                self._expected_end = now + self._pace.refit_seconds(key.tree, self._rows[key])
        else:
            window = math.inf if budget.n_models else self._end_of_weighing() - now
            train, valid = search.evaluator.splits[0]
            rows = self._pace.refit_rows(self._winner.tree, window / 2, _FEWEST_ROWS_TO_WEIGH)
            split, loss = (self._training.sample(rows, train), valid), search.judge.metric.loss
            seconds = 0.85 * window, budget.spare_seconds if budget.n_models else math.inf
            expression = expression_of(search, self._winner)
            workers.submit(key, _weigh_columns, expression, split, loss, *seconds)
        self._running.add(key)

    def _end_of_weighing(self) -> float:
        """A core that the final fit leaves idle costs nothing."""
        if self._budget.n_models:
            return math.inf
        end = max(self._expected_end, time.perf_counter()) + self._budget.spare_seconds
        return min(self._deadline, end)


def _fit_sample(training: Training, expression: Call, n_rows: int) -> Pipeline:
    return training.fit(expression, training.sample(n_rows))


def _weigh_columns(
    training: Training, expression: Call, split: Split, loss: Loss, in_all: float, shuffling: float
) -> dict[str, Any] | None:
    """The final pipeline has seen every row, so a copy is fitted without the rows of one fold."""
    started, (train, valid) = time.perf_counter(), split
    pipeline, schema = training.fit(expression, train), training.tidier.schema
    table, y, weight = training.table.take(valid), training.y[valid], training.weights(valid)

    def predict(names: list[str], rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return training.predict(pipeline, schema.shuffled(table, names, rows, donors))

    with silence_warnings():
        names = likeliest_first(schema, table, y[:, None] / (np.ptp(y) or 1), weight)
        seconds = min(shuffling, in_all - (time.perf_counter() - started))
        found = permutation_importance(predict, names, y, weight, loss, seconds, training.seed)
    return found if found["columns"] else None
