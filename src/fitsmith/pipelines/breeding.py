"""Tree evolution, with what is particular to pipelines: their cost, and votes."""

import math
from collections.abc import Iterator
from typing import Protocol

from fitsmith.optimizers.tree_evolution import Proposal, TreeEvolution
from fitsmith.pipelines.catalogue import (
    HEAVIEST_VOTE,
    MOST_VOTERS,
    Catalogue,
    is_vote,
    members,
    shares,
)
from fitsmith.pipelines.seeds import seeds
from fitsmith.space.grammar import Node

_GENERATION = 12
"""Of a repeatable search: enough to fill a laptop's cores, and few enough to learn often."""
_VOTE_ATTEMPTS = 12
"""If this many draws give only votes that were tried, a new pipeline is the better use of time."""
_VOTES_PER_FIT = 4
"""A vote fits nothing, so several cost less than one pipeline."""
_CHAMPION_ODDS = 0.2
"""Of breeding from a family's best. A weaker family may yet lead somewhere, or add to a vote."""
_LEADER_ODDS, _REWEIGH_ODDS, _ADD_BELOW = 0.5, 0.15, 0.6
"""Most gains come from adding a voter to the leading vote, so that is drawn most often."""
_LEAST_EFFORT = 0.1
"""A model that could have under this share of its trees or rounds is no longer the one proposed."""
_EFFORT_AIM, _EFFORT_LEEWAY = 0.9, 1.3
"""Of the allowance. Fixed costs do not shrink, so a lighter model may still be a little over."""
_RATE_EXPONENT = 0.7
"""Fewer rounds need a higher learning rate, though raising it in proportion overshoots."""


class Allowance(Protocol):
    def excess(self, tree: Node) -> float:
        """Its expected cost, over what one candidate may cost now."""


class Breeder(TreeEvolution):
    """Votes are made only of pipelines that have been scored, so scoring one fits nothing."""

    def __init__(self, catalogue: Catalogue, allowance: Allowance, repeatable: bool) -> None:
        generation = _GENERATION if repeatable else None
        starts = seeds(catalogue)
        super().__init__(
            catalogue.grammar, catalogue.facts.seed, starts=starts, generation=generation
        )
        self.singles: dict[Node, float] = {}
        """The loss of each scored tree that is not a vote."""
        self._catalogue, self._allowance = catalogue, allowance
        self._votes_per_fit = 1 if repeatable else _VOTES_PER_FIT
        self._champions: dict[str, Node] = {}
        self._votes_due = 0

    def _learn(self, tree: Node, loss: float) -> None:
        super()._learn(tree, loss)
        if not is_vote(tree):
            self.singles[tree] = loss
            if loss <= self.singles[self._champions.setdefault(tree.name, tree)]:
                self._champions[tree.name] = tree
            self._votes_due += self._votes_per_fit

    def _enrol(self, tree: Node, origin: str) -> None:
        super()._enrol(tree, origin)
        if is_vote(tree):
            self._votes_due = max(0, self._votes_due - 1)

    def _proposals(self) -> Iterator[Proposal]:
        if self._votes_due:
            yield from self._votes()
        yield from super()._proposals()
        yield from self._votes()  # there is no time left to fit anything

    def _parent(self) -> Node:
        if self.rng.random() < _CHAMPION_ODDS:
            return self._champion()
        return self._any(members(super()._parent()))

    def _champion(self) -> Node:
        return self._tournament(sorted(self._champions.values(), key=self.singles.__getitem__))

    def _votes(self) -> Iterator[Proposal]:
        if len(self.singles) < 2 or "vote_2" not in self.grammar.productions:
            return
        ranked = sorted(self.population, key=self._objectives.__getitem__)
        latest = next(reversed(self.singles))
        for _ in range(_VOTE_ATTEMPTS):
            parent = ranked[0] if self.rng.random() < _LEADER_ODDS else self._tournament(ranked, 3)
            ballot = dict(zip(members(parent), shares(parent), strict=True))
            if max(ballot.values()) <= HEAVIEST_VOTE / 2:
                ballot = {voter: 2 * share for voter, share in ballot.items()}
            newcomer = self._any([latest, self._champion(), self._parent()])
            self._amend(ballot, newcomer)
            if 2 <= len(ballot) <= MOST_VOTERS:
                voters = sorted(ballot, key=lambda voter: (self.singles[voter], repr(voter)))
                unit = math.gcd(*ballot.values())
                weights = {f"weight_{i}": ballot[voter] // unit for i, voter in enumerate(voters)}
                yield self.grammar.node(f"vote_{len(voters)}", *voters, **weights), "vote"

    def _amend(self, ballot: dict[Node, int], newcomer: Node) -> None:
        """Add, replace, reweigh or drop one voter."""
        voter, draw = self._any(list(ballot)), self.rng.random()
        if newcomer in ballot or draw < _REWEIGH_ODDS:
            ballot[voter] = min(ballot[voter] + self._any([-2, -1, 1, 2]), HEAVIEST_VOTE)
            if ballot[voter] < 1:
                del ballot[voter]
        elif len(ballot) == 1 or (draw < _ADD_BELOW and len(ballot) < MOST_VOTERS):
            ballot[newcomer] = self._any([1, 2])
        else:
            kin = [each for each in ballot if each.name == newcomer.name]
            ballot[newcomer] = ballot.pop(self._any(kin) if kin else voter)

    def _adapted(self, tree: Node) -> Node | None:
        """A model that would take too long gets fewer trees or rounds, if that is enough."""
        if tree in self.origins or not self._catalogue.is_sensible(tree):
            return None
        if (excess := self._allowance.excess(tree)) <= 1 or not self.origins:
            return tree
        operator = self._catalogue.operators.get(tree.name)
        if operator is None or operator.effort is None or excess > 1 / _LEAST_EFFORT:
            return None
        values = dict(tree.values)
        values[operator.effort] *= _EFFORT_AIM / excess
        if "learning_rate" in values:
            values["learning_rate"] *= excess**_RATE_EXPONENT
        lighter = self.grammar.node(tree.name, *tree.children, **values)
        return lighter if self._allowance.excess(lighter) <= _EFFORT_LEEWAY else None
