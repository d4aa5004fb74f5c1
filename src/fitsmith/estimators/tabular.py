"""What the estimators that take a table have in common."""

import copy
import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fitsmith.data import Table
from fitsmith.data.inputs import Input
from fitsmith.data.totals import without_summaries
from fitsmith.estimators.base import Estimator
from fitsmith.estimators.docstrings import documented
from fitsmith.estimators.explaining import Explaining
from fitsmith.estimators.given_validation import check_validation
from fitsmith.estimators.model import TabularModel
from fitsmith.estimators.refitting import carry_over, for_more_rows, reusable_cv
from fitsmith.estimators.rows import TrainingRows, read_rows
from fitsmith.estimators.validation import GivenRows
from fitsmith.runtime.budget import Budget


class FitArguments(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    validation: Any


class TabularEstimator(Explaining, Estimator):
    """Its model is a `TabularModel`."""

    cv: Any
    time: Any
    column_types: Any

    @documented
    def refit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, validation: Any = None
    ) -> Self:
        """Train the chosen ensemble or pipeline again, on these rows alone, with no search.

        It is validated again too, so scores, intervals and importance describe these rows. A rule
        from `set_threshold` is kept. If the refit fails, the model stays as it was.

        Parameters
        ----------
        X, y, sample_weight, groups, validation

        Returns
        -------
        self
            The fitted estimator.
        """
        check_is_fitted(self)
        if self._has_several_targets:
            raise ValueError("refit needs a single target. Call fit, or for_target(name).refit.")
        budget, X = self._budget(), self.schema_.aligned(X, type(self).__name__)
        budget = for_more_rows(budget, Input(X).n_rows / self._rows_fitted())
        model = self._refitted(FitArguments(X, y, sample_weight, groups, validation), budget)
        carry_over(self.model_, model)
        return self._finish(lambda: model)

    @abstractmethod
    def _rows_fitted(self) -> int:
        """About how many rows the present model was trained on."""

    @abstractmethod
    def _refitted(self, arguments: FitArguments, budget: Budget) -> TabularModel:
        """A new model. It must leave the present one unchanged."""

    def _rows_to_score(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        check_is_fitted(self)
        rows, notices = without_summaries(self.schema_.as_rows(X), y, sample_weight)
        for notice in notices:
            warnings.warn(notice, stacklevel=3)
        return rows

    def _read_rows(
        self,
        arguments: FitArguments,
        budget: Budget,
        seed: int,
        usual_cv: int | None = None,
        **options: Any,
    ) -> tuple[Any, TrainingRows]:
        """`X` and its rows, without any of totals, unless `cv` names rows by their positions."""
        *data, validation = arguments
        is_refit = options.get("like") is not None
        cv = reusable_cv(self.cv) if is_refit else self.cv
        check_validation(validation, None if is_refit else cv)
        given, kept, left_out = self._without_summaries(*data)
        cv = usual_cv if cv is None else cv
        rows = self._read_kept_rows(
            *given, kept, budget, cv, seed, validation=validation, **options
        )
        rows.notices += left_out
        return given[0], rows

    def _without_summaries(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[tuple[Any, Any, Any, Any], GivenRows, list[str]]:
        """The arguments, which of their rows were kept, and a notice of any that were not."""
        kept = every = np.arange(Input(X).n_rows)
        left_out: list[str] = []
        if reusable_cv(self.cv) is self.cv:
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
        **options: Any,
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
            **options,
        )
        if not rows.validation:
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

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no more than a model file does, as it is handed over just as often."""
        if not hasattr(self, "model_"):
            return super().__getstate__()
        private = copy.copy(self)
        private._adopt(self.model_.to_hand_over())
        return super(TabularEstimator, private).__getstate__()

    def __copy__(self) -> Self:
        """A copy stays in this process, and so keeps what a pickle leaves out."""
        return self._with_state(super().__getstate__())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._with_state(copy.deepcopy(super().__getstate__(), memo))

    def _with_state(self, state: dict[str, Any]) -> Self:
        other = object.__new__(type(self))
        other.__setstate__(state)
        return other

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
