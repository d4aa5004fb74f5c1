"""`PipelineClassifier` and `PipelineRegressor`: evolve one scikit-learn pipeline."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fitsmith.data.words import listing
from fitsmith.estimators.base import Classifier, Regressor
from fitsmith.estimators.docstrings import documented
from fitsmith.estimators.rows import TrainingRows
from fitsmith.estimators.tabular import FitArguments, TabularEstimator
from fitsmith.persistence.atomic import atomic_write
from fitsmith.pipelines.catalogue import checked_operators
from fitsmith.pipelines.conclusion import conclude, refuse_if_all_failed
from fitsmith.pipelines.final_fit import FinalFit
from fitsmith.pipelines.model import PipelineModel
from fitsmith.pipelines.plan import plan_evaluation
from fitsmith.pipelines.preprocessor import Preprocessor, design_preprocessor
from fitsmith.pipelines.retraining import retrain
from fitsmith.pipelines.script import write_script
from fitsmith.pipelines.search import PipelineSearch
from fitsmith.pipelines.training import Training, counts_as_copies, with_validation
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.progress import Progress
from fitsmith.runtime.signatures import CVSpec, MetricSpec, RandomStateSpec, SchedulerSpec
from fitsmith.runtime.threads import one_thread

_FOLDS = 5
"""scikit-learn's default, which users of a pipeline expect."""
_LARGEST_SIZE = 30
"""The most that `max_size` may be. A pipeline of more operators is no longer readable."""
_LARGEST_TARGET = 1e150
"""The sum of many squares of a larger one is infinite."""
_SEEDS = 10_000  # short ones, as the script shows them


