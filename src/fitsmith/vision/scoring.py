"""A network's predictions and losses on the validation images."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from fitsmith.vision.data import Data
from fitsmith.vision.network import Network


def score(
    data: Data, network: Network, n_rows: int, change: Callable[[Tensor], Tensor] | None = None
) -> np.ndarray:
    """Predictions for the first validation rows, after any change to each batch of pixels."""
    batches = (
        data.pixels.on(network.device, rows) for rows in network.batches(data.valid[:n_rows])
    )
    if change:
        batches = (change(pixels) for pixels in batches)
    return data.outputs.predictions(np.concatenate([network.raw_outputs(p) for p in batches]))


def losses(data: Data, predictions: np.ndarray | None) -> np.ndarray:
    """Of the first validation rows."""
    if predictions is None:
        raise ValueError("the network was not scored")
    return data.outputs.losses(data.y[data.valid[: len(predictions)]], predictions)
