"""Dates as people write them, and the numbers that a date becomes."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fitsmith.data.cells import Cells, Distinct
from fitsmith.data.numerals import to_number
from fitsmith.data.words import fold, spell

_MONTH_NAMES = (
    "january jan januar janvier janv enero ene",
    "february feb februar février févr febrero",
    "march mar märz mär mrz mars marzo",
    "april apr avril avr abril abr",
    "may mai mayo",
    "june jun juni juin junio",
    "july jul juli juillet juil julio",
    "august aug août agosto ago",
    "september sep sept septembre septiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre déc diciembre dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_STAMP = re.compile(
    r"(?P<day>.{5,40}?)(?:(?:T|,?\s+(?:at\s+)?)"
    r"(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AaPp][Mm])?)"
    r"\s*(?P<zone>(?:UTC|GMT)?[-+]\d\d:?(?:\d\d)?|[A-Z]{1,4})?)?"
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.]|年)\s?(\d\d?)(?:[-/.]|月)\s?(\d\d?)[.日]?")
_YEAR_AND_MONTH = re.compile(r"(?P<a>\d{4})[-/](?P<b>\d\d)|(?P<c>\d\d?)[-/](?P<d>\d{4})")
NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])\s?(\d\d?)\2\s?(\d{4}|\d\d)(?!\d)")
_FILLER = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|er)|\b(?:of|de)\b"
)
_LIKELY_YEARS = range(1600, 2300)
_MANY_STAMPS = 1000
_DECISIVE_LEAD = 200
"""Of the dates that show one order, after which the rest are not read."""
SERIAL_ORIGIN = dt.datetime(1899, 12, 30)
"""The day from which spreadsheets count."""
_HOUR = dt.timedelta(hours=1)
_SEASONAL_ZONES = (
    *("Europe/Paris", "Europe/London", "Europe/Athens", "Africa/Cairo", "Asia/Jerusalem"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Halifax", "America/St_Johns", "America/Anchorage", "America/Santiago"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
    *("America/Mexico_City", "America/Sao_Paulo", "Europe/Moscow", "Europe/Istanbul"),
)
"""One for each widely used rule of daylight saving time. The last few have given it up."""
USUAL_FIRST_YEAR = 1969
"""Of two-digit years, as in POSIX."""
# Other ways in which programs write a moment, and the same in a way that `_STAMP` takes.
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(\d{4})-?(\d\d)-?(\d\d)[-_ T]?(\d\d)[-_.:h]?(\d\d)[-_.:]?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
        (r"(\d{4}-\d\d-\d\d)[_ T](\d\d)[-_.:h](\d\d)", r"\1 \2:\3"),
        (r"(\d\d/?[A-Za-z]{3}/?\d{4}):(\d\d:.*)", r"\1 \2"),
        (r"(\w{3} \w{3} +\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})", r"\1 \3 \2"),
        (r"(\d{4})-?M(\d\d?)", r"\1-\2-1"),
    )
]
_QUARTER = re.compile(r"(?P<year>\d{4})[- ]?Q(?P<a>[1-4])|Q(?P<b>[1-4])[-/ ]?(?P<late>\d{4})")

PARTS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "time": lambda moment, day: moment.view(np.int64) / 86_400e6,
    "year": lambda moment, day: day.astype("M8[Y]").view(np.int64) + 1970,
    "month": lambda moment, day: day.astype("M8[M]").view(np.int64) % 12 + 1,
    "day": lambda moment, day: (day - day.astype("M8[M]")).view(np.int64) + 1,
    "weekday": lambda moment, day: (day.view(np.int64) + 3) % 7,
    "day_of_year": lambda moment, day: (day - day.astype("M8[Y]")).view(np.int64) + 1,
    "hour": lambda moment, day: (moment - day).view(np.int64) / 3_600e6,
}
"""`time` is in days since 1970, Monday is weekday 0, and 14:30 is hour 14.5."""


def date_parts(moments: np.ndarray, names: Iterable[str]) -> list[np.ndarray]:
    days, missing = moments.astype("M8[D]"), np.isnat(moments)
    parts = [PARTS[name](moments, days) for name in names]
    return [np.where(missing, np.nan, part) for part in parts] if missing.any() else parts


def local_clock(
    moments: pd.DatetimeIndex | list[dt.datetime | None], zone: str | None
) -> np.ndarray:
    """What a clock in `zone` showed. Unless both have a zone, a moment stays as written."""
    if isinstance(moments, pd.DatetimeIndex):
        if moments.tz is not None:
            moments = (moments.tz_convert(zone) if zone else moments).tz_localize(None)
        return moments.to_numpy().astype("M8[us]")
    tzinfo = _zone(zone) if zone else None
    naive = [
        (moment.astimezone(tzinfo) if tzinfo else moment).replace(tzinfo=None)
        if moment and moment.tzinfo
        else moment
        for moment in moments
    ]
    return pa.array(naive, pa.timestamp("us")).to_numpy(zero_copy_only=False)


def shared_offset(moments: Iterable[dt.datetime | None]) -> float | None:
    """In hours: the commonest offset from UTC, if only summer time changes it."""
    offsets = Counter(moment.utcoffset() for moment in moments if moment)
    hours = [offset / _HOUR for offset, _ in offsets.most_common() if offset is not None]
    return hours[0] if hours and max(hours) - min(hours) <= 1 and all(hours) else None


def seasonal_zone(moments: list[dt.datetime | None]) -> str | None:
    """For moments with a summer and a winter offset, a zone whose clocks change as theirs do."""
    some = [moment for moment in moments[:: 1 + len(moments) // _MANY_STAMPS] if moment]
    if len({moment.utcoffset() for moment in some}) != 2 or not all(each.tzinfo for each in some):
        return None
    for name in _SEASONAL_ZONES:
        if all(each.astimezone(_zone(name)).utcoffset() == each.utcoffset() for each in some):
            return name
    return None


def at_offset(moment: dt.datetime | None, hours: float) -> dt.datetime | None:
    """A moment from another zone, at this offset. One that may be in summer time stays."""
    own = moment.utcoffset() if moment else None
    if not moment or own is None:
        return moment
    if own and abs(own / _HOUR - hours) <= 1:
        return moment.replace(tzinfo=None)
    return moment.astimezone(dt.timezone(hours * _HOUR))


@lru_cache
def _zone(name: str) -> dt.tzinfo | None:
    return pd.Timestamp(0, tz=name).tzinfo


def zone_name(moments: Iterable[dt.datetime | None]) -> str | None:
    """The named zone that all these moments share. A bare offset changes with the season."""
    zones = {moment.tzinfo for moment in moments if moment}
    if len(zones) != 1 or (zone := zones.pop()) is None:
        return None
    if zone.utcoffset(None) == dt.timedelta(0):
        return "UTC"
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def read_if_iso(cells: Cells, order: str | None) -> Cells:
    """Many timestamps as programs write them are read at Arrow's speed. Other cells stay."""
    if (
        isinstance(cells, Distinct)
        and len(cells.values) > _MANY_STAMPS
        and "%" not in (order or "")
    ):
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError, UnicodeError):
            moments = pa.array(cells.values, pa.string()).cast(pa.timestamp("us"))
            return pd.DatetimeIndex(moments.to_numpy(zero_copy_only=False)[cells.codes])
    return cells


