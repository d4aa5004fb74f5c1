"""How a fit embeds its columns of images: by which encoder, and at what size."""

import math
import os
from bisect import bisect_left
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.data.cells import Distinct, stride
from fitsmith.data.columns import Image
from fitsmith.data.encoders import histograms
from fitsmith.data.encoders.images import (
    DEFAULT,
    HISTOGRAMS,
    LIBRARIES,
    ImageEncoderDownload,
    read_image_encoder,
)
from fitsmith.data.features import State
from fitsmith.data.images.layout import LARGEST_SIDE, with_side
from fitsmith.data.words import listing
from fitsmith.runtime import clock
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.downloads import is_folder
from fitsmith.tabular.pretrained import LAST_SHARE, Encoding, Unusable, check_time, has_time

SWITCH = "FITSMITH_IMAGE_ENCODER"
"""The environment variable that replaces the default encoder: with a name, a folder or `none`."""
_PATCHES = range(4, 17)
"""Along a side."""
_QUICKEST = 0.7, 2e-3
"""Seconds to load, and for each image, on a fast core. If that is too slow, nothing is fetched."""
_TIMED_IMAGES, _INSPECTED_IMAGES = 4, 40
"""For each thread, and for each column."""
_FALLBACK_SHARE = 0.8
"""Of the budget, by when the histograms must be done if the encoder ran out of time."""
_BYTES_PER_ELEMENT, _ELEMENTS_PER_SECOND, _FEWEST_ELEMENTS = 40, 1e6, 32
"""Many rows of a few images get shorter vectors, for the memory and the time that they take."""
_LATENCY_SHARE = 0.6
"""Of `max_latency_ms`, for a row's images."""
_INSTALL = 'in your clone of fitsmith, run pip install ".[images]"'


class ImageEncoding(Encoding):
    def __init__(self, pretrained: Any, max_latency_ms: float | None = None) -> None:
        super().__init__(pretrained, SWITCH)
        self.left_for_text = pretrained
        """The parameter, or True once the model that it names has turned out to be for images."""
        self._row_seconds = _LATENCY_SHARE * (max_latency_ms or math.inf) / 1000

    def embed(
        self, budget: Budget, schema: Schema, table: Table, X: Any, more_rows: int
    ) -> tuple[Schema, Table]:
        """With the images' vectors, or else without their columns. `more_rows` are to follow."""
        images = schema.images_of(X)
        names = listing([column.name for column in images], 5)
        if not find_spec("PIL"):
            return schema.without_images(table, f"they need Pillow ({_INSTALL})")
        work = _Work(images, len(table), more_rows, budget, self._row_seconds)
        notices = []
        try:
            if self.is_on:
                encoder, sizes = self._load(work, bool(schema.text_sources))
                return work.run(schema, table, encoder, work.largest(encoder, *sizes), LAST_SHARE)
        except Unusable as error:
            notices.append(
                f"No pretrained encoder is used for {names}: {error}. The images are described by "
                f"{histograms.NAME}, which are far less accurate."
            )
        try:
            columns = work.sized(histograms.SIDE)
            if budget.elapsed < LAST_SHARE * budget.seconds:  # or else the encoder ran out of time
                check_time(work.seconds(HISTOGRAMS, columns)[0], budget)
            told = replace(schema, notices=schema.notices + notices)
            return work.run(told, table, HISTOGRAMS, columns, _FALLBACK_SHARE)
        except Unusable as error:
            return schema.without_images(table, str(error))

    def _load(self, work: "_Work", has_text: bool) -> tuple[State, tuple[int, int]]:
        """The encoder, with the sides of its patches and of the images that it was trained on."""
        if not all(map(find_spec, LIBRARIES)):
            raise Unusable(f"it needs the images extra ({_INSTALL})")
        if (source := self.source or DEFAULT) == DEFAULT:
            check_time(_QUICKEST[0] + _QUICKEST[1] * work.count / work.threads, work.budget)
        download = self.awaited(ImageEncoderDownload(source), work.budget)
        if self.is_asked and has_text and (download.is_of_another_kind or _is_of_text(source)):
            default = ImageEncoding(True)
            if not default.is_on:
                raise Unusable(f"{download.name} is for text")
            return default._load(work, has_text)
        self.left_for_text = True
        if not (problem := download.error):
            try:
                encoder, config = read_image_encoder(download.name, download.files)
                side = config.get("image_size", LARGEST_SIDE)
                return encoder, (int(config["patch_size"]), min(int(side), LARGEST_SIDE))
            except Exception as error:  # those of safetensors have no narrower base
                problem = download.without_paths(f"{type(error).__name__}: {error}")
        if self.is_asked and is_folder(source):
            raise ValueError(f"pretrained: {os.fspath(source)} is no image encoder: {problem}.")
        raise Unusable(f"{download.name} could not be loaded ({problem})")


