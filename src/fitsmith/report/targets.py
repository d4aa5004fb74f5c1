"""The report of a model of several targets: how well each is predicted, and what they share."""

import math

from fitsmith.report import charts
from fitsmith.report.errors import BASELINE
from fitsmith.report.figures import Figure, Page, TableFigure, Tile
from fitsmith.report.findings import ModelSummary, Predictions
from fitsmith.report.glossary import METRICS
from fitsmith.report.model_page import framed, quality_figures
from fitsmith.report.text import SCORE_DIGITS, first_of, shortened

Part = tuple[ModelSummary, Predictions]
_MOST_DRAWN = 12
"""Targets that get a chart of their own."""
_OF_LABELS, _OF_VALUES = ("roc_auc", "average_precision", "f1"), ("r2",)
"""Beside the fitted metric. They have no unit, so they compare one target with another."""


def targets_page(model: ModelSummary, found: Predictions, parts: list[Part]) -> Page:
    """`found` has the means over the targets, and no aggregates but the count of rows."""
    others = _OF_VALUES if parts[0][0].classes is None else _OF_LABELS
    own = {"Targets": [_table(parts, others), _comparison(parts, others[0])]}
    page = framed(model, found, own | {"Predictions": list(_charts(parts))})
    page.tiles = [
        Tile(label, value, f"mean over the targets; {note}" if at < len(page.tiles) - 1 else note)
        for at, (label, value, note) in enumerate(page.tiles)
    ]
    page.footnotes.append(
        "Each target has a full report of its own: model.for_target(NAME).report(), or "
        "fitsmith report --target NAME."
    )
    return page


def _score(part: Part, metric: str) -> float:
    """The fitted metric's is corrected for selection bias, as at the top of the page."""
    model, found = part
    is_fitted = metric == model.record["metric"] and not (found.given or model.rule_changes_score)
    return float(model.record["score"] if is_fitted else found.scores.get(metric, math.nan))


def _table(parts: list[Part], others: tuple[str, ...]) -> TableFigure:
    first, shown = parts[0]
    metric = next(iter(shown.scores)) if shown.given else first.record["metric"]
    names = [name for name in others if name != metric]
    rows = [
        (
            model.target,
            found.aggregates["rows"],
            _score((model, found), metric),
            found.baselines[metric] if found.given else model.record["baseline"],
            *(round(_score((model, found), name), SCORE_DIGITS) for name in names),
            *([] if model.classes is None else [round(model.threshold or 0, SCORE_DIGITS)]),
            model.winner[1],
        )
        for model, found in parts
    ]
    columns = ["target", "rows", metric, "baseline", *names]
    columns += ["threshold"] * (first.classes is not None) + ["ensemble"]
    meanings = [f"{name}: {METRICS[name]}" for name in [metric, *names] if name in METRICS]
    caption = f"The baseline is the {metric} of {BASELINE}. {' '.join(meanings)}"
    return TableFigure("Each target", caption, columns, rows, wide=True)


def _comparison(parts: list[Part], metric: str) -> Figure:
    scores = [(str(part[0].target), _score(part, metric)) for part in parts]
    worst = sorted((pair for pair in scores if math.isfinite(pair[1])), key=lambda pair: pair[1])
    shown = worst[: charts.MAX_BARS]
    caption = f"The hardest target is first.{first_of(len(shown), len(worst))}"
    if not shown:
        return TableFigure(f"{metric} by target", "No target has this score.", ["target"], [])
    return charts.bars(f"{metric} by target", caption, metric, shown)


def _charts(parts: list[Part]) -> list[Figure]:
    """For each of the first targets, its predictions against what was observed."""
    drawn = []
    for model, found in parts[:_MOST_DRAWN]:
        wanted = "Calibration" if model.classes else "True against"
        for figure in [f for f in quality_figures(model, found) if f.title.startswith(wanted)][:1]:
            figure.title = f"{shortened(str(model.target), 40)}: {figure.title.lower()}"
            drawn.append(figure)
    return drawn
