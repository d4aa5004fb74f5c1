"""The image formats that are read. Telling them apart needs no Pillow."""

import re

FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
}
"""By Pillow's names. Its other formats stay shut: one of them would run Ghostscript."""
# HEIC files are listed so that they are named as unreadable, and not passed over in silence.
SUFFIXES = (".heic", ".heif", *(suffix for suffixes in FORMATS.values() for suffix in suffixes))
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|....ftyp(avi[fs]|hei[cx]|mif1)"
    rb"|II[*+]\0|MM\0[*+]|BM....\0\0\0\0|P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s",
    re.DOTALL,
)


def starts_as_image(content: bytes) -> bool:
    return _SIGNATURES.match(content) is not None
