"""How long a fit takes against its budget, on a made-up table of numbers and categories.

python benchmarks/pipelines/budget.py --rows 500 200000 --budgets 2 30
"""

import argparse
import time

import numpy as np
import pandas as pd

from fitsmith import PipelineClassifier


def table(n_rows: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 18))).add_prefix("x")
    shop, plan = rng.integers(200, size=n_rows), rng.integers(4, size=n_rows)
    signal = X.x0 * X.x1 + np.sin(2 * X.x2) + X.x3 + shop % 2 + (plan == 0)
    X = X.assign(shop=[f"s{code}" for code in shop], plan=[f"p{code}" for code in plan])
    return X, signal + rng.normal(size=n_rows) > 0.75


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 200_000])
    parser.add_argument("--budgets", type=float, nargs="+", default=[2, 30])
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    for n_rows in options.rows:
        X, y = table(n_rows, 0)
        for budget in options.budgets:
            model = PipelineClassifier(budget, n_jobs=options.cores, verbose=False)
            started = time.perf_counter()
            model.fit(X, y)
            seconds, board = time.perf_counter() - started, model.leaderboard()
            print(
                f"{n_rows:,} rows, {budget:g} s: took {seconds:.2f} s, tried {len(board) - 1}, "
                f"log loss {model.evaluate(*table(10_000, 1))['log_loss']:.4f},",
                *board.query("weight > 0")["pipeline"],
                *model.notices_,
            )


if __name__ == "__main__":
    main()
