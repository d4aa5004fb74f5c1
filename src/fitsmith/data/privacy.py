"""What keeps single rows' values out of a model file. See docs/reference/privacy.md."""

import hashlib
import re
import zlib
from collections.abc import Iterable

import mmh3
import numpy as np

COMMON_ROWS = 5
"""A value that fewer rows share could name one of them, and is never stored in the clear."""
FEWEST_AVERAGED = 2
"""Rows behind any stored mean of the target. The mean of one row would be its target."""
HASHED = "HASH:"
"""Begins a hashed category. No other does, since categories are in lower case."""

_SEEDING_ROWS = 1000
_WIDEST = np.finfo(float).max
_QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_QUOTED_VALUES = re.compile(rf"(?<!\w){_QUOTED}(?:, {_QUOTED})*(?: and [\d,]+ more)?(?!\w)")


def salt_of(values: Iterable[str]) -> int:
    """Drawn from the values themselves, so that each column has its own and a refit the same."""
    digest = hashlib.blake2b("\n".join(sorted(values)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 2  # two seeds in a row must fit a signed 32-bit integer


def secret_generator(*arrays: np.ndarray) -> np.random.Generator:
    """For noise that nobody can draw again without the rows, though the seed is in the file."""
    return np.random.default_rng([zlib.crc32(each[:_SEEDING_ROWS].tobytes()) for each in arrays])


def coarse(value: float, among: np.ndarray) -> float:
    """A statistic such as the maximum, rounded until the nearest `COMMON_ROWS` values blur.

    It stays exact if that many rows have it.
    """
    with np.errstate(over="ignore"):
        distances = np.abs(among.astype(float) - value)
    last = min(COMMON_ROWS, len(among)) - 1
    return float(_rounded(value, np.partition(distances, last)[last]))


def coarse_range(values: np.ndarray) -> tuple[float, float]:
    return coarse(float(values.min()), values), coarse(float(values.max()), values)


def coarse_each(values: np.ndarray) -> np.ndarray:
    """Each value `coarse`. Its sign and rough size stay, so that it still has a logarithm."""
    order, rounded = np.argsort(values), np.empty_like(values)
    rounded[order] = coarse_at(values[order], np.arange(len(values)), np.array(len(values)))
    return np.where(rounded == 0, _rounded(values, np.abs(values)), rounded)


def coarse_at(ordered: np.ndarray, positions: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`coarse` for some positions in each sorted column, of which the first `counts` are known."""
    reach, last = COMMON_ROWS - 1, np.maximum(counts - 1, 0)

    def at(places: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.take_along_axis(ordered, places.clip(0, last), 0)).astype(float)

    firsts = (
        np.clip(positions - back, 0, np.maximum(last - reach, 0)) for back in range(reach + 1)
    )
    with np.errstate(over="ignore"):
        widths = np.min([at(first + reach) - at(first) for first in firsts], axis=0)
    values = at(positions)
    rounded = _rounded(values, np.where(counts > 1, widths, np.abs(values)))
    return np.maximum.accumulate(rounded, axis=0).astype(ordered.dtype)


def _rounded(values: np.ndarray | float, widths: np.ndarray) -> np.ndarray:
    """To multiples of the largest power of two within each width. A width of zero keeps a value."""
    steps = np.ldexp(0.5, np.frexp(np.minimum(widths, _WIDEST))[1])
    with np.errstate(over="ignore"):
        return np.where(widths > 0, np.nan_to_num(np.rint(values / steps) * steps), values)


def hashed(text: str, salt: int) -> str:
    """Two 32-bit MurmurHash3 values, which onnxruntime can compute too."""
    data = text.encode()
    return f"{HASHED}{mmh3.hash(data, salt, False):08x}{mmh3.hash(data, salt + 1, False):08x}"


def without_values(messages: Iterable[str], names: Iterable[str]) -> list[str]:
    """Messages without what they quote, apart from these names of columns and classes."""
    allowed = {repr(spelling) for name in names for spelling in (name, name[:60])}

    def withheld(quoted: re.Match[str]) -> str:
        return quoted[0] if allowed.issuperset(re.findall(_QUOTED, quoted[0])) else "[withheld]"

    return [_QUOTED_VALUES.sub(withheld, message) for message in messages]
