"""Blocks made from free text and from sparse input, both of which are bags of tokens."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from fitsmith.data.features.blocks import (
    Matrix,
    Rows,
    State,
    no_columns,
    positions_in,
    sample,
    side_by_side,
)
from fitsmith.data.privacy import salt_of
from fitsmith.data.table import Table

WORD_CHARACTERS = r"\w!?$%"
WORD_SPANS, LETTER_SPANS = (1, 2), (1, 2, 3)
"""From a token's first space to its last, or from its first character to its last."""
_SEPARATORS = re.compile(rf"[^{WORD_CHARACTERS}](?:[^{WORD_CHARACTERS}]+|(?<! ))")
"""Runs of characters between words, except a lone space, which needs no replacing."""
BASE = 0x9E3779B97F4A7C15
"""Of the polynomial hash. It is odd, so it has an inverse modulo 2**64."""
INVERSE = pow(BASE, -1, 2**64)
DROPPED_BITS = np.uint64(24)
"""Of a salted hash (Dietzfelbinger et al., 1997). All 64 could be solved for a word's letters."""
_SALTING_TEXTS = 100
_CHUNK_CHARACTERS = 250_000
"""Characters that are hashed at once, which bounds the temporaries."""
_LONGEST, SHORTEST = 5000, 40
"""Characters read from each text: the most, and the fewest however short the budget is."""
_COST_OF_LETTERS, _SPARE_FOR_LETTERS = 4, 16
"""Multiples of the cost of words: what character n-grams take, and the room needed for them."""
_LONGEST_WORD = 20
"""Text with more characters than this for each space has unspaced words, as Chinese does."""
_SHORT_TEXT = 30
"""Characters. Shorter texts, such as names, have too few words to do without n-grams."""
_VOCABULARY_CHARACTERS = 1e6
"""The vocabulary is learned from this much text, which holds all the common tokens."""
_MOST_TOKENS = 60_000
"""For each column. Rarer ones would add more to a model's file than to its accuracy."""
_to_nfc = np.frompyfunc(partial(unicodedata.normalize, "NFC"), 1, 1)


class Tokens:
    """TF-IDF of words, word pairs and, in short texts, character n-grams; then any sparse input."""

    def __init__(self, max_characters: float = np.inf) -> None:
        self.max_characters = max_characters

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        texts = rows.table.texts
        allowed = self.max_characters / max(texts.shape[1], 1)
        columns = [self._fit_column(column, allowed) for column in texts.T]
        widths = [len(column["tokens"]) for column in columns]
        state: State = {"columns": columns}
        if rows.table.sparse is not None:
            largest = abs(_finite(rows.table.sparse)).max(axis=0).toarray().ravel()
            # A power of two, as the largest value is one row's.
            state["sparse_scale"] = np.exp2(-np.rint(np.log2(np.where(largest > 0, largest, 1))))
            widths.append(len(largest))
        return state | {"bounds": np.cumsum([0, *widths])}

    def _fit_column(self, column: np.ndarray, allowed: float) -> State:
        codes, distinct = pd.factorize(column)
        lengths = np.array([len(text) for text in distinct])
        unspaced = is_unspaced(distinct[:200])
        reach = affordable_reach(lengths, allowed / (_COST_OF_LETTERS if unspaced else 1))
        read = np.minimum(lengths, reach).sum()
        has_room = _SPARE_FOR_LETTERS * lengths[codes].sum() < allowed
        state: State = {
            "reach": reach,
            "salt": salt_for(distinct),
            "letters": bool(unspaced or (lengths.mean() < _SHORT_TEXT and has_room)),
            "share_read": float((read + 1) / (lengths.sum() + 1)),
        }
        some = distinct[
            : max(1, int(len(distinct) * min(1, _VOCABULARY_CHARACTERS / max(read, 1))))
        ]
        # Counted once in each text, so that no token of the vocabulary is a single row's.
        once = [
            hashes[~pd.Index(hashes | text.astype(np.uint64) << (64 - DROPPED_BITS)).duplicated()]
            for _, text, hashes in _hash_tokens(some, state)
        ]
        tokens, counts = np.unique(np.concatenate(once), return_counts=True)
        kept = common_tokens(counts)
        rarity = 1 + np.log1p(len(some) / counts[kept])
        return state | {"tokens": tokens[kept], "rarity": rarity.astype(np.float32)}

    def transform(self, state: State, rows: Rows) -> Matrix:
        parts = []
        for column, column_state in zip(rows.table.texts.T, state["columns"], strict=True):
            parts.append(once_each(_weigh, column, column_state))
        if rows.table.sparse is not None:
            parts.append(csr_array(_finite(rows.table.sparse) * state["sparse_scale"]))
        elif len(parts) == 1:
            return parts[0]
        return side_by_side(parts).astype(np.float32, copy=False) if parts else no_columns(rows)


