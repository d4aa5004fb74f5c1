"""A classifier's mistakes, and the quality of its probabilities."""

import numpy as np
from sklearn.metrics import auc, roc_curve

from fitsmith.report import charts
from fitsmith.report.charts import PALETTE, axis, chart, guide, hover, line
from fitsmith.report.figures import Chart, Confusion, Figure, TableFigure
from fitsmith.report.findings import Predictions
from fitsmith.report.text import number, shortened

_MAX_CLASSES = 15  # a larger confusion matrix does not fit its panel
_MAX_MISTAKES = 50
_WORST_CURVES = 5  # for more classes than there are colours
_CURVE_POINTS = 400
_BINS, _MIN_BIN_SIZE = 10, 10
_UNIT_RANGE = [-0.03, 1.03]


def class_figures(found: Predictions, classes: list[str], positive: int | None) -> list[Figure]:
    """`positive` is the one of two classes that the curves are about."""
    assert found.labels is not None
    names = [*classes, "(unseen)"] if (found.truth < 0).any() else classes
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (found.truth, found.labels), found.weight)  # -1 is the last row
    unit = "weighted rows" if found.weighted else "rows"
    only = (1 if positive is None else positive) if len(classes) == 2 else None
    figures: list[Figure] = [_confusion(counts, names, unit), *_roc(found, classes, only)]
    figures += [_calibration(found, classes, only), _by_class(counts, names, unit)]
    if len(names) > _MAX_CLASSES and np.count_nonzero(_off_diagonal(counts)):
        figures.append(_mistakes(counts, names, unit))
    return figures


def _off_diagonal(counts: np.ndarray) -> np.ndarray:
    return counts - np.diag(counts.diagonal())


def _confusion(counts: np.ndarray, names: list[str], unit: str) -> Confusion:
    caption = f"{unit.capitalize()} by their true class and the one predicted."
    if pooled := len(names) > _MAX_CLASSES:
        wrong = _off_diagonal(counts)
        # Taking classes pair by pair keeps both sides of the most common errors in view.
        pairs = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:500], wrong.shape)
        involved = np.transpose(pairs)[wrong[pairs] > 0].ravel().tolist()
        largest = np.argsort(-counts.sum(axis=1), kind="stable").tolist()
        kept = sorted(list(dict.fromkeys(involved + largest))[: _MAX_CLASSES - 1])
        place = np.full(len(names), len(kept))
        place[kept] = range(len(kept))
        pooling = np.eye(len(kept) + 1)[place]
        counts = pooling.T @ counts @ pooling
        names = [*(names[code] for code in kept), f"{len(names) - len(kept):,} others"]
        caption += f" The {len(kept)} classes in the most common errors are named."
    return Confusion("Confusion matrix", caption, names, counts.tolist(), pooled)


def _by_class(counts: np.ndarray, names: list[str], unit: str) -> TableFigure:
    hits, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    with np.errstate(invalid="ignore"):
        columns = true, hits / true, hits / predicted, 2 * hits / (true + predicted)
    rows = list(zip(names, *(column.tolist() for column in columns), strict=True))
    caption = (
        "Recall is the share of a class that was predicted correctly. Precision is the share of "
        "the predictions of a class that were correct."
    )
    shares = ["recall", "precision", "F1"]
    return TableFigure("Classes", caption, ["class", unit, *shares], rows, shares)


def _mistakes(counts: np.ndarray, names: list[str], unit: str) -> TableFigure:
    wrong = _off_diagonal(counts)
    pairs = np.argwhere(wrong)[np.argsort(-wrong[wrong > 0], kind="stable")[:_MAX_MISTAKES]]
    rows = [
        (names[true], names[predicted], float(wrong[true, predicted])) for true, predicted in pairs
    ]
    caption = f"{len(rows)} of the {np.count_nonzero(wrong):,} pairs of classes that were confused."
    return TableFigure("Most common errors", caption, ["true", "predicted", unit], rows)


