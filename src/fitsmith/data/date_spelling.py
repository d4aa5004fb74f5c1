"""Which of the numbers in a date such as 01/02/03 is the day, the month and the year."""

import datetime as dt
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any

from fitsmith.data.conventions import DATE_ORDERS
from fitsmith.data.dates import NUMERIC_DATE, USUAL_FIRST_YEAR, in_century, to_moment

_SAMPLED_DATES = 1000
_YEARS_AHEAD = 10
"""How long after its training data a model may plausibly be used."""


def numeric_dates(values: Iterable[Any]) -> list[Any]:
    """The matches of `NUMERIC_DATE` among some of these values."""
    matches = (NUMERIC_DATE.match(value.strip()) for value in values if isinstance(value, str))
    return list(islice(filter(None, matches), _SAMPLED_DATES))


def shows_year_first(values: Iterable[Any]) -> bool | None:
    """Whether dates such as 24-01-31 begin with the year. None if they leave it in doubt."""
    dates = numeric_dates(values)
    starts, ends = ({int(date[group]) for date in dates} for group in (1, 4))
    if not dates or not ends <= set(range(1, 32)):
        return False
    if len(ends) >= 28 or min(starts) > 31:
        return True
    if not all(to_moment(date[0], "ymd") for date in dates):
        return False
    if dates[0][2] == "-":  # the usual mark after a year
        return False if len(starts) > max(12, len(ends)) else None
    return None if min(starts) > 12 and len(ends) > max(len(starts), 6) else False


def first_year_of(values: list[Any], moments: list[dt.datetime | None]) -> int:
    """The start of the hundred years in which this column's two-digit years lie."""
    dated = [(moment.year, value) for moment, value in zip(moments, values, strict=True) if moment]
    late = (value for year, value in dated if 2060 <= year < 2069 and str(year) not in str(value))
    if next(late, None) is None:
        return USUAL_FIRST_YEAR
    # Such as dates of birth, which run on through 68 and 69. They begin after the longest pause.
    years = sorted({2000, *(year for year, _ in dated if 2000 <= year < 2069)})
    before, after = max(pairwise(years), key=lambda pair: pair[1] - pair[0])
    return (before + after + 1) // 2 - 100


def fitting_orders(dates: list[Any], years: list[int] | None, first_year: int) -> list[str]:
    """The orders in which these `numeric_dates` can be read, one for each different result.

    Readings that fall in the training `years`, or soon after, rule out those that do not.
    """
    has_short_years = all(len(date[4]) == 2 for date in dates)
    readings = {
        order: tuple(in_century(to_moment(date[0], order), date[0], first_year) for date in dates)
        for order in (DATE_ORDERS if has_short_years else ("dmy", "mdy"))
    }
    # A few dates that are wrong in every order settle nothing.
    most = max(sum(map(bool, moments)) for moments in readings.values())
    valid = {o: list(filter(None, m)) for o, m in readings.items() if sum(map(bool, m)) == most}
    if years and has_short_years:
        span = range(years[0], years[1] + _YEARS_AHEAD)
        valid = {o: m for o, m in valid.items() if share_within(m, span) >= 0.9} or valid
    return list({tuple(moments): order for order, moments in reversed(valid.items())}.values())


def share_within(moments: list[dt.datetime], years: range) -> float:
    return sum(moment.year in years for moment in moments) / max(len(moments), 1)
