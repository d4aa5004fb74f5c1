"""The scikit-learn steps that evolution chooses among, each with its space and its cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from fitsmith.data.privacy import COMMON_ROWS, FEWEST_AVERAGED
from fitsmith.learners.objectives import MEAN, Objective, Quantile, Tweedie
from fitsmith.pipelines.expressions import Call, Function, call
from fitsmith.pipelines.facts import Facts
from fitsmith.space import Choice, Float, Int
from fitsmith.space.parameters import Parameter

Estimate = Callable[[float, float, dict[str, Any]], float]
"""Of the rows, the columns and the values."""
_NODES_IN_A_TREE = 5000
"""Leaves grow in size to keep a tree near this, which bounds a forest's memory."""
_FEWEST_TO_CALIBRATE = 8
"""Rows of the rarest class, so that each inner fold of a calibration has some."""
_MOST_KERNEL_ROWS = 10_000
"""A kernel matrix grows with the square of the rows."""
_ROWS_FOR_A_QUANTILE = 20
"""With a quantile for every few rows, the quantiles would be the column itself."""
KEEP_ROWS = ("svm", "neighbours", "kernel_ridge")
"""Fitted, these are little but training rows, so they are tried only if the user names them."""


@dataclass(frozen=True)
class Operator:
    name: str
    seconds: Estimate
    """Roughly, on one core. A search corrects it by what it measures."""
    parameters: dict[str, Parameter] = field(default_factory=dict)
    fixed: dict[str, Any] = field(default_factory=dict)
    arguments: tuple[Any, ...] = ()
    width: Estimate = lambda n, d, v: d
    nodes: Estimate = lambda n, d, v: 0
    """In all its trees."""
    effort: str | None = None
    """The parameter that the cost is in proportion to."""
    scales_target: bool = False
    needs_calibration: bool = False

    def call(self, values: dict[str, Any]) -> Call:
        given = {key: value for key, value in values.items() if value is not None}
        return call(self.name, *self.arguments, **given, **self.fixed)


def _log(low: float, high: float, default: float) -> Float:
    return Float(low, high, log=True, default=min(max(default, low), high))


def _count(low: int, high: int, default: float) -> Int:
    low = max(1, min(low, high))
    return Int(low, max(low, high), log=True, default=max(min(round(default), high), low))


def _gamma(facts: Facts) -> Float:
    return _log(0.01 / facts.width, 200 / facts.width, 0.7 / facts.width)