def _is_of_text(source: Any) -> bool:
    return is_folder(source) and (Path(source).expanduser() / "tokenizer.json").is_file()


@dataclass
class _Work:
    """The images of a fit, and what embedding them would take."""

    images: dict[Image, Distinct]
    n_rows: int
    more_rows: int
    budget: Budget
    row_seconds: float

    def __post_init__(self) -> None:
        from fitsmith.data.images.decoding import natural_layout

        self.threads = self.budget.threads
        self._growth = 1 + self.more_rows / self.n_rows
        self.count = self._growth * sum(len(cells.values) for cells in self.images.values())
        self._layouts = [
            natural_layout(_some(cells, _INSPECTED_IMAGES).values) for cells in self.images.values()
        ]

    def sized(self, side: int, patch: int | None = None) -> list[Image]:
        """The columns with images of about this side: squares, or in their shape by patches."""
        return [
            Image(
                column.name,
                with_side(layout.size, side, patch, patch) if patch else (side, side),
                layout.span,
            )
            for column, layout in zip(self.images, self._layouts, strict=True)
        ]

    def largest(self, encoder: State, patch: int, usual_side: int) -> list[Image]:
        """The columns, with images as large as there is time for."""
        sides = dict.fromkeys(min(count * patch, usual_side) for count in _PATCHES)
        choices = [self.sized(side, patch) for side in sides]
        in_all, for_a_row = self.seconds(encoder, choices[0])
        check_time(in_all, self.budget)
        if for_a_row > self.row_seconds:
            raise Unusable(f"it takes {1000 * for_a_row:.2g} ms a row, too much of max_latency_ms")

        def is_too_slow(columns: list[Image]) -> bool:
            in_all, for_a_row = self.seconds(encoder, columns)
            return not has_time(in_all, self.budget) or for_a_row > self.row_seconds

        return choices[bisect_left(choices, True, lo=1, key=is_too_slow) - 1]

    def seconds(self, encoder: State, columns: list[Image]) -> tuple[float, float]:
        """For all the images and for one row's, from a few that are read as all will be."""
        in_all = for_a_row = 0.0
        for column, cells in zip(columns, self.images.values(), strict=True):
            some = _some(cells, _TIMED_IMAGES * self.threads)
            column.embed(_some(cells, 1), encoder)  # the first run at any size is slow
            started = clock.now()
            column.embed(some, encoder, self.threads)
            each = (clock.now() - started) / len(some)
            in_all += each * len(cells.values) * self._growth
            for_a_row += each * self.threads
        return in_all, for_a_row

    def run(
        self, schema: Schema, table: Table, encoder: State, columns: list[Image], share: float
    ) -> tuple[Schema, Table]:
        budget, elements = self.budget, self.n_rows * len(columns) * encoder["dimensions"]
        most = min(budget.memory / _BYTES_PER_ELEMENT, budget.seconds * _ELEMENTS_PER_SECOND)
        step = min(math.ceil(elements / most), encoder["dimensions"] // _FEWEST_ELEMENTS)
        encoder = encoder | {"step": max(step, 1)}
        deadline = budget.started + share * budget.seconds
        vectors, notices = {}, list(schema.notices)
        for column, cells in zip(columns, self.images.values(), strict=True):
            try:
                vectors[column], problems = column.embed(cells, encoder, self.threads, deadline)
            except TimeoutError:
                raise Unusable("it did not finish in time") from None
            notices += column.unreadable(cells, problems)
        return replace(schema, notices=notices).with_images(table, encoder, vectors)


def _some(cells: Distinct, count: int) -> Distinct:
    filled = [item for item in cells.values if item is not None] or [None]
    some = filled[:: stride(len(filled), count)]
    return Distinct(np.arange(len(some)), some)
