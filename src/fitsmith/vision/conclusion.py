"""From a finished search to the model, with a cross-fitted score."""

from typing import Any

import numpy as np

from fitsmith.data import Target
from fitsmith.data.images.layout import Layout
from fitsmith.data.targets import Targets
from fitsmith.estimators.record import search_record
from fitsmith.estimators.several import joint_record
from fitsmith.estimators.uncertainty import calibrate_uncertainty
from fitsmith.estimators.validation import OutOfFold
from fitsmith.evaluation.adjustment import cross_fitted_adjustment
from fitsmith.evaluation.blend import apply_temperature, choose_labels
from fitsmith.evaluation.calibration import calibrate
from fitsmith.evaluation.losses import SIGNIFICANT, standard_errors
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.splits import fold_masks
from fitsmith.runtime.printing import counted
from fitsmith.vision.leaderboard import NetworkLeaderboard
from fitsmith.vision.model import ImageModel, NetworkModel, SeveralTargetsImageModel
from fitsmith.vision.outputs import Values
from fitsmith.vision.search import ImageSearch

_CROSSFIT_FOLDS = 5
_FEW_IMAGES = 30


def conclude(
    search: ImageSearch, layout: Layout, target: Target | Targets, settings: dict[str, Any]
) -> NetworkModel:
    board, data = search.board, search.board.data
    if board.leader is None:
        raise ValueError("No network was trained.")
    rows, predictions = board.leader.rows, board.leader.predictions
    shared: dict[str, Any] = {
        "layout": layout,
        "network": board.leader.result.final_network,
        "n_images": len(data.train if data.valid_is_given else data.y),
        "settings": settings,
    }
    targets = target.each if isinstance(target, Targets) else [target]
    parts = [
        _of_target(board, at, targets[at], rows[known], y, own, shared)
        for at, (known, y, own) in enumerate(data.outputs.by_target(data.y[rows], predictions))
    ]
    if len(parts) == 1:
        parts[0].record["notices"][:0] = board.notices
        return parts[0]
    record = joint_record(parts, list(board.notices))
    record |= {"leaderboard": _leaderboard(board, record["score"]), "seconds": board.budget.elapsed}
    record["validation"] = _described(board, len(rows))
    return SeveralTargetsImageModel(parts=parts, record=record, **shared)


def _of_target(
    board: NetworkLeaderboard,
    at: int,
    target: Target,
    rows: np.ndarray,
    y: np.ndarray,
    predictions: np.ndarray,
    shared: dict[str, Any],
) -> ImageModel:
    data, metric, weight = board.data, board.metrics[at], np.ones(len(y))
    outputs, masks = data.outputs, fold_masks(np.arange(len(y)) % _CROSSFIT_FOLDS)
    own: dict[str, Any] = {"inverse_temperature": 1.0, "label_weights": np.ones(0)}
    constant = outputs.baseline(data.y[data.train])
    if outputs.task.has_several_targets:
        own["output"], constant = (at, outputs.count), constant[at]
        constant = constant if target.classes is None else np.array([1 - constant, constant])
    baseline = np.full(predictions.shape, constant)
    if isinstance(outputs, Values):
        own["scaling"], held_out = outputs.scalings[at], predictions
        if len(y) >= _FEW_IMAGES:
            given = y, predictions, weight, outputs.scalings[at].floor, masks
            own["adjustment"], held_out = cross_fitted_adjustment(metric.error, *given)
        labels, class_weights = held_out, None
    else:
        held_out, labels = _cross_fitted(metric, y, predictions, masks)
        own["inverse_temperature"], class_weights = _calibration(metric, y, predictions)
        own["label_weights"] = class_weights
    by_labels = metric.takes == "labels"
    score = metric.score(y, labels if by_labels else held_out, weight)
    record = search_record(
        metric,
        score=score,
        baseline=metric.score(y, baseline.argmax(axis=1) if by_labels else baseline, weight),
        validation=_described(board, len(y)),
        stop_reason=board.loop.stop_reason,
        leaderboard=_leaderboard(board, score),
        notices=_notices(metric, y, held_out, baseline),
        seconds=board.budget.elapsed,
    )
    out_of_fold = OutOfFold(y, held_out, weight, rows, data.given)
    return ImageModel(
        **shared,
        **own,
        target=target,
        record=record,
        aggregates=out_of_fold.aggregates(target.task, class_weights, metric.positive),
        uncertainty=calibrate_uncertainty(out_of_fold),
        out_of_fold=out_of_fold,
    )


def _described(board: NetworkLeaderboard, count: int) -> str:
    data, leader = board.data, board.leader
    is_held_out = leader is None or np.isin(leader.rows, data.valid).all()
    kind = "given" if data.valid_is_given else "held-out" if is_held_out else "cross-validated"
    return counted(count, f"{kind} image")


def _leaderboard(board: NetworkLeaderboard, score: float) -> list[dict[str, Any]]:
    kept = board.leader and board.leader.entry
    return [
        entry.columns() | ({"weight": 1.0, "score": score} if entry is kept else {})
        for entry in board.entries
    ]


def _notices(
    metric: Metric, y: np.ndarray, held_out: np.ndarray, baseline: np.ndarray
) -> list[str]:
    if len(y) < _FEW_IMAGES:
        return [f"The validation score rests on only {counted(len(y), 'image')}."]
    gains = metric.loss.by_row(y, baseline) - metric.loss.by_row(y, held_out)
    if standard_errors(gains) < SIGNIFICANT:
        return ["The model is no better than the baseline. Give it more images or more time."]
    return []


def _calibration(
    metric: Metric, y: np.ndarray, probabilities: np.ndarray
) -> tuple[float, np.ndarray]:
    """A few images say too little to move the threshold."""
    inverse_temperature, class_weights = calibrate(metric, y, probabilities, np.ones(len(y)))
    if len(y) < _FEW_IMAGES:
        class_weights = np.ones(len(class_weights))
    return inverse_temperature, class_weights


def _cross_fitted(
    metric: Metric, y: np.ndarray, probabilities: np.ndarray, masks: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probabilities and label, by a calibration that was fitted without it."""
    held_out, labels = probabilities.copy(), probabilities.argmax(axis=1)
    for own in masks if len(y) > 1 else ():
        inverse_temperature, class_weights = _calibration(metric, y[~own], probabilities[~own])
        held_out[own] = apply_temperature(probabilities[own], inverse_temperature)
        labels[own] = choose_labels(held_out[own], class_weights)
    return held_out, labels
