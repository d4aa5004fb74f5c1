"""Whether flipping an image keeps its class.

If flipped images are as likely as upright ones, any network's expected loss is the same on both.
So a network that never saw a flip is scored on the same validation images both ways.
"""

import numpy as np

from fitsmith.evaluation.losses import SIGNIFICANT, standard_errors
from fitsmith.vision.augmentation import MIRRORS
from fitsmith.vision.data import Data
from fitsmith.vision.network import Network
from fitsmith.vision.scoring import score

_NEGLIGIBLE, _RUINOUS = 0.04, 0.25
"""Costs of a flip, as shares of the network's lead over the baseline. Photographs are never quite
symmetric, so with images enough some cost is always significant. Mirrored digits cost over half."""
_UPSIDE_DOWN = 0.1
"""The share that turning images over must be shown to stay under."""


def harmless_flips(data: Data, network: Network, predictions: np.ndarray) -> int | None:
    """How many of `MIRRORS` are harmless, or None if the network knows too little to tell.

    `predictions` are the network's for the first validation rows.
    """
    outputs, y = data.outputs, data.y[data.valid[: len(predictions)]]
    upright = outputs.losses(y, predictions)
    leads = outputs.baseline_losses(y, data.y[data.train]).mean(axis=1) - upright
    if standard_errors(leads) < SIGNIFICANT:
        return None

    def costs(axis: int) -> np.ndarray:
        flipped = score(data, network, len(y), axis)
        return outputs.losses_by_target(y, flipped, predictions).mean(axis=1) - upright

    if not keeps_class(costs(MIRRORS[0]), leads.mean()):
        return 0
    # Few kinds of image can be turned over, so here the burden of proof is reversed.
    return 1 + (standard_errors(_UPSIDE_DOWN * leads.mean() - costs(MIRRORS[1])) > SIGNIFICANT)


def keeps_class(costs: np.ndarray, lead: float) -> bool:
    """True unless the rows' losses rise by surely more than a little, or probably by a lot."""
    is_significant = standard_errors(costs - _NEGLIGIBLE * lead) > SIGNIFICANT
    return not (is_significant or (costs.mean() > _RUINOUS * lead and standard_errors(costs) > 1))
