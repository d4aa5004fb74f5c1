"""The one size and scale to which a model brings every image."""

import math
from dataclasses import dataclass

import numpy as np

Size = tuple[int, int]
"""Height and width."""
Span = tuple[float, float]
"""The values that stand for black and for white."""

SMALLEST_SIDE, LARGEST_SIDE = 16, 224
_UNIT, _BYTE, _WORD = (0.0, 1.0), (0.0, 255.0), (0.0, 65535.0)
_MOST_CLIPPED = 0.15
"""On average, as a share of the span. Pixels that lie further out are on some other scale."""
_ARRAY_SHAPES = "(images, height, width) or (images, height, width, 1 to 4 channels)"


@dataclass(frozen=True)
class Layout:
    size: Size
    channels: int
    span: Span | None
    """Of the training images, unless they were bytes, which always run from 0 to 255."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.size, self.channels

    def span_for(self, values: np.ndarray) -> Span:
        """The scale of pixels that are not bytes: that of training, or else their type's usual one.

        Their values decide only for floats, and only if training saw none.
        """
        kind, values = values.dtype.str[1:], _finite(values)
        if kind == "b1" or (kind[0] == "f" and values.max() < 2):
            usual = _UNIT
        else:
            usual = _WORD if kind == "u2" else _BYTE
        low, high = self.span or usual
        beyond = np.abs(values - values.clip(low, high)).mean() / (high - low)
        are_fractions = values.min() >= 0 and values.max() <= 1 and (values % 1).any()
        if beyond < _MOST_CLIPPED and not (are_fractions and (low, high) == _BYTE):
            return low, high
        low, high = self.span or _BYTE
        raise ValueError(
            f"The pixels run from {values.min():.4g} to {values.max():.4g}, but the model was "
            f"fitted on pixels from {low:.4g} to {high:.4g}."
        )


def natural_span(values: np.ndarray) -> Span:
    """The scale that training pixels appear to be on."""
    values = _finite(values)
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high <= 1:
        return _UNIT
    if low >= 0 and not (values % 1).any():
        return 0.0, 2.0 ** max(8, int(high).bit_length()) - 1
    if low >= 0 and 64 < high <= 255:
        return _BYTE
    return low, high if high > low else low + 1


def to_bytes(pixels: np.ndarray, span: Span) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if not np.isfinite(pixels).all():
        raise ValueError("it has NaN or infinite pixels")
    low, high = span
    scaled = (pixels.astype(np.float32) - low) * (255 / (high - low))
    return scaled.round().clip(0, 255).astype(np.uint8)


def as_image(array: np.ndarray) -> np.ndarray:
    """Height x width x channels."""
    return as_batch(array[None], listed=True)[0]


def as_batch(array: np.ndarray, listed: bool = False) -> np.ndarray:
    """With channels last."""
    if array.dtype.kind not in "buif":
        raise TypeError(f"Images must be paths, or arrays of numbers; got {array.dtype} values.")
    shape = array.shape
    if array.ndim == 3 and (listed or shape[2] not in (1, 3, 4)):
        array = array[..., None]
    elif array.ndim == 4 and shape[3] > 4 and shape[1] <= 4:
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[3] > 4 or 0 in array.shape[1:]:
        if listed:
            raise ValueError(
                f"An image must be (height, width) or (height, width, channels); got {shape[1:]}."
            )
        raise ValueError(
            f"An array of images must be {_ARRAY_SHAPES}; got {shape}. "
            "Reshape flattened images, and put a single image in a list."
        )
    return array


def side_of(size: Size) -> float:
    return math.sqrt(size[0] * size[1])


def with_side(size: Size, side: float, step: int = 1, smallest: int = SMALLEST_SIDE) -> Size:
    """The same proportions, with the area of a square of this side, in whole steps."""
    height, width = (max(smallest, step * round(n * side / side_of(size) / step)) for n in size)
    return height, width


def _finite(values: np.ndarray) -> np.ndarray:
    values = values[np.isfinite(values)].astype(float)
    return values if len(values) else np.zeros(1)