class Topics:
    """The tokens' leading singular directions, and each text's length."""

    dimensions = 20

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        tokens = csr_array(sample(rows["tokens"], 3000))
        sparse = rows.table.sparse
        if sparse is not None and sparse.shape[1] == rows["numbers"].shape[1]:
            tokens = tokens * 0  # every column is in the numbers block already
        size = min(self.dimensions, min(tokens.shape) // 10) if tokens.count_nonzero() else 0
        if size == 0:
            return {"directions": np.zeros((tokens.shape[1], 0), np.float32)}
        # Subspace iteration on the rows' side, which is the short one.
        basis = rng.normal(size=(tokens.shape[0], size + 4)).astype(np.float32)
        for _ in range(3):
            basis = np.linalg.qr(tokens @ (tokens.T @ basis))[0]
        loadings = tokens.T @ basis
        directions = loadings @ np.linalg.eigh(loadings.T @ loadings)[1][:, -size:]
        directions /= np.linalg.norm(directions, axis=0) + 1e-9
        return {"directions": 0.4 * directions / ((tokens @ directions).std() + 1e-9)}

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        texts = rows.table.texts
        if not texts.size and not state["directions"].shape[1]:
            return no_columns(rows)
        lengths = np.array([len(text) for text in texts.ravel()]).reshape(texts.shape)
        parts = [np.log1p(lengths) / 2]
        if state["directions"].shape[1]:
            parts.append(rows["tokens"] @ state["directions"])
        return np.hstack(parts, dtype=np.float32)


def composed(table: Table) -> Table:
    """With its texts in Unicode's NFC form, as macOS writes an accent apart from its letter."""
    return replace(table, texts=_to_nfc(table.texts)) if table.texts.size else table


def is_unspaced(texts: np.ndarray) -> bool:
    return sum(map(len, texts)) > _LONGEST_WORD * sum(text.count(" ") for text in texts)


def affordable_reach(lengths: np.ndarray, allowed: float) -> int:
    """How many characters to read from each text, for no more than `allowed` in all."""
    reach = _LONGEST
    while reach > SHORTEST and np.minimum(lengths, reach).sum() > allowed:
        reach = int(reach * 0.8)
    return reach


def common_tokens(texts: np.ndarray) -> np.ndarray:
    """The positions of the tokens to keep, given how many different texts have each."""
    frequent = np.argsort(-texts, kind="stable")[:_MOST_TOKENS]
    return np.sort(frequent[texts[frequent] > 1])


def salt_for(distinct: np.ndarray) -> int:
    return (2 * salt_of(distinct[:_SALTING_TEXTS]) + 1) * BASE % 2**63


def salted(hashes: np.ndarray, state: State) -> np.ndarray:
    return hashes * np.uint64(state["salt"]) >> DROPPED_BITS if "salt" in state else hashes


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")


def span_hashes(characters: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Polynomial hashes from prefix sums, so that no token is ever a Python string."""
    size = len(characters)
    sums = np.zeros(size + 1, dtype=np.uint64)
    np.cumsum(characters * np.cumprod(np.full(size, BASE, dtype=np.uint64)), out=sums[1:])
    shift_back = np.cumprod(np.full(size, INVERSE, dtype=np.uint64))
    return (sums[last + 1] - sums[first]) * shift_back[first]


def _finite(matrix: csr_array) -> csr_array:
    values = np.nan_to_num(matrix.data.astype(float), posinf=0, neginf=0)
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)


def once_each(
    weigh: Callable[[np.ndarray, State], csr_array], column: np.ndarray, state: State
) -> csr_array:
    """A row of weights for each text, with a repeated text weighed only once."""
    if len(column) == 1:
        return weigh(column, state)
    codes, distinct = pd.factorize(column)
    weights = weigh(distinct, state)
    return weights if len(distinct) == len(codes) else weights[codes]


def _weigh(texts: np.ndarray, state: State) -> csr_array:
    chunks = [tf_idf(*chunk, state) for chunk in _hash_tokens(texts, state)]
    return chunks[0] if len(chunks) == 1 else vstack(chunks, format="csr")


def tf_idf(count: int, text: np.ndarray, hashes: np.ndarray, state: State) -> csr_array:
    """Rows of length one for `count` texts, from every token's text and hash."""
    token = positions_in(state["tokens"], hashes)
    known, width = token >= 0, len(state["tokens"])
    cells, counts = np.unique(text[known] * np.int64(width) + token[known], return_counts=True)
    text, token = np.divmod(cells, max(width, 1))
    weights = (1 + np.log(counts, dtype=np.float32)) * state["rarity"][token]
    weights /= np.sqrt(np.bincount(text, np.square(weights)))[text]
    starts = text.searchsorted(np.arange(count + 1)).astype(np.int32)
    return csr_array((weights, token.astype(np.int32), starts), shape=(count, width))


def _hash_tokens(texts: np.ndarray, state: State) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For some of the texts at a time: their count, and every token's text and hash."""
    cleaned = [
        f" {_SEPARATORS.sub(' ', text[: state['reach']].lower()).strip()} " for text in texts
    ]
    step = max(1, _CHUNK_CHARACTERS * len(cleaned) // sum(map(len, cleaned)))
    for first in range(0, len(cleaned), step):
        some = cleaned[first : first + step]
        text, hashes = _hash_spans(some, state["letters"])
        yield len(some), text, salted(hashes, state)


def _hash_spans(texts: list[str], letters: bool) -> tuple[np.ndarray, np.ndarray]:
    characters = code_points("".join(texts))
    size = len(characters)
    owner = np.repeat(np.arange(len(texts), dtype=np.int32), [len(text) for text in texts])
    spaces = np.flatnonzero(characters == ord(" "))
    spans = [(spaces[:-words], spaces[words:]) for words in WORD_SPANS]
    if letters:
        spans += [(np.arange(size - span), np.arange(span, size)) for span in LETTER_SPANS]
    first, last = (np.concatenate(ends) for ends in zip(*spans, strict=True))
    whole = owner[first] == owner[last]
    first, last = first[whole], last[whole]
    return owner[first], span_hashes(characters, first, last)
