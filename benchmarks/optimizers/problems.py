"""The benchmark's problems. Those outside `TUNING` played no part in tuning the optimisers."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith import Choice, Float, Int, Space

Config = dict[str, Any]
Problem = tuple[Space, Callable[[Config], float]]
TABREPO_TASKS = (10090, 146818, 146820, 167120, 167210, 168350)  # the first six


def bbob(function: int, dims: int, instance: int = 1) -> Problem:
    """A noiseless BBOB function (Hansen et al., 2009), as the distance above its optimum."""
    import ioh

    f = ioh.get_problem(function, instance=instance, dimension=dims)
    space = Space({f"x{i}": Float(-5, 5) for i in range(dims)})
    return space, lambda config: f(list(config.values())) - f.optimum.y


def fcnet(matrices: Path, dataset: str) -> Problem:
    """Klein and Hutter's (2019) look-up table of 62,208 networks: the first seed's loss."""
    import pandas as pd

    table = pd.read_parquet(matrices / "fcnet.parquet", filters=[("dataset", "==", dataset)])
    names = list(table.columns[1:10])
    losses = dict(zip(table[names].itertuples(index=False), table["val_loss_0"], strict=True))
    space = {
        name: Choice(sorted(set(table[name])), pd.api.types.is_numeric_dtype(table[name]))
        for name in names
    }
    return Space(space), lambda config: float(losses[tuple(config.values())])


def tabrepo(matrices: Path, task: int, column: str = "metric_error") -> Problem:
    """A forest that stands in for LightGBM on one task of TabRepo (Salinas and Erickson, 2024)."""
    import pandas as pd
    from sklearn.ensemble import ExtraTreesRegressor

    file = matrices / "tabrepo_lightgbm.parquet"
    table = pd.read_parquet(file, filters=[("openml_task_id", "==", task)])
    space = {
        "learning_rate": Float(0.005, 0.2, log=True),
        "num_leaves": Int(16, 255),
        "min_data_in_leaf": Int(2, 60),
        "feature_fraction": Float(0.75, 1),
        "extra_trees": Choice([False, True]),
    }

    def features(configs: pd.DataFrame | Config) -> np.ndarray:
        rate, *others = (configs[name] for name in space)
        return np.column_stack([np.log(rate), *others]).astype(np.float32)

    configs = pd.DataFrame(map(json.loads, table["params"]))[list(space)].dropna()
    forest = ExtraTreesRegressor(30, random_state=0)
    forest.fit(features(configs), table[column].iloc[configs.index])

    def loss(config: Config) -> float:
        row = features(config)
        return np.mean([tree.tree_.predict(row) for tree in forest.estimators_])

    return Space(space), loss


def _holdout(dataset: str, split: int) -> list[np.ndarray]:
    """One of scikit-learn's small tables, or 500 generated rows, for regression or two classes."""
    from sklearn import datasets
    from sklearn.model_selection import train_test_split

    if dataset == "friedman":
        X, y = datasets.make_friedman1(500, noise=1, random_state=split)
    elif dataset == "clusters":
        X, y = datasets.make_classification(500, 12, n_informative=6, random_state=split)
    else:
        X, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
    return train_test_split(X, y, test_size=0.4, random_state=split)


def svm(dataset: str, split: int = 0) -> Problem:
    """The hold-out loss of a support vector regressor. Two classes count as 0 and 1."""
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVR

    warnings.filterwarnings("ignore", "Solver terminated early")
    X, X_valid, y, y_valid = _holdout(dataset, split)
    X, X_valid = map(StandardScaler().fit(X).transform, (X, X_valid))
    y, y_valid = y / y.std(), y_valid / y.std()

    def loss(config: Config) -> float:
        predicted = SVR(max_iter=2000, **config).fit(X, y).predict(X_valid)
        return np.sqrt(np.mean((predicted - y_valid) ** 2))

    space = {
        "C": Float(1e-3, 1e3, log=True),
        "gamma": Float(1e-5, 10, log=True),
        "epsilon": Float(1e-3, 1, log=True),
    }
    return Space(space), loss


def lightgbm(dataset: str, split: int = 0) -> Problem:
    """LightGBM's hold-out loss."""
    import lightgbm as lgb

    X, X_valid, y, y_valid = _holdout(dataset, split)
    binary = len(set(y)) == 2
    fixed = {"objective": "binary" if binary else "l2", "bagging_freq": 1, "max_bin": 31}
    fixed |= {"num_threads": 1, "verbose": -1, "seed": 0, "force_col_wise": True}

    def loss(config: Config) -> float:
        predicted = lgb.train(fixed | config, lgb.Dataset(X, y), 40).predict(X_valid)
        if binary:
            return -np.log(np.where(y_valid, predicted, 1 - predicted).clip(1e-7)).mean()
        return np.sqrt(np.mean((predicted - y_valid) ** 2))

    space = {
        "learning_rate": Float(0.005, 1, log=True),
        "num_leaves": Int(2, 64, log=True),
        "min_data_in_leaf": Int(2, 100, log=True),
        "feature_fraction": Float(0.2, 1),
        "bagging_fraction": Float(0.3, 1),
        "lambda_l1": Float(1e-4, 100, log=True),
        "lambda_l2": Float(1e-4, 100, log=True),
        "extra_trees": Choice([False, True]),
    }
    return Space(space), loss


