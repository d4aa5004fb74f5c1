"""Keeps an optimiser in step with the trials of one Optuna study."""

import math
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from fitsmith.optimizers import Optimizer
from fitsmith.space import Space
from fitsmith.study.optuna_sampler.outline import Entry, Outline
from fitsmith.study.optuna_sampler.results import violations_of
from fitsmith.study.optuna_sampler.translation import Proposal, Translation

_ABANDONED = 10  # times the longest trial, after which a running one's process is taken for dead
_GRACE = timedelta(minutes=1)  # for a busy database, when trials are very short


class Search:
    """The optimiser is rebuilt from the trials whenever the inferred space changes."""

    def __init__(
        self, make_optimizer: Callable[[Space, int], Optimizer], signs: np.ndarray
    ) -> None:
        self.optimizer: Optimizer | None = None
        self.is_alone = True
        """Whether no other trial was running at the last proposal."""
        self.pinned: dict[str, Any] = {}
        """Values that something else, such as `PartialFixedSampler`, keeps supplying."""
        self._make_optimizer, self._signs = make_optimizer, signs
        self._outline = Outline()
        self._translation: Translation | None = None
        self._finished: list[FrozenTrial] = []
        self._unfinished: list[int] = []
        self._n_read = self._n_told = 0
        self._pending: dict[int, np.ndarray] = {}
        self._proposed_for: set[int] = set()
        self._constraints: dict[str, None] = {}
        self._longest = timedelta(0)

    def knows(self, name: str) -> bool:
        return self._translation is not None and name in self._translation.entries

    def propose(self, trials: list[FrozenTrial], number: int) -> Proposal:
        """It is empty if no trial has shown the space yet, or if the space is exhausted."""
        self._read(trials)
        self._proposed_for.add(number)
        running = [trials[n] for n in self._unfinished if n != number and self._runs(trials[n])]
        self.is_alone = not running
        if not (entries := self._entries()):
            return Proposal(codes={}, positions={})
        if not (self.optimizer and self._translation and self._translation.entries == entries):
            self._translation = Translation(entries)
            self.optimizer = self._make_optimizer(self._translation.space, number)
            self._n_told, self._pending = 0, {}
        self._catch_up(self.optimizer, self._translation, running)
        if (point := self.optimizer.ask()) is None:
            return Proposal(codes={}, positions={})
        self._pending[number] = point
        return self._translation.proposal(point)

    def _read(self, trials: list[FrozenTrial]) -> None:
        numbers = [*self._unfinished, *range(self._n_read, len(trials))]
        self._unfinished, self._n_read = [], len(trials)
        for number in numbers:
            if not (trial := trials[number]).state.is_finished():
                self._unfinished.append(number)
                continue
            self._finished.append(trial)
            self._outline.add(trial)
            self._longest = max(self._longest, trial.duration or self._longest)
            if not (names := violations_of(trial).keys()) <= self._constraints.keys():
                self._constraints |= dict.fromkeys(names)
                self.optimizer = None

    def _runs(self, trial: FrozenTrial) -> bool:
        """A killed process leaves its trial running for ever."""
        if trial.state != TrialState.RUNNING or trial.datetime_start is None:
            return False
        age = datetime.now(trial.datetime_start.tzinfo) - trial.datetime_start
        is_ours = trial.number in self._proposed_for
        return is_ours or not self._longest or age < _ABANDONED * self._longest + _GRACE

    def _entries(self) -> dict[str, Entry]:
        entries = self._outline.entries()
        parents = {parent for entry in entries.values() for parent in entry.conditions}
        for name in self.pinned.keys() & entries.keys() - parents:
            entries[name] = Entry(CategoricalDistribution([self.pinned[name]]), {})
        return entries

    def _catch_up(
        self, optimizer: Optimizer, translation: Translation, running: list[FrozenTrial]
    ) -> None:
        # A trial need not have used the point that was proposed for it.
        for number in self._pending.keys() - {trial.number for trial in running}:
            optimizer.withdraw(self._pending.pop(number))
        for trial in self._finished[self._n_told :]:
            if (point := translation.point(trial)) is not None:
                optimizer.tell(point, **self._result(trial))
            self._n_told += 1
        for trial in running:
            if (
                trial.number not in self._pending
                and (point := translation.point(trial)) is not None
            ):
                optimizer.reserve(point)
                self._pending[trial.number] = point

    def _result(self, trial: FrozenTrial) -> dict[str, Any]:
        """To prune a trial that reported nothing rejects its config, as a failure does."""
        complete = trial.state == TrialState.COMPLETE
        if not (complete or (trial.state == TrialState.PRUNED and trial.intermediate_values)):
            return {"loss": self._signs * math.nan}
        given = violations_of(trial)
        absent = 0.0 if complete else math.nan  # Optuna counts a constraint that is not set as met
        return {
            "loss": self._signs * (trial.values if complete else math.nan),
            "violations": [given.get(name, absent) for name in self._constraints],
            "curve": {step: self._signs[0] * x for step, x in trial.intermediate_values.items()},
            "pruned": not complete,
        }
