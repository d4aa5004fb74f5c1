"""The final fit, in workers, so that it too can be stopped.

They are always this machine's. A cluster's would need the table again, and seconds to start.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from fitsmith.data import Table
from fitsmith.evaluation.importance import permutation_importance
from fitsmith.evaluation.losses import Loss
from fitsmith.evaluation.splits import Split
from fitsmith.pipelines.catalogue import BASELINE, as_line
from fitsmith.pipelines.conversion import convert
from fitsmith.pipelines.expressions import Call
from fitsmith.pipelines.graphs import PipelineGraphs
from fitsmith.pipelines.pace import FALLBACK_SHARE
from fitsmith.pipelines.search import PipelineEntry, PipelineSearch
from fitsmith.pipelines.training import Training
from fitsmith.runtime import Outcome, clock, count_slots
from fitsmith.runtime.loop import Job, Loop, Proposer, StopReason
from fitsmith.runtime.threads import silence_warnings

_GRACE_SHARE, _GRACE_SECONDS = 0.035, 0.3
"""Past the budget. Giving up a winner that is nearly fitted would cost more than this."""
_OPTIMISM = 1.1
"""The pace's estimates are cautious, so the rows are chosen for a little more than the time."""
_RISKY = 2
"""A fallback is fitted too, unless there is this multiple of the winner's expected time."""
_FEWEST_IMPORTANCE_ROWS = 300
"""A copy that is fitted on fewer says little of which columns the winner uses."""
_LEAST_SPARE_SHARE = 0.4
"""Of the time for importances, which they get even when the budget is spent."""
_USABLE_SHARE = 0.85
"""Of the time for importances. A job that ends late gives none."""


@dataclass
class Fitted:
    entry: PipelineEntry
    rows: int
    pipeline: Pipeline
    graphs: dict[PipelineEntry, PipelineGraphs]
    """Its own, and those of as much of the front as there was time for."""
    importance: dict[str, Any] | None = None
    notice: str | None = None


def expression_of(search: PipelineSearch, entry: PipelineEntry) -> Call:
    evaluator, threshold = search.evaluator, entry.validation.threshold
    decision = {}
    if threshold is not None and evaluator.training.labels is not None:
        positive = evaluator.training.labels.tolist()[1]
        decision = {
            "threshold": threshold,
            "pos_label": positive,
            "response_method": "predict_proba",
        }
    adjustment = entry.validation.adjustment
    line = as_line(adjustment, search.scorer.y) if adjustment else None
    return evaluator.catalogue.pipeline(entry.tree, evaluator.preprocessor.steps, line, **decision)


