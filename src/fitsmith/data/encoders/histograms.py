"""An image as its colours, and as histograms of oriented gradients (Dalal and Triggs, 2005)."""

import numpy as np

NAME = "colour and edge histograms"
SIDE = 32
_GRID, _SHADES, _DIRECTIONS = 4, 4, 9
"""The cells along a side, the bins for each colour channel, and those for an edge's direction."""
SIZE = _GRID**2 * (3 + _DIRECTIONS) + _SHADES**3
_BANDS = np.arange(SIDE) * _GRID // SIDE
_CELLS = _BANDS[:, None] * _GRID + _BANDS


def describe(pixels: np.ndarray) -> np.ndarray:
    """Of RGB bytes, `SIDE` each way. Its three parts are each of about length one."""
    means = pixels.reshape(_GRID, SIDE // _GRID, _GRID, -1, 3).mean(axis=(1, 3)).ravel()
    bins = (pixels // (256 // _SHADES)) @ _SHADES ** np.arange(3)
    colours = np.bincount(bins.ravel(), minlength=_SHADES**3) / bins.size
    down, across = np.gradient(pixels.mean(axis=2))
    direction = np.rint(np.arctan2(down, across) / np.pi * _DIRECTIONS).astype(int) % _DIRECTIONS
    places, strength = _CELLS * _DIRECTIONS + direction, np.hypot(down, across)
    edges = np.bincount(places.ravel(), strength.ravel(), _GRID**2 * _DIRECTIONS)
    shares = np.concatenate([colours, edges / (edges.sum() + bins.size)])
    return np.concatenate([(means / 128 - 1) / _GRID, np.sqrt(shares)], dtype=np.float32)
