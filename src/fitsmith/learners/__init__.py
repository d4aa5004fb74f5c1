"""One file per model family: its space, a fit under a deadline, and a predictor from plain data."""

from fitsmith.learners.base import Fold, Learner, Params, Predictor
from fitsmith.learners.catboost import CatBoost
from fitsmith.learners.constant import Constant
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.forest import Forest
from fitsmith.learners.kernel import KernelRidge
from fitsmith.learners.lightgbm import LightGBM
from fitsmith.learners.linear import Linear
from fitsmith.learners.neighbours import Neighbours
from fitsmith.learners.neural_net import NeuralNet
from fitsmith.learners.scikit import ScikitEstimator
from fitsmith.learners.symmetric_boosting import SymmetricBoosting
from fitsmith.learners.xgboost import XGBoost

__all__ = [
    "DEFAULT_LEARNERS",
    "LEARNERS",
    "SEARCHED",
    "EarlyStopping",
    "Fold",
    "Learner",
    "Params",
    "Predictor",
    "import_libraries",
]

SEARCHED: dict[str, Learner] = {
    "lightgbm": LightGBM(),
    "symmetric_boosting": SymmetricBoosting(),
    "catboost": CatBoost(),
    "xgboost": XGBoost(),
    "random_forest": Forest(extra=False),
    "extra_trees": Forest(extra=True),
    "linear": Linear(),
    "kernel": KernelRidge(),
    "neighbours": Neighbours(),
    "neural_net": NeuralNet(),
}
DEFAULT_LEARNERS = [
    name for name, learner in SEARCHED.items() if not (learner.optional_extra or learner.holds_rows)
]
"""The same whichever extras are installed, so that one seed gives one model."""
LEARNERS: dict[str, Learner] = {**SEARCHED, "constant": Constant(), "scikit": ScikitEstimator()}


def import_libraries(names: list[str] = DEFAULT_LEARNERS) -> None:
    for name in names:
        LEARNERS[name].import_libraries()
