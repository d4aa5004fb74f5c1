"""Why a model predicts what it does: one row's waterfall, and a column's partial dependence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.report import charts
from fitsmith.report.figures import Chart
from fitsmith.report.text import number, shortened
from fitsmith.runtime.printing import counted

_MOST_STEPS, _MOST_CURVES = 10, 6
_CLEAR_LEAD = 2
"""Standard errors of a difference, from which one column is more important than another."""


@dataclass(frozen=True)
class Effect:
    """The mean prediction for each value of one column."""

    table: pd.DataFrame
    """Its index holds the values, under the column's name. Each output has a column."""
    of_probabilities: bool
    drawn: int = 1
    """Of two classes, the one whose probability a chart shows."""

    @property
    def column(self) -> str:
        return str(self.table.index.name)


def dependence_chart(effect: Effect) -> Chart:
    table, values = effect.table, effect.table.index
    caption = f"The mean prediction if every row had this {shortened(effect.column, 40)}."
    if table.shape[1] == 2:
        table = table.iloc[:, [effect.drawn]]
    elif table.shape[1] > _MOST_CURVES:
        table = table.iloc[:, np.sort(np.argsort(-np.ptp(table.to_numpy(), axis=0))[:_MOST_CURVES])]
        caption += f" These are the {_MOST_CURVES} classes that it moves most."
    are_named = values.dtype.kind not in "iufM"
    places, texts, x = _value_axis(effect.column, values, are_named)
    traces = []
    for (name, curve), colour in zip(table.items(), charts.PALETTE, strict=False):
        notes = [
            charts.hover(f"{effect.column}: {text}", f"{name}: {number(height, 4)}")
            for text, height in zip(texts, curve, strict=True)
        ]
        drawn = charts.line(places, curve, colour, str(name), notes)
        marker = {"color": colour, "size": 9 if are_named else 4}
        traces.append(
            drawn | {"mode": "markers" if are_named else "lines+markers", "marker": marker}
        )
    measure = (
        "probability" if table.shape[1] > 1 else _measure(table.columns[0], effect.of_probabilities)
    )
    return charts.chart(
        f"Effect of {shortened(effect.column, 60)}", caption, traces, x, charts.axis(measure)
    )


def _value_axis(
    column: str, values: pd.Index, are_named: bool
) -> tuple[Any, list[str], dict[str, Any]]:
    """Where each value stands, how it is written, and the axis."""
    if are_named:
        texts = [str(value) or "(missing)" for value in values]
        x = charts.named_axis(column, texts, range=[-0.5, len(texts) - 0.5])
        return np.arange(len(texts)), texts, x
    if values.dtype.kind == "M":
        milliseconds = values.to_numpy().astype("M8[ms]").astype(float)
        return milliseconds, list(values.astype(str)), charts.axis(column, type="date")
    return values, list(map(number, values)), charts.axis(column)


def _measure(name: Any, is_probability: bool) -> str:
    if is_probability:
        return f"probability of {name}"
    return "prediction" if name in (None, "prediction") else f"predicted {name}"


def waterfall(
    contributions: list[tuple[str, Any, float]], baseline: float, name: Any, is_probability: bool
) -> Chart:
    """Each of `contributions` is a column, its cell and its share. `name` is a class or target."""
    steps = [(_step_name(column, cell), change) for column, cell, change in contributions]
    steps.sort(key=lambda step: -abs(step[1]))
    if len(steps) > _MOST_STEPS + 1:
        rest = [change for _, change in steps[_MOST_STEPS:]]
        steps[_MOST_STEPS:] = [(counted(len(rest), "other column"), sum(rest))]
    changes = np.array([change for _, change in steps])
    ends = baseline + np.cumsum([0, *changes])
    places, last = np.arange(1, len(ends)), len(ends)
    names = ["baseline", *(text for text, _ in steps), "prediction"]
    signed = [("+" if change > 0 else "") + number(change, 3) for change in changes]
    amounts = [number(baseline, 4), *signed, number(ends[-1], 4)]
    notes = [charts.hover(*pair) for pair in zip(names, amounts, strict=True)]
    bars = charts.trace("bar", changes, places, notes=notes[1:-1], orientation="h", width=0.34)
    colours = [charts.ORANGE if change > 0 else charts.BLUE for change in changes]
    bars |= {"base": charts.plain(ends[:-1]), "marker": {"color": colours}}
    rungs = np.add.outer(np.arange(last), [0, 1, np.nan]).ravel()
    path = charts.line(np.repeat(ends, 3), rungs, charts.GREY, width=1)
    marks = charts.dots(ends[[0, -1]], [0, last], charts.INK, "", [notes[0], notes[-1]], size=10)
    span = np.ptp(ends) or abs(baseline) or 1
    left = ends.min() - 0.03 * span
    labels = charts.captions_of_bars(left, names, amounts)
    measure = _measure(name, is_probability)
    x = charts.axis(measure, range=charts.plain([left, left + 1.06 * span]), fixedrange=True)
    y = charts.axis("", visible=False, range=[last + 0.4, -0.75], fixedrange=True)
    caption = (
        f"From the baseline, the mean {measure} over typical rows, each column's Shapley value "
        "leads to this row's. Orange raises it, and blue lowers it."
    )
    traces = [bars, path, marks, labels]
    return charts.chart(
        "Contributions to one prediction", caption, traces, x, y, 80 + 38 * len(names)
    )


def _step_name(column: str, cell: Any) -> str:
    text = "(missing)" if cell is None else number(cell) if isinstance(cell, float) else str(cell)
    return (
        f"{shortened(column, 24)} = {shortened(text.removesuffix(' 00:00:00'), 20)}"
        if text
        else column
    )


def settled_places(columns: list[dict[str, Any]]) -> int:
    """How many of the first columns are each clearly more important than all that follow."""
    rises, errors = (np.array([each[key] for each in columns] + [0]) for key in ("rise", "error"))
    for place in range(len(columns)):
        later = slice(place + 1, None)
        if (
            rises[place] - rises[later] <= _CLEAR_LEAD * np.hypot(errors[place], errors[later])
        ).any():
            return place
    return len(columns)


def describe_settled(columns: list[dict[str, Any]]) -> str:
    """A sentence for the caption of permutation importances."""
    settled = settled_places(columns)
    if settled == len(columns):
        return ""
    if not settled:
        return " The leaders are unsettled: their order is within the noise of these rows."
    first = "The first place is" if settled == 1 else f"The first {settled} places are"
    return f" {first} settled; the order of the next is within the noise of these rows."
