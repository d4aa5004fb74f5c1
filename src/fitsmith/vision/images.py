"""Arrays, files and Pillow images, decoded to one layout a few at a time."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fitsmith.runtime.threads import silence_warnings
from fitsmith.vision.deep_colour import deep_colour
from fitsmith.vision.folders import FORMATS, image_files
from fitsmith.vision.layout import Layout, Span, natural_span, side_of, to_bytes

MAX_PIXELS = 80_000_000
_SAMPLED_IMAGES = 200
_THREADS_FROM_SIDE = 64
_DEEP_MODES = ("I", "F")
_GREY_MODES = ("1", "L", *_DEEP_MODES)
_BACKGROUND = (128, 128, 128, 255)
"""Behind transparent pixels. Black or white would hide a drawing in that colour."""
_SIDEWAYS = (5, 6, 7, 8)
"""EXIF orientations."""
_EXIF_CHUNKS, _TAIL_BYTES = re.compile(b"eXIf|Raw profile type exif|XML:com.adobe.xmp"), 2**17
_ARRAY_SHAPES = "(images, height, width) or (images, height, width, 1 to 4 channels)"


class Images:
    """What the user gave, as a sequence. Nothing is decoded until it is read."""

    def __init__(self, images: Any) -> None:
        if isinstance(images, str | os.PathLike):
            images = image_files(Path(images))
        elif isinstance(images, Image.Image | bytes):
            images = [images]
        elif hasattr(images, "__array__"):
            images = np.asarray(images)
        if isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
            self._items: Any = _as_batch(images)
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
        """The median size, and the colours and scale, of a sample."""
        sizes, colours, deep = [], [], []
        for item in self._sample:
            with suppress(Exception), silence_warnings():  # `read` names it
                size, is_colour, values = _inspect(item)
                sizes.append(size)
                colours.append(is_colour)
                deep += [] if values is None else [_some(values)]
        height, width = np.median(sizes or [(1, 1)], axis=0).astype(int).tolist()
        # Beside images of bytes, the others are on their type's usual scale.
        span = natural_span(np.concatenate(deep)) if deep and len(deep) == len(sizes) else None
        return Layout((height, width), 3 if any(colours) else 1, span)

    def span(self, layout: Layout) -> Span | None:
        """The scale of the arrays that are not bytes. It is inferred once, for all of them."""
        arrays = [item for item in self._sample if isinstance(item, np.ndarray)]
        deep = [_some(array) for array in arrays if array.dtype != np.uint8]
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
                        pixels[position] = _decode(self._items[rows[position]], layout, span)
                    except Exception as error:  # a decoder can raise almost anything on damage
                        problems[int(rows[position])] = _reason(error)

        if side_of(layout.size) < _THREADS_FROM_SIDE:
            fill(np.arange(len(rows)))
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, np.arange(len(rows))[:, None]))
        return pixels[~np.isin(rows, list(problems))], dict(sorted(problems.items()))


def _as_item(item: Any) -> Any:
    if isinstance(item, str | os.PathLike):
        return Path(item)
    if isinstance(item, Image.Image | bytes):
        return item
    return _as_batch(np.asarray(item)[None], listed=True)[0]


def _as_batch(array: np.ndarray, listed: bool = False) -> np.ndarray:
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


def _some(pixels: np.ndarray) -> np.ndarray:
    return pixels.flat[:: 1 + 6 * (pixels.size // 24_000)]  # a step that visits every channel


@contextmanager
def _opened(item: Path | bytes | Image.Image) -> Iterator[Image.Image]:
    if isinstance(item, Image.Image):
        yield item
        return
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
    with (
        io.BytesIO(item) if isinstance(item, bytes) else item.open("rb") as file,
        Image.open(file, formats=_formats()) as image,
    ):
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


@cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _inspect(item: Any) -> tuple[tuple[int, int], bool, np.ndarray | None]:
    """The upright size, whether it has colour, and the pixels unless they are bytes."""
    if isinstance(item, np.ndarray):
        return item.shape[:2], item.shape[2] > 2, None if item.dtype == np.uint8 else item
    with _opened(item) as image:
        if (deep := _deep_colour(item, image)) is not None:
            return deep.shape[:2], True, deep[..., :3]
        size = (image.width, image.height) if _is_on_its_side(image) else image.size[::-1]
        values = np.asarray(image) if image.mode.startswith(_DEEP_MODES) else None
        return size, image.mode == "LAB" or not image.mode.startswith(_GREY_MODES), values


def _is_on_its_side(image: Any) -> bool:
    """Whether turning it upright swaps the sides that Pillow reports."""
    if image.format == "TIFF":  # its reader has swapped them already
        return False
    if image.format == "PNG" and image.tile:
        # Its reader decodes the whole image in search of EXIF, which few files keep at their end.
        image.fp.seek(max(0, image.fp.seek(0, os.SEEK_END) - _TAIL_BYTES))
        if not _EXIF_CHUNKS.search(image.fp.read()):
            return Image.Image.getexif(image).get(ExifTags.Base.Orientation) in _SIDEWAYS
    return image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS


def _deep_colour(item: Any, image: Image.Image) -> np.ndarray | None:
    """The user's own Pillow images are taken as Pillow holds them."""
    return None if image is item else deep_colour(image, partial(_opened, item))


def _decode(item: Any, layout: Layout, span: Span | None) -> np.ndarray:
    image = _from_array(item, layout, span) if isinstance(item, np.ndarray) else _read(item, layout)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if image.mode != (mode := "RGB" if layout.channels == 3 else "L"):
        image = image.convert(mode)
    if image.size != (size := layout.size[::-1]):
        image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)
    return np.asarray(image).reshape(layout.shape)


def _read(item: Path | bytes | Image.Image, layout: Layout) -> Image.Image:
    """Upright, and in bytes."""
    with _opened(item) as opened:
        if (deep := _deep_colour(item, opened)) is not None:
            image = _from_array(deep[..., :3], layout, None)
            if deep.shape[2] == 4:  # opacity fills all 16 bits, whatever the colours do
                image.putalpha(Image.fromarray((deep[..., 3] >> 8).astype(np.uint8)))
            return image
        if opened is not item:  # a JPEG decodes many times faster at a fraction of its size
            opened.draft(None, (max(layout.size),) * 2)
        image = ImageOps.exif_transpose(opened)
    if not image.mode.startswith(_DEEP_MODES):
        return image
    is_pnm = image.mode == "I" and not layout.span  # how Pillow holds a 16-bit one
    return _from_array(np.asarray(image)[..., None], layout, (0, 65535) if is_pnm else None)


def _from_array(array: np.ndarray, layout: Layout, span: Span | None) -> Image.Image:
    pixels = to_bytes(array, span or layout.span_for(_some(array)))
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _reason(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it is too large: the limit is {MAX_PIXELS:,} pixels"
    if isinstance(error, UnidentifiedImageError):
        return f"it is not an image in one of the formats {', '.join(FORMATS)}"
    return getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
