"""A regressor's errors."""

from itertools import pairwise
from typing import Any

import numpy as np

from fitsmith.report import charts
from fitsmith.report.charts import BLUE, axis, chart, guide, hover
from fitsmith.report.curves import ratio
from fitsmith.report.figures import Figure, TableFigure
from fitsmith.report.findings import Predictions
from fitsmith.report.scales import Scale
from fitsmith.report.text import count, exact, interval, score

_SHADES = [[0, "#e3ecfc"], [1, BLUE]]


def residual_figures(found: Predictions, quantile: float | None) -> list[Figure]:
    """`quantile` is the one that the model predicts, if it does not aim for the middle."""
    if not (values := found.aggregates["values"]):
        return []
    return [
        _against(values, quantile, found.unit),
        _residuals(values, found.unit),
        _histogram(values),
        _band_chart(values["bands"]),
        _band_table(values["bands"], found.unit),
    ]


def _against(values: dict[str, Any], quantile: float | None, unit: str) -> Figure:
    grid, curve = values["grid"], values["curve"]
    edges, weight = grid["edges"], grid["weight"]
    caption = "Darker cells hold more rows. A perfect model lies on the dashed line."
    if quantile is not None:
        caption = (
            f"The model predicts the {quantile:g} quantile, so {100 * quantile:g}% of the true "
            f"values should lie below the dashed line. {values['share_below']:.1%} do."
        )
    spans = _spans(edges[1:-1])
    notes = [
        [
            hover(f"true {true}", f"predicted {predicted}", f"{unit}: {count(w)}") if w else ""
            for predicted, w in zip(spans, row, strict=True)
        ]
        for true, row in zip(spans, weight.tolist(), strict=True)
    ]
    cells = charts.trace("heatmap", edges, edges) | {
        "z": [charts.plain(row) for row in np.where(weight, np.sqrt(weight).round(2), np.nan)],
        "zmin": 0,
        "zmax": float(np.sqrt(weight.max())),
        "colorscale": _SHADES,
        "showscale": False,
        "hoverinfo": "text",
        "hovertext": notes,
        "hoverongaps": False,
    }
    means = charts.line(curve["predicted"], curve["true"], charts.ORANGE, "mean true value")
    ends = edges[[0, -1]].tolist()
    scale = Scale(ends[0], ends[1], grid["log"])
    span = {"range": np.log10(ends).tolist() if scale.log else ends}
    x_axis, y_axis = axis("predicted", scale, **span), axis("true", scale, **span)
    traces = [cells, guide(ends, ends), means]
    return chart("True against predicted", caption, traces, x_axis, y_axis, showlegend=True)


def _residuals(values: dict[str, Any], unit: str) -> Figure:
    curve = values["curve"]
    predicted, (lowest, low, median, high, highest) = curve["predicted"], curve["spread"].T
    notes = [
        hover(
            f"predicted about {score(x)}",
            f"median residual {score(middle)}",
            f"80% from {score(bottom)} to {score(top)}",
            f"{unit}: {count(rows)}",
        )
        for x, middle, bottom, top, rows in zip(
            predicted, median, lowest, highest, curve["weight"], strict=True
        )
    ]
    traces = [
        charts.band(predicted, lowest, highest, "#dce7fb", "80% of rows"),
        charts.band(predicted, low, high, charts.PALE_BLUE, "50%"),
        guide(predicted[[0, -1]], [0, 0]),
        charts.line(predicted, median, BLUE, "median", notes) | {"mode": "lines+markers"},
    ]
    is_log = values["grid"]["log"] and predicted[0] > 0
    x_axis = axis("predicted", Scale(predicted[0], predicted[-1], log=True) if is_log else None)
    caption = "A residual is true minus predicted. A curve is a pattern that the model missed."
    return chart("Residuals", caption, traces, x_axis, axis("residual"))


def _band_chart(bands: dict[str, np.ndarray]) -> Figure:
    errors = list(zip(_spans(bands["cuts"]), bands["error"].tolist(), strict=True))
    caption = "How far the predictions are from the true value, for each band of true values."
    return charts.bars("Error against the target", caption, "mean absolute error", errors)


def _band_table(bands: dict[str, np.ndarray], unit: str) -> TableFigure:
    columns = {
        "absolute error": bands["error"],
        "relative error": ratio(bands["error"], bands["size"]),
        unit: bands["weight"],
        "mean true": bands["true"],
        "mean predicted": bands["predicted"],
    }
    caption = (
        "The absolute error is the mean distance from the true value. The relative error divides "
        "it by the mean size of the band's true values. Even a good model predicts too high in the "
        "lowest bands and too low in the highest."
    )
    rows = list(zip(_spans(bands["cuts"]), *(c.tolist() for c in columns.values()), strict=True))
    return TableFigure(
        "Error by band of the target",
        caption,
        ["true value", *columns],
        rows,
        ["relative error"],
        wide=True,
    )


def _spans(cuts: np.ndarray) -> list[str]:
    """The bins between these cuts, with no outer ends."""
    ends = [None, *map(exact, cuts.tolist()), None]
    return [interval(low, high) for low, high in pairwise(ends)]


def _histogram(values: dict[str, Any]) -> Figure:
    edges, weight = values["residuals"]["edges"], values["residuals"]["weight"]
    shares = weight / weight.sum()
    notes = [
        hover(span, f"{share:.1%} of rows")
        for span, share in zip(_spans(edges[1:-1]), shares, strict=True)
    ]
    bars = charts.trace("bar", edges[:-1] / 2 + edges[1:] / 2, shares, notes=notes)
    half, most = map(score, values["within"])
    caption = (
        f"Half of the predictions are within {half} of the true value, and 90% within {most}. "
        "The end bars include all that lies beyond them."
    )
    x_axis, y_axis = axis("residual"), axis("share of rows", tickformat=".0%")
    traces = [bars | {"marker": {"color": BLUE}}]
    return chart("Distribution of the residuals", caption, traces, x_axis, y_axis, bargap=0.06)
