"""What `monotone` costs in test error, on tables where the constraints are plausible.

    python benchmarks/tables/monotone.py FOLDER

FOLDER is as for run.py, and must have the tables below. Both fits try the same number of models.
"""

import argparse
from pathlib import Path

import pandas as pd

import fitsmith as fs

MOST_ROWS, MODELS, FOLDS = 3000, 8, 3
CONSTRAINTS = {
    "computer_prices": {"ram": 1, "hd": 1, "speed": 1, "screen": 1, "trend": -1},
    "hmda": {"pirat": 1, "lvrat": 1, "chist": 1, "mhist": 1},
    "pima_diabetes": {"glucose": 1, "mass": 1, "pedigree": 1},
    "cps1988_wages": {"education": 1},
    "fuel_economy": {"displ": -1, "cylinders": -1},
    "physician_visits": {"chronic": 1, "hospital": 1, "emergency": 1},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    index = pd.read_csv(folder / "index.csv", index_col="name")
    for name, constraints in CONSTRAINTS.items():
        X, cut = pd.read_parquet(folder / f"{name}.parquet"), index.at[name, "train_rows"]
        y, used = X.pop("target"), min(cut, MOST_ROWS)
        is_regression = index.at[name, "task"] == "regression"
        estimator = fs.AutoRegressor if is_regression else fs.AutoClassifier
        for monotone in None, constraints:
            model = estimator(n_models=MODELS, monotone=monotone, cv=FOLDS, n_jobs=1, verbose=False)
            error = model.fit(X[:used], y[:used]).evaluate(X[cut:], y[cut:])[model.metric_]
            kind = "monotone" if monotone else "free"
            print(f"{name:<18} {kind:<9} {model.metric_} {error:.5g}", flush=True)


if __name__ == "__main__":
    main()