def _roc(found: Predictions, classes: list[str], only: int | None) -> list[Chart]:
    """Nothing if the rows are all of one class."""
    present = np.unique(found.truth)
    codes = [c for c in (present if only is None else [only]) if c >= 0 and c in present]
    if len(present) < 2 or not codes:
        return []
    curves = {
        code: roc_curve(found.truth == code, found.outputs[:, code], sample_weight=found.weight)
        for code in codes
    }
    areas = {code: auc(*curve[:2]) for code, curve in curves.items()}
    caption = "Each class against the rest, with its AUC in the legend."
    if len(codes) > len(PALETTE):
        codes = sorted(codes, key=areas.__getitem__)[:_WORST_CURVES]
        caption += f" These are the {len(codes)} lowest of {len(areas):,}."
    traces = [guide([0, 1], [0, 1])]
    for code, colour in zip(codes, PALETTE, strict=False):
        fpr, tpr, thresholds = curves[code]
        # Evenly along the curve's length, so that its steep start keeps its detail.
        some = np.unique(np.searchsorted(fpr + tpr, np.linspace(0, 2 - 1e-9, _CURVE_POINTS)))
        some = some if len(fpr) > _CURVE_POINTS else np.arange(len(fpr))
        notes = [
            hover(classes[code], f"threshold {min(c, 1):.3g}", *_rates(f, t))
            for f, t, c in zip(fpr[some], tpr[some], thresholds[some], strict=True)
        ]
        name = f"{shortened(classes[code], 24)} ({areas[code]:.3f})"
        traces.append(line(fpr[some], tpr[some], colour, name, notes))
    if only is not None:
        is_true, predicted = found.truth == only, np.asarray(found.labels == only)
        x, y = (
            np.average(predicted[rows], weights=found.weight[rows]) for rows in (~is_true, is_true)
        )
        note = hover("The model's threshold", *_rates(x, y))
        traces.append(
            charts.dots([x], [y], charts.ORANGE, "decision threshold", [note], size=10, opacity=1)
        )
        caption = f"The positive class is {shortened(classes[only])}. The legend gives the AUC."
    x_axis = axis("false positive rate", range=_UNIT_RANGE)
    y_axis = axis("true positive rate (recall)", range=_UNIT_RANGE)
    return [chart("ROC curve", caption, traces, x_axis, y_axis, showlegend=True)]


def _rates(fpr: float, tpr: float) -> tuple[str, str]:
    return f"recall {tpr:.1%}", f"false positive rate {fpr:.1%}"


def _calibration(found: Predictions, classes: list[str], only: int | None) -> Chart:
    if only is None:
        probability, event = found.outputs.max(axis=1), "the most probable class"
        is_event = found.outputs.argmax(axis=1) == found.truth
    else:
        probability, is_event, event = found.outputs[:, only], found.truth == only, classes[only]
    bins = _bins(probability)
    total = np.bincount(bins, found.weight)
    predicted, seen = (np.bincount(bins, found.weight * v) / total for v in (probability, is_event))
    # Wilson's interval, with the weights' effective sample size.
    n, z = total**2 / np.bincount(bins, found.weight**2), charts.Z_95
    centre = (seen + z**2 / (2 * n)) / (1 + z**2 / n)
    reach = z * np.sqrt(np.maximum(seen * (1 - seen), 0) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    notes = [
        hover(f"predicted {s:.1%}", f"observed {h:.1%}", f"rows: {number(rows)}")
        for s, h, rows in zip(predicted, seen, np.bincount(bins), strict=True)
    ]
    curve = charts.dots(predicted, seen, charts.BLUE, notes=notes, size=8, opacity=1)
    bounds = charts.whiskers(centre + reach - seen, seen - centre + reach)
    curve["error_y"] = bounds | {"color": charts.PALE_BLUE}
    caption = (
        f"How often {shortened(event)} was the true class, by its predicted probability, with 95% "
        "intervals. A well calibrated model lies on the diagonal."
    )
    x_axis = axis("predicted probability", range=_UNIT_RANGE)
    y_axis = axis("observed frequency", range=_UNIT_RANGE)
    return chart("Calibration", caption, [guide([0, 1], [0, 1]), curve], x_axis, y_axis)


def _bins(probability: np.ndarray) -> np.ndarray:
    """Between uniform and quantile bins, as the latter would put all uncertain rows in one."""
    quantile = np.searchsorted(np.sort(probability), probability) / len(probability)
    bins = np.minimum((probability + quantile) / 2 * _BINS, _BINS - 1).astype(int)
    merged, current, filled, left = [], 0, 0, len(probability)
    for size in np.bincount(bins):
        if min(filled, left) >= _MIN_BIN_SIZE:
            current, filled = current + 1, 0
        merged.append(current)
        filled, left = filled + size, left - size
    return np.array(merged)[bins]
