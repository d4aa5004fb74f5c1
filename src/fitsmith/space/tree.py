"""A parsed space: its parameters in a flat list, and the namespaces that they sit in."""

from dataclasses import dataclass, field

from fitsmith.space.parameters import Parameter

# A column of the point, and the codes that it must have for the clause to hold.
Clause = tuple[int, tuple[float, ...]]


@dataclass
class Column:
    """One parameter; it is active when all its conditions hold."""

    name: str
    parameter: Parameter
    conditions: list[Clause] = field(default_factory=list)


@dataclass
class Namespace:
    """A nested dict of the config. A choice of sub-dicts has its `selector` column."""

    members: dict[str, "int | Namespace"] = field(default_factory=dict)
    conditions: list[Clause] = field(default_factory=list)
    selector: int | None = None
