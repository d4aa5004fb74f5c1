"""An estimator's report and notebook display."""

import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from fitsmith.evaluation.blend import decide
from fitsmith.evaluation.importance import permutation_importance
from fitsmith.evaluation.losses import ABSOLUTE, LOG, SQUARED
from fitsmith.evaluation.metrics import ONE_SIDED, built_in_metrics
from fitsmith.tables import best_guess

if TYPE_CHECKING:
    from fitsmith.report.figures import Page
    from fitsmith.report.findings import Description, Predictions

_IMPORTANCE_SECONDS = 15


class Reporting:
    """A part of `Estimator`, whose attributes and methods it uses."""

    def report(
        self: Any,
        path: str | os.PathLike[str] | None = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
    ) -> "Page":
        """Write one page that opens offline, by default to report.html.

        It judges the model on the rows kept from validation, or else on `X` and `y`.
        """
        from fitsmith.report.files import destination
        from fitsmith.report.model_page import model_page

        check_is_fitted(self)
        if (X is None) != (y is None) or (X is None and sample_weight is not None):
            raise ValueError("To judge the model on your own rows, report needs both X and y.")
        path = destination(path)
        found = _on_validation(self) if X is None else _on_rows(self, X, y, sample_weight)
        return model_page(_described(self), found).write(path)

    def _repr_html_(self: Any) -> str | None:
        if get_config()["display"] != "diagram":
            return None
        from fitsmith.report.model_page import model_card, unfitted_card

        if self.__sklearn_is_fitted__():
            return model_card(_described(self))
        return unfitted_card(type(self).__name__, self.get_params(deep=False))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """Notebooks ask for this first, and scikit-learn's would not call `_repr_html_`."""
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})


def _described(estimator: Any) -> "Description":
    from fitsmith.report.findings import Description

    model, classes = estimator.model_, estimator.target_.classes
    return Description(
        type(estimator).__name__,
        model.family,
        model.target.name,
        None if classes is None else list(map(str, classes)),
        model.record,
        model.describe_inputs(),
        model.describe_winner(),
        ONE_SIDED,
    )


def _on_validation(estimator: Any) -> "Predictions":
    kept, record = estimator.model_.validation, estimator.model_.record
    # A fit merges rows that are alike and rescales the weights. This gives counts again.
    counts = kept["weight"] / kept["weight"][kept["weight"] > 0].min()
    whole = counts.max() < 1e6 and np.allclose(counts, counts.round(), rtol=1e-6)
    weight = counts.round() if whole else kept["weight"]
    return _judged(estimator, kept["predictions"], kept["y"], weight, record.get("importance"))


def _on_rows(estimator: Any, X: Any, y: Any, sample_weight: Any) -> "Predictions":
    outputs, truth, weight = estimator._beside_truth(X, y, sample_weight)
    importance = _importance(estimator, X, truth, weight) if hasattr(estimator, "schema_") else None
    return _judged(estimator, outputs, truth, weight, importance, given=True)


def _judged(
    estimator: Any,
    outputs: np.ndarray,
    truth: np.ndarray,
    weight: np.ndarray,
    importance: dict[str, Any] | None,
    given: bool = False,
) -> "Predictions":
    from fitsmith.report.findings import Predictions

    counted = weight > 0
    outputs, truth, weight = outputs[counted].astype(float), truth[counted], weight[counted]
    decided = decide(outputs, estimator.model_.favour) if outputs.ndim == 2 else None
    scores = estimator._scores(outputs, truth, weight)
    try:
        guessed = _scores_of_a_guess(estimator, truth, weight)
    except (ValueError, ArithmeticError):  # a custom metric may refuse a constant
        guessed = dict.fromkeys(scores, math.nan)
    return Predictions(truth, outputs, decided, weight, scores, guessed, importance, given)


def _scores_of_a_guess(estimator: Any, truth: np.ndarray, weight: np.ndarray) -> dict[str, float]:
    """The mean or median of these rows, or their class shares and their commonest class."""
    if (classes := estimator.target_.classes) is None:
        guess = best_guess(truth, weight, 0, median=estimator.metric_ == "mae")
        return estimator._scores(np.full(len(truth), guess), truth, weight)
    metrics = built_in_metrics(len(classes))
    if estimator.metric_ in metrics:  # these all take weights, so one row of each class will do
        truth, rows = np.unique(truth, return_inverse=True)
        weight = np.bincount(rows, weight)
    totals = np.bincount(truth + 1, weight, len(classes) + 1)[1:] + 1e-12 * weight.sum()
    shape = len(truth), len(classes)
    scores = estimator._scores(np.broadcast_to(totals / totals.sum(), shape), truth, weight)
    if np.ptp(estimator.model_.favour):  # the model's threshold is not the guess's
        certain = np.broadcast_to(np.arange(len(classes)) == totals.argmax(), shape) * 1.0
        of_labels = estimator._scores(certain, truth, weight)
        scores |= {name: of_labels[name] for name, m in metrics.items() if m.takes == "labels"}
    return scores


def _importance(
    estimator: Any, X: Any, truth: np.ndarray, weight: np.ndarray
) -> dict[str, Any] | None:
    model, schema, is_regression = estimator.model_, estimator.schema_, truth.dtype.kind == "f"
    rows = np.flatnonzero((weight > 0) & (is_regression | (truth >= 0)))
    if len(rows) < 2:
        return None
    table = schema.read(X).take(rows)

    def predict(columns: list[str], some: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return model.predict(schema.shuffled(table, columns, some, donors), estimator.n_jobs)

    # If the time runs out, the columns that mattered at fitting have been measured.
    at_fit = model.record.get("importance") or {"columns": []}
    columns = list(dict.fromkeys([c["column"] for c in at_fit["columns"]] + schema.used_names))
    loss = LOG if not is_regression else ABSOLUTE if estimator.metric_ == "mae" else SQUARED
    return permutation_importance(
        predict, columns, truth[rows], weight[rows], loss, _IMPORTANCE_SECONDS
    )
