"""Colour files with 16 bits a sample, of which Pillow keeps only the high 8.

Cameras and microscopes often fill just the low 10 or 12, so that would leave them almost black.
"""

import io
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL import TiffImagePlugin as tiff
from PIL.ExifTags import Base as Tag

_COLOUR_MODES = ("RGB;16", "RGBA;16", "RGBX;16", "LA;16")
"""Pillow's raw modes, less the byte order."""
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_PLANE_TAGS = (Tag.ImageWidth, Tag.ImageLength, Tag.Compression, Tag.Orientation, Tag.Predictor)
_STRIP_TAGS = (Tag.StripOffsets, Tag.StripByteCounts, Tag.RowsPerStrip)
_TILE_TAGS = (Tag.TileOffsets, Tag.TileByteCounts, Tag.TileWidth, Tag.TileLength)
_SEPARATE_PLANES = 2


def deep_colour(
    image: Any, reopened: Callable[[], AbstractContextManager[Any]]
) -> np.ndarray | None:
    """The upright RGB or RGBA samples of a file that is open but not decoded. None if they are
    bytes, which Pillow reads whole."""
    if image.mode not in ("RGB", "RGBA") or not getattr(image, "tile", None):
        return None
    if image.format == "PPM":
        return _from_ppm(image)
    if image.format == "TIFF" and image.tag_v2.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES:
        return _from_planes(image) if image.tag_v2[Tag.BitsPerSample][0] == 16 else None
    if image.format not in ("PNG", "TIFF") or (mode := _raw_mode(image))[:-1] not in _COLOUR_MODES:
        return None
    with reopened() as again:
        if mode == "LA;16B":  # its four bytes can be read as they are
            return _unpacked(again, "RGBA").view(">u2")[..., [0, 0, 0, 1]].astype(np.uint16)
        # Told the wrong byte order, Pillow keeps the low bytes.
        low = _unpacked(again, mode[:-1] + _OTHER_ORDER[mode[-1]])
    with reopened() as again:
        samples = _unpacked(again, mode).astype(np.uint16) << 8 | low
    if (clear := image.info.get("transparency")) is not None:
        return np.dstack([samples, (samples != clear).any(axis=2) * np.uint16(65535)])
    return samples


def _raw_mode(image: Any) -> str:
    arguments = image.tile[0].args
    return arguments if isinstance(arguments, str) else arguments[0]


def _unpacked(image: Any, mode: str) -> np.ndarray:
    image.tile = [
        tile._replace(args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:]))
        for tile in image.tile
    ]
    return np.asarray(ImageOps.exif_transpose(image))


def _from_ppm(image: Any) -> np.ndarray | None:
    """Read as a grey image that is three times as wide."""
    (tile,), (width, height) = image.tile, image.size
    if tile.codec_name == "raw" or (brightest := tile.args[1]) < 256:
        return None
    magic = b"P2" if tile.codec_name == "ppm_plain" else b"P5"
    image.fp.seek(tile.offset)
    grey = b"%s %d %d %d\n" % (magic, 3 * width, height, brightest) + image.fp.read()
    return _grey(grey, "PPM").reshape(height, width, 3)


def _from_planes(image: Any) -> np.ndarray:
    """Each plane of a TIFF is read as a grey file of its own."""
    tags, planes = image.tag_v2, []
    offsets, lengths, *shape = _TILE_TAGS if Tag.TileOffsets in tags else _STRIP_TAGS
    count = len(tags[offsets]) // tags[Tag.SamplesPerPixel]
    header = b"II*\0\x08\0\0\0" if tags.prefix == b"II" else b"MM\0*\0\0\0\x08"
    image.fp.seek(0)
    content = image.fp.read()
    for plane in range(len(image.mode)):
        own, grey = slice(plane * count, (plane + 1) * count), tiff.ImageFileDirectory_v2(header)
        grey.update({tag: tags[tag] for tag in (*_PLANE_TAGS, *shape) if tag in tags})
        grey.update({Tag.BitsPerSample: 16, Tag.PhotometricInterpretation: 1})
        grey.update({offsets: tags[offsets][own], lengths: tags[lengths][own]})
        if offsets == Tag.TileOffsets:  # Pillow moves only those of strips past the directory
            shift = len(header) + len(grey.tobytes())
            grey[offsets] = tuple(offset + shift for offset in tags[offsets][own])
        planes.append(_grey(header + grey.tobytes(len(header)) + content, "TIFF"))
    return np.dstack(planes)


def _grey(content: bytes, kind: str) -> np.ndarray:
    with Image.open(io.BytesIO(content), formats=[kind]) as image:
        return np.asarray(image).astype(np.uint16)
