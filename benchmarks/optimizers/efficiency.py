"""How many trials an optimiser needs to reach the loss that Optuna has after 100.

Needs `pip install ioh`, and `optuna torch greenlet HEBO` to run the peers again. Prints a Markdown
table, in which a star marks the problems that `auto` was tuned on.
"""

import argparse
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from peers import recorded
from problems import TUNING, Problem, all_problems, is_real
from runners import cached_runs, run

TRIALS = 100
# Each peer's trials, its seeds and, if it is slow, the problems that it runs on.
PEERS = {
    "TPESampler": (TRIALS, 11, None),
    "GPSampler": (
        TRIALS,
        2,
        {"bbob_f2_5d", "bbob_f3_4d", "bbob_f8_4d", "bbob_f13_5d", "bbob_f17_6d", "bbob_f21_5d"}
        | {"fcnet_protein", "lightgbm_cancer", "tabrepo_10090", "tabrepo_146818"},
    ),
    "HEBO": (40, 1, {"bbob_f13_5d", "svm_cancer", "lightgbm_cancer"}),
}


def peer_loss(peer: str, name: str, make: Callable[[], Problem]) -> float:
    """The median over seeds of its best loss, or NaN if it does not run on this problem."""
    trials, seeds, names = PEERS[peer]
    if names and name not in names:
        return np.nan
    key = f"{peer}, {trials} trials, {name}"
    return np.median(recorded(key, lambda seed: min(run(peer, make(), seed, trials)), seeds))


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
    parser = make_parser(__doc__, seeds=7)
    parser.add_argument("--optimizer", default="auto", help="or OptunaSampler")
    parser.add_argument("--problems", nargs="+")
    args = parser.parse_args()
    problems = all_problems(args.matrices)

    row("problem", *PEERS, args.optimizer, *(f"trials to match {peer}" for peer in PEERS))
    print("|---" * (2 * len(PEERS) + 2) + "|")
    needed = {}
    for name in args.problems or problems:
        make, file = cache(problems[name]), args.cache / f"{args.optimizer}.{name}.json"
        ours = median_curve(args.optimizer, make, args.seeds, file)
        finals = [peer_loss(peer, name, make) for peer in PEERS]
        needed[name] = [x if np.isnan(x) else trials_to_reach(ours, x) for x in finals]
        row(name + " *" * (name in TUNING), *finals, ours[-1], *needed[name])
    names, real = set(needed), set(filter(is_real, needed))
    subsets = {"all": names, "held out": names - TUNING, "synthetic": names - real}
    subsets |= {"real": real, "real and held out": real - TUNING}
    for title, subset in subsets.items():
        if subset:
            medians = np.nanmedian([needed[name] for name in subset], axis=0)
            row(f"**median, {title}**", *[""] * (len(PEERS) + 1), *medians)


if __name__ == "__main__":
    main()
