"""A study's trials, kept in step with its file and with its optimiser."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitsmith.persistence.study_schema import TRIAL_COLUMNS
from fitsmith.runtime import Outcome
from fitsmith.space import Space
from fitsmith.study.folders import temporary_folder
from fitsmith.study.goals import Goals, Result
from fitsmith.study.pruner import Pruner
from fitsmith.study.reporter import Reporter, Update
from fitsmith.study.sampler import ConfigSampler, point_key
from fitsmith.study.storage import SpaceReplaced, Storage
from fitsmith.study.trial import Trial

MAX_CRASHES = 5  # a trial that takes its whole process down must not block the study for ever
_STORED = (*TRIAL_COLUMNS, "info", "values", "curve")


class TrialStore:
    """Every change is written to the file first, and only then applied in memory."""

    def __init__(
        self,
        space: Space,
        goals: Goals,
        noisy: bool,
        make_sampler: Callable[[], ConfigSampler],
        pruner: Pruner | None,
    ) -> None:
        self.trials: list[Trial] = []
        self.unfinished: dict[int, Trial] = {}
        self.complete: list[Trial] = []
        self.best: Trial | None = None
        """The best single result, or the nearest to feasible if none is."""
        self.configs = 0  # trials that are not promotions
        self.space, self.goals, self.noisy = space, goals, noisy
        self.storage: Storage | None = None
        self.folder = temporary_folder()
        self._make_sampler, self._pruner = make_sampler, pruner
        self._sampler: ConfigSampler | None = make_sampler()
        self._queue: deque[np.ndarray] = deque()
        self._latest: dict[bytes, Trial] = {}  # of each config
        self._lock = threading.RLock()

    def attach(self, storage: Storage) -> None:
        self.storage, self.folder = storage, storage.folder
        self.refresh()

    def move_to(
        self,
        space: Space,
        moved: Callable[[np.ndarray], np.ndarray],
        make_sampler: Callable[[], ConfigSampler],
        pruner: Pruner | None,
    ) -> None:
        """Carry on in another space. `moved` gives the new point of an old one."""
        with self._lock:
            for trial in self.trials:
                trial.point = moved(trial.point)
                trial.config = space.decode(trial.point)
            self._queue = deque(map(moved, self._queue))
            self._latest = {point_key(trial.point): trial for trial in self.trials}
            self.space, self._pruner = space, pruner
            self._make_sampler, self._sampler = make_sampler, None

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
                    sampler.finished(trial)
            self._sampler = sampler
        return self._sampler

    def refresh(self) -> bool:
        """Read what other processes have written. If the study is gone, keep what is known."""
        if self.storage and self.storage.path.exists():
            with suppress(SpaceReplaced), self._locked(write=False):
                return True
        return False

    def start(self, max_configs: float = math.inf) -> Trial | None:
        """Begin a trial that was left unfinished, or else a new one."""
        while True:
            with self._locked():
                owner = self.storage.owners.claim() if self.storage else None
                if (trial := self._abandoned(owner)) is None:
                    return self._start_new(owner, self.configs < max_configs)
                crashes = trial.crashes + (trial.state == "running")
                if crashes < MAX_CRASHES:
                    afresh = {"start": time.time(), "curve": {}, "info": None}
                    self._change(trial, state="running", owner=owner, crashes=crashes, **afresh)
                    return self._with_reporter(trial)
                error = f"the study's process died {crashes} times during this trial"
                self._change(trial, state="failed", error=error, end=time.time(), crashes=crashes)

    def receive(self, number: int, update: Update) -> bool:
        """Record what a running trial has reported, and say whether to prune it."""
        with self._locked() if update.saves else self._lock:
            trial = self.trials[number]
            if trial.finished:
                return update.asks  # another process has told its result
            trial.curve.update(update.curve)
            if update.info:
                trial.info = (trial.info or {}) | update.info
            if update.saves and self.storage:
                self.storage.save(trial)
            return update.asks and self._pruner is not None and self._pruner(trial, self.complete)

    def finish(self, number: int, outcome: Outcome, ran_here: bool) -> Trial:
        """Record a trial's outcome, whose value is a `Result`."""
        with self._locked():
            trial = self.trials[number]
            if trial.finished:
                if ran_here:
                    return trial  # another process told it first
                raise ValueError(f"trial {number} already has a result")
            end = time.time()
            timing = {"start": end - outcome.seconds, "worker": outcome.worker} if ran_here else {}
            return self._change(trial, end=end, **timing, **_result(outcome, trial.info))

    def add(self, point: np.ndarray, budget: float | None, outcome: Outcome) -> Trial:
        with self._locked():
            now, config = time.time(), self.space.decode(point)
            trial = Trial(
                len(self.trials), config, point, budget, start=now, end=now, **_result(outcome)
            )
            return self._save_new(trial)

    def enqueue(self, point: np.ndarray) -> bool:
        """Whether the config will be tried. One that failed runs again as the same trial."""
        with self._locked():
            key = point_key(point)
            if (trial := self._latest.get(key)) and trial.state == "failed":
                self._reopen(trial)
            elif not self.noisy and (trial or key in map(point_key, self._queued())):
                return not (trial and trial.finished)
            elif self.storage:
                self.storage.enqueue(point)
            else:
                self._queue.append(point)
            return True

    def queue(self) -> list[np.ndarray]:
        with self._locked(write=False):
            return list(filter(self._is_wanted, self._queued()))

    def requeue(self, number: int, state: str) -> None:
        """Leave a trial to be run again, if it is still in `state`."""
        with self._locked():
            if (trial := self.trials[number]).state == state:
                self._reopen(trial)

    def release(self) -> None:
        """Release this process's owner lock, unless one of its trials is still running."""
        if self.storage is None:
            return
        owners = self.storage.owners

        def is_busy() -> bool:
            running = (trial for trial in self.unfinished.values() if trial.state == "running")
            return any(trial.owner == owners.name for trial in running)

        with self._lock:
            if not self.storage.path.exists():
                owners.release()
            elif not is_busy():
                with self._locked():  # another `Study` in this process may have asked for one
                    if not is_busy():
                        owners.release()

    def _locked(self, write: bool = True) -> AbstractContextManager[Any]:
        """Holds the thread lock and, with a file, a transaction that has read others' changes."""
        return self._transaction(self.storage, write) if self.storage else self._lock

    @contextmanager
    def _transaction(self, storage: Storage, write: bool) -> Iterator[None]:
        with self._lock, storage.transaction(write) as changed:
            for trial in changed:
                self._apply(trial)
            yield

    def _reopen(self, trial: Trial) -> None:
        crashes = 0 if trial.finished else trial.crashes
        self._change(
            trial, state="interrupted", error=None, traceback=None, end=None, crashes=crashes
        )

    def _with_reporter(self, trial: Trial) -> Trial:
        trial._reporter = Reporter(self.goals, partial(self.receive, trial.number))
        return trial

    def _queued(self) -> Iterator[np.ndarray]:
        return self.storage.queued() if self.storage else iter(self._queue)

    def _is_wanted(self, queued: np.ndarray) -> bool:
        return self.noisy or point_key(queued) not in self._latest

    def _dequeue(self) -> np.ndarray | None:
        while not self.storage and self._queue:
            if self._is_wanted(point := self._queue.popleft()):
                return point
        for count, point in enumerate(self._queued(), 1):
            if self.storage and self._is_wanted(point):
                self.storage.dequeue(count)
                return point
        return None

    def _abandoned(self, owner: str | None) -> Trial | None:
        alive = {owner}
        for trial in self.unfinished.values():
            if trial.state == "interrupted":
                return trial
            if self.storage and trial.owner not in alive:
                if not self.storage.owners.alive(trial.owner):
                    return trial
                alive.add(trial.owner)
        return None

    def _start_new(self, owner: str | None, new_allowed: bool) -> Trial | None:
        try:
            if (proposal := self.sampler.propose(new_allowed, self._dequeue)) is None:
                return None
            point, (budget, bracket, parent) = proposal
            trial = Trial(len(self.trials), self.space.decode(point), point, budget)
            trial.bracket, trial.parent, trial.owner = bracket, parent, owner
            trial.start = time.time()
            return self._with_reporter(self._save_new(trial))
        except BaseException:
            self._sampler = None  # it may hold a point that no trial has
            raise

    def _change(self, trial: Trial, **changes: Any) -> Trial:
        if self.storage:
            self.storage.save(replace(trial, **changes))
        return self._update(trial, changes)

    def _save_new(self, trial: Trial) -> Trial:
        if self.storage:
            self.storage.save(trial)
        self._apply(trial)
        return trial

    def _apply(self, trial: Trial) -> None:
        if trial.number < len(self.trials):
            changes = {name: getattr(trial, name) for name in _STORED}
            self._update(self.trials[trial.number], changes)
            return
        trial.id, trial._study_folder = trial.number, self.folder
        if trial.parent is not None:
            parent = self.trials[trial.parent]
            trial.id, trial.previous_budget = parent.id, parent.budget or 0
        self.trials.append(trial)
        self._latest[point_key(trial.point)] = trial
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
        trial._reporter = None
        if trial.state == "complete":
            trial.feasible = not self.goals.shortfall(trial.values)
            self.complete.append(trial)
            if not self.best or self._rank(trial) < self._rank(self.best):
                self.best = trial
        self.unfinished.pop(trial.number, None)
        if self._sampler:
            self._sampler.finished(trial)

    def _rank(self, trial: Trial) -> tuple[float, ...]:
        """Losses on different budgets do not compare, so the largest budget comes first."""
        losses = self.goals.losses(trial.loss, trial.values).tolist()
        return -(trial.budget or 0), self.goals.shortfall(trial.values), *losses, trial.number


def _result(outcome: Outcome, info: dict[str, Any] | None = None) -> dict[str, Any]:
    result: Result = outcome.value or Result()
    host = {"dask_worker": outcome.dask_worker} if outcome.dask_worker else {}
    info = (info or {}) | (result.info or {}) | host or None
    if result.pruned and outcome.error is None:
        return {"info": info, "state": "pruned"}
    numbers = result.values or {}
    unusable = [f"{name!r} was {x}" for name, x in numbers.items() if not math.isfinite(x)]
    unusable += [] if math.isfinite(result.loss) else [f"the loss was {result.loss}"]
    if outcome.error is None and not unusable:
        return {"loss": result.loss, "values": result.values, "info": info, "state": "complete"}
    error = outcome.error or [*unusable, "no reason was given"][0]
    return {"error": error, "traceback": outcome.traceback, "info": info, "state": "failed"}
