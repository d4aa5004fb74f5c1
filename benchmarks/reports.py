"""Times the report from Python and from the command line: python benchmarks/reports.py"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.datasets import make_classification

import fitsmith as fs


def seconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def measure(name, subject, file, rows=(), options=()):
    page = file.with_suffix(".html")
    # The first call in a process also pays for imports, as the command does.
    in_python = min(seconds(subject.report, page, *rows) for _ in range(2))
    command = [sys.executable, "-m", "fitsmith", "report", file, "-q", "-o", page, *options]
    on_command_line = seconds(subprocess.run, command, check=True)
    size = page.stat().st_size / 1e6
    print(f"| {name} | {in_python:.2f} s | {on_command_line:.1f} s | {size:.1f} MB |", flush=True)


def studies(folder):
    space = {f"x{axis}": fs.Float(-1, 1) for axis in range(10)}
    for n_trials in 50, 10_000:
        file = folder / f"{n_trials}.db"
        study = fs.Study(space, "random", storage=file)
        study.run(
            lambda c: sum(k * x * x for k, x in enumerate(c.values())), n_trials, verbose=False
        )
        measure(f"a study of {n_trials:,} trials and 10 parameters", study, file)


def models(folder):
    def fitted(X, y):
        model = fs.AutoClassifier(time_budget=3, verbose=False).fit(X, y)
        model.save(folder / "model.fitsmith")
        return model, folder / "model.fitsmith"

    penguins = pd.read_csv(Path(__file__).parents[1] / "examples" / "penguins.csv")
    measure(
        "a model of the penguins", *fitted(penguins.drop(columns="species"), penguins["species"])
    )
    X, y = make_classification(220_000, 30, n_informative=10, random_state=0)
    X, y = pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="y")
    model, file = fitted(X[:20_000], y[:20_000])
    measure("a model of 20,000 rows and 30 columns", model, file)
    rows = X[20_000:], y[20_000:]
    pd.concat(rows, axis=1).to_parquet(folder / "rows.parquet", index=False)
    options = "--data", folder / "rows.parquet"
    measure("the same, judged on 200,000 other rows", model, file, rows, options)


if __name__ == "__main__":
    print("| report of | Python | command | page |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        studies(Path(folder))
        models(Path(folder))
