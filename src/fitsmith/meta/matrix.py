"""Run pipelines over tables, and keep each result on disk so that a rerun carries on."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith.data import Schema, Target, check_lengths
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.ensemble import Ensembler
from fitsmith.evaluation.fitting import Candidate, fit_fold
from fitsmith.evaluation.out_of_fold import assemble
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.splits import assign_crossfit_folds, k_fold
from fitsmith.meta.experience import Description, describe_problem
from fitsmith.persistence.archive import digest
from fitsmith.persistence.search_schema import SCORE
from fitsmith.runtime import Outcome, open_workers
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Job, JobQueue, Loop

_MAX_ROWS = 24_000
"""A larger table is sampled, so that every pipeline can be scored in a short time."""
# A fit that overruns is killed only once it is clearly stuck, as its failure is stored for good.
_OVERRUN_FACTOR, _OVERRUN_SECONDS = 10, 5


@dataclass(frozen=True)
class TableScores:
    """One column of the matrix, with the predictions from which blends can be scored."""

    description: Description
    ensembler: Ensembler
    baseline: np.ndarray
    reduced: np.ndarray
    """Pipelines x validation rows. A pipeline that failed has the baseline's."""
    errors: np.ndarray
    """Infinite for a failure."""
    seconds: np.ndarray
    limit: float
    """The seconds that each pipeline was allowed."""


def score_table(
    X: Any,
    y: Any,
    task: str,
    pipelines: list[Candidate],
    folder: str | os.PathLike[str],
    seconds: float = 1.6,
    n_jobs: int = -1,
) -> TableScores:
    """Fit each pipeline on two thirds of a table, and score it on the rest.

    Parameters
    ----------
    X : dataframe or array-like of shape (n_samples, n_features)
        The table. A large one is sampled.
    y : array-like of shape (n_samples,)
        The target.
    task : {"classification", "regression"}
        How to read the target.
    pipelines : list of Candidate
        The pipelines to score.
    folder : path-like
        Where each result is kept, so that a rerun carries on.
    seconds : float, default=1.6
        About how long each fit may take.
    n_jobs : int, default=-1
        The number of worker processes. -1 is one for each core.

    Returns
    -------
    TableScores
        The errors, run times and predictions, for `learn`.
    """
    problem = _holdout_problem(X, y, task)
    home = Path(folder) / problem.fingerprint
    home.mkdir(parents=True, exist_ok=True)
    paths = [home / f"{digest([each.learner, each.settings(), seconds])}.zip" for each in pipelines]
    limit = _OVERRUN_FACTOR * seconds + _OVERRUN_SECONDS
    jobs = (
        Job(_score, (pipeline, seconds), partial(_store, pipeline, path), limit)
        for pipeline, path in zip(pipelines, paths, strict=True)
        if not path.exists()
    )
    loop = Loop(Budget())
    with open_workers(n_jobs, problem) as loop.workers:
        loop.run(JobQueue(jobs))
    cells = [SCORE.read(path, {}) for path in paths]
    ensembler = Ensembler(problem, [0])
    baseline = _score(problem, Candidate("constant"), seconds)["reduced"]
    return TableScores(
        describe_problem(problem),
        ensembler,
        baseline,
        np.array([baseline if cell["error"] else cell["reduced"] for cell in cells]),
        np.array([np.inf if cell["error"] else ensembler.loss(cell["reduced"]) for cell in cells]),
        np.array([cell["seconds"] for cell in cells]),
        seconds,
    )


def _holdout_problem(X: Any, y: Any, task: str) -> Problem:
    table, target = Schema.infer_and_read(X)[1], Target.infer(y, task)
    codes = target.encode(y)
    check_lengths(table, codes)
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(codes))[:_MAX_ROWS]
    table, codes = table.take(rows), codes[rows]
    splits = k_fold(codes, target.task, None, 3, rng, first_only=True)
    return Problem(
        table,
        codes,
        target.task,
        np.ones(len(codes)),
        splits,
        assign_crossfit_folds(splits, codes, target.task, None, rng),
        resolve_metric(None, target.classes, codes),
        seed=0,
    )


def _store(pipeline: Candidate, path: Path, outcome: Outcome) -> None:
    result = outcome.value or {"reduced": None, "seconds": outcome.seconds}
    SCORE.write(path, result | {"pipeline": pipeline, "error": outcome.error})


def _score(problem: Problem, pipeline: Candidate, seconds: float) -> dict[str, Any]:
    fit = fit_fold(problem, pipeline, 0, seconds)
    predictions = assemble(problem, pipeline, {0: fit}).predictions
    return {"reduced": Ensembler(problem, [0]).reduce(predictions), "seconds": fit.seconds}
