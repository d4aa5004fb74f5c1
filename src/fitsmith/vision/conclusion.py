"""From a finished search to the model, with a cross-fitted score."""

from typing import Any

import numpy as np

from fitsmith.data import Target, class_priors
from fitsmith.estimators.record import search_record
from fitsmith.estimators.uncertainty import calibrate_uncertainty
from fitsmith.estimators.validation import OutOfFold
from fitsmith.evaluation.blend import apply_temperature, choose_labels
from fitsmith.evaluation.calibration import calibrate
from fitsmith.evaluation.losses import LOG, SIGNIFICANT, standard_errors
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.splits import fold_masks
from fitsmith.runtime.printing import counted
from fitsmith.vision.layout import Layout
from fitsmith.vision.model import ImageModel
from fitsmith.vision.search import ImageSearch

_CROSSFIT_FOLDS = 5
_FEW_IMAGES = 30


def conclude(
    search: ImageSearch, layout: Layout, target: Target, settings: dict[str, Any]
) -> ImageModel:
    board = search.board
    if board.leader is None or (probabilities := board.leader.result.predictions) is None:
        raise ValueError("No network was trained.")
    data, metric, result = board.data, board.metric, board.leader.result
    y, weight = data.y[data.valid[: len(probabilities)]], np.ones(len(probabilities))
    held_out, labels = _cross_fitted(metric, y, probabilities)
    shares = class_priors(data.y[data.train], np.ones(len(data.train)), data.outputs.count)
    baseline = np.tile(shares, (len(y), 1))
    by_labels = metric.takes == "labels"
    notices = list(board.notices)
    if len(y) < _FEW_IMAGES:
        notices.append(f"The validation score rests on only {counted(len(y), 'image')}.")
    elif standard_errors(LOG.by_row(y, baseline) - LOG.by_row(y, held_out)) < SIGNIFICANT:
        notices.append(
            "The model is no better than the baseline. Give it more images or more time."
        )
    score = metric.score(y, labels if by_labels else held_out, weight)
    record = search_record(
        metric,
        score=score,
        baseline=metric.score(y, baseline.argmax(axis=1) if by_labels else baseline, weight),
        validation=counted(len(y), "held-out image"),
        stop_reason=board.loop.stop_reason,
        leaderboard=[
            entry.columns()
            | ({"weight": 1.0, "score": score} if entry is board.leader.entry else {})
            for entry in board.entries
        ],
        notices=notices,
        seconds=board.budget.elapsed,
    )
    inverse_temperature, class_weights = _calibration(metric, y, probabilities)
    out_of_fold = OutOfFold(y, held_out, weight, data.valid[: len(y)], data.given)
    return ImageModel(
        layout,
        result.refit or result.run.network,
        inverse_temperature,
        class_weights,
        len(data.y),
        target=target,
        settings=settings,
        record=record,
        aggregates=out_of_fold.aggregates(target.task, class_weights, metric.positive),
        uncertainty=calibrate_uncertainty(out_of_fold),
        out_of_fold=out_of_fold,
    )


def _calibration(
    metric: Metric, y: np.ndarray, probabilities: np.ndarray
) -> tuple[float, np.ndarray]:
    """A few images say too little to move the threshold."""
    inverse_temperature, class_weights = calibrate(metric, y, probabilities, np.ones(len(y)))
    return inverse_temperature, class_weights if len(y) >= _FEW_IMAGES else np.ones(
        len(class_weights)
    )


def _cross_fitted(
    metric: Metric, y: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probabilities and label, by a calibration that was fitted without it."""
    held_out, labels = probabilities.copy(), probabilities.argmax(axis=1)
    for own in fold_masks(np.arange(len(y)) % _CROSSFIT_FOLDS) if len(y) > 1 else ():
        inverse_temperature, class_weights = _calibration(metric, y[~own], probabilities[~own])
        held_out[own] = apply_temperature(probabilities[own], inverse_temperature)
        labels[own] = choose_labels(held_out[own], class_weights)
    return held_out, labels
