"""What a user should hear before trusting a score."""

import math

import numpy as np

from fitsmith.data import Schema
from fitsmith.estimators.record import FOUND_NOTHING, describe_failures
from fitsmith.evaluation.losses import SURE
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import LEARNERS
from fitsmith.tabular.search import Search

_ALMOST_PERFECT = 0.01
_MOST_OF_A_TEXT = 0.9


def search_notices(search: Search, held_out: np.ndarray, baseline: np.ndarray) -> list[str]:
    notices = []
    if failed := [entry for entry in search.entries if entry.error]:
        notices.append(describe_failures(len(failed), failed[0].candidate.learner, failed[0].error))
    for entry, _ in search.standings.members()[:1]:
        wanted = min(entry.candidate.rows or math.inf, LEARNERS[entry.candidate.learner].most_rows)
        if entry.sample and entry.sample < 0.9 * wanted:
            notices.append(f"Memory allowed the leading model only {entry.sample:,} of the rows.")
    if len(search.standings.kept) == 1:
        notices.append("No learner finished, so the model only guesses. Give it more time.")
    elif search.standings.ensembler.sureness(held_out, baseline) < SURE:
        notices.append(FOUND_NOTHING)
    elif search.standings.losses[-1] < search.standings.losses[0] * (
        _ALMOST_PERFECT if search.problem.n_classes else _ALMOST_PERFECT**2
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
