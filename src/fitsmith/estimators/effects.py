"""What a table model does with each column over all rows: its importance and partial dependence."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data import Table
from fitsmith.data.columns import Boolean, Category, Column, Date, Ignored
from fitsmith.data.schema import column_position
from fitsmith.estimators.explainer import NO_BACKGROUND, Explainer, sampled
from fitsmith.evaluation.dependence import KINDS, grid_of, partial_dependence, values_of
from fitsmith.evaluation.mixing import Mixer
from fitsmith.report.explanations import Effect

_AVERAGED_ROWS = 500
"""A larger table is sampled. More would hardly change a curve's shape."""
_LEADING_EFFECTS = 6


def effect_of(explainer: Explainer, key: Any, X: Any = None) -> Effect:
    """The partial dependence on a column, given by name or position."""
    schema = explainer.schema
    if not schema.columns:
        raise ValueError("Partial dependence needs a model of a table, not of a sparse matrix.")
    column = schema.columns[column_position(key, explainer.names, "column", "partial dependence")]
    if not isinstance(column, KINDS):
        kind = f"read as {column.kind}"
        kind = f"ignored ({column.reason})" if isinstance(column, Ignored) else kind
        raise ValueError(
            f"Partial dependence needs a number, date or category, and {column.name!r} is {kind}."
        )
    rows = explainer.model.background if X is None else schema.read(X)
    if rows is None:
        raise ValueError(f"{NO_BACKGROUND} Pass some rows as X.")
    if not len(grid := grid_of(column, values_of(schema, rows, column))):
        raise ValueError(f"Column {column.name!r} has too few values for partial dependence.")
    return _effect(explainer, column, sampled(rows, _AVERAGED_ROWS), grid)


def leading_effects(explainer: Explainer) -> list[Effect]:
    """For a report: the partial dependence on the most important columns."""
    if (rows := explainer.model.background) is None:
        return []
    shares, schema, effects = importance_shares(explainer), explainer.schema, []
    for at in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
        if isinstance(column := schema.columns[at], KINDS):
            grid = grid_of(column, values_of(schema, rows, column))
            effects += [_effect(explainer, column, rows, grid)] if len(grid) > 1 else []
        if len(effects) == _LEADING_EFFECTS:
            break
    return [replace(effect, drawn=explainer.model.positive or 0) for effect in effects]


def importance_shares(explainer: Explainer) -> np.ndarray:
    """Each column's share of the permutation importance, or zeros if none has any."""
    if measured := explainer.model.record["importance"]:
        rises = {each["column"]: each["rise"] for each in measured["columns"]}
    else:
        rises = _sensitivities(explainer)
    values = np.maximum([rises.get(name, 0.0) for name in explainer.names], 0)
    return values / (values.sum() or 1)


def _sensitivities(explainer: Explainer) -> dict[str, float]:
    """The rise in squared error on the background, with its own predictions as the truth."""
    if (rows := explainer.model.background) is None:
        return {}
    mixer, before = Mixer.of(explainer.schema), explainer.predict(rows)
    donors, places = rows.take(np.roll(np.arange(len(rows)), 1)), np.arange(len(mixer.names))
    return {
        name: np.square(explainer.predict(mixer.mix(places == at, donors, rows)) - before).mean()
        for at, name in enumerate(mixer.names)
    }


def _effect(explainer: Explainer, column: Column, rows: Table, grid: np.ndarray) -> Effect:
    curves = partial_dependence(explainer.predict, explainer.schema, rows, column, grid)
    values, target = pd.Index(grid), explainer.model.target
    if isinstance(column, Category):
        values = pd.Index([column.categories[code] for code in grid])
    elif isinstance(column, Boolean):
        values = values.astype(bool)
    elif isinstance(column, Date):
        values = pd.to_datetime(values, unit="D").round("s")
    names = [target.name or "prediction"] if target.classes is None else target.classes
    if target.task.has_several_targets:
        names = [str(part.target.name) for part in explainer.model.per_target]
    table = pd.DataFrame(curves, values.rename(column.name), names)
    return Effect(table, target.task.is_classification)
