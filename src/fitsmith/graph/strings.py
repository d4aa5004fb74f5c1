"""Strings in a graph, taken apart into characters and put together again.

Nothing here depends on a locale, unlike ONNX's own `StringNormalizer`.
"""

import sys
from collections.abc import Mapping
from functools import cache

import numpy as np

from fitsmith.graph.value import Value, concatenate, where


@cache
def all_characters() -> str:
    codes = np.r_[1:0xD800, 0xE000 : sys.maxunicode + 1]  # surrogates are no characters
    return codes.astype("<u4").tobytes().decode("utf-32-le")


def characters(texts: Value) -> Value:
    """Texts x characters, without the white space around each text, and padded with ""."""
    # With one more character, even empty texts give a column.
    split = texts.op("StringConcat", [" "]).op(
        "com.microsoft.Tokenizer", mark=0, mincharnum=1, pad_value="", separators=[""]
    )
    is_solid = ~is_among(split, ["", *white_space()])
    return where(has_before(is_solid) & has_before(is_solid, reverse=True), split, "")


@cache
def white_space() -> list[str]:
    return [character for character in map(chr, range(0x3001)) if character.isspace()]


def has_before(flags: Value, reverse: bool = False) -> Value:
    """Whether a flag is set here or earlier in the row, or with `reverse`, here or later."""
    return running_count(flags, reverse) > 0


def running_count(flags: Value, reverse: bool = False) -> Value:
    return flags.astype(np.int64).op("CumSum", np.int64(1), reverse=int(reverse))


def previous(matrix: Value, fill: str | bool) -> Value:
    """Each cell's neighbour on the left."""
    return concatenate([matrix.for_each_row([fill], matrix.dtype), matrix[:, :-1]])


def following(matrix: Value, fill: str | bool) -> Value:
    return concatenate([matrix[:, 1:], matrix.for_each_row([fill], matrix.dtype)])


def joined(matrix: Value) -> Value:
    """Each row's strings as one. Neighbours are joined in pairs until one column is left."""

    def halved(parts: Value) -> Value:
        return parts[:, ::2].op("StringConcat", following(parts, "")[:, ::2])

    halvings = matrix.length(1).astype(np.float32).log() / np.log(2) + 1.01
    return matrix.graph.repeat(halved, matrix, halvings.astype(np.int64)[0])[:, 0]


def is_among(strings: Value, listed: list[str]) -> Value:
    return strings.index_in(listed) >= 0


def replaced(strings: Value, replacements: Mapping[str, str]) -> Value:
    place = strings.index_in(list(replacements))
    return where(place < 0, strings, strings.like(list(replacements.values()))[place])


def matches(strings: Value, pattern: str) -> Value:
    """Whether the whole of each string fits a pattern in RE2's syntax."""
    return strings.op("RegexFullMatch", pattern=pattern)
