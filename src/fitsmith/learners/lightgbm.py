"""LightGBM (Ke et al., 2017)."""

import lightgbm
import numpy as np

from fitsmith.learners.base import Fold, Params, Predictor, Watch, activate
from fitsmith.learners.boosting import TREE_RECIPES, Booster, boost
from fitsmith.space import Choice, Float, Int
from fitsmith.tables.features import State


class LightGBM(Booster):
    def __init__(self) -> None:
        self.space = {
            "features": Choice(TREE_RECIPES, default="means"),
            "learning_rate": Float(0.02, 0.15, log=True, default=0.06),
            "num_leaves": Int(3, 128, log=True, default=24),
            "min_data_in_leaf": Int(2, 64, log=True, default=10),
            "feature_fraction": Float(0.15, 1.0, default=0.5),
            "bagging_fraction": Float(0.5, 1.0, default=0.85),
            "lambda_l2": Float(0.01, 30.0, log=True, default=1.0),
            "extra_trees": Choice([False, True], default=False),
        }

    def fit(self, fold: Fold, params: Params, watch: Watch) -> State:
        settings = {name: params[name] for name in self.space if name != "features"} | {
            "objective": _objective(fold),
            "num_class": fold.outputs,
            "metric": "none",
            "max_bin": int(np.clip(len(fold.y) // 16, 40, 255)),
            "bin_construct_sample_cnt": 20_000,
            "min_data_in_leaf": min(params["min_data_in_leaf"], max(1, len(fold.y) // 20)),
            "min_data_in_bin": 1,
            "min_data_per_group": 20,
            "max_cat_to_onehot": 8,
            "max_delta_step": 4.0 if fold.n_classes else 0.0,
            "bagging_freq": 1,
            "feature_pre_filter": False,
            "force_row_wise": True,
            "deterministic": True,
            "num_threads": 1,
            "seed": fold.seed,
            "verbosity": -1,
        }
        if fold.x.shape[1] * params["feature_fraction"] < 4:
            # A tree that is denied one of very few columns cannot learn their interactions.
            settings["feature_fraction_bynode"] = max(settings.pop("feature_fraction"), 0.5)
        native = list(range(fold.n_categories)) if params["features"] == "codes" else []
        data = lightgbm.Dataset(
            fold.x, fold.y, weight=fold.weight, categorical_feature=native, params=settings
        )
        booster = lightgbm.Booster(settings, data)
        raw, scored = np.zeros((len(fold.x_valid), fold.outputs)), 0

        def predict(rounds: int) -> np.ndarray:
            nonlocal raw, scored
            built = booster.current_iteration()  # fewer than `rounds` when no split was left
            if built > scored:
                added = booster.predict(fold.x_valid, scored, built - scored, True, num_threads=1)
                raw, scored = raw + np.reshape(added, raw.shape), built
            return activate(raw, fold.n_classes)

        def set_rate(rate: float) -> None:
            booster.reset_parameter({"learning_rate": rate})

        trees_after: list[int] = []

        def add_round(_: int) -> None:
            booster.update()
            trees_after.append(booster.current_iteration())

        boost(params, watch, add_round, set_rate, predict)
        for stage in watch.stages:
            stage.state["rounds"] = trees_after[stage.state["rounds"] - 1]
        model = booster.model_to_string(watch.stages[-1].state["rounds"] if watch.stages else None)
        return {"model": model.encode(), "n_classes": fold.n_classes}

    def load(self, state: State) -> Predictor:
        booster = lightgbm.Booster(model_str=state["model"].decode())

        def predict(x: np.ndarray) -> np.ndarray:
            raw = booster.predict(x, 0, state["rounds"], raw_score=True, num_threads=1)
            return activate(np.asarray(raw), state["n_classes"])

        return predict


def _objective(fold: Fold) -> str:
    if fold.n_classes:
        return "binary" if fold.n_classes == 2 else "multiclass"
    return "l1" if fold.median else "l2"
