"""A whole search in one call."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from fitsmith.runtime.signatures import FilePath, SchedulerSpec, shares_entries
from fitsmith.space import SpaceSpec
from fitsmith.study.fidelity import Fidelity
from fitsmith.study.goals import Constraints, Objectives
from fitsmith.study.pruner import PrunerSpec
from fitsmith.study.running import FailureLimit, TrialTimeout
from fitsmith.study.study import Callback, Config, OptimizerSpec, Study, WarmStart


@shares_entries(Study.__doc__, Study.run.__doc__)
def fmin(
    objective: Callable[..., Any],
    space: SpaceSpec,
    optimizer: OptimizerSpec = "auto",
    n_trials: int | None = 100,
    timeout: float | None = None,
    n_jobs: int | None = 1,
    seed: int | None = 0,
    storage: FilePath | None = None,
    verbose: bool = True,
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
    trial_timeout: TrialTimeout = None,
    isolate: bool = False,
    scheduler: SchedulerSpec | None = None,
    callbacks: Callback | Iterable[Callback] | None = None,
    max_initial_failures: int | None = 10,
    max_repeated_failures: FailureLimit = "auto",
    retries: int = 0,
) -> Study:
    """Search a space for the config that minimises an objective.

    This is `Study(...).run(...)` in one call. If `verbose`, it ends by printing a summary.

    Parameters
    ----------
    objective, space, optimizer, n_trials, timeout, n_jobs, seed, storage, verbose, maximize
    noisy, fidelity, initial_configs, warm_start, optimizer_options, objectives, constraints
    pruner, name, trial_timeout, isolate, scheduler, callbacks, max_initial_failures
    max_repeated_failures, retries

    Returns
    -------
    Study
        The finished study, with its `best_config`, `best_loss` and `trials`.
    """
    study = Study(
        space,
        optimizer,
        seed,
        storage,
        maximize=maximize,
        noisy=noisy,
        fidelity=fidelity,
        initial_configs=initial_configs,
        warm_start=warm_start,
        optimizer_options=optimizer_options,
        objectives=objectives,
        constraints=constraints,
        pruner=pruner,
        name=name,
    )
    study.run(
        objective,
        n_trials,
        timeout,
        n_jobs,
        verbose,
        trial_timeout=trial_timeout,
        isolate=isolate,
        scheduler=scheduler,
        callbacks=callbacks,
        max_initial_failures=max_initial_failures,
        max_repeated_failures=max_repeated_failures,
        retries=retries,
    )
    if verbose:
        print(study, file=sys.stderr)
    return study
