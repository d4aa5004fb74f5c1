"""Made-up rows on which to compare a graph with its model, which holds no rows of its own."""

from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data.columns import Boolean, Category, Column, Date, Ignored, Text, Vector
from fitsmith.data.drift import STEPS, Profile
from fitsmith.data.graphs.columns import SPARSE_INPUT
from fitsmith.data.privacy import HASHED
from fitsmith.data.schema import Schema
from fitsmith.data.table import Table

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 1000, 8, 500_000
_ODD_SHARE = 0.08
"""Of a column's cells, which are missing, unseen or extreme."""
_REACH = 0.4
"""How far a number strays from a typical one, as a share of the distance to another."""
_ODD_NUMBERS = [np.nan, np.nan, np.nan, 0.0, -1.0, 1e12, -1e12]
_ODD_STRINGS = ["", "", "N/A", "never seen", "007", "-1.50", "Größe 大"]
_WORDS = "The and of a to in is I it for not with on this very good, No! Mr. 1 2 10 é 中文 de"
_USUAL_YEARS = [1990, 2030]
_YEAR_SECONDS = 365.25 * 86_400


def probe_rows(schema: Schema, background: Table | None) -> tuple[Any, dict[str, np.ndarray]]:
    """The same rows for the model and for its graph. The first has no value at all.

    Numbers are drawn near those of the `background`, or else are of the size that training saw.
    """
    rng = np.random.default_rng(0)
    width = max(schema.n_columns, len(schema.number_sources))
    rows = int(np.clip(_MOST_CELLS // width, _FEWEST_ROWS, _MOST_ROWS))
    if not schema.columns:
        matrix = rng.exponential(size=(rows, width)) * (
            rng.random((rows, width)) < 20 / (20 + width)
        )
        return matrix, {SPARSE_INPUT: matrix}
    cells: dict[str, Any] = {}
    inputs, start = {}, 0
    for column in schema.columns:
        own = slice(start, start := start + column.n_numbers)
        if isinstance(column, Ignored):
            cells[column.name] = np.zeros(rows)
        elif isinstance(column, Category | Text):
            cells[column.name] = inputs[column.name] = _strings(column, rows, rng)
        elif isinstance(column, Date):
            cells[column.name], inputs[column.name] = _dates(column, rows, rng)
        else:
            typical = None if background is None else background.numbers[:, own]
            numbers = _numbers(column, schema.profiles.get(column.name), typical, rows, rng)
            inputs[column.name] = numbers if isinstance(column, Vector) else numbers[:, 0]
            cells[column.name] = list(numbers) if isinstance(column, Vector) else numbers[:, 0]
    return pd.DataFrame(cells), inputs


def _with_odd(values: np.ndarray, odd: list[Any], rng: np.random.Generator) -> np.ndarray:
    is_odd = rng.random(values.shape) < _ODD_SHARE
    values[is_odd] = rng.choice(np.array(odd, values.dtype), is_odd.sum())
    values[0] = odd[0]
    return values


def _numbers(
    column: Column,
    profile: Profile | None,
    typical: np.ndarray | None,
    rows: int,
    rng: np.random.Generator,
) -> np.ndarray:
    shape = rows, column.n_numbers
    if isinstance(column, Boolean):
        return _with_odd(rng.integers(2, size=shape).astype(float), [np.nan], rng)
    if typical is not None:
        first, second = typical[rng.integers(len(typical), size=(2, rows))]
        values = first + rng.normal(0, _REACH, shape) * np.nan_to_num(second - first)
    elif profile and profile.magnitudes:
        values = 2 ** rng.normal(rng.choice(profile.magnitudes, shape) / STEPS, 1 / STEPS)
    else:
        values = rng.normal(size=shape)
    values[::2] = values[::2].round()  # whole numbers may sit exactly on a threshold
    return _with_odd(values, _ODD_NUMBERS, rng)


def _dates(column: Date, rows: int, rng: np.random.Generator) -> tuple[pd.Index, np.ndarray]:
    first, last = np.array(column.years or _USUAL_YEARS) - 1970
    seconds = (_YEAR_SECONDS * rng.uniform(first - 1, last + 2, rows)).round()
    seconds[::2] -= seconds[::2] % 86_400
    seconds = _with_odd(seconds, [np.nan, np.nan, -1e9, 4e9], rng)
    return pd.to_datetime(seconds, unit="s", utc=True), seconds


def _strings(column: Column, rows: int, rng: np.random.Generator) -> np.ndarray:
    known = [c for c in getattr(column, "categories", []) if not c.startswith(HASHED)]
    if known:
        # Categories are listed from the most frequent, which models rely on most.
        texts = [known[int(len(known) * share**2)] for share in rng.random(rows)]
        texts[::4] = [f" {text.upper()} " if text.isascii() else text for text in texts[::4]]
    else:
        texts = [" ".join(rng.choice(_WORDS.split(), size)) for size in rng.integers(1, 20, rows)]
    return _with_odd(np.array(texts, object), _ODD_STRINGS, rng)
