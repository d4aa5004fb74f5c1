"""How well a classifier's probabilities rank the rows, and how well they are calibrated."""

from typing import Any

import numpy as np

from fitsmith.report import charts
from fitsmith.report.charts import PALETTE, Trace, axis, chart, guide, hover, line
from fitsmith.report.curves import ThresholdCurve
from fitsmith.report.figures import Chart, Figure, ThresholdSlider
from fitsmith.report.findings import ModelSummary, Predictions
from fitsmith.report.text import count, score, shortened

_WORST_CURVES = 5  # for more classes than there are colours
_CURVE_POINTS = 300
_UNIT_RANGE = [-0.03, 1.03]
_AXES = {
    "false_positive_rate": axis("false positive rate", range=_UNIT_RANGE),
    "recall": axis("recall (true positive rate)", range=_UNIT_RANGE),
    "precision": axis("precision", range=_UNIT_RANGE),
    "predicted_share": axis("rows predicted positive", range=_UNIT_RANGE, tickformat=".0%"),
}


def probability_figures(
    model: ModelSummary, found: Predictions, counts: np.ndarray
) -> list[Figure]:
    """`counts` is the confusion matrix. Rows that are all of one class have no curves."""
    assert model.classes is not None
    classes, figures = found.aggregates["classes"], list[Figure]()
    if np.isfinite(classes["auc"]).any():
        if model.positive is None:
            figures += _one_against_rest(classes, model.classes)
        else:
            figures += _of_positive_class(model, found, counts)
    if classes["calibration"]:
        event = None if model.positive is None else model.classes[model.positive]
        figures.append(_calibration(classes["calibration"], event, found.unit))
    return figures


def _of_positive_class(model: ModelSummary, found: Predictions, counts: np.ndarray) -> list[Figure]:
    assert model.classes and model.positive is not None and model.threshold is not None
    classes, name = found.aggregates["classes"], shortened(model.classes[model.positive], 40)
    curve, predicted = ThresholdCurve.of(classes), counts[:, model.positive]
    if not found.remark:
        hits = predicted[model.positive]
        curve = curve.including(model.threshold, hits, predicted.sum() - hits)
    own = curve.nearest(model.threshold)
    share = curve.positives / (curve.positives + curve.negatives)

    def drawn(title: str, caption: str, x: str, y: str, *guides: Trace) -> Chart:
        at = [getattr(curve, x)[own]], [getattr(curve, y)[own]]
        note = _note(curve, own, "The model's threshold")
        dot = charts.dots(*at, charts.ORANGE, "the model's threshold", [note], size=10, opacity=1)
        ring = charts.dots(*at, charts.INK, "slider", symbol="circle-open", size=15, opacity=1)
        traces = [*guides, _line(curve, x, y, charts.BLUE, name, ""), dot, ring]
        return chart(title, caption, traces, _AXES[x], _AXES[y], meta={"x": x, "y": y})

    shares, recalls = (np.append(v, 0)[::-1] for v in (curve.predicted_share, curve.recall))
    tenth = np.interp(0.1, shares, recalls)
    return [
        _slider(model, curve, own, found),
        drawn(
            "Precision-recall curve",
            f"Each threshold's precision and recall for {name}. The dashed line is the precision "
            f"of choosing rows at random, {score(share)}.",
            "recall",
            "precision",
            guide([0, 1], [share, share]),
        ),
        drawn(
            "ROC curve",
            f"The false positive rate is the share of the other rows that are predicted as {name}. "
            f"The area under the curve (AUC) is {score(classes['auc'][0])}.",
            "false_positive_rate",
            "recall",
            guide([0, 1], [0, 1]),
        ),
        drawn(
            "Gains curve",
            f"Taking the most probable rows first, the top 10% hold {tenth:.0%} of all that are "
            f"{name}. The dashed line takes rows at random.",
            "predicted_share",
            "recall",
            guide([0, 1], [0, 1]),
        ),
    ]


