"""A list in a space is a constant, which someone who knows scikit-learn's grids does not expect."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith.space import Space, SpaceSpec
from fitsmith.space.hdl import join, read_file
from fitsmith.study.warn import warn


def read_space(spec: SpaceSpec) -> Space:
    """The space, with a warning if it has a bare list."""
    if isinstance(spec, Space):
        return spec
    is_file = isinstance(spec, str | os.PathLike)
    entries: Any = read_file(Path(spec)) if isinstance(spec, str | os.PathLike) else spec
    space = Space(spec if is_file else entries)
    if names := ", ".join(map(repr, _bare_lists(entries, ""))):
        choice = "{_type: choice, _value: [...]}" if is_file else "Choice([...])"
        warn(
            f"A list is a constant, so every trial gets the whole list for {names}. To choose "
            f"among its values, write {choice}. A choice whose one option is the list keeps it "
            "constant, with no warning."
        )
    return space


def _bare_lists(entries: Mapping[str, Any], path: str) -> Iterator[str]:
    for name, value in entries.items():
        if name.startswith("__"):  # a rule
            continue
        if isinstance(value, Mapping) and "_type" not in value:
            yield from _bare_lists(value, join(path, name))
        elif isinstance(value, list | range | np.ndarray) and getattr(value, "ndim", 1) == 1:
            yield join(path, name)
