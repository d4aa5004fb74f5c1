"""The pipelines that a score matrix covers: learners with settings and feature recipes."""

from typing import Any

from fitsmith.evaluation.fitting import Candidate
from fitsmith.learners import SEARCHED
from fitsmith.space import Space

_LOG = {"log_target": True}
_RANDOMISED = {"extra_trees": True, "learning_rate": 0.09}

# Departures from each learner's defaults, chosen to differ in kind rather than in degree.
_VARIANTS: dict[str, list[dict[str, Any]]] = {
    "lightgbm": [
        {"features": "codes", "num_leaves": 48, "min_data_in_leaf": 3, "feature_fraction": 0.7},
        {"num_leaves": 6, "learning_rate": 0.1, "feature_fraction": 0.3, "min_data_in_leaf": 4},
        {"features": "codes", "num_leaves": 12, "feature_fraction": 0.25, "lambda_l2": 5.0, **_LOG},
        {**_RANDOMISED, "feature_fraction": 0.8, "min_data_in_leaf": 3, "lambda_l2": 0.3},
        {**_RANDOMISED, "num_leaves": 96, "feature_fraction": 0.7, "min_data_in_leaf": 2, **_LOG},
        {**_RANDOMISED, "num_leaves": 10, "feature_fraction": 0.4, "lambda_l2": 5.0},
        {**_RANDOMISED, "features": "arithmetic", "feature_fraction": 0.3, "min_data_in_leaf": 4},
        {**_RANDOMISED, "features": "crosses", "num_leaves": 12, "feature_fraction": 0.5},
        {"features": "arithmetic", "feature_fraction": 0.2, "learning_rate": 0.07, **_LOG},
        {"features": "arithmetic", "num_leaves": 8, "feature_fraction": 0.2, "learning_rate": 0.1},
        {"features": "crosses", "num_leaves": 12, "feature_fraction": 0.35},
        {**_RANDOMISED, "features": "codes", "num_leaves": 32, "min_data_in_leaf": 5},
    ],
    "symmetric_boosting": [
        {"depth": 4, "learning_rate": 0.12, "rsm": 0.4},
        {"depth": 8, "learning_rate": 0.1, "rsm": 0.4, "l2_leaf_reg": 1.0, **_LOG},
        {"features": "arithmetic", "rsm": 0.2, "learning_rate": 0.1, **_LOG},
        {"features": "crosses", "depth": 5, "rsm": 0.3, "learning_rate": 0.1},
        {"learning_rate": 0.16, "rsm": 0.3, "random_strength": 0.5},
    ],
    "xgboost": [
        {"max_depth": 3, "learning_rate": 0.12, "min_child_weight": 0.2},
        {"max_depth": 9, "min_child_weight": 0.3, "colsample_bylevel": 0.3, "subsample": 0.7},
        {"features": "arithmetic", "max_depth": 5, "colsample_bylevel": 0.15, **_LOG},
        {"features": "crosses", "max_depth": 4, "colsample_bylevel": 0.25, "learning_rate": 0.1},
        {"max_depth": 2, "learning_rate": 0.15, "colsample_bylevel": 0.2, "subsample": 0.6},
        {"max_depth": 7, "colsample_bylevel": 0.15, "learning_rate": 0.06, "min_child_weight": 0.1},
    ],
    "random_forest": [{"max_features": 0.15, "min_samples_leaf": 1}],
    "extra_trees": [
        {"features": "arithmetic", "max_features": 0.2, "min_samples_leaf": 2},
        {"max_features": 0.3, "min_samples_leaf": 6},
        {"features": "ranked_means", "max_features": 0.4},
        {"features": "ranked_means", "max_features": 0.8, "min_samples_leaf": 3},
    ],
    "linear": [{"features": "sparse"}, {"features": "sparse_steps", **_LOG}],
    "kernel": [
        {"shape": "matern", "bandwidth": 3.0},
        {"shape": "matern", "features": "ranks", "rounds": 3, "stretch": 0.33, **_LOG},
        {"shape": "gauss", "rounds": 1, "bandwidth": 1.2, "stretch": 0.25},
        {"shape": "matern", "rounds": 2, "rotate": True, "stretch": 0.3, **_LOG},
        {"features": "ranks", "rounds": 4, "stretch": 0.45, "bandwidth": 4.0},
        {"rounds": 3, "bandwidth": 0.6, "stretch": 0.35},
        {
            "shape": "gauss",
            "features": "ranks",
            "rounds": 2,
            "bandwidth": 2.0,
            "stretch": 0.25,
            **_LOG,
        },
    ],
    "neighbours": [],
    "neural_net": [
        {"waves": 0, "muon": True, "epochs": 25, "weight_decay": 0.7},
        {"features": "ranks", "muon": True, "epochs": 25, "dropout": 0.1, **_LOG},
        {"features": "ranks", "waves": 8, "frequency": 5.0, "layers": 2, "epochs": 60},
        {"width": 64, "layers": 2, "epochs": 20, "weight_decay": 3.0, "dropout": 0.15},
        {"width": 64, "epochs": 120, "dropout": 0.0, "weight_decay": 0.5, **_LOG},
        {
            "features": "ranks",
            "muon": True,
            "width": 64,
            "epochs": 30,
            "waves": 8,
            "frequency": 4.0,
        },
        {
            "muon": True,
            "width": 64,
            "layers": 4,
            "epochs": 50,
            "dropout": 0.0,
            "frequency": 1.0,
            **_LOG,
        },
        {"features": "ranks", "waves": 0, "layers": 2, "epochs": 30, "weight_decay": 2.0, **_LOG},
    ],
}


def standard_pipelines(extra: int = 0) -> list[Candidate]:
    """List each built-in learner with its defaults, and with some varied settings.

    Parameters
    ----------
    extra : int, default=0
        How many seeded random draws from the learners' spaces to add.

    Returns
    -------
    list of Candidate
        The pipelines.
    """
    pipelines = [
        Candidate(learner, params)
        for learner in SEARCHED
        for params in [{}, *_VARIANTS.get(learner, [])]
    ]
    drawn = ["lightgbm", "kernel", "neural_net", "lightgbm", "catboost", "kernel", "xgboost"]
    for seed in range(extra):
        learner = drawn[seed % len(drawn)]
        (params,) = Space(SEARCHED[learner].space).sample(1, seed)
        rounded = {k: float(f"{v:.2g}") if isinstance(v, float) else v for k, v in params.items()}
        pipelines.append(Candidate(learner, rounded | (_LOG if seed % 2 else {})))
    plain = [pipeline.without_extras() for pipeline in pipelines]
    return [pipeline for place, pipeline in enumerate(plain) if pipeline not in plain[:place]]
