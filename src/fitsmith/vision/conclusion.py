"""From a finished search to the model, with an honest score."""

from typing import Any

import numpy as np

from fitsmith.data import Target, class_priors
from fitsmith.estimators.record import search_record, validation_sample
from fitsmith.evaluation.blend import decide, sharpen
from fitsmith.evaluation.calibration import calibrate
from fitsmith.evaluation.losses import LOG, SURE, standard_errors
from fitsmith.evaluation.metrics import Metric
from fitsmith.runtime.printing import counted
from fitsmith.vision.layout import Layout
from fitsmith.vision.model import ImageModel
from fitsmith.vision.search import ImageSearch

_PARTS = 5
_FEW_IMAGES = 30


def conclude(
    search: ImageSearch, layout: Layout, target: Target, settings: dict[str, Any]
) -> ImageModel:
    board = search.board
    if board.leader is None or (chances := board.leader.result.chances) is None:
        raise ValueError("No network was trained.")
    data, metric, result = board.data, board.metric, board.leader.result
    y, weight = data.y[data.valid[: len(chances)]], np.ones(len(chances))
    held_out, labels = _cross_fitted(metric, y, chances)
    shares = class_priors(data.y[data.train], np.ones(len(data.train)), data.n_classes)
    guess = np.tile(shares, (len(y), 1))
    by_labels = metric.takes == "labels"
    notices = list(board.notices)
    if len(y) < _FEW_IMAGES:
        notices.append(f"The validation score rests on only {counted(len(y), 'image')}.")
    elif standard_errors(LOG.by_row(y, guess) - LOG.by_row(y, held_out)) < SURE:
        notices.append("The model is no better than guessing. Give it more images or more time.")
    score = metric.score(y, labels if by_labels else held_out, weight)
    record = search_record(
        metric,
        score=score,
        baseline=metric.score(y, guess.argmax(axis=1) if by_labels else guess, weight),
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
    power, favours = _calibration(metric, y, chances)
    return ImageModel(
        layout,
        result.refit or result.run.network,
        power,
        favours,
        len(data.y),
        target=target,
        settings=settings,
        record=record,
        validation=validation_sample(y, held_out, weight),
    )


def _calibration(metric: Metric, y: np.ndarray, chances: np.ndarray) -> tuple[float, np.ndarray]:
    """A few images say too little to move the threshold."""
    power, favours = calibrate(metric, y, chances, np.ones(len(y)))
    return power, favours if len(y) >= _FEW_IMAGES else np.ones(len(favours))


def _cross_fitted(
    metric: Metric, y: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's chances and label, by a calibration that was fitted without it."""
    held_out, labels = chances.copy(), chances.argmax(axis=1)
    parts = np.arange(len(y)) % _PARTS
    for part in np.unique(parts) if len(y) > 1 else ():
        own = parts == part
        power, favours = _calibration(metric, y[~own], chances[~own])
        held_out[own] = sharpen(chances[own], power)
        labels[own] = decide(held_out[own], favours)
    return held_out, labels
