"""A regressor's errors."""

import numpy as np

from fitsmith.report import charts
from fitsmith.report.charts import BLUE, axis, chart, dots, guide, hover
from fitsmith.report.figures import Figure
from fitsmith.report.findings import Predictions
from fitsmith.report.text import number

_MAX_DOTS, _WORST_DOTS = 2000, 20
_TAIL = 0.005  # left out at each end, or one outlier would leave a single bar


def residual_figures(found: Predictions, quantile: float | None) -> list[Figure]:
    """`quantile` is the one that the model predicts, if it does not aim for the middle."""
    residuals = found.truth - found.outputs
    some, sampled = np.arange(len(residuals)), ""
    if len(some) > _MAX_DOTS:
        drawn = np.random.default_rng(0).choice(some, _MAX_DOTS, replace=False)
        some = np.union1d(drawn, np.argsort(np.abs(residuals))[-_WORST_DOTS:])
        sampled = f" {_MAX_DOTS:,} random rows are drawn, and the worst {_WORST_DOTS}."
    truth, predicted = found.truth[some], found.outputs[some]
    notes = [
        hover(f"true {number(t)}", f"predicted {number(p)}")
        for t, p in zip(truth, predicted, strict=True)
    ]
    ends = [predicted.min(), predicted.max()]
    aim = "A perfect model lies on the dashed line."
    if quantile is not None:
        covered = np.average(residuals <= 0, weights=found.weight)
        aim = (
            f"The model predicts the {quantile:g} quantile, so {100 * quantile:g}% of the true "
            f"values should lie below the dashed line. {covered:.1%} do."
        )
    against = chart(
        "True against predicted",
        aim + sampled,
        [dots(predicted, truth, BLUE, notes=notes), guide(ends, ends)],
        axis("predicted"),
        axis("true"),
    )
    scatter = chart(
        "Residuals",
        f"True minus predicted. A curve is a pattern that the model missed.{sampled}",
        [dots(predicted, residuals[some], BLUE, notes=notes), guide(ends, [0, 0])],
        axis("predicted"),
        axis("residual"),
    )
    return [against, scatter, _histogram(residuals, found)]


def _histogram(residuals: np.ndarray, found: Predictions) -> Figure:
    def quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
        return np.quantile(values, shares, weights=found.weight, method="inverted_cdf")

    low, high = quantiles(residuals, _TAIL, 1 - _TAIL)
    n_bins = int(np.clip(2 * len(residuals) ** (1 / 3), 5, 50))
    margin = 0 if high > low else max(abs(low), 1) / 2
    edges = np.linspace(low - margin, high + margin, n_bins + 1)
    shares = np.histogram(residuals, edges, weights=found.weight)[0] / found.weight.sum()
    notes = [
        hover(f"{number(left, 3)} to {number(right, 3)}", f"{share:.1%} of rows")
        for left, right, share in zip(edges, edges[1:], shares, strict=False)
    ]
    bars = charts.trace("bar", edges[:-1] / 2 + edges[1:] / 2, shares, notes=notes)
    half, most = quantiles(np.abs(residuals), 0.5, 0.9)
    caption = f"Half of the rows are within {number(half, 3)}, and 90% within {number(most, 3)}."
    if (residuals < low).any() or (residuals > high).any():
        caption += f" The most extreme {2 * _TAIL:.0%} are left out."
    x_axis, y_axis = axis("residual"), axis("share of rows", tickformat=".0%")
    traces = [bars | {"marker": {"color": BLUE}}]
    return chart("Distribution of the residuals", caption, traces, x_axis, y_axis, bargap=0.06)
