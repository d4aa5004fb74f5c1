"""One evaluation of one config."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

State = Literal["running", "interrupted", "complete", "failed"]


@dataclass(slots=True, eq=False)
class Trial:
    """`loss` is the objective's own value, maximised or not, and NaN unless the trial is complete.

    `start` and `end` are Unix times. With a fidelity, `parent` is the number of the trial that
    scored the same config on the budget below.
    """

    number: int
    config: dict[str, Any]
    point: np.ndarray = field(repr=False)
    budget: float | None = None
    state: State = "running"
    loss: float = math.nan
    error: str | None = None
    traceback: str | None = field(default=None, repr=False)
    info: dict[str, Any] | None = field(default=None, repr=False)
    start: float = field(default=math.nan, repr=False)
    end: float | None = field(default=None, repr=False)
    worker: int | None = field(default=None, repr=False)
    bracket: int | None = field(default=None, repr=False)
    parent: int | None = field(default=None, repr=False)
    owner: str | None = field(default=None, repr=False)
    crashes: int = field(default=0, repr=False)

    @property
    def finished(self) -> bool:
        return self.state in ("complete", "failed")


def read_result(result: Any) -> tuple[float, dict[str, Any] | None]:
    """The loss, and whatever else was returned beside it in a dict."""
    if isinstance(result, float):
        return float(result), None
    loss, info = result, None
    if isinstance(result, Mapping) and "loss" in result:
        info = dict(result)
        loss = info.pop("loss")
    if isinstance(loss, np.ndarray) and loss.size == 1:
        loss = loss.item()
    if not isinstance(loss, str | bytes | np.complexfloating):
        try:
            return float(loss), info or None
        except (TypeError, ValueError):
            pass
    raise TypeError(
        f"the loss must be a number, or a dict with one under 'loss'; got {reprlib.repr(result)}"
    )
