"""Compare runs in results files. A run is a system at a budget, written `fitsmith@10`."""

import csv
import math
import statistics
from collections.abc import Iterable
from pathlib import Path

Run = dict[str, dict[str, str]]
"""A results row for each table."""


def load_runs(files: Iterable[Path]) -> dict[str, Run]:
    """Where a table was run again under one name, the last row counts."""
    runs: dict[str, Run] = {}
    for path in files:
        with path.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                runs.setdefault(run_name(row["system"], row["budget"]), {})[row["table"]] = row
    return runs


def run_name(system: str, budget: str | float) -> str:
    return f"{system}@{float(budget):g}"


def report(name: str, run: Run, rivals: dict[str, Run]) -> str:
    ratios = {
        other: {table: _ratio(row, rival[table]) for table, row in run.items() if table in rival}
        for other, rival in rivals.items()
        if run.keys() & rival.keys()
    }
    gaps = {
        table: float(row["validation_error"]) / _error(row) - 1
        for table, row in run.items()
        if row.get("validation_error") and 0 < _error(row) < math.inf
    }
    tables = [["table", "error", "fit_s", "validation gap", *ratios]] + [
        [
            table,
            f"{_error(row):.5g}" if _error(row) < math.inf else "failed",
            row["fit_s"],
            f"{gaps[table]:+.1%}" if table in gaps else "",
            *(f"{column[table]:.3f}" if table in column else "" for column in ratios.values()),
        ]
        for table, row in run.items()
    ]
    totals = [["against", "wins", "median ratio", "worst ratio", "on"]] + [
        [
            other,
            f"{sum(ratio < 1 for ratio in column.values())} of {len(column)}",
            f"{statistics.median(column.values()):.3f}",
            f"{max(column.values()):.3f}",
            max(column, key=column.__getitem__),
        ]
        for other, column in ratios.items()
    ]
    lines = [f"{name}: test error, and its ratio to each other run's (below 1 is a win)", ""]
    lines += [*_aligned(tables), ""]
    if ratios:
        lines += [*_aligned(totals), ""]
    if gaps:
        lowest = min(gaps, key=gaps.__getitem__)
        lines.append(
            f"Validation gap (below 0 flatters): median {statistics.median(gaps.values()):+.1%}, "
            f"lowest {gaps[lowest]:+.1%} on {lowest}"
        )
    overruns = [f"{table} ({row['fit_s']} s)" for table, row in run.items() if _overran(row)]
    failures = [f"{table} ({row['note']})" for table, row in run.items() if not row["error"]]
    lines.append(f"Time overruns (over 5% + 0.5 s): {', '.join(overruns) or 'none'}")
    lines.append(f"Failures: {', '.join(failures) or 'none'}")
    return "\n".join(lines)


def _error(row: dict[str, str]) -> float:
    error = float(row["error"] or "nan")
    return math.inf if math.isnan(error) else error


def _ratio(row: dict[str, str], rival: dict[str, str]) -> float:
    """A failed run loses, even to another failure."""
    error, other = _error(row), _error(rival)
    if error == math.inf:
        return math.inf
    return error / other if other else math.inf if error else 1.0


def _overran(row: dict[str, str]) -> bool:
    budget = float(row["budget"])
    return budget > 0 and float(row["fit_s"] or 0) > 1.05 * budget + 0.5


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
