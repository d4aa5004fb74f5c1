"""One candidate's cross-validation, and the table of them all."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn import config_context, get_config
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import get_routing_for_object

from fitsmith.study.search_cv.space import ParameterSpace

_TIMES = ("mean_fit_time", "std_fit_time", "mean_score_time", "std_score_time")


class FixedSplits:
    """A splitter's folds, drawn once so that every candidate meets the same ones."""

    def __init__(self, splitter: Any, *data: Any, **metadata: Any) -> None:
        self._routing = get_routing_for_object(splitter)
        self._splits = list(splitter.split(*data, **metadata))

    def split(self, *data: Any, **metadata: Any) -> Iterator[Any]:
        return iter(self._splits)

    def get_n_splits(self, *data: Any, **metadata: Any) -> int:
        return len(self._splits)

    def get_metadata_routing(self) -> Any:
        return self._routing


@dataclass
class CrossValidation:
    """The objective. A grid search of one candidate scores it exactly as scikit-learn would."""

    search: GridSearchCV
    parameters: ParameterSpace
    X: Any
    y: Any
    fit_params: dict[str, Any]
    refit: Any
    settings: dict[str, Any] = field(default_factory=get_config)

    def __call__(self, config: dict[str, Any]) -> dict[str, Any]:
        # Warnings travel back with the result, so that the caller's filters apply to them.
        with config_context(**self.settings), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = self._score(self.parameters.parameters(config))
            except Exception as error:
                if not (isinstance(error, ValueError) and " fits failed." in str(error)[:40]):
                    return {"loss": math.nan, "exception": error}
                result = {"loss": math.nan, "failure": str(error)}
        raised: dict[tuple[Any, ...], None] = {}
        for warning in caught:
            text = str(warning.message)
            if warning.category is FitFailedWarning:
                result["failure"] = text
            elif not text.startswith("One or more of the"):  # is about this one candidate's NaN
                raised[text, warning.category, warning.filename, warning.lineno] = None
        return result | {"warnings": list(raised)}

    def _score(self, parameters: dict[str, Any]) -> dict[str, Any]:
        self.search.param_grid = {name: [value] for name, value in parameters.items()}
        results = self.search.fit(self.X, self.y, **self.fit_params).cv_results_
        scores = {
            name: float(values[0])
            for name, values in results.items()
            if not name.startswith(("param", "rank_"))
        }
        metrics = [
            name.removeprefix("mean_test_") for name in scores if name.startswith("mean_test_")
        ]
        named = self.search.multimetric_ and self.refit and not callable(self.refit)
        if (metric := self.refit if named else metrics[0]) not in metrics:
            raise ValueError(
                f"with several metrics, refit must be one of {metrics}, a function or False; "
                f"got {self.refit!r}"
            )
        loss = scores[f"mean_test_{metric}"]
        return {"loss": loss, "scores": scores, "multimetric": self.search.multimetric_}


def results_table(
    candidates: list[dict[str, Any]], scores: list[dict[str, float] | None], error_score: Any
) -> dict[str, Any]:
    """`cv_results_`. A candidate without scores failed on every fold, or was killed."""
    results: dict[str, Any] = {}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        results[f"param_{name}"] = _parameter_column(candidates, name)
    results["params"] = candidates
    failed = math.nan if error_score == "raise" else error_score
    columns = next(filter(None, scores))
    for name in columns:
        missing = np.std([failed]) if name.startswith("std_") else failed
        missing = math.nan if name in _TIMES else missing
        results[name] = np.array([row.get(name, missing) if row else missing for row in scores])
        if name.startswith("std_test_"):
            means = results[name.replace("std_", "mean_", 1)]
            ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
            results[name.replace("std_", "rank_", 1)] = ranks.astype(np.int32)
    return results


def _parameter_column(candidates: list[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    values = {row: candidate[name] for row, candidate in enumerate(candidates) if name in candidate}
    numeric = all(isinstance(value, int | float) for value in values.values())
    dtype = np.array(list(values.values())).dtype if numeric else object
    column = np.ma.masked_all(len(candidates), dtype)
    for row, value in values.items():
        column[row] = value
    return column
