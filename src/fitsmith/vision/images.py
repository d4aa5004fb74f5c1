"""Arrays, files and Pillow images, decoded to one layout a few at a time."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fitsmith.data.images.decoding import decode, natural_layout, some_values, why_unreadable
from fitsmith.data.images.layout import Layout, Span, as_batch, as_image, side_of, to_bytes
from fitsmith.runtime.threads import silence_warnings
from fitsmith.vision.folders import image_files
from fitsmith.vision.tables import as_table, images_of

_SAMPLED_IMAGES = 200
_THREADS_FROM_SIDE = 64


class Images:
    """What the user gave, as a sequence. Nothing is decoded until it is read."""

    def __init__(self, images: Any, column: str | None = None) -> None:
        """`column` is where a table had them in fitting."""
        if (table := as_table(images)) is not None:
            images = images_of(table, column)
        elif isinstance(images, str | os.PathLike):
            images = image_files(Path(images))
        elif isinstance(images, Image.Image | bytes):
            images = [images]
        elif hasattr(images, "__array__"):
            images = np.asarray(images)
        if isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
            self._items: Any = as_batch(images)
        elif isinstance(images, Iterable):
            listed = images.ravel() if isinstance(images, np.ndarray) else images
            self._items = [_as_item(item) for item in listed]
        else:
            raise TypeError(
                "images must be an array, a folder, or a list of arrays, paths or Pillow images; "
                f"got {type(images).__name__}."
            )
        if not len(self):
            raise ValueError("There are no images.")
        rows = np.linspace(0, len(self) - 1, min(len(self), _SAMPLED_IMAGES)).astype(int)
        self._sample = [self._items[row] for row in rows]

    def __len__(self) -> int:
        return len(self._items)

    def name(self, row: int, whole: bool = True) -> str:
        """Unless `whole`, a path is cut to its last folder, as it may go in a model file."""
        item = self._items[row]
        if not isinstance(item, Path):
            return f"image {row + 1}"
        return str(item if whole else Path(item.parent.name, item.name))

    def natural_layout(self) -> Layout:
        return natural_layout(self._sample)

    def span(self, layout: Layout) -> Span | None:
        """The scale of the arrays that are not bytes. It is inferred once, for all of them."""
        arrays = [item for item in self._sample if isinstance(item, np.ndarray)]
        deep = [some_values(array) for array in arrays if array.dtype != np.uint8]
        return layout.span_for(np.concatenate(deep)) if deep else None

    def read(
        self, rows: np.ndarray, layout: Layout, span: Span | None, threads: int
    ) -> tuple[np.ndarray, dict[int, str]]:
        """The pixels of those that can be read, and by row what is wrong with the others."""
        if isinstance(self._items, np.ndarray) and self._items.shape[1:] == layout.shape:
            with suppress(ValueError):  # found again below, with its row
                return to_bytes(self._items[rows], span or (0, 255)), {}
        pixels = np.empty((len(rows), *layout.shape), dtype=np.uint8)
        problems = {}

        def fill(positions: np.ndarray) -> None:
            with silence_warnings():
                for position in positions:
                    try:
                        if (item := self._items[rows[position]]) is None:
                            raise ValueError("it is missing")
                        pixels[position] = decode(item, layout, span)
                    except Exception as error:  # a decoder can raise almost anything on damage
                        problems[int(rows[position])] = why_unreadable(error)

        if side_of(layout.size) < _THREADS_FROM_SIDE:
            fill(np.arange(len(rows)))
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, np.arange(len(rows))[:, None]))
        return pixels[~np.isin(rows, list(problems))], dict(sorted(problems.items()))


def _as_item(item: Any) -> Any:
    if isinstance(item, str | os.PathLike):
        return Path(item)
    if isinstance(item, Image.Image | bytes | None):
        return item
    return as_image(np.asarray(item))
