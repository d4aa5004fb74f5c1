"""From the arguments of `fit` to a model."""

import math
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from fitsmith.data import Target
from fitsmith.data.images.layout import LARGEST_SIDE, Layout, side_of, with_side
from fitsmith.data.targets import Targets
from fitsmith.data.words import listing
from fitsmith.estimators.given_validation import scorable_rows
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.several import metrics_of, strata
from fitsmith.evaluation.splits import group_codes
from fitsmith.runtime import count_slots
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Loop
from fitsmith.runtime.progress import Progress
from fitsmith.runtime.threads import warning_filters_kept
from fitsmith.vision.conclusion import conclude
from fitsmith.vision.data import Data, GivenImages, read_data
from fitsmith.vision.downloads import Download
from fitsmith.vision.gpu import release_memory
from fitsmith.vision.hardware import (
    borrowed,
    check_device,
    device_named,
    starting_up,
    training_speed,
)
from fitsmith.vision.images import Images
from fitsmith.vision.leaderboard import NetworkLeaderboard
from fitsmith.vision.model import NetworkModel
from fitsmith.vision.outputs import Outputs
from fitsmith.vision.plan import CPU, GPU, Plan
from fitsmith.vision.search import ImageSearch

_FIRST_KNOWN = 2
"""Validation images for each of several targets, that every score takes."""
_SMALL_SIDE = 32
"""Every plan takes images of up to this size as they are."""
_FASTEST_GPU = 1e15
"""Operations a second. A GPU is not ready to be timed yet, and shrinks images at little cost."""


def run_search(
    given: Any,
    labels: Any,
    groups: Any,
    validation: tuple[Any, Any] | None,
    *,
    target: Target | Targets,
    budget: Budget,
    metric: Any,
    backbones: list[Any],
    augment: bool,
    device: str | None,
    image_size: int | None,
    seed: int,
    settings: dict[str, Any],
    progress: Progress,
) -> Callable[[], NetworkModel]:
    """Gives the closing step, which makes the model."""
    if not budget.scheduler:
        check_device(device)
    images, y = _encoded(given, labels, target)
    if isinstance(target, Targets):
        metrics = metrics_of(metric, target, y)
    else:
        metrics = [resolve_metric(metric, target.classes, y)]
    groups, outputs = group_codes(groups, len(y)), Outputs.of(target.task, metrics, y)
    downloads, rng = [Download(source) for source in backbones], np.random.default_rng(seed)
    notices: list[str] = []
    training = GivenImages(images, y, _strata(target, y), rng.permutation(_with_targets(y)))
    scored = validation and _validation(*validation, target, metrics[0], rng, notices)
    with warning_filters_kept(), borrowed(count_slots(-1) if budget.scheduler else budget.slots):
        here = device_named("cpu" if budget.scheduler else device)
        with starting_up(here):
            layout = images.natural_layout()
            side = image_size or _useful_side(layout, len(y), bool(backbones), budget, here)
            layout = replace(layout, size=with_side(layout.size, side))
            data, found = read_data(training, scored, groups, outputs, layout, budget, device, rng)
        data.fixed_size = image_size is not None
        with closing(data.pixels):
            _check_known(data, target)
            board = NetworkLeaderboard(data, metrics, Loop(budget, progress))
            board.notices += notices + found
            search = ImageSearch(board, layout, downloads, augment, rng)
            search.run()
        release_memory()
    if not settings.get("verbose"):  # or the summary shows them
        for notice in board.notices:
            warnings.warn(notice, stacklevel=3)
    return partial(conclude, search, layout, target, settings)


def _encoded(
    given: Any, labels: Any, target: Target | Targets, allow_unseen: bool = False
) -> tuple[Images, np.ndarray]:
    images = Images(given)
    y = (
        target.encode(labels)
        if isinstance(target, Targets)
        else target.encode(labels, allow_unseen)
    )
    if len(y) != len(images):
        noun = "values" if target.task.is_regression else "labels"
        noun = f"rows of {noun}" if y.ndim == 2 else noun
        raise ValueError(f"There are {len(images):,} images, but {len(y):,} {noun}.")
    return images, y


def _with_targets(y: np.ndarray) -> np.ndarray:
    """The rows that have one at least."""
    return np.flatnonzero(~np.isnan(y.reshape(len(y), -1)).all(axis=1))


def _strata(target: Target | Targets, y: np.ndarray) -> np.ndarray:
    return strata(target, y) if isinstance(target, Targets) else y


def _validation(
    given: Any,
    labels: Any,
    target: Target | Targets,
    metric: Metric,
    rng: np.random.Generator,
    notices: list[str],
) -> GivenImages:
    try:
        images, y = _encoded(given, labels, target, allow_unseen=True)
        if isinstance(target, Targets):
            rows = _with_targets(y)
        else:
            rows = scorable_rows(labels, y, np.ones(len(y)), target, metric, notices)
    except ValueError as error:
        raise ValueError(f"In validation: {error}") from None
    return GivenImages(images, y, _strata(target, y), rng.permutation(rows))


def _check_known(data: Data, target: Target | Targets) -> None:
    """Each of several targets must be scored. Its rows go first, as a job may score only some."""
    if isinstance(target, Targets):
        known = ~np.isnan(data.y[data.valid])
        if lacking := [n for n, has in zip(target.names, known.any(0), strict=True) if not has]:
            raise ValueError(
                f"No validation image has a value for {listing(lacking)}. Give more, or leave "
                "that out."
            )
        is_first = (known & (known.cumsum(axis=0) <= _FIRST_KNOWN)).any(axis=1)
        data.valid = data.valid[np.argsort(~is_first, kind="stable")]


def _useful_side(
    layout: Layout, n_images: int, pretrained: bool, budget: Budget, device: torch.device
) -> float:
    """Keeping images any larger would only slow the training down."""
    side = min(side_of(layout.size), LARGEST_SIDE)
    if pretrained or budget.scheduler or side <= _SMALL_SIDE:
        return side
    speed, recipe = _FASTEST_GPU, GPU
    if budget.n_models:
        speed, recipe = math.inf, CPU
    elif device.type == "cpu":
        speed, recipe = training_speed(device, budget.left), CPU
    return side_of(Plan.of(n_images, layout, speed * max(budget.left, 0.1), recipe=recipe).size)
