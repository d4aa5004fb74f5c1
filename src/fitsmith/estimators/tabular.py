"""What the estimators that take a table have in common."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fitsmith.data import Table
from fitsmith.data.inputs import Input
from fitsmith.data.totals import without_summaries
from fitsmith.estimators.base import Estimator
from fitsmith.estimators.explaining import Explaining
from fitsmith.estimators.rows import TrainingRows, read_rows
from fitsmith.estimators.validation import GivenRows
from fitsmith.runtime.budget import Budget


class TabularEstimator(Explaining, Estimator):
    """Its model is a `TabularModel`."""

    cv: Any
    time: Any
    column_types: Any

    def _rows_to_score(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        check_is_fitted(self)
        rows, notices = without_summaries(self.schema_.as_rows(X), y, sample_weight)
        for notice in notices:
            warnings.warn(notice, stacklevel=3)
        return rows

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, budget: Budget, cv: Any, seed: int
    ) -> tuple[Any, TrainingRows]:
        """`X` and its rows, without any of totals, unless `cv` names rows by their positions."""
        given, kept, left_out = self._without_summaries(X, y, sample_weight, groups)
        rows = self._read_kept_rows(*given, kept=kept, budget=budget, cv=cv, seed=seed)
        rows.notices += left_out
        return given[0], rows

    def _without_summaries(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[tuple[Any, Any, Any, Any], GivenRows, list[str]]:
        """The arguments, which of their rows were kept, and a notice of any that were not."""
        kept = every = np.arange(Input(X).n_rows)
        left_out: list[str] = []
        if not (isinstance(self.cv, Iterable) or hasattr(self.cv, "test_fold")):
            (X, y, sample_weight, groups, kept), left_out = without_summaries(
                X, y, sample_weight, groups, every
            )
        return (X, y, sample_weight, groups), GivenRows.keeping(kept, len(every)), left_out

    def _read_kept_rows(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        kept: GivenRows,
        budget: Budget,
        cv: Any,
        seed: int,
    ) -> TrainingRows:
        rows = read_rows(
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
        rows.given = replace(rows.given, places=kept.places)
        return rows

    def _outputs(self, X: Any) -> np.ndarray:
        return self._outputs_and_table(X)[0]

    def _outputs_and_table(self, X: Any) -> tuple[np.ndarray, Table]:
        check_is_fitted(self)
        table = self.schema_.read(X, type(self).__name__)
        return self.model_.predict(table, self.n_jobs), table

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
