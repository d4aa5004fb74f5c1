"""The methods with which a table's estimator explains itself."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fitsmith.data import Table
from fitsmith.estimators.docstrings import documented
from fitsmith.estimators.explainer import Explainer
from fitsmith.estimators.scoring import Scoring
from fitsmith.estimators.several import LabelledRows
from fitsmith.evaluation.importance import permutation_importance
from fitsmith.evaluation.losses import LOG, SQUARED, Loss

if TYPE_CHECKING:
    from fitsmith.report.figures import Chart


class Explaining:
    """A part of `TabularEstimator`, whose attributes and methods it uses."""

    @documented
    def explain(
        self: Any,
        X: Any,
        *,
        label: Any = None,
        background: Any = None,
        permutations: int | None = None,
    ) -> pd.DataFrame:
        """Split each row's prediction into a baseline and a Shapley value for each column.

        Parameters
        ----------
        X
        label : class label or None, default=None
            The class whose probability is explained. None is `classes_[1]` if there are two
            classes, and each row's predicted class if there are more.
        background : dataframe, array-like or None, default=None
            The rows to compare with, of which up to 100 are used. None is a synthetic summary of
            the training rows.
        permutations : int or None, default=None
            How many orders of the columns to try for each background row. Four times as many
            halve the error. None is about 1,300 predictions for each row.

        Returns
        -------
        pandas.DataFrame
            X's index and columns, and lastly "baseline", the mean prediction for the background.
            Each row sums to its predicted value or probability. If X has a column named
            "baseline", the last one is "baseline_". With several targets the columns have two
            levels, and `explain(X)[name]` is that of one target.
        """
        explainer = _explainer(self)
        rows = explainer.read_background(background)
        return explainer.explain(X, label, rows, permutations).contributions

    @documented
    def plot_waterfall(
        self: Any, X: Any, row: int = 0, *, label: Any = None, background: Any = None
    ) -> "Chart":
        """Draw how one row's columns lead from the baseline to its prediction.

        Parameters
        ----------
        X
        row : int, default=0
            The row's position in `X`.
        label : class label or None, default=None
            As for `explain`.
        background : dataframe, array-like or None, default=None
            As for `explain`.

        Returns
        -------
        Chart
            The figure, which shows itself in a notebook, and has `show` and `save`.
        """
        explainer = _explainer(self)
        return explainer.waterfall(X, row, label, explainer.read_background(background))

    def partial_dependence(self: Any, column: str | int, X: Any = None) -> pd.DataFrame:
        """Find the mean prediction when one column is set to each of its typical values.

        Parameters
        ----------
        column : str or int
            The name or position of a column of numbers, dates or categories.
        X : dataframe, array-like or None, default=None
            The rows to average over, of which up to 500 are used. None is a synthetic summary of
            the training rows.

        Returns
        -------
        pandas.DataFrame
            A row for each value, with the predicted value or the probability of each class.
        """
        from fitsmith.estimators.effects import effect_of

        return effect_of(_explainer(self), column, X).table

    def plot_partial_dependence(self: Any, column: str | int, X: Any = None) -> "Chart":
        """Draw how the mean prediction moves with one column.

        Parameters
        ----------
        column : str or int
            As for `partial_dependence`.
        X : dataframe, array-like or None, default=None
            As for `partial_dependence`.

        Returns
        -------
        Chart
            The figure, which shows itself in a notebook, and has `show` and `save`.
        """
        from fitsmith.estimators.effects import effect_of
        from fitsmith.report.explanations import dependence_chart

        _explainer(self).require_one_target("A plot of partial dependence")
        return dependence_chart(effect_of(_explainer(self), column, X))

    @property
    def feature_importances_(self: Any) -> np.ndarray:
        """Each column's share of the permutation importance, in the order of X's columns."""
        from fitsmith.estimators.effects import importance_shares

        explainer = _explainer(self)
        if self.model_.record["importance"] is None and self.model_.background is None:
            raise AttributeError(f"There is no feature_importances_. {_unmeasured(self)}")
        return importance_shares(explainer)

    @documented
    def importance(
        self: Any, X: Any = None, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Measure how far the loss rises when each column is shuffled.

        Parameters
        ----------
        X : dataframe, array-like or None, default=None
            Rows that the model was not trained on. None gives what `fit` measured out of fold.
        y : array-like of shape (n_samples,) or None, default=None
            The target of `X`.
        sample_weight

        Returns
        -------
        pandas.DataFrame
            Indexed by column, the most important first: the `importance`, its `std_error`, and
            whether the column's place is `settled`. A column that `fit` had no time for has NaN.
            `attrs` holds the `loss` by name, its `unshuffled` value and the number of `rows`.
        """
        from fitsmith.report.explanations import settled_places

        names = _explainer(self).names
        if (X is None) != (y is None) or (X is None and sample_weight is not None):
            raise ValueError("To measure importance on your own rows, give both X and y.")
        found = self.model_.record["importance"]
        if X is not None and self._has_several_targets:
            X, y, sample_weight = self._rows_to_score(X, y, sample_weight)
            outputs, read = self._outputs_and_table(X)
            found = LabelledRows.of(self, outputs, y, sample_weight).importance(read, self.n_jobs)
        elif X is not None and self.schema_.columns:
            X, y, sample_weight = self._rows_to_score(X, y, sample_weight)
            outputs, read = self._outputs_and_table(X)
            scoring = self._scoring(outputs, y, sample_weight)
            if len(known := known_rows(self, scoring)) < 2:
                raise ValueError(f"Importance needs two labelled rows or more; got {len(known)}.")
            found = importance_on_rows(self, read.take(known), scoring)
        if found is None:
            raise ValueError(_unmeasured(self))
        used = set(self.schema_.used_names)
        rows = {each["column"]: (each["rise"], each["error"]) for each in found["columns"]}
        rows |= {n: (math.nan, math.nan) if n in used else (0, 0) for n in names if n not in rows}
        table = pd.DataFrame.from_dict(rows, "index", float, ["importance", "std_error"])
        table["settled"] = np.arange(len(table)) < settled_places(found["columns"])
        table = table.sort_values("importance", ascending=False, kind="stable")
        table.attrs = {"loss": found["measure"], "unshuffled": found["base"], "rows": found["rows"]}
        return table.rename_axis("column")


