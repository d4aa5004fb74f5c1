"""Records, such as JSON objects, as columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any


def to_columns(
    records: Sequence[Mapping[str, Any]], absent: Any = None, prefix: str = ""
) -> Iterator[tuple[str, list[Any]]]:
    """Each key's name and values. Those of nested records have names such as `address.town`."""
    for key in dict.fromkeys(chain.from_iterable(records)):
        yield from flattened(f"{prefix}{key}", [row.get(key, absent) for row in records], absent)


def flattened(name: str, values: list[Any], absent: Any = None) -> Iterator[tuple[str, list[Any]]]:
    nested = {kind for kind in set(map(type, values)) if issubclass(kind, Mapping)}
    if not nested:
        yield name, values
        return
    plain = [absent if type(value) in nested else value for value in values]
    if any(value is not absent for value in plain):
        yield name, plain
    yield from to_columns([v if type(v) in nested else {} for v in values], absent, f"{name}.")


def parents_of(names: Iterable[str]) -> set[str]:
    """The keys under which these columns would stand in nested records."""
    return {name.partition(".")[0] for name in names if "." in name}
