"""A model's report, and an estimator's summary in a notebook."""

from dataclasses import replace
from itertools import chain
from typing import Any

from fitsmith.report import charts
from fitsmith.report.errors import BASELINE, scores_table, segments_table
from fitsmith.report.figures import Figure, Page, TableFigure, Tile, card
from fitsmith.report.findings import ModelSummary, Predictions
from fitsmith.report.pipeline import pipeline_figures
from fitsmith.report.quantiles import quantiles_table
from fitsmith.report.search import leaderboard, search_figures
from fitsmith.report.text import (
    SCORE_DIGITS,
    direction,
    duration,
    first_of,
    number,
    score,
    shortened,
    without_paths,
)
from fitsmith.runtime.printing import counted

_MAX_COLUMNS = 2000
_LEADING_COLUMNS = 3
_ABOVE_NOISE = 1.5  # standard errors, for a column to be named at the top
_BARS_BESIDE_A_CHART = 8  # more would leave the chart beside them half empty
_SUMMARY_DIGITS = 5  # in a notebook, as in the text of summary()


def model_page(model: ModelSummary, found: Predictions) -> Page:
    figures = [*quality_figures(model, found), *segments_table(found), scores_table(model, found)]
    page = framed(model, found, {"Predictions": figures})
    if not (found.aggregates["classes"] or found.aggregates["values"]):
        page.footnotes.insert(0, "The rows are too few to plot without showing single ones.")
    return page


def quality_figures(model: ModelSummary, found: Predictions) -> list[Figure]:
    from fitsmith.report.classes import class_figures
    from fitsmith.report.residuals import residual_figures

    if model.classes is None:
        return [*quantiles_table(model, found), *residual_figures(found, model.quantile)]
    return class_figures(model, found)


def framed(model: ModelSummary, found: Predictions, first: dict[str, list[Figure]]) -> Page:
    """A page with these sections, and then those that every model has."""
    sections: dict[str, list[Figure]] = {
        **first,
        "Effects": [*_importance(found), *found.effects],
        "Pipeline": pipeline_figures(model),
        "Search": search_figures(model.record),
        "Images" if model.family == "image" else "Columns": [_inputs(model)],
    }
    for figure in chain(*sections.values()):
        if isinstance(figure, TableFigure):
            figure.digits = SCORE_DIGITS
    noun = "image" if model.family == "image" else "row"
    rows = counted(found.aggregates["rows"], "weighted " * found.aggregates["weighted"] + noun)
    task = "Regression" if model.classes is None else f"Classifying {noun}s"
    title = task if model.target is None else f"Predicting {model.target}"
    subtitle = f"{model.estimator}{_classes(model)}. {_winner(model)} {_source(model, found, rows)}"
    tiles, footnotes = _page_tiles(model, found, rows), _footnotes(model, found)
    return Page(title, subtitle, tiles, _notices(model), sections, footnotes, _leaders(found))


def _source(model: ModelSummary, found: Predictions, rows: str) -> str:
    if found.given:
        return f"The plots below show predictions for the {rows} that you gave."
    kind = "validation" if model.family == "image" else "out-of-fold"
    kept = ", which this older file kept" if found.aggregates["is_sample"] else ""
    return (
        f"The plots below show {kind} predictions for {rows}{kept}: "
        "each was predicted by models that had not been trained on it."
    )


def _leaders(found: Predictions) -> str:
    """The columns whose importance is more than noise."""
    columns = found.importance["columns"][:_LEADING_COLUMNS] if found.importance else []
    names = [shortened(c["column"], 40) for c in columns if c["rise"] > _ABOVE_NOISE * c["error"]]
    if not names:
        return ""
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"The model relies most on {listed}."


def _page_tiles(model: ModelSummary, found: Predictions, rows: str) -> list[Tile]:
    record, tiles = model.record, _tiles(model, SCORE_DIGITS)
    if found.given:
        metric, value = next(iter(found.scores.items()))
        note = _direction(metric, record)
        tiles[:2] = [
            Tile(f"{model.name_of(metric)} on your {rows}", score(value), note),
            Tile("Baseline", score(found.baselines[metric]), BASELINE),
            tiles[0]._replace(note=f"on {record['validation']}, at fitting"),
        ]
    return tiles


