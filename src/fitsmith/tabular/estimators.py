"""`AutoClassifier` and `AutoRegressor`: scikit-learn estimators over the search."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from fitsmith.data.targets import has_several_columns
from fitsmith.estimators.base import Classifier, Regressor
from fitsmith.estimators.docstrings import documented
from fitsmith.estimators.model import Model
from fitsmith.estimators.monotone import check_learners
from fitsmith.estimators.quantiles import checked_levels, quantiles_of
from fitsmith.estimators.tabular import FitArguments, TabularEstimator
from fitsmith.estimators.uncertainty import time_parts
from fitsmith.evaluation.background import draft_backgrounds
from fitsmith.learners import (
    DEFAULT_LEARNERS,
    walking,  # noqa: F401 (now, so that no prediction waits for it)
)
from fitsmith.meta.experience import Experience
from fitsmith.runtime import clock
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.progress import Progress
from fitsmith.runtime.signatures import CVSpec, FilePath, MetricSpec, RandomStateSpec, SchedulerSpec
from fitsmith.runtime.threads import one_thread
from fitsmith.space import SpaceSpec
from fitsmith.tabular.checkpoint import CheckpointFolder
from fitsmith.tabular.conclusion import conclude
from fitsmith.tabular.latency import LatencyLimit, check_latency
from fitsmith.tabular.model import TableModel
from fitsmith.tabular.preparation import prepare, share_memory
from fitsmith.tabular.pretrained import TextEncoding, add_as_before
from fitsmith.tabular.proposals import CandidateSampler, SearchOptions
from fitsmith.tabular.quantiles import before_quantiles, resist_outliers, with_quantiles
from fitsmith.tabular.retraining import Member, Retraining, members_of, rows_of
from fitsmith.tabular.search import EnsembleSearch
from fitsmith.tabular.several.run import search_targets


class _AutoEstimator(TabularEstimator):
    """What `AutoClassifier` and `AutoRegressor` share."""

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
        budget = self._budget()
        options = SearchOptions.of(
            self.learners, self.space, self.experience, self._task == "classification"
        )
        conclusion: Callable[[], Model]
        if not has_several_columns(y):
            arguments = FitArguments(X, y, sample_weight, groups, validation)
            conclusion = self._search(arguments, budget, options)
        elif validation is None:
            given = X, y, sample_weight, groups
            conclusion = search_targets(self, *given, options, budget, self._seed())
        else:
            raise ValueError("validation needs a single target, and y has several columns.")
        # OpenBLAS restarts its threads here after the forks, and they spin for a tenth of a second.
        # That is better spent beside the closing steps than beside the user's first prediction.
        with one_thread():
            return self._finish(conclusion)

    def _rows_fitted(self) -> int:
        return rows_of(self.model_)

    def _refitted(self, arguments: FitArguments, budget: Budget) -> TableModel:
        members, notices = members_of(self.model_)
        conclusion = self._search(arguments, budget, members)
        with one_thread():
            model = conclusion()
        model.record["notices"] += notices
        model.record["seconds"] = budget.elapsed
        return model

    def _search(
        self, arguments: FitArguments, budget: Budget, wanted: SearchOptions | list[Member]
    ) -> Callable[[], TableModel]:
        """Try what the options allow, or train the members again. The result makes the model."""
        seed, like = self._seed(), None if isinstance(wanted, SearchOptions) else self.model_
        check_latency(self.max_latency_ms)
        levels = checked_levels(getattr(self, "quantiles", None))
        if levels and self.monotone:
            raise ValueError("quantiles cannot be constrained. Leave out quantiles or monotone.")
        if levels and arguments.validation is not None:
            raise ValueError("quantiles are trained on the scored rows. Leave out validation.")
        encoding = TextEncoding(False if like else self.pretrained)
        with Progress(budget, self.verbose) as progress, one_thread():
            X, rows = self._read_rows(arguments, budget, seed, monotone=self.monotone, like=like)
            if levels and self.metric is None and not like:
                resist_outliers(rows)
            if rows.monotone:
                check_learners(_named_learners(wanted))
            settings = self._plain_settings() | {"monotone": rows.monotone or None}
            problem = prepare(rows, budget, seed)
            schema, target, notices = rows.schema, rows.target, rows.notices
            given = rows.given.moved(problem.places)
            drafts = draft_backgrounds(schema, rows.table, rows.y, rows.weight, seed)
            time = time_parts(rows)
            del rows  # the problem has its own copy, in another order
            if like:
                add_as_before(like.features, like.schema, problem, schema, budget)
            else:
                notices += encoding.add_to(problem, schema, budget)
            budget = share_memory(problem, budget)
            checkpoint = limit = None
            if self.max_latency_ms is not None:
                limit = LatencyLimit(self.max_latency_ms, problem, schema, X)
            if isinstance(wanted, SearchOptions):
                if self.checkpoint is not None:
                    identity: list[Any] = [problem.fingerprint, repr(schema), wanted.describe()]
                    identity += problem.features.embedded
                    checkpoint = CheckpointFolder(self.checkpoint, identity)
                share = before_quantiles(problem, budget) if levels else budget
                sampler = CandidateSampler(wanted, problem, share)
                search = EnsembleSearch(problem, sampler, share, progress, checkpoint, limit)
            else:
                search = Retraining(wanted, problem, budget, progress, limit)
            search.run()
        notices += checkpoint.notices if checkpoint else []
        finish = partial(conclude, search, schema, target, settings, notices, given, drafts, time)
        if not levels:
            return finish
        # A refit has no deadline, so its quantiles get their time however long the members took.
        budget = replace(budget, started=clock.now()) if like else budget
        return partial(with_quantiles, finish, levels, problem, budget, time)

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


_SHARED_PARAMETERS = _AutoEstimator._get_param_names()


def _named_learners(wanted: SearchOptions | list[Member]) -> list[str]:
    """Those that cannot simply be left out of a search, as the default ones can."""
    if isinstance(wanted, list):
        return [member.candidate.learner for member in wanted]
    return ["scikit"] * bool(wanted.space) + wanted.learners * (wanted.learners != DEFAULT_LEARNERS)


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
