"""Drives a fitsmith optimiser or a peer through the same ask, score and tell."""

import json
from collections.abc import Callable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import fitsmith
from fitsmith import Choice, Float, Int, Space
from fitsmith.optimizers import make_optimizer
from fitsmith.space.rules import holds

# A loss, or the objectives' losses and the constraints' violations.
Result = float | tuple[list[float], list[float]]
Objective = Callable[[dict[str, Any]], Result]


class Runner:
    """`step` runs one trial and returns its result; `add` records a trial made elsewhere."""

    def __init__(
        self, method: str, space: Space, objective: Objective, seed: int, **options: Any
    ) -> None:
        self.space, self.objective = space, objective
        self.optimizer = make_optimizer(method, space, seed, **options)

    def step(self) -> Result:
        return self.add(self.optimizer.ask())

    def add(self, point: np.ndarray) -> Result:
        result = self.objective(self.space.decode(point))
        losses, violations = _parts(result)
        self.optimizer.tell(point, losses, violations=violations)
        return result


class OptunaRunner:
    """The same for a sampler with its default settings: Optuna's, or our `OptunaSampler`."""

    def __init__(self, method: str, space: Space, objective: Objective, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.space, self.objective = space, objective
        centre = space.decode(space.cube.point(np.full(space.cube.dims, 0.5)))
        directions = ["minimize"] * len(_parts(objective(centre))[0])
        sampler = getattr(fitsmith if method == "OptunaSampler" else optuna.samplers, method)
        sampler = sampler(seed=seed)
        self.study = optuna.create_study(sampler=sampler, directions=directions)
        parents = {i: dict(column.conditions) for i, column in enumerate(space.columns)}
        self.order = list(TopologicalSorter(parents).static_order())

    def step(self) -> Result:
        trial = self.study.ask()
        point = np.full(len(self.order), np.nan)
        for index in self.order:
            column = self.space.columns[index]
            if holds(column.conditions, point):
                point[index] = _suggest(trial, column.name, column.parameter)
        result = self.objective(self.space.decode(point))
        losses, violations = _parts(result)
        for index, violation in enumerate(violations):
            trial.set_constraint(str(index), violation)
        self.study.tell(trial, losses)
        return result

    def add(self, point: np.ndarray) -> Result:
        self.study.enqueue_trial(dict(zip(self.space.names, point.tolist(), strict=True)))
        return self.step()


class HeboRunner:
    """The same for HEBO (Cowen-Rivers et al., 2022), on one loss and a space without conditions."""

    def __init__(self, method: str, space: Space, objective: Objective, seed: int) -> None:
        import torch
        from hebo.design_space.design_space import DesignSpace
        from hebo.optimizers.hebo import HEBO

        np.random.seed(seed)  # noqa: NPY002, as HEBO draws from the global generator
        torch.manual_seed(seed)
        self.space, self.objective = space, objective
        design = [{"name": c.name} | _for_hebo(c.parameter) for c in space.columns]
        self.optimizer = HEBO(DesignSpace().parse(design), scramble_seed=seed)

    def step(self) -> Result:
        proposal = self.optimizer.suggest()
        point = proposal[list(self.space.names)].to_numpy(float)[0]
        loss = self.objective(
            self.space.decode(self.space.cube.point(self.space.cube.units(point)))
        )
        self.optimizer.observe(proposal, np.array([[loss]]))
        return loss


def _for_hebo(parameter: Float | Choice) -> dict[str, Any]:
    if not isinstance(parameter, Choice):
        kinds = ("int", "pow_int") if isinstance(parameter, Int) else ("num", "pow")
        return {"type": kinds[parameter.log], "lb": parameter.low, "ub": parameter.high}
    if parameter.ordered:
        return {"type": "int", "lb": 0, "ub": parameter.size - 1}
    return {"type": "cat", "categories": list(range(parameter.size))}


def _parts(result: Result) -> tuple[list[float], list[float]]:
    return result if isinstance(result, tuple) else ([result], [])


def _suggest(trial: Any, name: str, parameter: Float | Choice) -> float:
    if isinstance(parameter, Int):
        return trial.suggest_int(name, parameter.low, parameter.high, log=parameter.log)
    if isinstance(parameter, Float):
        return trial.suggest_float(name, parameter.low, parameter.high, log=parameter.log)
    if parameter.ordered:  # as an integer, so that Optuna knows the order too
        return trial.suggest_int(name, 0, parameter.size - 1)
    return trial.suggest_categorical(name, range(parameter.size))


def make_runner(method: str, *arguments: Any) -> Runner | OptunaRunner | HeboRunner:
    if method == "HEBO":
        return HeboRunner(method, *arguments)
    return (OptunaRunner if method.endswith("Sampler") else Runner)(method, *arguments)


def run(method: str, problem: tuple[Space, Objective], seed: int, trials: int) -> list[Any]:
    """Each trial's result."""
    runner = make_runner(method, *problem, seed)
    with threadpool_limits(1):
        return [runner.step() for _ in range(trials)]


def cached_runs(
    method: str, make: Callable[[], tuple[Space, Objective]], seeds: int, trials: int, file: Path
) -> list[list[Any]]:
    """Each seed's results. Runs kept in `file` are reused."""
    file.parent.mkdir(parents=True, exist_ok=True)
    runs = json.loads(file.read_text()) if file.exists() else []
    for seed in range(len(runs), seeds):
        runs.append(run(method, make(), seed, trials))
        file.write_text(json.dumps(runs, default=float))
    return runs[:seeds]
