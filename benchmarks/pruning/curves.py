"""Records real learning curves on a grid of configs, and replays them for any config in between.

Usage: python benchmarks/pruning/curves.py TABLES CURVES [PROBLEM...]
"""

import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import RegularGridInterpolator

from fitsmith import Float

ROWS, ROUNDS, EPOCHS = 1000, 100, 30
# Each parameter's bounds, on a log scale, and its number of grid points.
GRIDS = {
    "boosting": {
        "learning_rate": (0.005, 1, 7),
        "num_leaves": (2, 64, 4),
        "min_data_in_leaf": (2, 128, 4),
        "feature_fraction": (0.15, 1, 3),
    },
    "network": {
        "learning_rate_init": (1e-4, 0.3, 6),
        "width": (8, 96, 3),
        "alpha": (1e-4, 3, 4),
        "batch_size": (50, 400, 3),
    },
}
TUNING = ["boosting-hmda", "network-segment", "boosting-cpu_act", "network-cardiotocography"]
HELD_OUT = ["boosting-pol", "network-pendigits", "boosting-mammography", "network-skillcraft"]


def boosting(config: dict[str, Any], X: Any, y: Any, X_valid: Any, y_valid: Any) -> list[float]:
    import lightgbm as lgb

    fixed = {"objective": "binary" if len(set(y)) == 2 else "l2", "max_bin": 31, "seed": 0}
    fixed |= {"num_threads": 1, "verbose": -1, "force_col_wise": True}
    whole = {name: round(config[name]) for name in ("num_leaves", "min_data_in_leaf")}
    train, log = lgb.Dataset(X, y), dict[str, Any]()
    valid = [lgb.Dataset(X_valid, y_valid, reference=train)]
    lgb.train(fixed | config | whole, train, ROUNDS, valid, callbacks=[lgb.record_evaluation(log)])
    return next(iter(log["valid_0"].values()))


def network(config: dict[str, Any], X: Any, y: Any, X_valid: Any, y_valid: Any) -> list[float]:
    from sklearn.neural_network import MLPClassifier

    whole = {"batch_size": round(config["batch_size"])}
    model = MLPClassifier([round(config.pop("width"))], random_state=0, **config | whole)
    curve, rows = [], np.arange(len(y_valid))
    for _ in range(EPOCHS):
        model.partial_fit(X, y, classes=np.arange(max(*y, *y_valid) + 1) if not curve else None)
        curve.append(-np.log(model.predict_proba(X_valid)[rows, y_valid].clip(1e-7)).mean())
    return curve


def axes(problem: str) -> dict[str, np.ndarray]:
    return {name: np.geomspace(*grid) for name, grid in GRIDS[problem.split("-")[0]].items()}


def record(problem: str, tables: Path) -> np.ndarray:
    kind, name = problem.split("-")
    table = pd.read_parquet(tables / f"{name}.parquet").sample(2 * ROWS, random_state=0)
    target = table.pop("target")
    is_class = kind == "network" or target.nunique() == 2
    y = pd.factorize(target, sort=True)[0] if is_class else target.to_numpy(float)
    X = pd.get_dummies(table).astype(float)
    X = ((X - X.mean()) / X.std()).fillna(0).to_numpy(np.float32)
    train, grid = {"boosting": boosting, "network": network}[kind], axes(problem)
    curves = [
        train(dict(zip(grid, values, strict=True)), X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:])
        for values in itertools.product(*grid.values())
    ]
    return np.reshape(curves, [*map(len, grid.values()), -1])


def replay(problem: str, folder: Path) -> tuple[dict[str, Float], Callable[..., np.ndarray]]:
    """The space, and a function from a config to its validation loss after each step."""
    grid, curves = axes(problem), np.load(folder / f"{problem}.npy")
    between = RegularGridInterpolator(
        list(map(np.log, grid.values())), np.log(curves), bounds_error=False, fill_value=None
    )
    space = {name: Float(values[0], values[-1], log=True) for name, values in grid.items()}
    return space, lambda config: np.exp(between(np.log([config[name] for name in grid]))[0])


if __name__ == "__main__":
    tables, folder = map(Path, sys.argv[1:3])
    for problem in sys.argv[3:] or TUNING + HELD_OUT:
        np.save(folder / f"{problem}.npy", record(problem, tables))
