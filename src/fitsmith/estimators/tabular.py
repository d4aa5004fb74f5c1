"""What the estimators that take a table have in common."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fitsmith.data import Table
from fitsmith.data.inputs import Input
from fitsmith.data.targets import has_several_columns
from fitsmith.data.totals import without_summaries
from fitsmith.estimators.base import Estimator
from fitsmith.estimators.combinations import SEVERAL_TARGETS, check_combination
from fitsmith.estimators.docstrings import documented
from fitsmith.estimators.explaining import Explaining
from fitsmith.estimators.given_validation import check_validation
from fitsmith.estimators.model import TabularModel
from fitsmith.estimators.refitting import carry_over, for_more_rows
from fitsmith.estimators.rows import EmbedImages, TrainingRows, read_rows
from fitsmith.estimators.validation import GivenRows
from fitsmith.runtime.budget import Budget


class FitArguments(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any
    groups: Any
    validation: Any
    cv: Any
    like: TabularModel | None = None
    """The model that is refitted, as whose rows these are read."""
    embed_images: EmbedImages | None = None

    def without_summaries(self) -> tuple["FitArguments", GivenRows, list[str]]:
        """Without any rows of totals, which rows were kept, and a notice of any that were not."""
        X, y, sample_weight, groups = self[:4]
        kept = every = np.arange(Input(X).n_rows)
        left_out: list[str] = []
        if not _names_rows(self.cv):
            (X, y, sample_weight, groups, kept), left_out = without_summaries(
                X, y, sample_weight, groups, every
            )
        arguments = self._replace(X=X, y=y, sample_weight=sample_weight, groups=groups)
        return arguments, GivenRows.keeping(kept, len(every)), left_out


def _names_rows(cv: Any) -> bool:
    """Whether its splits give rows by their positions, and so suit only the very same rows."""
    return isinstance(cv, Iterable) or hasattr(cv, "test_fold")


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
        several = self._has_several_targets or has_several_columns(y)
        self._check(validation, several, refit=True, cv=None)  # validation takes the place of cv
        budget, X = self._budget(), self.schema_.aligned(X, type(self).__name__)
        budget = for_more_rows(budget, Input(X).n_rows / self._rows_fitted())
        cv = None if _names_rows(self.cv) else self.cv
        arguments = FitArguments(X, y, sample_weight, groups, validation, cv, self.model_)
        model = self._refitted(arguments, budget)
        carry_over(self.model_, model)
        return self._finish(lambda: model)

    def _check(self, validation: Any, has_several_targets: bool = False, **others: Any) -> None:
        """Refuse what no search could do, before one starts."""
        check_validation(validation)
        given = {"validation": validation, SEVERAL_TARGETS: has_several_targets}
        check_combination(self.get_params(deep=False) | given | others)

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
        monotone: Any = None,
    ) -> tuple[Any, TrainingRows]:
        """`X` and its rows, without any of totals."""
        arguments, kept, left_out = arguments.without_summaries()
        if arguments.cv is None:
            arguments = arguments._replace(cv=usual_cv)
        rows = self._read_kept_rows(arguments, kept, budget, seed, monotone)
        rows.notices += left_out
        return arguments.X, rows

    def _read_kept_rows(
        self,
        arguments: FitArguments,
        kept: GivenRows,
        budget: Budget,
        seed: int,
        monotone: Any = None,
    ) -> TrainingRows:
        rows = read_rows(
            **arguments._asdict(),
            task_name=self._task,
            budget=budget,
            metric=self.metric,
            time=self.time,
            column_types=self.column_types,
            seed=seed,
            monotone=monotone,
        )
        if not rows.validation:
            rows.given = replace(rows.given, places=kept.places)
        return rows

    def _outputs(self, X: Any) -> np.ndarray:
        return self._outputs_and_table(X)[0]

    def _outputs_and_table(self, X: Any) -> tuple[np.ndarray, Table]:
        check_is_fitted(self)
        table = self.schema_.read(X, type(self).__name__, self.n_jobs)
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
