"""Optimisers by name."""

import inspect
from importlib import import_module
from typing import Any

from fitsmith.optimizers.base import Optimizer
from fitsmith.space import SpaceSpec

# Modules load on first use, so that nobody pays for another optimiser's libraries.
OPTIMIZERS = {
    "auto": "auto.Auto",
    "random": "base.Optimizer",
    "sobol": "sobol.SobolSearch",
    "grid": "grid.GridSearch",
    "tpe": "tpe.TPE",
    "etpe": "etpe.EmbeddingTPE",
    "gp": "gp.GPSearch",
    "forest": "trees.ForestSearch",
    "gbrt": "trees.BoostedSearch",
    "anneal": "anneal.SimulatedAnnealing",
    "genetic": "genetic.GeneticAlgorithm",
    "tabu": "tabu.TabuSearch",
    "evolutionary_programming": "evolutionary_programming.EvolutionaryProgramming",
    "cmaes": "cmaes.CMAES",
    "ant_colony": "ant_colony.AntColony",
}


def make_optimizer(
    name: str, space: SpaceSpec, seed: int | None = None, noisy: bool = False, **options: Any
) -> Optimizer:
    """The optimiser called `name`; `options` are its own settings."""
    if not isinstance(name, str) or name not in OPTIMIZERS:
        raise ValueError(f"optimizer must be one of {', '.join(OPTIMIZERS)}, got {name!r}")
    module, class_name = OPTIMIZERS[name].split(".")
    kind = getattr(import_module(f"fitsmith.optimizers.{module}"), class_name)
    parameters = inspect.signature(kind).parameters.values()
    allowed = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    if unknown := [option for option in options if option not in allowed]:
        raise ValueError(f"The optimiser {name!r} takes the options {allowed}, got {unknown}")
    return kind(space, seed, noisy, **options)
