"""Time `explain`, and compare its error with that of shap's `KernelExplainer`.

    python benchmarks/tables/explanations.py FOLDER --tables credit_g house_16h

FOLDER is as for run.py. Both explain the same ensemble against the same background, and shap is
handed the columns already read, so that it pays for no parsing. The error is the root mean square
distance from Shapley values that take 40 times the work, as a share of their own size.
shap's time at our error is read off a line through its runs, so use tables of 12 columns or more:
with fewer, its largest run is exact.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shap

import fitsmith as fs
from fitsmith.data import Table
from fitsmith.evaluation.mixing import BLOCKS, Mixer

REFERENCE_PERMUTATIONS = 40
SUBSETS = 128, 512, 2048


def timed(work: Callable[..., Any], *args: Any, **options: Any) -> tuple[np.ndarray, float]:
    """In seconds of one core."""
    started = time.process_time()
    return np.asarray(work(*args, **options)), time.process_time() - started


def kernel_explainer(model: Any, rows: pd.DataFrame) -> tuple[Any, np.ndarray]:
    """Its cells are numbers of rows, in a table of the background and then `rows`."""
    background, read = model.model_.background, model.schema_.read(rows)
    both = {b: np.concatenate([getattr(background, b), getattr(read, b)]) for b in BLOCKS}
    schema, names = model.schema_, Mixer.of(model.schema_).names
    sources = schema.number_sources, schema.category_sources, schema.text_sources
    owners = {b: [names.index(n) for n in own] for b, own in zip(BLOCKS, sources, strict=True)}

    def predict(cells: np.ndarray) -> np.ndarray:
        blocks = {b: np.take_along_axis(both[b], cells[:, owners[b]].astype(int), 0) for b in both}
        table: Table = replace(read, **blocks)
        return model.model_.predict(table, 1).reshape(len(cells), -1)[:, -1]

    cells = np.arange(len(background) + len(rows))[:, None] * np.ones(len(names))
    return shap.KernelExplainer(predict, cells[: len(background)]), cells[len(background) :]


def compare(model: Any, test: pd.DataFrame, n_rows: int) -> dict[str, float]:
    names, rows = model.schema_.used_names, test[:n_rows]
    label = model.classes_[-1] if hasattr(model, "classes_") else None
    reference = model.explain(rows, label=label, permutations=REFERENCE_PERMUTATIONS)[names]

    def error(values: np.ndarray) -> float:
        return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))

    ours, seconds = timed(lambda: model.explain(rows, label=label)[names])
    explainer, cells = kernel_explainer(model, rows)
    options = {"l1_reg": 0, "silent": True}
    runs = [timed(explainer.shap_values, cells, nsamples=count, **options) for count in SUBSETS]
    errors, times = np.log([(error(values), spent) for values, spent in runs]).T
    as_good = np.exp(np.polyval(np.polyfit(errors, times, 1), np.log(error(ours))))
    return {
        "columns": len(names),
        "rows a second": n_rows / seconds,
        "error": error(ours),
        **{f"shap's at {n}": e for n, e in zip(SUBSETS, np.exp(errors), strict=True)},
        "times as fast at the same error": as_good / seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", required=True)
    parser.add_argument("--models", type=int, default=6, help="candidates to try (default: 6)")
    parser.add_argument("--rows", type=int, default=5, help="rows to explain (default: 5)")
    options = parser.parse_args()
    index, results = pd.read_csv(options.folder / "index.csv", index_col="name"), {}
    for name in options.tables:
        X, count = pd.read_parquet(options.folder / f"{name}.parquet"), index.train_rows[name]
        y = X.pop("target")
        kind = fs.AutoRegressor if index.task[name] == "regression" else fs.AutoClassifier
        model = kind(n_models=options.models, n_jobs=1, verbose=False).fit(X[:count], y[:count])
        results[name] = compare(model, X[count:], options.rows)
    print(pd.DataFrame(results).round(3).to_string())


if __name__ == "__main__":
    main()
