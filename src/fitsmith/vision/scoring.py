"""A network's probabilities and losses on the validation images."""

import numpy as np

from fitsmith.evaluation.blend import apply_temperature
from fitsmith.evaluation.calibration import fit_inverse_temperature
from fitsmith.evaluation.losses import LOG
from fitsmith.vision.data import Data
from fitsmith.vision.network import Network


def score(data: Data, network: Network, n_rows: int, mirror: int | None = None) -> np.ndarray:
    """Probabilities for the first validation rows, flipped along the axis `mirror` of a batch."""
    batches = (
        data.pixels.on(network.device, rows) for rows in network.batches(data.valid[:n_rows])
    )
    if mirror is not None:
        batches = (pixels.flip(mirror - 1) for pixels in batches)
    return np.concatenate([network.probabilities(pixels) for pixels in batches])


def losses(
    data: Data, probabilities: np.ndarray | None, like: np.ndarray | None = None
) -> np.ndarray:
    """Each validation row's log loss, at the temperature that suits these or those `like`."""
    if probabilities is None:
        raise ValueError("the network was not scored")
    y = data.y[data.valid[: len(probabilities)]]
    inverse_temperature = fit_inverse_temperature(
        y, probabilities if like is None else like, np.ones(len(y))
    )
    return LOG.by_row(y, apply_temperature(probabilities, inverse_temperature))
