"""How a study may change between runs, and what then becomes of its configs."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith.space import Space
from fitsmith.study.codec import ConfigCodec
from fitsmith.study.warn import warn


def differences(stored: dict[str, Any], given: dict[str, Any]) -> list[str]:
    """The changes after which old results would not compare with new ones."""
    old, new = stored["space"], given["space"]
    found = [f"the parameter {name!r} is gone" for name in old if name not in new]
    if found:  # it may have been renamed
        found += [f"the parameter {name!r} is new" for name in new if name not in old]
    pairs = [(name, stored[name], given[name]) for name in ("objectives", "maximize", "fidelity")]
    pairs.append(("constraints", sorted(stored["constraints"]), sorted(given["constraints"])))
    for name in filter(new.__contains__, old):
        if len(old[name].get("options", ())) != 1:  # a constant may become a range
            pairs.append((f"type of {name!r}", old[name]["type"], new[name]["type"]))
    return found + [
        f"{what} was {json.dumps(was)} and is now {json.dumps(now)}"
        for what, was, now in pairs
        if was != now
    ]


def refusal(path: Path, reasons: list[str]) -> ValueError:
    return ValueError(
        f"{path} holds a different study: {'; '.join(reasons)}. To open it as it is, use "
        "load_study. Otherwise give a new name or file; warm_start carries the old results over"
    )


class SpaceChange:
    """Any new space will do in which every stored config keeps its values."""

    def __init__(self, space: Space, refuse: Callable[[list[str]], ValueError]) -> None:
        self._space, self._refuse = space, refuse
        self._codec = ConfigCodec(space)
        self._assumed: dict[str, Any] = {}

    def moved(self, config: dict[str, Any]) -> dict[str, Any]:
        """A stored config with values for the new parameters, fixed so that they never shift."""
        try:
            moved = self._codec.dump(self._codec.load(config))
        except ValueError as error:
            raise self._refuse([f"a stored config no longer fits, as {error}"]) from None
        for name, value in config.items():
            if name not in moved or moved[name] != value:
                reason = f"a stored config has {name!r} = {value!r}, which no longer fits"
                raise self._refuse([reason])
        self._assumed |= {name: value for name, value in moved.items() if name not in config}
        return moved

    def warn_of_assumptions(self) -> None:
        undeclared = [
            f"{column.name} = {self._assumed[column.name]!r}"
            for column in self._space.columns
            if column.name in self._assumed
            and column.parameter.size > 1
            and not column.parameter.has_default
        ]
        if undeclared:
            warn(
                f"The earlier trials are taken to have had {', '.join(undeclared)}. When you add "
                "a parameter, give it as its default the value that earlier trials used."
            )


class Widening:
    """Takes the points of an open study to a new space, which must allow all of `points`."""

    def __init__(
        self, old: Space, new: Space, settings: dict[str, Any], points: list[np.ndarray]
    ) -> None:
        was, now = (settings | {"space": space.describe()} for space in (old, new))
        if found := differences(was, now):
            raise self._refusal(found)
        self._old, self._new = ConfigCodec(old), ConfigCodec(new)
        change = SpaceChange(new, self._refusal)
        for point in points:
            change.moved(self._old.dump(point))
        self.warn_of_assumptions = change.warn_of_assumptions

    def moved(self, point: np.ndarray) -> np.ndarray:
        return self._new.load(self._old.dump(point))

    @staticmethod
    def _refusal(reasons: list[str]) -> ValueError:
        return ValueError(
            f"the study cannot carry on in this space: {'; '.join(reasons)}. Start a new study, "
            "with this one as its warm_start"
        )
