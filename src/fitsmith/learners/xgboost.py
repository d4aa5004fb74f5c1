"""XGBoost (Chen and Guestrin, 2016)."""

import numpy as np
import xgboost

from fitsmith.learners.base import Fold, Params, Predictor, Watch, activate
from fitsmith.learners.boosting import TREE_RECIPES, Booster, boost
from fitsmith.space import Choice, Float, Int
from fitsmith.tables.features import State


class XGBoost(Booster):
    def __init__(self) -> None:
        self.space = {
            "features": Choice(TREE_RECIPES, default="means"),
            "learning_rate": Float(0.02, 0.2, log=True, default=0.08),
            "max_depth": Int(2, 10, default=6),
            "min_child_weight": Float(0.05, 20.0, log=True, default=1.0),
            "subsample": Float(0.5, 1.0, default=0.8),
            "colsample_bylevel": Float(0.15, 1.0, default=0.4),
            "reg_lambda": Float(0.1, 30.0, log=True, default=1.0),
        }

    def fit(self, fold: Fold, params: Params, watch: Watch) -> State:
        bins = int(np.clip(len(fold.y) // 16, 40, 256))
        settings = {name: params[name] for name in self.space if name != "features"} | {
            **_objective(fold),
            "max_bin": bins,
            "nthread": 1,
            "seed": fold.seed,
            "verbosity": 0,
        }
        # Weighted quantile sketches are slow, and bins need no weights.
        train = xgboost.QuantileDMatrix(fold.x, fold.y, max_bin=bins, nthread=1)
        train.set_weight(fold.weight)
        valid = xgboost.DMatrix(fold.x_valid, nthread=1)
        booster = xgboost.Booster(settings, [train, valid])
        boost(
            params,
            watch,
            add_round=lambda done: booster.update(train, done),
            set_rate=lambda rate: booster.set_param({"learning_rate": rate}),
            predict=lambda _: activate(booster.predict(valid, output_margin=True), fold.n_classes),
        )
        return {"model": bytes(booster.save_raw("ubj")), "n_classes": fold.n_classes}

    def load(self, state: State) -> Predictor:
        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(state["model"]))

        def predict(x: np.ndarray) -> np.ndarray:
            raw = booster.inplace_predict(
                x,
                iteration_range=(0, state["rounds"]),
                predict_type="margin",
                validate_features=False,
            )
            return activate(raw.astype(float), state["n_classes"])

        return predict


def _objective(fold: Fold) -> Params:
    if fold.n_classes > 2:
        return {"objective": "multi:softprob", "num_class": fold.n_classes}
    if fold.n_classes:
        return {"objective": "binary:logistic"}
    return {"objective": "reg:absoluteerror" if fold.median else "reg:squarederror"}
