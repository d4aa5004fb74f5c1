"""The options of `fitsmith tune` whose values have a syntax of their own."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fitsmith.study.fidelity import Fidelity


def objectives(texts: list[str]) -> dict[str, str]:
    """A name with no direction must show it, as `loss` and `accuracy` do."""
    from fitsmith.study.command_output import higher_is_better

    found = {}
    for text in texts:
        name, _, direction = text.rpartition(":")
        if direction not in ("minimize", "maximize") or not name:
            if name or (higher := higher_is_better(text)) is None:
                raise ValueError(
                    f"--objective must be NAME:minimize or NAME:maximize, got {text!r}"
                )
            name, direction = text, "maximize" if higher else "minimize"
        found[name] = direction
    return found


def constraints(texts: list[str]) -> dict[str, tuple[float | None, float | None]]:
    found: dict[str, tuple[float | None, float | None]] = {}
    for text in texts:
        try:
            name, sign, number = map(str.strip, re.split("([<>])=", text))
            bound = float(number)
        except ValueError:
            raise ValueError(
                f"--constraint must be NAME<=NUMBER or NAME>=NUMBER, in quotes; got {text!r}"
            ) from None
        low, high = found.get(name, (None, None))
        found[name] = (low, bound) if sign == "<" else (bound, high)
    return found


def configs(texts: list[str]) -> list[Any]:
    """Each text is JSON, or a JSON or YAML file, with a config or a list of them."""
    from fitsmith.space.hdl import read_file

    found = []
    for text in texts:
        try:
            is_json = text.lstrip().startswith(("{", "["))
            given = json.loads(text) if is_json else read_file(Path(text).expanduser())
        except ValueError as error:
            raise ValueError(
                "--initial-config must be JSON such as '{\"lr\": 0.1}', or a JSON or YAML file; "
                f"got {text!r} ({error})"
            ) from None
        found += given if isinstance(given, list) else [given]
    return found


def fidelity(text: str) -> "Fidelity":
    from fitsmith.study.fidelity import FIDELITIES

    name, *fields = text.split(":")
    try:
        kind = FIDELITIES[name]
        low, high, *eta = (int(field) if field.isdigit() else float(field) for field in fields)
        (factor,) = eta or [kind.eta]
    except (KeyError, ValueError):
        raise ValueError(
            f"--fidelity must be NAME:MIN:MAX[:ETA] with a NAME of {', '.join(FIDELITIES)}, "
            f"such as hyperband:1:27; got {text!r}"
        ) from None
    return kind(low, high, factor)
