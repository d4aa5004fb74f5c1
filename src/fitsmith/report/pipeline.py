"""The pipeline in use: its steps, their settings and its code."""

from typing import Any

from fitsmith.report.figures import Code, Figure, Tree, TreeItem
from fitsmith.report.findings import ModelSummary
from fitsmith.report.glossary import MODELS
from fitsmith.report.text import settings_text

Row = dict[str, Any]


def pipeline_figures(model: ModelSummary) -> list[Figure]:
    if model.family != "pipeline":
        return []
    rows = {row["model"]: row for row in model.record["leaderboard"]}
    chosen = next(row for row in rows.values() if row["weight"])
    caption = "A script that fits it with scikit-learn alone. model.export(path) writes the same."
    figures: list[Figure] = [Code("Code", caption, model.code, wide=True)] if model.code else []
    if steps := _steps(chosen, rows):
        caption = f"{chosen['model']} reads and encodes the columns, then runs these in order."
        figures.insert(0, Tree("Steps and settings", caption, steps, wide=True))
    return figures


def _steps(row: Row, rows: dict[str, Row]) -> list[TreeItem]:
    items = []
    for name, settings in row.get("params", {}).items():
        if name == "vote":
            below = [
                TreeItem(member, f"weight {weight}", _steps(rows[member], rows))
                for member, weight in settings.items()
            ]
        else:
            below = [TreeItem("", settings_text(settings))] if settings else []
        items.append(TreeItem(name, MODELS.get(name.rstrip("_0123456789"), ""), below))
    return items


def differing_settings(board: list[Row]) -> list[Row]:
    """The rows with flat `params`. Those with the same steps keep only the settings that differ."""
    flat = [
        {
            key if len(row["params"]) == 1 else f"{step}.{key}": value
            for step, settings in row.get("params", {}).items()
            for key, value in settings.items()
        }
        for row in board
    ]
    groups: dict[str, list[Row]] = {}
    for row, settings in zip(board, flat, strict=True):
        groups.setdefault(row["pipeline"], []).append(settings)

    def differing(row: Row, own: Row) -> Row:
        alike = groups[row["pipeline"]]
        if len(alike) == 1 or row["learner"] == "vote":
            return own
        return {key: v for key, v in own.items() if any(other.get(key) != v for other in alike)}

    return [row | {"params": differing(row, own)} for row, own in zip(board, flat, strict=True)]