def known_rows(estimator: Any, scoring: Scoring) -> np.ndarray:
    """Those that have weight, and whose class the model knows."""
    task = estimator.target_.task
    return np.flatnonzero(
        (scoring.weight > 0) & (task.is_regression | (scoring.y < task.n_classes))
    )


def importance_on_rows(
    estimator: Any, table: Table, scoring: Scoring, seconds: float = math.inf
) -> dict[str, Any] | None:
    """`table` holds the `known_rows`. A sparse matrix has no columns to name."""
    if table.sparse is not None:
        return None
    rows, task, y, own = (
        known_rows(estimator, scoring),
        estimator.target_.task,
        scoring.y,
        scoring.own,
    )
    loss: Loss = LOG
    if task.is_regression:
        loss = own.loss if own and own.loss.suits(y) else SQUARED
    return permutation_importance(
        lambda shuffled, _: estimator.model_.predict(shuffled, estimator.n_jobs),
        estimator.schema_,
        table,
        y[rows],
        scoring.weight[rows],
        loss,
        seconds,
    )


def _explainer(estimator: Any) -> Explainer:
    check_is_fitted(estimator)
    return Explainer(estimator.model_, estimator.n_jobs)


def _unmeasured(estimator: Any) -> str:
    if not estimator.schema_.columns:
        return "Importance is not measured for a sparse matrix. Use explain(X)."
    return "The fit measured no importance for this model. Call importance(X, y) on labelled rows."
