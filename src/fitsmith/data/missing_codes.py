"""Find numbers that stand for "missing", such as -200 or 9999 far from all other values."""

import re
from collections.abc import Mapping

import numpy as np

from fitsmith.data.cells import stride
from fitsmith.data.words import listing

_USUAL_CODE = re.compile(r"-?(9+[6-9]|88+|77+)(\.9+)?|-?9\.9+|-[1-9]0*|-3276[78]|32767|65535")
_SAMPLED_ROWS = 2000
_MOST_CODES = 3
"""In one column, as with 97, 98 and 99 for "refused", "not known" and "not asked"."""
_MIN_OTHER_VALUES = 5
_FAR_FOR_ANY_NUMBER = 5
"""In ranges of the other values, for a number that does not look like a code."""


def missing_code_notices(columns: Mapping[str, np.ndarray], noun: str = "column") -> list[str]:
    """A notice for each code that these named 1-D arrays seem to use for a missing value."""
    names_by_codes: dict[str, list[str]] = {}
    for name, values in columns.items():
        # A sample clears most columns. The ends join it, since a code may be rare.
        step = stride(len(values), _SAMPLED_ROWS)
        ends = [np.fmin.reduce(values), np.fmax.reduce(values)] * 2 if step > 1 else []
        if (step == 1 or _codes(np.append(values[::step], ends))) and (codes := _codes(values)):
            names_by_codes.setdefault(" and ".join(map(_short, codes)), []).append(name)
    return [
        f"In the {noun}{'s' * (len(names) > 1)} {listing(names, 20)}, {codes} may be a code for a "
        "missing value, as it stands far from all other values. It is used as a number. If it "
        f"means missing, {'drop those rows' if noun == 'target' else 'leave those cells empty'}."
        for codes, names in names_by_codes.items()
    ]


@np.errstate(over="ignore")
def _codes(values: np.ndarray) -> list[float]:
    distinct, counts = np.unique(values[np.isfinite(values)].astype(float), return_counts=True)
    return [*_at_start(distinct, counts), *_at_start(distinct[::-1], counts[::-1])]


def _at_start(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """The codes among the first of these distinct, sorted values."""
    for n_codes in range(1, min(_MOST_CODES, len(values) - 2) + 1):
        codes, others = values[:n_codes].tolist(), values[n_codes:]
        first, last = float(others[0]), float(others[-1])
        distance, extent = abs(first - codes[-1]), abs(last - first)
        n_rows = counts[:n_codes].sum()
        if not all(_USUAL_CODE.fullmatch(_short(code)) for code in codes):
            is_common = n_rows >= max(5, 0.005 * counts.sum()) and len(others) >= 20
            is_far = n_codes == 1 and distance > _FAR_FOR_ANY_NUMBER * extent
            return codes if is_common and is_far else []
        if len(others) < _MIN_OTHER_VALUES:
            is_far = distance > 20 * extent
        elif codes[-1] < 0 <= first < last:
            # The sign sets it apart already, so a long tail at the other end does not matter.
            is_far = distance > max(2 * (others[len(others) // 10 + 1] - first), extent / 20)
            is_far &= distance > 3 * np.median(np.diff(others))
        else:
            is_far = distance > extent / 2 and distance > 5 * abs(others[2] - first)
        if is_far and (n_rows > 1 or (abs(codes[0]) > 900 and distance > 3 * extent)):
            return codes
    return []


def _short(code: float) -> str:
    """Without the digits that a float32 gains on widening."""
    return f"{code:.0f}" if code.is_integer() else f"{code:.7g}"
