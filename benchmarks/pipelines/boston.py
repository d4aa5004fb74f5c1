"""The correlation of prediction and truth on Boston housing, over ten 80/20 splits.

    python benchmarks/pipelines/boston.py FOLDER/boston.parquet

The file's column `target` holds the prices. The splits have the seeds 0 to 9.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from fitsmith import PipelineRegressor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--budget", type=float, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    options = parser.parse_args()
    X = pd.read_parquet(options.file)
    y = X.pop("target")
    correlations = []
    for seed in options.seeds:
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        started = time.perf_counter()
        model = PipelineRegressor(options.budget, n_jobs=2, verbose=False).fit(X_train, y_train)
        seconds = time.perf_counter() - started
        correlations.append(np.corrcoef(model.predict(X_test), y_test)[0, 1])
        pipeline = model.pareto_front().query("chosen")["pipeline"].tolist()
        print(f"seed {seed}  {correlations[-1]:.4f}  {seconds:.1f} s ", *pipeline, flush=True)
    print(f"mean {np.mean(correlations):.4f}")


if __name__ == "__main__":
    main()
