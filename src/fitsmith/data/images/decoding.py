"""One array, file or Pillow image, decoded to a layout."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fitsmith.data.images.deep_colour import deep_colour
from fitsmith.data.images.formats import FORMATS
from fitsmith.data.images.layout import Layout, Span, natural_span, to_bytes
from fitsmith.runtime.threads import silence_warnings

MAX_PIXELS = 80_000_000
_DEEP_MODES = ("I", "F")
_GREY_MODES = ("1", "L", *_DEEP_MODES)
_BACKGROUND = (128, 128, 128, 255)
"""Behind transparent pixels. Black or white would hide a drawing in that colour."""
_SIDEWAYS = (5, 6, 7, 8)
"""EXIF orientations."""
_EXIF_CHUNKS, _TAIL_BYTES = re.compile(b"eXIf|Raw profile type exif|XML:com.adobe.xmp"), 2**17


def natural_layout(sample: list[Any]) -> Layout:
    """The median size of these images, and their colours and scale."""
    sizes, colours, deep = [], [], []
    for item in sample:
        with suppress(Exception), silence_warnings():  # decoding it tells why
            size, is_colour, values = _inspect(item)
            sizes.append(size)
            colours.append(is_colour)
            deep += [] if values is None else [some_values(values)]
    height, width = np.median(sizes or [(1, 1)], axis=0).astype(int).tolist()
    # Beside images of bytes, the others are on their type's usual scale.
    span = natural_span(np.concatenate(deep)) if deep and len(deep) == len(sizes) else None
    return Layout((height, width), 3 if any(colours) else 1, span)


def count_pixels(content: bytes) -> int:
    """From the file's header. Nothing is decoded."""
    with silence_warnings(), _opened(content) as image:
        return image.width * image.height


def some_values(pixels: np.ndarray) -> np.ndarray:
    return pixels.flat[:: 1 + 6 * (pixels.size // 24_000)]  # a step that visits every channel


@contextmanager
def _opened(item: Path | bytes | Image.Image) -> Iterator[Image.Image]:
    if isinstance(item, Image.Image):
        yield item
        return
    if not isinstance(item, Path | bytes):
        raise ValueError("it is neither an image nor a path")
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


def decode(item: Any, layout: Layout, span: Span | None) -> np.ndarray:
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
    pixels = to_bytes(array, span or layout.span_for(some_values(array)))
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def why_unreadable(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it is too large: the limit is {MAX_PIXELS:,} pixels"
    if isinstance(error, UnidentifiedImageError):
        return f"it is not an image in one of the formats {', '.join(FORMATS)}"
    return getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
