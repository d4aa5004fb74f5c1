"""Time, memory and error on made-up tables of awkward shapes, each in a process of its own.

    python benchmarks/tables/scale.py [tall wide sparse classes levels] [--budget 30] [--rows N]

Memory is the peak of the process and its workers together, with shared pages counted once (PSS).
It includes the table itself. `floor` is the error of the function that made the target.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import psutil
from scipy import sparse
from scipy.special import expit, softmax

TEST_ROWS = 10_000
Made = tuple[Any, np.ndarray]
"""A table, and each row's true probabilities."""


def _binary(odds: np.ndarray) -> np.ndarray:
    return np.column_stack([expit(-odds), expit(odds)])


def _bends(x: np.ndarray) -> np.ndarray:
    return (
        x[:, 0] * x[:, 1]
        + 1.5 * np.sin(2 * x[:, 2])
        + 2 * (x[:, 3] > 0.5) * x[:, 4]
        + np.abs(x[:, 5])
        + x[:, 6:16] @ np.linspace(0.7, 0.1, 10)
        - 0.8
    )


def tall(rows: int, rng: np.random.Generator) -> Made:
    x = rng.normal(size=(40, rows)).T
    return pd.DataFrame(x, copy=False).add_prefix("x"), _binary(_bends(x))


def wide(rows: int, rng: np.random.Generator) -> Made:
    x = rng.standard_normal((rows, 10_000), dtype=np.float32)
    return x, _binary(_bends(x[:, rng.choice(10_000, 16, replace=False)]))


def sparse_words(rows: int, rng: np.random.Generator) -> Made:
    words = (100_000 ** rng.random(50 * rows)).astype(np.int32)  # as frequent as Zipf's law says
    x = sparse.csr_array((np.ones(len(words)), (np.arange(len(words)) // 50, words)))
    x.resize(rows, 100_000)
    x.data[:] = 1
    both = x[:, 5:15].multiply(x[:, 15:25]).sum(axis=1)
    odds = x @ (rng.normal(size=100_000) * (rng.random(100_000) < 0.1)) + 1.5 * both
    return x, _binary(odds - np.median(odds))


def classes(rows: int, rng: np.random.Generator) -> Made:
    centres = rng.normal(size=(500, 20)).astype(np.float32) * 1.2
    x = centres[rng.integers(500, size=rows)] + rng.standard_normal((rows, 20), dtype=np.float32)
    return x, softmax(x @ centres.T - np.square(centres).sum(axis=1) / 2, axis=1)


def levels(rows: int, rng: np.random.Generator) -> Made:
    count = rows // 3
    user, x = rng.permutation(rows) % count, rng.normal(size=(rows, 2))
    names = pd.array([f"user-{number}" for number in range(count)], dtype="string")
    frame = pd.DataFrame({"user": names[user], "a": x[:, 0], "b": x[:, 1]})
    return frame, _binary(2 * rng.normal(size=count)[user] + x[:, 0] * x[:, 1])


SHAPES: dict[str, tuple[Callable[..., Made], int]] = {
    "tall": (tall, 1_000_000),
    "wide": (wide, 3000),
    "sparse": (sparse_words, 200_000),
    "classes": (classes, 50_000),
    "levels": (levels, 3_000_000),
}


def measure(shape: str, rows: int, settings: dict[str, Any]) -> dict[str, Any]:
    import fitsmith as fs

    rng = np.random.default_rng(0)
    test_rows = min(TEST_ROWS, rows)
    X, probabilities = SHAPES[shape][0](rows + test_rows, rng)
    y = (probabilities.cumsum(axis=1) < rng.random((len(probabilities), 1))).sum(axis=1)
    y = y.clip(max=probabilities.shape[1] - 1)
    floor = -np.log(probabilities[np.arange(rows, len(y)), y[rows:]]).mean()
    del probabilities
    model, started = fs.AutoClassifier(**{"verbose": False} | settings), time.perf_counter()
    model.fit(X[:rows], y[:rows])
    fitted = time.perf_counter()
    error = model.evaluate(X[rows:], y[rows:])["log_loss"]
    if model.verbose:
        board = model.leaderboard().drop(columns=["params", "learner"]).sort_values("ended")
        print(board.to_string(), file=sys.stderr)
    baseline = model.model_.record["baseline"]
    return {"fit_s": fitted - started, "log_loss": error, "floor": floor, "baseline": baseline}


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    """Watches a process to its end."""
    root, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [root, *root.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.2)
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--rows", type=int, help="in place of each shape's own count")
    parser.add_argument("--params", type=json.loads, default={}, help="more parameters, as JSON")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        settings = {"time_budget": options.budget} | options.params
        rows = options.rows or SHAPES[options.one][1]
        print(json.dumps({"rows": rows} | measure(options.one, rows, settings), default=float))
        return
    for shape in options.shapes:
        command = [sys.executable, *sys.argv, "--one", shape]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            peak = peak_megabytes(process)
            result = json.loads(process.communicate()[0] or "{}") | {"peak_mb": peak}
        print(shape, *(f"{name}={value:.7g}" for name, value in result.items()), flush=True)


if __name__ == "__main__":
    main()
