"""How many trials an optimiser needs to reach the loss that Optuna has after 100.

Needs `pip install optuna torch greenlet ioh`. Prints Markdown tables.
"""

import argparse
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from problems import TUNING, Problem, all_problems
from runners import PEERS, make_runner
from threadpoolctl import threadpool_limits

TRIALS = 100


def median_curve(method: str, make: Callable[[], Problem], seeds: int, file: Path) -> np.ndarray:
    """The median over seeds of the best loss after each trial. Runs kept in `file` are reused."""
    runs = json.loads(file.read_text()) if file.exists() else []
    for seed in range(len(runs), seeds):
        runner = make_runner(method, *make(), seed)
        with threadpool_limits(1):
            runs.append([runner.step() for _ in range(TRIALS)])
        file.write_text(json.dumps(runs))
    return np.median(np.minimum.accumulate(runs[:seeds], axis=1), axis=0)


def trials_to_reach(curve: np.ndarray, target: float) -> float:
    reached = np.flatnonzero(curve <= target)
    return reached[0] + 1 if len(reached) else np.inf


def row(*cells: object) -> None:
    texts = [
        f"{c:.4g}".replace("inf", f">{TRIALS}") if not isinstance(c, str) else str(c) for c in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path, help="the folder that holds fcnet.parquet")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for finished runs")
    parser.add_argument("--optimizers", nargs="+", default=["auto"])
    parser.add_argument("--seeds", type=int, default=7)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    problems = {name: cache(make) for name, make in all_problems(args.matrices).items()}

    for optimizer in args.optimizers:
        print()
        row("problem", *PEERS, optimizer, *(f"trials to match {peer}" for peer in PEERS))
        print("|---" * 6 + "|")
        needed = {}
        for name, make in problems.items():
            *peers, ours = (
                median_curve(method, make, args.seeds, args.cache / f"{method}.{name}.json")
                for method in (*PEERS, optimizer)
            )
            needed[name] = [trials_to_reach(ours, peer[-1]) for peer in peers]
            finals = [curve[-1] for curve in (*peers, ours)]
            row(name + " *" * (name in TUNING), *finals, *needed[name])
        subsets = {"tuning (*)": TUNING, "held out": set(needed) - TUNING, "all": set(needed)}
        for title, names in subsets.items():
            row(f"**median, {title}**", "", "", "", *np.median([needed[n] for n in names], axis=0))


if __name__ == "__main__":
    main()
