"""JSON Lines, and a JSON list of objects."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import pandas as pd

from fitsmith.tables.files.grid import from_rows
from fitsmith.tables.words import loosely, spell


def read_json(
    start: str, texts: Iterator[str], expected: Sequence[str] | None
) -> Iterator[pd.DataFrame]:
    """Nested objects become dotted columns.

    With the `expected` columns, a file of one object on each line comes in parts. A key that has
    not come up yet is a column of gaps, until the last part shows that it never does.
    """
    first_line = start.lstrip().partition("\n")[0].strip()
    in_parts = expected is not None and first_line.startswith("{") and first_line.endswith("}")
    parts = filter(str.strip, chain([start], texts) if in_parts else ["".join([start, *texts])])
    seen: dict[str, None] = {}
    lines_before = 0
    for text, following in pairwise(chain(parts, [""])):
        records = list(_records(text, lines_before))
        lines_before += text.count("\n")
        seen |= dict.fromkeys(name for record in records for name in record)
        spelt = set(map(loosely, seen))
        names = [*seen, *(n for n in expected or () if following and loosely(n) not in spelt)]
        rows = [[record.get(name, "") for name in names] for record in records]
        yield from_rows(names, rows).set_axis(names, axis=1)


def _records(text: str, lines_before: int) -> Iterator[dict[str, Any]]:
    decoder, position = json.JSONDecoder(), 0
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"line {lines_before + error.lineno} is not valid JSON ({error.msg})."
            ) from error
        except RecursionError:
            raise ValueError("its JSON is nested too deeply.") from None
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                line = lines_before + text.count("\n", 0, position) + 1
                raise ValueError(f'line {line} is not an object such as {{"column": 1}}.')
            yield _flatten(record)


def _flatten(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = spell(value) if isinstance(value, list) else value
        else:
            flat[prefix + key] = ""
    return flat
