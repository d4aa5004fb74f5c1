"""Notice at prediction that a whole column is empty, unseen or on another scale.

What is kept of the training rows is coarse, so that it gives no row's value away.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitsmith.data.cells import distinct, stride
from fitsmith.data.columns import Category, Column, Number, Vector
from fitsmith.data.privacy import COMMON_ROWS, hashed
from fitsmith.data.table import UNSEEN, ColumnValues
from fitsmith.data.words import ID_NAME, fold, has_digits, is_missing, listing, spell, tell

MIN_ROWS = 10
"""Fewer rows may be unusual by chance, and are not checked."""
_SAMPLED_ROWS = 5000
_FALSE_ALARM_RATE = 1e-6
_MANY_CATEGORIES = 30
"""From this many, categories may be customers or products, of which new ones keep coming."""
_ROWS_OF_AN_ID = 15
_QUANTILES = np.array([0.001, 0.1, 0.5, 0.9, 0.999])
_COMPARED_CATEGORIES = 1000
"""The most that are compared in shape."""
_SEVENFOLD, _SIXTEENFOLD, _TWENTYFOLD = 2.8, 4, 4.5
"""In doublings. A change of unit is mostly tenfold or more, and ordinary drift is far less."""
_NARROW_RANGE = 1.5
"""In doublings, as of heights, where even inches for centimetres show."""
STEPS = 4
"""Magnitudes are kept as whole numbers of this many steps for each doubling."""


@dataclass(frozen=True)
class Profile:
    """What was usual for a column in the training rows."""

    empty_rows: int
    """From how many rows on it would be strange to have no value at all."""
    grows: bool = False
    """Whether later rows bring new values, as a counter or a column of IDs does."""
    magnitudes: list[int] | None = None
    """The `_QUANTILES` of the sizes of its numbers, zeros aside."""
    shapes: list[str] | None = None
    """Hashes of the `_shapes` by which a new category looks like one more of the known ones."""


def profile_columns(columns: Iterable[tuple[Column, ColumnValues]]) -> dict[str, Profile]:
    profiles = {}
    for column, values in columns:
        step = stride(len(values), _SAMPLED_ROWS)
        sample = values.take(slice(None, None, step))
        missing = _missing_rows(column, sample)
        grows, magnitudes, shapes = False, None, None
        if values.codes is not None and isinstance(column, Category):
            counts = zip(
                column.categories[:_COMPARED_CATEGORIES], np.bincount(values.codes), strict=False
            )
            known = {category: int(count) for category, count in counts if category}
            grows = _is_open_ended(column.name, values.codes) or _are_numbered(list(known))
            shapes = _usual_shapes(known, grows)
        elif isinstance(column, Number | Vector):
            filled = sample.numbers[~missing, 0]
            grows, sizes = _has_trend(filled), _sizes(sample.numbers)
            if len(sizes) >= 2 * MIN_ROWS and not _is_id(column.name, filled, step):
                magnitudes = np.rint(STEPS * _quantiles(sizes)).astype(int).tolist()
        profiles[column.name] = Profile(_empty_rows(missing, step), grows, magnitudes, shapes)
    return profiles


def warn_of_drift(column: Column, profile: Profile, values: ColumnValues, raw: Any) -> None:
    problem = None
    if values.codes is not None and isinstance(column, Category):
        if np.isin(values.codes, [UNSEEN, column.code("")]).all():
            problem = _no_known_category(column, profile, values, raw)
    elif _missing_rows(column, values.take(slice(1)))[0] and _missing_rows(column, values).all():
        problem = _emptiness(profile, len(values))
    elif profile.magnitudes:
        sample = values.take(slice(None, None, stride(len(values), _SAMPLED_ROWS)))
        problem = _change_of_scale(profile, sample.numbers)
    if problem:
        tell(f"Column {column.name!r} {problem} The predictions may be wrong.")


def _missing_rows(column: Column, values: ColumnValues) -> np.ndarray:
    if isinstance(column, Category):
        return np.asarray((values.codes != UNSEEN) & (values.codes == column.code("")))
    if values.images is not None:
        return np.isnan(values.images[:, 0])
    return (
        np.isnan(values.numbers[:, 0]) if values.texts is None else np.asarray(values.texts == "")
    )


def _empty_rows(missing: np.ndarray, step: int) -> int:
    """More missing values in a row than chance gives, and far more than training ever had."""
    if not missing.any():
        return MIN_ROWS
    share = missing.sum() / (len(missing) + 1)
    runs = np.diff(np.flatnonzero(np.diff(missing, prepend=False, append=False)))[::2]
    by_chance = math.log(_FALSE_ALARM_RATE / len(missing)) / math.log(share)
    longest = int(runs.max())
    # Only a run that chance does not explain is an outage, which went on between the sampled rows.
    outage = 3 * longest * step if longest > by_chance / 2 else 0
    return 10 * math.ceil(max(2 * MIN_ROWS, by_chance, outage) / 10)


def _emptiness(profile: Profile, n_rows: int) -> str | None:
    return "has no value in any row, unlike in training." if n_rows >= profile.empty_rows else None


def _no_known_category(
    column: Category, profile: Profile, values: ColumnValues, raw: Any
) -> str | None:
    texts = [spell(value) for value in distinct(raw).values[:_COMPARED_CATEGORIES]]
    unseen = [text for text in texts if not is_missing(text)]
    if not unseen:
        # NA may be a category.
        are_known = any(text and column.exact_code(fold(text)) is not None for text in texts)
        return None if are_known else _emptiness(profile, len(values))
    if np.count_nonzero(values.codes == UNSEEN) < MIN_ROWS:
        return None
    usual = set(profile.shapes or [])
    shapes = (map(_digest, _shapes(fold(text))) for text in unseen)
    if 2 * sum(not usual.isdisjoint(each) for each in shapes) > len(unseen):
        return None
    known = [category for category in column.categories[: min(column.n_common, 4)] if category]
    had = f" It had {listing(known[:3])}." if known else ""
    return f"holds only categories that training never saw, such as {listing(unseen[:3])}.{had}"


def _is_open_ended(name: str, codes: np.ndarray) -> bool:
    """Whether categories are IDs, or follow one another as months do."""
    n_categories = int(codes.max()) + 1
    are_rare = n_categories >= _MANY_CATEGORIES and len(codes) < _ROWS_OF_AN_ID * n_categories
    come_in_runs = np.count_nonzero(np.diff(codes)) < n_categories <= len(codes) / 2
    return bool(are_rare or come_in_runs or (ID_NAME.search(name) and n_categories > 5))


def _are_numbered(categories: list[str]) -> bool:
    many = len(categories) >= _MANY_CATEGORIES
    return many and 2 * sum(map(has_digits, categories)) > len(categories)


class _Shapes(NamedTuple):
    """What a category looks like, from the finest description to the roughest."""

    fine: str
    """The same for 2023 and 2024, but not for 1 and 101."""
    numbering: str
    """The same for shop-7 and shop-12."""
    rough: str


def _shapes(text: str) -> _Shapes:
    numbering = re.sub(r"[\da-f-]{8,}|\d+", "0", text)
    if text.isdecimal():
        return _Shapes(f"{len(text)} DIGITS", numbering, "DIGITS")
    return _Shapes(numbering, numbering, "CODE" if len(text) <= 3 and text.isalpha() else "WORDS")


def _usual_shapes(counts: dict[str, int], is_open_ended: bool) -> list[str]:
    """Of categories with these numbers of rows. A rare shape could be one row's own."""
    shapes = {category: _shapes(category) for category in counts}
    share_a_numbering = 10 * len({each.numbering for each in shapes.values()}) <= len(shapes)
    kind = "fine" if not is_open_ended else "numbering" if share_a_numbering else "rough"
    rows: Counter[str] = Counter()
    for category, count in counts.items():
        rows[getattr(shapes[category], kind)] += count
    return [
        _digest(shape)
        for shape, count in rows.items()
        if count >= COMMON_ROWS and _is_pattern(shape)
    ]


