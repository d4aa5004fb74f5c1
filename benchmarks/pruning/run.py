"""How many training steps fitsmith needs to reach the loss of Optuna's TPE with a pruner.

Both sides replay the same recorded curves, and only a trial that ran to its end has a result.
Optuna gets the steps of 20 whole trainings, and the better of its median and Hyperband pruners
on each problem sets the target. Its results are kept in `peers.json`.

Usage: python benchmarks/pruning/run.py CURVES [SEEDS] [PROBLEM...]
"""

import sys
from pathlib import Path

import numpy as np
from curves import HELD_OUT, TUNING, replay

import fitsmith as fs

sys.path.append(str(Path(__file__).parents[1] / "optimizers"))
from peers import recorded

TRAININGS = 20
PRUNERS = "MedianPruner", "HyperbandPruner"
Progress = list[tuple[float, float]]
"""For each complete trial, the share of all steps that was used by then, and its loss."""


def train(trial, curve: np.ndarray) -> int:
    """The steps that the trial takes before it is pruned or ends."""
    for step, loss in enumerate(curve[:-1].tolist(), 1):
        trial.report(loss, step)
        if trial.should_prune():
            return step
    trial.report(float(curve[-1]), len(curve))
    return len(curve)


def search(ask, tell, curve_of) -> Progress:
    used, progress = 0.0, []
    while used < 1:
        trial, config = ask()
        steps = train(trial, curve := curve_of(config))
        used += steps / len(curve) / TRAININGS
        tell(trial, float(curve[-1]) if steps == len(curve) else None)
        progress += [(used, float(curve[-1]))] * (steps == len(curve))
    return progress


def with_fitsmith(space, curve_of, seed: int, pruner="auto") -> Progress:
    study = fs.Study(space, seed=seed, pruner=pruner)

    def tell(trial, loss):
        study.tell(trial, pruned=True) if loss is None else study.tell(trial, loss)

    return search(lambda: ((trial := study.ask()), trial.config), tell, curve_of)


def with_optuna(space, curve_of, seed: int, pruner: str) -> Progress:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=str(seed),  # Hyperband's brackets follow from it
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=getattr(optuna.pruners, pruner)(),
    )

    def ask():
        trial = study.ask()
        return trial, {n: trial.suggest_float(n, p.low, p.high, log=True) for n, p in space.items()}

    def tell(trial, loss):
        study.tell(trial, loss, optuna.trial.TrialState.PRUNED if loss is None else None)

    return search(ask, tell, curve_of)


def median_loss(runs: list[Progress], share: float) -> float:
    best = [min((x for used, x in run if used <= share + 1e-9), default=np.inf) for run in runs]
    return float(np.median(best))


def share_to_reach(runs: list[Progress], target: float) -> float:
    shares = np.arange(1, 101) / 100
    return next((share for share in shares if median_loss(runs, share) <= target), np.inf)


def optuna_loss(problem: str, replayed, pruner: str, seeds: int) -> float:
    def measure(seed: int) -> float:
        return median_loss([with_optuna(*replayed, seed, pruner)], 1)

    return float(np.median(recorded(f"{pruner}, {problem}", measure, seeds)))


if __name__ == "__main__":
    folder, seeds = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 15
    print("problem | median | Hyperband | fitsmith, half | share of steps | without a pruner")
    for problem in sys.argv[3:] or TUNING + HELD_OUT:
        replayed = replay(problem, folder)
        peers = [optuna_loss(problem, replayed, pruner, seeds) for pruner in PRUNERS]
        ours, unpruned = (
            [with_fitsmith(*replayed, seed, pruner) for seed in range(seeds)]
            for pruner in ("auto", None)
        )
        losses = [f"{loss:.4g}" for loss in (*peers, median_loss(ours, 0.5))]
        shares = [f"{share_to_reach(runs, min(peers)):.0%}" for runs in (ours, unpruned)]
        print(problem, *losses, *shares, sep=" | ", flush=True)
