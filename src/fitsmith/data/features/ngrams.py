"""The character n-grams of a text's words, which match across misspellings and inflections.

Words are whatever white space separates, so punctuation, emoji and combining marks all count.
"""

from itertools import chain

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fitsmith.data.features.blocks import (
    Matrix,
    Rows,
    State,
    no_columns,
    positions_in,
    side_by_side,
)
from fitsmith.data.features.text import (
    SHORTEST,
    affordable_reach,
    code_points,
    common_tokens,
    once_each,
    salt_for,
    salted,
    span_hashes,
    tf_idf,
)

NGRAM_SPANS = (0, 1, 2, 3)
"""From an n-gram's first character to its last. Longer n-grams added nothing to the words."""
NGRAM_LENGTH = 1.75
"""Of a text's n-gram weights, where its words' is one. With few rows, n-grams generalise better."""
FIRST_SYMBOL = 0x2000
"""From this code on, one character means something alone, as an emoji or a Chinese one does."""
FOLDED = {
    "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}": "i",
    "\N{GREEK CAPITAL LETTER SIGMA}": "\N{GREEK SMALL LETTER SIGMA}",
    "\N{GREEK SMALL LETTER FINAL SIGMA}": "\N{GREEK SMALL LETTER SIGMA}",
}
"""With these replaced, each character's lower case is one fixed character."""
_COST = 5
"""As a multiple of that of words, in time and memory together."""
_VOCABULARY_CHARACTERS = 1.5e6
"""The vocabulary is learned from this much text, which holds all the common n-grams."""


class Ngrams:
    """TF-IDF of the n-grams within words. Each distinct word is taken apart only once."""

    def __init__(self, max_characters: float = np.inf) -> None:
        self.max_characters = max_characters

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        texts = rows.table.texts
        allowed = self.max_characters / max(texts.shape[1], 1) / _COST
        return {"columns": [_fit_column(column, allowed) for column in texts.T]}

    def transform(self, state: State, rows: Rows) -> Matrix:
        columns = zip(rows.table.texts.T, state["columns"], strict=True)
        parts = [once_each(_weigh, column, own) for column, own in columns if len(own["tokens"])]
        if len(parts) > 1:
            return side_by_side(parts)
        return parts[0] if parts else no_columns(rows)


def _fit_column(column: np.ndarray, allowed: float) -> State:
    lengths, distinct = np.array([len(text) for text in column]), pd.unique(column)
    reach = affordable_reach(lengths, allowed)
    state: State = {"reach": reach, "salt": salt_for(distinct)}
    read = np.minimum(lengths, reach)
    if reach <= SHORTEST and read.sum() > allowed:
        return state | {"tokens": np.zeros(0, np.uint64), "rarity": np.zeros(0, np.float32)}
    some = distinct[: int(_VOCABULARY_CHARACTERS / max(read.mean(), 1))]
    uses, words = _words_of(some, reach)
    word, hashes = _hash_ngrams(words, state)
    tokens, token = np.unique(hashes, return_inverse=True)
    texts = np.bincount(_counts(uses, word, token, len(tokens)).indices, minlength=len(tokens))
    kept = common_tokens(texts)
    rarity = 1 + np.log((1 + len(some)) / (1 + texts[kept]))
    return state | {"tokens": tokens[kept], "rarity": rarity.astype(np.float32)}


def _weigh(texts: np.ndarray, state: State) -> csr_array:
    if len(texts) == 1:  # it shares its words with no other, so the product below saves nothing
        word, hashes = _hash_ngrams(_split(texts[0], state["reach"]), state)
        weights = tf_idf(1, np.zeros_like(word), hashes, state)
        weights.data *= NGRAM_LENGTH
        return weights
    uses, words = _words_of(texts, state["reach"])
    word, hashes = _hash_ngrams(words, state)
    token = positions_in(state["tokens"], hashes)
    weights = _counts(uses, word[token >= 0], token[token >= 0], len(state["tokens"]))
    weights.data = (1 + np.log(weights.data)) * state["rarity"][weights.indices]
    sizes = np.diff(weights.indptr)
    squares = np.add.reduceat(np.square(weights.data), weights.indptr[:-1][sizes > 0], dtype=float)
    weights.data /= np.repeat(np.sqrt(squares) / NGRAM_LENGTH, sizes[sizes > 0])
    return weights


def _words_of(texts: np.ndarray, reach: int) -> tuple[csr_array, np.ndarray]:
    """Texts x distinct words, with a one for each use, and those words."""
    split = [_split(text, reach) for text in texts]
    codes, words = pd.factorize(np.array([*chain.from_iterable(split)], object))
    starts = np.cumsum([0, *map(len, split)], dtype=np.int32)
    cells = np.ones(len(codes), np.float32), codes.astype(np.int32), starts
    return csr_array(cells, shape=(len(texts), len(words))), words


def _split(text: str, reach: int) -> list[str]:
    text = text[:reach]
    for letter, plain in FOLDED.items():
        text = text.replace(letter, plain)
    return text.lower().split()


def _hash_ngrams(words: np.ndarray | list[str], state: State) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's word, in rising order, and its hash. A word has a space at either end."""
    characters = code_points(f" {' '.join(words)} ")
    is_space = characters == ord(" ")
    word = np.cumsum(is_space) - 1  # a space goes with the word after it
    first = np.repeat(np.arange(len(characters)), len(NGRAM_SPANS))
    last = first + np.tile(NGRAM_SPANS, len(characters))
    inside = (last < len(characters)) & (word[first] < len(words))
    first, last = first[inside], last[inside]
    whole = np.where(last > first, word[last - 1] == word[first], characters[first] >= FIRST_SYMBOL)
    first, last = first[whole], last[whole]
    return word[first], salted(span_hashes(characters, first, last), state)


def _counts(uses: csr_array, word: np.ndarray, token: np.ndarray, width: int) -> csr_array:
    """Texts x n-grams, from the n-grams of each word."""
    starts = word.searchsorted(np.arange(uses.shape[1] + 1)).astype(np.int32)
    cells = np.ones(len(token), np.float32), token.astype(np.int32), starts
    return uses @ csr_array(cells, shape=(uses.shape[1], width))
