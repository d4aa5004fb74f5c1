"""Run the real search on a simulated clock, with recorded fits in place of real ones.

The sampler, the pruner, the refits, the blend and the choice of models are fitsmith's own, so a
change to any of them shows here. A candidate that has no record is fitted once, and recorded.
"""

import copy
import math
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from records import FOLDS, Record, Split

from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.fitting import Candidate, FoldFit
from fitsmith.evaluation.out_of_fold import Scored
from fitsmith.evaluation.problem import ALL_ROWS, Problem
from fitsmith.learners import LEARNERS, Learner
from fitsmith.learners.early_stopping import Checkpoint
from fitsmith.meta import Experience
from fitsmith.runtime import TIMED_OUT, Outcome, Workers, clock
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.interface import perform
from fitsmith.runtime.loop import Job
from fitsmith.runtime.progress import Progress
from fitsmith.tabular.leaderboard import TableEntry
from fitsmith.tabular.members import select_members
from fitsmith.tabular.proposals import CandidateSampler, SearchOptions
from fitsmith.tabular.refits import Refits
from fitsmith.tabular.search import EnsembleSearch

_JOB_SECONDS = 0.005
"""To send a job and its result."""
_HURRY = 1.4
"""A learner that is short of time hurries. It is taken to lose nothing up to this, and then all."""


class _Recorded(Learner):
    """A model that knows its test predictions."""

    fit: Any = None

    def load(self, states):
        return lambda _: np.array([state["test"] for state in states])

    def row_seconds(self, state):
        return state["row_seconds"]


class _SimulatedWorkers(Workers):
    def __init__(self, slots: int, problem: Problem) -> None:
        self.slots, self._problem, self.now = slots, problem, 0.0
        self._jobs: dict[Any, tuple] = {}

    def _start(self, key, work, time_limit, pruner) -> None:
        candidate, fold, allowed = work[1]
        needed = _seconds(self._problem.source.record(candidate), fold)
        seconds = _JOB_SECONDS + min(needed, allowed)
        self._jobs[key] = self.now + seconds, seconds, needed > _HURRY * allowed, work, pruner

    def collect(self, timeout=None) -> list[Outcome]:
        key = min(self._jobs, key=lambda key: self._jobs[key][0])
        if self._jobs[key][0] > self.now + timeout:
            self.now += max(timeout, 1e-6)
            return []
        self.now, seconds, is_lost, work, pruner = self._jobs.pop(key)
        outcome = Outcome(error=TIMED_OUT) if is_lost else perform(work, self._problem, pruner)
        return [replace(outcome, key=key, seconds=seconds)]

    def cancel(self, key) -> None:
        self._jobs.pop(key, None)

    def close(self) -> None:
        self._jobs.clear()


def _seconds(record: Record, fold: int) -> float:
    return float(record.seconds.sum() / (FOLDS - 1) if fold == ALL_ROWS else record.seconds[fold])


def _fit(problem: Problem, candidate: Candidate, fold: int, allowed: float = math.inf) -> FoldFit:
    record = problem.source.record(candidate)
    state = {
        "learner": "recorded",
        "test": record.refit if fold == ALL_ROWS else record.test[fold],
        "row_seconds": record.row_seconds,
        "classes": np.arange(problem.task.n_classes),
        "fold": fold,
        "columns": None,
        "rows": len(problem),
        "offered": len(problem),
    }
    return FoldFit(state, [Checkpoint(0, np.zeros(0), {})], {}, _seconds(record, fold))


def _assemble(problem: Problem, candidate: Candidate, fits: dict[int, FoldFit]) -> Scored:
    ends = np.cumsum([len(valid) for _, valid in problem.splits])
    by_fold = np.split(problem.source.record(candidate).out_of_fold, ends)
    states = [fits[fold].shared for fold in sorted(fits)]
    bag = Bag("codes", problem.task, None, states, [1 / len(states)] * len(states))
    predictions = np.concatenate([by_fold[fold] for fold in sorted(fits)])
    seconds = sum(fit.seconds for fit in fits.values())
    return Scored(candidate, bag, predictions, seconds, candidate, 0)


class _ReplayedRefits(Refits):
    def _job(self, entry: TableEntry, seconds: float, hung: float) -> Job:
        return Job(_fit, (entry.candidate, ALL_ROWS, seconds), partial(self._adopt, entry))


class _ReplayedSearch(EnsembleSearch):
    fit, assemble = staticmethod(_fit), staticmethod(_assemble)
    refits, sampling = _ReplayedRefits, None


@contextmanager
def _simulated(workers: _SimulatedWorkers):
    with (
        clock.replaced_by(lambda: workers.now),
        patch.object(Budget, "workers", return_value=workers),
        patch.dict(LEARNERS, recorded=_Recorded()),
    ):
        yield


def replay(split: Split, experience: Experience, seconds: float, slots: int) -> np.ndarray:
    """A default fit's predictions for the test rows."""
    problem = copy.copy(split.problem)
    problem.source = split
    with _simulated(_SimulatedWorkers(slots, problem)):
        budget = Budget(seconds, slots=slots)
        options = SearchOptions.of(None, None, experience, problem.task.is_classification)
        sampler = CandidateSampler(options, problem, budget)
        search = _ReplayedSearch(problem, sampler, budget, Progress(budget, False))
        search.run()
        return select_members(search).ensemble(split.test_table)
