"""Whether flipping an image, or changing it a little, keeps its target.

If changed images are as likely as the originals, any network's expected loss is the same on both.
So a network is scored on the same validation images both ways.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from fitsmith.evaluation.losses import SIGNIFICANT, standard_errors
from fitsmith.vision.augmentation import JITTERS, MIRRORS, Augmentation
from fitsmith.vision.data import Data
from fitsmith.vision.gpu import sent
from fitsmith.vision.network import Network
from fitsmith.vision.scoring import score

_NEGLIGIBLE, _RUINOUS = 0.04, 0.25
"""Costs of a flip, as shares of the network's lead over the baseline. Photographs are never quite
symmetric, so with images enough some cost is always significant. Mirrored digits cost over half."""
_UPSIDE_DOWN = 0.1
"""The share that turning images over must be shown to stay under."""
_OWN_LOSSES = 3
"""Precise values lose by a change that is nothing beside their lead. So their costs are shares of
this multiple of the network's own loss, where that is less."""
_FEWEST_ROWS = 10
"""A target that is known, or a label that is present, in fewer of the rows has no say."""


class _Comparison:
    """Of a network's losses on the first validation rows, with those on changed copies."""

    def __init__(self, data: Data, network: Network, predictions: np.ndarray) -> None:
        self._data, self._network, self._predictions = data, network, predictions
        outputs, y = data.outputs, data.y[data.valid[: len(predictions)]]
        self._y, self._losses = y, outputs.losses_by_target(y, predictions)
        leads = outputs.baseline_losses(y, data.y[data.train]) - self._losses
        self.leads = self.precision = leads.mean(axis=0)
        if outputs.task.is_regression:
            self.precision = np.minimum(self.leads, _OWN_LOSSES * self._losses.mean(axis=0))
        self._judged = np.zeros(0, np.intp)
        if outputs.task.has_several_targets:
            middle = np.quantile(np.nan_to_num(y), 0.5, axis=0, method="lower")
            self._judged = np.flatnonzero((abs(y - middle) > 0).sum(axis=0) >= _FEWEST_ROWS)
        own = [leads.mean(axis=1), *leads.T[self._judged]]
        self.can_tell = all(standard_errors(each) >= SIGNIFICANT for each in own)
        """Whether the network has learnt enough of every target."""

    def costs(self, change: Callable[[Tensor], Tensor]) -> np.ndarray:
        """Rows x targets."""
        changed = score(self._data, self._network, len(self._y), change)
        outputs = self._data.outputs
        return outputs.losses_by_target(self._y, changed, self._predictions) - self._losses

    def keeps_targets(self, costs: np.ndarray, leads: np.ndarray) -> bool:
        """On average, and with none of them surely ruined."""
        excess = (costs - _RUINOUS * leads).T[self._judged]
        is_ruined = any(standard_errors(each) > SIGNIFICANT for each in excess)
        return keeps_class(costs.mean(axis=1), leads.mean()) and not is_ruined


def harmless_flips(data: Data, network: Network, predictions: np.ndarray) -> int | None:
    """How many of `MIRRORS` are harmless, or None if the network knows too little to tell.

    `predictions` are the network's for the first validation rows. It must never have seen a flip.
    """
    found = _Comparison(data, network, predictions)
    if not found.can_tell:
        return None
    across, down = (partial(Tensor.flip, dims=[axis - 1]) for axis in MIRRORS)
    if not found.keeps_targets(found.costs(across), found.precision):
        return 0
    # Few kinds of image can be turned over, so here the burden of proof is reversed.
    costs = found.costs(down)
    spare = _UPSIDE_DOWN * found.precision.mean() - costs.mean(axis=1)
    return 1 + (
        standard_errors(spare) > SIGNIFICANT and found.keeps_targets(costs, found.precision)
    )


def harmless_jitters(
    data: Data, network: Network, predictions: np.ndarray, wanted: Augmentation, is_trained: bool
) -> Augmentation:
    """For values: `wanted`, without the jitters that change them.

    Unless the network `is_trained` with them, it suffers from harmless ones too, and only a large
    cost counts. Once it is, any cost that remains is that of a changed target.
    """
    found, kept = _Comparison(data, network, predictions), set()
    if is_trained and not found.can_tell:
        return wanted
    # A hole may hide whatever is counted or measured, and a network would learn to guess it.
    tried = set(wanted.jitters if is_trained else JITTERS) - {"holes"}
    for kind in sorted(tried) if found.can_tell else ():
        alone = Augmentation(
            max(wanted.strength, JITTERS[kind]), harmful=frozenset(JITTERS) - {kind}
        )
        costs = found.costs(partial(_jittered, alone, np.random.default_rng(0)))
        if found.keeps_targets(costs, found.precision if is_trained else found.leads):
            kept.add(kind)
    return replace(wanted, harmful=frozenset(JITTERS) - kept)


def _jittered(augmentation: Augmentation, rng: np.random.Generator, pixels: Tensor) -> Tensor:
    draws = sent(augmentation.draw(np.zeros(len(pixels), np.intp), rng), pixels.device)
    images, _ = augmentation.apply(pixels.permute(0, 3, 1, 2) / 255, draws)
    return (255 * images).round().byte().permute(0, 2, 3, 1)


def keeps_class(costs: np.ndarray, lead: float) -> bool:
    """True unless the rows' losses rise by surely more than a little, or probably by a lot."""
    is_significant = standard_errors(costs - _NEGLIGIBLE * lead) > SIGNIFICANT
    return not (is_significant or (costs.mean() > _RUINOUS * lead and standard_errors(costs) > 1))
