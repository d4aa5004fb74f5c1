"""The finished model of several targets: an ensemble for each, over shared features and fits."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fitsmith.data import Table
from fitsmith.data.features import Encoder, State
from fitsmith.data.graphs.features import recipe_matrices
from fitsmith.data.table import GraphTable
from fitsmith.estimators.model import SeveralTargets, TabularModel
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.blend import Blend
from fitsmith.evaluation.graphs import (
    bag_graph,
    blend_graph,
    numbers_for_learners,
    unscaled,
    with_trend,
)
from fitsmith.evaluation.trend import Trend
from fitsmith.graph import Value, concatenate
from fitsmith.learners import LEARNERS
from fitsmith.learners.heads import joined, trunk_of
from fitsmith.persistence import model_schema as stored
from fitsmith.persistence.codec import Makers
from fitsmith.tabular import model as single
from fitsmith.tabular.model import TableModel, describe_ensemble, predict_in_chunks

Part = tuple[list[Bag], Blend, Trend]
"""One target's ensemble. All the trends show learners the same columns."""


@dataclass
class _Member:
    """A bag, parted into the models that are heads of shared fits and those that stand alone."""

    bag: Bag
    heads: list[tuple[float, int, int]]
    """Each one's share, its fit, and its place among that fit's outputs."""
    rest: Bag | None


class JointEnsemble:
    """It makes the features once, and runs each shared fit once."""

    def __init__(self, features: State, parts: list[Part]) -> None:
        self._features, self._parts = features, parts
        heads: dict[int | None, list[tuple[str, State]]] = {}
        for bag in (bag for bags, _, _ in parts for bag in bags):
            for state in bag.states:
                heads.setdefault(trunk_of(state), []).append((bag.recipe, state))
        shared = [each for trunk, each in heads.items() if trunk and len(each) > 1]
        self._fits = [(each[0][0], joined([state for _, state in each])) for each in shared]
        places = {
            id(state): (fit, at)
            for fit, each in enumerate(shared)
            for at, (_, state) in enumerate(each)
        }
        self._members = [[_parted(bag, places) for bag in bags] for bags, _, _ in parts]
        self._encoder = Encoder(features)
        self._loaded = [LEARNERS[state["learner"]].load([state]) for _, state in self._fits]
        self._rest = {id(m): m.rest.load() for own in self._members for m in own if m.rest}

    def __call__(self, table: Table) -> np.ndarray:
        """Rows x targets: values, or the probability of each label's second class."""
        matrices = self._encoder(self._parts[0][2].for_learners(table))
        shared = [p(x)[0] for p, x in zip(self._loaded, self._inputs(matrices), strict=True)]

        def predict(member: _Member) -> np.ndarray:
            bag, total = member.bag, np.zeros(())
            if member.heads:
                own = np.array([shared[fit][:, at] for _, fit, at in member.heads])
                own = bag.scaling.invert(own) if bag.scaling else np.stack([1 - own, own], axis=2)
                total = np.einsum("m,m...->...", [share for share, _, _ in member.heads], own)
            return total + (self._rest[id(member)](matrices[bag.recipe]) if member.rest else 0)

        outputs = np.empty((len(table), len(self._parts)))
        for (_, blend, trend), members, out in zip(
            self._parts, self._members, outputs.T, strict=True
        ):
            change = trend.change(table.numbers.T)
            mixed = blend.combine(
                [trend.restore(predict(m), change if m.bag.detrended else None) for m in members]
            )
            out[:] = mixed if mixed.ndim == 1 else mixed[:, 1]
        return outputs

    def graph(self, table: GraphTable, width: int) -> Value:
        seen = numbers_for_learners(self._parts[0][2], table.numbers, width)
        matrices = recipe_matrices(self._features, replace(table, numbers=seen))
        pairs = zip(self._fits, self._inputs(matrices), strict=True)
        shared = [LEARNERS[state["learner"]].graph(state, x) for (_, state), x in pairs]

        def predict(member: _Member, trend: Trend) -> Value:
            bag = member.bag
            terms = [bag_graph(member.rest, matrices[bag.recipe])] if member.rest else []
            for share, fit, at in member.heads:
                own = shared[fit][:, at : at + 1]
                own = (
                    unscaled(own[:, 0], bag.scaling) if bag.scaling else concatenate([1 - own, own])
                )
                terms.append(own * share)
            total = sum(terms[1:], terms[0])
            return with_trend(trend, total, table.numbers) if bag.detrended else total

        columns = []
        for (bags, blend, trend), members in zip(self._parts, self._members, strict=True):
            is_regression = bags[0].task.is_regression
            mixed = blend_graph(blend, [predict(m, trend) for m in members], is_regression)
            columns.append(mixed.reshape(-1, 1) if is_regression else mixed[:, 1:])
        return concatenate(columns)

    def _inputs(self, matrices: dict[str, Any]) -> Iterator[Any]:
        for recipe, state in self._fits:
            x, columns = matrices[recipe], state["columns"]
            yield x if columns is None else x[:, columns]


def _parted(bag: Bag, places: dict[int, tuple[int, int]]) -> _Member:
    pairs = list(zip(bag.shares, bag.states, strict=True))
    heads = [(share, *places[id(state)]) for share, state in pairs if id(state) in places]
    alone = [(share, state) for share, state in pairs if id(state) not in places]
    rest = replace(bag, shares=[share for share, _ in alone], states=[s for _, s in alone])
    return _Member(bag, heads, rest if alone else None)


@dataclass
class SeveralTargetsModel(SeveralTargets, TabularModel):
    family = "targets"
    features: State
    parts: list[TableModel]
    """They hold the same schema, features and background."""

    @classmethod
    def from_file(cls, parts: list[dict[str, Any]], **own: Any) -> Self:
        shared = {name: own[name] for name in stored.OF_ALL_TARGETS}
        return cls(parts=[TableModel(**part, **shared) for part in parts], **own)

    @cached_property
    def ensemble(self) -> JointEnsemble:
        return JointEnsemble(self.features, [(p.bags, p.blend, p.trend) for p in self.parts])

    __getstate__ = TableModel.__getstate__

    def predict(self, table: Table, n_jobs: int | None) -> np.ndarray:
        return predict_in_chunks(self.ensemble, table, self.target.task, n_jobs)

    def predict_graph(self, table: GraphTable) -> Value:
        return self.ensemble.graph(table, len(self.schema.number_sources))

    def describe_winner(self) -> tuple[str, str]:
        return describe_ensemble(self.record)

    def encoders(self) -> dict[str, str]:
        return self.parts[0].encoders()

    def disclosures(self) -> list[str]:
        return list(dict.fromkeys(each for part in self.parts for each in part.disclosures()))

    def private(self) -> Self:
        private = super().private()
        private.parts = [copy.copy(part) for part in self.parts]
        for part in private.parts:
            part.schema = private.schema
        private.parts = [part.private() for part in private.parts]
        return private


MAKERS: Makers = {**single.MAKERS, stored.TARGETS_MODEL: SeveralTargetsModel.from_file}