def regressors() -> Problem:
    """Picks and tunes one of three scikit-learn regressors on a noisy Friedman table."""
    from sklearn.datasets import make_friedman1
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.svm import SVR
    from sklearn.tree import DecisionTreeRegressor

    warnings.filterwarnings("ignore", "Solver terminated early")
    X, y = make_friedman1(400, noise=1, random_state=0)
    models = {"knn": KNeighborsRegressor, "svr": partial(SVR, max_iter=20_000)}
    models["tree"] = partial(DecisionTreeRegressor, random_state=0)

    def loss(config: Config) -> float:
        ((name, settings),) = config["model"].items()
        predicted = models[name](**settings).fit(X[:200], y[:200]).predict(X[200:])
        return np.sqrt(np.mean((predicted - y[200:]) ** 2))

    knn = {"n_neighbors": Int(1, 50, log=True), "weights": Choice(["uniform", "distance"])}
    tree = {"max_depth": Int(1, 16), "min_samples_leaf": Int(1, 40, log=True)}
    svr = {
        "kernel": Choice(["rbf", "poly", "sigmoid"]),
        "C": Float(0.01, 1000, log=True),
        "gamma": Float(1e-3, 10, log=True),
        "epsilon": Float(0.01, 5, log=True),
        "degree": Int(2, 5),
        "coef0": Float(0, 2),
        "__activate": {"kernel": {"poly": ["degree", "coef0"], "sigmoid": ["coef0"]}},
    }
    return Space({"model(choice)": {"knn": knn, "tree": tree, "svr": svr}}), loss


def branches(seed: int, count: int, own: int, shared: int) -> Problem:
    """Random bowls with floors of their own, one for each branch, plus a bowl that all share."""
    rng = np.random.default_rng(seed)
    floors = rng.permutation(count) * 0.15
    centres = rng.uniform(0.1, 0.9, (count, own + shared))
    centres[:, own:] = centres[0, own:] + rng.normal(0, 0.05, (count, shared))
    weights = rng.lognormal(0.5, 0.8, (count, own + shared))

    def loss(config: Config) -> float:
        ((name, values),) = config["branch"].items()
        gaps = np.array([*values.values(), *config["shared"].values()]) - centres[int(name)]
        return floors[int(name)] + np.log1p(weights[int(name)] @ gaps**2)

    def floats(n: int) -> Config:
        return {f"x{i}": Float(0, 1) for i in range(n)}

    choice = {str(branch): floats(own) for branch in range(count)}
    return Space({"branch(choice)": choice, "shared": floats(shared)}), loss


def all_problems(matrices: Path) -> dict[str, Callable[[], Problem]]:
    functions = {1: 8, 2: 5, 3: 4, 6: 6, 7: 8, 8: 4, 9: 8, 10: 6, 12: 10, 13: 5, 14: 12, 15: 10}
    functions |= {17: 6, 20: 6, 21: 5, 22: 8}
    return {
        **{f"bbob_f{f}_{dims}d": partial(bbob, f, dims) for f, dims in functions.items()},
        "fcnet_protein": partial(fcnet, matrices, "protein_structure"),
        "fcnet_naval": partial(fcnet, matrices, "naval_propulsion"),
        "lightgbm_diabetes": partial(lightgbm, "diabetes"),
        "lightgbm_cancer": partial(lightgbm, "breast_cancer"),
        "lightgbm_friedman": partial(lightgbm, "friedman"),
        "lightgbm_clusters": partial(lightgbm, "clusters"),
        "svm_friedman": partial(svm, "friedman"),
        "svm_cancer": partial(svm, "breast_cancer"),
        **{f"tabrepo_{task}": partial(tabrepo, matrices, task) for task in TABREPO_TASKS},
        "conditional_3_bowls": partial(branches, 0, count=3, own=3, shared=2),
        "conditional_5_bowls": partial(branches, 1, count=5, own=2, shared=1),
        "conditional_regressors": regressors,
    }


def is_real(name: str) -> bool:
    """Whether the problem tunes a model."""
    return not (name.startswith("bbob") or name.endswith("bowls"))


TUNING = {
    *("bbob_f1_8d", "bbob_f2_5d", "bbob_f6_6d", "bbob_f8_4d", "bbob_f12_10d", "bbob_f15_10d"),
    *("bbob_f17_6d", "bbob_f21_5d", "fcnet_protein", "lightgbm_diabetes", "conditional_3_bowls"),
    *("conditional_regressors", "tabrepo_10090", "tabrepo_146820", "tabrepo_167210"),
    *("lightgbm_friedman", "svm_friedman"),
}
