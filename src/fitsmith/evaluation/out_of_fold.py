"""A candidate's folds put together: early stopping across them, and its predictions."""

from dataclasses import dataclass, replace

import numpy as np

from fitsmith.evaluation.adjustment import lowest_point, some_rows, spanning
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.fitting import Candidate, FoldFit
from fitsmith.evaluation.losses import LEAST_SQUARES, LOG, SQUARED, Loss
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.scaling import Scaling
from fitsmith.learners.objectives import MEAN

_LEAST_SHARE_OF_ROWS = 0.7
"""Of the largest fold's. The first folds of a time-ordered split see too little to be kept."""


@dataclass(eq=False)
class Scored:
    candidate: Candidate
    bag: Bag
    predictions: np.ndarray
    """For the scored rows of its folds."""
    seconds: float
    refit: Candidate
    """The settings that a refit on all rows would use."""
    last_checkpoint: int


def assemble(problem: Problem, candidate: Candidate, fits: dict[int, FoldFit]) -> Scored:
    """Stop all folds at the checkpoint that is best over them all.

    Each cross-fitting fold's predictions come from the checkpoint that is best on the others.
    Stopping where a row's own fold looks best would flatter the learners with many checkpoints.
    """
    folds = sorted(fits)
    rows = problem.scored_rows(folds)
    scaling = candidate.scaling(problem)
    y = np.concatenate([candidate.targets(problem, problem.splits[f][1], f) for f in folds])
    weight = problem.weight[rows]
    standard = scaling.apply(y) if scaling else y
    crossfit_folds = np.unique(problem.crossfit_folds[rows], return_inverse=True)[1]
    by_checkpoint = np.array(
        [
            np.concatenate([fits[fold].checkpoint(position).predictions for fold in folds])
            for position in range(max(len(fit.checkpoints) for fit in fits.values()))
        ]
    )
    training = candidate.training_loss(problem)
    by_row, counted = (
        (training.objective if scaling else LOG).by_row,
        training.weights(problem.y[rows], weight),
    )
    losses = np.array(
        [np.bincount(crossfit_folds, counted * by_row(standard, each)) for each in by_checkpoint]
    )
    total = losses.sum(axis=1, keepdims=True)
    best = int(total.argmin())
    best_elsewhere = (total - losses).argmin(axis=0) if losses.shape[1] > 1 else np.array([best])
    predictions = by_checkpoint[best_elsewhere[crossfit_folds], np.arange(len(rows))]
    if scaling:
        # A period's level is known to the refit, so missing it must not move the scale as well.
        level = _missed_levels(problem, folds, standard - predictions) if problem.forward else 0
        if (loss := problem.metric.loss) == SQUARED and training == LEAST_SQUARES:
            scaling = scaling.unbiased(y, predictions + level, weight)
        elif not candidate.is_baseline and (not problem.forward or training.objective == MEAN):
            log_link = training.objective.log_link
            scaling = _recentred(scaling, log_link, loss, y, predictions + level, weight)
        predictions = scaling.invert(predictions)
        if not candidate.is_baseline:
            predictions = problem.with_trend(predictions, folds)
    fullest = max((fits[fold] for fold in folds), key=lambda fit: fit.shared["offered"])
    kept = [
        fits[f]
        for f in folds
        if fits[f].shared["offered"] >= _LEAST_SHARE_OF_ROWS * fullest.shared["offered"]
    ]
    kept = [fullest] if problem.forward else kept  # each period has a trend of its own
    states, shares = [fit.state(best) for fit in kept], [1 / len(kept)] * len(kept)
    bag = Bag(
        fullest.params["features"],
        problem.task,
        scaling,
        states,
        shares,
        not candidate.is_baseline,
    )
    return Scored(
        candidate,
        bag,
        predictions,
        seconds=sum(fit.seconds for fit in fits.values()),
        refit=Candidate(candidate.learner, fullest.params, rows=candidate.rows),
        last_checkpoint=fullest.checkpoint(best).index,
    )


def _missed_levels(problem: Problem, folds: list[int], residuals: np.ndarray) -> np.ndarray:
    """For each scored row, the mean residual of its period."""
    sizes = [len(problem.splits[fold][1]) for fold in folds]
    return np.repeat(problem.fold_means(residuals, folds), sizes)


def _recentred(
    scaling: Scaling,
    log_link: bool,
    loss: Loss,
    y: np.ndarray,
    standard: np.ndarray,
    weight: np.ndarray,
) -> Scaling:
    """Move the scale to where unseen rows have the least loss, whatever the learner aimed at."""
    rows = some_rows(len(y))
    y, standard, weight = y[rows], standard[rows], weight[rows]
    unit = (float(np.ptp(y)) or 1.0) if loss.unit_free else 1.0

    def moved(step: float) -> Scaling:
        if log_link:
            return replace(scaling, spread=scaling.spread * float(np.exp(step)))
        return replace(scaling, centre=scaling.centre + step * scaling.spread)

    def error(step: float) -> float:
        return loss.mean(y / unit, moved(step).invert(standard) / unit, weight)

    steps = np.linspace(-1, 1, 5) if log_link else spanning(scaling.apply(y) - standard)
    return moved(lowest_point(error, np.append(0, steps)))
