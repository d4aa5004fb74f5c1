"""How many trials `auto` needs to match Optuna with several objectives, and with constraints.

Needs `pip install optuna torch greenlet ioh moocore`. Prints Markdown tables.
"""

from collections.abc import Callable
from functools import cache

import moocore
import numpy as np
from efficiency import TRIALS, make_parser, row, trials_to_reach
from output_problems import constrained, multi_objective
from runners import cached_runs

HALF = TRIALS // 2
# GPSampler is slow, so it runs on these alone.
WITH_GP = {"zdt1_6d", "dtlz2_3_6d", "bbob_f1_f8_5d", "bbob_f14_f21_4d", "fcnet_error_size"}
WITH_GP |= {"gramacy", "pressure_vessel", "fcnet_error_size_limit"}
GP_SEEDS = {HALF: 2, TRIALS: 1}  # by the number of trials
Runs = Callable[[str, int], list]


def compare_fronts(name: str, runs: Runs) -> None:
    """Hypervolumes, as shares of that of all TPE's and NSGA-II's trials together."""
    trials = {"TPESampler": TRIALS, "NSGAIISampler": TRIALS, "auto": HALF}
    trials |= {"GPSampler": HALF} if name in WITH_GP else {}
    losses = {
        method: np.array([[losses for losses, _ in run] for run in runs(method, count)])
        for method, count in trials.items()
    }
    pooled = np.vstack([*losses["TPESampler"], *losses["NSGAIISampler"]])
    front = pooled[moocore.is_nondominated(pooled)]
    volume = moocore.Hypervolume(ref=front.max(axis=0) + 0.1 * np.ptp(front, axis=0))

    def share(method: str, count: int) -> float:
        return np.median([volume(run[:count]) for run in losses[method]]) / volume(front)

    ours = np.array([share("auto", count) for count in range(1, HALF + 1)])
    peers = [share(method, TRIALS) for method in ("TPESampler", "NSGAIISampler")]
    gp = share("GPSampler", HALF) if name in WITH_GP else ""
    needed = trials_to_reach(-ours, -max(peers))
    row(name, *peers, gp, ours[-1], needed if needed <= HALF else f">{HALF}")


def compare_feasible(name: str, runs: Runs) -> None:
    def curve(method: str) -> np.ndarray:
        losses = [
            [loss if max(violations) <= 0 else np.inf for (loss,), violations in run]
            for run in runs(method, TRIALS)
        ]
        return np.median(np.minimum.accumulate(losses, axis=1), axis=0)

    ours = curve("auto")
    peers = [curve(method)[-1] for method in ["TPESampler", "GPSampler"][: 1 + (name in WITH_GP)]]
    blank = [""] * (2 - len(peers))
    row(name, *peers, *blank, ours[HALF - 1], *(trials_to_reach(ours, p) for p in peers), *blank)


def main() -> None:
    args = make_parser(__doc__, seeds=3).parse_args()

    def runs_of(name: str, make: Callable) -> Runs:
        def runs(method: str, trials: int) -> list:
            seeds = GP_SEEDS[trials] if method == "GPSampler" else args.seeds
            return cached_runs(method, make, seeds, trials, args.cache / f"{method}.{name}.json")

        return runs

    row("problem", "TPE", "NSGA-II", f"GP, {HALF}", f"auto, {HALF}", "trials to match")
    print("|---" * 6 + "|")
    for name, make in multi_objective(args.matrices).items():
        compare_fronts(name, runs_of(name, cache(make)))
    print()
    row("problem", "TPE", "GP", f"auto, {HALF}", "trials to match TPE", "to match GP")
    print("|---" * 6 + "|")
    for name, make in constrained(args.matrices).items():
        compare_feasible(name, runs_of(name, cache(make)))


if __name__ == "__main__":
    main()
