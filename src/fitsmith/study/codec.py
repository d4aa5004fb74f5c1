"""Configs as plain JSON by flat key, independent of how a point encodes them."""

import json
import math
from collections import Counter
from typing import Any

import numpy as np

from fitsmith.space import Choice, Space


class ConfigCodec:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._labels: dict[str, list[Any]] = {}
        self._options: dict[str, dict[str, Any]] = {}
        for column in space.columns:
            if isinstance(choice := column.parameter, Choice):
                labels = self._labels[column.name] = _distinct(choice.describe()["options"])
                self._options[column.name] = dict(
                    zip(map(json.dumps, labels), choice.options, strict=True)
                )
        self._varying = {column.name for column in space.columns if column.parameter.size > 1}

    def dump(self, point: np.ndarray) -> dict[str, Any]:
        return {
            column.name: self._labels[column.name][int(code)]
            if column.name in self._labels
            else column.parameter.decode(code)
            for column, code in zip(self._space.columns, point.tolist(), strict=True)
            if not math.isnan(code)
        }

    def shares_a_parameter(self, stored: dict[str, Any]) -> bool:
        return not self._varying.isdisjoint(stored)

    def load(self, stored: dict[str, Any]) -> np.ndarray:
        """The point of a stored config, which may come from a different space.

        Names that do not vary here are dropped, missing ones take their defaults, and a value that
        this space does not allow is a ValueError.
        """
        flat = {name: value for name, value in stored.items() if name in self._varying}
        for name in flat.keys() & self._options.keys():
            flat[name] = self._options[name].get(json.dumps(flat[name]), flat[name])
        return self._space.encode(flat)


def _distinct(labels: list[Any]) -> list[Any]:
    """Options that print alike, such as two lambdas, are told apart by position."""
    counts = Counter(map(json.dumps, labels))
    return [
        label if counts[json.dumps(label)] == 1 else {"option": index, "label": label}
        for index, label in enumerate(labels)
    ]
