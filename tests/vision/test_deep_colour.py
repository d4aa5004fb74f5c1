"""Pillow writes none of these files, so they are put together here, from their specifications."""

import struct
import zlib

import numpy as np
import pytest

from fitsmith.data.images.layout import Layout
from fitsmith.vision.images import Images

LEVELS = np.random.default_rng(0).integers(256, size=(20, 32, 3), dtype=np.uint8)


def with_bits(bits):
    return np.round(LEVELS * ((2**bits - 1) / 255)).astype(np.uint16)


def png(samples, *extra):
    def chunk(kind, body):
        checksum = zlib.crc32(kind + body)
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)

    height, width, channels = samples.shape
    head = struct.pack(">IIBB3x", width, height, 16, {2: 4, 3: 2, 4: 6}[channels])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    chunks = (b"IHDR", head), *extra, (b"IDAT", rows), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)


def tiff(samples, order="<", deflated=False, planar=False, tiled=False, orientation=1):
    height, width, _ = samples.shape
    samples = np.pad(samples, ((0, 32 - height), (0, 32 - width), (0, 0))) if tiled else samples
    pieces = [p.astype(f"{order}u2").tobytes() for p in np.dsplit(samples, 3 if planar else 1)]
    pieces = [zlib.compress(piece) for piece in pieces] if deflated else pieces
    lengths = [len(piece) for piece in pieces]
    offsets = [512 + sum(lengths[:i]) for i in range(len(pieces))]
    tags = {256: [width], 257: [height], 258: [16] * 3, 259: [8 if deflated else 1], 262: [2]}
    tags |= {274: [orientation], 277: [3], 284: [1 + planar]}
    if tiled:
        tags |= {322: [32], 323: [32], 324: offsets, 325: lengths}
    else:
        tags |= {273: offsets, 278: [height], 279: lengths}
    head, lists = struct.pack(f"{order}HIH", 42, 8, len(tags)), b""
    for tag, values in sorted(tags.items()):
        value = values[0] if len(values) == 1 else 256 + len(lists)
        head += struct.pack(f"{order}HHII", tag, 4, len(values), value)
        lists += struct.pack(f"{order}{len(values)}I", *values)
    head = (b"II" if order == "<" else b"MM") + head
    return head.ljust(256, b"\0") + lists.ljust(256, b"\0") + b"".join(pieces)


def decoded(content, layout=None):
    images = Images([content])
    pixels, problems = images.read(np.arange(1), layout or images.natural_layout(), None, 1)
    assert not problems
    return pixels[0]


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_png_and_ppm_keep_every_level(bits):
    samples, header = with_bits(bits), b" 32 20 65535\n"
    plain = " ".join(map(str, samples.ravel())).encode()
    for content in (
        png(samples),
        b"P6" + header + samples.astype(">u2").tobytes(),
        b"P3" + header + plain,
    ):
        np.testing.assert_array_equal(decoded(content), LEVELS)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("deflated", [False, True])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("tiled", [False, True])
def test_every_layout_of_tiff_keeps_every_level_and_is_turned(order, deflated, planar, tiled):
    content = tiff(np.rot90(with_bits(12)), order, deflated, planar, tiled, orientation=6)
    np.testing.assert_array_equal(decoded(content), LEVELS)


def test_opacity_is_on_its_own_scale():
    samples, opacity = with_bits(12), np.full((20, 32), 65535)
    samples[0], opacity[0] = 7, 0
    expected = np.where(opacity[..., None], LEVELS, 128)
    np.testing.assert_array_equal(decoded(png(np.dstack([samples, opacity]))), expected)
    np.testing.assert_array_equal(decoded(png(samples, (b"tRNS", b"\0\7" * 3))), expected)
    grey = decoded(png(np.dstack([samples[..., 0], opacity])))
    np.testing.assert_array_equal(grey[..., 0], expected[..., 0])


def test_a_model_of_bytes_takes_sixteen_bits():
    np.testing.assert_array_equal(decoded(png(with_bits(16)), Layout((20, 32), 3, None)), LEVELS)
