"""Schedules that give small budgets to many configs and large ones to the best.

Successive halving is from Jamieson and Talwalkar (2016), Hyperband from Li et al. (2018), and
asynchronous halving from Li et al. (2020). A schedule's state follows from the trials alone, so a
resumed study, or several processes on one file, agree on it.
"""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fitsmith.optimizers.pareto import ranking
from fitsmith.runtime.signatures import shares_entries
from fitsmith.study.trial import Trial

MAX_RUNGS = 64  # more can only come from an eta that is too close to 1


@dataclass(frozen=True)
class Fidelity:
    """A schedule of budgets, such as epochs, that grow by a constant factor.

    Parameters
    ----------
    min_budget : float
        No budget is smaller than this.
    max_budget : float
        The largest budget. All budgets are integers if both bounds are.
    eta : float, default=3
        The reduction factor: the best 1/eta of the configs go on to a budget eta times as large.
    """

    min_budget: float
    max_budget: float
    eta: float = 3
    name: ClassVar[str]

    def __post_init__(self) -> None:
        numbers = (self.min_budget, self.max_budget, self.eta)
        if not all(isinstance(n, Real) and math.isfinite(n) for n in numbers):
            raise ValueError(f"min_budget, max_budget and eta must be numbers, got {self}")
        if not 0 < self.min_budget <= self.max_budget or self.eta <= 1:
            raise ValueError(f"0 < min_budget <= max_budget and eta > 1 must hold, got {self}")
        if self._steps() >= MAX_RUNGS:
            raise ValueError(f"at most {MAX_RUNGS} budgets are allowed: raise eta in {self}")

    def _steps(self) -> int:
        return math.floor(math.log(self.max_budget / self.min_budget, self.eta) + 1e-9)

    @property
    def budgets(self) -> list[float]:
        """The budgets, from the smallest to the largest."""
        exact = (self.max_budget / self.eta**k for k in range(self._steps() + 1))
        whole = isinstance(self.min_budget, Integral) and isinstance(self.max_budget, Integral)
        return sorted({round(budget) if whole else float(budget) for budget in exact})

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "budgets": self.budgets, "eta": float(self.eta)}

    def bracket(self, number: int) -> "Bracket":
        budgets = self.budgets
        return Bracket(budgets, self.eta, math.ceil(self.eta ** (len(budgets) - 1)))


@shares_entries(Fidelity.__doc__)
class SuccessiveHalving(Fidelity):
    """Score a batch of configs on a small budget, and promote the best to the next budget.

    Parameters
    ----------
    min_budget, max_budget, eta
    """

    name = "halving"


@shares_entries(Fidelity.__doc__)
class Hyperband(Fidelity):
    """Run successive halving from each budget in turn. With the "etpe" optimiser, this is BOHB.

    Parameters
    ----------
    min_budget, max_budget, eta
    """

    name = "hyperband"

    def bracket(self, number: int) -> "Bracket":
        every = self.budgets
        budgets = every[number % len(every) :]
        size = math.ceil(len(every) * self.eta ** (len(budgets) - 1) / len(budgets))
        return Bracket(budgets, self.eta, size)


@shares_entries(Fidelity.__doc__)
class AsyncHalving(Fidelity):
    """Promote a config as soon as it is among the best on its budget so far (ASHA).

    Parameters
    ----------
    min_budget, max_budget, eta
    """

    name = "asha"

    def bracket(self, number: int) -> "Bracket":
        return AsyncBracket(self.budgets, self.eta, math.inf)


FIDELITIES = {kind.name: kind for kind in (SuccessiveHalving, Hyperband, AsyncHalving)}


