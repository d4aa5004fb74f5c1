"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 40%, (7) and 1:30:00."""

import datetime as dt
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data.cells import Distinct, distinct, seconds
from fitsmith.data.words import NO_VALUE, fold, spell

CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[¢-¥\u20a0-\u20c0]|zł|Kč|kr\.?|Fr\.|Rs\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR)"
)
_AMOUNT = re.compile(
    rf"(?P<open>\()?\s*(?P<sign>[-+])?\s*(?:{CURRENCY}\s*(?P<inner>[-+(])?)?\s*"
    r"(?P<digits>[.,]?\d(?:[\d.,'\u2019\s]*\d)?[.,]?)(?:[eE](?P<power>[-+]?\d{1,3}))?"
    rf"\s*(?:(?P<percent>%)|{CURRENCY})?\s*(?P<close>[-)])?"
)
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?")
_NOTATION = re.compile(rf"\d\s*[-)%:]$|\d:|{CURRENCY}")
_LONGEST_AMOUNT = 80
_DECISIVE_LEAD = 50
"""Of the values that show one decimal mark, after which the rest are not read."""
# The typographic minus, and the full-width forms of East Asian keyboards.
_TO_ASCII = {0x2212: ord("-"), 0xFFE5: ord("¥")} | {0xFEE0 + code: code for code in range(33, 127)}
_SPACER = r"'\u2019\s"
_DIGITS = {
    # Groups of two before the last three are India's lakh and crore.
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:[{group}{_SPACER}]\d{{3}})+|[1-9]\d?(?:,\d\d)+{group}\d{{3}})"
        rf"(?:[{mark}](\d*))?"
    )
    for mark, group in ((".", ","), (",", r"\."))
}
_DURATION = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*([ap]m)?",
    re.IGNORECASE,
)
_GROUPED_ONCE = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_INFINITIES = {
    sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")
}


def to_number(value: Any, decimal: str) -> float | None:
    """The number in a cell: NaN for a missing value, None if it holds something else."""
    if type(value) is float or type(value) is int:
        return float(value)
    if isinstance(value, str | bytes) or value is None:
        return _parse(spell(value), decimal)
    if isinstance(value, dt.time | dt.timedelta | np.timedelta64):
        return seconds(value)
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    if isinstance(value, pd.Interval):
        return to_number(value.mid, decimal)
    return None


def is_number(value: Any) -> bool:
    """Whether a cell holds a number, with either decimal mark, or a missing value."""
    return to_number(value, ".") is not None


def to_numbers(cells: Distinct, usual_mark: str = ".") -> list[float | None]:
    """`to_number` of each value, with the decimal mark that they show or else the usual one."""
    return cells.parsed(to_number, decimal_mark(cells.values)[0] or usual_mark)


def to_floats(column: Any) -> np.ndarray:
    """A number for each row, with NaN for any cell that holds none."""
    cells = distinct(column)
    return cells.spread(to_numbers(cells), np.float64)


def _parse(text: str, decimal: str) -> float | None:
    if text.isdecimal() or (decimal == "." and _PLAIN.fullmatch(text)):
        return float(text)
    amount = _match_amount(text)
    if amount is None:
        word = fold(text)
        return math.nan if word in NO_VALUE else _INFINITIES.get(word) or _duration(text)
    other = "," if decimal == "." else "."
    digits = _DIGITS[decimal].fullmatch(amount["digits"]) or _DIGITS[other].fullmatch(
        amount["digits"]
    )
    marks = [mark for mark in amount.group("open", "sign", "inner", "close") if mark]
    if digits is None or marks not in ([], ["+"], ["-"], ["(", ")"]):
        return None
    whole = digits[1] if digits[1].isdecimal() else re.sub(r"\D", "", digits[1])
    power = int(amount["power"] or 0) - (2 if amount["percent"] else 0)
    sign = "-" if marks and marks != ["+"] else ""
    return float(f"{sign}{whole}.{digits[2] or 0}e{power}")


def _match_amount(text: str) -> re.Match[str] | None:
    if len(text) > _LONGEST_AMOUNT:
        return None
    return _AMOUNT.fullmatch(text if text.isascii() else text.translate(_TO_ASCII))


def _duration(text: str) -> float | None:
    match = _DURATION.fullmatch(text)
    if match is None:
        return None
    days, hours, minutes, secs = (float(part or 0) for part in match.groups()[:4])
    if match[5]:
        hours = hours % 12 + (12 if match[5].lower() == "pm" else 0)
    return ((days * 24 + hours) * 60 + minutes) * 60 + secs


def has_notation(value: Any) -> bool:
    """Whether a cell is more than a plain number, as (7), 7-, $7, 7% and 7:30 are."""
    return isinstance(value, str) and bool(_NOTATION.search(value.strip()))


def decimal_mark(values: Iterable[Any], guess: bool = False) -> tuple[str | None, str | None]:
    """The decimal mark that these values show, or else one of them that can be read both ways.

    With `guess`, a pattern across the values counts as well as a value that proves the mark.
    """
    votes = {".": 0, ",": 0}
    open_to_both: list[re.Match[str]] = []
    hundreds = 0
    for value in values:
        amount = _match_amount(value.strip()) if isinstance(value, str) else None
        if amount is None:
            continue
        digits = amount["digits"]
        if digits.isdecimal():
            hundreds += len(digits) == 3
        elif match := _GROUPED_ONCE.fullmatch(digits):
            open_to_both.append(match)
        else:
            fitting = [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits)]
            if len(fitting) == 1:
                votes[fitting[0]] += 1
        if abs(votes["."] - votes[","]) >= _DECISIVE_LEAD:
            break
    if votes["."] != votes[","]:
        return max(votes, key=votes.__getitem__), None
    if not open_to_both:
        return None, None
    # Fractions would not all have three digits while 412, 655 and 987 have none.
    if guess and hundreds >= 3 and len(open_to_both) >= 10:
        return ("," if open_to_both[0][1] == "." else "."), None
    return None, open_to_both[0][0]
