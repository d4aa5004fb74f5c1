"""A space of typed trees, as in strongly typed genetic programming (Montana, 1995)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fitsmith.space.parameters import LARGEST_INT, Choice, Float, Parameter
from fitsmith.space.space import Space

Route = tuple[int, ...]
"""Which child to take at each node, from the root."""


class Node(NamedTuple):
    """A tree. Equal trees are equal tuples, so a tree is its own key."""

    name: str
    values: tuple[tuple[str, Any], ...] = ()
    children: tuple["Node", ...] = ()

    @property
    def size(self) -> int:
        """The number of its nodes that are not leaves."""
        return 1 + sum(child.size for child in self.children) if self.children else 0

    def walk(self, route: Route = ()) -> Iterator[tuple[Route, "Node"]]:
        """Every subtree, each before its children."""
        yield route, self
        for position, child in enumerate(self.children):
            yield from child.walk((*route, position))

    def graft(self, route: Route, subtree: "Node") -> "Node":
        if not route:
            return subtree
        children = list(self.children)
        children[route[0]] = children[route[0]].graft(route[1:], subtree)
        return self._replace(children=tuple(children))


@dataclass(frozen=True)
class Production:
    """A grammar rule: the type (`kind`) of a node, and the types of its children."""

    kind: str
    children: tuple[str, ...] = ()
    parameters: Mapping[str, Parameter] = field(default_factory=dict)


class Grammar(Space):
    """Trees of up to `max_size`. A config is `{"tree": node}`; its point lists nodes and values."""

    def __init__(self, productions: Mapping[str, Production], root: str, max_size: int) -> None:
        self.productions, self.root, self.max_size = dict(productions), root, max_size
        self._codes = {name: code for code, name in enumerate(productions)}
        self._named = list(productions)
        longest = max(len(p.parameters) + len(p.children) for p in productions.values())
        # Leaves do not count towards the size, but their values need room too.
        most_leaves = 1 + max_size * (max(len(p.children) for p in productions.values()) - 1)
        leaf_values = max(len(p.parameters) for p in productions.values() if not p.children)
        length = 1 + max_size * longest + most_leaves * leaf_values
        gene = Float(-LARGEST_INT, LARGEST_INT)
        super().__init__({f"gene_{index}": gene for index in range(length)})

    def node(self, name: str, *children: Node, **values: Any) -> Node:
        """Missing values take their defaults. Numbers keep two digits, and stay in bounds."""
        pairs = []
        for key, parameter in self.productions[name].parameters.items():
            value = values.get(key, parameter.default)
            if not isinstance(parameter, Choice):
                value = parameter.decode(parameter.nearest(float(f"{value:.2g}")))
            pairs.append((key, value))
        return Node(name, tuple(pairs), children)

    def encode(self, config: Mapping[str, Any], *, fill: bool = True) -> np.ndarray:
        genes: list[float] = []
        for _, node in config["tree"].walk():
            parameters = self.productions[node.name].parameters
            genes += [self._codes[node.name], *(parameters[k].encode(v) for k, v in node.values)]
        point = np.full(len(self.names), np.nan)
        point[: len(genes)] = genes
        return point

    def decode(self, point: np.ndarray) -> dict[str, Any]:
        return {"tree": self._read(iter(point.tolist()))}

    def _read(self, genes: Iterator[float]) -> Node:
        name = self._named[int(next(genes))]
        production = self.productions[name]
        values = tuple((key, p.decode(next(genes))) for key, p in production.parameters.items())
        return Node(name, values, tuple(self._read(genes) for _ in production.children))
