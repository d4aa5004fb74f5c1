"""The terms that scikit-learn's `TfidfVectorizer` finds in a text, without it.

Prediction splits texts in Python, which is quicker. An exported graph does so itself.
"""

import re
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd

from fitsmith.data.columns import Category, Column
from fitsmith.data.graphs.categories import spellings
from fitsmith.data.table import ColumnValues
from fitsmith.data.words import fold
from fitsmith.graph import Value, concatenate, where
from fitsmith.graph.strings import (
    all_characters,
    characters,
    following,
    is_among,
    joined,
    matches,
    previous,
    replaced,
    white_space,
)

_WORD = re.compile(r"\w\w+")
_FINAL_FORMS = {"\N{GREEK CAPITAL LETTER SIGMA}": "\N{GREEK SMALL LETTER FINAL SIGMA}"}


def texts_of(column: Column, values: ColumnValues) -> list[str]:
    """A category stands for all its spellings, though a file knows only the common ones' names."""
    assert values.texts is not None
    if not isinstance(column, Category) or values.codes is None:
        return values.texts.tolist()
    pairs = zip(values.codes.tolist(), values.texts, strict=True)
    return [column.categories[c] if 0 <= c < column.n_common else fold(text) for c, text in pairs]


def input_names(column: str) -> list[str]:
    """A column's distinct terms. Then for each term in a row: the row, which term, how often."""
    return [f"{part} of {column}" for part in ("terms", "rows", "places", "counts")]


def count_terms(texts: list[str], analyzer: str) -> list[np.ndarray]:
    """In the order of `input_names`."""
    split = _WORD.findall if analyzer == "word" else _runs_of_letters
    known = {text: split(text.lower()) for text in set(texts)}
    by_row = [known[text] for text in texts]
    rows = np.repeat(np.arange(len(texts), dtype=np.int64), list(map(len, by_row)))
    places, terms = pd.factorize(np.fromiter(chain.from_iterable(by_row), object, len(rows)))
    cells, counts = np.unique(rows * len(terms) + places, return_counts=True)
    return [terms, *np.divmod(cells, len(terms)), counts]


def encodable(text: str) -> str:
    """Without lone surrogates, which UTF-8 lacks."""
    return text.encode(errors="replace").decode()


def _runs_of_letters(text: str) -> list[str]:
    """Of two and three characters, in each word with a space on either side."""
    words = [f" {word} " for word in encodable(text).split()]
    return [word[at : at + n] for word in words for n in (2, 3) for at in range(len(word) - n + 1)]


def texts_in_graph(column: Column, texts: Value, codes: Value | None) -> Value:
    """The twin of `texts_of`."""
    if not isinstance(column, Category) or codes is None:
        return texts
    common = texts.like([*column.categories[: column.n_common], ""])
    is_common = (codes >= 0) & (codes < column.n_common)
    return where(is_common, common[where(is_common, codes, -1)], spellings([texts])[0].folded)


def terms_in_graph(texts: Value, analyzer: str) -> list[Value]:
    """The twin of `count_terms`. It finds some more, which are in no vocabulary."""
    letters = characters(texts)
    is_cased = matches(letters, r"[\p{Lu}\p{Ll}\p{Lt}]")
    ends_word = previous(is_cased, False) & ~following(is_cased, False)
    letters = where(ends_word, replaced(letters, _FINAL_FORMS), letters)
    lowered = joined(replaced(letters, _lower_case()))
    if analyzer == "word":
        options = {"mark": 0, "mincharnum": 2, "pad_value": "", "tokenexp": r"[\pL\pN_]{2,}"}
        # One more word, so that every text gives a column.
        terms = lowered.op("StringConcat", [" __"]).op("com.microsoft.Tokenizer", **options)
        terms = where(following(terms, "").equals(""), "", terms)
    else:
        letters = characters(lowered)
        letters = where(is_among(letters, ["", *white_space()]), " ", letters)
        pairs = previous(letters, " ").op("StringConcat", letters)
        terms = concatenate([pairs, pairs.op("StringConcat", following(letters, " "))])
    types = [np.int64] * 3
    distinct, _, places = texts.graph.ops("Unique", terms.reshape(-1), dtypes=[object, *types[1:]])
    rows = texts.graph.op("Range", np.int64(0), texts.length()[0], np.int64(1))
    width = distinct.length()
    cells = places.op("Reshape", terms.op("Shape")) + (rows * width)[:, None]
    cells, _, _, counts = texts.graph.ops("Unique", cells.reshape(-1), dtypes=[np.int64, *types])
    return [distinct, cells / width, cells % width, counts]


@cache
def _lower_case() -> dict[str, str]:
    return {each: each.lower() for each in all_characters()[:0x20000] if each != each.lower()}
