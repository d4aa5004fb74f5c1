"""Optimisers by name."""

import inspect
from importlib import import_module
from typing import Any

from fitsmith.optimizers.base import Optimizer
from fitsmith.space import SpaceSpec

# Modules load on first use, so that nobody pays for another optimiser's libraries.
OPTIMIZERS = {
    "auto": "random.RandomSearch",
    "random": "random.RandomSearch",
    "sobol": "random.SobolSearch",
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
