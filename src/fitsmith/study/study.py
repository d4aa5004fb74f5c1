"""A search, as its user sees it."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from fitsmith.optimizers import Optimizer, make_optimizer
from fitsmith.runtime import ClusterError, Outcome, clock, open_workers
from fitsmith.runtime.signatures import FilePath
from fitsmith.space import Space, SpaceSpec
from fitsmith.study import views
from fitsmith.study.codec import ConfigCodec
from fitsmith.study.fidelity import Fidelity
from fitsmith.study.figures import Figures
from fitsmith.study.running import Brief, StudyRun, TrialsFailed, TrialTimeout, UserObjective
from fitsmith.study.sampler import ConfigSampler, select_prior
from fitsmith.study.storage import Storage, read_results
from fitsmith.study.trial import Trial, read_result
from fitsmith.study.trial_store import TrialStore

if TYPE_CHECKING:
    import pandas as pd

Config: TypeAlias = Mapping[str, Any]
OptimizerSpec: TypeAlias = str | Callable[[Space, int | None], Optimizer]
Callback: TypeAlias = Callable[["Study", Trial], object]


class Study(Figures):
    """A search for the config with the best result.

    Drive it with `ask` and `tell`, or hand the objective to `run`.

    Parameters
    ----------
    space : dict, Space or path-like
        The search space: parameters by name, HDL, or a JSON or YAML file of HDL.
    optimizer : str or callable, default="auto"
        A name such as "tpe", "gp", "cmaes" or "random", or a function of the space and the seed
        that returns an `Optimizer`.
    seed : int or None, default=0
        The optimiser's random seed.
    storage : path-like or None, default=None
        A SQLite file that records every trial. A study that is already in it is resumed.
    maximize : bool, default=False
        Whether a higher result is better.
    noisy : bool, default=False
        Whether one config can give different results. If so, configs may be repeated.
    fidelity : SuccessiveHalving, Hyperband, AsyncHalving or None, default=None
        A multi-fidelity schedule. Each trial then has a `budget`.
    initial_configs : list of dict or None, default=None
        Configs to try first. Parameters that they leave out take their defaults.
    warm_start : Study, path-like or None, default=None
        An earlier study or its file. Its best configs are scored again and its other results guide
        the optimiser, but its losses are never reported as this study's.
    optimizer_options : dict or None, default=None
        Settings of the optimiser that `optimizer` names.

    Attributes
    ----------
    space : Space
        The search space.
    stop_reason : str or None
        Why the last `run` ended, such as "timeout", "exhausted" or "interrupted".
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
        self._run: StudyRun | None = None
        if isinstance(initial_configs, Mapping):
            initial_configs = [initial_configs]
        self._starts = [self.space.encode(config) for config in initial_configs or ()]
        options = dict(optimizer_options or {})
        if not callable(optimizer):
            optimizer = partial(make_optimizer, optimizer, noisy=noisy, **options)
        elif options or noisy:
            raise ValueError("noisy and optimizer_options need an optimiser given by name")
        prior = (
            []
            if warm_start is None
            else select_prior(_results(warm_start), ConfigCodec(self.space))
        )
        make_sampler = partial(
            ConfigSampler, partial(optimizer, self.space, seed), fidelity, self._starts, prior
        )
        self._store = TrialStore(self.space, self.maximize, make_sampler)
        if storage is not None:  # last, so that bad arguments leave no file behind
            described = fidelity and fidelity.describe()
            self._store.attach(
                Storage(storage, self.space, maximize=self.maximize, fidelity=described)
            )

    def ask(self) -> Trial | None:
        """Start the next trial.

        Returns
        -------
        Trial or None
            None if the space is exhausted and no promotion to a larger budget is due.
        """
        return self._store.start()

    def tell(self, trial: Trial | int, loss: Any = math.nan, *, error: str | None = None) -> Trial:
        """Record the result of a trial.

        Parameters
        ----------
        trial : Trial or int
            A trial from `ask`, or its number.
        loss : float or dict, default=nan
            The result, or a dict that has it under "loss". NaN marks the trial as failed.
        error : str or None, default=None
            Why the trial failed, if it did.

        Returns
        -------
        Trial
            The finished trial.
        """
        if not isinstance(trial, Trial | Integral):
            raise TypeError(f"tell needs a trial from ask, or its number; got {trial!r}")
        number = trial.number if isinstance(trial, Trial) else int(trial)
        trials = self._store.trials
        if number >= len(trials):
            self._store.refresh()
        if not 0 <= number < len(trials) or not _same(trial, trials[number]):
            raise ValueError(f"trial {number} was not asked of this study")
        outcome = Outcome(value=read_result(loss), error=None if error is None else str(error))
        finished = self._store.finish(number, outcome, ran_here=False)
        self._store.release()
        return finished

    def enqueue(self, config: Config) -> None:
        """Try a config before the optimiser's own proposals, unless it has been tried.

        Parameters
        ----------
        config : dict
            Nested or flat values. Parameters that it leaves out take their defaults.
        """
        point = self.space.encode(config)
        self._store.sampler.starts.append(point)
        self._starts.append(point)

    def add(self, config: Config, loss: Any, budget: float | None = None) -> Trial:
        """Record a result that was measured elsewhere.

        Parameters
        ----------
        config : dict
            A value for every active parameter.
        loss : float or dict
            The result, as for `tell`.
        budget : float or None, default=None
            With a fidelity, the budget that it was measured on. None is the largest.

        Returns
        -------
        Trial
            The finished trial.
        """
        if budget is None and self.fidelity:
            budget = self.fidelity.budgets[-1]
        if budget is not None and not self.fidelity:
            raise ValueError(f"budget must be None in a study without a fidelity, got {budget!r}")
        if budget is not None and not (isinstance(budget, Real) and 0 < budget < math.inf):
            raise ValueError(f"budget must be a positive number or None, got {budget!r}")
        point, outcome = self.space.encode(config, fill=False), Outcome(value=read_result(loss))
        return self._store.add(point, budget and float(budget), outcome)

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
    ) -> Self:
        """Run trials of an objective.

        Parameters
        ----------
        objective : callable
            Called as `objective(config)`, or as `objective(config, budget)` with a fidelity. It
            returns the loss, or a dict that has it under "loss".
        n_trials : int or None, default=100
            How many configs the study should hold in all, earlier runs' included. None is no limit.
        timeout : float or None, default=None
            The seconds that this call may take.
        n_jobs : int or None, default=1
            How many trials run at once, each in a process. -1 is one for each core.
        verbose : bool, default=True
            Whether to show progress, on standard error.
        trial_timeout : float, callable or None, default=None
            The seconds after which a trial is killed and counts as failed, or a function that gives
            them for a trial as it starts.
        isolate : bool, default=False
            Whether to use a worker process even for one job, so that a crash costs only one trial.
        scheduler : str, distributed.Client or None, default=None
            A Dask client or a scheduler's address. Its workers replace `n_jobs`.
        callbacks : callable, list of callable or None, default=None
            Each is called as `callback(study, trial)` after a trial, and may call `stop`.
        max_initial_failures : int or None, default=10
            Raise `TrialsFailed` if this many trials fail before any has succeeded.
        brief : callable or None, default=None
            Gives further keyword arguments for the objective, for a trial as it starts.

        Returns
        -------
        self
            The study.
        """
        callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
        if not all(map(callable, callbacks)):
            raise TypeError(f"callbacks must be functions of (study, trial), got {callbacks!r}")

        def notify(trial: Trial) -> None:
            for callback in callbacks:
                callback(self, trial)

        limits = n_trials, timeout, trial_timeout, max_initial_failures
        run = StudyRun(self._store, *limits, brief, notify, verbose)
        shared, inline = UserObjective(objective, self.space), trial_timeout is None and not isolate
        self._run, self.stop_reason = run, None
        try:
            self.stop_reason = run.run(
                lambda: open_workers(
                    n_jobs, shared, inline=inline, users_code=True, scheduler=scheduler
                )
            )
        except ClusterError as error:
            error.study = self
            error.add_note(f"Finished trials are kept in this error's `study`. {self}")
            raise
        finally:
            self._run = None
        return self

    def stop(self, after: float | None = None) -> None:
        """End the current `run`. Trials that workers still hold are left for the next run.

        Parameters
        ----------
        after : float or None, default=None
            The seconds until it ends, which replace its timeout. None ends it now.
        """
        if self._run is None:
            return
        if after is None:
            self._run.loop.stop("stopped")
        else:
            self._run.deadline = clock.now() + after

    @property
    def best_trial(self) -> Trial:
        """The best complete trial on the largest budget that has one."""
        self._store.refresh()
        if self._store.best:
            return self._store.best
        if failed := self.history:
            raise TrialsFailed.of(failed)
        raise ValueError("the study has no best trial: none has finished")

    @property
    def best_config(self) -> dict[str, Any]:
        """The config of `best_trial`."""
        return self.space.decode(self.best_trial.point)

    @property
    def best_loss(self) -> float:
        """The result of `best_trial`, which is the highest if the study maximises."""
        return self.best_trial.loss

    @property
    def history(self) -> list[Trial]:
        """The finished trials, by number."""
        self._store.refresh()
        return [trial for trial in self._store.trials if trial.finished]

    @property
    def pending(self) -> list[Trial]:
        """The trials that are running, here or elsewhere, or that wait to be run again."""
        self._store.refresh()
        return list(self._store.unfinished.values())

    @property
    def trials(self) -> "pd.DataFrame":
        """A row for each finished trial, with NaN for the loss of a failed one."""
        return views.table(self.history, self.space)

    def __repr__(self) -> str:
        store = self._store
        store.refresh()
        return views.summary(store.trials, store.best, self.space, self.maximize, self.stop_reason)


def _same(given: Trial | int, ours: Trial) -> bool:
    """A trial may have been through pickle, or come from another process on the same file."""
    if given is ours or not isinstance(given, Trial):
        return True
    return np.array_equal(given.point, ours.point, equal_nan=True)


def _results(source: Study | FilePath) -> list[tuple[dict[str, Any], float, float | None]]:
    if not isinstance(source, Study):
        return read_results(source)
    codec, sign = ConfigCodec(source.space), -1 if source.maximize else 1
    complete = [trial for trial in source.history if trial.state == "complete"]
    return [(codec.dump(trial.point), sign * trial.loss, trial.budget) for trial in complete]
