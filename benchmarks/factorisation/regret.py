"""Mean regret on held-out data sets, against random search and a fixed greedy portfolio.

Data set i is held out in fold i mod 5. Exits with 1 if the factorisation loses on Oboe.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from matrices import MATRICES, Matrix

from fitsmith.meta import Factorisation, FactorisationSearch
from fitsmith.space import Choice, Space

FOLDS = 5
EVALUATIONS = np.array([5, 10, 20])
TIME_SHARES = np.array([0.003, 0.01, 0.03])  # of the time that all pipelines take together


def random_regret(regrets: np.ndarray, draws: int) -> float:
    """The exact expectation, for draws without replacement."""
    ordered = np.sort(regrets[~np.isnan(regrets)])
    remaining = np.arange(len(ordered), 1, -1)
    all_missed = np.cumprod(np.maximum(1 - draws / remaining, 0))  # the best k, for each k
    return float(np.diff(ordered) @ all_missed)


def greedy_portfolio(regrets: np.ndarray, size: int) -> list[int]:
    regrets = np.where(np.isnan(regrets), np.nanmax(regrets, axis=0), regrets)
    reached = np.full(regrets.shape[1], np.inf)
    portfolio: list[int] = []
    for _ in range(size):
        after = np.minimum(regrets, reached).mean(axis=1)
        after[portfolio] = np.inf
        portfolio.append(int(after.argmin()))
        reached = np.minimum(reached, regrets[portfolio[-1]])
    return portfolio


def search(
    model: Factorisation, space: Space, matrix: Matrix, data_set: int, per_second: bool
) -> Iterator[int]:
    """The pipelines that the optimiser tries, among those with a recorded error."""
    errors = matrix.errors[:, data_set]
    optimizer = FactorisationSearch(
        space,
        model=model,
        meta_features=matrix.meta_features[data_set],
        per_second=per_second,
        exclude=np.flatnonzero(np.isnan(errors)),
    )
    while (point := optimizer.ask()) is not None:
        pipeline = int(point[0])
        optimizer.tell(point, errors[pipeline])
        if matrix.seconds is not None:
            optimizer.tell_seconds(point, matrix.seconds[pipeline, data_set])
        yield pipeline


def after_evaluations(order: Iterator[int], regrets: np.ndarray) -> np.ndarray:
    return np.minimum.accumulate(regrets[list(islice(order, EVALUATIONS[-1]))])[EVALUATIONS - 1]


def after_seconds(order: Iterator[int], regrets: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Until a pipeline has finished, the regret is the worst one's."""
    left, reached = TIME_SHARES * seconds.sum(), np.full(len(TIME_SHARES), regrets.max())
    for pipeline in order:
        left -= seconds[pipeline]
        if left[-1] < 0:
            break
        reached[left >= 0] = np.minimum(reached[left >= 0], regrets[pipeline])
    return reached


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--matrix", choices=MATRICES, default="oboe")
    parser.add_argument("--folds", type=int, default=FOLDS, help="run only the first few")
    parser.add_argument("--past", type=int, help="learn from only this many data sets")
    parser.add_argument("--gaps", type=float, default=0.0, help="hide this share of past cells")
    parser.add_argument("--by-time", action="store_true", help="budgets of time, not evaluations")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    matrix = MATRICES[args.matrix](args.folder)
    if args.by_time and matrix.seconds is None:
        parser.error(f"--by-time needs run times, and {args.matrix} has none")
    space = Space({"pipeline": Choice(range(len(matrix.errors)))})
    rng = np.random.default_rng(args.seed)
    usable = np.flatnonzero(np.isfinite(matrix.errors).sum(axis=0) >= 4 * EVALUATIONS[-1])
    results: dict[str, list] = defaultdict(list)
    searching = 0.0
    for fold in range(args.folds):
        past = rng.permutation(usable[usable % FOLDS != fold])[: args.past]
        errors = matrix.errors[:, past]
        errors[rng.random(errors.shape) < args.gaps] = np.nan
        seconds = None if matrix.seconds is None else matrix.seconds[:, past]
        model = Factorisation.fit(errors, matrix.meta_features[past], seconds, seed=args.seed)
        portfolio = greedy_portfolio(errors - np.nanmin(errors, axis=0), min(len(errors), 250))
        for new in usable[usable % FOLDS == fold]:
            regrets = matrix.errors[:, new] - np.nanmin(matrix.errors[:, new])
            orders = {
                "portfolio": (p for p in portfolio if not np.isnan(regrets[p])),
                "factorisation": search(model, space, matrix, new, per_second=False),
            }
            if args.by_time:
                orders["per second"] = search(model, space, matrix, new, per_second=True)
                orders["random"] = iter(rng.permutation(len(regrets)))
                for name, order in orders.items():
                    results[name].append(after_seconds(order, regrets, matrix.seconds[:, new]))
                continue
            results["random"].append([random_regret(regrets, n) for n in EVALUATIONS])
            results["random x 4"].append([random_regret(regrets, 4 * n) for n in EVALUATIONS])
            started = time.perf_counter()
            for name, order in orders.items():
                results[name].append(after_evaluations(order, regrets))
            searching += time.perf_counter() - started

    ours = np.array(results["factorisation"])
    print(f"{len(ours)} data sets; ± is the standard error of the difference from factorisation")
    print(f"{'':14}", *(f"{at:<16}" for at in (TIME_SHARES if args.by_time else EVALUATIONS)))
    for name, rows in results.items():
        means, spreads = np.mean(rows, axis=0), np.std(rows - ours, axis=0) / np.sqrt(len(ours))
        print(f"{name:14}", *(f"{m:.4f} ± {s:.4f} " for m, s in zip(means, spreads, strict=True)))
    if not args.by_time:
        print(f"{1000 * searching / len(ours) / EVALUATIONS[-1]:.2f} ms for each ask and tell")
        to_beat = np.minimum(*(np.mean(results[n], axis=0) for n in ("random x 4", "portfolio")))
        standard = (args.matrix, args.folds, args.past, args.gaps) == ("oboe", FOLDS, None, 0)
        if standard and (ours.mean(axis=0) >= to_beat).any():
            raise SystemExit("The factorisation is not below both baselines")


if __name__ == "__main__":
    main()
