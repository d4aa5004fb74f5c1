"""A few synthetic rows that stand for the training table in explanations.

Each column's values are the means of equal slices of its distribution, as in a Latin hypercube.
A Gaussian copula deals them to the rows, so that columns are correlated as in the table (Iman and
Conover, 1982). No row is taken from the table, and every value rests on five rows or more.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fitsmith.data import UNSEEN, Schema, Table
from fitsmith.data.columns import Category, Date
from fitsmith.data.dates import date_parts
from fitsmith.data.privacy import COMMON_ROWS
from fitsmith.evaluation.duplicates import hash_images
from fitsmith.evaluation.pooled_quantiles import pooled_quantiles
from fitsmith.learners.near_duplicates import near_duplicate_codes

_SIZES = (50, 32), (200, 16), (np.inf, 8)
"""Up to so many columns, so many rows. An explanation takes time in proportion to their product."""
_MOST_ROWS, _MOST_CELLS = 4000, 200_000
"""Of the sample that is summarised. Its means are then within about 2% of a standard deviation."""
_POINTS = 15
"""Quantiles that are averaged for one slice."""
_LARGEST_WHOLE = 2100
"""Up to years. A larger whole number is an amount, and rounding could hit one row's."""
_DRAFTS = 12
"""Ways of dealing the values, of which the one that the model finds most typical is kept."""


@dataclass(frozen=True)
class BackgroundDrafts:
    """Made while the training rows are at hand, and chosen among once there is a model."""

    table: Table
    """The drafts, one after another."""
    size: int

    def most_typical(self, predict: Callable[[Table], np.ndarray], mean: np.ndarray) -> Table:
        """The draft whose mean prediction is nearest to that of the training rows."""
        count = len(self.table) // self.size
        means = predict(self.table).reshape(count, self.size, -1).mean(axis=1)
        first = self.size * int(np.abs(means - mean).sum(axis=1).argmin())
        return self.table.take(np.arange(first, first + self.size))


