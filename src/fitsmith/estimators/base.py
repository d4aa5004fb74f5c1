"""The methods that every estimator has, whatever it searches."""

import copy
import json
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from fitsmith.data import Table, check_lengths
from fitsmith.estimators.display import summarise
from fitsmith.estimators.docstrings import documented
from fitsmith.estimators.exporting import export_onnx
from fitsmith.estimators.model import Model
from fitsmith.estimators.quantiles import named_scores, scores_on_rows
from fitsmith.estimators.reporting import Reporting
from fitsmith.estimators.scoring import Scoring
from fitsmith.estimators.several import LabelledRows, aligned_out_of_fold
from fitsmith.estimators.thresholds import of_positive_class, set_decision
from fitsmith.estimators.uncertainty import intervals_of, label_sets_of
from fitsmith.estimators.weights import row_weights
from fitsmith.runtime import clock, count_slots
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.cluster.address import TakesScheduler
from fitsmith.runtime.downloads import is_folder
from fitsmith.runtime.memory import memory_bytes
from fitsmith.runtime.signatures import FilePath

_NEVER_STORED = ("checkpoint", "experience", "space", "scheduler", "backbones")
"""Parameters that name a place on the user's machine or network, or hold code."""


class Estimator(Reporting, TakesScheduler, BaseEstimator, ABC):
    """A subclass has the parameters below, a `fit` that ends in `_finish`, and `_outputs`."""

    time_budget: float | None
    n_models: int | None
    metric: Any
    n_jobs: int | None
    scheduler: Any
    memory_limit: float | str | None
    random_state: Any
    verbose: bool
    _task: ClassVar[str]
    _worker_modules: ClassVar[tuple[str, ...]] = ()

    @documented
    def evaluate(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> dict[str, float]:
        """Score the model on labelled data.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        dict of str to float
            The score by metric: the fitted one first, then every built-in one that suits the
            target. With several targets, each is the mean over them. With `quantiles`, the
            pinball losses of `predict_quantiles` follow.
        """
        X, y, sample_weight = self._rows_to_score(X, y, sample_weight)
        outputs, table = self._outputs_and_table(X)
        if self._has_several_targets:
            return LabelledRows.of(self, outputs, y, sample_weight).scores()
        scoring = self._scoring(outputs, y, sample_weight)
        of_quantiles = scores_on_rows(self.model_, outputs, table, scoring.y, scoring.weight)
        return scoring.scores(outputs) | named_scores(self.model_, of_quantiles)

    @property
    def _has_several_targets(self) -> bool:
        check_is_fitted(self)
        return bool(self.target_.task.has_several_targets)

    def _rows_to_score(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        return [X, y, sample_weight]

    def _scoring(self, outputs: np.ndarray, y: Any, sample_weight: Any) -> Scoring:
        target = self.target_.with_unseen(y)
        truth = target.encode(y)
        check_lengths(outputs, truth)
        weight = row_weights(sample_weight, len(truth))
        return Scoring(self.model_, self.metric, truth, weight, target.classes)

    def leaderboard(self) -> pd.DataFrame:
        """List the candidates that were tried.

        Returns
        -------
        pandas.DataFrame
            Each candidate's validation score, status and weight in the final model. The best is
            first.
        """
        check_is_fitted(self)
        record = self.model_.record
        board = pd.DataFrame(record["leaderboard"])
        order = {"ascending": not record["greater_is_better"], "kind": "stable"}
        return board.sort_values("score", ignore_index=True, **order)

    @property
    def oof_predictions_(self) -> np.ndarray:
        """The out-of-fold probabilities or values, with a row for each row given to `fit`.

        A row that was never validated has NaN. They are kept in memory only.
        """
        check_is_fitted(self)
        if self.model_.per_target[0].out_of_fold is None:
            raise AttributeError(
                "oof_predictions_ exists only on the estimator that was fitted. A saved or pickled "
                "model holds no row's prediction, so store them yourself before saving."
            )
        if self._has_several_targets:
            return aligned_out_of_fold(self.model_)
        return self.model_.out_of_fold.aligned()

    def summary(self) -> str:
        """Describe the fit in words.

        Returns
        -------
        str
            How the input was read, what won, the validation score and any notices.
        """
        check_is_fitted(self)
        return summarise(self.model_)

    def save(self, path: FilePath) -> None:
        """Write the model to one file, which `fitsmith.load` opens.

        Parameters
        ----------
        path : path-like
            The file. An existing model file is replaced atomically.
        """
        check_is_fitted(self)
        self.model_.save(path)

    def export_onnx(self, path: FilePath, rename: Mapping[str, str] | None = None) -> None:
        """Write the model as one ONNX graph, from raw columns or pixels to predictions.

        The graph runs in onnxruntime without fitsmith. It is compared with the model on made-up
        rows first, and is written only if they agree.

        Parameters
        ----------
        path : path-like
            The file. An existing ONNX file is replaced atomically.
        rename : dict of str to str, optional
            Other names for some columns' inputs. A column that is named like an output needs one.
        """
        check_is_fitted(self)
        export_onnx(self.model_, path, rename)

    @abstractmethod
    def _outputs(self, X: Any) -> np.ndarray:
        """Class probabilities, or values. Raises `NotFittedError` before a fit."""

    def _outputs_and_table(self, X: Any) -> tuple[np.ndarray, Table | None]:
        """With the columns that were read, if X has any."""
        return self._outputs(X), None

    def _budget(self) -> Budget:
        """Checks the limits, and starts the clock."""
        started = clock.now()  # reaching a cluster counts too
        if self.n_models is not None:
            if not isinstance(self.n_models, Integral) or self.n_models < 1:
                raise ValueError(f"n_models must be a whole number above 0; got {self.n_models!r}.")
        elif not isinstance(self.time_budget, Real) or not 0 < float(self.time_budget) < math.inf:
            raise ValueError(f"time_budget must be seconds above 0; got {self.time_budget!r}.")
        return Budget(
            math.inf if self.n_models else float(self.time_budget or 0),
            self.n_models and int(self.n_models),
            count_slots(self.n_jobs, self.scheduler),
            self.scheduler,
            memory_bytes(self.memory_limit),
            started,
            self._worker_modules,
        )

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _plain_settings(self) -> dict[str, Any]:
        """The parameters that can go in a model file: no code, no paths and no row numbers."""
        settings = {}
        for name, value in self.get_params(deep=False).items():
            if name == "pretrained" and isinstance(value, str) and is_folder(value):
                continue
            if name not in _NEVER_STORED and (name != "cv" or isinstance(value, int)):
                with suppress(TypeError):
                    json.dumps(value)
                    settings[name] = value
        return settings

    def _finish(self, conclude: Callable[[], Model]) -> Self:
        try:
            model = conclude()
        except KeyboardInterrupt:  # it came a moment too late to end the search
            model = conclude()
        self._adopt(model)
        if self.verbose:
            print(self.summary(), file=sys.stderr)
        return self

    def _adopt(self, model: Any) -> None:
        """Set the fitted attributes, after a fit or from a file."""
        self.model_, self.target_ = model, model.target
        if model.target.classes is not None:
            self.classes_ = model.target.classes
        self.metric_ = model.record["metric"]
        self.validation_score_ = model.record["score"]
        self.notices_ = model.record["notices"]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")


class MultiTargetEstimator(Estimator):
    """One whose `y` may have several columns."""

    def for_target(self, target: str | int) -> Self:
        """Take one of several targets, to inspect, adjust, save or export it alone.

        Parameters
        ----------
        target : str or int
            The name or position of a column of `y`.

        Returns
        -------
        estimator
            A fitted estimator for that target. A threshold that is set on it holds here too.
        """
        if not self._has_several_targets:
            raise ValueError("for_target needs a model that was fitted to several target columns.")
        single = copy.copy(self)
        single._adopt(self.model_.per_target[self.target_.position(target)])
        return single

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    _task = "classification"

    @documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, n_labels)
            The probabilities, in the order of `classes_`. With several labels, that of each
            one's second class, such as 1.
        """
        return self._outputs(X)

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict class labels, by the rule that suits the metric or that `set_threshold` gave.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            The labels.
        """
        return self.labels_of(self._outputs(X))

    @documented
    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Measure the accuracy.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        float
            The share of rows whose label is right, or all of whose labels are.
        """
        if self._has_several_targets:
            return self.evaluate(X, y, sample_weight)["subset_accuracy"]
        return super().score(X, y, sample_weight)

    @documented
    def predict_set(self, X: Any, coverage: float = 0.9) -> list[list[Any]]:
        """Predict the plausible labels of each row, as calibrated on out-of-fold predictions.

        Parameters
        ----------
        X
        coverage : float, default=0.9
            The least share of new rows whose set should hold their true label.

        Returns
        -------
        list of lists
            For each row, one or more labels. The most probable is first. With several targets,
            each row has such a list for each of them.
        """
        probabilities = self._outputs(X)
        return label_sets_of(self.model_, probabilities, coverage)

    @property
    def positive_class_(self) -> Any:
        """Of two classes, the one that `threshold_`, precision and recall are about."""
        classes = [each.target.classes[each.positive] for each in self._binary("positive_class_")]
        return classes if self._has_several_targets else classes[0]

    @property
    def threshold_(self) -> Any:
        """The probability of `positive_class_` from which `predict` gives that class."""
        thresholds = [float(each.threshold) for each in self._binary("threshold_")]
        return np.array(thresholds) if self._has_several_targets else thresholds[0]

    def _binary(self, attribute: str) -> list[Any]:
        """The model of each target."""
        check_is_fitted(self)
        if self.model_.per_target[0].positive is None:
            raise AttributeError(f"{attribute} needs two classes; there are {len(self.classes_)}.")
        return list(self.model_.per_target)

    def set_threshold(
        self,
        threshold: float | None = None,
        *,
        precision: float | None = None,
        recall: float | None = None,
        costs: Any = None,
        label: Any = None,
    ) -> Self:
        """Change how probabilities become labels, with no new fit.

        Give one rule, or none to go back to the rule that `fit` chose. The rule is used by
        `predict`, `evaluate` and `report`, and is saved and exported with the model. With several
        labels, each gets its own rule, and a number may also be a list with one for each label.

        Parameters
        ----------
        threshold : float or None, default=None
            Predict `label` when its probability is at least this.
        precision : float or None, default=None
            Take the threshold with the best recall that has this precision on the out-of-fold rows.
        recall : float or None, default=None
            Take the highest threshold that has this recall on the out-of-fold rows.
        costs : array-like of shape (n_classes, n_classes), dataframe, dict or None, default=None
            Predict the label with the least expected cost, for any number of classes. Rows are
            true classes and columns are predicted ones, in the order of `classes_` or named
            after them. Two classes also take {"false_positive": 1, "false_negative": 5}.
        label : class label or None, default=None
            The class that `threshold` is about. None is `positive_class_`, with a warning if
            that is not `classes_[1]` and the metric did not name it.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_is_fitted(self)
        threshold = of_positive_class(self.model_, threshold, label)
        set_decision(
            self.model_, threshold=threshold, precision=precision, recall=recall, costs=costs
        )
        return self

    def labels_of(self, chances: np.ndarray) -> np.ndarray:
        """Turn probabilities into the labels that `predict` gives, without predicting again.

        Parameters
        ----------
        chances : ndarray of shape (n_samples, n_classes)
            The result of `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        check_is_fitted(self)
        return self.model_.labels_or_values(chances)


class Regressor(RegressorMixin, Estimator):
    _task = "regression"

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the target.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predicted values.
        """
        return self._outputs(X)

    @documented
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a range for each row's target, as calibrated on out-of-fold predictions.

        Parameters
        ----------
        X
        coverage : float, default=0.9
            The share of new rows whose interval should hold their true value.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and the upper ends. The prediction lies between them.
        """
        predictions, table = self._outputs_and_table(X)
        return intervals_of(self.model_, predictions, table, coverage)

    @documented
    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Measure R², the coefficient of determination, with `y` read as `fit` reads it.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        float
            1 for perfect predictions, and 0 for those as good as the mean. With several targets,
            it is the mean over them.
        """
        if self._has_several_targets:
            return self.evaluate(X, y, sample_weight)["r2"]
        return super().score(X, self.target_.encode(y), sample_weight)
