"""The CPU time of one ask and tell with 10 floats, beside Optuna's. Prints a Markdown table.

Each optimiser runs its first 100 trials itself; longer histories are filled with random trials.
"""

import argparse
import time

import numpy as np
from efficiency import row
from runners import make_runner

from fitsmith import Float, Space

SPACE = Space({f"x{i}": Float(-5, 5) for i in range(10)})
TRIALS = (100, 2_000, 10_000)
# GPSampler's cost grows with the cube of the history.
LAST_TRIAL = {"GPSampler": 100, "TPESampler": 2_000}
TIMED = 20


def rosenbrock(config: dict[str, float]) -> float:
    x = np.array(list(config.values()))
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def milliseconds(method: str) -> list[float | str]:
    """The mean over the `TIMED` trials around each of `TRIALS`."""
    runner, done, rng = make_runner(method, SPACE, rosenbrock, 0), 0, np.random.default_rng(0)
    means = []
    for trial in TRIALS:
        if trial > LAST_TRIAL.get(method, trial):
            means.append("")
            continue
        for _ in range(done, trial - TIMED // 2):
            runner.add(rng.uniform(-5, 5, 10)) if done else runner.step()
        start = time.process_time()
        for _ in range(TIMED):
            runner.step()
        means.append(round(1000 * (time.process_time() - start) / TIMED, 2))
        done = trial + TIMED // 2
    return means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["GPSampler", "auto", "gp", "TPESampler", "tpe", "etpe"]
    parser.add_argument("--methods", nargs="+", default=default)
    methods = parser.parse_args().methods
    row("ms per trial", *(f"trial {trial:,}" for trial in TRIALS))
    print("|---" * 4 + "|")
    for method in methods:
        row(method, *milliseconds(method))
