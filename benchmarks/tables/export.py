"""Check that exported ONNX graphs match their models on each table's test rows.

    python benchmarks/tables/export.py FOLDER --models CACHE

FOLDER is as for run.py. Each table is fitted with its own three learners, so that all are covered.
The exit status is 1 if a table's graph matches on fewer than 99.9% of the rows.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fitsmith as fs
from fitsmith.data.words import BOOLEANS
from fitsmith.estimators.exporting import differing_rows
from fitsmith.graph import Session
from fitsmith.learners import SEARCHED

LEAST_SHARE = 0.999


def onnx_inputs(X: pd.DataFrame, kinds: dict[str, str]) -> dict[str, np.ndarray]:
    """As a user without fitsmith would convert the columns."""

    def convert(column: pd.Series, kind: str) -> pd.Series:
        if kind in ("category", "text"):
            return column.astype(str).astype(object).where(column.notna(), "")
        if kind == "date":
            return (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        if kind == "boolean" and not pd.api.types.is_numeric_dtype(column):
            column = column.astype(str).str.lower().map(BOOLEANS)
        return column.astype(float)

    return {name: convert(X[name], kind).to_numpy() for name, kind in kinds.items()}


def check(number: int, table: pd.Series, options: argparse.Namespace) -> dict[str, object]:
    X = pd.read_parquet(options.folder / f"{table['name']}.parquet")
    y, test = X.pop("target"), X[table["train_rows"] :]
    path = options.models / f"{table['name']}.fitsmith"
    is_regression, rows = table["task"] == "regression", min(options.rows, table["train_rows"])
    if not path.exists():
        learners = [list(SEARCHED)[(number + 3 * step) % len(SEARCHED)] for step in range(3)]
        kind = fs.AutoRegressor if is_regression else fs.AutoClassifier
        model = kind(n_models=options.n_models, learners=learners, cv=2, n_jobs=1, verbose=False)
        model.fit(X[:rows], y[:rows]).save(path)
    model, started = fs.load(path), time.process_time()
    model.export_onnx(path.with_suffix(".onnx"))
    export_s, content = time.process_time() - started, path.with_suffix(".onnx").read_bytes()
    session, inputs = Session(content), onnx_inputs(test, model.model_.graph_inputs())
    started = time.process_time()
    found = session.run(inputs)["prediction" if is_regression else "probabilities"]
    onnx_s = time.process_time() - started
    expected = model.predict(test) if is_regression else model.predict_proba(test)
    return {
        "table": table["name"],
        "rows": len(test),
        "differ": int(differing_rows(found, expected).sum()),
        "largest": f"{abs(found - expected).max():.1e}",
        "onnx_mb": round(len(content) / 1e6, 1),
        "export_cpu_s": round(export_s, 1),
        "cpu_us_per_row": round(1e6 * onnx_s / len(test)),
        "members": model.model_.describe_winner()[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", type=Path, required=True, help="where fitted models are kept")
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--n-models", type=int, default=4)
    parser.add_argument("--rows", type=int, default=3000, help="the most to train on")
    options = parser.parse_args()
    options.models.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    matches = []
    for number, table in pd.read_csv(options.folder / "index.csv").iterrows():
        if not options.tables or table["name"] in options.tables:
            result = check(number, table, options)
            print(*(f"{key}={value}" for key, value in result.items()), flush=True)
            matches.append(1 - result["differ"] / result["rows"] >= LEAST_SHARE)
    sys.exit(not all(matches))


if __name__ == "__main__":
    main()
