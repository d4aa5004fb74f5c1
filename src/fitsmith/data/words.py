"""Values as words: missing values, booleans, categories and column names."""

import datetime as dt
import difflib
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from typing import Any

import numpy as np

from fitsmith.data.cells import Distinct, is_null, nested_text

_SPREADSHEET_ERRORS = {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
_NULLS = {"null", "(null)", "<null>", "#null!", "\\n", "nan", "-nan", "nat", "<na>", "(blank)"}
MISSING_ANYWHERE = frozenset({"", "na", "n/a", "n.a", "?"} | _NULLS | _SPREADSHEET_ERRORS)
"""Missing values in any column, once folded."""
DASHES = {".", "..", "...", "-", "--", "---", "\u2013", "\u2014"}
_WINDOWS_NANS = {sign + nan for sign in ("", "-") for nan in ("nan(ind)", "1.#ind", "1.#qnan")}
_UNKNOWNS = {"none", "nil", "missing", "unknown", "not available", "n.d", "k.a"}
NO_VALUE = MISSING_ANYWHERE | DASHES | _WINDOWS_NANS | _UNKNOWNS
"""Missing values among numbers, dates and booleans. Elsewhere, "none" may be a category."""

_LONGEST_WORD = 100
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|key|index|row|no|nr)$|^unnamed)|[a-z](Id|ID)$")

_YES = ("1", "true", "t", "yes", "y", "on", "wahr", "ja", "vrai", "oui", "verdadero", "sí")
_NO = ("0", "false", "f", "no", "n", "off", "falsch", "nein", "faux", "non", "falso")
BOOLEANS = dict.fromkeys(_YES, 1.0) | dict.fromkeys(_NO, 0.0)


def spell(value: Any) -> str:
    """A value as text that is the same whatever type carries it: 7, 7.0 and " 7" give "7"."""
    if isinstance(value, str):
        # JSON can hold half of an emoji, which nothing can store or print.
        return (value if value.isascii() else value.encode(errors="replace").decode()).strip()
    if is_null(value):
        return ""
    if isinstance(value, np.floating):
        value = float(str(value))  # the short form, which a float32 would lose on widening
    if isinstance(value, float | Decimal):
        return str(int(value)) if float(value).is_integer() else str(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, dt.datetime):
        return str(value).removesuffix(" 00:00:00")
    return nested_text(value)


def fold(text: str) -> str:
    """Text without its differences of case, spacing, Unicode form and final full stop."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u200b", "").replace("\ufeff", "")
    text = " ".join(text.casefold().split())
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def word_of(value: Any) -> str:
    """A value as folded text. Prose is left as it is, since it equals no word."""
    text = spell(value)
    return fold(text) if len(text) < _LONGEST_WORD else text


def is_missing(value: Any) -> bool:
    """Among numbers, dates or booleans."""
    return word_of(value) in NO_VALUE


def find_invalid(cells: Distinct, parsed: list[Any]) -> list[int]:
    """The positions of the values that were parsed to None, though they are not missing."""
    unread = (position for position, result in enumerate(parsed) if result is None)
    return [position for position in unread if not is_missing(cells.values[position])]


def has_digits(text: str) -> bool:
    return any(map(str.isdigit, text))


def are_booleans(words: set[str]) -> bool:
    """Whether these folded words are all ways to say yes and no."""
    if not words <= BOOLEANS.keys() or words <= {"0", "1"}:
        return False
    letters = {word for word in words if len(word) == 1 and word.isalpha()}
    # Three of n, y, f and t are more likely the initials of something else.
    one_alphabet = letters <= {"n", "y"} or letters <= {"f", "t"}
    return one_alphabet and len({BOOLEANS[word] for word in words}) == 2


def category_keys(values: Iterable[Any]) -> tuple[list[str], bool]:
    """The category of each value ("" if missing), and whether letter case tells them apart.

    Case counts only among codes of one or two letters that differ in nothing else, like the
    genotypes AA, Aa and aa.
    """
    texts = list(map(spell, values))
    folded = list(map(fold, texts))
    short = {text for text in texts if len(text) <= 2 and fold(text) not in MISSING_ANYWHERE}
    words = set(folded) - MISSING_ANYWHERE
    keep_case = len(set(map(fold, short))) < len(short) and not are_booleans(words)
    missing = MISSING_ANYWHERE - {"na"} if _na_is_a_code(texts, words) else MISSING_ANYWHERE
    keys = [
        "" if word in missing else text if keep_case and len(text) <= 2 else word
        for text, word in zip(texts, folded, strict=True)
    ]
    return keys, keep_case


def _na_is_a_code(texts: Sequence[str], words: set[str]) -> bool:
    """Beside DE and ZA, or EMEA and APAC, "NA" is Namibia or North America."""
    codes = [text for text in texts if fold(text) in words] if "NA" in texts else []
    return (
        len(codes) > 1
        and all(re.fullmatch("[A-Z]{2,5}", code) for code in codes)
        and not are_booleans(words)
    )


def find_column(name: str, names: Sequence[str]) -> int | None:
    """The position of the column with this name, or else with this name typed another way."""
    for same in (str, loosely):
        wanted = same(name)
        matches = [position for position, other in enumerate(names) if same(other) == wanted]
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are named {name!r}. Rename or drop some.")
        if matches:
            return matches[0]
    return None


def require_column(name: str, names: Sequence[str], role: str) -> int:
    position = find_column(name, names)
    if position is None:
        hint = nearest_hint(name, names) or f" The columns are {listing(names, 12)}."
        raise ValueError(f"There is no column {name!r} for {role}.{hint}")
    return position


def nearest_hint(name: str, names: Iterable[str]) -> str:
    spellings = {loosely(other): other for other in names}
    nearest = difflib.get_close_matches(loosely(name), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def listing(values: Sequence[Any], most: int = 3) -> str:
    shown = ", ".join(
        repr(value[:60] if isinstance(value, str) else value) for value in values[:most]
    )
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def tell(message: str) -> None:
    """Warn the user about their data."""
    if (messages := _collected.get()) is None:
        warnings.warn(message, stacklevel=2)
    else:
        messages.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gathers what `tell` says in this thread or task. `catch_warnings` would catch others' too."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def loosely(name: str) -> str:
    """A column name without its differences of case and word separators."""
    return fold(name.replace("_", " ").replace("-", " "))