class _PipelineEstimator(TabularEstimator):
    """What `PipelineClassifier` and `PipelineRegressor` share."""

    _worker_modules = (__name__,)

    def __init__(
        self,
        time_budget: float | None = 60,
        metric: MetricSpec | None = None,
        *,
        n_models: int | None = None,
        max_size: int = 8,
        operators: Sequence[str] | None = None,
        cv: CVSpec | None = None,
        time: str | int | None = "auto",
        column_types: Mapping[Any, str] | None = None,
        n_jobs: int | None = -1,
        scheduler: SchedulerSpec | None = None,
        memory_limit: float | str | None = None,
        random_state: RandomStateSpec | None = 0,
        verbose: bool = True,
    ) -> None:
        self.time_budget = time_budget
        self.metric = metric
        self.n_models = n_models
        self.max_size = max_size
        self.operators = operators
        self.cv = cv
        self.time = time
        self.column_types = column_types
        self.n_jobs = n_jobs
        self.scheduler = scheduler
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @documented
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, validation: Any = None
    ) -> Self:
        """Evolve pipelines, and fit the best one on all the rows.

        Parameters
        ----------
        X, y, sample_weight, groups, validation

        Returns
        -------
        self
            The fitted estimator.
        """
        budget, seed = self._budget(), self._seed() % _SEEDS
        self._check(validation)
        operators = checked_operators(self.operators)
        if not isinstance(self.max_size, Integral) or not 1 <= self.max_size <= _LARGEST_SIZE:
            raise ValueError(
                f"max_size must be a whole number from 1 to {_LARGEST_SIZE}; got {self.max_size!r}."
            )
        with Progress(budget, self.verbose) as progress, one_thread():
            rows, training, preprocessor = self._prepare(
                FitArguments(X, y, sample_weight, groups, validation, self.cv), seed
            )
            own_splits, max_size = self.cv is not None, int(self.max_size)
            evaluator = plan_evaluation(
                rows, training, preprocessor, budget, own_splits, operators, max_size
            )
            search = PipelineSearch(evaluator, budget, progress)
            search.run()
            refuse_if_all_failed(search)
            fitted = FinalFit(search).run()
        settings = self._plain_settings()
        return self._finish(partial(conclude, search, fitted, settings, rows))

    def _rows_fitted(self) -> int:
        return int(self.model_.recipe.n_rows)

    def _refitted(self, arguments: FitArguments, budget: Budget) -> PipelineModel:
        with one_thread():
            prepared = self._prepare(arguments, self.model_.recipe.seed)
            own_splits, settings = self.cv is not None, self._plain_settings()
            return retrain(self.model_, *prepared, budget, own_splits, settings)

    def _prepare(
        self, arguments: FitArguments, seed: int
    ) -> tuple[TrainingRows, Training, Preprocessor]:
        # With no budget: rows are sampled later, in a way that a script can repeat.
        X, read = self._read_rows(arguments, Budget(), seed, _FOLDS)
        if (largest := np.abs(read.y).max()) > _LARGEST_TARGET:
            raise ValueError(
                f"The target reaches {largest:.3g}, and scikit-learn's steps overflow above "
                f"{_LARGEST_TARGET:g}. Rescale it, or leave out any rows where it means missing."
            )
        time = read.timeline.name if read.timeline else None
        preprocessor, table = design_preprocessor(X, read.schema, read.table, read.task, seed, time)
        given = replace(read, schema=preprocessor.tidier.schema, table=table)
        if read.validation:
            unused = set(read.schema.used_names).difference(given.schema.used_names)
            given.validation = read.validation.without(unused, read.schema)
        rows = counts_as_copies(given)
        training = Training.of(rows, preprocessor.tidier, seed, repeated=rows is not given)
        return *with_validation(rows, training), preprocessor

    @property
    def best_pipeline_(self) -> Pipeline:
        """The fitted pipeline in use. It takes the raw columns, and needs no fitsmith.

        A loaded or unpickled model has none. Fit the script that `export` writes instead.
        """
        check_is_fitted(self)
        return self.model_.pipeline

    def pareto_front(self) -> pd.DataFrame:
        """List the pipelines that no other beats on both score and size.

        Returns
        -------
        pandas.DataFrame
            Each pipeline's name, size and score, and whether it is in use. The smallest is first.
        """
        board = self.leaderboard()
        front = board[board["on_front"]].sort_values("size", ignore_index=True)
        return front[["model", "size", "score", "pipeline"]].assign(chosen=front["weight"] > 0)

    def pick(self, model: str | int) -> Self:
        """Use another pipeline of the Pareto front from now on.

        Parameters
        ----------
        model : str or int
            Its name in `pareto_front`, or a size, for the best pipeline that is no larger.

        Returns
        -------
        self
            The fitted estimator.
        """
        front = self.pareto_front()
        if isinstance(model, Integral) and (small := front[front["size"] <= model]).size:
            model = small["model"].iloc[-1]
        if not isinstance(model, str) or model not in self.model_.choices:
            raise ValueError(
                f"pick takes a size from 1 up, or one of {listing(front['model'].tolist(), 10)}; "
                f"got {model!r}."
            )
        self._adopt(self.model_.choosing(model))
        return self

    def _script(self) -> str:
        model = self.model_.private()
        if model.positive is None:  # a script has no costs for many classes, as the page says
            model = replace(model, decision=None)
        return write_script(model)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a script that builds, fits and applies the pipeline in use, without fitsmith.

        Parameters
        ----------
        path : path-like
            The script's file. An existing file is replaced only if its name ends in .py.
        """
        check_is_fitted(self)
        if (old := Path(path)).suffix != ".py" and old.is_file() and old.stat().st_size:
            raise ValueError(f"{old} exists and is not a script. Choose a name that ends in .py.")
        script = write_script(self.model_)
        if self.model_.choice.is_redacted:
            warnings.warn(
                "The model file left out some rare spellings, so the script may read those few "
                "cells differently. Export before saving to keep them.",
                stacklevel=2,
            )
        with atomic_write(path) as file:
            file.write(script.encode())


@documented
class PipelineClassifier(Classifier, _PipelineEstimator):
    """Evolve one scikit-learn pipeline for classification, within a time budget.

    The fitted estimator keeps the training rows in memory. Its model file and pickle hold none.

    Parameters
    ----------
    time_budget, metric, n_models, max_size, operators, cv, time, column_types
    n_jobs, scheduler, memory_limit, random_state, verbose

    Attributes
    ----------
    best_pipeline_, classes_, metric_, validation_score_, notices_, model_, target_
    positive_class_, threshold_, oof_predictions_
    schema_, n_features_in_, feature_names_in_, feature_importances_

    See Also
    --------
    AutoClassifier : Finds an ensemble, which is usually more accurate.
    """


@documented
class PipelineRegressor(Regressor, _PipelineEstimator):
    """Evolve one scikit-learn pipeline for regression, within a time budget.

    The fitted estimator keeps the training rows in memory. Its model file and pickle hold none.

    Parameters
    ----------
    time_budget, metric, n_models, max_size, operators, cv, time, column_types
    n_jobs, scheduler, memory_limit, random_state, verbose

    Attributes
    ----------
    best_pipeline_, metric_, validation_score_, notices_, model_, target_, oof_predictions_
    schema_, n_features_in_, feature_names_in_, feature_importances_

    See Also
    --------
    AutoRegressor : Finds an ensemble, which is usually more accurate.
    """
