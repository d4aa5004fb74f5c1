"""Drives a fitsmith optimiser or an Optuna sampler through the same ask, score and tell."""

from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from fitsmith import Choice, Float, Int, Space
from fitsmith.optimizers import make_optimizer
from fitsmith.space.rules import holds

PEERS = ("TPESampler", "GPSampler")
Objective = Callable[[dict[str, Any]], float]


class Runner:
    """`step` runs one trial and returns its loss; `add` records a trial made elsewhere."""

    def __init__(
        self, method: str, space: Space, objective: Objective, seed: int, **options: Any
    ) -> None:
        self.space, self.objective = space, objective
        self.optimizer = make_optimizer(method, space, seed, **options)

    def step(self) -> float:
        return self.add(self.optimizer.ask())

    def add(self, point: np.ndarray) -> float:
        loss = float(self.objective(self.space.decode(point)))
        self.optimizer.tell(point, loss)
        return loss


class OptunaRunner:
    """The same for a sampler with its default settings."""

    def __init__(self, method: str, space: Space, objective: Objective, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.space, self.objective = space, objective
        self.study = optuna.create_study(sampler=getattr(optuna.samplers, method)(seed=seed))
        parents = {i: dict(column.conditions) for i, column in enumerate(space.columns)}
        self.order = list(TopologicalSorter(parents).static_order())

    def step(self) -> float:
        trial = self.study.ask()
        point = np.full(len(self.order), np.nan)
        for index in self.order:
            column = self.space.columns[index]
            if holds(column.conditions, point):
                point[index] = _suggest(trial, column.name, column.parameter)
        loss = float(self.objective(self.space.decode(point)))
        self.study.tell(trial, loss)
        return loss

    def add(self, point: np.ndarray) -> float:
        self.study.enqueue_trial(dict(zip(self.space.names, point.tolist(), strict=True)))
        return self.step()


def _suggest(trial: Any, name: str, parameter: Float | Choice) -> float:
    if isinstance(parameter, Int):
        return trial.suggest_int(name, parameter.low, parameter.high, log=parameter.log)
    if isinstance(parameter, Float):
        return trial.suggest_float(name, parameter.low, parameter.high, log=parameter.log)
    if parameter.ordered:  # as an integer, so that Optuna knows the order too
        return trial.suggest_int(name, 0, parameter.size - 1)
    return trial.suggest_categorical(name, range(parameter.size))


def make_runner(method: str, *arguments: Any) -> Runner | OptunaRunner:
    return (OptunaRunner if method in PEERS else Runner)(method, *arguments)
