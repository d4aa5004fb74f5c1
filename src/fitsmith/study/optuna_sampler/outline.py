"""Infers a define-by-run objective's search space from the trials that it has run.

A set of trials is an integer, with one bit for each trial in the order in which they were added.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

_MAX_PARENT_VALUES = 64  # of an integer on which others may depend, such as a count of layers
_RECENT = 50  # uses of a parameter, in which its range is watched
_QUICK = 3  # uses: nobody edits a range this often, so it follows other parameters
_GONE_AFTER = 10  # trials that should have used a parameter
_EVIDENCE = 5  # uses, before which a condition that explains only some absences may be chance


class Entry(NamedTuple):
    """One parameter of the space."""

    distribution: Any
    """The latest, or None if the range moves, so that a position within it is searched."""
    conditions: dict[str, list[float]]
    """The codes that each parent must have."""


@dataclass
class _Usage:
    distribution: Any
    trials: int = 0
    by_code: dict[float, int] = field(default_factory=lambda: defaultdict(int))
    changes: list[int] = field(default_factory=lambda: [0])
    """How often it had been used when each range began."""

    def add(self, bit: int, distribution: BaseDistribution, value: Any) -> None:
        if distribution != self.distribution:
            self.changes = [*self.changes[-_RECENT:], self.trials.bit_count()]
            if not (_is_integer(distribution) and _is_integer(self.distribution)):
                self.by_code.clear()
            self.distribution = distribution
        self.trials |= bit
        if self.codes:
            self.by_code[distribution.to_internal_repr(value)] |= bit

    @property
    def range_moves(self) -> bool:
        recent = [start for start in self.changes if start >= self.trials.bit_count() - _RECENT]
        is_number = not isinstance(self.distribution, CategoricalDistribution)
        return is_number and sum(b - a <= _QUICK for a, b in pairwise(recent)) >= 2

    @property
    def codes(self) -> range:
        """Its codes, if others may depend on it."""
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            return range(len(d.choices))
        is_short = _is_integer(d) and d.high - d.low < _MAX_PARENT_VALUES * d.step
        return range(d.low, d.high + 1, d.step) if is_short else range(0)

    def clause_for(self, child: int) -> tuple[list[float], int]:
        """The codes under which the trials `child` took place, and all trials with those codes."""
        codes = sorted(code for code, trials in self.by_code.items() if trials & child)
        if _is_integer(self.distribution) and codes:  # a threshold, or else an interval
            low = codes[0] if min(self.by_code) < codes[0] else self.codes[0]
            high = codes[-1] if max(self.by_code) > codes[-1] else self.codes[-1]
            codes = [code for code in self.codes if low <= code <= high]
        return codes, reduce(or_, (self.by_code.get(code, 0) for code in codes), 0)


class Outline:
    """A parameter can depend only on those that were first suggested before it."""

    def __init__(self) -> None:
        self._usages: dict[str, _Usage] = {}
        self._count = 0
        self._whole = 0  # trials that did not fail, and so show which parameters are absent

    def add(self, trial: FrozenTrial) -> None:
        bit = 1 << self._count
        self._count += 1
        if trial.state == TrialState.COMPLETE or trial.intermediate_values:
            self._whole |= bit
        for name, distribution in trial.distributions.items():
            usage = self._usages.setdefault(name, _Usage(distribution))
            usage.add(bit, distribution, trial.params[name])

    def entries(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        parents: dict[str, _Usage] = {}
        for name, usage in self._usages.items():
            conditions, unexplained = self._conditions(usage.trials, parents)
            if (unexplained >> usage.trials.bit_length()).bit_count() >= _GONE_AFTER:
                continue
            moves = usage.range_moves
            entries[name] = Entry(None if moves else usage.distribution, conditions)
            if usage.codes and not moves:
                parents[name] = usage
        return entries

    def _conditions(
        self, child: int, parents: dict[str, _Usage]
    ) -> tuple[dict[str, list[float]], int]:
        """Conditions that explain where a parameter is absent, and the absences that are left."""
        absent = left = self._whole & ~child
        if not absent:
            return {}, 0
        clauses = {name: parent.clause_for(child) for name, parent in parents.items()}
        clauses = {name: clause for name, clause in clauses.items() if not child & ~clause[1]}
        conditions = {}
        while clauses:
            # Of equals, an `if` is likeliest to test a category.
            remaining, _, name = min(
                ((left & trials).bit_count(), _is_integer(parents[name].distribution), name)
                for name, (_, trials) in clauses.items()
            )
            if remaining == left.bit_count():
                break
            conditions[name], trials = clauses.pop(name)
            left &= trials
        if left and child.bit_count() < _EVIDENCE and not left >> child.bit_length():
            return {}, absent
        return conditions, left


def _is_integer(distribution: BaseDistribution) -> bool:
    return isinstance(distribution, IntDistribution)
