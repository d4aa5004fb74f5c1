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
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.splits import group_codes
from fitsmith.runtime import count_slots
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Loop
from fitsmith.runtime.progress import Progress
from fitsmith.runtime.threads import warning_filters_kept
from fitsmith.vision.conclusion import conclude
from fitsmith.vision.data import read_data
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
from fitsmith.vision.layout import LARGEST_SIDE, Layout, side_of, with_side
from fitsmith.vision.leaderboard import NetworkLeaderboard
from fitsmith.vision.model import ImageModel
from fitsmith.vision.plan import CPU, GPU, Plan
from fitsmith.vision.search import ImageSearch

_SMALL_SIDE = 32
"""Every plan takes images of up to this size as they are."""
_FASTEST_GPU = 1e15
"""Operations a second. A GPU is not ready to be timed yet, and shrinks images at little cost."""


def run_search(
    given: Any,
    labels: Any,
    groups: Any,
    *,
    budget: Budget,
    metric: Any,
    backbones: list[Any],
    augment: bool,
    device: str | None,
    image_size: int | None,
    seed: int,
    settings: dict[str, Any],
    progress: Progress,
) -> Callable[[], ImageModel]:
    """Gives the closing step, which makes the model."""
    if not budget.scheduler:
        check_device(device)
    images, target = Images(given), Target.infer(labels, "classification")
    y = target.encode(labels)
    if len(y) != len(images):
        raise ValueError(f"There are {len(images):,} images, but {len(y):,} labels.")
    metric, groups = resolve_metric(metric, target.classes, y), group_codes(groups, len(y))
    downloads, rng = [Download(source) for source in backbones], np.random.default_rng(seed)
    with warning_filters_kept(), borrowed(count_slots(-1) if budget.scheduler else budget.slots):
        here = device_named("cpu" if budget.scheduler else device)
        with starting_up(here):
            layout = images.natural_layout()
            side = image_size or _useful_side(layout, len(y), bool(backbones), budget, here)
            layout = replace(layout, size=with_side(layout.size, side))
            data, notices = read_data(images, y, groups, layout, budget, device, rng)
        data.fixed_size = image_size is not None
        with closing(data.pixels):
            board = NetworkLeaderboard(data, [metric], Loop(budget, progress))
            board.notices += notices
            search = ImageSearch(board, layout, downloads, augment, rng)
            search.run()
        release_memory()
    if not settings.get("verbose"):  # or the summary shows them
        for notice in board.notices:
            warnings.warn(notice, stacklevel=3)
    return partial(conclude, search, layout, target, settings)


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