class _Rung:
    """The trials of one bracket at one budget.

    Results are sorted triples: how infeasible a trial is, its loss or its rank, and its number.
    """

    def __init__(self) -> None:
        self.started = self.finished = 0
        self.results: list[tuple[float, float, int]] = []
        self.unpromoted: list[tuple[float, float, int]] = []
        self._losses: dict[int, np.ndarray] = {}

    def add(self, number: int, losses: np.ndarray, shortfall: float) -> None:
        insort(self.results, (shortfall, float(losses[0]), number))
        insort(self.unpromoted, (shortfall, float(losses[0]), number))
        if len(losses) > 1:  # a new result can change every trial's Pareto rank
            self._losses[number] = losses
            numbers = sorted(self._losses)
            order = ranking(np.array([self._losses[each] for each in numbers]))
            ranks = {numbers[row]: float(rank) for rank, row in enumerate(order)}
            for results in self.results, self.unpromoted:
                results[:] = sorted((short, ranks[each], each) for short, _, each in results)


class Bracket:
    """Up to `size` configs. A budget's best are promoted when all its results are in."""

    def __init__(self, budgets: list[float], eta: float, size: float) -> None:
        self.budgets, self.eta, self.size = budgets, eta, size
        self.rungs = [_Rung() for _ in budgets]

    @property
    def full(self) -> bool:
        return self.rungs[0].started >= self.size

    @property
    def waiting(self) -> bool:
        return any(rung.finished < rung.started for rung in self.rungs)

    def due(self, no_more_configs: bool) -> int | None:
        """The rung whose best unpromoted trial should go on now."""
        if not (self.full or no_more_configs):
            return None
        for index, rung in enumerate(self.rungs[:-1]):
            if rung.finished < rung.started:
                return None
            if self._can_promote(rung, at_least=1):
                return index
        return None

    def _can_promote(self, rung: _Rung, at_least: int) -> bool:
        places = max(at_least, math.floor(rung.finished / self.eta + 1e-9))
        return bool(rung.unpromoted) and bisect_left(rung.results, rung.unpromoted[0]) < places


class AsyncBracket(Bracket):
    def due(self, no_more_configs: bool) -> int | None:
        for index in reversed(range(len(self.rungs) - 1)):
            if self._can_promote(self.rungs[index], at_least=0):
                return index
        return super().due(no_more_configs)  # at the end, the leader still reaches the full budget


class Slot(NamedTuple):
    """A place in the schedule: for a new config, or for that of the trial `parent`."""

    budget: float | None = None
    bracket: int | None = None
    parent: int | None = None


class Brackets:
    """Opens a new bracket rather than leave a worker idle."""

    def __init__(self, fidelity: Fidelity) -> None:
        self._fidelity = fidelity
        self._brackets = [fidelity.bracket(0)]
        self._active: dict[int, Bracket] = {}

    def next_slot(self) -> Slot:
        """Where the next new config starts."""
        if self._brackets[-1].full:
            self._brackets.append(self._fidelity.bracket(len(self._brackets)))
        return Slot(self._brackets[-1].budgets[0], len(self._brackets) - 1)

    def promotion(self, no_more_configs: bool) -> Slot | None:
        """With `no_more_configs`, brackets that are not full promote what they have."""
        for number, bracket in list(self._active.items()):
            if (index := bracket.due(no_more_configs)) is not None:
                *_, parent = bracket.rungs[index].unpromoted[0]
                return Slot(bracket.budgets[index + 1], number, parent)
            if bracket.full and not bracket.waiting:
                del self._active[number]
        return None

    def started(self, trial: Trial) -> None:
        if trial.bracket is None or trial.budget is None:
            return
        while len(self._brackets) <= trial.bracket:
            self._brackets.append(self._fidelity.bracket(len(self._brackets)))
        bracket = self._active[trial.bracket] = self._brackets[trial.bracket]
        index = bracket.budgets.index(trial.budget)
        bracket.rungs[index].started += 1
        if trial.parent is not None:
            below = bracket.rungs[index - 1].unpromoted
            del below[next(i for i, result in enumerate(below) if result[-1] == trial.parent)]

    def finished(self, trial: Trial, losses: np.ndarray, shortfall: float) -> None:
        if trial.bracket is None or trial.budget is None:
            return
        bracket = self._brackets[trial.bracket]
        rung = bracket.rungs[bracket.budgets.index(trial.budget)]
        rung.finished += 1
        if trial.state == "complete":
            rung.add(trial.number, losses, shortfall)
