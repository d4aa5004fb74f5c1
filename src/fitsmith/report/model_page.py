"""A model's report, and an estimator's summary in a notebook."""

from typing import Any

from fitsmith.report import charts
from fitsmith.report.figures import Figure, Page, TableFigure, Tile, card
from fitsmith.report.findings import ModelSummary, Predictions
from fitsmith.report.search import leaderboard, search_figures
from fitsmith.report.text import direction, duration, first_of, number, shortened, without_paths
from fitsmith.runtime.printing import counted

_MAX_COLUMNS = 2000
_BASELINE = "the best constant prediction"


def model_page(model: ModelSummary, found: Predictions) -> Page:
    from fitsmith.report.classes import class_figures
    from fitsmith.report.residuals import residual_figures

    record = model.record
    if model.classes is None:
        quality = residual_figures(found, model.quantile)
    else:
        quality = class_figures(model, found)
    noun = "image" if model.family == "image" else "row"
    tiles, rows = (
        _tiles(model),
        counted(found.aggregates["rows"], "weighted " * found.aggregates["weighted"] + noun),
    )
    if found.given:
        metric, score = next(iter(found.scores.items()))
        tiles[0] = tiles[0]._replace(note=f"on {record['validation']}, at fitting")
        tiles[:2] = [
            Tile(
                f"{model.name_of(metric)} on your {rows}", number(score), _direction(metric, record)
            ),
            Tile("Baseline", number(found.baselines[metric]), _BASELINE),
            tiles[0],
        ]
        source = f"The plots below show predictions for the {rows} that you gave."
    else:
        kind = "validation" if model.family == "image" else "out-of-fold"
        source = f"The plots below show {kind} predictions for {rows}."
    quality.insert(3 if model.classes is None else 1, _scores(model, found))
    sections = {
        "Predictions": quality,
        "Search": search_figures(record),
        "Images" if model.family == "image" else "Columns": [*_importance(found), _inputs(model)],
    }
    footnotes = []
    if found.importance is None and not found.given and model.family != "image":
        footnotes.append(
            "This model holds no importances. To measure them, give the report some labelled "
            "rows: model.report(path, X, y), or fitsmith report --data FILE."
        )
    task = "Regression" if model.classes is None else f"Classifying {noun}s"
    title = task if model.target is None else f"Predicting {model.target}"
    subtitle = f"{model.estimator}{_classes(model)}. {_winner(model)} {source}"
    return Page(title, subtitle, tiles, _notices(model), sections, footnotes)


def model_card(model: ModelSummary) -> str:
    subtitle = f"Predicting {model.target or 'the target'}{_classes(model)}. {_winner(model)}"
    best = leaderboard(model.record, 5, ["model", "score", "weight", "seconds"])
    return card(model.estimator, subtitle, _tiles(model), _notices(model), best)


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


def _tiles(model: ModelSummary) -> list[Tile]:
    record, metric = model.record, model.record["metric"]
    tried = sum(row["origin"] != "baseline" for row in record["leaderboard"])
    scored = f"on {record['validation']}; {_direction(metric, record)}"
    searched = f"in {duration(record['seconds'])}; {without_paths(record['ending'])}"
    return [
        Tile(f"Validation {model.name_of(metric)}", number(record["score"]), scored),
        Tile("Baseline", number(record["baseline"]), _BASELINE),
        Tile("Models tried", f"{tried:,}", searched),
    ]


def _scores(model: ModelSummary, found: Predictions) -> TableFigure:
    caption = f"The baseline is {_BASELINE} for each metric."
    # The headline score is corrected for selection bias, so a second figure for it would confuse.
    names = [name for name in found.scores if found.given or name != model.record["metric"]]
    rows = [(model.name_of(name), found.scores[name], found.baselines[name]) for name in names]
    title = "Scores" if found.given else "Other scores"
    return TableFigure(title, caption, ["metric", "model", "baseline"], rows)


def _importance(found: Predictions) -> list[Figure]:
    if not found.importance or not (columns := found.importance["columns"]):
        return []
    measure, first = found.importance["measure"], columns[: charts.MAX_BARS]
    caption = (
        f"How far {measure} rises from {number(found.importance['base'], 3)} when a column is "
        f"shuffled among {counted(found.importance['rows'], 'row')}, with its standard error. "
        "Correlated columns can hide each other's importance."
    )
    caption += first_of(len(first), len(columns))
    if unmeasured := found.importance["unmeasured"]:
        caption += f" Not measured: {counted(unmeasured, 'column')}."
    values, errors = [(c["column"], c["rise"]) for c in first], [c["error"] for c in first]
    return [charts.bars("Permutation importance", caption, f"rise in {measure}", values, errors)]


def _inputs(model: ModelSummary) -> TableFigure:
    rows = model.inputs[:_MAX_COLUMNS]
    if model.family == "image":
        rows = [(name, kind, without_paths(detail)) for name, kind, detail in rows]
        return TableFigure("How the images were read", "", ["input", "read as", "detail"], rows)
    caption = "To change a column's type, pass column_types to the estimator."
    caption += first_of(len(rows), len(model.inputs))
    return TableFigure("How each column was read", caption, ["column", "read as", "detail"], rows)
