"""LightGBM (Ke et al., 2017)."""

import math
import re
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix, issparse

from fitsmith.data.features import State
from fitsmith.data.privacy import FEWEST_AVERAGED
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
from fitsmith.learners.trees import BY_SET, rounded_down
from fitsmith.runtime import clock
from fitsmith.space import Choice, Float, Int

_FEWEST_COLUMNS_PER_TREE = 4
"""A tree that is denied one of very few columns cannot learn their interactions."""
_LARGEST_LOGIT_STEP = 4
"""Caps a leaf of a rare class, whose tiny curvature would make a Newton step explode."""
_MOST_LEAVES = 511
"""More rows get more leaves up to here, which bounds the time of one round."""


class LightGBM(Booster):
    libraries, copies = ("lightgbm",), 1.5
    can_be_monotone = True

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

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        import lightgbm

        x, x_valid = (csr_matrix(a) if issparse(a) else a for a in (fold.x, fold.x_valid))
        settings = {name: params[name] for name in self.space if name != "features"} | {
            **_objective(fold),
            "num_class": fold.outputs,
            "metric": "none",
            "max_bin": count_bins(len(fold.y), 255),
            "bin_construct_sample_cnt": 20_000,
            "min_data_in_leaf": min(
                params["min_data_in_leaf"], max(FEWEST_AVERAGED, len(fold.y) // 20)
            ),
            "min_data_in_bin": 1,
            "min_data_per_group": 20,
            "max_cat_to_onehot": 8,
            "bagging_freq": 1,
            "feature_pre_filter": False,
            "force_row_wise": True,
            "deterministic": True,
            "num_threads": 1,
            "seed": fold.seed,
            "verbosity": -1,
        }
        # LightGBM refuses to constrain its own quantile objective, which refits each leaf.
        by_gradient = fold.monotone is not None and isinstance(fold.objective, Quantile)
        start = fold.objective.start(fold.y, fold.weight) if by_gradient else 0.0
        if fold.monotone is not None:
            settings["monotone_constraints"] = fold.monotone.tolist()
            settings |= {"objective": "none"} if by_gradient else {}
        if "max_depth" in params:  # as XGBoost grows its trees
            settings |= {name: params[name] for name in ("max_depth", "min_child_weight")}
            settings["feature_fraction_bynode"] = settings.pop("feature_fraction")
        elif fold.x.shape[1] * params["feature_fraction"] < _FEWEST_COLUMNS_PER_TREE:
            settings["feature_fraction_bynode"] = max(settings.pop("feature_fraction"), 0.5)
        native = list(range(fold.n_categories)) if params["features"] == "codes" else []
        data = lightgbm.Dataset(
            x, fold.y, weight=fold.weight, categorical_feature=native, params=settings
        )
        booster = lightgbm.Booster(settings, data)
        raw, scored = np.full((len(fold.y_valid), fold.outputs), start), 0

        def predict(rounds: int) -> np.ndarray:
            nonlocal raw, scored
            built = booster.current_iteration()  # fewer than `rounds` when no split was left
            if built > scored:
                added = booster.predict(x_valid, scored, built - scored, True, num_threads=1)
                raw, scored = raw + np.reshape(added, raw.shape), built
            return activated(raw, fold.output)

        def set_rate(rate: float) -> None:
            booster.reset_parameter({"learning_rate": rate})

        def export(rounds: int | None, first: int = 0) -> State:
            return self.flatten(booster.model_to_string(rounds, first).encode(), fold.outputs)

        trees_after: list[int] = []
        halfway = clock.now() + stopping.seconds_left / 2

        def add_round(_: int) -> None:
            nonlocal halfway
            booster.update(fobj=partial(_derivatives, fold, start) if by_gradient else None)
            trees_after.append(built := booster.current_iteration())
            if (now := clock.now()) > halfway and (sample := built // 8):
                # Large trees take a fifth as long to export as to grow, so that time is kept free.
                export(sample, built - sample)
                stopping.deadline -= (clock.now() - now) / sample * 2 * built
                halfway = math.inf

        boost(params, stopping, add_round, set_rate, predict)
        for checkpoint in stopping.checkpoints:
            checkpoint.state["rounds"] = trees_after[checkpoint.state["rounds"] - 1]
        rounds = stopping.checkpoints[-1].state["rounds"] if stopping.checkpoints else None
        return export(rounds) | {"start": np.full(fold.outputs, start)} | fold.output

    def for_more_rows(self, params: Params, factor: float) -> Params:
        if "max_depth" in params:
            depth = deeper(params["max_depth"], factor, DEEPEST)
            weight = params["min_child_weight"] * factor**0.5
            params = params | {"max_depth": depth, "min_child_weight": weight}
        return params | {
            "num_leaves": min(round(params["num_leaves"] * factor**0.5), _MOST_LEAVES),
            "min_data_in_leaf": round(params["min_data_in_leaf"] * factor**0.5),
        }

    def flatten(self, model: bytes, outputs: int) -> State:
        lines: dict[bytes, list[bytes]] = {}
        for name, values in re.findall(rb"\n([a-z_]+)=(.*)", model):
            lines.setdefault(name, []).append(values)

        def numbers(name: bytes, dtype: type = np.int32) -> np.ndarray:
            return np.array(b" ".join(lines.get(name, [])).split(), dtype=float).astype(dtype)

        leaves = numbers(b"num_leaves")
        splits = leaves - 1
        first_split, first_leaf = np.cumsum(splits) - splits, np.cumsum(leaves) - leaves
        owner = np.repeat(np.arange(len(leaves)), splits)[:, None]
        own = np.column_stack([numbers(b"left_child"), numbers(b"right_child")])
        children = np.where(own >= 0, own + first_split[owner], own - first_leaf[owner])
        threshold, decision = numbers(b"threshold", float), numbers(b"decision_type")
        # From the lowest bit: a categorical split; NaN goes left; the column had NaN (two bits).
        missing_right = np.where(decision >> 2, decision & 2 == 0, threshold < 0)
        set_sizes = np.diff(numbers(b"cat_boundaries"))  # each tree's start again from zero
        trees = {
            "roots": np.where(splits > 0, first_split, ~first_leaf).astype(np.int32),
            "children": children.ravel().astype(np.int32),
            "feature": numbers(b"split_feature"),
            "threshold": rounded_down(threshold),
            "rule": np.where(decision & 1, BY_SET, missing_right).astype(np.int8),
            "values": numbers(b"leaf_value", np.float32)[:, None],
            "set_sizes": set_sizes[set_sizes > 0],
            "bits": numbers(b"cat_threshold", np.uint32),
        }
        return {"trees": trees, "start": np.zeros(outputs)}


def _derivatives(
    fold: Fold, start: float, raw: np.ndarray, _: object
) -> tuple[np.ndarray, np.ndarray]:
    """Of a loss with no curvature of its own. Steps shrink as the residuals do."""
    size = np.average(np.abs(fold.y - start - raw), weights=fold.weight)
    return fold.weight * size * fold.objective.smooth(fold.y, start + raw)[1], fold.weight


def _objective(fold: Fold) -> Params:
    if fold.task.is_classification:
        return {
            "objective": "binary" if fold.task.is_binary else "multiclass",
            "max_delta_step": _LARGEST_LOGIT_STEP,
        }
    match fold.objective:
        case Quantile(0.5):
            return {"objective": "l1"}
        case Quantile(level):
            return {"objective": "quantile", "alpha": level}
        case Tweedie(power) if power >= 2:  # the highest power it has; all of them fit the mean
            return {"objective": "gamma", "max_delta_step": LARGEST_LOG_STEP}
        case Tweedie(power):
            tweedie = {"objective": "tweedie", "tweedie_variance_power": power}
            return tweedie | {"max_delta_step": LARGEST_LOG_STEP}
        case objective if objective == MEAN:
            return {"objective": "l2"}
    raise NotImplementedError(f"lightgbm has no objective for {fold.objective}")
