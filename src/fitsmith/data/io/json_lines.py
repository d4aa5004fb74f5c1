"""JSON Lines, and a JSON list of objects."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data.cells import LARGEST_EXACT_FLOAT
from fitsmith.data.conventions import Conventions
from fitsmith.data.evidence import SAMPLED_VALUES
from fitsmith.data.io.grid import as_shown
from fitsmith.data.records import to_columns
from fitsmith.data.schema import check_width
from fitsmith.data.vectors import vector_size
from fitsmith.data.words import loosely, spell

_ABSENT = ...
_FILLED = re.compile(r"\S")


def read_json(
    first: list[str], blocks: Iterator[list[str]], expected: Sequence[str] | None
) -> Iterator[pd.DataFrame]:
    """Nested objects become dotted columns.

    With the `expected` columns, a file of one object on each line comes in parts. A key that has
    not come up yet is an empty column, until the last part shows that it never does.
    """
    first_line = next(filter(None, map(str.strip, first)), "")
    in_parts = expected is not None and first_line.startswith("{") and first_line.endswith("}")
    texts = map("".join, chain([first], blocks))
    parts = filter(str.strip, texts if in_parts else ["".join(texts)])
    seen: dict[str, None] = {}
    lines_before = 0
    for text, following in pairwise(chain(parts, [""])):
        records = list(_records(text, lines_before))
        lines_before += text.count("\n")
        cells = _columns(records)
        omits_keys = any(_ABSENT in values for values in cells.values())
        columns = {name: _typed(values) for name, values in cells.items()}
        seen |= dict.fromkeys(columns)
        spelt = set(map(loosely, seen))
        names = [*seen, *(n for n in expected or () if following and loosely(n) not in spelt)]
        empty = np.full(len(records), np.nan)
        frame = pd.DataFrame({name: columns.get(name, empty) for name in names}, copy=False)
        Conventions(omits_keys=omits_keys).attach(frame)
        yield frame


def _columns(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for name, values in to_columns(records, _ABSENT):
        check_width(len(columns) + 1)
        if name in columns:  # some records have the key "a.b", and others "b" within "a"
            pairs = list(zip(columns[name], values, strict=True))
            if any(_ABSENT not in pair for pair in pairs):
                raise ValueError(f"a record has {name!r} twice: as a key, and nested.")
            values = [old if new is _ABSENT else new for old, new in pairs]
        columns[name] = values
    return columns


def _typed(values: list[Any]) -> pd.Series:
    """Floats for numbers, lists for vectors, and otherwise cells as a sheet has them."""
    kinds = set(map(type, values))
    if type(_ABSENT) in kinds:
        values = [None if value is _ABSENT else value for value in values]
    kinds -= {type(_ABSENT), type(None)}
    if kinds <= {int, float}:
        largest = max(map(abs, filter(None, values)), default=0)
        if largest < LARGEST_EXACT_FLOAT:
            return pd.Series(values, dtype=float)
    if kinds == {str}:
        return pd.Series(list(map(spell, values)), dtype=object)
    if (
        kinds == {list}
        and vector_size(list(islice(filter(None, values), SAMPLED_VALUES))) is not None
    ):
        return pd.Series(values, dtype=object)
    cells = (spell(v) if v is None or type(v) is list else as_shown(v) for v in values)
    return pd.Series(list(cells), dtype=object)


def _records(text: str, lines_before: int) -> Iterator[dict[str, Any]]:
    decoder, position = json.JSONDecoder(), 0
    while start := _FILLED.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ValueError(
                f"line {lines_before + error.lineno} is not valid JSON ({error.msg})."
            ) from error
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                line = lines_before + text.count("\n", 0, position) + 1
                raise ValueError(f'line {line} is not an object such as {{"column": 1}}.')
            yield record
