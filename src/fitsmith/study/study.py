"""A search, as its user sees it."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from fitsmith.optimizers import Optimizer, make_optimizer
from fitsmith.runtime import ClusterError, Outcome, Workers, open_workers
from fitsmith.space import Space, SpaceSpec
from fitsmith.study import views
from fitsmith.study.codec import Codec
from fitsmith.study.fidelity import Fidelity
from fitsmith.study.figures import Figures
from fitsmith.study.ledger import Ledger
from fitsmith.study.loop import Brief, Loop, Objective, TrialsFailed, TrialTimeout
from fitsmith.study.progress import Progress
from fitsmith.study.proposer import Prior, Proposer, select_prior
from fitsmith.study.storage import Storage, read_results
from fitsmith.study.trial import Trial, read_result

if TYPE_CHECKING:
    import pandas as pd

Config: TypeAlias = Mapping[str, Any]
OptimizerSpec: TypeAlias = str | Callable[[Space, int | None], Optimizer]
Callback: TypeAlias = Callable[["Study", Trial], object]
FilePath: TypeAlias = str | os.PathLike[str]


class Study(Figures):
    """A search of `space`: drive it with `ask` and `tell`, or hand `run` the objective.

    Args:
        optimizer: A name, with `optimizer_options`, or a function `(space, seed) -> Optimizer`.
        storage: A SQLite file that gets every trial. An existing one is carried on.
        noisy: The objective gives different losses for one config, so configs may be repeated.
        fidelity: `SuccessiveHalving`, `Hyperband` or `AsyncHalving`. Trials then have a `budget`.
        initial_configs: Tried first. Values that they leave out take their defaults.
        warm_start: An earlier study or its file. Its best configs are scored again and its other
            results guide the optimiser, but its losses are never reported as this study's.
    """

    def __init__(
        self,
        space: SpaceSpec,
        optimizer: OptimizerSpec = "auto",
        seed: int | None = 0,
        storage: FilePath | None = None,
        *,
        maximize: bool = False,
        noisy: bool = False,
        fidelity: Fidelity | None = None,
        initial_configs: Iterable[Config] | None = None,
        warm_start: "Study | FilePath | None" = None,
        optimizer_options: Mapping[str, Any] | None = None,
    ) -> None:
        if maximize not in (True, False):
            raise ValueError(f"maximize must be True or False, got {maximize!r}")
        if fidelity is not None and not isinstance(fidelity, Fidelity):
            raise ValueError(
                "fidelity must be a SuccessiveHalving, Hyperband or AsyncHalving, such as "
                f"Hyperband(1, 27); got {fidelity!r}"
            )
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise ValueError(f"seed must be None or an integer from 0 up, got {seed!r}")
        self.space = space if isinstance(space, Space) else Space(space)
        self.maximize, self.fidelity = bool(maximize), fidelity
        self.stop_reason: str | None = None
        self._loop: Loop | None = None
        if isinstance(initial_configs, Mapping):
            initial_configs = [initial_configs]
        self._starts = [self.space.encode(config) for config in initial_configs or ()]
        options = dict(optimizer_options or {})
        if not callable(optimizer):
            optimizer = partial(make_optimizer, optimizer, noisy=noisy, **options)
        elif options or noisy:
            raise ValueError("noisy and optimizer_options need an optimiser given by name")
        prior = [] if warm_start is None else select_prior(_results(warm_start), Codec(self.space))
        make = partial(_proposer, optimizer, self.space, seed, fidelity, self._starts, prior)
        self._ledger = Ledger(self.space, self.maximize, make)
        if storage is not None:  # last, so that bad arguments leave no file behind
            described = fidelity and fidelity.describe()
            self._ledger.attach(
                Storage(storage, self.space, maximize=self.maximize, fidelity=described)
            )

    def ask(self) -> Trial | None:
        """The next trial. None if the space is exhausted and no promotion is due."""
        return self._ledger.start()

    def tell(self, trial: Trial | int, loss: Any = math.nan, *, error: str | None = None) -> Trial:
        """Record the result of a trial or trial number. NaN or an `error` is a failure."""
        if not isinstance(trial, Trial | Integral):
            raise TypeError(f"tell needs a trial from ask, or its number; got {trial!r}")
        number = trial.number if isinstance(trial, Trial) else int(trial)
        trials = self._ledger.trials
        if number >= len(trials):
            self._ledger.refresh()
        if not 0 <= number < len(trials) or not _same(trial, trials[number]):
            raise ValueError(f"trial {number} was not asked of this study")
        outcome = Outcome(value=read_result(loss), error=None if error is None else str(error))
        finished = self._ledger.finish(number, outcome, ran_here=False)
        self._ledger.rest()
        return finished

    def enqueue(self, config: Config) -> None:
        """Try `config` before the optimiser's own proposals, unless it has been tried."""
        point = self.space.encode(config)
        self._ledger.proposer.starts.append(point)
        self._starts.append(point)

    def add(self, config: Config, loss: Any, budget: float | None = None) -> Trial:
        """Record a result measured elsewhere; under a fidelity, on the full budget by default."""
        if budget is None and self.fidelity:
            budget = self.fidelity.budgets[-1]
        if budget is not None and not self.fidelity:
            raise ValueError(f"budget must be None in a study without a fidelity, got {budget!r}")
        if budget is not None and not (isinstance(budget, Real) and 0 < budget < math.inf):
            raise ValueError(f"budget must be a positive number or None, got {budget!r}")
        point, outcome = self.space.encode(config, fill=False), Outcome(value=read_result(loss))
        return self._ledger.add(point, budget and float(budget), outcome)

    def run(
        self,
        objective: Callable[..., Any],
        n_trials: int | None = 100,
        timeout: float | None = None,
        n_jobs: int | None = 1,
        verbose: bool = True,
        *,
        trial_timeout: TrialTimeout = None,
        isolate: bool = False,
        scheduler: Any = None,
        callbacks: Callback | Iterable[Callback] | None = None,
        max_initial_failures: int | None = 10,
        brief: Brief | None = None,
        workers: Callable[[Any], Workers] | None = None,
    ) -> Self:
        """Score trials with `objective(config)`, or `objective(config, budget)` under a fidelity.

        Args:
            n_trials: How many configs the study should hold in all, earlier runs' included.
            timeout: Seconds for this call.
            trial_timeout: Seconds after which a trial is killed and counts as failed, or a
                function that gives them for a trial as it starts.
            isolate: Use a worker process even for one job, so that a crash costs one trial.
            scheduler: A Dask client or a scheduler's address, whose workers replace `n_jobs`.
            callbacks: Each is called as `callback(study, trial)` after a trial, and may `stop`.
            max_initial_failures: Raise `TrialsFailed` if this many fail before any has worked.
            brief: Gives further keyword arguments for the objective, for a trial as it starts.
            workers: Opens workers for some shared data, in place of `n_jobs` and `scheduler`.
        """
        callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
        if not all(map(callable, callbacks)):
            raise TypeError(f"callbacks must be functions of (study, trial), got {callbacks!r}")

        def notify(trial: Trial) -> None:
            for callback in callbacks:
                callback(self, trial)

        loop = Loop(self._ledger, n_trials, timeout, trial_timeout, max_initial_failures, brief)
        inline = trial_timeout is None and not isolate
        own = partial(open_workers, n_jobs, inline=inline, users_code=True, scheduler=scheduler)
        opened = (workers or own)(Objective(objective, self.space))
        self._loop, self.stop_reason = loop, None
        try:
            progress = Progress(self._ledger, loop.max_configs, loop.timeout, verbose)
            self.stop_reason = loop.run(opened, progress, notify)
        except ClusterError as error:
            error.study = self
            error.add_note(f"Finished trials are kept in this error's `study`. {self}")
            raise
        finally:
            self._loop = None
        return self

    def stop(self, after: float | None = None) -> None:
        """End the current `run`, now or `after` some seconds, which replace its timeout.

        Trials that workers still hold are left for the next run.
        """
        if self._loop and after is None:
            self._loop.stop_reason = "stopped"
        elif self._loop and after is not None:
            self._loop.deadline = time.perf_counter() + after

    @property
    def best_trial(self) -> Trial:
        """The best complete trial on the largest budget that has one."""
        self._ledger.refresh()
        if self._ledger.best:
            return self._ledger.best
        if failed := self.history:
            raise TrialsFailed.of(failed)
        raise ValueError("the study has no best trial: none has finished")

    @property
    def best_config(self) -> dict[str, Any]:
        return self.space.decode(self.best_trial.point)

    @property
    def best_loss(self) -> float:
        return self.best_trial.loss

    @property
    def history(self) -> list[Trial]:
        """The finished trials, by number."""
        self._ledger.refresh()
        return [trial for trial in self._ledger.trials if trial.finished]

    @property
    def pending(self) -> list[Trial]:
        """The trials that are running, here or elsewhere, or that wait to be run again."""
        self._ledger.refresh()
        return list(self._ledger.unfinished.values())

    @property
    def trials(self) -> "pd.DataFrame":
        """A row for each finished trial, with NaN for the loss of a failed one."""
        return views.table(self.history, self.space)

    def __repr__(self) -> str:
        ledger = self._ledger
        ledger.refresh()
        return views.summary(
            ledger.trials, ledger.best, self.space, self.maximize, self.stop_reason
        )


def _proposer(
    make: Callable[[Space, int | None], Optimizer],
    space: Space,
    seed: int | None,
    fidelity: Fidelity | None,
    starts: list[np.ndarray],
    prior: Prior,
) -> Proposer:
    return Proposer(make(space, seed), fidelity, starts, prior)


def _same(given: Trial | int, ours: Trial) -> bool:
    """A trial may have been through pickle, or come from another process on the same file."""
    if given is ours or not isinstance(given, Trial):
        return True
    return np.array_equal(given.point, ours.point, equal_nan=True)


def _results(source: Study | FilePath) -> list[tuple[dict[str, Any], float, float | None]]:
    if not isinstance(source, Study):
        return read_results(source)
    codec, sign = Codec(source.space), -1 if source.maximize else 1
    complete = [trial for trial in source.history if trial.state == "complete"]
    return [(codec.dump(trial.point), sign * trial.loss, trial.budget) for trial in complete]
