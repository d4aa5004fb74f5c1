"""Optuna's sampler interface."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from fitsmith.optimizers import Optimizer, make_optimizer
from fitsmith.runtime.extras import needs_extra
from fitsmith.space import Float, Space
from fitsmith.study.optuna_sampler.results import CONSTRAINTS_KEY, signs_of
from fitsmith.study.sampler import check_seed

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial, TrialState

if TYPE_CHECKING or find_spec("optuna"):
    from optuna.samplers import BaseSampler

    from fitsmith.study.optuna_sampler.distributions import value_at
    from fitsmith.study.optuna_sampler.search import Search
    from fitsmith.study.optuna_sampler.translation import PROPOSAL_KEY, Proposal, proposed_value
else:
    BaseSampler = object  # so that `from fitsmith import *` and `help` work without Optuna


class _Draw:
    """One running trial's proposal, and the parameters that it has asked for."""

    def __init__(self, search: "Search", proposal: "Proposal", rng: np.random.Generator) -> None:
        self.search, self.proposal, self.rng = search, proposal, rng
        self.asked: set[str] = set()

    def value(self, name: str, distribution: "BaseDistribution") -> Any:
        self.asked.add(name)
        with suppress(KeyError):
            return proposed_value(self.proposal, name, distribution)
        # Like the optimiser, begin in the middle of a range, unless other trials may do so too.
        is_first = self.search.is_alone and not self.search.knows(name)
        is_number = hasattr(distribution, "low")
        return value_at(distribution, 0.5 if is_first and is_number else self.rng.random())


class OptunaSampler(BaseSampler):
    """fitsmith's optimiser, for `optuna.create_study(sampler=...)`.

    It infers the search space, with its branches, from the trials so far, and proposes all of a
    trial's parameters together. It needs the `optuna` extra.

    Parameters
    ----------
    seed : int or None, default=None
        The random seed. Processes that share a study may use the same one.
    optimizer : str, default="auto"
        The optimiser's name, as for `Study`.
    optimizer_options : dict or None, default=None
        The optimiser's settings.
    noisy : bool, default=False
        Whether one config can give different results. If so, promising configs are repeated.
    constraints_func : callable or None, default=None
        Gives a finished trial's constraints, which hold where they are 0 or less, as for Optuna's
        own samplers. Those from `Trial.set_constraint` need no setting.
    """

    def __init__(
        self,
        seed: int | None = None,
        *,
        optimizer: str = "auto",
        optimizer_options: Mapping[str, Any] | None = None,
        noisy: bool = False,
        constraints_func: "Callable[[FrozenTrial], Sequence[float]] | None" = None,
    ) -> None:
        with needs_extra("optuna", "OptunaSampler"):
            import_module("optuna")
        check_seed(seed)
        if not (constraints_func is None or callable(constraints_func)):
            raise TypeError(
                f"constraints_func must be a function of a trial, got {constraints_func!r}"
            )
        self._entropy = np.random.SeedSequence(seed).entropy
        self._optimizer, self._options = optimizer, dict(optimizer_options or {})
        self._noisy, self._constraints_func = bool(noisy), constraints_func
        self._make_optimizer(Space({"x": Float(0, 1)}), 0)  # bad settings fail now, not in a trial
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        """What was learnt is left out, as a copy learns it again from the trials."""
        return vars(self) | {"_lock": None, "_searches": None, "_draws": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.Lock()
        self._searches: dict[str, tuple[object, Search]] = {}
        self._draws: dict[object, _Draw] = {}

    def reseed_rng(self) -> None:
        """Take a new seed from the operating system. Optuna does so for `n_jobs` above 1."""
        with self._lock:
            self._entropy = np.random.SeedSequence().entropy
            for _, search in self._searches.values():
                if search.optimizer:
                    search.optimizer.rng = np.random.default_rng()

    def infer_relative_search_space(
        self, study: "Study", trial: "FrozenTrial"
    ) -> "dict[str, BaseDistribution]":
        """Leave every parameter to `sample_independent`, which sees its current range."""
        return {}

    def sample_relative(
        self, study: "Study", trial: "FrozenTrial", search_space: "dict[str, BaseDistribution]"
    ) -> dict[str, Any]:
        """Give several parameters' values from the trial's proposal."""
        return {n: self.sample_independent(study, trial, n, d) for n, d in search_space.items()}

    def sample_independent(
        self,
        study: "Study",
        trial: "FrozenTrial",
        param_name: str,
        param_distribution: "BaseDistribution",
    ) -> Any:
        """Give one value from the trial's proposal, which the first call makes."""
        with self._lock:
            if (key := _key(study, trial)) not in self._draws:
                self._draws[key] = self._draw(study, trial)
            return self._draws[key].value(param_name, param_distribution)

    def after_trial(
        self,
        study: "Study",
        trial: "FrozenTrial",
        state: "TrialState",
        values: Sequence[float] | None,
    ) -> None:
        """Record the trial's constraints."""
        with self._lock:
            draw = self._draws.pop(_key(study, trial), None)
            if draw and "fixed_params" not in trial.system_attrs:  # the mark of an enqueued trial
                free = draw.asked | {n for n, d in trial.distributions.items() if d.single()}
                draw.search.pinned = {n: x for n, x in trial.params.items() if n not in free}
        if self._constraints_func and state.name != "FAIL":
            violations = [float(x) for x in self._constraints_func(trial)]
            if any(map(math.isnan, violations)):
                raise ValueError(f"constraints_func must not give NaN, got {violations}")
            study._storage.set_trial_system_attr(trial._trial_id, CONSTRAINTS_KEY, violations)

    def _draw(self, study: "Study", trial: "FrozenTrial") -> _Draw:
        # Not `study.get_trials`, which shows only one bracket under `HyperbandPruner`.
        trials = study._storage.get_all_trials(study._study_id, deepcopy=False)
        name, first = study.study_name, _key(study, trials[0])
        if name not in self._searches or self._searches[name][0] != first:
            self._searches[name] = first, Search(self._make_optimizer, signs_of(study))
        search = self._searches[name][1]
        proposal: Any = trials[trial.number].system_attrs.get(PROPOSAL_KEY)
        if proposal is None:
            proposal = search.propose(trials, trial.number)
            study._storage.set_trial_system_attr(trial._trial_id, PROPOSAL_KEY, proposal)
        return _Draw(search, proposal, np.random.default_rng(self._seed(trial.number)))

    def _make_optimizer(self, space: Space, number: int) -> Optimizer:
        seed = int(self._seed(number).generate_state(1)[0])
        return make_optimizer(self._optimizer, space, seed, self._noisy, **self._options)

    def _seed(self, number: int) -> np.random.SeedSequence:
        """Differs by trial, so that processes with one seed do not draw the same numbers."""
        return np.random.SeedSequence(self._entropy, spawn_key=[number])


def _key(study: "Study", trial: "FrozenTrial") -> object:
    """One sampler may serve several studies, even of one name."""
    return study.study_name, trial.number, trial.datetime_start