def _is_pattern(shape: str) -> bool:
    """Any other shape is a category itself, which no new one can equal."""
    return "0" in shape or shape.isupper()


def _digest(shape: str) -> str:
    """The stem of numbered categories is shared by many rows, but is still the user's text."""
    return hashed(shape, 0)


def _has_trend(values: np.ndarray) -> bool:
    """Whether nearly all of the last third of the values lie beyond the first third."""
    if (third := len(values) // 3) < 2:
        return False
    first, last = (_quantiles(np.sort(part)) for part in (values[:third], values[-third:]))
    return bool(last[1] > first[3] or last[3] < first[1])


def _is_id(name: str, values: np.ndarray, step: int) -> bool:
    if not np.isfinite(values).all() or not len(values) or (values % 1).any():
        return False
    is_dense = float(values.max()) - float(values.min()) < 4 * step * len(values)
    return bool(ID_NAME.search(name)) or (is_dense and len(np.unique(values)) == len(values))


def _sizes(numbers: np.ndarray) -> np.ndarray:
    """The sorted binary logarithms of the numbers' sizes."""
    sizes = np.abs(numbers[:, :10]).ravel()
    return np.log2(np.sort(sizes[(sizes > 0) & (sizes < np.inf)]))


def _quantiles(ordered: np.ndarray) -> np.ndarray:
    """Never the smallest or the largest value."""
    last = len(ordered) - 1
    return ordered[np.rint(_QUANTILES * last).astype(int).clip(1, max(last - 1, 1))]


def _change_of_scale(profile: Profile, numbers: np.ndarray) -> str | None:
    sizes = _sizes(numbers)
    if len(sizes) < MIN_ROWS:
        return None
    usual, new = np.array(profile.magnitudes) / STEPS, _quantiles(sizes)
    # All in doublings: how far the median moved, the least that any quantile moved with it, and
    # how far three quarters of the values lie beyond the training range.
    shift = new[2] - usual[2]
    common_shift = (np.sign(shift) * (new - usual)[1:4]).min()
    beyond = max(sizes[len(sizes) // 4] - usual[4], usual[0] - sizes[-1 - len(sizes) // 4])
    if profile.grows:  # a counter that has run on is less spread out, for its size, than it was
        has_changed = (
            beyond > _SIXTEENFOLD and new[3] - new[1] >= (usual[3] - usual[1] - 1 / STEPS) / 2
        )
    elif usual[4] - usual[0] < _NARROW_RANGE:
        has_changed = abs(shift) > 1 and beyond > 0.5
    else:
        before, after = numbers[:-1, 0], numbers[1:, 0]
        is_sorted = not ((before < after).any() and (before > after).any())
        is_selection = len(sizes) < 3 * MIN_ROWS or is_sorted
        needed = math.inf if is_selection else _SEVENFOLD if len(sizes) >= 100 else _TWENTYFOLD
        has_changed = (abs(shift) > _SEVENFOLD and beyond > 1) or common_shift > needed
    if not has_changed:
        return None
    return (
        f"seems to be on another scale: its values are typically about {2 ** new[2]:.2g} in size, "
        f"and were about {2 ** usual[2]:.2g} in training. Check its unit."
    )
