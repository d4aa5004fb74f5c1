"""The pipeline in use: its steps, their settings and its code."""

import ast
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
    figures: list[Figure] = []
    if steps := _steps(chosen, rows):
        caption = f"{chosen['model']} reads and encodes the columns, then runs these in order."
        figures.append(Tree("Steps and settings", caption, steps, wide=True))
    if model.code:
        caption = "The pipeline in scikit-learn. model.export(path) writes the whole script."
        if model.costs is not None and model.positive is None:
            caption += " It predicts the most probable class, whatever the costs."
        figures.append(Code("Code", caption, _after_encoding(model.code), model.code, wide=True))
    return figures


def _after_encoding(script: str) -> str:
    """The statements that build the pipeline, from the one after the columns' transformer."""
    lines, shown = script.split("\n"), list[str]()
    for statement in ast.parse(script).body:
        text = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
        is_of_model = isinstance(statement, ast.Assign) and "ColumnTransformer(" not in text
        if text.startswith("pipeline = "):
            return "\n".join([*shown, text])
        shown = [*shown, text] if is_of_model else []
    return script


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
