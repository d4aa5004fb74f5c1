"""An estimator's report and notebook display."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from fitsmith.estimators.docstrings import documented
from fitsmith.estimators.effects import leading_effects
from fitsmith.estimators.explainer import Explainer
from fitsmith.estimators.explaining import importance_on_rows, known_rows
from fitsmith.estimators.quantiles import scores_on_rows
from fitsmith.estimators.scoring import Scoring, own_metric
from fitsmith.estimators.segments import Segments
from fitsmith.estimators.several import LabelledRows, mean_score
from fitsmith.estimators.thresholds import describe_origin, validation_confusion
from fitsmith.evaluation.aggregates import aggregate
from fitsmith.evaluation.losses import Pinball
from fitsmith.evaluation.metrics import ONE_SIDED, built_in_metrics
from fitsmith.runtime.signatures import FilePath

if TYPE_CHECKING:
    from fitsmith.report.figures import Figure, Page
    from fitsmith.report.findings import ModelSummary, Predictions

_IMPORTANCE_SECONDS = 15
"""For permutation importance on the user's rows, so that a report is never a long wait."""


class Reporting:
    """A part of `Estimator`, whose attributes and methods it uses."""

    @documented
    def report(
        self: Any,
        path: FilePath | None = None,
        X: Any = None,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> "Page":
        """Write an HTML report that opens offline.

        Parameters
        ----------
        path : path-like or None, default=None
            The file to write. None is report.html.
        X : dataframe, array-like, sparse matrix or None, default=None
            Data to evaluate the model on. None uses the out-of-fold predictions from `fit`.
        y : array-like of shape (n_samples,) or None, default=None
            The target of `X`.
        sample_weight

        Returns
        -------
        Page
            The report, which shows itself in a notebook.
        """
        from fitsmith.report.figures import destination
        from fitsmith.report.model_page import model_page

        check_is_fitted(self)
        if (X is None) != (y is None) or (X is None and sample_weight is not None):
            raise ValueError("To evaluate the model on your own rows, report needs both X and y.")
        path = destination(path)
        if self._has_several_targets:
            return _targets_page(self, X, y, sample_weight).write(path)
        found = _on_out_of_fold(self) if X is None else _on_rows(self, X, y, sample_weight)
        found.effects = _effects(self)
        return model_page(replace(_described(self), code=self._script()), found).write(path)

    def _script(self) -> str | None:
        """Code that fits the model without fitsmith, if there is such."""
        return None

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


def _targets_page(estimator: Any, X: Any, y: Any, sample_weight: Any) -> "Page":
    from fitsmith.report.findings import Predictions
    from fitsmith.report.targets import targets_page

    model, parts = estimator.model_, []
    singles = {id(p): estimator.for_target(at) for at, p in enumerate(model.per_target)}
    importance, scores, baselines = model.record["importance"], {}, {}
    if X is None:
        parts = [(_described(each), _on_out_of_fold(each)) for each in singles.values()]
    else:
        X, y, sample_weight = estimator._rows_to_score(X, y, sample_weight)
        outputs, table = estimator._outputs_and_table(X)
        rows = LabelledRows.of(estimator, outputs, y, sample_weight)
        for part, own, scoring in rows.by_target():
            single = singles[id(part)]
            parts.append((_described(single), _predictions(single, own, scoring)))
        importance = rows.importance(table, estimator.n_jobs, _IMPORTANCE_SECONDS)
        scores = rows.scores()
        metric = next(iter(scores))
        baselines = {metric: mean_score([found.baselines[metric] for _, found in parts])}
    counts = max((found.aggregates for _, found in parts), key=lambda each: each["rows"])
    overall = Predictions(counts, None, scores, baselines, importance, X is not None)
    return targets_page(_described(estimator), overall, parts)


def _described(estimator: Any) -> "ModelSummary":
    from fitsmith.report.findings import ModelSummary

    model, is_several = estimator.model_.private(), estimator._has_several_targets
    classes = None if is_several else estimator.target_.classes
    metric = None if is_several else own_metric(model, estimator.metric)
    return ModelSummary(
        type(estimator).__name__,
        model.family,
        model.target.name,
        None if classes is None else list(map(str, classes)),
        model.record,
        model.describe_inputs(),
        model.describe_winner(),
        ONE_SIDED,
        metric.loss.level if metric and isinstance(metric.loss, Pinball) else None,
        model.positive,
        model.threshold,
        "" if classes is None else describe_origin(model),
        model.decision.costs if model.decision else None,
        bool(model.decision and metric and metric.takes == "labels"),
        levels=model.quantiles.levels if model.quantiles else [],
    )


def _effects(estimator: Any) -> "list[Figure]":
    from fitsmith.report.explanations import dependence_chart

    if not hasattr(estimator, "schema_"):
        return []
    effects = leading_effects(Explainer(estimator.model_.private(), estimator.n_jobs))
    return [dependence_chart(effect) for effect in effects]


def _on_out_of_fold(estimator: Any) -> "Predictions":
    from fitsmith.report.findings import Predictions

    model = estimator.model_
    aggregates, task = model.aggregates, model.target.task
    scores, baselines = dict(aggregates["scores"]), dict(aggregates["baselines"])
    confusion, remark = validation_confusion(model) if task.is_classification else (None, "")
    if confusion is not None:
        (y, labels), weight = confusion[:, :2].T.astype(np.intp), confusion[:, 2]
        for name, metric in built_in_metrics(task, model.positive or 0).items():
            if metric.takes == "labels":
                scores[name] = metric.score(y, labels, weight)
                baselines[name] = metric.baseline(y, weight, task)
    importance = model.record["importance"]
    found = Predictions(aggregates, confusion, scores, baselines, importance, False, remark)
    return replace(found, quantiles=model.quantiles and model.quantiles.validation)


def _on_rows(estimator: Any, X: Any, y: Any, sample_weight: Any) -> "Predictions":
    X, y, sample_weight = estimator._rows_to_score(X, y, sample_weight)
    outputs, table = estimator._outputs_and_table(X)
    scoring = estimator._scoring(outputs, y, sample_weight)
    found, rows = _predictions(estimator, outputs, scoring), known_rows(estimator, scoring)
    found.quantiles = scores_on_rows(estimator.model_, outputs, table, scoring.y, scoring.weight)
    if table is not None and len(rows) > 1:
        table, truth, weight = table.take(rows), scoring.y[rows], scoring.weight[rows]
        found.importance = importance_on_rows(estimator, table, scoring, _IMPORTANCE_SECONDS)
        segments = Segments.of(
            estimator.schema_, table.take, np.arange(len(rows)), found.importance
        )
        found.aggregates["segments"] = segments.worst(truth, outputs[rows], weight)
    return found


def _predictions(estimator: Any, outputs: np.ndarray, scoring: Scoring) -> "Predictions":
    from fitsmith.report.findings import Predictions

    model, outputs, counted = estimator.model_, outputs.astype(float), scoring.weight > 0
    y, weight = scoring.y[counted], scoring.weight[counted]
    if model.target.task.is_classification:
        y = np.minimum(y, model.target.task.n_classes)
    aggregates = aggregate(
        y,
        outputs[counted],
        weight,
        model.class_weights if model.target.task.is_classification else None,
        model.positive,
        rows=len(y),
        weighted=bool((weight != 1).any()),
    )
    confusion = aggregates["classes"] and aggregates["classes"]["confusion"]
    scores, baselines = scoring.scores(outputs), scoring.baselines()
    return Predictions(aggregates, confusion, scores, baselines, None, True)
