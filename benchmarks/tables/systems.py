"""Fit one system to one table and measure it. `run.py` starts this in a process of its own.

The target is the column `target`, and the first `train_rows` rows are for fitting. The error is
1 - ROC AUC (binary), log loss with probabilities clipped at 1e-7 (multiclass) or RMSE.
"""

import json
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score


class Fitsmith:
    imports = ("fitsmith.tabular.ready",)
    family = "Auto"
    metrics: ClassVar = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}

    def fit(self, X: pd.DataFrame, y: pd.Series, job: dict[str, Any]) -> None:
        import fitsmith as fs

        task = job["task"]
        settings = {"time_budget": job["budget"], "n_jobs": job["cores"], "verbose": False}
        estimator = getattr(
            fs, self.family + ("Regressor" if task == "regression" else "Classifier")
        )
        self.model = estimator(**settings | {"metric": self.metrics[task]} | job["params"])
        self.model.fit(X, y)
        score = self.model.validation_score_
        is_comparable = self.model.metric_ == self.metrics[task]
        self.validation_error = (
            (1 - score if task == "binary" else score) if is_comparable else None
        )

    def probabilities(self, X: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.model.predict_proba(X), columns=self.model.classes_)


class Pipeline(Fitsmith):
    imports = ("fitsmith.pipelines.estimators",)
    family = "Pipeline"


class Flaml(Fitsmith):
    imports = ("flaml.automl", "lightgbm", "xgboost")

    def fit(self, X: pd.DataFrame, y: pd.Series, job: dict[str, Any]) -> None:
        from flaml import AutoML

        settings = {
            "task": "regression" if job["task"] == "regression" else "classification",
            "metric": self.metrics[job["task"]],
            "time_budget": job["budget"],
            "n_jobs": job["cores"],
            "seed": 0,
            "verbose": 0,
        }
        self.model = AutoML()
        self.model.fit(X, y, **settings | job["params"])
        self.validation_error = self.model.best_loss


class AutoGluon(Fitsmith):
    imports = ("autogluon.tabular", "lightgbm", "xgboost", "catboost", "torch")

    def fit(self, X: pd.DataFrame, y: pd.Series, job: dict[str, Any]) -> None:
        from autogluon.tabular import TabularPredictor

        task = job["task"]
        self.model = TabularPredictor("target", task, self.metrics[task], verbosity=0)
        settings = {"time_limit": job["budget"], "num_cpus": job["cores"]}
        self.model.fit(X.assign(target=y), **settings | job["params"])
        score = self.model.leaderboard().set_index("model").score_val[self.model.model_best]
        self.validation_error = 1 - score if task == "binary" else -score

    def probabilities(self, X: pd.DataFrame) -> pd.DataFrame:
        return self.model.predict_proba(X)


class LightGbm(Fitsmith):
    """With its defaults and no budget. A date becomes its running time and its calendar fields."""

    imports = ("lightgbm",)
    validation_error = None

    def fit(self, X: pd.DataFrame, y: pd.Series, job: dict[str, Any]) -> None:
        import lightgbm
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer

        def encoded(frame: pd.DataFrame) -> pd.DataFrame:
            columns = []
            for _, column in frame.items():
                if column.dtype.kind == "M":
                    fields = ("year", "month", "day", "day_of_week")
                    columns += [pd.to_numeric(column), *(getattr(column.dt, f) for f in fields)]
                else:
                    columns.append(
                        column if column.dtype.kind in "biuf" else column.astype("category")
                    )
            return pd.concat(columns, axis=1, ignore_index=True)

        is_regression = job["task"] == "regression"
        booster = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
        steps = FunctionTransformer(encoded), booster(n_jobs=job["cores"], verbose=-1)
        self.model = make_pipeline(*steps).fit(X, y)


class Tpot(Fitsmith):
    """TPOT takes only numbers, so it is given imputed numbers and one-hot categories."""

    imports = ("tpot",)
    metrics: ClassVar = {
        "binary": "roc_auc",
        "multiclass": "neg_log_loss",
        "regression": "neg_root_mean_squared_error",
    }
    validation_error = None

    def fit(self, X: pd.DataFrame, y: pd.Series, job: dict[str, Any]) -> None:
        import tpot
        from sklearn.compose import make_column_transformer
        from sklearn.impute import SimpleImputer
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

        numbers = list(X.select_dtypes(["number", "bool", "datetime", "datetimetz"]))
        as_numbers = FunctionTransformer(lambda frame: frame.apply(pd.to_numeric).astype(float))
        one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=30, sparse_output=False)
        encoder = make_column_transformer(
            (make_pipeline(as_numbers, SimpleImputer(strategy="median")), numbers),
            remainder=one_hot,
        )
        estimator = tpot.TPOTRegressor if job["task"] == "regression" else tpot.TPOTClassifier
        settings = {
            "scorers": [self.metrics[job["task"]]],
            "max_time_mins": job["budget"] / 60,
            # Its defaults, 10 folds and 10 minutes a candidate, are meant for runs of an hour.
            "cv": 5,
            "max_eval_time_mins": job["budget"] / 240,
            "n_jobs": job["cores"],
            "random_state": 0,
            "verbose": 0,
        }
        if job["task"] != "regression":
            self.classes, y = np.unique(y, return_inverse=True)
        search = estimator(**settings | job["params"]).fit(encoder.fit_transform(X), np.asarray(y))
        self.model = make_pipeline(encoder, search.fitted_pipeline_)

    def probabilities(self, X: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.model.predict_proba(X), columns=self.classes)


SYSTEMS = {
    "fitsmith": Fitsmith,
    "pipeline": Pipeline,
    "flaml": Flaml,
    "autogluon": AutoGluon,
    "lightgbm": LightGbm,
    "tpot": Tpot,
}


def error_of(task: str, truth: np.ndarray, predicted: Any) -> float:
    if task == "regression":
        return float(np.sqrt(np.mean((np.asarray(predicted) - truth) ** 2)))
    if task == "binary":
        return 1 - roc_auc_score(truth == predicted.columns[1], predicted.iloc[:, 1])
    columns = predicted.columns.get_indexer(truth)
    given = np.where(columns < 0, 0, predicted.to_numpy(float)[np.arange(len(truth)), columns])
    return float(-np.log(np.clip(given, 1e-7, 1)).mean())


def measure(job: dict[str, Any]) -> dict[str, Any]:
    system = SYSTEMS[job["system"]]()
    for module in system.imports:
        import_module(module)
    X = pd.read_parquet(job["file"])
    y, split = X.pop("target"), job["train_rows"]
    train, test = X.iloc[:split].copy(), X.iloc[split:].reset_index(drop=True)

    _, fit_s = _timed(system.fit, train, y.iloc[:split], job)
    predict = system.model.predict if job["task"] == "regression" else system.probabilities
    predicted, predict_s = _timed(predict, test)
    one_row_s = [_timed(predict, test.iloc[[row]])[1] for row in range(min(9, len(test)))]
    return {
        "error": error_of(job["task"], y.iloc[split:].to_numpy(), predicted),
        "fit_s": round(fit_s, 2),
        "predict_s": round(predict_s, 3),
        "one_row_ms": round(1000 * statistics.median(one_row_s), 1),
        "validation_error": system.validation_error,
    }


def _timed(function: Any, *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(json.loads(sys.argv[1])), default=float))
