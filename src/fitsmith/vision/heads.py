"""A linear head on a frozen backbone, at a resolution that the budget can afford."""

import math
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fitsmith.runtime import clock
from fitsmith.vision.data import Data
from fitsmith.vision.flips import harmless_flips
from fitsmith.vision.hardware import device_named, working_on
from fitsmith.vision.layout import side_of, with_side
from fitsmith.vision.training import Result, Run

if TYPE_CHECKING:
    from fitsmith.vision.backbones import Pretrained

_TRAINING_COST = 3.2
"""Of a step on an image, in forward passes."""
_LEAST_SIDES = 96, 128
"""For tiny images and for photographs. Below it, a backbone loses more than its speed wins back."""
_ENLARGEMENTS = 3, 4.5
"""The least and the most that are of use to a tiny image."""
_WANTED_EPOCHS = 4
_MOST_IMAGES = 20_000
_FLIP_ROWS = 100
_PENALTIES = 10.0 ** np.arange(-2.5, 1.1, 0.5)
"""As multiples of the count of features."""


def fit_head(data: Data, run: Run, seconds: float, tuning: float, may_flip: bool) -> Result:
    """Takes `seconds` at most. The resolution suits fine-tuning for `tuning` more."""
    deadline, network = clock.now() + seconds, cast("Pretrained", run.network)
    with working_on(network, device_named(data.device)), torch.no_grad():
        if not run.seen:  # or it has a head already, and keeps its size
            _choose_size(data, network, tuning)
        share = 0.2 if may_flip else 0.25
        held = _features(data, network, data.valid, share * (deadline - clock.now()))
        flip_rows = min(len(held) // 2 + 2, _FLIP_ROWS)
        # The flips are tested on as many images as validation took, at most.
        share = 0.65 if may_flip else 0.9
        rows = data.train[:_MOST_IMAGES]
        started = clock.now()
        seen = _features(data, network, rows, share * (deadline - started))
        speed = len(seen) / max(clock.now() - started, 1e-9)
        rows, valid = rows[: len(seen)], data.valid[: len(held)]
        if len(rows) < min(len(data.train), 2 * data.outputs.count):
            raise TimeoutError("it is too slow for this budget")
        centre, spread, weight, bias = _ridge(seen, data.y[rows], data.outputs.count)
        fitted = network.with_head(centre, spread, weight, bias)
        everything = torch.cat([seen, held]), data.y[np.append(rows, valid)]
        refit = network.with_head(*_ridge(*everything, data.outputs.count))
        raw = F.linear((held - centre) / spread, weight, bias)
        predictions = data.outputs.predictions(raw.numpy())
        flips = harmless_flips(data, fitted, predictions[:flip_rows]) if may_flip else 0
    run.network, run.seen = fitted.cpu(), len(rows)
    return Result(run, predictions, speed / _TRAINING_COST, flips=flips, refit=refit.cpu())


def _choose_size(data: Data, network: "Pretrained", tuning: float) -> None:
    stored = data.pixels.shape[:2]
    least = float(np.clip(_ENLARGEMENTS[0] * side_of(stored), *_LEAST_SIDES))
    side = min(max(_ENLARGEMENTS[1] * side_of(stored), least), network.largest_side)
    if data.fixed_size:
        side = side_of(stored)
    elif math.isfinite(tuning) and side > least:
        network.size = with_side(stored, least, network.grain, 2 * network.grain)
        _speed(data, network)  # the first pass is slow
        passes = _speed(data, network) * tuning / (_TRAINING_COST * _WANTED_EPOCHS * len(data.y))
        side = min(side, side_of(network.size) * max(1, passes**0.5))
    network.size = with_side(stored, side, network.grain, 2 * network.grain)


def _speed(data: Data, network: "Pretrained") -> float:
    """Images a second, forwards."""
    rows = data.train[:8] if network.device.type == "cpu" else next(network.batches(data.train))
    started = clock.now()
    network.raw_outputs(data.pixels[rows])
    return len(rows) / (clock.now() - started)


def _features(data: Data, network: "Pretrained", rows: np.ndarray, seconds: float) -> Tensor:
    """Of as many of the first rows as there is time for."""
    deadline, found = clock.now() + seconds, []
    for batch in network.batches(rows):
        found.append(network.within_memory(network.embed, data.pixels.on(network.device, batch)))
        if clock.now() > deadline:
            break
    return torch.cat(found)


def _ridge(features: Tensor, y: np.ndarray, n_classes: int) -> tuple[Tensor, ...]:
    """The features' centre and spread, and a head's weight and bias.

    It has a closed form, so its time is known. Leave-one-out predictions, also in closed form,
    choose the penalty and the scale that turns its outputs into logits.
    """
    centre, spread = features.mean(0), features.std(0, correction=0)
    spread = spread + 0.1 * spread.mean() + 1e-6
    x, truth = (features - centre) / spread, torch.from_numpy(y).long()
    targets = F.one_hot(truth, n_classes).float()
    shares = targets.mean(0)
    if len(x) < x.shape[1]:
        variances, left = torch.linalg.eigh(x @ x.T)
    else:
        variances, right = torch.linalg.eigh(x.T @ x)
        left = x @ right / variances.clamp(min=1e-3).sqrt()
    projected, best = left.T @ (targets - shares), (math.inf, 0.0, 0.0)
    for penalty in _PENALTIES * x.shape[1]:
        kept = variances / (variances + penalty)
        leverage = (left.square() @ kept + 1 / len(x)).clamp(max=1 - 1e-4)
        errors = targets - shares - left @ (kept[:, None] * projected)
        unseen = (targets - errors / (1 - leverage[:, None]))[:2000]
        for scale in 2.0 ** np.arange(1, 6.1, 0.5):
            loss = F.cross_entropy(scale * unseen, truth[:2000], label_smoothing=0.02).item()
            best = min(best, (loss, penalty, scale))
    _, penalty, scale = best
    weight = x.T @ (left @ (projected / (variances + penalty)[:, None]))
    return centre, spread, scale * weight.T, scale * shares
