"""One evaluation of one config."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fitsmith.study.folders import made
from fitsmith.study.goals import Reported
from fitsmith.study.reporter import Reporter

State = Literal["running", "interrupted", "complete", "pruned", "failed"]
METRIC = "--metric"
"""The key of `Trial.info` for the name of a command's loss. No command would print this key."""


class Pruned(Exception):
    """Raise it in an objective to end the trial early, as `Trial.should_prune` advises."""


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
    state : {"running", "interrupted", "complete", "pruned", "failed"}
        How far it has got.
    loss : float
        The objective's own value, maximised or not. It is NaN unless the trial is complete.
        With several objectives, it is the value of the first.
    values : dict or None
        The value of each named objective and constraint, once the trial is complete.
    feasible : bool
        Whether it is complete and meets every constraint.
    curve : dict
        The values that it reported, by step.
    id : int
        Its number or, after a promotion, the number of the first trial of its config.
    previous_budget : float
        After a promotion, the budget that its config has already had. Otherwise 0.
    error, traceback : str or None
        Why it failed, and where.
    info : dict or None
        Whatever else the objective returned, or gave to `set_info`.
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
    values: dict[str, float] | None = field(default=None, repr=False)
    curve: dict[float, Reported] = field(default_factory=dict, repr=False)
    feasible: bool = field(default=False, repr=False)
    id: int = field(default=0, repr=False)
    previous_budget: float = field(default=0, repr=False)
    _study_folder: Path = field(default=Path(), repr=False)
    _reporter: Reporter | None = field(default=None, repr=False)

    @property
    def finished(self) -> bool:
        """Whether it has ended, with a result or without."""
        return self.state in ("complete", "pruned", "failed")

    @property
    def folder(self) -> Path:
        """A folder for its checkpoints and other files, which its promotions share."""
        return made(self._study_folder / str(self.id))

    def report(self, value: float | Mapping[str, float], step: float | None = None) -> None:
        """Add a point to the trial's learning curve.

        Parameters
        ----------
        value : float or dict
            The objective's value so far. With several objectives, a number is the first
            objective's, and a dict may have any of them.
        step : float or None, default=None
            How far training has got, such as the epoch. None counts the reports, from 1. A step
            that was already reported keeps its first value.
        """
        self._running().report(self.curve, value, step)

    def should_prune(self) -> bool:
        """Ask the study's pruner about the curve so far.

        Returns
        -------
        bool
            Whether the objective should stop, and raise `Pruned`.
        """
        return self._running().should_prune(len(self.curve))

    def set_info(self, name: str, value: Any) -> None:
        """Store an extra value in `info`. It is kept even if the trial is pruned or fails.

        Parameters
        ----------
        name : str
            Its key in `info`. In the study's table, its column is "info:" and this name.
        value : object
            The value.
        """
        self._running().set_info(name, value)
        self.info = (self.info or {}) | {name: value}

    def _running(self) -> Reporter:
        if self._reporter is None:
            raise ValueError(f"trial {self.number} has ended, or was not asked of this study")
        return self._reporter
