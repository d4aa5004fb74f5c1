"""The optimiser at work on one family of candidates."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fitsmith.evaluation.fitting import Candidate
from fitsmith.learners import SEARCHED
from fitsmith.learners.scikit import estimator_class
from fitsmith.optimizers import make_optimizer
from fitsmith.space import Choice, Space
from fitsmith.space.hdl import read_file

_OPTIMIZER = "auto"


class Tuner(Protocol):
    def ask(self) -> Candidate | None: ...

    def tell(self, candidate: Candidate, loss: float) -> None: ...


class LearnerTuner:
    """Over a built-in learner's own space. It learns from the portfolio's results too."""

    def __init__(self, learner: str, seed: int, log_target: bool, losses: list[str]) -> None:
        self._learner = learner
        extra = {"log_target": Choice([False, True])} if log_target else {}
        extra |= {"loss": Choice(losses)} if len(losses) > 1 else {}
        self._space = Space(SEARCHED[learner].space | extra)
        self._optimizer = make_optimizer(_OPTIMIZER, self._space, seed)

    def ask(self) -> Candidate | None:
        point = self._optimizer.ask()
        if point is None:
            return None
        return Candidate(self._learner, self._space.decode(point), "optimiser")

    def tell(self, candidate: Candidate, loss: float) -> None:
        settings = {k: v for k, v in candidate.settings().items() if k in self._space.names}
        with suppress(ValueError):  # a user's experience may hold settings outside the space
            self._optimizer.tell(self._space.encode(settings), loss)


class EstimatorTuner:
    """Over the user's space of scikit-learn estimators, starting from its defaults."""

    def __init__(self, space: Space, seed: int) -> None:
        self._space = space
        self._optimizer = make_optimizer(_OPTIMIZER, space, seed)
        self._start = space.default_point()
        self._points: list[tuple[Candidate, np.ndarray]] = []

    def ask(self) -> Candidate | None:
        point, self._start = self._start, None
        if point is not None:
            self._optimizer.reserve(point)
        elif (point := self._optimizer.ask()) is None:
            return None
        name, settings = _chosen(self._space.decode(point))
        candidate = Candidate("scikit", {"estimator": name, "settings": settings}, "optimiser")
        self._points.append((candidate, point))
        return candidate

    def tell(self, candidate: Candidate, loss: float) -> None:
        for asked, point in self._points:
            if asked == candidate:
                self._optimizer.tell(point, loss)


def estimator_space(spec: Any, classification: bool) -> Space:
    """A checked space: estimators' names, each with its parameters, bare or under one choice."""
    if isinstance(spec, str | os.PathLike):
        spec = read_file(Path(spec))
    if isinstance(spec, Mapping) and not any(str(key).endswith("(choice)") for key in spec):
        spec = {"estimator(choice)": spec}
    space = Space(spec)
    for config in space.sample(50, seed=0):
        name, settings = _chosen(config)
        allowed = estimator_class(name, classification)._get_param_names()
        if unknown := [key for key in settings if key not in allowed]:
            raise ValueError(f"space: {name} has no parameter {unknown[0]!r}. It takes {allowed}.")
        try:
            json.dumps(settings)
        except TypeError as error:
            raise ValueError(
                f"space: {name} must have plain values, to be saved: {error}"
            ) from None
    return space


def _chosen(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if len(config) == 1:
        ((key, inner),) = config.items()
        if key[:1].isupper() and isinstance(inner, dict):
            return key, inner
        if isinstance(inner, dict):
            return _chosen(inner)
    raise ValueError(
        "space must give scikit-learn estimators by name, such as "
        f"{{'SVC': {{'C': Float(0.1, 100, log=True)}}}}; one of its points is {config!r}."
    )
