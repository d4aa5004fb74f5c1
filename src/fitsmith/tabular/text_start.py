"""The first candidates for a table with text, images or a wide sparse matrix."""

from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import Problem

_ON_EMBEDDINGS: list[tuple[str, dict]] = [
    ("kernel", {"features": "embedded", "rounds": 0}),
    ("neural_net", {"features": "embedded", "layers": 1, "width": 256, "epochs": 12, "waves": 0}),
]
"""Small settings, as the encoder has done most of the learning."""
_FEW_OTHER_COLUMNS = 3
"""With more beside the text, they may well matter most, and a model of words underfits them."""


def text_candidates(problem: Problem) -> list[Candidate]:
    """A linear model of all the words is quick, and other learners see only their summaries."""
    has_terms = problem.table.texts.shape[1] or problem.features.has_wide_sparse
    starts = [("linear", {"features": "terms"})] if has_terms else []
    if problem.features.embedded or problem.table.images is not None:
        starts = [("linear", {"features": "embedded_terms"}), *_ON_EMBEDDINGS, *starts]
    starts = starts if is_mostly_text(problem) else starts[:1]
    return [Candidate(learner, params, "shape") for learner, params in starts]


def is_mostly_text(problem: Problem) -> bool:
    others = problem.table.numbers.shape[1] + len(problem.table.cardinalities)
    return others <= _FEW_OTHER_COLUMNS
