"""Compare `predict_interval` with conformalised LightGBM quantiles (Romano et al., 2019).

    python benchmarks/tables/intervals.py FOLDER --budget 10

FOLDER is as for run.py, and its regression tables are used. The rival is LightGBM with default
settings at the two quantiles, trained on three quarters of the rows and calibrated on the rest.
The interval score (Gneiting and Raftery, 2007) is the width, plus 2 / (1 - coverage) times any
miss.
"""

import argparse
import math
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import fitsmith as fs

CALIBRATION_SHARE = 0.25


def conformalised_quantiles(X: pd.DataFrame, y: np.ndarray, coverage: float) -> np.ndarray:
    """For the rows of X beyond those of y."""
    X = pd.DataFrame({str(at): for_lightgbm(column) for at, (_, column) in enumerate(X.items())})
    rows = np.random.default_rng(0).permutation(len(y))
    held, train = np.split(rows, [int(CALIBRATION_SHARE * len(y))])
    models = [
        lightgbm.LGBMRegressor(objective="quantile", alpha=level, n_jobs=1, verbose=-1)
        for level in ((1 - coverage) / 2, (1 + coverage) / 2)
    ]
    ends = np.column_stack([model.fit(X.iloc[train], y[train]).predict(X) for model in models])
    misses = np.sort(np.maximum(ends[held, 0] - y[held], y[held] - ends[held, 1]))
    margin = misses[min(math.ceil(coverage * (len(held) + 1)), len(held)) - 1]
    return ends[len(y) :] + np.array([-margin, margin])


def for_lightgbm(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "M":
        return (column - column.min()).dt.total_seconds()
    return column if column.dtype.kind in "biuf" else column.astype("category")


def measured(y: np.ndarray, ends: np.ndarray, coverage: float) -> tuple[float, float]:
    """The share of the rows that are covered, and the interval score."""
    misses = np.maximum(ends[:, 0] - y, 0) + np.maximum(y - ends[:, 1], 0)
    scores = ends[:, 1] - ends[:, 0] + 2 / (1 - coverage) * misses
    return float(np.mean(misses == 0)), float(scores.mean())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--budget", type=float, default=10, help="seconds (default: 10)")
    parser.add_argument("--models", type=int, help="candidates to try, in place of a budget")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--coverage", type=float, default=0.9)
    options = parser.parse_args()
    index, ratios = pd.read_csv(options.folder / "index.csv", index_col="name"), []
    for name in options.tables or index.index[index.task == "regression"]:
        X, count = pd.read_parquet(options.folder / f"{name}.parquet"), index.train_rows[name]
        y, coverage = X.pop("target").to_numpy(float), options.coverage
        model = fs.AutoRegressor(
            options.budget, n_models=options.models, n_jobs=options.cores, verbose=False
        )
        ours = model.fit(X[:count], y[:count]).predict_interval(X[count:], coverage)
        theirs = conformalised_quantiles(X, y[:count], coverage)
        (covered, score), (rival_covered, rival_score) = (
            measured(y[count:], ends, coverage) for ends in (ours, theirs)
        )
        ratios.append(score / rival_score)
        print(
            f"{name:<20} {len(y) - count:>6} rows  covers {covered:.3f} (rival {rival_covered:.3f})"
            f"  score {score:.4g} (rival {rival_score:.4g})  ratio {ratios[-1]:.3f}",
            flush=True,
        )
    print(f"Median ratio of the interval scores: {np.median(ratios):.3f}")


if __name__ == "__main__":
    main()
