"""How many trials an optimiser needs to reach the loss that Optuna has after 100.

Needs `pip install optuna torch greenlet ioh HEBO`. Prints Markdown tables.
"""

import argparse
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from problems import TUNING, Problem, all_problems
from runners import cached_runs

TRIALS = 100
# The slow peers run on some problems alone: each has its trials, its seeds and those problems.
SLOW_PEERS = {
    "GPSampler": (
        TRIALS,
        2,
        {"bbob_f2_5d", "bbob_f3_4d", "bbob_f8_4d", "bbob_f13_5d", "bbob_f17_6d", "bbob_f21_5d"}
        | {"fcnet_protein", "lightgbm_cancer", "tabrepo_10090", "tabrepo_146818"},
    ),
    "HEBO": (40, 1, {"bbob_f13_5d"}),
}


def median_curve(
    method: str, make: Callable[[], Problem], seeds: int, file: Path, trials: int = TRIALS
) -> np.ndarray:
    """The median over seeds of the best loss after each trial. Runs kept in `file` are reused."""
    runs = cached_runs(method, make, seeds, trials, file)
    return np.median(np.minimum.accumulate(runs, axis=1), axis=0)


def trials_to_reach(curve: np.ndarray, target: float) -> float:
    reached = np.flatnonzero(curve <= target)
    return reached[0] + 1 if len(reached) else np.inf


def row(*cells: object) -> None:
    texts = [
        f"{c:.4g}".replace("inf", f">{TRIALS}").replace("nan", "")
        if not isinstance(c, str)
        else str(c)
        for c in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)


def make_parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("matrices", type=Path, help="the folder that holds the look-up tables")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for finished runs")
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser


def main() -> None:
    parser = make_parser(__doc__, seeds=5)
    parser.add_argument("--optimizers", nargs="+", default=["auto"])
    args = parser.parse_args()
    problems = {name: cache(make) for name, make in all_problems(args.matrices).items()}

    peers = {"TPESampler": (TRIALS, args.seeds, set(problems))} | SLOW_PEERS

    def curve(method: str, name: str, seeds: int, trials: int) -> np.ndarray:
        file = args.cache / f"{method}.{name}.json"
        return median_curve(method, problems[name], seeds, file, trials)

    for optimizer in args.optimizers:
        print()
        row("problem", *peers, optimizer, *(f"trials to match {peer}" for peer in peers))
        print("|---" * (2 * len(peers) + 2) + "|")
        needed = {}
        for name in problems:
            ours = curve(optimizer, name, args.seeds, TRIALS)
            finals = [
                curve(peer, name, seeds, trials)[-1] if name in names else np.nan
                for peer, (trials, seeds, names) in peers.items()
            ]
            needed[name] = [x if np.isnan(x) else trials_to_reach(ours, x) for x in finals]
            row(name + " *" * (name in TUNING), *finals, ours[-1], *needed[name])
        subsets = {"tuning (*)": TUNING, "held out": set(needed) - TUNING, "all": set(needed)}
        for title, names in subsets.items():
            medians = np.nanmedian([needed[name] for name in names], axis=0)
            row(f"**median, {title}**", *[""] * (len(peers) + 1), *medians)


if __name__ == "__main__":
    main()
