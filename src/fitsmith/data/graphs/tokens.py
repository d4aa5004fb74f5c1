"""From texts to the weights of their tokens, as `text.py` and `ngrams.py` compute them."""

import re
from collections.abc import Iterator
from functools import cache
from unicodedata import category

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.features.ngrams import FIRST_SYMBOL, FOLDED, NGRAM_LENGTH, NGRAM_SPANS
from fitsmith.data.features.text import (
    BASE,
    DROPPED_BITS,
    INVERSE,
    LETTER_SPANS,
    WORD_CHARACTERS,
    WORD_SPANS,
)
from fitsmith.graph import SparseValue, Value, concatenate, where
from fitsmith.graph.functions import sqrt
from fitsmith.graph.sparse import sum_by
from fitsmith.graph.strings import (
    all_characters,
    characters,
    following,
    has_before,
    matches,
    previous,
    running_count,
)

_SPACE = ord(" ")
_SIGMA, _DOTTED_I = "\N{GREEK CAPITAL LETTER SIGMA}", "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"
"""The two letters whose lower case is not one fixed character."""


def text_lengths(texts: Value) -> Value:
    return (~characters(texts).equals("")).astype(np.float64).sum(1)


def token_weights(columns: list[Value], states: list[State]) -> list[SparseValue]:
    weights = []
    for (letters, codes), state in zip(
        _lowered(columns, states, _word_characters()), states, strict=True
    ):
        is_cased = matches(letters, r"[\p{Lu}\p{Ll}\p{Lt}]")
        is_final = letters.equals(_SIGMA) & previous(is_cased, False) & ~following(is_cased, False)
        codes = where(is_final, ord("\N{GREEK SMALL LETTER FINAL SIGMA}"), codes)
        words = _words(codes, letters.equals(_DOTTED_I))  # its dot comes loose when it is lowered
        spaces = words.values.equals(_SPACE).op("NonZero")[0]
        spans = [(spaces, span) for span in WORD_SPANS]
        spans += [(_everywhere(words), span) for span in LETTER_SPANS if state["letters"]]
        weights.append(_weigh(words, *_ends(spans), state))
    return weights


def ngram_weights(columns: list[Value], states: list[State]) -> list[SparseValue]:
    weights = []
    for (_, codes), state in zip(
        _lowered(columns, states, _solid_characters()), states, strict=True
    ):
        words = _words(codes, codes < 0)
        first, last = _ends([(_everywhere(words), span) for span in NGRAM_SPANS])
        word = words.values.equals(_SPACE).astype(np.int64).op("CumSum", np.int64(0))
        is_whole = (last > first) & word[last - 1].equals(word[first])
        is_whole = is_whole | (last.equals(first) & (words.values[first] >= FIRST_SYMBOL))
        first, last = (ends.op("Compress", is_whole) for ends in (first, last))
        weights.append(_weigh(words, first, last, state, NGRAM_LENGTH))
    return weights


def _lowered(
    columns: list[Value], states: list[State], table: tuple[list[str], list[int]]
) -> Iterator[tuple[Value, Value]]:
    """Each column's characters and their codes. The graph holds Unicode's table only once."""
    height, reach = columns[0].length(), max(state["reach"] for state in states)
    letters = characters(concatenate(columns, axis=0))[:, :reach]
    codes = letters.op(
        "ai.onnx.ml.LabelEncoder",
        dtype=np.int64,
        keys_strings=table[0],
        values_int64s=table[1],
        default_int64=_SPACE,
    )
    for number, state in enumerate(states):
        own = slice(height * number, height * (number + 1)), slice(state["reach"])
        yield letters[own], codes[own]


@cache
def _word_characters() -> tuple[list[str], list[int]]:
    """Each character that can be part of a word, and the code of its lower case."""
    found = re.findall(f"[{WORD_CHARACTERS}]", all_characters())
    return found, [ord(character.lower()[0]) for character in found]


