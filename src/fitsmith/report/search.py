"""How a model's search went, from its leaderboard."""

import math
from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np

from fitsmith.report import charts
from fitsmith.report.charts import BLUE, ORANGE, PALE_BLUE, axis, chart, dots, hover
from fitsmith.report.figures import Chart, Figure, TableFigure, Tree, TreeItem
from fitsmith.report.glossary import glossary
from fitsmith.report.pipeline import differing_settings
from fitsmith.report.scales import Scale
from fitsmith.report.text import (
    direction,
    first_of,
    score,
    settings_text,
    shortened,
    time_unit,
    without_paths,
)
from fitsmith.runtime.printing import counted

Row = dict[str, Any]

_MAX_ROWS = 500
_LEADING = "model", "score", "weight", "status", "seconds"
_TRAILING = "params", "error"
_OF_PIPELINES = "model", "score", "weight", "status", "pipeline", "params", "reason"
_DEEPEST = 40  # levels of a tree, past which its indents leave no room


def search_figures(record: dict[str, Any]) -> list[Figure]:
    board = record["leaderboard"]
    scored = [row for row in board if row["origin"] != "baseline" and _known(row["score"])]
    figures: list[Figure] = []
    if timed := [row for row in scored if _known(row["ended"])]:
        figures.append(_over_time(record, timed))
    if sum(row["weight"] > 0 for row in board) > 1:
        figures.append(_weights(board))
    if sized := [row for row in scored if _known(row.get("size"))]:
        figures.append(_pareto(record, sized))
    if any(_has_parent(row) for row in board):
        figures.append(_lineage(record))
    if is_pipeline := "pipeline" in board[0]:
        record = record | {"leaderboard": differing_settings(board)}
    table = leaderboard(record, _MAX_ROWS)
    if is_pipeline and "params" in table.columns:
        table.caption += " Among rows with the same pipeline, params has the settings that differ."
    return [*figures, table, glossary(table)]


def leaderboard(record: dict[str, Any], most: int, columns: list[str] | None = None) -> TableFigure:
    """The best rows, and any other that is part of the model. By default, every column."""
    sign, board = -1 if record["greater_is_better"] else 1, record["leaderboard"]
    ranked = sorted(
        board, key=lambda row: sign * row["score"] if _known(row["score"]) else math.inf
    )
    if columns:
        rows = ranked[:most]
    else:
        rows = [r for i, r in enumerate(ranked) if i < most or r["weight"] or r.get("on_front")]
        others = (name for row in rows for name in row if name != record["metric"])
        columns = sorted(dict.fromkeys([*_LEADING, *others]), key=_TRAILING.__contains__)
        if "pipeline" in columns:
            columns = [
                name for name in dict.fromkeys([*_OF_PIPELINES, *columns]) if name != "learner"
            ]
    cells = {name: [_cell(name, row.get(name)) for row in rows] for name in columns}
    cells = {name: values for name, values in cells.items() if any(v is not None for v in values)}
    names = [record["metric"] if name == "score" else name for name in cells]
    caption = "The best is first. Click a heading to sort by its column."
    if len(rows) < len(board):
        caption += f" These are {len(rows):,} of the {len(board):,} rows of model.leaderboard()."
    listed = list(zip(*cells.values(), strict=True))
    return TableFigure("Leaderboard", caption, names, listed, ["weight"], wide=True)


