"""Rebuild the experience that ships with fitsmith, from candidates' errors on test rows.

python benchmarks/simulator/experience.py FOLDER --store RECORDS
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pool import argument_parser, splits
from records import FOLD_SECONDS, FOLDS, Split

from fitsmith.evaluation.ensemble import Ensembler
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import DEFAULT_LEARNERS
from fitsmith.meta import Candidate, learn, standard_pipelines
from fitsmith.meta.experience import describe_problem
from fitsmith.meta.matrix import TableScores

SHIPPED = Path(__file__).parents[2] / "src/fitsmith/meta/experience.zip"
PIPELINES = [each for each in standard_pipelines() if each.learner in DEFAULT_LEARNERS]


def scores(split: Split) -> TableScores:
    y, trained = split.test_targets, split.problem
    rows = np.arange(len(y))
    # An ensembler scores a problem's validation rows, so one more row stands in for training.
    given = np.append(rows, 0)
    tested = Problem(
        trained.as_read(given % len(trained)),  # no feature of these rows is used
        y[given],
        trained.task,
        np.ones(len(given)),
        [(np.array([len(y)]), rows)],
        given % FOLDS,
        trained.metric,
        split.seed,
        row_hashes=given.astype(np.uint64),
    )
    ensembler, order = Ensembler(tested, [0]), np.zeros(len(tested), int)
    order[tested.places] = given
    records = [split.record(each) for each in [Candidate("constant"), *PIPELINES]]
    order = order[tested.scored_rows([0])]
    reduced = np.array([ensembler.reduce(each.test.mean(axis=0)[order]) for each in records])
    return TableScores(
        describe_problem(trained),
        ensembler,
        reduced[0],
        reduced[1:],
        ensembler.losses(reduced[1:]),
        np.array([each.seconds.mean() for each in records[1:]]),
        FOLD_SECONDS,
    )


if __name__ == "__main__":
    options = argument_parser(__doc__).parse_args()
    learned = learn(PIPELINES, [scores(split) for split in splits(options, folds=1)])
    # The pipelines that a portfolio leaves out of so short a list add nothing to an ensemble.
    replace(learned, factorisation=None).save(SHIPPED)
