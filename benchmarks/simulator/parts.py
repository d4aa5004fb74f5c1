"""Replay searches to measure what time, cores and each part of `fit` are worth.

    python benchmarks/simulator/parts.py FOLDER --store RECORDS --runs 60 10 10x16 60-optimiser

A run is SECONDS[xSLOTS][-PART...], and each is compared with the first. A part is a learner, or
one of portfolio, optimiser, slower and refits.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from pool import argument_parser, splits
from records import FOLDS, Split
from replay import replay

from fitsmith.learners import DEFAULT_LEARNERS
from fitsmith.meta import Experience
from fitsmith.tabular.proposals import CandidateSampler
from fitsmith.tabular.refits import Refits
from fitsmith.tabular.tuners import LearnerTuner

_SWITCHES = {
    "optimiser": (LearnerTuner, "ask", None),
    "slower": (CandidateSampler, "_slow_down", None),
    "refits": (Refits, "_wanted", []),
}


@contextmanager
def without(parts: list[str]) -> Iterator[Experience]:
    experience = Experience.shipped()
    with ExitStack() as stack:
        for part in parts:
            if part == "portfolio":
                experience = replace(experience, portfolios={})
            elif part in DEFAULT_LEARNERS:
                kept = {
                    kind: [at for at in order if experience.pipelines[at].learner != part]
                    for kind, order in experience.portfolios.items()
                }
                experience = replace(experience, portfolios=kept)
            else:
                owner, name, result = _SWITCHES[part]
                stack.enter_context(patch.object(owner, name, return_value=result))
        yield experience


def error_of(split: Split, run: str) -> float:
    budget, *parts = run.split("-")
    seconds, _, slots = budget.partition("x")
    with without(parts) as experience:
        return split.error(replay(split, experience, float(seconds), int(slots or 2)))


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--runs", nargs="+", required=True)
    parser.add_argument("--splits", nargs="+", help="only those whose names start so")
    options = parser.parse_args()
    errors = pd.DataFrame.from_dict(
        {
            split.name: {run: error_of(split, run) for run in options.runs}
            for split in splits(options, FOLDS)
            if split.name.startswith(tuple(options.splits or [""]))
        },
        orient="index",
    )
    change = 100 * np.log(errors.iloc[:, 1:].div(errors.iloc[:, 0], axis=0))
    summary = {"median": change.median(), "mean": change.mean(), "worse on": (change > 0).sum()}
    print(f"Rise in test error (%) over the run {options.runs[0]}")
    print(pd.concat([change, pd.DataFrame(summary).T]).round(2).to_string())
