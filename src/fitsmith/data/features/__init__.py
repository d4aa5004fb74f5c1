"""Typed columns to the matrices that learners take."""

from fitsmith.data.features.blocks import Matrix, State
from fitsmith.data.features.recipes import RECIPES, TERM_RECIPES, Encoder
from fitsmith.data.features.target_means import Supervision
from fitsmith.data.features.training import Features

__all__ = ["RECIPES", "TERM_RECIPES", "Encoder", "Features", "Matrix", "State", "Supervision"]