def to_moment(value: Any, order: str | None) -> dt.datetime | None:
    """The moment in a cell, if it holds one. `order` is dmy, mdy, ymd or a strptime format."""
    if isinstance(value, pd.Period):
        value = value.to_timestamp()
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime(warn=False)
    if isinstance(value, dt.date):
        return value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
    try:
        return _parse(spell(value), order)
    except ValueError:  # such as the 30th of February
        return None


def read_moment(value: Any, order: str | None) -> dt.datetime | None:
    """In a column that is known to hold dates, a spreadsheet's count of days is one too."""
    if moment := to_moment(value, order):
        return moment
    days = to_number(value, ".")
    if days is None or not 10_000 <= days < 100_000 or str(value).startswith("0"):
        return None
    return SERIAL_ORIGIN + dt.timedelta(seconds=round(days * 86_400))


def _parse(text: str, order: str | None) -> dt.datetime | None:
    if order and "%" in order:
        return dt.datetime.strptime(text, order)
    try:
        moment = dt.datetime.fromisoformat(text)
        # That call takes any character between date and time, as in the code 20240101-12.
        if text[4] == "-" or (moment.year in _LIKELY_YEARS and text[8:9] in ("", "T")):
            return moment
    except ValueError:
        pass
    stamp = _STAMP.fullmatch(text)
    day = stamp and _day(stamp["day"], order)
    if not stamp or not day:
        return _parse_rare(text)
    if stamp["clock"]:
        day += _clock(stamp["clock"])
    return day.replace(tzinfo=_offset(stamp["zone"])) if stamp["zone"] else day


