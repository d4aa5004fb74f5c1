"""Compare `quantiles=` with AutoGluon's quantile mode, by the mean pinball loss on test rows.

    PEERS/bin/python benchmarks/tables/quantiles.py FOLDER --system autogluon --budget 60
    python benchmarks/tables/quantiles.py FOLDER --budget 10

FOLDER is as for run.py, and its regression tables are used. Each run is added to the results file,
and all the runs in it are then printed side by side. AutoGluon has its preset `best`, with
stacking off and folds in sequence, as in the other comparisons.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

LEVELS = [0.1, 0.5, 0.9]
Predict = Callable[[pd.DataFrame], np.ndarray]


def fit_fitsmith(rows: pd.DataFrame, budget: float, cores: int, folder: str) -> Predict:
    import fitsmith as fs

    model = fs.AutoRegressor(budget, quantiles=LEVELS, n_jobs=cores, verbose=False)
    return model.fit(rows.drop(columns="target"), rows.target).predict_quantiles


def fit_autogluon(rows: pd.DataFrame, budget: float, cores: int, folder: str) -> Predict:
    from autogluon.tabular import TabularPredictor

    model = TabularPredictor("target", "quantile", quantile_levels=LEVELS, path=folder, verbosity=0)
    model.fit(
        rows,
        time_limit=budget,
        num_cpus=cores,
        presets="best",
        dynamic_stacking=False,
        num_stack_levels=0,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    return lambda X: model.predict(X).to_numpy()


SYSTEMS = {
    "fitsmith": (fit_fitsmith, ["fitsmith.tabular.ready"]),
    "autogluon": (fit_autogluon, ["autogluon.tabular", "lightgbm", "catboost", "torch"]),
}
"""How each is fitted, and the imports that are not timed."""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--system", choices=SYSTEMS, default="fitsmith")
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--budget", type=float, default=10, help="seconds (default: 10)")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--results", type=Path, default=Path("quantiles.csv"))
    options = parser.parse_args()
    index = pd.read_csv(options.folder / "index.csv", index_col="name")
    fit, imports = SYSTEMS[options.system]
    for module in imports:
        import_module(module)
    for name in options.tables or index.index[index.task == "regression"]:
        rows, count = pd.read_parquet(options.folder / f"{name}.parquet"), index.train_rows[name]
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            predict = fit(rows[:count], options.budget, options.cores, folder)
            seconds = time.perf_counter() - started
            errors = rows[["target"]][count:].to_numpy() - predict(
                rows[count:].drop(columns="target")
            )
        result = {
            "table": name,
            "run": f"{options.system}@{options.budget:g}",
            "pinball": np.mean(errors * (LEVELS - 1.0 * (errors < 0))),
            "seconds": seconds,
        } | {f"below_{q}": share for q, share in zip(LEVELS, (errors < 0).mean(0), strict=True)}
        is_new = not options.results.exists()
        pd.DataFrame([result]).to_csv(options.results, mode="a", header=is_new, index=False)
    results = pd.read_csv(options.results).groupby(["table", "run"]).last()
    print(results.to_string(float_format="{:.5g}".format))


if __name__ == "__main__":
    main()
