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
from fitsmith.study.changes import Widening
from fitsmith.study.fidelity import Fidelity
from fitsmith.study.figures import Figures
from fitsmith.study.goals import Constraints, Goals, Objectives, Result
from fitsmith.study.lists import read_space
from fitsmith.study.objective import UserObjective
from fitsmith.study.plan import Plan
from fitsmith.study.pruner import PrunerSpec
from fitsmith.study.reporter import Update
from fitsmith.study.running import Brief, FailureLimit, Limits, StudyRun, TrialTimeout
from fitsmith.study.sampler import check_seed
from fitsmith.study.storage import Storage, checked_name
from fitsmith.study.stored_space import options_lost
from fitsmith.study.trial import Trial
from fitsmith.study.trial_store import TrialStore
from fitsmith.study.warm_start import read_prior
from fitsmith.study.warn import warn

if TYPE_CHECKING:
    import optuna

Config: TypeAlias = Mapping[str, Any]
OptimizerSpec: TypeAlias = str | Callable[[Space, int | None], Optimizer]
Callback: TypeAlias = Callable[["Study", Trial], object]
WarmStart: TypeAlias = "Study | optuna.Study | FilePath | None"
_REOPEN = "To add trials, open it with Study(space, storage=...)"
_BOTH_KEYS = (
    "The objective returns both 'loss' and 'score', and 'loss' is the one that is maximised. "
    "For the other, pass objectives={'score': 'maximize'}."
)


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
        Whether one config can give different results. If so, promising configs are repeated,
        and the best is the one with the best estimated mean.
    fidelity : SuccessiveHalving, Hyperband, AsyncHalving or None, default=None
        A multi-fidelity schedule. Each trial then has a `budget`.
    initial_configs : list of dict or None, default=None
        Configs to try first. Parameters that they leave out take their defaults.
    warm_start : Study, optuna.Study, path-like or None, default=None
        An earlier study or its file. Its best configs are scored again and its other results guide
        the optimiser, but its losses are never reported as this study's.
    optimizer_options : dict or None, default=None
        Settings of the optimiser that `optimizer` names.
    objectives : dict or None, default=None
        For each value to optimise, its key in the objective's result and "minimize" or "maximize".
    constraints : dict or None, default=None
        For each value to keep within bounds, its key in the objective's result and `(low, high)`.
        A bound may be None.
    pruner : "auto", "median", callable or None, default="auto"
        What answers `Trial.should_prune`. A function gets the running trial and the list of
        complete ones. None never prunes.
    name : str or None, default=None
        Tells the study apart from others in the same `storage`.

    Attributes
    ----------
    space : Space
        The search space.
    name : str
        Its name in its file.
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
        warm_start: WarmStart = None,
        optimizer_options: Mapping[str, Any] | None = None,
        objectives: Objectives | None = None,
        constraints: Constraints | None = None,
        pruner: PrunerSpec = "auto",
        name: str | None = None,
    ) -> None:
        goals, self.name = Goals(maximize, objectives, constraints), checked_name(name)
        if fidelity is not None and not isinstance(fidelity, Fidelity):
            raise ValueError(
                "fidelity must be a SuccessiveHalving, Hyperband or AsyncHalving, such as "
                f"Hyperband(1, 27); got {fidelity!r}"
            )
        check_seed(seed)
        self.space = read_space(space)
        self.maximize, self.fidelity = goals.maximize, fidelity
        self._options_lost = options_lost(self.space)
        self._options_guessed = False  # format 1 stores a function's name just as it stores text
        self.stop_reason: str | None = None
        self._run: StudyRun | None = None
        if isinstance(initial_configs, Mapping):
            initial_configs = [initial_configs]
        starts = [self.space.encode(config) for config in initial_configs or ()]
        options = dict(optimizer_options or {})
        if not callable(optimizer):
            optimizer = partial(make_optimizer, optimizer, noisy=noisy, **options)
        elif options or noisy:
            raise ValueError("noisy and optimizer_options need an optimiser given by name")
        source = warm_start._store if isinstance(warm_start, Study) else warm_start
        prior = None if source is None else read_prior(source, self.space, goals, self.name)
        self._plan = plan = Plan(
            optimizer, seed, goals, bool(noisy), fidelity, starts, prior, pruner
        )
        self._store = TrialStore(self.space, goals, plan.noisy, *plan.parts(self.space))
        if storage is not None:  # last, so that bad arguments leave no file behind
            self._store.attach(Storage(storage, self.name, self.space, plan.settings()))

    def ask(self) -> Trial | None:
        """Start the next trial.

        Returns
        -------
        Trial or None
            None if the space is exhausted and no promotion to a larger budget is due.
        """
        self._require_options()
        return self._store.start()

    def tell(
        self,
        trial: Trial | int,
        loss: Any = math.nan,
        *,
        error: str | None = None,
        pruned: bool = False,
    ) -> Trial:
        """Record the result of a trial.

        Parameters
        ----------
        trial : Trial or int
            A trial from `ask`, or its number.
        loss : float or dict, default=nan
            The result, as an objective returns it. NaN marks the trial as failed.
        error : str or None, default=None
            Why the trial failed, if it did.
        pruned : bool, default=False
            Whether the trial was stopped early, and so has no result.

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
        result = Result(pruned=True) if pruned else self._store.goals.read(loss)
        if isinstance(trial, Trial) and trial is not trials[number]:
            self._store.receive(number, Update(trial.curve, trial.info or {}, False, False))
        outcome = Outcome(value=result, error=None if error is None else str(error))
        finished = self._store.finish(number, outcome, ran_here=False)
        self._store.release()
        return finished

    def enqueue(self, config: Config) -> bool:
        """Try a config before the optimiser's own proposals, in any process that shares the study.

        A config that failed is tried again. One that has a result, or was pruned, is not, unless
        the study is noisy.

        Parameters
        ----------
        config : dict
            Nested or flat values. Parameters that it leaves out take their defaults.

        Returns
        -------
        bool
            Whether it is still to be tried.
        """
        self._require_options()
        return self._store.enqueue(self.space.encode(config))

    def retry_failed(self, error: str = "") -> list[Trial]:
        """Have failed trials run again, before any new one. Each keeps its number.

        Parameters
        ----------
        error : str, default=""
            Only trials whose error contains this text are retried.

        Returns
        -------
        list of Trial
            The trials that now wait to be run.
        """
        failed = [t for t in self.history if t.state == "failed" and error in (t.error or "")]
        for trial in failed:
            self._store.requeue(trial.number, "failed")
        return failed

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
        point = self.space.encode(config, fill=False)
        outcome = Outcome(value=self._store.goals.read(loss))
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
        max_repeated_failures: FailureLimit = "auto",
        retries: int = 0,
        brief: Brief | None = None,
    ) -> Self:
        """Run trials of an objective.

        Parameters
        ----------
        objective : callable
            Called as `objective(config)`, or as `objective(config, budget)` with a fidelity. It
            also gets the `Trial` if it has a parameter called `trial`. It returns the loss, or a
            dict that has it under "loss", or under "score" if that is maximised. With `objectives`
            or `constraints`, the dict has their names too.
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
        max_repeated_failures : int, "auto" or None, default="auto"
            Stop with a warning once this many trials in a row have failed with the same error.
            "auto" is `max_initial_failures`, or more if earlier trials often failed.
        retries : int, default=0
            How often a trial that raises an error, crashes or times out is run again at once.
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
            if self.maximize and not self._store.goals.objectives and "score" in (trial.info or ()):
                warn(_BOTH_KEYS)
            if self._options_guessed and "'str' object" in (trial.error or ""):
                self._store.requeue(trial.number, "failed")
                raise ValueError(
                    f"trial {trial.number} failed with {trial.error}. If some options were "
                    f"functions or classes, the file has only their names. {_REOPEN}"
                )
            for callback in callbacks:
                callback(self, trial)

        self._require_options()
        shared = UserObjective(objective, self.space, self._store.goals)
        limits = Limits(
            n_trials, timeout, trial_timeout, max_initial_failures, max_repeated_failures, retries
        )
        run = StudyRun(self._store, limits, brief, notify, verbose, shared.takes_trial)
        inline = trial_timeout is None and not isolate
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

    def widen(self, space: SpaceSpec) -> Self:
        """Carry on in a space with wider ranges, more options or new parameters.

        The trials are kept, and take a new parameter's default.

        Parameters
        ----------
        space : dict, Space or path-like
            The whole new space, in which every trial must still fit.

        Returns
        -------
        self
            The study.
        """
        if self._run:
            raise ValueError("the space cannot change during a run: stop that first")
        store, space = self._store, read_space(space)
        points = [*store.queue(), *(trial.point for trial in store.trials)]
        widening = Widening(self.space, space, self._plan.settings(), points)
        plan = self._plan.moved(widening.moved)
        make_sampler, pruner = plan.parts(space)
        make_sampler()  # an optimiser may refuse the space, which must come before any change
        if storage := store.storage:
            storage = Storage(storage.path, self.name, space, plan.settings())
        else:
            widening.warn_of_assumptions()
        store.move_to(space, widening.moved, make_sampler, pruner)
        if storage:
            store.attach(storage)
        self.space, self._plan = space, plan
        self._options_lost, self._options_guessed = options_lost(space), False
        vars(self).pop("_results", None)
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

    def _require_options(self) -> None:
        if lost := self._options_lost:
            raise ValueError(f"the file has only the text of the options of {lost[0]!r}. {_REOPEN}")


def _same(given: Trial | int, ours: Trial) -> bool:
    """A trial may have been through pickle, or come from another process on the same file."""
    if given is ours or not isinstance(given, Trial):
        return True
    return np.array_equal(given.point, ours.point, equal_nan=True)
