"""Records, such as JSON objects, as columns."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any


def to_columns(
    records: Sequence[dict[str, Any]], absent: Any = None, prefix: str = ""
) -> Iterator[tuple[str, list[Any]]]:
    """Each key's name and values. Those of nested records have names such as `address.town`."""
    for key in dict.fromkeys(chain.from_iterable(records)):
        yield from flattened(f"{prefix}{key}", [row.get(key, absent) for row in records], absent)


def flattened(name: str, values: list[Any], absent: Any = None) -> Iterator[tuple[str, list[Any]]]:
    if dict not in set(map(type, values)):
        yield name, values
        return
    plain = [absent if type(value) is dict else value for value in values]
    if any(value is not absent for value in plain):
        yield name, plain
    yield from to_columns([v if type(v) is dict else {} for v in values], absent, f"{name}.")
