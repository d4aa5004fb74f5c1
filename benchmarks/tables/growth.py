"""How reading, encoding and predicting grow with the rows, and what the commands take.

    python benchmarks/tables/growth.py [--rows 150000]

Each step runs in a process of its own, on a CSV file of that many rows and on one of ten times as
many. Its memory is the rise in the process's peak. A command's is the whole of its peak.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv

import fitsmith as fs
from fitsmith.estimators.rows import read_rows
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.preparation import prepare


def orders(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 10)).round(4)).add_prefix("x")
    for name, categories in ("shop", 30), ("item", 2000), ("buyer", rows // 10):
        table[name] = name + pd.Series(rng.integers(categories, size=rows)).astype(str)
    table["day"] = (np.datetime64("2020-01-01") + rng.integers(1500, size=rows)).astype(str)
    table["target"] = table["x0"] * table["x1"] + rng.normal(size=rows) > 0
    return table


def steps(file: str, model_file: str) -> None:
    model = fs.load(model_file)

    def measured(name: str, step):
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        before, started = psutil.Process().memory_info().rss, time.perf_counter()
        result = step()
        seconds, status = time.perf_counter() - started, Path("/proc/self/status").read_text()
        peak = 1024 * int(status.split("VmHWM:")[1].split()[0])
        print(f"  {name:<18}{seconds:7.2f} s{(peak - before) / 1e6:7.0f} MB")
        return result

    X = measured("read_table", lambda: fs.read_table(file))
    y, budget = X.pop("target"), Budget(n_models=1)
    measured("predict", lambda: model.predict(X))
    measured("encode", lambda: prepare(read_rows(X, y, "classification", budget), budget, 0))


def command(*arguments: object) -> None:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "fitsmith", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    print(
        f"  fitsmith {arguments[0]:<9}{seconds:7.2f} s{usage.ru_maxrss / 1e3:7.0f} MB", flush=True
    )
    if status:
        sys.exit("The command failed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=150_000)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--steps", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.steps:
        return steps(*options.steps)
    if options.write:  # apart, because a child inherits the peak of its parent
        return csv.write_csv(pa.table(orders(int(options.write[0]))), options.write[1])
    with tempfile.TemporaryDirectory() as folder:
        file, model = Path(folder, "orders.csv"), Path(folder, "model")
        for rows in options.rows, 10 * options.rows:
            subprocess.run([sys.executable, __file__, "--write", str(rows), file], check=True)
            print(f"{rows:,} rows, {file.stat().st_size / 1e6:.0f} MB", flush=True)
            if rows == options.rows:
                command("fit", file, "-t", "target", "--time", 5, "-o", model, "-q")
            subprocess.run([sys.executable, __file__, "--steps", file, model], check=True)
            command("predict", model, file, "-o", Path(folder, "predictions.csv"))
    return None


if __name__ == "__main__":
    main()
