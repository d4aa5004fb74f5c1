"""What a user should hear before trusting a score."""

import math

import numpy as np

from fitsmith.data import Schema
from fitsmith.estimators.record import FOUND_NOTHING, describe_failures
from fitsmith.evaluation.losses import SIGNIFICANT
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import LEARNERS
from fitsmith.tabular.growth import MEMORY_CUT
from fitsmith.tabular.search import EnsembleSearch

_ALMOST_PERFECT = 0.01
"""Of the baseline's error. Legitimate columns seldom explain this much."""
_MOST_OF_A_TEXT = 0.9
"""Reading this share of a column's characters loses too little to mention."""


def search_notices(search: EnsembleSearch, held_out: np.ndarray, baseline: np.ndarray) -> list[str]:
    notices = []
    if failed := [entry for entry in search.entries if entry.error]:
        notices.append(describe_failures(len(failed), failed[0].candidate.learner, failed[0].error))
    for entry, _ in search.leaderboard.members()[:1]:
        wanted = min(entry.candidate.rows or math.inf, LEARNERS[entry.candidate.learner].most_rows)
        if entry.sample and entry.sample < MEMORY_CUT * wanted:
            notices.append(f"Memory allowed the leading model only {entry.sample:,} of the rows.")
    if not search.leaderboard.has_model:
        notices.append("No learner finished, so the model is only the baseline. Give it more time.")
    elif search.leaderboard.ensembler.z_over_baseline(held_out, baseline) < SIGNIFICANT:
        notices.append(FOUND_NOTHING)
    elif search.leaderboard.losses[-1] < search.leaderboard.losses[0] * (
        _ALMOST_PERFECT if search.problem.task.is_classification else _ALMOST_PERFECT**2
    ):
        notices.append("The score is almost perfect. Check that no column holds the answer.")
    return notices


def text_notices(problem: Problem, schema: Schema) -> list[str]:
    limits = zip(schema.text_sources, problem.features.text_limits, strict=True)
    return [
        f"Only the first {reach:,} characters of each text in {name!r} are read, which is "
        f"{share:.0%} of the column."
        for name, (reach, _, share) in limits
        if share < _MOST_OF_A_TEXT
    ]
