"""Genetic programming (Koza, 1992) over a `Grammar`, with NSGA-II selection on loss and size."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from fitsmith.optimizers.base import Optimizer
from fitsmith.optimizers.pareto import ranking
from fitsmith.space.grammar import Grammar, Node, Route
from fitsmith.space.parameters import Choice, Parameter

_ATTEMPTS = 40  # offspring that are all repeats or refused, before `ask` gives up
_POPULATION = 40  # small, as a search scores only hundreds of trees
# Cumulative probabilities of the operators that change a tree's shape. The rest tune its values.
_CROSSOVER, _INSERT, _SHRINK, _REPLACE = 0.2, 0.35, 0.4, 0.47
_VALUE_MUTATION_RATE = 0.35  # for each value of a node; at least one always changes
T = TypeVar("T")

Proposal = tuple[Node, str]
"""A tree, and a word for how it was made."""


class TreeEvolution(Optimizer):
    """Proposes `starts`, and then the offspring of the best trees. No tree is proposed twice.

    Each result joins the population as it comes. With `generation`, results join in batches of that
    many, and `ask` gives None until a batch is whole: their order of arrival then has no effect.
    """

    def __init__(
        self,
        grammar: Grammar,
        seed: int | None = None,
        *,
        starts: Iterable[Node] = (),
        generation: int | None = None,
    ) -> None:
        super().__init__(grammar, seed)
        self.grammar = grammar
        self.origins: dict[Node, str] = {}
        """Every tree proposed, in order."""
        self.population: list[Node] = []
        """The fittest first."""
        self._first_trees, self._generation = deque(starts), generation
        self._objectives: dict[Node, tuple[float, int]] = {}
        self._batch: dict[Node, float | None] = {}

    def ask(self) -> np.ndarray | None:
        is_full = self._generation is not None and len(self._batch) >= self._generation
        tree = None if is_full else self._untried_tree()
        if tree is None and self._batch and None not in self._batch.values():
            self._learn_batch()
            tree = self._untried_tree()
        return None if tree is None else self.grammar.encode({"tree": tree})

    def reserve(self, point: np.ndarray) -> None:
        self._enrol(self.grammar.decode(point)["tree"], "given")

    def tell(
        self, point: np.ndarray, loss: Any, budget: float | None = None, **details: Any
    ) -> None:
        tree = self.grammar.decode(point)["tree"]
        self.origins.setdefault(tree, "given")
        self._batch[tree] = loss
        if self._generation is None:
            self._learn_batch()

    def _adapted(self, tree: Node) -> Node | None:
        """A subclass may repair a proposal, or refuse it."""
        return tree

    def _proposals(self) -> Iterator[Proposal]:
        while self._first_trees:
            yield self._first_trees.popleft(), "seed"
        for _ in range(_ATTEMPTS):
            yield (
                self._offspring() if self.population else (self._grown(self.grammar.root), "random")
            )

    def _parent(self) -> Node:
        return self._tournament(self.population)

    def _learn(self, tree: Node, loss: float) -> None:
        self._objectives[tree] = loss, tree.size
        entrants = [*self.population, tree]
        order = ranking(np.array([self._objectives[each] for each in entrants]))
        self.population = [entrants[index] for index in order[:_POPULATION]]

    def _learn_batch(self) -> None:
        for tree, loss in list(self._batch.items()):
            if loss is not None:
                del self._batch[tree]
                if math.isfinite(loss):
                    self._learn(tree, loss)

    def _untried_tree(self) -> Node | None:
        # Reseeded from the state, so that an ask that finds nothing changes no later draw.
        self.rng = np.random.default_rng([self._entropy, len(self.origins), len(self._objectives)])
        for proposed, origin in self._proposals():
            tree = self._adapted(proposed) if proposed.size <= self.grammar.max_size else None
            if tree is not None and tree not in self.origins:
                self._enrol(tree, origin)
                return tree
        return None

    def _enrol(self, tree: Node, origin: str) -> None:
        self.origins.setdefault(tree, origin)
        self._batch[tree] = None

    def _offspring(self) -> Proposal:
        parent, draw = self._parent(), self.rng.random()
        if draw < _CROSSOVER:
            return self._crossed(parent, self._parent()), "crossover"
        route, node = self._any(list(parent.walk()))
        if draw < _INSERT:
            changed = self._wrapped(node)
        elif draw < _SHRINK:
            changed = self._any([c for c in node.children if self._alike(c, node)] or [node])
        elif draw < _REPLACE:
            changed = self._replaced(node)
        else:
            route, node = self._any(
                [(r, n) for r, n in parent.walk() if n.values] or [((), parent)]
            )
            changed = self._retuned(node)
        return parent.graft(route, changed), "mutation"

    def _crossed(self, mother: Node, father: Node) -> Node:
        """Subtree crossover. Two nodes of the same name mix their values."""
        pairs: list[tuple[Route, Node, Node]] = [
            (route, hers, his)
            for route, hers in mother.walk()
            for _, his in father.walk()
            if hers != his and self._alike(hers, his) and (route or hers.name == his.name)
        ]
        if not pairs:
            return mother
        route, hers, his = self._any(pairs)
        if hers.name == his.name:
            values = tuple(self._any(both) for both in zip(hers.values, his.values, strict=True))
            his = his._replace(values=values)
        return mother.graft(route, his)

    def _wrapped(self, node: Node) -> Node:
        """A new node above this one."""
        productions = self.grammar.productions
        kind = productions[node.name].kind
        names = [name for name, p in productions.items() if p.kind == kind and kind in p.children]
        if not names:
            return node
        name = self._any(names)
        kinds = productions[name].children
        children = [self._grown(each) for each in kinds]
        children[self._any([i for i, each in enumerate(kinds) if each == kind])] = node
        return self.grammar.node(name, *children)

    def _replaced(self, node: Node) -> Node:
        """Another node over the same children."""
        own = self.grammar.productions[node.name]
        names = [
            name
            for name, other in self.grammar.productions.items()
            if (other.kind, other.children) == (own.kind, own.children)
        ]
        return self.grammar.node(self._any(names), *node.children)

    def _grown(self, kind: str, depth: int = 0) -> Node:
        """A random tree, ever less likely to branch as it deepens."""
        options = {name: p for name, p in self.grammar.productions.items() if p.kind == kind}
        ends = [name for name, p in options.items() if kind not in p.children]
        name = self._any(ends if self.rng.random() < 0.5 + 0.25 * depth else list(options))
        children = (self._grown(each, depth + 1) for each in options[name].children)
        return self._retuned(self.grammar.node(name, *children))

    def _retuned(self, node: Node) -> Node:
        parameters, values = self.grammar.productions[node.name].parameters, dict(node.values)
        draws, scale = self.rng.random(len(values)), self._any([0.08, 0.15, 0.25])
        for (key, parameter), draw in zip(parameters.items(), draws, strict=True):
            if draw < _VALUE_MUTATION_RATE or draw == draws.min():
                values[key] = self._moved(parameter, values[key], scale)
        return self.grammar.node(node.name, *node.children, **values)

    def _moved(self, parameter: Parameter, value: Any, scale: float) -> Any:
        if isinstance(parameter, Choice):
            return self._any(parameter.options)
        step = scale * self.rng.standard_normal()
        if parameter.log:
            moved = value * (parameter.high / parameter.low) ** step
        else:
            moved = value + step * (parameter.high - parameter.low)
        return value + math.copysign(max(abs(moved - value), parameter.step or 0), step)

    def _alike(self, one: Node, other: Node) -> bool:
        return self.grammar.productions[one.name].kind == self.grammar.productions[other.name].kind

    def _tournament(self, ranked: Sequence[T], entrants: int = 2) -> T:
        return ranked[int(self.rng.integers(len(ranked), size=entrants).min())]

    def _any(self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]
