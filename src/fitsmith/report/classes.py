"""A classifier's mistakes, class by class."""

import numpy as np

from fitsmith.report.curves import ratio
from fitsmith.report.figures import Confusion, Figure, TableFigure
from fitsmith.report.findings import ModelSummary, Predictions
from fitsmith.report.probabilities import probability_figures

_NARROW_CLASSES = 10  # a larger confusion matrix takes the page's whole width
_MOST_CLASSES = 100  # a larger one would take megabytes, and show only its diagonal
_POOLED_CLASSES = 30  # named in place of that
_PAIRS_FROM_CLASSES = 5  # with fewer, the matrix shows the pairs at a glance
_MAX_PAIRS = 50


def class_figures(model: ModelSummary, found: Predictions) -> list[Figure]:
    assert found.confusion is not None and model.classes is not None
    true, predicted = found.confusion[:, :2].T.astype(int)
    names = [*model.classes, "(unseen)"] if true.max() == len(model.classes) else model.classes
    counts = np.zeros((len(names), len(names)))
    counts[true, predicted] = found.confusion[:, 2]
    figures: list[Figure] = [_confusion(counts, names, found), _by_class(counts, names, found)]
    if len(names) >= _PAIRS_FROM_CLASSES and (true != predicted).any():
        figures.append(_confused_pairs(counts, names, found.unit))
    curves = probability_figures(model, found, counts)
    return figures + curves if model.positive is None else curves + figures


def _worst_pairs(counts: np.ndarray) -> np.ndarray:
    """Every two classes that were confused either way, the most often first."""
    both = np.triu(counts + counts.T, 1)
    return np.argwhere(both)[np.argsort(-both[both > 0], kind="stable")]


def _confusion(counts: np.ndarray, names: list[str], found: Predictions) -> Confusion:
    caption = f"{found.unit.capitalize()} by their true class and the one predicted."
    if pooled := len(names) > _MOST_CLASSES:
        involved = _worst_pairs(counts)[:500].ravel().tolist()
        largest = np.argsort(-counts.sum(axis=1), kind="stable").tolist()
        kept = sorted(list(dict.fromkeys(involved + largest))[:_POOLED_CLASSES])
        place = np.full(len(names), len(kept))
        place[kept] = range(len(kept))
        pooling = np.eye(len(kept) + 1)[place]
        counts = pooling.T @ counts @ pooling
        names = [*(names[code] for code in kept), f"{len(names) - len(kept):,} others"]
        caption += f" The {len(kept)} most confused classes are named here, and all under Classes."
    caption, wide = f"{caption} {found.remark}".strip(), len(names) > _NARROW_CLASSES
    return Confusion("Confusion matrix", caption, names, counts.tolist(), pooled, wide=wide)


def _by_class(counts: np.ndarray, names: list[str], found: Predictions) -> TableFigure:
    hits, true, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    columns = {
        found.unit: true,
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, true),
        "F1": ratio(2 * hits, true + predicted),
    }
    caption = (
        "Precision is the share of the predictions of a class that were right. Recall is the share "
        "of a class that was found. F1 is their harmonic mean."
    )
    if len(areas := found.aggregates["classes"]["auc"]) > 1:
        columns["AUC"] = np.append(areas, np.nan)[: len(names)]
        caption += " AUC is the area under the ROC curve of a class against the rest."
    rows = list(zip(names, *(column.tolist() for column in columns.values()), strict=True))
    return TableFigure("Classes", caption, ["class", *columns], rows)


def _confused_pairs(counts: np.ndarray, names: list[str], unit: str) -> TableFigure:
    pairs, rows = _worst_pairs(counts), []
    for pair in pairs[:_MAX_PAIRS]:
        one, other = pair if counts[*pair] >= counts[*pair[::-1]] else pair[::-1]
        ways = float(counts[one, other]), float(counts[other, one])
        rows.append((names[one], names[other], sum(ways), *ways))
    caption = f"{unit.capitalize()} of one class that were predicted as the other, both ways."
    if len(rows) < len(pairs):
        caption += f" These are the worst {len(rows)} of {len(pairs):,} pairs."
    columns = ["first", "second", "both ways", "first as second", "second as first"]
    return TableFigure("Most confused pairs", caption, columns, rows)
