"""Names and numbers as they are shown."""

import html
import math
import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

SCORE_DIGITS = 4
_LONGEST_NAME = 80
_FOLDERS = re.compile(
    r"""(?:file://|(?<![\w/\\.<]))   # not inside a word, a web address or a closing tag
    (?:[A-Za-z]:[\\/]+|\\\\+|~?/)    # a drive, a share or the root
    (?:[^\s/\\"'<>]                  # folders, whose names may hold spaces between words
       (?:[^\s/\\"<>]|(?<![,:;.'])[ ](?![~/\\]))*
       [\\/]+)+""",
    re.VERBOSE,
)


def number(value: Any, digits: int = 5) -> str:
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if isinstance(value, Integral) or 10 ** max(digits - 1, 3) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value + 0.0:.{digits}g}")


def score(value: Any) -> str:
    """A metric, a probability or a threshold, on a model's page."""
    return number(value, SCORE_DIGITS)


def exact(value: float) -> str:
    """A round number, such as a bin's edge, with all of its few digits."""
    return f"{value:,.15g}" if 1 <= abs(value) < 1e12 else number(value, 15)


def interval(low: str | None, high: str | None) -> str:
    """From `low` up to but without `high`. None is an open end."""
    if low is None:
        return "all" if high is None else f"under {high}"
    return f"{low} or more" if high is None else f"{low} to under {high}"


def count(weight: float) -> str:
    """Of rows, which is whole unless they are weighted."""
    return number(weight, 3)


def aligned(values: Sequence[Any], digits: int = 5) -> list[str]:
    """A column of numbers, with one count of decimals unless their sizes are far apart."""
    texts = [number(value, digits) for value in values]
    decimals = max((len(text.partition(".")[2]) for text in texts), default=0)
    largest = max(map(abs, values), default=0)
    if decimals > 6 or largest * 10**decimals >= 1e7 or any("e" in text for text in texts):
        return texts
    return [f"{value:,.{decimals}f}" for value in values]


def settings_text(settings: dict[str, Any]) -> str:
    pairs = ((k, score(v) if isinstance(v, float) else v) for k, v in settings.items())
    return ", ".join(f"{name}={setting}" for name, setting in pairs)


def time_unit(seconds: float) -> tuple[str, float]:
    """The unit that suits a span of time, and its length in seconds."""
    units = ("days", 86400.0), ("hours", 3600.0), ("minutes", 60.0), ("seconds", 1.0)
    return next((unit for unit in units if seconds >= 2 * unit[1]), units[-1])


def duration(seconds: float) -> str:
    name, length = time_unit(seconds)
    short = {"seconds": "s", "minutes": "min"}.get(name, name)
    return f"{number(seconds / length, 3)} {short}"


def first_of(shown: int, total: int) -> str:
    """A sentence for a caption, if a list was cut short."""
    return f" These are the first {shown:,} of {total:,}." if shown < total else ""


def direction(greater_is_better: bool) -> str:
    return f"{'higher' if greater_is_better else 'lower'} is better"


def shortened(text: str, most: int = _LONGEST_NAME) -> str:
    """Long names tend to differ at their ends, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def literal(text: str, most: int = _LONGEST_NAME) -> str:
    """Text that Plotly shows as it is: no tags, no LaTeX and no template fields."""
    escaped = html.escape(shortened(" ".join(text.split()), most), quote=False)
    return escaped.replace("$", "&#36;").replace("%{", "&#37;{")


def without_paths(text: str) -> str:
    """A report gets passed around, so a message keeps a file's name but not its folders."""
    return _FOLDERS.sub("…/", text)
