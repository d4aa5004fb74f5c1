"""What a study, its storage, its workers, SearchCV and `fitsmith tune` cost beyond the objective.

Usage: python benchmarks/studies.py
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import fitsmith as fs
from fitsmith.optimizers import make_optimizer

SPACE = {f"x{i}": fs.Float(0, 1) for i in range(10)}


def seconds(work: Callable[..., Any], *args: Any, **options: Any) -> float:
    start = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - start


def optimiser_alone(n_trials: int) -> None:
    optimizer = make_optimizer("random", SPACE, 0)
    for _ in range(n_trials):
        optimizer.tell(optimizer.ask(), 0.0)


def time_fmin(folder: Path) -> None:
    fmin = partial(fs.fmin, lambda config: config["x0"], SPACE, "random", verbose=False)
    fmin(n_trials=10)
    for n in 1000, 10_000:
        whole, alone = seconds(fmin, n_trials=n) / n, seconds(optimiser_alone, n) / n
        print(f"fmin, {n} trials: {whole * 1e6:.0f} µs a trial, {alone * 1e6:.0f} in the optimiser")
    stored = seconds(fmin, n_trials=100, storage=folder / "study.db")
    print(f"with storage: {stored * 10:.1f} ms a trial")
    start, whole = seconds(fmin, n_trials=2, n_jobs=2), seconds(fmin, n_trials=2002, n_jobs=2)
    print(f"with 2 workers: {start:.2f} s to start, {(whole - start) / 2:.2f} ms a trial")


def time_search_cv() -> None:
    X, y = load_digits(return_X_y=True)
    grid = {"C": [0.1, 1, 10, 100], "gamma": [1e-5, 1e-4, 1e-3, 1e-2, 1e-1]}
    for n_jobs, run in (1, "1 job"), (2, "2 jobs"), (2, "2 jobs again"):
        for kind in fs.SearchCV, GridSearchCV:
            search = kind(SVC(), grid, cv=5, n_jobs=n_jobs)
            print(f"{kind.__name__}, {run}: {seconds(search.fit, X[:600], y[:600]):.2f} s")


def time_tune(folder: Path) -> None:
    (folder / "space.json").write_text(json.dumps({"x": {"_type": "uniform", "_value": [0, 1]}}))
    program = Path(sys.executable).with_name("fitsmith")

    def tune(trials: int) -> None:
        options = ["--optimizer", "random", "--quiet", "--trials", str(trials)]
        command = [program, "tune", folder / "space.json", *options, "--", "echo", "{x}"]
        subprocess.run(command, check=True, capture_output=True)

    start, whole = seconds(tune, 1), seconds(tune, 501)
    print(f"fitsmith tune, with echo: {start:.2f} s to start, {(whole - start) * 2:.1f} ms a trial")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_fmin(Path(scratch))
        time_search_cv()
        time_tune(Path(scratch))
