"""The best error of `examples/digits.py` for each of several seeds."""

import runpy
from pathlib import Path

import numpy as np

import fitsmith as fs

if __name__ == "__main__":
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "digits.py"))
    problem = example["error_rate"], example["SPACE"]
    errors = [
        fs.fmin(*problem, optimizer="etpe", n_trials=40, seed=seed, verbose=False).best_loss
        for seed in range(7)
    ]
    print("errors", *np.round(errors, 5), "median", round(np.median(errors), 5))