def _parse_rare(text: str) -> dt.datetime | None:
    if match := _QUARTER.fullmatch(text):
        year, quarter = match["year"] or match["late"], int(match["a"] or match["b"])
        return _day(f"{year}-{3 * quarter - 2}-1", None)
    for pattern, replacement in _RESPELLINGS:
        if (match := pattern.fullmatch(text)) and (usual := match.expand(replacement)) != text:
            moment = _parse(usual, None)
            return moment if moment and moment.year in _LIKELY_YEARS else None
    return None


@lru_cache(maxsize=100_000)
def _clock(text: str) -> dt.timedelta:
    seconds = to_number(text, ".")
    if seconds is None:
        raise ValueError(f"{text!r} is no time of day.")
    return dt.timedelta(seconds=seconds)


def _offset(zone: str) -> dt.tzinfo | None:
    offset = zone.removeprefix("UTC").removeprefix("GMT") or "Z"
    is_abbreviation = offset.isalpha() and offset != "Z"
    return None if is_abbreviation else dt.time.fromisoformat(f"00:00{offset}").tzinfo


@lru_cache(maxsize=50_000)
def _day(text: str, order: str | None) -> dt.datetime | None:
    year: str
    month: str | int
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = match.groups()
    elif match := _YEAR_AND_MONTH.fullmatch(text):
        year, month, day = match["a"] or match["d"], match["b"] or match["c"], "1"
    elif match := NUMERIC_DATE.fullmatch(text):
        if match[2] == "." and len(match[4]) == 2 and len(text) < 8:
            return None  # a version, such as 1.2.10
        fields = dict(zip(order or "dmy", match.group(1, 3, 4), strict=True))
        year, month, day = fields["y"], fields["m"], fields["d"]
    else:
        tokens = re.findall(r"\d+|[^\W\d_]+", _FILLER.sub(" ", fold(text)))
        numbers = [token for token in tokens if token.isdecimal()]
        names = [token for token in tokens if not token.isdecimal()]
        if len(names) != 1 or names[0] not in _MONTHS:
            return None
        if len(numbers) == 1 and len(numbers[0]) == 4:
            numbers.append("1")
        if len(numbers) != 2 or max(map(len, numbers)) > 4:
            return None
        month = _MONTHS[names[0]]
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    full_year = int(year) + (0 if len(year) > 2 else 2000 if int(year) < 69 else 1900)
    is_likely = full_year in _LIKELY_YEARS or (full_year, day) == (9999, "31")  # "no end date"
    return dt.datetime(full_year, int(month), int(day)) if is_likely else None


def in_century(moment: dt.datetime | None, value: Any, first_year: int) -> dt.datetime | None:
    """A moment whose year was written in two digits, in the hundred years from `first_year`."""
    if moment and first_year + 100 <= moment.year < 2069 and str(moment.year) not in str(value):
        return moment.replace(year=moment.year - 100)
    return moment


def date_order(values: Iterable[Any], known: str | None = None) -> tuple[str | None, str | None]:
    """The order of day and month that these values show, or else the `known` one.

    With no order comes a value that needs one, if there is any.
    """
    if known == "ymd":  # 24/01/31 would seem to show the day first
        return known, None
    votes = {"dmy": 0, "mdy": 0}
    unsettled = None
    for value in values:
        match = NUMERIC_DATE.match(value.strip()) if isinstance(value, str) else None
        if match is None:
            continue
        first, second = int(match[1]), int(match[3])
        if second > 12 >= first:
            votes["mdy"] += 1
        elif first > 12 >= second:
            votes["dmy"] += 1
        elif first != second and (unsettled is None or "." in unsettled):
            unsettled = match[0]
        if abs(votes["dmy"] - votes["mdy"]) >= _DECISIVE_LEAD:
            break
    for order, other in (("dmy", "mdy"), ("mdy", "dmy")):
        if votes[order] > 10 * votes[other]:
            return order, None
    if known:
        return known, None
    if unsettled and "." in unsettled and not votes["mdy"]:
        return "dmy", None  # no country puts the month first between dots
    return None, unsettled
