"""Between Optuna's trials and the points of an inferred space."""

import math
from typing import Any, TypedDict

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial

from fitsmith.space import Choice, Float, Space
from fitsmith.study.optuna_sampler.distributions import (
    is_within,
    parameter_of,
    position_of,
    value_at,
    value_of,
)
from fitsmith.study.optuna_sampler.outline import Entry

PROPOSAL_KEY = "fitsmith:proposal"


class Proposal(TypedDict):
    """A point by name. It is stored with its trial, where other processes see it at once."""

    codes: dict[str, float]
    positions: dict[str, float]
    """For parameters whose range moves."""


def proposed_value(proposal: Proposal, name: str, distribution: BaseDistribution) -> Any:
    """Raises KeyError if the proposal has no value that fits."""
    if name in proposal["positions"]:
        return value_at(distribution, proposal["positions"][name])
    code = proposal["codes"][name]
    is_category = isinstance(distribution, CategoricalDistribution)
    if not (distribution._contains(code) if is_category else is_within(distribution, code)):
        raise KeyError(name)
    return value_of(distribution, code)


class Translation:
    """The space has numbers for names, since Optuna allows names that HDL does not."""

    def __init__(self, entries: dict[str, Entry]) -> None:
        self.entries = entries
        keys = {name: str(index) for index, name in enumerate(entries)}
        self._parameters = {
            name: Float(0, 1) if entry.distribution is None else parameter_of(entry.distribution)
            for name, entry in entries.items()
        }
        conditions = [
            {"_child": keys[name], "_parent": keys[parent], "_values": codes}
            for name, entry in entries.items()
            for parent, codes in entry.conditions.items()
        ]
        spec = {keys[name]: parameter for name, parameter in self._parameters.items()}
        self.space = Space(spec | {"__condition": conditions})

    def proposal(self, point: np.ndarray) -> Proposal:
        proposal = Proposal(codes={}, positions={})
        for (name, entry), code in zip(self.entries.items(), point.tolist(), strict=True):
            if not math.isnan(code):
                kind = proposal["positions"] if entry.distribution is None else proposal["codes"]
                kind[name] = self._parameters[name].decode(code)
        return proposal

    def point(self, trial: FrozenTrial) -> np.ndarray | None:
        """None if the trial has nothing in this space, or a value that is now out of range."""
        proposal = trial.system_attrs.get(PROPOSAL_KEY) or Proposal(codes={}, positions={})
        if self.entries.keys().isdisjoint([*trial.params, *proposal["codes"]]):
            return None
        try:
            point = np.array([self._code(name, trial, proposal) for name in self.entries])
        except ValueError:
            return None
        self.space.rules.deactivate(point[None])
        return point

    def _code(self, name: str, trial: FrozenTrial, proposal: Proposal) -> float:
        """A value that was proposed and never used stands, as it would give the same result."""
        distribution, parameter = self.entries[name].distribution, self._parameters[name]
        if distribution is None:
            return self._position(name, trial, proposal)
        if name in trial.params:
            value = trial.params[name]
        else:
            try:
                value = proposed_value(proposal, name, distribution)
            except KeyError:
                return parameter.encode(parameter.default)
        if isinstance(parameter, Choice):
            return parameter.encode(distribution.to_internal_repr(value))
        if not is_within(distribution, value):
            raise ValueError(f"{name!r} is out of range")
        return parameter.nearest(value)

    @staticmethod
    def _position(name: str, trial: FrozenTrial, proposal: Proposal) -> float:
        proposed = proposal["positions"].get(name)
        if name not in trial.params:
            return 0.5 if proposed is None else proposed
        distribution, value = trial.distributions[name], trial.params[name]
        if proposed is not None and value_at(distribution, proposed) == value:
            return proposed  # one of the many positions of a step
        if isinstance(distribution, CategoricalDistribution) or not is_within(distribution, value):
            raise ValueError(f"{name!r} is out of range")
        return position_of(distribution, value)
