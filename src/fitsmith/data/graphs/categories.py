"""From strings to category codes, whatever their case, spacing and Unicode form."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from fitsmith.data.columns import Category
from fitsmith.data.numerals import CURRENCY, to_number
from fitsmith.data.privacy import HASHED
from fitsmith.data.table import UNSEEN
from fitsmith.data.words import NO_VALUE, fold
from fitsmith.graph import Value, concatenate, where
from fitsmith.graph.strings import (
    all_characters,
    characters,
    following,
    has_before,
    is_among,
    joined,
    matches,
    previous,
    replaced,
)

_HANGUL = range(0xAC00, 0xD7A4)
_ABSENT = -2
"""Not among the keys. `UNSEEN` is itself what some aliases stand for."""
_MOST_ACCENTS = 2
"""On one letter, as in Vietnamese."""
_DIGITS = list("0123456789")
_PLAIN = r"[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([eE][-+]?\d\d?)?"
"""Numbers that `Cast` reads. It fails on anything else, and on what overflows."""
_CURRENCY = re.sub(r"\\u(\w{4})", r"\\x{\1}", CURRENCY)


@dataclass(frozen=True)
class Spellings:
    """The forms under which `Category.code` looks for each row's text, in turn."""

    exact: Value
    folded: Value
    alias: Value


def spellings(columns: list[Value]) -> list[Spellings]:
    """Of all columns at once, so that the graph holds Unicode's tables only once."""
    stacked = concatenate([column[None] for column in columns], axis=0)
    texts, _, places = stacked.graph.ops(
        "Unique", stacked.reshape(-1), dtypes=[object, np.int64, np.int64]
    )
    places = places.op("Reshape", stacked.op("Shape"))
    exact = characters(texts)
    letters = _folded(exact, matches(texts, r"(?s).*\pL\.[\s\pZ]*"))
    folded = joined(letters)
    alias = where(
        matches(folded, r"[-+]?\d+(\.\d+)?"),
        joined(_shortest_numeral(letters)),
        replaced(folded, dict.fromkeys(sorted(NO_VALUE), "") | {"false": "0", "true": "1"}),
    )
    forms = [joined(exact), folded, alias]
    return [Spellings(*(form[places[at]] for form in forms)) for at in range(len(columns))]


def category_codes(column: Category, texts: Spellings) -> Value:
    codes = {category: code for code, category in enumerate(column.categories)}
    both = find(concatenate([texts.exact[None], texts.folded[None]], axis=0), codes, column.salt)
    code = where(both[0] < 0, both[1], both[0])
    code = where(code < 0, find(texts.alias, column.aliases, column.salt), code)
    return code.maximum(UNSEEN)


def category_number(column: Category, texts: Spellings, codes: Value) -> Value:
    """The second reading of a column that is also a number or a rank."""
    if column.also == "rank":
        ranks = {category: rank for rank, category in enumerate(column.ranking or [])}
        rank = find(texts.folded, ranks, column.salt)
        return where(rank < 0, np.nan, rank.astype(np.float64))
    known = [to_number(category, column.decimal) for category in column.categories]
    numbers = codes.graph.constant(np.array([*known, None], float))[codes]
    return numbers.fillna(_parsed(texts.exact, column.decimal))


def find(
    texts: Value, places: Mapping[str, int], salt: int | None, default: int = _ABSENT
) -> Value:
    """The place of each text, whose key may be in the clear or `hashed` with the salt."""
    clear = {key: at for key, at in places.items() if salt is None or not key.startswith(HASHED)}
    found = texts.lookup(list(clear), np.array([*clear.values()], np.int64), default)
    hidden = {key.removeprefix(HASHED): at for key, at in places.items() if key not in clear}
    if salt is None or not hidden:
        return found
    high, low = (
        texts.op("com.microsoft.MurmurHash3", dtype=np.uint32, seed=seed).astype(np.int64)
        for seed in (salt, salt + 1)
    )
    keys = [int(key, 16) - 2**63 for key in hidden]
    hashed = ((high - 2**31) * 2**32 + low).lookup(keys, [*hidden.values()], default)
    return where(found.equals(default), hashed, found)


def with_accents_joined(letters: Value) -> Value:
    """Each letter and the accents after it as one character. The cells that they leave are ""."""
    composed, _ = _unicode_tables()
    for _ in range(_MOST_ACCENTS):
        pair = previous(letters, "").op("StringConcat", letters).lookup(*composed, "")
        is_first = ~following(pair, "").equals("")
        letters = where(is_first, "", where(pair.equals(""), letters, pair))
    return letters


def _folded(letters: Value, ends_in_full_stop: Value) -> Value:
    """`words.fold`, a character at a time."""
    letters = replaced(with_accents_joined(letters), _unicode_tables()[1])
    is_solid = ~is_among(letters, ["", " "])
    has_more = following(has_before(is_solid, reverse=True), False)
    is_space = letters.equals(" ")
    is_spare = is_space & (previous(is_space, True) | ~(has_before(is_solid) & has_more))
    return where(is_spare | (ends_in_full_stop[:, None] & ~has_more), "", letters)


@cache
def _unicode_tables() -> tuple[tuple[list[str], list[str]], dict[str, str]]:
    """The pairs of a letter and an accent that make one character, and each character's fold."""
    composed, folds = {}, {}
    for character in all_characters()[:0x30000]:  # later planes have no case and no accents
        if not (parts := unicodedata.decomposition(character)) and (
            unicodedata.category(character)[0] not in "CZ" and character == character.casefold()
        ):
            continue
        if " " in parts and "<" not in parts:
            pair = "".join(chr(int(code, 16)) for code in parts.split())
            if unicodedata.normalize("NFC", pair) == character:
                composed[pair] = character
        if character.isspace() or fold(f"|{character}|") != f"|{character}|":
            folds[character] = fold(f"|{character}|")[1:-1]
    for syllable in map(chr, _HANGUL):  # these are put together by a rule, and not listed
        jamo = unicodedata.normalize("NFD", syllable)
        composed[unicodedata.normalize("NFC", jamo[:-1]) + jamo[-1]] = syllable
    return (list(composed), list(composed.values())), folds


def _shortest_numeral(letters: Value) -> Value:
    """Without the sign and zeros that say nothing, as in +007.50."""
    is_digit, is_point = is_among(letters, _DIGITS), letters.equals(".")
    matters = is_digit & ~letters.equals("0")
    is_fraction = has_before(is_point)
    leads = ~is_fraction & ~has_before(matters) & is_digit & following(is_digit, False)
    trails = is_fraction & ~has_before(matters, reverse=True)
    return where(leads | trails | letters.equals("+"), "", letters)


def _parsed(texts: Value, decimal: str) -> Value:
    """Plain numbers, and amounts with thousands marks, a currency or a per cent sign."""
    group = "," if decimal == "." else "."
    digits = rf"(\d+|\d{{1,3}}([{group}' ]\d{{3}})+)([{decimal}]\d+)?"
    is_amount = matches(texts, rf"[-+]?({_CURRENCY})? ?{digits} ?(%|{_CURRENCY})?")
    bare = joined(characters(texts).lookup([*_DIGITS, "-", decimal], [*_DIGITS, "-", "."], ""))
    bare = where(matches(texts, ".*%"), bare.op("StringConcat", ["e-2"]), bare)
    numeral = where(is_amount, bare, texts)
    is_number = matches(numeral, _PLAIN)
    return where(is_number, where(is_number, numeral, "0").astype(np.float64), np.nan)
