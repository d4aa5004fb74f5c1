"""One file for each search algorithm, all behind `Optimizer`'s ask and tell."""

from fitsmith.optimizers.base import Optimizer
from fitsmith.optimizers.registry import OPTIMIZERS, make_optimizer

__all__ = ["OPTIMIZERS", "Optimizer", "make_optimizer"]