def transformers(facts: Facts) -> dict[str, Operator]:
    seeded, width = {"random_state": facts.seed}, facts.width
    test = Function("f_classif" if facts.task.is_classification else "f_regression")
    forest = call(
        f"ExtraTrees{facts.task.estimator_suffix}",
        n_estimators=30,
        max_features=0.3,
        min_samples_leaf=3,
        **seeded,
    )
    return {
        "standard_scaler": Operator("StandardScaler", lambda n, d, v: 1e-8 * n * d),
        "min_max_scaler": Operator("MinMaxScaler", lambda n, d, v: 1e-8 * n * d),
        "robust_scaler": Operator("RobustScaler", lambda n, d, v: d * (1e-4 + 5e-8 * n)),
        "power": Operator("PowerTransformer", lambda n, d, v: d * (4e-3 + 1e-6 * n)),
        "quantiles": Operator(
            "QuantileTransformer",
            lambda n, d, v: d * (5e-4 + 3e-7 * n),
            {"output_distribution": Choice(["normal", "uniform"])},
            {"n_quantiles": max(3, min(200, facts.fold_rows // _ROWS_FOR_A_QUANTILE)), **seeded},
        ),
        "pca": Operator(
            "PCA",
            lambda n, d, v: 1e-3 + 1e-9 * n * d * min(n, d),
            {"n_components": Float(0.5, 0.99, default=0.95), "whiten": Choice([False, True])},
            width=lambda n, d, v: max(1, min(n, d) * v["n_components"] ** 4),
        ),
        "polynomial": Operator(
            "PolynomialFeatures",
            lambda n, d, v: 5e-9 * n * d * d,
            {"interaction_only": Choice([False, True])},
            {"include_bias": False},
            width=lambda n, d, v: d * (d + 3) / 2,
        ),
        "splines": Operator(
            "SplineTransformer",
            lambda n, d, v: d * (2e-4 + 3e-7 * n),
            {"n_knots": _count(3, 12, 5), "degree": Int(1, 3, default=2)},
            width=lambda n, d, v: d * (v["n_knots"] + v["degree"] - 1),
        ),
        "kernel_features": Operator(
            "RBFSampler",  # random Fourier features (Rahimi and Recht, 2007), which keep no row
            lambda n, d, v: v["n_components"] * (3e-8 * d + 1e-10 * n * (200 + d)),
            {"gamma": _gamma(facts), "n_components": _count(100, 4000, 1200)},
            seeded,
            width=lambda n, d, v: v["n_components"],
        ),
        "select_by_test": Operator(
            "SelectKBest",
            lambda n, d, v: 1e-3 + 1e-8 * n * d,
            {"k": _count(1, width, min(width / 2, 4 * math.sqrt(width)))},
            arguments=(test,),
            width=lambda n, d, v: min(d, v["k"]),
        ),
        "select_by_trees": Operator(
            "SelectFromModel",
            lambda n, d, v: 0.03 + 1e-6 * n * d,
            {"threshold": Choice(["median", "mean", "0.3*mean"])},
            arguments=(forest,),
            width=lambda n, d, v: max(1, d / 2),
        ),
    }


def models(facts: Facts) -> dict[str, Operator]:
    found = _tree_models(facts) | _smooth_models(facts)
    if facts.weighted:  # these take no weights
        found.pop("neighbours")
        found.pop("discriminant", None)
    if facts.task.is_classification and facts.rarest_class < _FEWEST_TO_CALIBRATE:
        found = {name: each for name, each in found.items() if not each.needs_calibration}
    if facts.rows > _MOST_KERNEL_ROWS:
        found.pop("kernel_ridge", None)
    return {name: _with_training(operator, facts) for name, operator in found.items()}


def aimed(model: Call, objective: Objective, rows: int) -> Call | None:
    """The regressor with this objective in place of squared error, if it can have it."""
    options: dict[str, Any]
    match model.name, objective:
        case "HistGradientBoostingRegressor" | "GradientBoostingRegressor", Quantile(0.5):
            options = {"loss": "absolute_error"}
        case "HistGradientBoostingRegressor", Quantile(level):
            options = {"loss": "quantile", "quantile": level}
        case "GradientBoostingRegressor", Quantile(level):
            options = {"loss": "quantile", "alpha": level}
        case "HistGradientBoostingRegressor", Tweedie(power):
            options = {"loss": "poisson" if power < 2 else "gamma"}
        case "Ridge", Tweedie(power):
            alpha = float(f"{model.options['alpha'] / rows:.2g}")  # its loss is a mean, not a sum
            return call("TweedieRegressor", power=power, link="log", alpha=alpha, max_iter=300)
        case _:
            return None
    if isinstance(objective, Quantile):  # which in a tiny leaf would point to one row's target
        options["min_samples_leaf"] = max(model.options["min_samples_leaf"], COMMON_ROWS)
    return call(model.name, **model.options | options)


def _with_training(operator: Operator, facts: Facts) -> Operator:
    """With a choice among those ways of training that make a difference to this model."""
    plain, ways = operator.call({name: p.default for name, p in operator.parameters.items()}), {}
    for way in reversed(facts.training):
        objective = way.objective if aimed(plain, way.objective, facts.rows) else MEAN
        ways[objective, way.scale] = way
    names = [way.name for way in facts.training if way in ways.values()]
    if len(names) < 2:
        return operator
    return replace(operator, parameters=operator.parameters | {"training": Choice(names)})


def _balance(facts: Facts) -> dict[str, Parameter]:
    return {"class_weight": Choice(["balanced", None])} if facts.balances_classes else {}


def _tree_models(facts: Facts) -> dict[str, Operator]:
    suffix, k, seeded = (
        facts.task.estimator_suffix,
        facts.task.n_outputs,
        {"random_state": facts.seed},
    )
    fewest = FEWEST_AVERAGED  # a leaf of one row would store its target
    # Fully grown forests of many rows take gigabytes.
    least = math.ceil(facts.rows * max(1, facts.task.n_classes / 10) / _NODES_IN_A_TREE)
    share = max(0.35, 1 / math.sqrt(facts.width)) if facts.width < 50 else 2.5 / facts.width**0.5
    impure = 0.6 if facts.task.is_classification else 1  # a pure node is not split

    def forest(name: str, seconds: float, leaf: int, columns: float) -> Operator:
        return Operator(
            name + suffix,
            lambda n, d, v: (
                v["n_estimators"]
                * (8e-4 + seconds * n * math.log2(n + 1) * (1 + d * v["max_features"]))
            ),
            {
                "n_estimators": _count(30, 500, 150),
                "max_features": _log(min(0.05, share / 2), 1, columns),
                "min_samples_leaf": _count(max(least, fewest), 30 * least, leaf),
                **_balance(facts),
            },
            seeded,
            nodes=lambda n, d, v: v["n_estimators"] * impure * n / v["min_samples_leaf"],
            effort="n_estimators",
        )

    def boosting_seconds(n: float, d: float, v: dict[str, Any]) -> float:
        leaves = min(v["max_leaf_nodes"], 1 + n / v["min_samples_leaf"] / 1.5)
        each = 3e-4 + leaves * (4e-5 + 1e-6 * d) + n * (2e-8 + 6e-10 * d * math.log2(2 * leaves))
        return v["max_iter"] * k * each + d * (3e-4 + 1e-7 * n)

    return {
        "tree": Operator(
            f"DecisionTree{suffix}",
            lambda n, d, v: 1e-3 + 8e-8 * n * d * v["max_depth"],
            {
                "max_depth": _count(1, 16, 4),
                "min_samples_leaf": _count(fewest, 200, facts.rows**0.4),
            }
            | _balance(facts),
            seeded,
        ),
        "random_forest": forest("RandomForest", 1e-8, 3, share),
        "extra_trees": forest(
            "ExtraTrees", 4e-9, 1, (1.5 if facts.task.is_classification else 2) * share
        ),
        "boosting": Operator(
            f"HistGradientBoosting{suffix}",
            boosting_seconds,
            {
                "max_iter": _count(10, 2000, 100),
                "learning_rate": _log(0.01, 0.4, 0.1),
                "max_leaf_nodes": _count(2, 255, min(31, math.sqrt(facts.rows) / 4 + 2)),
                "min_samples_leaf": _count(fewest, 200, min(20, facts.fold_rows / 30)),
                "max_features": _log(0.05, 1, 0.5),
                "l2_regularization": _log(0.01, 100, 1),
                **_balance(facts),
            },
            {"early_stopping": False, **seeded},
            nodes=lambda n, d, v: v["max_iter"] * k * min(2 * v["max_leaf_nodes"], n / 10),
            effort="max_iter",
        ),
        "exact_boosting": Operator(
            f"GradientBoosting{suffix}",
            lambda n, d, v: (
                v["n_estimators"]
                * k
                * (5e-4 + 4e-8 * n * v["subsample"] * v["max_depth"] * (1 + d * v["max_features"]))
            ),
            {
                "n_estimators": _count(20, 1500, 250),
                "learning_rate": _log(0.01, 0.3, 0.04),
                "max_depth": _count(1, 10, 4),
                "min_samples_leaf": _count(fewest, 100, min(5, facts.fold_rows / 100)),
                "max_features": _log(min(0.05, share / 2), 1, share),
                "subsample": Float(0.4, 1, default=0.7),
            },
            seeded,
            nodes=lambda n, d, v: v["n_estimators"] * k * min(2 ** (v["max_depth"] + 1), n / 10),
            effort="n_estimators",
        ),
    }


def _smooth_models(facts: Facts) -> dict[str, Operator]:
    suffix, k = facts.task.estimator_suffix, facts.task.n_outputs

    def net_seconds(n: float, d: float, v: dict[str, Any]) -> float:
        sizes = [d, *v["hidden_layer_sizes"], k]
        weights = sum(map(math.prod, pairwise(sizes)))
        return v["max_iter"] * (3e-4 + n * (8e-7 + 2e-10 * weights + 8e-9 * sum(sizes[1:])))

    def ridge_seconds(n: float, d: float, v: dict[str, Any]) -> float:
        return 2e-3 + n * d * (1e-8 + 5e-11 * min(n, d))

    def kernel_seconds(n: float, d: float, v: dict[str, Any]) -> float:
        return 2e-3 + n * n * (2e-8 + 3e-10 * d) * max(1, v["C"] / 5) ** 0.4

    shared = {
        "neighbours": Operator(
            f"KNeighbors{suffix}",
            lambda n, d, v: (
                3e-3 + n * min(n / 4, 5000) * (3e-9 + d * (1e-10 if v["p"] == 2 else 6e-10))
            ),
            {
                "n_neighbors": _count(1, min(150, facts.fold_rows // 2), 15),
                "weights": Choice(["distance", "uniform"]),
                "p": Choice([2, 1]),
            },
        ),
        "neural_net": Operator(
            f"MLP{suffix}",
            net_seconds,
            {
                "hidden_layer_sizes": Choice([(64,), (16,), (128,), (64, 64), (128, 64)]),
                "alpha": _log(1e-4, 30, 300 / facts.rows),
                "learning_rate_init": _log(5e-4, 0.02, 0.004),
                "max_iter": _count(8, 400, 80),
                "activation": Choice(["relu", "tanh"]),
            },
            {"random_state": facts.seed},
            effort="max_iter",
            scales_target=True,
        ),
    }
    penalty: dict[str, Parameter] = {"alpha": _log(1e-4, 1e4, 3)}
    kernel: dict[str, Parameter] = {"C": _log(0.05, 300, 2), "gamma": _gamma(facts)}
    if facts.task.is_classification:
        return shared | {
            "linear": Operator(
                "LogisticRegression",
                lambda n, d, v: 5e-3 + n * (1e-6 * k + 3e-8 * d * math.sqrt(k)),
                {"C": _log(1e-3, 1e3, 0.3), **_balance(facts)},
                {"max_iter": 300},
            ),
            "ridge": Operator("RidgeClassifier", ridge_seconds, penalty, needs_calibration=True),
            "discriminant": Operator(
                "LinearDiscriminantAnalysis",
                lambda n, d, v: 3e-3 + 2e-10 * d * d * (n + 2 * d),
                {"shrinkage": _log(1e-4, 1, 0.1)},
                {"solver": "lsqr"},
            ),
            "svm": Operator("SVC", kernel_seconds, kernel, needs_calibration=True),
        }
    return shared | {
        "linear": Operator("Ridge", ridge_seconds, penalty),
        "lasso": Operator(
            "Lasso",
            lambda n, d, v: 3e-3 + 1e-7 * n * d,
            {"alpha": _log(1e-4, 0.5, 0.02)},
            scales_target=True,
        ),
        "svm": Operator(
            "SVR", kernel_seconds, kernel | {"epsilon": _log(0.01, 0.8, 0.1)}, scales_target=True
        ),
        "kernel_ridge": Operator(
            "KernelRidge",
            lambda n, d, v: 3e-3 + n * n * (1.5e-8 + 1e-11 * n + 5e-11 * d),
            {"alpha": _log(1e-4, 30, 0.2), "gamma": _gamma(facts)},
            {"kernel": "rbf"},
            scales_target=True,
        ),
    }
