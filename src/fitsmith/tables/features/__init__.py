"""Typed columns to the matrices that learners take."""

from fitsmith.tables.features.blocks import Matrix, State
from fitsmith.tables.features.recipes import RECIPES, Encoder
from fitsmith.tables.features.target_means import Supervision
from fitsmith.tables.features.training import Features

__all__ = ["RECIPES", "Encoder", "Features", "Matrix", "State", "Supervision"]
