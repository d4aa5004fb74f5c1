"""The expected gain in hypervolume (Emmerich, Giannakoglou and Naujoks, 2006).

The region that no trial dominates is cut into boxes. As the objectives are modelled apart, the
expected gain in a box is a product of one factor for each (Yang et al., 2019).
"""

from collections.abc import Callable, Sequence

import numpy as np

from fitsmith.optimizers.models.acquisition import log_expected_improvement

Warp = Callable[[np.ndarray], np.ndarray]
Prediction = tuple[np.ndarray, np.ndarray]

_MAX_BOXES = 256  # their number grows exponentially with the objectives; the largest are kept
_BELOW = 0.1  # a step below the front, as a share of the way to the reference point


class HypervolumeGain:
    """`warps` map each objective's losses to the scale on which its predictions are normal.

    Unless `front` is `whole`, the rest of it may lie below this part, so no gain counts there.
    """

    def __init__(
        self, front: np.ndarray, reference: np.ndarray, warps: Sequence[Warp], whole: bool = True
    ) -> None:
        self._whole = whole
        below = front.min(axis=0) - _BELOW * (reference - front.min(axis=0))
        lows, highs = _open_boxes(front, below, reference)
        self._objectives = []
        for index, warp in enumerate(warps):
            levels = np.unique(np.append(lows[:, index], highs[:, index]))
            warped = warp(levels)
            # The warp is taken as straight between levels, so the gain is in the losses' own unit.
            slopes = np.diff(levels) / np.ptp(levels) / np.maximum(np.diff(warped), 1e-12)
            edges = np.searchsorted(levels, [lows[:, index], highs[:, index]])
            self._objectives.append((warped[1:], slopes, edges))

    def log_expected(self, predictions: Sequence[Prediction]) -> np.ndarray:
        """For each candidate, as a share of the box from below the front to the reference point."""
        gains = np.ones(1)
        for (mean, deviation), (levels, slopes, (lows, highs)) in zip(
            predictions, self._objectives, strict=True
        ):
            below = np.exp(log_expected_improvement(mean, deviation, levels[:, None]))
            between = np.diff(below, axis=0, prepend=0).clip(0) * slopes[:, None]
            between[0] *= self._whole
            totals = np.vstack([np.zeros(len(mean)), between.cumsum(axis=0)])
            gains = gains * (totals[highs] - totals[lows])
        return np.log(gains.sum(axis=0) + 1e-300)


def _open_boxes(
    front: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The corners of disjoint boxes that cover what `front` does not dominate."""
    lows, highs = low[None], high[None]
    axes = np.arange(len(low))
    # A point cuts a box into pieces: piece i is below it on axis i, and not on the axes before.
    before, own = axes[:, None] > axes, axes[:, None] == axes
    for point in front[np.argsort(front[:, 0])]:
        cut = (point < highs).all(axis=1)
        new_lows = np.where(before, np.maximum(lows[cut, None], point), lows[cut, None])
        new_highs = np.where(own, point, highs[cut, None])
        solid = (new_lows < new_highs).all(axis=2)
        lows = np.vstack([lows[~cut], new_lows[solid]])
        highs = np.vstack([highs[~cut], new_highs[solid]])
        if len(lows) > _MAX_BOXES:
            largest = np.argsort(-((highs - lows) / (high - low)).prod(axis=1))[:_MAX_BOXES]
            lows, highs = lows[largest], highs[largest]
    return lows, highs
