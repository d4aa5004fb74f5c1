"""Training time, peak memory and the error on hidden cells; by default for 23,424 x 551.

Exits with 1 if training takes 5 minutes or 4 GB.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np
from matrices import MATRICES

from fitsmith.meta import Factorisation, gplvm
from fitsmith.meta.posterior import is_informative, standardise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--matrix", choices=MATRICES, default="tensoroboe")
    parser.add_argument("--gaps", type=float, default=0.2, help="hide this share of the cells")
    parser.add_argument("--within", type=float, default=0.2, help="of this share of data sets")
    args = parser.parse_args()
    errors = MATRICES[args.matrix](args.folder).errors
    rng = np.random.default_rng(0)
    hidden = rng.random(errors.shape) < args.gaps
    hidden &= (rng.random(errors.shape[1]) < args.within) & ~np.isnan(errors)
    shown = np.where(hidden, np.nan, errors)

    started = time.perf_counter()
    model = Factorisation.fit(shown)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9
    print(f"{model}: {seconds:.0f} s, {gigabytes:.2f} GB at the peak")

    used = [d for d in range(errors.shape[1]) if is_informative(shown[:, d])]
    scores, centres, spreads = zip(*(standardise(shown[:, d]) for d in used), strict=True)
    cells = np.column_stack(scores) - model.average[:, None]
    untrained = gplvm.LatentKernel(gplvm.principal_components(cells, 20), *model.variances)
    print(f"RMSE on {hidden.sum():,} hidden errors")
    for name, deviations in {
        "pipeline means": 0.0,
        "untrained vectors": gplvm.fill_missing(untrained, cells, rng),
        "trained": model.deviations,
    }.items():
        predicted = np.array(centres) + np.array(spreads) * (model.average[:, None] + deviations)
        misses = (predicted - errors[:, used])[hidden[:, used]]
        print(f"{name:22}{np.sqrt(np.mean(misses**2)):.4f}")
    if seconds >= 300 or gigabytes >= 4:
        raise SystemExit("Training is over 5 minutes or 4 GB")


if __name__ == "__main__":
    main()
