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
    """One evaluation of one config. A study makes its trials.

    Attributes
    ----------
    number : int
        Its position in the study, from 0.
    config : dict
        The values of the active parameters.
    point : ndarray
        The same config, as `Space.encode` gives it.
    budget : float or None
        With a fidelity, the budget to evaluate it on.
    state : {"running", "interrupted", "complete", "failed"}
        How far it has got.
    loss : float
        The objective's own value, maximised or not. It is NaN unless the trial is complete.
    error, traceback : str or None
        Why it failed, and where.
    info : dict or None
        Whatever the objective returned beside "loss".
    start, end : float
        When it ran, as Unix times.
    worker : int or None
        The number of the worker that ran it.
    bracket, parent : int or None
        With a fidelity, its bracket, and the trial that scored its config on the budget below.
    owner : str or None
        The process that holds it, in a study that several share.
    crashes : int
        How often its process died while it ran.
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
        """Whether it has ended, with a result or without."""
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
