"""`AutoClassifier` and `AutoRegressor`: scikit-learn estimators over the search."""

import json
import math
import os
import sys
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from fitsmith.automl.checkpoint import Checkpoint
from fitsmith.automl.conclusion import conclude
from fitsmith.automl.display import LiveProgress, summarise
from fitsmith.automl.model import TableModel
from fitsmith.automl.notices import leak_notices
from fitsmith.automl.plan import Budget
from fitsmith.automl.preparation import check_lengths, prepare, row_weights
from fitsmith.automl.proposals import Menu, Proposer
from fitsmith.automl.search import Search
from fitsmith.evaluation.calibration import decide
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.metrics import built_in_metrics
from fitsmith.tables import Schema, Target
from fitsmith.threads import one_thread
from fitsmith.workers import count_slots


class _AutoEstimator(BaseEstimator):
    """Finds the best ensemble for a table within a budget.

    Parameters
    ----------
    time_budget : seconds for all of `fit`.
    metric : a built-in name, a scikit-learn scorer or its name, or a function of the truth and
        the predictions. The default is log_loss, or rmse for regression.
    n_models : how many candidates to try. It replaces `time_budget`, and makes one seed give one
        result.
    learners : names of the model families to try. The default is all.
    space : a search space of scikit-learn estimators, tried in place of the built-in learners,
        or beside those that `learners` names.
    experience : what past tables taught, from `fitsmith learn`. The default ships with fitsmith.
    cv : a count of folds, a splitter or a list of splits. The default suits the size and budget.
    column_types : how to read some columns, by name or position.
    checkpoint : a folder for finished candidates, from which a rerun carries on.
    n_jobs : worker processes; -1 is every core.
    random_state : the seed.
    verbose : whether to show progress and a summary, on standard error.
    """

    _task: ClassVar[str]

    def __init__(
        self,
        time_budget: float | None = 60,
        metric: Any = None,
        *,
        n_models: int | None = None,
        learners: Any = None,
        space: Any = None,
        experience: Any = None,
        cv: Any = None,
        column_types: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: bool = True,
    ) -> None:
        self.time_budget = time_budget
        self.metric = metric
        self.n_models = n_models
        self.learners = learners
        self.space = space
        self.experience = experience
        self.cv = cv
        self.column_types = column_types
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, blend and calibrate. Rows that share a group are never split apart."""
        budget = self._budget()
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        menu = Menu.of(self.learners, self.space, self.experience, self._task == "classification")
        with LiveProgress(self.verbose) as progress, one_thread():
            schema, table = Schema.infer_and_read(X, self.column_types)
            target = Target.infer(y, self._task)
            codes = target.encode(y)
            check_lengths(table, codes)
            metric = resolve_metric(self.metric, target.classes, codes)
            n_classes = 0 if target.classes is None else len(target.classes)
            problem, notices = prepare(
                X,
                table,
                codes,
                n_classes,
                metric,
                budget,
                sample_weight=sample_weight,
                groups=groups,
                cv=self.cv,
                seed=seed,
            )
            del table  # the problem has its own copy, in another order
            notices = [*schema.notices, *notices, *leak_notices(problem, schema)]
            checkpoint = None
            if self.checkpoint is not None:
                identity = [problem.fingerprint, schema.to_json(), menu.describe()]
                checkpoint = Checkpoint(self.checkpoint, identity)
            proposer = Proposer(menu, problem, budget)
            search = Search(problem, proposer, budget, checkpoint, own_splits=self.cv is not None)
            search.run(progress.show)
            notices += checkpoint.notices if checkpoint else []
            close = partial(conclude, search, schema, target, self._plain_settings(), notices)
            try:
                self._adopt(close())
            except KeyboardInterrupt:  # it came a moment too late to end the search
                self._adopt(close())
        if self.verbose:
            print(self.summary(), file=sys.stderr)
        return self

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> dict[str, float]:
        """The fitted metric, then every other built-in one, on these rows."""
        outputs, classes = self._outputs(X), self.target_.classes
        truth = self.target_.encode(y, allow_unseen=True)
        check_lengths(outputs, truth)
        weight = row_weights(sample_weight, len(truth))
        shown = {"values": outputs}
        positive = self.model_.record["positive"]
        metrics = built_in_metrics(0 if classes is None else len(classes), positive)
        if classes is not None:
            shown = {"probabilities": outputs, "labels": self._decide(outputs)}
            if (truth < 0).any():  # a class that fitting never saw: it was given no chance
                truth = np.where(truth < 0, len(classes), truth)
                shown["probabilities"] = np.column_stack([outputs, np.zeros(len(truth))])
                classes = np.append(classes.astype(object), "(unseen)")
        if self.metric is not None and self.metric_ not in metrics:
            metrics[self.metric_] = resolve_metric(self.metric, classes, truth)
        ordered = sorted(metrics.values(), key=lambda metric: metric.name != self.metric_)
        return {m.name: m.measure(truth, shown[m.takes], weight) for m in ordered}

    def leaderboard(self) -> pd.DataFrame:
        """A row for each candidate, the best score first, with its weight in the ensemble."""
        check_is_fitted(self)
        record = self.model_.record
        board = pd.DataFrame(record["leaderboard"])
        order = {"ascending": not record["greater_is_better"], "kind": "stable"}
        return board.sort_values("score", ignore_index=True, **order)

    def summary(self) -> str:
        """How each column was read, what won, the validation score and any notices."""
        check_is_fitted(self)
        return summarise(self.model_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, that `fitsmith.load` opens."""
        check_is_fitted(self)
        self.model_.save(path)

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict(self.schema_.read(X, type(self).__name__), self.n_jobs)

    def _decide(self, chances: np.ndarray) -> np.ndarray:
        return decide(chances, np.asarray(self.model_.blend.favour))

    def _budget(self) -> Budget:
        slots = count_slots(self.n_jobs)
        if self.n_models is not None:
            if not isinstance(self.n_models, Integral) or self.n_models < 1:
                raise ValueError(f"n_models must be a whole number above 0; got {self.n_models!r}.")
            return Budget(n_models=int(self.n_models), slots=slots)
        if not isinstance(self.time_budget, Real) or not 0 < float(self.time_budget) < math.inf:
            raise ValueError(f"time_budget must be seconds above 0; got {self.time_budget!r}.")
        return Budget(float(self.time_budget), slots=slots)

    def _plain_settings(self) -> dict[str, Any]:
        """The parameters that can go in a model file: no code, no paths and no row numbers."""
        settings = {}
        for name, value in self.get_params(deep=False).items():
            is_private = name in ("checkpoint", "experience", "space")
            if not is_private and (name != "cv" or isinstance(value, int)):
                with suppress(TypeError):
                    json.dumps(value)
                    settings[name] = value
        return settings

    def _adopt(self, model: TableModel) -> None:
        self.model_ = model
        self.schema_, self.target_ = model.schema, model.target
        self.n_features_in_ = model.schema.n_columns
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if model.target.classes is not None:
            self.classes_ = model.target.classes
        self.metric_ = model.record["metric"]
        self.validation_score_ = model.record["score"]
        self.notices_ = model.record["notices"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


class AutoClassifier(ClassifierMixin, _AutoEstimator):
    __doc__ = _AutoEstimator.__doc__
    _task = "classification"

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated chances, with a column for each of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        """Labels, by the threshold that suits the metric."""
        codes = self._decide(self._outputs(X))
        return self.target_.decode(codes)


class AutoRegressor(RegressorMixin, _AutoEstimator):
    __doc__ = _AutoEstimator.__doc__
    _task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with the target read as `fit` reads it."""
        check_is_fitted(self)
        return super().score(X, self.target_.encode(y), sample_weight)


def load(path: str | os.PathLike[str]) -> AutoClassifier | AutoRegressor:
    """Open a saved model. No code from the file is run."""
    model = TableModel.load(path)
    kind = AutoRegressor if model.target.classes is None else AutoClassifier
    estimator = kind(**model.settings)
    estimator._adopt(model)
    return estimator
