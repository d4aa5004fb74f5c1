"""Measure what each part of `fit` is worth, by leaving it out.

    python benchmarks/tables/parts.py FOLDER --matrix SCORES --results parts.csv

Every fourth table of FOLDER is held out, and the experience is learned from the others. The later
stages of the search are reached only when time is ample, so they are judged on at most 1,500
training rows. A rerun carries on from the results file.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from experience import argument_parser, learn_from, read
from sklearn.model_selection import ShuffleSplit
from systems import Fitsmith, error_of

from fitsmith.data.features import RECIPES
from fitsmith.meta import Experience
from fitsmith.tabular.proposals import CandidateSampler
from fitsmith.tabular.tuners import LearnerTuner

# The most training rows, and the parts that are left out in each run.
RUNS = {
    10**9: ["", "bagging", "features", "portfolio"],
    1500: ["", "factorisation", "optimiser", "slower", "factorisation+optimiser+slower"],
}


@contextmanager
def without(parts: list[str], experience: Experience) -> Iterator[dict[str, Any]]:
    """Yields the estimator's parameters."""
    params: dict[str, Any] = {}
    with ExitStack() as stack:
        if "bagging" in parts:
            params["cv"] = ShuffleSplit(1, test_size=0.2, random_state=0)
        if "features" in parts:
            plain = dict.fromkeys(["means", "arithmetic", "crosses"], RECIPES["codes"])
            stack.enter_context(patch.dict(RECIPES, plain))
        if "portfolio" in parts:
            experience = replace(experience, portfolios={})
        if "factorisation" in parts:
            experience = replace(experience, factorisation=None)
        if "optimiser" in parts:
            stack.enter_context(patch.object(LearnerTuner, "ask", return_value=None))
        if "slower" in parts:
            stack.enter_context(patch.object(CandidateSampler, "_slow_down", return_value=None))
        yield params | {"experience": experience}


def run(folder: Path, table: Any, rows: int, params: dict[str, Any], budget: float) -> float:
    X, y = read(folder, table.name)
    train, test = slice(min(rows, table.train_rows)), slice(table.train_rows, None)
    system = Fitsmith()
    system.fit(
        X[train], y[train], {"task": table.task, "budget": budget, "cores": 2, "params": params}
    )
    predict = system.model.predict if table.task == "regression" else system.probabilities
    return error_of(table.task, y[test].to_numpy(), predict(X[test]))


def report(results: pd.DataFrame) -> None:
    for rows, group in results.groupby("rows"):
        errors = group.pivot(index="table", columns="without", values="error")
        change = 100 * (errors.drop(columns="").div(errors[""], axis=0) - 1)
        summary = {"median": change.median(), "mean": change.mean(), "worse on": (change > 0).sum()}
        print(f"\nRise in test error (%) without each part, on up to {rows:,} rows")
        print(pd.concat([change, pd.DataFrame(summary).T]).round(1).to_string())


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--budget", type=float, default=10)
    parser.add_argument("--without", nargs="+", help="only these runs")
    options = parser.parse_args()
    index = pd.read_csv(options.folder / "index.csv")
    held_out = np.arange(len(index)) % 4 == 1
    experience = learn_from(options.folder, index[~held_out], options.matrix)
    results = pd.DataFrame(columns=["rows", "without", "table", "error"])
    if options.results.exists():
        results = pd.read_csv(options.results, keep_default_na=False)
    for rows, variants in RUNS.items():
        for parts in variants:
            done = results.table[(results.rows == rows) & (results.without == parts)]
            if options.without and parts not in options.without:
                continue
            for table in index[held_out & ~index.name.isin(done)].itertuples():
                with without(parts.split("+"), experience) as params:
                    error = run(options.folder, table, rows, params, options.budget)
                results.loc[len(results)] = [rows, parts, table.name, error]
                results.to_csv(options.results, index=False)
    report(results)


if __name__ == "__main__":
    main()
