"""The order of classes, for a metric that counts a near miss as less wrong than a far one."""

import re
from typing import Any

import numpy as np

from fitsmith.data.words import fold, listing, spell

_SCALES = (
    "no/none/zero, very low/lowest, low/lo, medium/med/mid/middle/moderate/normal/average, high/hi,"
    " very high/highest, critical/extreme/urgent",
    "no/none/absent/normal/healthy, minimal, mild/minor/slight, moderate, severe/major/serious,"
    " very severe, critical/extreme, fatal",
    "terrible/awful/worst, very poor/very bad, poor/bad, fair/average/ok/okay/medium, good,"
    " very good/great, excellent/best",
    "strongly disagree, disagree, somewhat disagree, neutral/undecided/neither agree nor disagree,"
    " somewhat agree, agree, strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "very negative, negative, neutral, positive, very positive",
    "never, rarely/seldom, sometimes/occasionally, often/frequently, usually, always",
    "xs/tiny/very small, s/small, m/medium, l/large/big, xl/very large/huge, xxl",
    "very easy, easy, medium/moderate, hard/difficult, very hard",
    "a, b, c, d, e, f, g",
)
"""Common rating scales, a step between commas and its synonyms between slashes."""
_NUMBER = re.compile(r"(?:^-)?\d+(?:,\d{3})*(?:\.\d+)?")


def class_ranks(classes: np.ndarray, stated: list[Any] | None = None) -> tuple[int, ...]:
    """Each class's place in the order: as `stated`, by value, or on a common scale of words."""
    labels = [spell(label) for label in classes.tolist()]
    if stated is not None:
        order = [spell(label).strip() for label in stated]
        if missing := [label for label in labels if label.strip() not in order]:
            raise ValueError(f"The order of the classes leaves out {listing(missing)}.")
        return tuple(order.index(label.strip()) for label in labels)
    if len(labels) == 2 or not any(isinstance(label, str) for label in classes.tolist()):
        return tuple(range(len(labels)))
    words = [re.sub(r"[\s_]+", " ", fold(label)) for label in labels]
    for keys in _numbers(words), *(_steps(scale, words) for scale in _SCALES):
        if None not in keys and len(set(keys)) == len(keys):
            return tuple(sorted(keys).index(key) for key in keys)
    raise ValueError(
        f"quadratic_kappa needs ordered classes, and the order of {listing(labels)} is not plain. "
        "List them from lowest to highest, as in metric='quadratic_kappa:low,medium,high'."
    )


def _numbers(words: list[str]) -> list[Any]:
    """Of labels such as "3 stars", "<10" and "10-20"."""
    keys: list[Any] = []
    for word in words:
        found, is_below = _NUMBER.search(word), word.startswith(("<", "under", "less", "below"))
        keys.append(found and (float(found[0].replace(",", "")), not is_below))
    return keys


def _steps(scale: str, words: list[str]) -> list[Any]:
    steps = {word: at for at, step in enumerate(scale.split(", ")) for word in step.split("/")}
    return [steps.get(word.replace("-", " ")) for word in words]
