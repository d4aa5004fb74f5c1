"""The first candidates for a table with text or a wide sparse matrix."""

from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import Problem


def text_candidates(problem: Problem) -> list[Candidate]:
    """A linear model of all the words is quick, and other learners see only their summaries."""
    if not problem.table.texts.shape[1] and not problem.features.has_wide_sparse:
        return []
    return [Candidate("linear", {"features": "terms"}, "shape")]
