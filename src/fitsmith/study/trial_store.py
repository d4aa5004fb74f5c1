"""A study's trials, kept in step with its file and with its optimiser."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fitsmith.runtime import Outcome
from fitsmith.space import Space
from fitsmith.study.sampler import ConfigSampler
from fitsmith.study.storage import Storage
from fitsmith.study.trial import Trial

MAX_CRASHES = 5  # a trial that takes its whole process down must not block the study for ever


class TrialStore:
    """Every change is written to the file first, and only then applied in memory."""

    def __init__(
        self, space: Space, maximize: bool, make_sampler: Callable[[], ConfigSampler]
    ) -> None:
        self.trials: list[Trial] = []
        self.unfinished: dict[int, Trial] = {}
        self.best: Trial | None = None
        self.configs = 0  # trials that are not promotions
        self._sign = -1.0 if maximize else 1.0
        self._space = space
        self._storage: Storage | None = None
        self._make_sampler = make_sampler
        self._sampler: ConfigSampler | None = make_sampler()
        self._lock = threading.RLock()

    def attach(self, storage: Storage) -> None:
        self._storage = storage
        self.refresh()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sampler": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    def sampler(self) -> ConfigSampler:
        if self._sampler is None:
            sampler = self._make_sampler()
            for trial in self.trials:
                sampler.started(trial)
                if trial.finished:
                    sampler.finished(trial, self._sign * trial.loss)
            self._sampler = sampler
        return self._sampler

    def refresh(self) -> None:
        """Read what other processes have written. If the file was deleted, keep what is known."""
        if self._storage and self._storage.path.exists():
            with self._locked(write=False):
                pass

    def start(self, max_configs: float = math.inf) -> Trial | None:
        """Begin a trial that was left unfinished, or else a new one."""
        while True:
            with self._locked():
                owner = self._storage.owners.claim() if self._storage else None
                if (trial := self._abandoned(owner)) is None:
                    return self._start_new(owner, self.configs < max_configs)
                crashes = trial.crashes + (trial.state == "running")
                if crashes < MAX_CRASHES:
                    now = time.time()
                    return self._change(
                        trial, state="running", owner=owner, start=now, crashes=crashes
                    )
                error = f"the study's process died {crashes} times during this trial"
                self._change(trial, state="failed", error=error, end=time.time(), crashes=crashes)

    def finish(self, number: int, outcome: Outcome, ran_here: bool) -> Trial:
        """Record a trial's outcome, whose value is a loss and its extras."""
        with self._locked():
            trial = self.trials[number]
            if trial.finished:
                if ran_here:
                    return trial  # another process told it first
                raise ValueError(f"trial {number} already has a result")
            end = time.time()
            timing = {"start": end - outcome.seconds, "worker": outcome.worker} if ran_here else {}
            return self._change(trial, end=end, **timing, **_result(outcome))

    def add(self, point: np.ndarray, budget: float | None, outcome: Outcome) -> Trial:
        with self._locked():
            now, config = time.time(), self._space.decode(point)
            trial = Trial(
                len(self.trials), config, point, budget, start=now, end=now, **_result(outcome)
            )
            return self._save_new(trial)

    def requeue(self, number: int, state: str) -> None:
        """Leave a trial to be run again, if it is still in `state`."""
        with self._locked():
            if (trial := self.trials[number]).state == state:
                self._change(trial, state="interrupted", error=None, traceback=None, end=None)

    def release(self) -> None:
        """Release this process's owner lock, unless one of its trials is still running."""
        if self._storage is None:
            return
        owners = self._storage.owners

        def is_busy() -> bool:
            running = (trial for trial in self.unfinished.values() if trial.state == "running")
            return any(trial.owner == owners.name for trial in running)

        with self._lock:
            if not self._storage.path.exists():
                owners.release()
            elif not is_busy():
                with self._locked():  # another `Study` in this process may have asked for one
                    if not is_busy():
                        owners.release()

    def _locked(self, write: bool = True) -> AbstractContextManager[Any]:
        """Holds the thread lock and, with a file, a transaction that has read others' changes."""
        return self._transaction(self._storage, write) if self._storage else self._lock

    @contextmanager
    def _transaction(self, storage: Storage, write: bool) -> Iterator[None]:
        with self._lock, storage.transaction(write) as changed:
            for trial in changed:
                self._apply(trial)
            yield

    def _abandoned(self, owner: str | None) -> Trial | None:
        alive = {owner}
        for trial in self.unfinished.values():
            if trial.state == "interrupted":
                return trial
            if self._storage and trial.owner not in alive:
                if not self._storage.owners.alive(trial.owner):
                    return trial
                alive.add(trial.owner)
        return None

    def _start_new(self, owner: str | None, new_allowed: bool) -> Trial | None:
        try:
            if (proposal := self.sampler.propose(new_allowed)) is None:
                return None
            point, (budget, bracket, parent) = proposal
            trial = Trial(len(self.trials), self._space.decode(point), point, budget)
            trial.bracket, trial.parent, trial.owner = bracket, parent, owner
            trial.start = time.time()
            return self._save_new(trial)
        except BaseException:
            self._sampler = None  # it may hold a point that no trial has
            raise

    def _change(self, trial: Trial, **changes: Any) -> Trial:
        if self._storage:
            self._storage.save(replace(trial, **changes))
        return self._update(trial, changes)

    def _save_new(self, trial: Trial) -> Trial:
        if self._storage:
            self._storage.save(trial)
        self._apply(trial)
        return trial

    def _apply(self, trial: Trial) -> None:
        if trial.number < len(self.trials):
            names = [name for name in Trial.__slots__ if name not in ("config", "point")]
            self._update(self.trials[trial.number], {name: getattr(trial, name) for name in names})
            return
        self.trials.append(trial)
        self.configs += trial.parent is None
        if self._sampler:
            self._sampler.started(trial)
        self._index(trial)

    def _update(self, trial: Trial, changes: dict[str, Any]) -> Trial:
        if trial.finished:
            if (changes["state"], changes["end"]) == (trial.state, trial.end):
                return trial
            self._sampler = None  # it was told a result that is now withdrawn
        for name, value in changes.items():
            setattr(trial, name, value)
        self._index(trial)
        return trial

    def _index(self, trial: Trial) -> None:
        if not trial.finished:
            self.unfinished[trial.number] = trial
            return
        if trial.state == "complete" and (
            not self.best or self._rank(trial) < self._rank(self.best)
        ):
            self.best = trial
        self.unfinished.pop(trial.number, None)
        if self._sampler:
            self._sampler.finished(trial, self._sign * trial.loss)

    def _rank(self, trial: Trial) -> tuple[float, float, int]:
        """Losses on different budgets do not compare, so the largest budget comes first."""
        return -(trial.budget or 0), self._sign * trial.loss, trial.number


def _result(outcome: Outcome) -> dict[str, Any]:
    loss, info = outcome.value or (math.nan, None)
    if outcome.dask_worker:
        info = {**(info or {}), "dask_worker": outcome.dask_worker}
    if outcome.error is None and math.isfinite(loss):
        return {"loss": loss, "info": info, "state": "complete"}
    error = outcome.error or f"the loss was {loss}"
    return {"error": error, "traceback": outcome.traceback, "info": info, "state": "failed"}
