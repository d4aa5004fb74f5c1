"""The pipelines that a score matrix covers: learners with settings and feature recipes."""

from typing import Any

from fitsmith.evaluation.fitting import Candidate
from fitsmith.learners import SEARCHED
from fitsmith.space import Space

_LOG = {"log_target": True}
_RANDOMISED = {"extra_trees": True, "learning_rate": 0.09}
_ARITHMETIC = {"features": "arithmetic", "learning_rate": 0.1}
_NARROW = {"features": "ranks", "width": 64}
_BOLD = {"learning_rate": 0.02, "dropout": 0.0}
_DETAILED = {"features": "ranks", "waves": 8, "detail": 2.0, "batch": 512, "weight_decay": 0.2}
_REGULARISED = {"weight_decay": 1.5, "dropout": 0.15}

# Departures from each learner's defaults, chosen to differ in kind rather than in degree.
_VARIANTS: dict[str, list[dict[str, Any]]] = {
    "lightgbm": [
        {"features": "codes", "num_leaves": 48, "min_data_in_leaf": 3, "feature_fraction": 0.7},
        {"features": "codes", "min_data_in_leaf": 5, "learning_rate": 0.12},
        {"num_leaves": 6, "learning_rate": 0.1, "feature_fraction": 0.3, "min_data_in_leaf": 4},
        {**_RANDOMISED, "num_leaves": 96, "feature_fraction": 0.7, "min_data_in_leaf": 2, **_LOG},
        {**_RANDOMISED, "num_leaves": 10, "feature_fraction": 0.4, "lambda_l2": 5.0},
        {**_RANDOMISED, **_ARITHMETIC, "num_leaves": 8, "feature_fraction": 0.25},
        {**_ARITHMETIC, "feature_fraction": 0.2, "learning_rate": 0.07, **_LOG},
        {**_ARITHMETIC, "num_leaves": 8, "feature_fraction": 0.2},
        {"features": "crosses", "num_leaves": 12, "feature_fraction": 0.35},
    ],
    "symmetric_boosting": [
        {"depth": 4, "learning_rate": 0.12, "rsm": 0.4},
        {**_ARITHMETIC, "rsm": 0.2, **_LOG},
    ],
    "xgboost": [
        {"max_depth": 3, "learning_rate": 0.12, "min_child_weight": 0.2},
        {"max_depth": 2, "learning_rate": 0.15, "colsample_bylevel": 0.2, "subsample": 0.6},
    ],
    "extra_trees": [
        {"features": "arithmetic", "max_features": 0.2, "min_samples_leaf": 2},
        {"features": "ranked_means", "max_features": 0.4},
    ],
    "linear": [{"features": "sparse"}, {"features": "sparse_steps", **_LOG}],
    "kernel": [
        {"shape": "matern", "bandwidth": 3.0},
        {"shape": "gauss", "rounds": 1, "bandwidth": 1.2, "stretch": 0.25},
        {"shape": "matern", "rounds": 2, "rotate": True, "stretch": 0.3, **_LOG},
        {"features": "ranks", "rounds": 4, "stretch": 0.45, "bandwidth": 4.0},
    ],
    "neural_net": [
        {**_NARROW, **_LOG},
        {**_NARROW, "waves": 8, "learning_rate": 0.02, **_LOG},
        {**_NARROW, "width": 32, "waves": 8, "epochs": 15, "dropout": 0.1, **_LOG},
        {**_NARROW, "layers": 2, "epochs": 10, "weight_decay": 2.0},
        {**_NARROW, **_REGULARISED, "layers": 2, "epochs": 30, "waves": 8, "frequency": 3.0},
        {**_REGULARISED, "width": 64, "waves": 0, "epochs": 20, "weight_decay": 1.0},
        {**_BOLD, **_DETAILED, "epochs": 50, **_LOG},
        {**_BOLD, "width": 64, "layers": 4, "epochs": 60, **_LOG},
        {**_BOLD, "width": 64, "waves": 8, "epochs": 12, "learning_rate": 0.025}
        | {"weight_decay": 0.3},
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
