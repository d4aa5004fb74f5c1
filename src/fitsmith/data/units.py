"""Amounts with a unit, such as 12 kg or $5, and conversion between units of one quantity."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from fitsmith.data.numerals import CURRENCY, is_number
from fitsmith.data.words import spell

_WITH_UNIT = re.compile(r"([-+\u2212]?[\d.,\s]{0,40}\d)(?:\s+(\D.{0,15})|([A-Za-z°µμ]\D{0,7}))")
_DIGITS = re.compile(r"(?<![A-Za-z])\d(?:[\d.,]*\d)?")
_CURRENCY = re.compile(CURRENCY)
_CURRENCY_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_CURRENCY_SIGNS |= {"PLN": "zł", "CZK": "Kč", "CHF": "Fr.", "kr.": "kr", "Rs.": "₹", "Rs": "₹"}
ONES = "ones"
"""The unit of a column in which 950 stands beside 1.2k."""
# Units that differ by country, such as the ton and the gallon, are left out.
_QUANTITIES: list[dict[str, float]] = [
    {"µg μg mcg": 1e-6, "mg": 1e-3, "g gr gm gram": 1, "kg kilo kilogram": 1e3, "t tonne": 1e6}
    | {"oz ounce": 28.349523125, "lb pound": 453.59237},
    {"µm μm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m metre meter": 1, "km kilometre kilometer": 1e3}
    | {"in inch inches": 0.0254, "ft foot feet": 0.3048, "yd yard": 0.9144, "mi mile": 1609.344},
    {"cm² cm2": 1e-4, "m² m2 sqm sq.m": 1, "ha hectare": 1e4, "km² km2": 1e6}
    | {"ft² ft2 sqft sq.ft": 0.09290304, "acre": 4046.8564224},
    {"ml cc": 1e-3, "cl": 1e-2, "dl": 0.1, "l ltr litre liter": 1, "m³ m3": 1e3},
    {"ms": 1e-3, "s sec second": 1, "min minute": 60, "h hr hour": 3600, "d day": 86_400}
    | {"wk week": 604_800, "mo month": 2_629_800, "y yr year": 31_557_600},
    {"byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
    | {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40},
    {"m/s": 3.6, "km/h kmh kph": 1, "mph": 1.609344, "kn knot": 1.852},
    {"mW": 1e-3, "w watt": 1, "kw": 1e3, "MW": 1e6},
    {"j": 1, "kj": 1e3, "kcal": 4184, "wh": 3600, "kwh": 3.6e6, "MWh": 3.6e9},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"pa": 1, "hpa mbar": 100, "kpa": 1e3, "bar": 1e5, "psi": 6894.757293168},
    {"°c": 9, "°f": 5},
    {ONES: 1, "k thousand": 1e3, "M mn million": 1e6, "B bn billion": 1e9}
    | {"lakh lac": 1e5, "crore": 1e7},
]
_SIZES = {
    name: (quantity, size)
    for quantity, units in enumerate(_QUANTITIES)
    for names, size in units.items()
    for name in names.split()
}
_SCRAPS = 0.02
"""As a share of bare numbers, a few such as 12B are more likely typos than billions."""
_FREEZING_POINTS = {"°f": 32.0}


def split_unit(text: str) -> tuple[str, str | None]:
    """An amount's text without its unit, and the unit. A currency is one too."""
    if is_number(text):
        currency = _CURRENCY.search(text)
        return text, currency[0] if currency else None
    match = _WITH_UNIT.fullmatch(text)
    return (match[1], match[2] or match[3]) if match else (text, None)


@lru_cache(maxsize=1000)
def is_currency(unit: str | None) -> bool:
    return bool(unit and _CURRENCY.fullmatch(unit))


def main_unit(values: Iterable[tuple[Any, int]]) -> str | None:
    """The commonest unit among values with their counts, if most can be converted to it."""
    rows: Counter[str | None] = Counter()
    texts = [(spell(value), count) for value, count in values]
    for text, count in texts:
        rows[split_unit(text)[1]] += count
    bare = rows.pop(None, 0)
    if not rows:
        return None
    unit = str(rows.most_common(1)[0][0])
    convertible = sum(count for other, count in rows.items() if conversion(other, unit))
    is_kelvin = any(text.endswith(" K") for text, _ in texts)
    if conversion(unit, ONES) and not is_kelvin and (bare or convertible > rows[unit]):
        return ONES if convertible > _SCRAPS * bare else None
    needed = 0.1 if is_currency(unit) else 0.5  # money often goes without its sign
    return unit if convertible > needed * (rows.total() + bare) else None


def other_units(values: Iterable[Any], unit: str | None) -> list[str] | None:
    """The other units among these values that can be converted to `unit`, if there are any."""
    if unit is None:
        return None
    texts = (value.strip() for value in values if isinstance(value, str))
    # The digits make no difference, and without them few texts are left to look at.
    found = {split_unit(text)[1] for text in {_DIGITS.sub("1", text) for text in texts}}
    return sorted(each for each in found - {unit} if each and conversion(each, unit)) or None


@lru_cache(maxsize=1000)
def conversion(unit: str, wanted: str) -> tuple[float, float] | None:
    """The factor and the offset that convert an amount, if the units measure the same thing."""
    unit, wanted = _standard_name(unit), _standard_name(wanted)
    if unit == wanted:
        return 1.0, 0.0
    if unit not in _SIZES or wanted not in _SIZES or _SIZES[unit][0] != _SIZES[wanted][0]:
        return None
    factor = _SIZES[unit][1] / _SIZES[wanted][1]
    return factor, _FREEZING_POINTS.get(wanted, 0) - factor * _FREEZING_POINTS.get(unit, 0)


def _standard_name(unit: str) -> str:
    if is_currency(unit):
        return _CURRENCY_SIGNS.get(unit, unit)
    name = unit.lower().replace(" ", "").removesuffix(".")
    # Letter case tells milli from mega, and a plural is the same unit.
    known = (each for each in (unit, name, name.removesuffix("s")) if each in _SIZES)
    return next(known, name.removesuffix("s") if len(name) > 3 else unit)


def without_unit(value: Any, unit: str) -> tuple[Any, tuple[float, float] | None]:
    """A cell without its unit, and the `conversion` to `unit`. A bare number is in `unit`."""
    if not isinstance(value, str):
        return value, (1.0, 0.0)
    text = value.strip()
    if is_currency(unit):  # which `to_number` takes as it is
        own = _CURRENCY.search(text)
        return value, conversion(own[0] if own else unit, unit)
    if text.endswith(unit) and text[: -len(unit)].rstrip()[-1:].isdigit():
        return text.removesuffix(unit), (1.0, 0.0)
    amount, other = split_unit(text)
    return amount, conversion(other or unit, unit)


def spellings_of(currency: str) -> list[str]:
    return sorted({currency, *(sign for sign in _CURRENCY_SIGNS if conversion(sign, currency))})


def currencies_in(values: Iterable[Any]) -> list[str]:
    """The different currencies of these amounts. With two, the signs cannot just be dropped."""
    signs = set(_CURRENCY.findall("\n".join(value for value in values if isinstance(value, str))))
    return sorted(set(map(_standard_name, signs)))
