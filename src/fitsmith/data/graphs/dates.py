"""From Unix seconds to the numbers that a date becomes."""

import numpy as np
import pandas as pd

from fitsmith.data.columns import Date
from fitsmith.data.dates import local_clock
from fitsmith.graph import Value, concatenate, where

_SECOND, _HOUR, _DAY = 10**6, 3600 * 10**6, 86_400 * 10**6
"""In microseconds."""
_LARGEST_SECONDS = 1e12
"""About 30,000 years. A value beyond this is no date in seconds, and counts as missing."""
_ERA_DAYS, _ERAS_BACK = 146_097, 100
"""The calendar repeats after 400 years. Counting from long ago keeps every number positive."""
_MARCH_OF_YEAR_0 = -719_468
_ZONE_YEARS = ("1900", "2200")
"""A time zone's clock changes are stored for these years."""


def date_numbers(column: Date, seconds: Value) -> Value:
    is_date = abs(seconds) < _LARGEST_SECONDS
    moment = (where(is_date, seconds, 0) * _SECOND).op("Round").astype(np.int64)
    if column.zone:
        changes, offsets = _clock_changes(column.zone)
        moment = moment + moment.like(offsets)[(moment[:, None] >= changes).astype(np.int64).sum(1)]
    elif column.offset:
        moment = moment + round(column.offset * _HOUR)
    parts = moment_parts(moment)
    numbers = concatenate([parts[name].astype(np.float64)[:, None] for name in column.parts])
    return where(is_date[:, None], numbers, np.nan)


def moment_parts(moment: Value) -> dict[str, Value]:
    """`dates.PARTS` of microseconds, by Hinnant's algorithm, whose years begin in March."""
    clock = moment % _DAY
    day = (moment - clock) / _DAY
    count = day + (_ERAS_BACK * _ERA_DAYS - _MARCH_OF_YEAR_0)
    in_era = count % _ERA_DAYS
    year = (in_era - in_era / 1460 + in_era / 36_524 - in_era / (_ERA_DAYS - 1)) / 365
    since_march = in_era - (365 * year + year / 4 - year / 100)
    month = (5 * since_march + 2) / 153
    is_leap = (year % 4).equals(0) & (~(year % 100).equals(0) | year.equals(0))
    return {
        "time": moment.astype(np.float64) / _DAY,
        "year": year + 400 * (count / _ERA_DAYS - _ERAS_BACK) + (month >= 10),
        "month": (month + 2) % 12 + 1,
        "day": since_march - (153 * month + 2) / 5 + 1,
        "weekday": (day + 3) % 7,
        "day_of_year": where(month >= 10, since_march - 305, since_march + 60 + is_leap),
        "hour": clock.astype(np.float64) / _HOUR,
    }


def _clock_changes(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """When a zone's offset from UTC changes, and the offsets before, between and after."""

    def offset_at(seconds: np.ndarray) -> np.ndarray:
        moments = pd.DatetimeIndex(seconds.astype("M8[s]"), tz="UTC")
        return local_clock(moments, zone).view(np.int64) - seconds * _SECOND

    first, last = np.array(_ZONE_YEARS, "M8[s]").view(np.int64)
    times = np.arange(first, last, 5 * 86_400)  # no offset has lasted a shorter time
    offsets = offset_at(times)
    changed = np.flatnonzero(np.diff(offsets))
    before, after = times[changed], times[changed + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_before = offset_at(middle) == offsets[changed]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return after * _SECOND, offsets[np.append(0, changed + 1)]
