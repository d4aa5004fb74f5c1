"""Jobs that pass images through a frozen backbone once, and cross-validate a head on them."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fitsmith.runtime import clock
from fitsmith.vision.augmentation import Augmentation
from fitsmith.vision.data import Data
from fitsmith.vision.hardware import device_named, fast_precision, working_on
from fitsmith.vision.kernels import in_8_bits
from fitsmith.vision.linear import fit_linear
from fitsmith.vision.training import Result, Run

if TYPE_CHECKING:
    from fitsmith.vision.backbones import Pretrained

_TRAINING_COST = 4.5
"""Of a step on an image, in forward passes at 8 bits."""
_FOLDS = 5
"""The validation images are the first, so a head's scores there compare with any network's."""
_FEWEST_IMAGES, _TIMED_IMAGES = 10, 4


@dataclass(frozen=True)
class Embedding:
    network: "Pretrained"
    speed: float
    """Images a second."""
    features: Tensor = field(default_factory=lambda: torch.empty(0))
    """Of the first images in `_order`."""


@dataclass(kw_only=True)
class HeadResult(Result):
    embedding: Embedding
    fitting_seconds: float
    """That the head took, once the images were embedded."""


def forward_speed(data: Data, network: "Pretrained") -> float:
    """Images a second."""
    with working_on(network, device_named(data.device)):
        rows = next(network.batches(data.train))
        rows = rows[:_TIMED_IMAGES] if network.device.type == "cpu" else rows
        with fast_precision(network.device), in_8_bits():
            _features(data, network, rows)  # the first pass is slow
            started = clock.now()
            _features(data, network, rows)
        return len(rows) / max(clock.now() - started, 1e-9)


def fit_head(
    data: Data, embedding: Embedding, count: int, seconds: float, rng: np.random.Generator
) -> HeadResult:
    """On `count` images, or on those that have been embedded after `seconds` more.

    The run's network has seen no validation image, so that it can be fine-tuned and scored.
    """
    embedding = _extended(data, embedding, count, seconds)
    started = clock.now()
    rows, network = _order(data)[: len(embedding.features)], embedding.network
    is_valid = np.isin(rows, data.valid)
    valid, train, outputs = rows[is_valid], rows[~is_valid], data.outputs
    held, seen = (embedding.features[torch.from_numpy(own)] for own in (is_valid, ~is_valid))
    if data.valid_is_given:
        head = fit_linear(seen, data.y[train], data.folds(train, _FOLDS, rng), outputs)
        rows, raw, unseeing = valid, head.raw_outputs(held), head.on_all
    else:
        rows = np.append(valid, train)
        folds = np.append(np.zeros(len(valid)), 1 + data.folds(train, _FOLDS - 1, rng))
        head = fit_linear(torch.cat([held, seen]), data.y[rows], folds, outputs)
        raw, unseeing = head.out_of_fold, head.without_first_fold
    return HeadResult(
        Run(network.with_head(*head.tensors(unseeing)), Augmentation(), rng, seen=len(train)),
        outputs.predictions(raw.double().numpy()),
        embedding.speed / _TRAINING_COST,
        refit=network.with_head(*head.tensors(head.on_all)),
        rows=rows,
        embedding=embedding,
        fitting_seconds=clock.now() - started,
    )


def _order(data: Data) -> np.ndarray:
    """However few of the first rows are taken, a fold's share of them are validation rows."""
    places = [np.arange(len(data.valid)) * (_FOLDS - 1), np.arange(len(data.train))]
    return np.append(data.valid, data.train)[np.argsort(np.concatenate(places), kind="stable")]


def _extended(data: Data, embedding: Embedding, count: int, seconds: float) -> Embedding:
    network, found, done = embedding.network, [embedding.features], len(embedding.features)
    # Targets with missing values each need their own first validation rows.
    needed = _FEWEST_IMAGES * (data.outputs.count if np.isnan(data.y).any() else 1)
    started = clock.now()
    # Within one context, the weights are converted to the lower precision only once.
    device = device_named(data.device)
    with working_on(network, device), fast_precision(device), in_8_bits():
        for rows in network.batches(_order(data)[done : max(count, needed)]):
            found.append(_features(data, network, rows))
            done += len(rows)
            if done >= needed and clock.now() > started + seconds:
                break
    speed = (done - len(embedding.features)) / max(clock.now() - started, 1e-9)
    return replace(embedding, speed=speed or embedding.speed, features=torch.cat(found))


@torch.no_grad()
def _features(data: Data, network: "Pretrained", rows: np.ndarray) -> Tensor:
    return network.within_memory(network.embed, data.pixels.on(network.device, rows))