def draft_backgrounds(
    schema: Schema, table: Table, y: np.ndarray, weight: np.ndarray, seed: int
) -> BackgroundDrafts | None:
    """A sparse matrix needs none, as its background is a row of zeros."""
    if table.sparse is not None:
        return None
    rng, counted = np.random.default_rng(seed), np.flatnonzero(weight)
    width = table.numbers.shape[1] + table.categories.shape[1]
    size = next(size for most, size in _SIZES if len(schema.used_names) <= most)
    count = np.clip(_MOST_CELLS // (width + 1), COMMON_ROWS * size, _MOST_ROWS)
    rows = rng.choice(counted, min(count, len(counted)), replace=False)
    sample = table.take(rows)
    size = int(np.clip(_count_people(sample.numbers) // COMMON_ROWS, 1, size))
    y, weight = y[rows], weight[rows] / weight[rows].sum()
    slices, signals = _slice_means(sample.numbers, weight, size), [sample.numbers]
    codes = np.empty((size, sample.categories.shape[1]), np.int32)
    for at, column in enumerate(c for c in schema.columns if isinstance(c, Category)):
        own = np.where(sample.categories[:, at] < column.n_common, sample.categories[:, at], UNSEEN)
        codes[:, at], signal = _category_slices(own, y, weight, size)
        signals.append(signal[:, None])
    images = None if sample.images is None else _image_slices(sample.images, y, size)
    signals += [] if images is None else [y[:, None]]
    drafts = int(np.clip(_MOST_CELLS // (size * width + 1), 1, _DRAFTS))
    ranks = np.concatenate(list(_dealt(np.hstack(signals), weight, size, drafts, rng)))
    of_numbers, of_codes, of_images = np.hsplit(ranks, [slices.shape[1], width])
    dealt = replace(
        sample,
        numbers=np.take_along_axis(slices, of_numbers, axis=0),
        categories=np.take_along_axis(codes, of_codes, axis=0),
        texts=np.full((len(ranks), sample.texts.shape[1]), "", dtype=object),
        images=None if images is None else images[of_images[:, 0]],
    )
    _reconcile(schema, dealt, sample)
    return BackgroundDrafts(dealt, size)


def _slice_means(numbers: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """Flags, grades and small counts stay whole numbers."""
    if not numbers.size:
        return np.empty((size, 0))
    each = _POINTS if len(numbers) > _POINTS * size else 3
    points = pooled_quantiles(numbers, weight, (np.arange(size * each) + 0.5) / (size * each))
    points = points.reshape(size, each, -1)
    medians = points[:, each // 2]
    means = (np.where(np.isnan(points), medians[:, None], points) / each).sum(axis=1)
    means = np.where(points[:, 0] == points[:, -1], medians, means)
    return np.where(_are_whole(numbers), means.round(), means)


def _image_slices(images: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
    """Mean vectors of the different images, in order of their targets. Too few give none."""
    slices = np.full((size, *images.shape[1:]), np.nan, np.float32)
    for at, own in enumerate(images.swapaxes(0, 1)):
        rows = np.unique(hash_images(own), return_index=True)[1]
        rows = rows[~np.isnan(own[rows, 0])]
        if count := min(size, len(rows) // COMMON_ROWS):
            parts = np.array_split(rows[np.argsort(y[rows], kind="stable")], count)
            means = np.array([own[part].mean(axis=0) for part in parts])
            slices[:, at] = means[np.arange(size) * count // size]
    return slices


def _are_whole(numbers: np.ndarray) -> np.ndarray:
    known = np.nan_to_num(numbers, posinf=0, neginf=0)
    return ((known == known.round()) & (np.abs(known) <= _LARGEST_WHOLE)).all(axis=0)


def _count_people(numbers: np.ndarray) -> int:
    """The rows, with near-duplicates counted once. A slice of one person's would be that person."""
    if (are_whole := _are_whole(numbers)).all():
        return len(numbers)
    ranks = pd.DataFrame(numbers).rank(pct=True).fillna(0.5).to_numpy()
    return int(near_duplicate_codes(ranks, ~are_whole).max()) + 1


def _category_slices(
    codes: np.ndarray, y: np.ndarray, weight: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Categories in proportion, in order of their mean target, and each row's place in it."""
    present, codes = np.unique(codes, return_inverse=True)
    shares = np.bincount(codes, weight)
    order = np.argsort(np.bincount(codes, weight * y) / shares, kind="stable")
    picked = np.cumsum(shares[order]).searchsorted((np.arange(size) + 0.5) / size)
    return present[order[picked]], np.argsort(order)[codes]


def _dealt(
    signals: np.ndarray, weight: np.ndarray, size: int, drafts: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each draft, which slice of each column goes to each row."""
    # The rows are shuffled, but ties must still not be broken alike in all columns.
    order = np.lexsort((rng.random(signals.shape), signals), axis=0)
    scores = np.empty(signals.shape)
    np.put_along_axis(scores, order, ndtri((np.arange(len(order)) + 0.5) / len(order))[:, None], 0)
    root = np.linalg.qr(scores * np.sqrt(weight)[:, None], mode="r")
    for _ in range(drafts):
        noise = rng.normal(size=(size, len(root)))
        if len(root) < size:  # so few rows would be correlated by chance
            noise = np.linalg.qr(noise - noise.mean(axis=0))[0]
        yield (noise @ root).argsort(axis=0).argsort(axis=0)


def _reconcile(schema: Schema, dealt: Table, sample: Table) -> None:
    """Make a date's parts agree with its moment, and a category's other reading with its code."""
    pairs = zip(schema.values_by_column(dealt), schema.values_by_column(sample), strict=True)
    for (column, values), (_, real) in pairs:
        if isinstance(column, Date) and column.parts[0] == "time":
            days, has_hours = values.numbers[:, 0], (real.numbers[:, 0] % 1 > 0).any()
            values.numbers[:] = date_numbers(column, days if has_hours else days.round())
        elif isinstance(column, Category) and column.also:
            is_known = values.codes != UNSEEN
            example = (np.asarray(real.codes)[:, None] == values.codes).argmax(axis=0)
            values.numbers[:] = np.where(np.c_[is_known], real.numbers[example], np.nan)
            if values.texts is not None:
                values.texts[:] = np.array([*column.categories, ""], dtype=object)[values.codes]


def date_numbers(column: Date, days: np.ndarray) -> np.ndarray:
    """Rows x the column's parts, from days since 1970."""
    return np.column_stack(date_parts(np.rint(days * 86_400e6).astype("M8[us]"), column.parts))
