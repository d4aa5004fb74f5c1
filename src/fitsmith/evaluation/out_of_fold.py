"""A candidate's folds put together: where to stop, and what it predicts for unseen rows."""

from dataclasses import dataclass

import numpy as np

from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.fitting import Candidate, FoldFit
from fitsmith.evaluation.losses import ABSOLUTE
from fitsmith.evaluation.problem import Problem


@dataclass(eq=False)
class Scored:
    candidate: Candidate
    bag: Bag
    predictions: np.ndarray
    """For the scored rows of its folds."""
    seconds: float
    refit: Candidate
    """The settings that a refit on all rows would use."""
    last_stage: int


def assemble(problem: Problem, candidate: Candidate, fits: dict[int, FoldFit]) -> Scored:
    """Stop all folds at the stage that is best over them all.

    Each part's predictions come from the stage that is best on the other parts. Stopping where a
    row's own fold looks best would flatter the learners that have the most stages to pick from.
    """
    folds = sorted(fits)
    rows = problem.scored_rows(folds)
    scaling = candidate.scaling(problem)
    y, weight = problem.y[rows], problem.weight[rows]
    standard = scaling.apply(y) if scaling else y
    part = np.unique(problem.part[rows], return_inverse=True)[1]
    staged = np.array(
        [
            np.concatenate([_clamped(fits[fold], position) for fold in folds])
            for position in range(max(len(fit.stages) for fit in fits.values()))
        ]
    )
    losses = np.array(
        [np.bincount(part, weight * problem.metric.loss.by_row(standard, each)) for each in staged]
    )
    total = losses.sum(axis=1, keepdims=True)
    best = int(total.argmin())
    honest = (total - losses).argmin(axis=0) if losses.shape[1] > 1 else np.array([best])
    predictions = staged[honest[part], np.arange(len(rows))]
    if scaling:
        if problem.metric.loss != ABSOLUTE:
            scaling = scaling.unbiased(y, predictions, weight)
        predictions = scaling.invert(predictions)
    # The first folds of a time-ordered split have seen too little to join the bag.
    fullest = max((fits[fold] for fold in folds), key=lambda fit: fit.shared["offered"])
    kept = [fits[f] for f in folds if fits[f].shared["offered"] >= 0.7 * fullest.shared["offered"]]
    states, shares = [fit.state(best) for fit in kept], [1 / len(kept)] * len(kept)
    bag = Bag(fullest.params["features"], problem.n_classes, scaling, states, shares)
    return Scored(
        candidate,
        bag,
        predictions,
        seconds=sum(fit.seconds for fit in fits.values()),
        refit=Candidate(candidate.learner, fullest.params, rows=candidate.rows),
        last_stage=fullest.stages[min(best, len(fullest.stages) - 1)].index,
    )


def _clamped(fit: FoldFit, position: int) -> np.ndarray:
    return fit.stages[min(position, len(fit.stages) - 1)].predictions
