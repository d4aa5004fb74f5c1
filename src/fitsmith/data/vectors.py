"""Cells that hold several numbers: lists, arrays, and the text that those are saved as."""

import re
from collections import Counter
from typing import Any

import numpy as np

from fitsmith.data.cells import SEQUENCES

TYPE_NAMES = r"(np\.\w+|array|tensor|DenseVector|^c|^list|^POINT ?)(?=\()|dtype=[\w.]+"
"""What Python, R, Spark and GIS programs print around the numbers of a vector."""
SUMMARIES = ("count", "mean", "min", "max")
"""What is kept of vectors whose lengths differ."""
_TYPE_NAMES = re.compile(TYPE_NAMES)
_PUNCTUATION = str.maketrans(dict.fromkeys(",;|[](){}", " "))
_NULL = re.compile(r"(?i)none|null")
_SHORTENED = re.compile(r"\[[^\[\]]*\d[.,]?\s+\.\.\.,?\s+-?\d[^\[\]]*\]")
_MOST_ODD_CELLS = 0.1
_MANY_ELEMENTS = 8
"""From this length, whole numbers between commas are not a code or a set of ticked boxes."""


def to_vector(value: Any) -> np.ndarray | None:
    """The numbers in a cell, or None if it holds something else. A matrix is flattened."""
    if isinstance(value, str):
        # Python would take "_" for a thousands mark, and (0, 5] is an interval.
        if "_" in value or value[:1] + value[-1:] in ("(]", "[)"):
            return None
        text = (_TYPE_NAMES.sub("", value) if "(" in value else value).translate(_PUNCTUATION)
        value = (_NULL.sub("nan", text) if "n" in text.lower() else text).split()
    elif not isinstance(value, SEQUENCES) or (len(value) and isinstance(value[0], str)):
        return None
    try:
        return np.asarray(value, dtype=float).ravel()
    except (TypeError, ValueError, OverflowError):
        return None


def vector_size(sample: list[Any], is_asked: bool = False) -> int | None:
    """The length of these cells' vectors, 0 if it varies, or None if they are no vectors."""
    vectors, allowed = [], _MOST_ODD_CELLS * len(sample)
    for seen, value in enumerate(sample, 1):
        if (vector := to_vector(value)) is not None:
            vectors.append(vector)
        if seen - len(vectors) > allowed:
            return None
    lengths = Counter(len(vector) for vector in vectors if len(vector))
    if not lengths:
        return None
    size, count = lengths.most_common(1)[0]
    is_regular = count >= (1 - _MOST_ODD_CELLS) * lengths.total()
    elements = np.concatenate(vectors)
    has_fractions = bool((np.nan_to_num(elements, posinf=0, neginf=0) % 1).any())
    bare = [v for v in sample if isinstance(v, str) and not v.rstrip().endswith(("]", ")", "}"))]
    if is_asked:
        return size if is_regular else 0
    if 2 * len(bare) > len(sample) and not _are_lists(bare, size, has_fractions):
        return None
    # Lists of whole numbers that differ in length are sets of codes, such as a basket's items.
    return size if is_regular else 0 if has_fractions else None


def _are_lists(texts: list[str], size: int, has_fractions: bool) -> bool:
    """Whether numbers with no brackets around them are more than a code or a phone number."""
    if has_fractions or size >= _MANY_ELEMENTS:
        return size > 1 or any(" " in text for text in texts)
    layouts = {re.sub(r"\d", "0", text) for text in texts}
    are_spaced = all(re.fullmatch(r"(-?(0|[1-9]\d*)( |$))+", text) for text in texts)
    return size > 2 and are_spaced and (len(layouts) > size or "00" not in "".join(layouts))


def are_shortened(sample: list[Any]) -> bool:
    """Whether these are long arrays as NumPy prints them, with "..." for most of the numbers."""
    return bool(sample) and all(isinstance(v, str) and _SHORTENED.fullmatch(v) for v in sample)


@np.errstate(invalid="ignore")
def summarise(vector: np.ndarray) -> list[float]:
    """The `SUMMARIES` of a vector."""
    known = vector[~np.isnan(vector)]
    return (
        [len(known), known.mean(), known.min(), known.max()] if len(known) else [0] + [np.nan] * 3
    )