def _footnotes(model: ModelSummary, found: Predictions) -> list[str]:
    notes = []
    if found.importance is None and not found.given and model.family != "image":
        notes.append(
            "This model holds no importances. To measure them, give the report some labelled "
            "rows: model.report(path, X, y), or fitsmith report --data FILE."
        )
    return notes


def model_card(model: ModelSummary) -> str:
    subtitle = f"Predicting {model.target or 'the target'}{_classes(model)}. {_winner(model)}"
    best = leaderboard(model.record, 5, ["model", "score", "weight", "seconds"])
    return card(model.estimator, subtitle, _tiles(model, _SUMMARY_DIGITS), _notices(model), best)


def unfitted_card(estimator: str, settings: dict[str, Any]) -> str:
    rows = [(name, shortened(repr(v), 200)) for name, v in settings.items() if v is not None]
    table = TableFigure("Settings", "", ["parameter", "value"], rows)
    return card(estimator, "Not fitted yet. Call fit(X, y).", [], [], table)


def _classes(model: ModelSummary) -> str:
    return "" if model.classes is None else f", {len(model.classes):,} classes"


def _winner(model: ModelSummary) -> str:
    heading, winner = model.winner
    return f"{heading}: {shortened(without_paths(winner), 400).rstrip('.')}."


def _notices(model: ModelSummary) -> list[str]:
    return [without_paths(notice) for notice in model.record["notices"]]


def _direction(metric: str, record: dict[str, Any]) -> str:
    """A custom metric does not travel with a file, and the default one stands in for it."""
    return direction(metric == record["metric"] and record["greater_is_better"])


def _tiles(model: ModelSummary, digits: int) -> list[Tile]:
    record, metric = model.record, model.record["metric"]
    tried = sum(row["origin"] != "baseline" for row in record["leaderboard"])
    scored = f"on {record['validation']}; {_direction(metric, record)}"
    scored += "; with the labels as fitted" * model.rule_changes_score
    searched = f"in {duration(record['seconds'])}; {without_paths(record['ending'])}"
    tiles = [
        Tile(f"Validation {model.name_of(metric)}", number(record["score"], digits), scored),
        Tile("Baseline", number(record["baseline"], digits), BASELINE),
        Tile("Models tried", f"{tried:,}", searched),
    ]
    if model.classes and model.positive is not None:
        note = f"for {shortened(model.classes[model.positive], 40)}; {model.rule_origin}"
        tiles.insert(2, Tile("Threshold", score(model.threshold), note))
    return tiles


def _importance(found: Predictions) -> list[Figure]:
    from fitsmith.report.explanations import describe_settled

    if not found.importance or not (columns := found.importance["columns"]):
        return []
    measure, first = found.importance["measure"], columns[: charts.MAX_BARS]
    caption = (
        f"How far {measure} rises from {score(found.importance['base'])} when a column is "
        f"shuffled among up to {counted(found.importance['rows'], 'row')}, with its standard "
        "error. Correlated columns can hide each other's importance."
    )
    caption += describe_settled(columns) + first_of(len(first), len(columns))
    if unmeasured := found.importance["unmeasured"]:
        caption += f" Not measured: {counted(unmeasured, 'column')}."
    values, errors = [(c["column"], c["rise"]) for c in first], [c["error"] for c in first]
    bars = charts.bars("Permutation importance", caption, f"rise in {measure}", values, errors)
    return [replace(bars, wide=len(first) > _BARS_BESIDE_A_CHART)]


def _inputs(model: ModelSummary) -> TableFigure:
    rows = model.inputs[:_MAX_COLUMNS]
    if model.family == "image":
        rows = [(name, kind, without_paths(detail)) for name, kind, detail in rows]
        return TableFigure("How the images were read", "", ["input", "read as", "detail"], rows)
    caption = "To change a column's type, pass column_types to the estimator."
    caption += first_of(len(rows), len(model.inputs))
    return TableFigure("How each column was read", caption, ["column", "read as", "detail"], rows)
