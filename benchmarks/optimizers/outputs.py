"""How many trials `auto` needs to match Optuna with several objectives, and with constraints.

Needs `pip install ioh moocore`, and `optuna torch greenlet` to run the peers again. Prints Markdown
tables.
"""

from collections.abc import Callable
from functools import cache

import moocore
import numpy as np
from efficiency import TRIALS, make_parser, row, trials_to_reach
from output_problems import Problem, constrained, multi_objective
from peers import recorded
from runners import cached_runs, run

HALF = TRIALS // 2
SEEDS = 3  # of TPE and NSGA-II
# GPSampler is slow, so it runs on these alone.
WITH_GP = {"zdt1_6d", "dtlz2_3_6d", "bbob_f1_f8_5d", "bbob_f14_f21_4d", "fcnet_error_size"}
WITH_GP |= {"gramacy", "pressure_vessel"}
Make = Callable[[], Problem]


def objectives(runs: list) -> np.ndarray:
    return np.array([[losses for losses, _ in results] for results in runs])


def peer_fronts(name: str, make: Make) -> dict:
    """A reference point 10% beyond the front of all TPE's and NSGA-II's trials, and volumes."""
    losses = {
        peer: objectives([run(peer, make(), seed, TRIALS) for seed in range(SEEDS)])
        for peer in ("TPESampler", "NSGAIISampler")
    }
    pooled = np.vstack([each for runs in losses.values() for each in runs])
    front = pooled[moocore.is_nondominated(pooled)]
    reference = front.max(axis=0) + 0.1 * np.ptp(front, axis=0)
    if name in WITH_GP:
        losses["GPSampler"] = objectives([run("GPSampler", make(), seed, HALF) for seed in (0, 1)])
    volume = moocore.Hypervolume(ref=reference)
    medians = {peer: np.median(list(map(volume, runs))) for peer, runs in losses.items()}
    return {"reference": reference.tolist(), "pooled": volume(front)} | medians


def compare_fronts(name: str, make: Make, runs: list) -> None:
    """Hypervolumes, as shares of that of all TPE's and NSGA-II's trials together."""
    (peers,) = recorded(f"hypervolumes, {name}", lambda _: peer_fronts(name, make))
    volume, losses = moocore.Hypervolume(ref=peers["reference"]), objectives(runs)
    ours = np.median([[volume(each[: n + 1]) for n in range(HALF)] for each in losses], axis=0)
    theirs = [peers.get(peer, np.nan) for peer in ("TPESampler", "NSGAIISampler", "GPSampler")]
    needed = trials_to_reach(-ours, -max(theirs[:2]))
    shares = np.array([*theirs, ours[-1]]) / peers["pooled"]
    row(name, *shares, needed if needed <= HALF else f">{HALF}")


def best_feasible(results: list) -> np.ndarray:
    """After each trial."""
    losses = [loss if max(violations) <= 0 else np.inf for (loss,), violations in results]
    return np.minimum.accumulate(losses)


def compare_feasible(name: str, make: Make, runs: list) -> None:
    def peer_loss(peer: str, seeds: int) -> float:
        def measure(seed: int) -> float:
            return best_feasible(run(peer, make(), seed, TRIALS))[-1]

        return np.median(recorded(f"{peer}, {TRIALS} trials, {name}", measure, seeds))

    ours = np.median(list(map(best_feasible, runs)), axis=0)
    peers = [
        peer_loss("TPESampler", SEEDS),
        peer_loss("GPSampler", 1) if name in WITH_GP else np.nan,
    ]
    needed = [x if np.isnan(x) else trials_to_reach(ours, x) for x in peers]
    row(name, *peers, ours[HALF - 1], *needed)


def main() -> None:
    args = make_parser(__doc__, seeds=SEEDS).parse_args()

    def compare_all(compare: Callable, problems: dict[str, Make], trials: int) -> None:
        print("|---" * 6 + "|")
        for name in problems:
            make, file = cache(problems[name]), args.cache / f"auto.{name}.json"
            compare(name, make, cached_runs("auto", make, args.seeds, trials, file))

    row("problem", "TPE", "NSGA-II", f"GP, {HALF}", f"auto, {HALF}", "trials to match")
    compare_all(compare_fronts, multi_objective(args.matrices), HALF)
    print()
    row("problem", "TPE", "GP", f"auto, {HALF}", "trials to match TPE", "to match GP")
    compare_all(compare_feasible, constrained(args.matrices), TRIALS)


if __name__ == "__main__":
    main()
