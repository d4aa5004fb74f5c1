"""`auto` against random search, after 100 trials on each of BBOB's 24 functions.

Each run is on a new instance. Prints the probability that random search would have beaten it, as
the median over the runs: under 0.5, `auto` is ahead.
"""

import argparse
from functools import partial
from pathlib import Path

import ioh
import numpy as np
from efficiency import TRIALS, row
from problems import bbob
from runners import cached_runs

DIMENSIONS = (2, 5, 10)
DRAWS = 4000  # that estimate the distribution of a random trial's loss


def risk(function: int, dims: int, instance: int, cache: Path) -> float:
    file = cache / f"auto.bbob_f{function}_{dims}d_{instance}.json"
    (losses,) = cached_runs("auto", partial(bbob, function, dims, instance), 1, TRIALS, file)
    f = ioh.get_problem(function, instance, dims)
    draws = np.array(f(np.random.default_rng(0).uniform(-5, 5, (DRAWS, dims)))) - f.optimum.y
    return 1 - np.mean(draws >= min(losses)) ** TRIALS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for finished runs")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--functions", type=int, nargs="+", default=range(1, 25))
    parser.add_argument("--dimensions", type=int, nargs="+", default=DIMENSIONS)
    args = parser.parse_args()
    instances = range(101, 101 + args.runs)  # none was used for tuning
    row("function", *(f"{dims} dimensions" for dims in args.dimensions))
    print("|---" * (len(args.dimensions) + 1) + "|")
    for function in args.functions:
        risks = [[risk(function, d, i, args.cache) for i in instances] for d in args.dimensions]
        row(f"f{function}", *np.median(risks, axis=1).round(2))
