"""`AutoClassifier` and `AutoRegressor`: scikit-learn estimators over the search."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fitsmith.data.targets import has_several_columns
from fitsmith.estimators.base import Classifier, MultiTargetEstimator, Regressor
from fitsmith.estimators.docstrings import documented
from fitsmith.estimators.model import Model
from fitsmith.estimators.quantiles import quantiles_of
from fitsmith.estimators.tabular import FitArguments, TabularEstimator
from fitsmith.learners import (
    walking,  # noqa: F401 (now, so that no prediction waits for it)
)
from fitsmith.meta.experience import Experience
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.signatures import CVSpec, FilePath, MetricSpec, RandomStateSpec, SchedulerSpec
from fitsmith.runtime.threads import one_thread
from fitsmith.space import SpaceSpec
from fitsmith.tabular.model import TableModel
from fitsmith.tabular.proposals import SearchOptions
from fitsmith.tabular.retraining import rows_of
from fitsmith.tabular.run import FitRun, RefitRun
from fitsmith.tabular.several.run import search_targets


class _AutoEstimator(MultiTargetEstimator, TabularEstimator):
    """What `AutoClassifier` and `AutoRegressor` share."""

    _worker_modules = ("fitsmith.tabular.ready",)

    def __init__(
        self,
        time_budget: float | None = 60,
        metric: MetricSpec | None = None,
        *,
        n_models: int | None = None,
        learners: str | Sequence[str] | None = None,
        space: SpaceSpec | None = None,
        experience: Experience | FilePath | None = None,
        pretrained: bool | FilePath = True,
        max_latency_ms: float | None = None,
        monotone: Mapping[Any, int] | None = None,
        cv: CVSpec | None = None,
        time: str | int | None = "auto",
        column_types: Mapping[Any, str] | None = None,
        checkpoint: FilePath | None = None,
        n_jobs: int | None = -1,
        scheduler: SchedulerSpec | None = None,
        memory_limit: float | str | None = None,
        random_state: RandomStateSpec | None = 0,
        verbose: bool = True,
    ) -> None:
        self.time_budget = time_budget
        self.metric = metric
        self.n_models = n_models
        self.learners = learners
        self.space = space
        self.experience = experience
        self.pretrained = pretrained
        self.max_latency_ms = max_latency_ms
        self.monotone = monotone
        self.cv = cv
        self.time = time
        self.column_types = column_types
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.scheduler = scheduler
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @documented
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, validation: Any = None
    ) -> Self:
        """Search for models, then blend and calibrate the best.

        Parameters
        ----------
        X, y, sample_weight, groups, validation

        Returns
        -------
        self
            The fitted estimator.
        """
        budget, has_several_targets = self._budget(), has_several_columns(y)
        self._check(validation, has_several_targets)
        options = SearchOptions.of(
            self.learners, self.space, self.experience, self._task == "classification"
        )
        arguments = FitArguments(X, y, sample_weight, groups, validation, self.cv)
        conclusion: Callable[[], Model]
        if has_several_targets:
            conclusion = search_targets(self, arguments, options, budget, self._seed())
        else:
            conclusion = FitRun(self, options)(arguments, budget)
        # OpenBLAS restarts its threads here after the forks, and they spin for a tenth of a second.
        # That is better spent beside the closing steps than beside the user's first prediction.
        with one_thread():
            return self._finish(conclusion)

    def _rows_fitted(self) -> int:
        return rows_of(self.model_)

    def _refitted(self, arguments: FitArguments, budget: Budget) -> TableModel:
        conclusion = RefitRun(self)(arguments, budget)
        with one_thread():
            model = conclusion()
        model.record["seconds"] = budget.elapsed
        return model


_SHARED_PARAMETERS = _AutoEstimator._get_param_names()


@documented
class AutoClassifier(Classifier, _AutoEstimator):
    """Find the best ensemble of classifiers for a table, within a time budget.

    Candidates are cross-validated, and the best are blended by their out-of-fold predictions.

    Parameters
    ----------
    time_budget, metric, n_models, learners, space, experience, pretrained, max_latency_ms
    monotone, cv
    time, column_types, checkpoint, n_jobs, scheduler, memory_limit, random_state, verbose

    Attributes
    ----------
    classes_, metric_, validation_score_, notices_, model_, target_
    positive_class_, threshold_, oof_predictions_
    schema_, n_features_in_, feature_names_in_, feature_importances_

    See Also
    --------
    PipelineClassifier : Finds one plain scikit-learn pipeline.
    """


@documented
class AutoRegressor(Regressor, _AutoEstimator):
    """Find the best ensemble of regressors for a table, within a time budget.

    Candidates are cross-validated, and the best are blended by their out-of-fold predictions.

    Parameters
    ----------
    time_budget, metric, quantiles
    n_models, learners, space, experience, pretrained, max_latency_ms, monotone, cv
    time, column_types, checkpoint, n_jobs, scheduler, memory_limit, random_state, verbose

    Attributes
    ----------
    metric_, validation_score_, notices_, model_, target_, oof_predictions_
    schema_, n_features_in_, feature_names_in_, feature_importances_

    See Also
    --------
    PipelineRegressor : Finds one plain scikit-learn pipeline.
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        metric: MetricSpec | None = None,
        *,
        quantiles: Sequence[float] | None = None,
        n_models: int | None = None,
        learners: str | Sequence[str] | None = None,
        space: SpaceSpec | None = None,
        experience: Experience | FilePath | None = None,
        pretrained: bool | FilePath = True,
        max_latency_ms: float | None = None,
        monotone: Mapping[Any, int] | None = None,
        cv: CVSpec | None = None,
        time: str | int | None = "auto",
        column_types: Mapping[Any, str] | None = None,
        checkpoint: FilePath | None = None,
        n_jobs: int | None = -1,
        scheduler: SchedulerSpec | None = None,
        memory_limit: float | str | None = None,
        random_state: RandomStateSpec | None = 0,
        verbose: bool = True,
    ) -> None:
        shared = {name: value for name, value in locals().items() if name in _SHARED_PARAMETERS}
        super().__init__(**shared)
        self.quantiles = quantiles

    @documented
    def predict_quantiles(self, X: Any) -> np.ndarray:
        """Predict the quantiles of each row's target that `quantiles` asked for.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            In the order of `quantiles`. A higher quantile is never below a lower one.
        """
        predictions, table = self._outputs_and_table(X)
        return quantiles_of(self.model_, predictions, table)
