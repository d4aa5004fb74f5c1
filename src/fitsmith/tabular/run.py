"""An estimator's `fit` and `refit` for one target, which differ only in the search that runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from fitsmith.data import Schema
from fitsmith.estimators.monotone import check_learners
from fitsmith.estimators.quantiles import checked_levels
from fitsmith.estimators.rows import TrainingRows
from fitsmith.estimators.tabular import FitArguments
from fitsmith.estimators.uncertainty import time_parts
from fitsmith.evaluation.background import draft_backgrounds
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import DEFAULT_LEARNERS
from fitsmith.runtime import clock
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.progress import Progress
from fitsmith.runtime.threads import one_thread
from fitsmith.tabular.checkpoint import CheckpointFolder
from fitsmith.tabular.conclusion import conclude
from fitsmith.tabular.image_encoding import ImageEncoding
from fitsmith.tabular.latency import LatencyLimit, check_latency
from fitsmith.tabular.model import TableModel
from fitsmith.tabular.preparation import prepare, share_memory
from fitsmith.tabular.pretrained import TextEncoding, add_as_before
from fitsmith.tabular.proposals import CandidateSampler, SearchOptions
from fitsmith.tabular.quantiles import before_quantiles, resist_outliers, with_quantiles
from fitsmith.tabular.retraining import Retraining, members_of
from fitsmith.tabular.search import EnsembleSearch


class _Run(ABC):
    def __init__(self, estimator: Any, learners: list[str]) -> None:
        """`learners` are those that cannot simply be left out, as the default ones can."""
        check_latency(estimator.max_latency_ms)
        self._estimator, self._learners = estimator, learners
        self._levels = checked_levels(getattr(estimator, "quantiles", None))
        self._notices: list[str] = []

    def __call__(self, arguments: FitArguments, budget: Budget) -> Callable[[], TableModel]:
        """Search, and give the function that then makes the model."""
        estimator, seed = self._estimator, self._estimator._seed()
        with Progress(budget, estimator.verbose) as progress, one_thread():
            X, rows = self._read_rows(arguments, budget, seed)
            if rows.monotone:
                check_learners(self._learners)
            settings = estimator._plain_settings() | {"monotone": rows.monotone or None}
            problem = prepare(rows, budget, seed)
            schema, target, notices = rows.schema, rows.target, rows.notices
            given = rows.given.moved(problem.places)
            drafts = draft_backgrounds(schema, rows.table, rows.y, rows.weight, seed)
            time = time_parts(rows)
            del rows  # the problem has its own copy, in another order
            self._add_embeddings(problem, schema, budget)
            budget, limit = share_memory(problem, budget), None
            if estimator.max_latency_ms is not None:
                limit = LatencyLimit(estimator.max_latency_ms, problem, schema, X)
            search, budget = self._search(problem, schema, budget, progress, limit)
        notices += self._notices
        finish = partial(conclude, search, schema, target, settings, notices, given, drafts, time)
        if not self._levels:
            return finish
        return partial(with_quantiles, finish, self._levels, problem, budget, time)

    def _read_rows(
        self, arguments: FitArguments, budget: Budget, seed: int
    ) -> tuple[Any, TrainingRows]:
        estimator = self._estimator
        return estimator._read_rows(arguments, budget, seed, monotone=estimator.monotone)

    @abstractmethod
    def _add_embeddings(self, problem: Problem, schema: Schema, budget: Budget) -> None: ...

    @abstractmethod
    def _search(
        self,
        problem: Problem,
        schema: Schema,
        budget: Budget,
        progress: Progress,
        limit: LatencyLimit | None,
    ) -> tuple[EnsembleSearch, Budget]:
        """The search once it has run, and the budget for what follows it."""


class FitRun(_Run):
    """Tries what the options allow."""

    def __init__(self, estimator: Any, options: SearchOptions) -> None:
        named = options.learners * (options.learners != DEFAULT_LEARNERS)
        super().__init__(estimator, ["scikit"] * bool(options.space) + named)
        self._options = options
        self._images = ImageEncoding(estimator.pretrained, estimator.max_latency_ms)

    def _read_rows(
        self, arguments: FitArguments, budget: Budget, seed: int
    ) -> tuple[Any, TrainingRows]:
        arguments = arguments._replace(embed_images=partial(self._images.embed, budget))
        X, rows = super()._read_rows(arguments, budget, seed)
        if self._levels and self._estimator.metric is None:
            resist_outliers(rows)
        return X, rows

    def _add_embeddings(self, problem: Problem, schema: Schema, budget: Budget) -> None:
        self._notices += TextEncoding(self._images.left_for_text).add_to(problem, schema, budget)

    def _search(
        self,
        problem: Problem,
        schema: Schema,
        budget: Budget,
        progress: Progress,
        limit: LatencyLimit | None,
    ) -> tuple[EnsembleSearch, Budget]:
        checkpoint = None
        if (folder := self._estimator.checkpoint) is not None:
            identity = [problem.fingerprint, repr(schema), self._options.describe()]
            checkpoint = CheckpointFolder(folder, [*identity, *problem.features.embedded])
        share = before_quantiles(problem, budget) if self._levels else budget
        sampler = CandidateSampler(self._options, problem, share)
        search = EnsembleSearch(problem, sampler, share, progress, checkpoint, limit)
        search.run()
        self._notices += checkpoint.notices if checkpoint else []
        return search, budget


class RefitRun(_Run):
    """Trains the members of the estimator's model again."""

    def __init__(self, estimator: Any) -> None:
        self._members, notices = members_of(estimator.model_)
        super().__init__(estimator, [member.candidate.learner for member in self._members])
        self._notices += notices

    def _add_embeddings(self, problem: Problem, schema: Schema, budget: Budget) -> None:
        earlier = self._estimator.model_
        add_as_before(earlier.features, earlier.schema, problem, schema, budget)

    def _search(
        self,
        problem: Problem,
        schema: Schema,
        budget: Budget,
        progress: Progress,
        limit: LatencyLimit | None,
    ) -> tuple[EnsembleSearch, Budget]:
        search = Retraining(self._members, problem, budget, progress, limit)
        search.run()
        # A refit has no deadline, so its quantiles get their time however long the members took.
        return search, replace(budget, started=clock.now())