class FinalFit(Proposer):
    """Fits the winner, and then the rest of the front for as long as the budget lasts.

    A far quicker fallback steps in if the winner fails or comes too late.
    """

    def __init__(self, search: PipelineSearch) -> None:
        self._search, self._budget, self._pace = search, search.budget, search.pace
        if search.budget.scheduler is not None:
            slots = min(search.budget.slots, count_slots(-1))
            self._budget = replace(search.budget, scheduler=None, slots=slots)
        self._loop = Loop(self._budget)
        self._training, self._winner = search.evaluator.training, search.winner
        self._was_interrupted = search.loop.stop_reason == "interrupted"
        self._rows: dict[PipelineEntry, int] = {}
        self._pipelines: dict[PipelineEntry, Pipeline] = {}
        self._graphs: dict[PipelineEntry, PipelineGraphs] = {}
        self._front: list[PipelineEntry] = []
        self._front_graphs: dict[PipelineEntry, PipelineGraphs] = {}
        self._front_jobs: list[Job] = []
        self._importance: dict[str, Any] | None = None
        self._fallback: PipelineEntry | None = None
        self._queue: list[PipelineEntry] = []
        self._jobs: dict[PipelineEntry, Job] = {}
        self._importance_jobs: list[Job] = []
        self._wants_importance = self._training.table.sparse is None and not self._was_interrupted
        self._error: str | None = None
        grace = _GRACE_SHARE * self._budget.seconds + _GRACE_SECONDS
        self._deadline = clock.now() + self._budget.left + grace
        self._expected_end = 0.0

    def run(self) -> Fitted:
        winner, training, loop = self._winner, self._training, self._loop
        if winner.tree != BASELINE:
            self._plan()
            loop.supervise(self._fit, partial(self._budget.workers, training), lambda _: True)
        if winner in self._pipelines:
            return self._fitted(winner, importance=self._importance)
        cause = "it would have overrun the budget"
        cause = "it was interrupted" if loop.stop_reason == "interrupted" else self._error or cause
        notice = f"The best pipeline, {winner.name}, was not fitted: {cause}."
        for entry in self._pipelines:
            return self._fitted(entry, notice=notice)
        baseline, rows = self._search.entries[BASELINE], training.sample(training.n_rows)
        pipeline = training.fit(expression_of(self._search, baseline), rows)
        return Fitted(
            baseline, len(rows), pipeline, {}, None, None if winner is baseline else notice
        )

    def _fitted(self, entry: PipelineEntry, **rest: Any) -> Fitted:
        graphs = self._front_graphs | {entry: self._graphs[entry]}
        return Fitted(entry, self._rows[entry], self._pipelines[entry], graphs, **rest)

    def ask(self) -> Job | None:
        if self._queue:
            entry = self._queue.pop(0)
            rows = self._rows[entry]
            if entry is self._winner and self._budget.slots > 1:
                self._expected_end = clock.now() + self._pace.refit_seconds(entry.tree, rows)
            args = expression_of(self._search, entry), rows
            self._jobs[entry] = Job(fit_and_convert, args, partial(self._receive, entry))
            return self._jobs[entry]
        if self._wants_importance and not self._importance_jobs:
            self._importance_jobs.append(self._importance_job())
            return self._importance_jobs[0]
        if self._front and len(self._loop.running) < self._pace.lanes:
            entry = self._front.pop()
            args = expression_of(self._search, entry), self._search.rows_on_front(entry)
            self._front_jobs.append(Job(_graphs_of, args, partial(self._receive_graphs, entry)))
            return self._front_jobs[-1]
        return None

    def seconds_left(self) -> float:
        left = self._deadline - clock.now()
        has_more = self._front or self._loop.running.intersection(self._front_jobs)
        winner = self._graphs.get(self._winner)
        spare = self._seconds_on_time() - (winner.loading_seconds if winner else 0)
        return max(left, spare) if has_more else left

    def _seconds_on_time(self) -> float:
        """Only the winner's own fit may run into the grace."""
        return self._budget.left - self._pace.closing_seconds

    def _plan(self) -> None:
        winner, pace, budget = self._winner, self._pace, self._budget
        share = 1 if budget.slots > 1 else 1 / (1 + FALLBACK_SHARE)
        left = min(budget.left, budget.elapsed) if self._was_interrupted else budget.left
        self._rows[winner] = pace.refit_rows(winner.tree, _OPTIMISM * share * left)
        seconds = pace.refit_seconds(winner.tree, self._rows[winner])
        self._queue, self._fallback = [winner], self._choose_fallback(FALLBACK_SHARE * seconds)
        if self._fallback and (self._was_interrupted or _RISKY * seconds > self.seconds_left()):
            self._queue.insert(budget.slots > 1, self._fallback)
        # With no budget to keep, they can wait until they are picked or saved.
        if math.isfinite(budget.seconds) and not self._was_interrupted:
            self._front = self._search.rest_of_front()

    def _fit(self) -> StopReason:
        try:
            return self._loop.run(self)
        except KeyboardInterrupt:
            if self._was_interrupted or self._winner in self._pipelines:
                raise
        # The first Ctrl-C asks for what has been found, and that takes this fit.
        return self._loop.run(self)

    def _receive(self, entry: PipelineEntry, outcome: Outcome) -> None:
        if not outcome.error:
            self._pipelines[entry], self._graphs[entry] = outcome.value
        if entry is not self._winner:
            return
        if outcome.error:
            self._error, self._wants_importance = outcome.error, False
            self._front = []
            self._loop.cancel(*self._importance_jobs, *self._front_jobs)
            if self._fallback and self._fallback not in self._jobs:
                self._queue = [self._fallback]
        else:
            self._queue, self._deadline = [], self._importance_deadline()
            self._loop.cancel(*self._jobs.values())

    def _receive_graphs(self, entry: PipelineEntry, outcome: Outcome) -> None:
        if not outcome.error:
            self._front_graphs[entry] = outcome.value

    def _choose_fallback(self, seconds: float) -> PipelineEntry | None:
        """The best that takes these seconds, or else the quickest."""
        pace = self._pace
        others = [e for e in self._search.scored() if e is not self._winner and e.tree != BASELINE]
        others = [entry for entry in others if entry.result.fit_seconds]
        if math.isinf(self._budget.seconds):
            self._rows |= {entry: pace.refit_rows(entry.tree, math.inf) for entry in others[:1]}
            return next(iter(others), None)
        costs = {e: pace.refit_seconds(e.tree, pace.refit_rows(e.tree, 0)) for e in others}
        entry = min(others, key=lambda each: max(costs[each], seconds), default=None)
        if entry:
            self._rows[entry] = pace.refit_rows(entry.tree, seconds)
        return entry

    def _importance_job(self) -> Job:
        search, budget = self._search, self._budget
        window = math.inf if budget.n_models else self._importance_deadline() - clock.now()
        train, valid = search.evaluator.splits[0]
        rows = self._pace.refit_rows(self._winner.tree, window / 2, _FEWEST_IMPORTANCE_ROWS)
        split, loss = (self._training.sample(rows, train), valid), search.scorer.metric.loss
        seconds = _USABLE_SHARE * window, budget.spare_seconds if budget.n_models else math.inf
        args = expression_of(search, self._winner), split, loss, *seconds
        return Job(measure_importance, args, self._receive_importance)

    def _receive_importance(self, outcome: Outcome) -> None:
        self._importance = outcome.value

    def _importance_deadline(self) -> float:
        """A core that the final fit leaves idle costs nothing."""
        if self._budget.n_models:
            return math.inf
        spare = self._budget.spare_seconds
        end = max(self._expected_end, clock.now()) + spare
        latest = clock.now() + max(self._seconds_on_time(), _LEAST_SPARE_SHARE * spare)
        return min(self._deadline, end, latest)


