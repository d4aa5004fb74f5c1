"""A space from its description, which is all that a study's file holds of it."""

from collections.abc import Mapping
from typing import Any

from fitsmith.report.parameters import Parameters
from fitsmith.space import Choice, Cube, Float, Int
from fitsmith.space.rules import Rules, SpaceColumn


def plain_space(described: Mapping[str, Any]) -> Parameters:
    sizes = [_parameter(entry).size for entry in described.values()]
    return Parameters(described, [index for index, size in enumerate(sizes) if size > 1])


def cube_of(space: Parameters) -> Cube:
    """Its axes are `space.varying`. Forbidden combinations are left in."""
    columns = [
        SpaceColumn(name, _parameter(entry), space.conditions[index])
        for index, (name, entry) in enumerate(zip(space.names, space.entries, strict=True))
    ]
    return Cube(columns, Rules(columns, []))


def _parameter(entry: Mapping[str, Any]) -> Float | Choice:
    if entry["type"] == "choice":
        return Choice(range(len(entry["options"])), entry["ordered"])
    kind = Int if entry["type"] == "int" else Float
    return kind(entry["low"], entry["high"], entry["log"], entry["step"])
