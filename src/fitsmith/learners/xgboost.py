"""XGBoost (Chen and Guestrin, 2016)."""

import json
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.learners.base import Fold, Params, activated
from fitsmith.learners.boosting import (
    DEEPEST,
    LARGEST_LOG_STEP,
    TREE_RECIPES,
    Booster,
    boost,
    count_bins,
    deeper,
)
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.objectives import MEAN, Quantile, Tweedie
from fitsmith.learners.trees import first_trees, renumbered, rounded_down, tree_sums
from fitsmith.learners.ubjson import read_ubjson
from fitsmith.space import Choice, Float, Int

_HEAVIEST_ROW = 10
"""In mean weights. Leaves that had to outweigh a heavier row would be too large."""
_SMALL_LEAVES = "leaves of xgboost that may hold one row's target (lightgbm makes none)"


class XGBoost(Booster):
    libraries, optional_extra, copies = ("xgboost",), "xgboost", 1.8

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

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        self.import_libraries()
        import xgboost

        bins = count_bins(len(fold.y), 256)
        settings = {name: params[name] for name in self.space if name != "features"} | {
            **_objective(fold),
            "max_bin": bins,
            "nthread": 1,
            "seed": fold.seed,
            "verbosity": 0,
        }
        heaviest = _most_curvature(fold)
        if is_private := heaviest <= _HEAVIEST_ROW * fold.weight.mean():
            # It has no least count of rows in a leaf, only a least sum of their curvatures.
            settings["min_child_weight"] = max(params["min_child_weight"], 1.01 * heaviest)
        # Weighted quantile sketches are slow, and bins need no weights.
        train = xgboost.QuantileDMatrix(fold.x, fold.y, max_bin=bins, nthread=1)
        train.set_weight(fold.weight)
        cuts = _Cuts(fold.x, *train.get_quantile_cut())
        valid = xgboost.DMatrix(cuts.as_xgboost_needs(fold.x_valid), fold.y_valid, nthread=1)
        booster = xgboost.Booster(settings, [train, valid][: 1 + bool(len(fold.y_valid))])
        boost(
            params,
            stopping,
            add_round=lambda done: booster.update(train, done),
            set_rate=lambda rate: booster.set_param({"learning_rate": rate}),
            predict=lambda _: activated(
                booster.predict(valid, output_margin=True, strict_shape=True), fold.output
            ),
        )
        flat = _flattened(booster, fold.outputs)
        cuts.move_thresholds(flat["trees"])
        return flat | fold.output | ({} if is_private else {"disclosures": [_SMALL_LEAVES]})

    def stand_in(self, params: Params) -> tuple[str, Params]:
        own = self.defaults() | params
        same = ("features", "learning_rate", "max_depth", "min_child_weight", "log_target")
        return "lightgbm", {name: own[name] for name in same if name in own} | {
            "num_leaves": min(2 ** own["max_depth"], 128),
            "min_data_in_leaf": 2,
            "feature_fraction": own["colsample_bylevel"],
            "bagging_fraction": own["subsample"],
            "lambda_l2": own["reg_lambda"],
        }

    def for_more_rows(self, params: Params, factor: float) -> Params:
        return params | {
            "max_depth": deeper(params["max_depth"], factor, DEEPEST),
            "min_child_weight": params["min_child_weight"] * factor**0.5,
        }

    def flatten(self, model: bytes, outputs: int) -> State:
        """`trees` and `start`, from what older model files hold. It needs no library."""
        stored = read_ubjson(model)["learner"]
        start = np.array(json.loads(stored["learner_model_param"]["base_score"]), float)
        if stored["objective"]["name"] == "binary:logistic":
            start = np.log(start / (1 - start))
        return {"trees": _trees(stored), "start": np.zeros(outputs) + start}


