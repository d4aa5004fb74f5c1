"""`PipelineClassifier` and `PipelineRegressor`: evolve one scikit-learn pipeline."""

import os
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fitsmith.data.words import listing
from fitsmith.estimators.base import Classifier, Regressor
from fitsmith.estimators.display import LiveProgress
from fitsmith.estimators.tabular import TabularEstimator
from fitsmith.persistence.atomic import atomic_write
from fitsmith.pipelines.catalogue import checked_operators
from fitsmith.pipelines.conclusion import conclude, refuse_if_all_failed
from fitsmith.pipelines.head import design_head
from fitsmith.pipelines.plan import plan_evaluation
from fitsmith.pipelines.refit import Refit
from fitsmith.pipelines.script import write_script
from fitsmith.pipelines.search import Search
from fitsmith.pipelines.training import Training, counts_as_copies
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.threads import one_thread

_FOLDS = 5
_LARGEST_SIZE = 30
_SEEDS = 10_000  # short ones, as the script shows them


class _PipelineEstimator(TabularEstimator):
    """Evolves one plain scikit-learn pipeline for a table, within a budget.

    The fitted estimator and its model file hold the training rows, in the columns that it uses.

    Parameters
    ----------
    time_budget : seconds for all of `fit`.
    metric : a built-in name, a scikit-learn scorer or its name, or a function of the truth and
        the predictions. The default is log_loss, or rmse for regression.
    n_models : how many candidates to try. It replaces `time_budget`, and makes one seed give one
        result.
    max_size : the most operators in a pipeline, not counting the encoding of the columns.
    operators : names of the operators to use. The default is all.
    cv : a count of folds, a splitter or a list of splits. The default suits the size and budget.
    time : the column along which to validate forward in time, by name or position. "auto" takes a
        date column that the rows are sorted by, if there is one. None shuffles the rows.
    column_types : how to read some columns, by name or position.
    n_jobs : worker processes; -1 is every core.
    scheduler : a Dask client or a scheduler's address, whose workers replace those processes.
    memory_limit : such as "4GB", for the fit and its workers. The default follows the machine.
    random_state : the seed.
    verbose : whether to show progress and a summary, on standard error.
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        metric: Any = None,
        *,
        n_models: int | None = None,
        max_size: int = 8,
        operators: Any = None,
        cv: Any = None,
        time: str | int | None = "auto",
        column_types: Any = None,
        n_jobs: int | None = -1,
        scheduler: Any = None,
        memory_limit: float | str | None = None,
        random_state: Any = 0,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Evolve pipelines, and fit the best. Rows that share a group are never split apart."""
        budget, seed = self._budget(), self._seed() % _SEEDS
        operators = checked_operators(self.operators)
        if not isinstance(self.max_size, Integral) or not 1 <= self.max_size <= _LARGEST_SIZE:
            raise ValueError(
                f"max_size must be a whole number from 1 to {_LARGEST_SIZE}; got {self.max_size!r}."
            )
        with LiveProgress(self.verbose, budget) as progress, one_thread():
            cv = _FOLDS if self.cv is None else self.cv
            # With no budget: rows are sampled later, in a way that a script can repeat.
            (X, y, sample_weight, groups), left_out = self._records(X, y, sample_weight, groups)
            rows = self._read_rows(X, y, sample_weight, groups, Budget(), cv, seed)
            rows.notices += left_out
            head, table = design_head(X, rows.schema, rows.table, rows.n_classes, seed)
            given = replace(rows, schema=head.tidier.schema, table=table)
            rows = counts_as_copies(given)
            training = Training.of(rows, head.tidier, seed, repeated=rows is not given)
            own_splits, max_size = self.cv is not None, int(self.max_size)
            evaluator = plan_evaluation(
                rows, training, head, budget, own_splits, operators, max_size
            )
            search = Search(evaluator, budget)
            search.run(progress.show)
            refuse_if_all_failed(search)
            fitted = Refit(search).run()
        settings = self._plain_settings()
        return self._finish(partial(conclude, search, fitted, rows.target, settings, rows.notices))

    @property
    def best_pipeline_(self) -> Pipeline:
        """The fitted pipeline in use. It takes the raw columns, and needs no fitsmith."""
        check_is_fitted(self)
        return self.model_.pipeline

    def pareto_front(self) -> pd.DataFrame:
        """The best pipeline of each size that beats all smaller ones, the smallest first."""
        board = self.leaderboard()
        front = board[board["on_front"]].sort_values("size", ignore_index=True)
        return front[["model", "size", "score", "pipeline"]].assign(chosen=front["weight"] > 0)

    def pick(self, model: str | int) -> Self:
        """Fit and use another pipeline of the front: by its name, or the best up to some size."""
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

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a script that builds, fits and applies the pipeline in use, without fitsmith."""
        check_is_fitted(self)
        if (old := Path(path)).suffix != ".py" and old.is_file() and old.stat().st_size:
            raise ValueError(f"{old} exists and is not a script. Choose a name that ends in .py.")
        script = write_script(self.model_)
        with atomic_write(path) as file:
            file.write(script.encode())


class PipelineClassifier(Classifier, _PipelineEstimator):
    __doc__ = _PipelineEstimator.__doc__


class PipelineRegressor(Regressor, _PipelineEstimator):
    __doc__ = _PipelineEstimator.__doc__
