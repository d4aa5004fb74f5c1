"""The image formats that are read. Telling them apart needs no Pillow."""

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
