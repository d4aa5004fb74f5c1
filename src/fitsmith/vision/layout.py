"""The layout of images, which `data.images.layout` defines."""

from fitsmith.data.images.layout import (
    LARGEST_SIDE,
    SMALLEST_SIDE,
    Layout,
    Size,
    side_of,
    with_side,
)

__all__ = ["LARGEST_SIDE", "SMALLEST_SIDE", "Layout", "Size", "side_of", "with_side"]
