"""The terms that scikit-learn's `TfidfVectorizer` finds in a text, without it."""

import re
from itertools import chain

import numpy as np

from fitsmith.data.columns import Category, Column
from fitsmith.data.table import ColumnValues
from fitsmith.data.words import fold

_WORD = re.compile(r"\w\w+")


def texts_of(column: Column, values: ColumnValues) -> list[str]:
    """A category stands for all its spellings, though a file knows only the common ones' names."""
    assert values.texts is not None
    if not isinstance(column, Category) or values.codes is None:
        return values.texts.tolist()
    pairs = zip(values.codes.tolist(), values.texts, strict=True)
    return [column.categories[c] if 0 <= c < column.n_common else fold(text) for c, text in pairs]


def find_terms(texts: list[str], analyzer: str) -> tuple[np.ndarray, np.ndarray]:
    """Each occurrence's row, and its term."""
    split = _WORD.findall if analyzer == "word" else _runs_of_letters
    known = {text: split(text.lower()) for text in set(texts)}
    by_row = [known[text] for text in texts]
    rows = np.repeat(np.arange(len(texts), dtype=np.int64), list(map(len, by_row)))
    return rows, np.fromiter(chain.from_iterable(by_row), object, len(rows))


def _runs_of_letters(text: str) -> list[str]:
    """Of two and three characters, in each word with a space on either side."""
    words = [f" {word} " for word in text.encode(errors="replace").decode().split()]
    return [word[at : at + n] for word in words for n in (2, 3) for at in range(len(word) - n + 1)]
