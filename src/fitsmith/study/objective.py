"""The user's function, as a worker calls it."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fitsmith.runtime import Pruner
from fitsmith.space import Space
from fitsmith.study.goals import Goals, Result
from fitsmith.study.reporter import Reporter
from fitsmith.study.trial import Pruned, Trial


class UserObjective:
    """From a point to a `Result`.

    The space is pickled with the function, so that an option that both refer to stays one object.
    """

    def __init__(self, function: Callable[..., Any], space: Space, goals: Goals) -> None:
        if not callable(function):
            raise TypeError(f"the objective must be a function of a config, got {function!r}")
        self._function, self._space, self._goals = function, space, goals
        names: list[str] = []
        with suppress(ValueError):  # compiled functions may have no signature
            names = list(inspect.signature(function).parameters)[1:]
        self.takes_trial = "trial" in names
        self._budget_by_name = "budget" in names
        self._budget_by_position = not self._budget_by_name and names[:1] != ["trial"]

    def __call__(
        self,
        point: np.ndarray,
        budget: float | None,
        keywords: Mapping[str, Any],
        trial: Trial | None,
        should_stop: Pruner | None = None,
    ) -> Result:
        arguments: list[Any] = [self._space.decode(point)]
        if budget is not None and self._budget_by_name:
            keywords = {"budget": budget, **keywords}
        elif budget is not None and self._budget_by_position:
            arguments.append(budget)
        if trial is not None:
            trial.config, keywords = self._space.decode(point), {"trial": trial, **keywords}
            trial._reporter = Reporter(self._goals, should_stop)
        try:
            return self._goals.read(self._function(*arguments, **keywords))
        except (Pruned, getattr(sys.modules.get("optuna"), "TrialPruned", Pruned)):
            return Result(pruned=True)
        finally:
            if trial is not None and trial._reporter:
                trial._reporter.flush()
                trial._reporter = None