def _fit_sample(training: Training, expression: Call, n_rows: int) -> Pipeline:
    return training.fit(expression, training.sample(n_rows))


def fit_and_convert(
    training: Training, expression: Call, n_rows: int
) -> tuple[Pipeline, PipelineGraphs]:
    pipeline = _fit_sample(training, expression, n_rows)
    return pipeline, convert(pipeline, training, n_rows)


def _graphs_of(training: Training, expression: Call, n_rows: int) -> PipelineGraphs:
    return fit_and_convert(training, expression, n_rows)[1]


def measure_importance(
    training: Training, expression: Call, split: Split, loss: Loss, in_all: float, shuffling: float
) -> dict[str, Any] | None:
    """The final pipeline has seen every row, so a copy is fitted without the rows of one fold."""
    started, (train, valid) = clock.now(), split
    pipeline, schema = training.fit(expression, train), training.tidier.schema
    table, y, weight = training.table.take(valid), training.y[valid], training.weights(valid)

    def predict(shuffled: Table, _: np.ndarray) -> np.ndarray:
        return training.predict(pipeline, shuffled)

    with silence_warnings():
        seconds = min(shuffling, in_all - (clock.now() - started))
        found = permutation_importance(
            predict, schema, table, y, weight, loss, seconds, training.seed
        )
    return found if found["columns"] else None
