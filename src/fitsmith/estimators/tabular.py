"""What the estimators that take a table have in common."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fitsmith.data.totals import without_summaries
from fitsmith.estimators.base import Estimator
from fitsmith.estimators.rows import TrainingRows, read_rows
from fitsmith.runtime.budget import Budget


class TabularEstimator(Estimator):
    """Its model is a `TabularModel`."""

    cv: Any
    time: Any
    column_types: Any

    def _records(self, X: Any, y: Any, *per_row: Any) -> tuple[list[Any], list[str]]:
        """Without any rows of totals, unless `cv` names rows by their positions."""
        if isinstance(self.cv, Iterable) or hasattr(self.cv, "test_fold"):
            return [X, y, *per_row], []
        return without_summaries(X, y, *per_row)

    def _rows_to_score(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        check_is_fitted(self)
        rows, notices = without_summaries(self.schema_.as_rows(X), y, sample_weight)
        for notice in notices:
            warnings.warn(notice, stacklevel=3)
        return rows

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, budget: Budget, cv: Any, seed: int
    ) -> TrainingRows:
        return read_rows(
            X,
            y,
            self._task,
            budget,
            metric=self.metric,
            sample_weight=sample_weight,
            groups=groups,
            cv=cv,
            time=self.time,
            column_types=self.column_types,
            seed=seed,
        )

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict(self.schema_.read(X, type(self).__name__), self.n_jobs)

    def _adopt(self, model: Any) -> None:
        super()._adopt(model)
        self.schema_ = model.schema
        self.n_features_in_ = model.schema.n_columns
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
