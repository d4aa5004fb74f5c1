"""One fitsmith model for several targets, against one AutoGluon predictor for each of them.

    PEERS/bin/python benchmarks/tables/several_targets.py FOLDER results.csv --system autogluon
    python benchmarks/tables/several_targets.py FOLDER results.csv

FOLDER holds NAME.parquet for each row of its index.csv, which has the columns name, task
(multilabel or regression) and train_rows. The targets' names start with `target_`. The error is
the mean over the targets of 1 - ROC AUC, or of the RMSE divided by the test rows' standard
deviation. fitsmith gets the sum of AutoGluon's limits, or the time that it took if that is less.
"""

import argparse
import tempfile
import time
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from systems import SYSTEMS, AutoGluon, Fitsmith

COLUMNS = ["system", "table", "budget", "fit_s", "error"]


def fit_autogluon(X: pd.DataFrame, Y: pd.DataFrame, job: dict[str, Any]) -> Any:
    systems = [AutoGluon() for _ in Y]
    for system, name in zip(systems, Y, strict=True):
        system.fit(X, Y[name], job | {"budget": job["budget"] / len(systems)})
    if job["task"] == "regression":
        return lambda X: np.column_stack([each.model.predict(X) for each in systems])
    return lambda X: np.column_stack([each.probabilities(X).iloc[:, 1] for each in systems])


def fit_fitsmith(X: pd.DataFrame, Y: pd.DataFrame, job: dict[str, Any]) -> Any:
    system = Fitsmith()
    system.fit(X, Y, job)
    return system.model.predict if job["task"] == "regression" else system.model.predict_proba


def error_of(task: str, truth: np.ndarray, predicted: np.ndarray) -> float:
    if task == "binary":
        return 1 - roc_auc_score(truth, predicted)
    return float(np.mean(np.sqrt(np.square(predicted - truth).mean(axis=0)) / truth.std(axis=0)))


def measure(table: Any, options: argparse.Namespace, results: pd.DataFrame) -> list[Any]:
    frame = pd.read_parquet(options.folder / f"{table.name}.parquet")
    Y = frame.filter(regex="^target_")
    X, split = frame.drop(columns=Y.columns), table.train_rows
    rival = results[(results.system == "autogluon") & (results.table == table.name)]
    budget = options.seconds * Y.shape[1]
    if options.system == "fitsmith":
        budget = options.share * min([budget, *rival.fit_s])
    task = "regression" if table.task == "regression" else "binary"
    job = {"task": task, "budget": budget, "cores": options.cores, "params": {}}
    fit = fit_fitsmith if options.system == "fitsmith" else fit_autogluon
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        started = time.perf_counter()
        predict = fit(X[:split], Y[:split], job)
        seconds = time.perf_counter() - started
        error = error_of(task, Y[split:].to_numpy(float), predict(X[split:]))
    return [options.system, table.name, round(budget, 1), round(seconds, 1), error]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path)
    add("results", type=Path, help="the CSV file that runs are appended to")
    add("--system", choices=["fitsmith", "autogluon"], default="fitsmith")
    add("--seconds", type=float, default=3, help="for each target (default: 3)")
    add("--share", type=float, default=1, help="of AutoGluon's time, for fitsmith (default: 1)")
    add("--tables", nargs="+", help="only these tables")
    add("--cores", type=int, default=2)
    options = parser.parse_args()
    for module in SYSTEMS[options.system].imports:
        import_module(module)
    exists = options.results.exists()
    results = pd.read_csv(options.results) if exists else pd.DataFrame(columns=COLUMNS)
    for table in pd.read_csv(options.folder / "index.csv").itertuples():
        if not options.tables or table.name in options.tables:
            rows = [*results.to_numpy().tolist(), measure(table, options, results)]
            results = pd.DataFrame(rows, columns=COLUMNS)
            results.to_csv(options.results, index=False)
    print(results.sort_values("table", kind="stable").to_string(index=False))


if __name__ == "__main__":
    main()
