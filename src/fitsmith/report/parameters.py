"""A study's space as plain data, with words for its parameters and their values."""

import json
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fitsmith.report.scales import Scale

Clause = tuple[int, tuple[float, ...]]
"""A parameter's position, and the values or options' positions that it must have."""
SELECTOR = "__choice__"
"""The last part of the flat key of a choice among branches."""


class Parameters:
    """The result of `Space.describe`. Options are known by position and by label."""

    def __init__(self, described: Mapping[str, Any], varying: list[int]) -> None:
        self.names, self.entries = list(described), list(described.values())
        self.varying = varying
        """The positions of the parameters that are not constants."""
        self.options = {
            index: _distinct_texts(entry["options"])
            for index, entry in enumerate(self.entries)
            if entry["type"] == "choice"
        }
        self.conditions = [self._clauses(entry.get("conditions", {})) for entry in self.entries]

    def scale(self, index: int) -> Scale:
        """The range of a parameter that is a number."""
        entry = self.entries[index]
        return Scale(entry["low"], entry["high"], entry["log"])

    def forbidden(self, index: int) -> list[list[Clause]]:
        return [self._clauses(ban) for ban in self.entries[index].get("forbidden", [])]

    def text(self, index: int, code: float) -> str:
        """A parameter's value."""
        if index in self.options:
            return self.options[index][int(code)]
        if self.entries[index]["type"] == "int":
            return str(int(code))
        return self.scale(index).text(code)

    def label(self, index: int) -> str:
        return self.names[index].removesuffix(f":{SELECTOR}")

    def brief(self, index: int) -> str:
        """The label without its outer namespaces, if they tell nothing apart."""
        label = self.label(index)
        tail = ":".join(label.split(":")[-2:])
        alike = sum(self.label(other).endswith(tail) for other in self.varying)
        return tail if alike == 1 else label

    def settings(self, point: np.ndarray) -> list[str]:
        """The values that vary and are active, under the last parts of their names."""
        short = self._short_names
        active = [index for index in self.varying if not math.isnan(point[index])]
        return [f"{short[index]} = {self.text(index, point[index])}" for index in active]

    @cached_property
    def _short_names(self) -> list[str]:
        labels = [self.label(index) for index in range(len(self.names))]
        parts = [label.split(":") for label in labels]
        # A branch's name is left out, as its choice is listed just before.
        return [
            ":".join(part[-1:] if conditions else part)
            for part, conditions in zip(parts, self.conditions, strict=True)
        ]

    def _clauses(self, described: Mapping[str, list[Any]]) -> list[Clause]:
        clauses = []
        for name, values in described.items():
            index = self.names.index(name)
            if index in self.options:
                wanted = set(map(json.dumps, values))  # 1 is not True
                options = self.entries[index]["options"]
                values = [code for code, o in enumerate(options) if json.dumps(o) in wanted]
            clauses.append((index, tuple(map(float, values))))
        return clauses


def _distinct_texts(labels: list[Any]) -> list[str]:
    """Quotes tell 1 from "1", and positions tell two lambdas apart."""
    for format_value in str, repr:
        texts = list(map(format_value, labels))
        if len(set(texts)) == len(texts) and all(map(str.strip, texts)):
            return texts
    return [f"{label} #{position}" for position, label in enumerate(labels, 1)]