@cache
def _solid_characters() -> tuple[list[str], list[int]]:
    """The same for n-grams: every character that Unicode has assigned, but for white space."""
    found = [c for c in all_characters() if category(c) not in ("Cn", "Co") and not c.isspace()]
    return found, [ord(FOLDED.get(character, character).lower()) for character in found]


def _words(codes: Value, also_ends: Value) -> SparseValue:
    """Each text's codes, with one space around every word. Columns are places in that text."""
    # Each character takes two cells: its own, and a space if it ends a word.
    is_space = codes.equals(_SPACE)
    ends_word = ~is_space & (following(is_space, True) | also_ends)
    cells = [where(is_space, 0, codes), where(ends_word, _SPACE, 0)]
    cells = [concatenate([cell[:, :, None] for cell in cells], axis=2).reshape(0, -1)]
    has_words = has_before(~is_space)[:, -1:]
    matrix = concatenate(
        [codes.for_each_row([_SPACE]).astype(np.int64), *cells, where(has_words, 0, _SPACE)]
    )
    is_filled = matrix > 0
    kept = SparseValue.of(matrix)
    places = running_count(is_filled).reshape(-1)[kept.rows * kept.width + kept.columns] - 1
    return SparseValue(kept.rows, places, kept.values, kept.height, kept.width)


def _everywhere(words: SparseValue) -> Value:
    return (words.values > 0).op("NonZero")[0]


def _ends(spans: list[tuple[Value, int]]) -> tuple[Value, Value]:
    """The first and last cells of tokens, each of which spans so many of some places."""
    first = concatenate([places[:-span] if span else places for places, span in spans], axis=0)
    return first, concatenate([places[span:] for places, span in spans], axis=0)


def _hash_tokens(
    words: SparseValue, first: Value, last: Value, state: State
) -> tuple[Value, Value]:
    """Every token's text and hash. Arithmetic in int64 wraps round as it does in uint64."""
    owner, codes = words.rows, words.values
    powers, inverses = (
        codes.like(np.cumprod(np.full(_most_codes(state), base, np.uint64)).view(np.int64))
        for base in (BASE, INVERSE)
    )
    terms = codes * powers[words.columns]
    sums = terms.op("CumSum", np.int64(0))
    is_whole = owner[first].equals(owner[last])
    first, last = (places.op("Compress", is_whole) for places in (first, last))
    hashes = (sums[last] - (sums - terms)[first]) * inverses[words.columns[first]]
    if "salt" in state:
        salted = (hashes * state["salt"]).astype(np.uint64)
        hashes = salted.op("BitShift", DROPPED_BITS, direction="RIGHT").astype(np.int64)
    return owner[first], hashes


def _most_codes(state: State) -> int:
    return int(2 * state["reach"] + 2)


def _weigh(
    words: SparseValue, first: Value, last: Value, state: State, length: float = 1
) -> SparseValue:
    (text, hashes), height = _hash_tokens(words, first, last, state), words.height
    width = len(state["tokens"])
    token = hashes.index_in(state["tokens"].view(np.int64))
    cells = (text * width + token).op("Compress", token >= 0)
    # With a cell of its own, `Unique` never gets an empty vector.
    cells, _, _, counts = text.graph.ops(
        "Unique", concatenate([[-1], cells], axis=0), dtypes=[np.int64] * 4
    )
    text, token = cells[1:] / max(width, 1), cells[1:] % max(width, 1)
    # Looked up, since logarithms differ in their last bit, which a tree might split on.
    logs = 1 + np.log(np.arange(1, 2 * _most_codes(state)), dtype=np.float32)
    weights = text.graph.constant(logs)[counts[1:] - 1]
    weights = weights * weights.like(state["rarity"])[token]
    squares = sum_by(text, (weights * weights).astype(np.float64)[:, None], height)
    weights = (weights.astype(np.float64) / (sqrt(squares[:, 0]) / length)[text]).astype(np.float32)
    return SparseValue(text, token, weights, height, text.like([width]))
