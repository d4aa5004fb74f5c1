"""The images of a request: uploads, or cells in base64. Nothing here can open a file."""

import base64
from contextlib import suppress
from dataclasses import replace
from typing import Any

from starlette.exceptions import HTTPException

from fitsmith.data.cells import Cells, Distinct
from fitsmith.data.images.cells import DATA_URI, content_of, each_cell, is_blank
from fitsmith.data.images.formats import starts_as_image
from fitsmith.runtime.extras import needs_extra

MOST_IMAGES, MOST_PIXELS = 1000, 400_000_000
"""Of a request, or of one of its columns. A short body could otherwise take hours to decode."""


class _Tally:
    """Counts images and their pixels from the headers, before any is decoded."""

    def __init__(self, owner: str) -> None:
        self._owner, self._images, self._pixels = owner, 0, 0

    def add(self, content: bytes) -> None:
        with needs_extra("images", "A column of images"):
            from fitsmith.data.images.decoding import count_pixels, why_unreadable
        try:
            self._pixels += count_pixels(content)
        except Exception as error:  # a decoder can raise almost anything on damage
            raise ValueError(why_unreadable(error)) from None
        self._images += 1
        if self._images > MOST_IMAGES or self._pixels > MOST_PIXELS:
            raise HTTPException(
                413,
                f"{self._owner} is over the limit of {MOST_IMAGES:,} images or "
                f"{MOST_PIXELS:,} pixels. Send it in parts.",
            )


def as_files(sent: list[Any]) -> list[bytes]:
    """For a model of images: the bytes of each upload, or of each string of base64."""
    tally, files = _Tally("The request"), []
    for number, each in enumerate(sent, 1):
        try:
            files.append(each if isinstance(each, bytes) else _decoded(each))
            tally.add(files[-1])
        except ValueError as error:
            raise ValueError(f"Image {number}: {error}.") from None
    return files


def refuse_paths(estimator: Any) -> None:
    """From now on, whatever reads rows for this estimator takes its images as base64."""
    schema = replace(estimator.schema_, find_images=_sent_images)
    estimator.schema_ = schema
    for model in estimator.model_, *estimator.model_.per_target:
        model.schema = schema


def _sent_images(name: str, cells: Cells) -> Distinct:
    cells, images, tally = each_cell(cells), dict[bytes | None, int](), _Tally(f"Column {name!r}")
    codes = []
    for at, value in enumerate(map(content_of, cells.values)):
        try:
            image = None if is_blank(value) else _decoded(value)
            if image and image not in images:
                tally.add(image)
        except ValueError as error:
            row = int((cells.codes == at).argmax()) + 1
            raise ValueError(f"Column {name!r}, row {row}: {error}.") from None
        codes.append(images.setdefault(image, len(images)))
    return Distinct(cells.spread(codes, int), list(images))


def _decoded(value: Any) -> bytes:
    if isinstance(value, str):
        with suppress(ValueError):
            text = "".join(DATA_URI.sub("", value, count=1).split())
            if starts_as_image(content := base64.b64decode(text, validate=True)):
                return content
    raise ValueError("it must be an image file's bytes in base64. Paths and URLs are never opened")
