"""Parallel coordinates. Plotly's need WebGL, so parallel.js draws these on a plain canvas."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fitsmith.report.charts import MAX_POINTS, plain
from fitsmith.report.figures import NoPlot, Parallel
from fitsmith.report.scales import Scale
from fitsmith.report.text import number
from fitsmith.report.trials import Trials
from fitsmith.runtime.thinning import thinned

# Past these, the page is slow to draw and the axes cannot be read.
_MAX_CELLS = 200_000
_MAX_AXES = 200
_MAX_TICKS = 16


def parallel_coordinates(trials: Trials, branch: str | None) -> Parallel:
    trials.require_results("A plot of parallel coordinates")
    space = trials.space
    tried = [index for index in space.varying if not np.isnan(trials.points[:, index]).all()]
    if not tried:
        raise NoPlot("Parallel coordinates need a parameter that varies, and this space has none.")
    drawn = tried[:_MAX_AXES]
    ranked = np.append(trials.ranking, np.flatnonzero(trials.failed))
    rows = thinned(ranked, min(MAX_POINTS, _MAX_CELLS // len(drawn)))
    scale = Scale.of_results(trials.loss[trials.complete], trials.maximize)
    axes = [_axis(trials.measure, trials.loss[rows], scale, scale.text) | {"absent": "failed"}]
    for name in trials.objectives | trials.constraints:
        if name != trials.measure:
            values = trials.output(name)
            scale = Scale.of_results(values[trials.complete], trials.objectives.get(name, False))
            axes.append(_axis(name, values[rows], scale, scale.text) | {"absent": "failed"})
    if len(trials.budgets) > 1:
        axes.append(_categorical_axis("budget", trials.budget[rows], number))
    first_parameter = len(axes)
    axes += [_parameter_axis(trials, index, rows) for index in drawn]
    branches: list[dict[str, Any]] = [
        {
            "name": name,
            "axis": first_parameter + drawn.index(index),
            "value": space.text(index, code),
        }
        for name, (index, code) in _branches(trials, rows).items()
        if index in drawn
    ]
    caption = "A line for each trial: the darker, the better. Drag along an axis to filter."
    caption += " Pruned trials are left out." * bool(trials.pruned.any())
    if len(rows) < len(ranked):
        caption += f" These are {len(rows):,} of the {len(ranked):,} trials, the best among them."
    if len(drawn) < len(tried):
        caption += f" The first {len(drawn)} of {len(tried):,} parameters are drawn."
    data = {
        "numbers": trials.number[rows].tolist(),
        "axes": axes,
        "branches": branches,
        "branch": _find(branch, [each["name"] for each in branches]),
    }
    return Parallel("Parallel coordinates", caption, data, wide=True)


def _branches(trials: Trials, rows: np.ndarray) -> dict[str, tuple[int, float]]:
    """Each value that was tried of the parameters on which others depend."""
    space, found = trials.space, {}
    clauses = [clause for conditions in space.conditions for clause in conditions]
    for index in sorted({parent for parent, _ in clauses}):
        codes = np.unique(trials.points[rows, index])
        if index not in space.options:
            codes = np.intersect1d(codes, [c for at, some in clauses if at == index for c in some])
        joint = "=" if space.label(index) == space.names[index] else ":"
        for code in codes[~np.isnan(codes)]:
            found[f"{space.label(index)}{joint}{space.text(index, code)}"] = index, code
    return found


def _find(branch: str | None, names: list[str]) -> int:
    if branch is None:
        return -1
    if not names:
        raise NoPlot(f"branch must be None, as this space has no conditions; got {branch!r}.")
    endings = f":{branch}", f"={branch}"
    found = [branch] if branch in names else [name for name in names if name.endswith(endings)]
    if len(found) != 1:
        raise ValueError(f"branch must be one of {(found or names)[:30]}; got {branch!r}.")
    return names.index(found[0])


def _parameter_axis(trials: Trials, index: int, rows: np.ndarray) -> dict[str, Any]:
    name, codes = trials.space.label(index), trials.points[rows, index]
    format_value = partial(trials.space.text, index)
    if index in trials.space.options:
        return _categorical_axis(name, codes, format_value)
    scale = trials.space.scale(index)
    is_integer = trials.space.entries[index]["type"] == "int"
    ticks = [tick for tick in scale.ticks() if not is_integer or tick == int(tick)]
    return _axis(name, codes, scale, format_value, ticks)


def _axis(
    name: str,
    values: np.ndarray,
    scale: Scale,
    format_value: Callable[[float], str],
    ticks: Sequence[float] | None = None,
) -> dict[str, Any]:
    ticks = scale.ticks() if ticks is None else ticks
    return {
        "name": name,
        "at": plain(scale.positions(values).round(4)),
        "text": [None if math.isnan(value) else format_value(value) for value in values.tolist()],
        "ticks": list(
            zip(plain(scale.positions(np.array(ticks))), map(format_value, ticks), strict=True)
        ),
        "absent": "not set",
    }


def _categorical_axis(
    name: str, codes: np.ndarray, format_value: Callable[[float], str]
) -> dict[str, Any]:
    """Evenly spaced, and only those that were tried."""
    tried = np.unique(codes[~np.isnan(codes)])
    places = np.where(np.isnan(codes), np.nan, np.searchsorted(tried, codes))
    ticks = np.arange(0, len(tried), 1 + len(tried) // _MAX_TICKS).tolist()
    scale = Scale(-0.25, len(tried) - 0.75)
    return _axis(name, places, scale, lambda place: format_value(tried[int(place)]), ticks)