class _Cuts:
    """XGBoost splits at training values, whose last bits another processor may round down.

    So each threshold moves halfway to the training value below it, in validation too.
    """

    def __init__(self, x: np.ndarray, starts: np.ndarray, values: np.ndarray) -> None:
        self._cuts = np.split(values, starts[1:-1].astype(int))
        self._midpoints = []
        for column, cuts in zip(x.T, self._cuts, strict=True):
            known = np.sort(column)
            places = known.searchsorted(cuts)
            below = np.where(places > 0, known[places - 1], np.nextafter(cuts, -np.inf))
            self._midpoints.append(rounded_down((below.astype(float) + cuts) / 2))

    def as_xgboost_needs(self, x: np.ndarray) -> np.ndarray:
        """Values above a midpoint are raised to its cut, so that both ways of splitting agree."""
        raised = x.copy()
        for column, cuts, midpoints in zip(raised.T, self._cuts, self._midpoints, strict=True):
            passed = np.append(np.float32(-np.inf), cuts)[midpoints.searchsorted(column)]
            np.maximum(column, passed, out=column)
        return raised

    def move_thresholds(self, trees: State) -> None:
        for column in np.unique(trees["feature"]):
            own, midpoints = trees["feature"] == column, self._midpoints[column]
            places = self._cuts[column].searchsorted(trees["threshold"][own], "right")
            trees["threshold"][own] = midpoints[places.clip(max=len(midpoints) - 1)]


def _trees(stored: dict[str, Any]) -> State:
    model = stored["gradient_booster"]["model"]

    def by_tree(name: str) -> list[list[Any]]:
        return [tree[name] for tree in model["trees"]]

    lefts = by_tree("left_children")
    sizes = np.array(list(map(len, lefts)))
    own = np.column_stack([np.concatenate(lefts), np.concatenate(by_tree("right_children"))])
    inner, firsts = own[:, 0] >= 0, np.cumsum(sizes) - sizes
    number = renumbered(inner)
    conditions = np.concatenate(by_tree("split_conditions"), dtype=np.float32)
    return {
        "roots": number[firsts],
        "children": number[(own + np.repeat(firsts, sizes)[:, None])[inner]].ravel(),
        "feature": np.concatenate(by_tree("split_indices"), dtype=np.int32)[inner],
        "threshold": np.nextafter(conditions[inner], -np.inf),  # it goes right when equal too
        "rule": (np.concatenate(by_tree("default_left"))[inner] == 0).astype(np.int8),
        "values": conditions[~inner, None],
        "set_sizes": np.zeros(0, np.int32),
        "bits": np.zeros(0, np.uint32),
    }


def _flattened(booster: Any, outputs: int) -> State:
    trees = _trees(json.loads(booster.save_raw("json"))["learner"])
    # The intercept's form differs by release and objective, so it is measured.
    row = np.zeros((1, booster.num_features()), np.float32)
    after_one = booster.inplace_predict(row, iteration_range=(0, 1), predict_type="margin")
    start = after_one.ravel() - tree_sums([first_trees(trees, outputs)], outputs)(row).ravel()
    return {"trees": trees, "start": start}


def _most_curvature(fold: Fold) -> float:
    """That one row can have. Under a log link it has no bound."""
    if fold.task.is_classification:
        return float(fold.weight.max()) * (0.5 if fold.task.is_multiclass else 0.25)
    return np.inf if fold.objective.log_link else float(fold.weight.max())


def _objective(fold: Fold) -> Params:
    if fold.task.is_multiclass:
        return {"objective": "multi:softprob", "num_class": fold.task.n_classes}
    if fold.task.is_classification:
        return {"objective": "binary:logistic"}
    match fold.objective:
        case Quantile(level):
            return {"objective": "reg:quantileerror", "quantile_alpha": level}
        case Tweedie(power) if power >= 2:  # the highest power it has; all of them fit the mean
            return {"objective": "reg:gamma", "max_delta_step": LARGEST_LOG_STEP}
        case Tweedie(power):
            tweedie = {"objective": "reg:tweedie", "tweedie_variance_power": power}
            return tweedie | {"max_delta_step": LARGEST_LOG_STEP}
        case objective if objective == MEAN:
            return {"objective": "reg:squarederror"}
    raise NotImplementedError(f"xgboost has no objective for {fold.objective}")
