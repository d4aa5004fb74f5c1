"""Part a table that holds its own target into features, target, weights and groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitsmith.data.cells import distinct
from fitsmith.data.inputs import name_of
from fitsmith.data.numerals import to_numbers
from fitsmith.data.words import category_keys, listing, require_column, spell


@dataclass(frozen=True)
class Labelled:
    X: pd.DataFrame
    y: pd.Series | pd.DataFrame
    """A frame if there are several targets."""
    weights: np.ndarray | None
    groups: np.ndarray | None
    n_unlabelled: int
    """The rows that were left out for want of a target."""


def split_target(
    frame: pd.DataFrame,
    target: str | Sequence[str],
    weight: str | None = None,
    group: str | None = None,
) -> Labelled:
    """A row is left out only if it has no value for any target."""
    names = [name_of(label) for label in frame.columns]
    wanted = [target] if isinstance(target, str) else target
    targets = [require_column(name, names, "the target") for name in wanted]
    roles = {"the weights": weight, "the groups": group}
    at = {
        role: require_column(name, names, role) for role, name in roles.items() if name is not None
    }
    if len(taken := {*targets, *at.values()}) < len(targets) + len(at):
        raise ValueError("The target, the weights and the groups must be different columns.")
    y = pd.concat([_one_spelling(frame.iloc[:, place]) for place in targets], axis=1)
    labelled, named = y.notna().to_numpy().any(axis=1), listing(y.columns.tolist())
    if not labelled.any():
        raise ValueError(f"The target column {named} is empty.")
    if not labelled.all():
        frame, y = frame[labelled], y[labelled].infer_objects()
    X = frame.iloc[:, [position for position in range(len(names)) if position not in taken]]
    if X.shape[1] == 0:
        raise ValueError(f"The table has no columns to predict {named} from.")
    weights = None if weight is None else _weights(frame.iloc[:, at["the weights"]])
    groups = None if group is None else _groups(frame.iloc[:, at["the groups"]])
    return Labelled(
        X, y.iloc[:, 0] if len(targets) == 1 else y, weights, groups, int((~labelled).sum())
    )


def _one_spelling(column: pd.Series) -> pd.Series:
    """Make "Yes" and "YES " one label, spelt the commonest way, and "N/A" missing."""
    if column.dtype.kind in "biufmM" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    cells = distinct(column)
    keys, _ = category_keys(cells.values)
    commonest: dict[str, object] = {"": None}
    for position, _ in Counter(dict(enumerate(cells.counts().tolist()))).most_common():
        commonest.setdefault(keys[position], cells.values[position])
    labels = cells.spread([commonest[key] for key in keys], object)
    return pd.Series(labels, index=column.index, name=column.name, dtype=object)


def _weights(column: pd.Series) -> np.ndarray:
    cells = distinct(column)
    numbers = to_numbers(cells)
    bad = [
        spell(value)
        for value, number in zip(cells.values, numbers, strict=True)
        if number is None or not 0 <= number < np.inf
    ]
    if bad:
        raise ValueError(
            f"The weights in {column.name!r} must be numbers of 0 or more, not {listing(bad)}."
        )
    return cells.spread(numbers, np.float64)


def _groups(column: pd.Series) -> np.ndarray:
    """Group numbers. Rows with no group may belong together, so they form one."""
    cells = distinct(column)
    keys, _ = category_keys(cells.values)
    return pd.factorize(np.array(keys, dtype=object))[0][cells.codes]