def _cell(column: str, value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else None
    if isinstance(value, Real):
        if not _known(value) or (column == "weight" and not value):
            return None
        return round(float(value), 2) if column in ("seconds", "ended") else value
    if isinstance(value, dict):
        value = settings_text(value)
    return None if value in (None, "") else shortened(without_paths(str(value)), 1000)


def _over_time(record: dict[str, Any], rows: list[Row]) -> Chart:
    unit, length = time_unit(record["seconds"])
    x, scores = _column(rows, "ended") / length, _column(rows, "score")
    end, higher = max(record["seconds"] / length, x.max()), record["greater_is_better"]
    used = _column(rows, "weight") > 0
    traces = [
        _candidates(record, rows, x, ~used, PALE_BLUE, "candidates"),
        charts.best_so_far(x, scores, higher, end),
        _candidates(record, rows, x, used, BLUE, "in the final model", size=9, opacity=1),
    ]
    scale = Scale.of_results(scores, higher)
    if _known(final := record["score"]):
        note = hover("The final model", f"{record['metric']} {score(final)}")
        traces.append(dots([end], [final], ORANGE, "final", [note], symbol="star", size=13))
        scale = Scale(min(scale.low, final), max(scale.high, final), scale.log and final > 0)
    caption = (
        f"Each candidate's validation score when it finished. "
        f"{direction(higher).capitalize()}.{charts.off_scale(scale, scores)}"
    )
    if len(rows) > 1 and (final < scores.max() if higher else final > scores.min()):
        caption += " The best of many scores is optimistic, and the final score corrects for that."
    x_axis, y_axis = axis(unit, rangemode="tozero"), axis(record["metric"], scale)
    return chart(
        "Score over time" if higher else "Error over time", caption, traces, x_axis, y_axis
    )


def _weights(board: list[Row]) -> Chart:
    used = sorted((row for row in board if row["weight"] > 0), key=lambda row: -row["weight"])
    values = [(_cell("model", row["model"]), row["weight"]) for row in used[: charts.MAX_BARS]]
    caption = f"The final model blends {counted(len(used), 'candidate')}."
    caption += first_of(len(values), len(used))
    return charts.bars("Ensemble weights", caption, "weight", values, shares=True)


def _pareto(record: dict[str, Any], rows: list[Row]) -> Chart:
    rows = sorted(rows, key=lambda row: row["size"])
    sizes, scores = _column(rows, "size"), _column(rows, "score")
    front = np.array([bool(row.get("on_front")) for row in rows])
    used = _column(rows, "weight") > 0
    traces = [
        _candidates(record, rows, sizes, ~front, PALE_BLUE, "candidates"),
        _candidates(record, rows, sizes, front, BLUE, "Pareto front", size=9, opacity=1)
        | {"mode": "lines+markers", "line": {"color": BLUE, "shape": "hv"}},
        _candidates(record, rows, sizes, used, ORANGE, "chosen", symbol="star", size=13, opacity=1),
    ]
    scale = Scale.of_results(scores, record["greater_is_better"])
    ends = [scale.low, scale.high, *scores[front]]
    scale = Scale(min(ends), max(ends), scale.log)
    caption = "Size counts a pipeline's operators. On the front, none as small scores better."
    caption += charts.off_scale(scale, scores)
    x_axis = axis("size") | ({"dtick": 1} if np.ptp(sizes) < 12 else {})
    return chart("Score against size", caption, traces, x_axis, axis(record["metric"], scale))


def _lineage(record: dict[str, Any]) -> Tree:
    board = record["leaderboard"]
    names, children = {row["model"] for row in board}, defaultdict(list)
    for row in board:
        if row["origin"] != "baseline":
            children[row["parent"] if row.get("parent") in names else None].append(row)

    def nodes(parent: str | None, depth: int) -> list[TreeItem]:
        found = []
        for row in children[parent]:
            result = f"{record['metric']} {score(row['score'])}"
            parts = (
                _cell("change", row.get("change")),
                result if _known(row["score"]) else row["status"],
            )
            node = TreeItem(_cell("model", row["model"]), " → ".join(filter(None, parts)))
            node.marked, below = row["weight"] > 0, nodes(row["model"], depth + 1)
            if depth < _DEEPEST:
                node.children, below = below, []
            found += [node, *below]
        return found

    caption = "Each network under the one that it was made from. Those in the final model are blue."
    return Tree("Lineage", caption, nodes(None, 0))


def _candidates(
    record: dict[str, Any],
    rows: list[Row],
    x: np.ndarray,
    mask: np.ndarray,
    colour: str,
    name: str,
    **marker: Any,
) -> charts.Trace:
    some = [row for row, wanted in zip(rows, mask, strict=True) if wanted]
    notes = [
        hover(
            *filter(None, (_cell(key, row.get(key)) for key in ("model", "pipeline", "change"))),
            f"{record['metric']} {score(row['score'])}",
        )
        for row in some
    ]
    return dots(x[mask], _column(some, "score"), colour, name if some else "", notes, **marker)


def _column(rows: list[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], dtype=float)


def _known(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _has_parent(row: Row) -> bool:
    return isinstance(row.get("parent"), str) and "change" in row
