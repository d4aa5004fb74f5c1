"""Typed columns to the matrices that learners take."""

from fitsmith.tables.features.blocks import Matrix, State
from fitsmith.tables.features.encoder import RECIPES, Features, Supervision

__all__ = ["RECIPES", "Features", "Matrix", "State", "Supervision"]
