"""A network's predictions and losses on the validation images."""

import numpy as np

from fitsmith.vision.data import Data
from fitsmith.vision.network import Network


def score(data: Data, network: Network, n_rows: int, mirror: int | None = None) -> np.ndarray:
    """Predictions for the first validation rows, flipped along the axis `mirror` of a batch."""
    batches = (
        data.pixels.on(network.device, rows) for rows in network.batches(data.valid[:n_rows])
    )
    if mirror is not None:
        batches = (pixels.flip(mirror - 1) for pixels in batches)
    return data.outputs.predictions(np.concatenate([network.raw_outputs(p) for p in batches]))


def losses(data: Data, predictions: np.ndarray | None) -> np.ndarray:
    """Of the first validation rows."""
    if predictions is None:
        raise ValueError("the network was not scored")
    return data.outputs.losses(data.y[data.valid[: len(predictions)]], predictions)