def _slider(model: ModelSummary, curve: ThresholdCurve, own: int, found: Predictions) -> Figure:
    assert model.classes and model.positive is not None
    positive, negative = (
        shortened(model.classes[c], 40) for c in (model.positive, 1 - model.positive)
    )
    caption = (
        f"The model predicts {positive} when its probability is at least {score(model.threshold)} "
        f"({model.rule_origin}). Precision is the share of those predictions that are right. "
        f"Recall is the share of all {positive} rows that it finds. {found.remark}"
    )
    data = {name: values.tolist() for name, values in vars(curve).items()} | {"own": own}
    return ThresholdSlider("Threshold", caption.strip(), positive, negative, data, wide=True)


def _one_against_rest(classes: dict[str, Any], names: list[str]) -> list[Figure]:
    areas = classes["auc"]
    codes, which = np.flatnonzero(np.isfinite(areas)).tolist(), ""
    if len(codes) > len(PALETTE):
        which = f" These {_WORST_CURVES} have the lowest AUC of {len(codes):,}."
        codes = sorted(codes, key=areas.__getitem__)[:_WORST_CURVES]

    def drawn(title: str, caption: str, x: str, y: str, *guides: Trace) -> Chart:
        lines = [
            _line(ThresholdCurve.of(classes, code), x, y, colour, names[code], legend(code))
            for code, colour in zip(codes, PALETTE, strict=False)
        ]
        return chart(title, caption + which, [*guides, *lines], _AXES[x], _AXES[y])

    def legend(code: int) -> str:
        return shortened(names[code], 24)

    caption = "Each class against the rest, at every threshold on its probability."
    rate = " The false positive rate is the share of the other rows that are predicted as it."
    return [
        drawn("Precision-recall curve", caption, "recall", "precision"),
        drawn("ROC curve", caption + rate, "false_positive_rate", "recall", guide([0, 1], [0, 1])),
    ]


def _line(curve: ThresholdCurve, x: str, y: str, colour: str, name: str, legend: str) -> Trace:
    # Evenly along the curve's length, so that its steep start keeps its detail.
    length = -(curve.recall + curve.false_positive_rate)
    some = np.unique(length.searchsorted(np.linspace(-2, length[-1], _CURVE_POINTS)))
    some = some[curve.predicted[some] > 0]
    across, up = getattr(curve, x)[some], getattr(curve, y)[some]
    notes = [_note(curve, at, name) for at in some]
    if y == "recall":  # above the highest probability, nothing is predicted
        across, up, notes = np.append(across, 0), np.append(up, 0), [*notes, ""]
    return line(across, up, colour, legend, notes)


def _note(curve: ThresholdCurve, at: int, heading: str) -> str:
    return hover(
        heading,
        f"threshold {curve.thresholds[at]:.7g}",
        f"precision {score(curve.precision[at])}",
        f"recall {score(curve.recall[at])}",
        f"false positive rate {score(curve.false_positive_rate[at])}",
        f"{curve.predicted_share[at]:.1%} of rows predicted positive",
    )


def _calibration(bins: dict[str, np.ndarray], positive: str | None, unit: str) -> Chart:
    predicted, seen = bins["predicted"], bins["observed"]
    # Wilson's interval, with the weights' effective sample size.
    n, z = bins["effective_rows"], charts.Z_95
    centre = (seen + z**2 / (2 * n)) / (1 + z**2 / n)
    reach = z * np.sqrt(np.maximum(seen * (1 - seen), 0) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    notes = [
        hover(f"predicted {score(s)}", f"observed {score(h)}", f"{unit}: {count(rows)}")
        for s, h, rows in zip(predicted, seen, bins["weight"], strict=True)
    ]
    curve = charts.dots(predicted, seen, charts.BLUE, notes=notes, size=8, opacity=1)
    bounds = charts.whiskers(centre + reach - seen, seen - centre + reach)
    curve["error_y"] = bounds | {"color": charts.PALE_BLUE}
    event = "the most probable class" if positive is None else shortened(positive)
    caption = (
        f"How often {event} was the true class, by its predicted probability, with 95% "
        "intervals. A well calibrated model lies on the diagonal."
    )
    x_axis = axis("predicted probability", range=_UNIT_RANGE)
    y_axis = axis("observed frequency", range=_UNIT_RANGE)
    return chart("Calibration", caption, [guide([0, 1], [0, 1]), curve], x_axis, y_axis)
