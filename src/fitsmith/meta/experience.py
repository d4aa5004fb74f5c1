"""What past tables taught about the product's own learners, and its use on a new table."""

import math
import os
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import as_file, files
from typing import Any

import numpy as np

from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import DEFAULT_LEARNERS
from fitsmith.meta.factorisation import Factorisation
from fitsmith.meta.factorisation_search import FactorisationSearch
from fitsmith.persistence.codec import Makers
from fitsmith.persistence.search_schema import EXPERIENCE, FACTORISATION, PIPELINE
from fitsmith.space import Choice

_SIZE_SCALE, _OTHER_TASK = 1.2, 0.3
"""A past table counts less as its log rows differ, and less again if its task is the other."""


@dataclass(frozen=True)
class Description:
    rows: int
    classification: bool
    meta_features: list[float]


@dataclass(frozen=True)
class TableKind:
    """A kind of table that has its own portfolio."""

    name: str
    rows: int
    classification: bool

    def likeness(self, table: Description) -> float:
        by_size = math.exp(-abs(math.log(table.rows / self.rows)) / _SIZE_SCALE)
        return by_size * (1.0 if table.classification == self.classification else _OTHER_TASK)


TABLE_KINDS = [
    TableKind(f"{size} {task}", rows, task == "classification")
    for size, rows in (("small", 900), ("medium", 5000), ("large", 25_000))
    for task in ("classification", "regression")
]
LARGE_FOR_BUDGET = "hurried"
"""The stored name of the portfolio for a table that is large for its budget."""


def describe_problem(problem: Problem) -> Description:
    table, rows = problem.table, len(problem)
    numbers = problem.features.distinct_numbers
    columns = max(len(numbers) + len(table.cardinalities), 1)
    return Description(
        rows,
        problem.task.is_classification,
        [
            rows,
            columns,
            problem.task.n_classes,
            len(table.cardinalities) / columns,
            max(table.cardinalities, default=0),
            int((numbers > 20).sum()) / columns,
            table.texts.shape[1],
        ],
    )


@dataclass(frozen=True)
class Experience:
    """What past tables teach about the built-in learners. Make one with `learn` or `load`.

    Attributes
    ----------
    pipelines : list of Candidate
        The pipelines that were scored.
    portfolios : dict of str to list of int
        For each kind of table, the pipelines to try first, in order.
    factorisation : Factorisation or None
        The model of their errors, which proposes further pipelines.
    """

    pipelines: list[Candidate] = field(default_factory=list)
    portfolios: dict[str, list[int]] = field(default_factory=dict)
    factorisation: Factorisation | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the experience to one file.

        Parameters
        ----------
        path : path-like
            The file.
        """
        EXPERIENCE.write(path, self)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Experience":
        """Open a saved experience.

        Parameters
        ----------
        path : path-like
            A file that `save` or `fitsmith learn` wrote.

        Returns
        -------
        Experience
            Its contents.
        """
        makers: Makers = {
            EXPERIENCE.content: cls,
            PIPELINE: Candidate,
            FACTORISATION: _factorisation,
        }
        return EXPERIENCE.read(path, makers)

    @staticmethod
    @cache
    def shipped() -> "Experience":
        """Open the experience that ships with fitsmith.

        Returns
        -------
        Experience
            The one that estimators use by default.
        """
        with as_file(files("fitsmith.meta") / "experience.zip") as path:
            return Experience.load(path)


def _factorisation(**arrays: Any) -> Factorisation:
    return Factorisation.from_arrays({name: a for name, a in arrays.items() if a is not None})


class Advice:
    """An experience applied to one table, and kept to the learners allowed."""

    def __init__(
        self, experience: Experience, table: Description, learners: list[str], per_second: bool
    ) -> None:
        self._pipelines = experience.pipelines
        if set(learners) == set(DEFAULT_LEARNERS):
            self._pipelines = [pipeline.without_extras() for pipeline in self._pipelines]
        self._portfolios = experience.portfolios
        self._kind = max(TABLE_KINDS, key=lambda kind: kind.likeness(table))
        self._banned = np.array([each.learner not in learners for each in self._pipelines], bool)
        self._search = None
        if experience.factorisation:
            self._search = FactorisationSearch(
                {"pipeline": Choice(range(len(self._pipelines)))},
                seed=0,
                model=experience.factorisation,
                meta_features=table.meta_features,
                per_second=per_second,
            )

    def portfolio(self, is_large_for_budget: bool) -> list[Candidate]:
        order = self._portfolios.get(
            LARGE_FOR_BUDGET if is_large_for_budget else self._kind.name, []
        )
        chosen = [self._pipelines[index] for index in order if not self._banned[index]]
        return [replace(pipeline, origin="portfolio") for pipeline in chosen]

    def ask(self, seconds: float) -> Candidate | None:
        """The factorisation's pick among the pipelines that could finish in about this time."""
        if self._search is None:
            return None
        self._search.excluded = self._banned | (self._search.expected_seconds() > 2 * seconds)
        point = self._search.ask()
        if point is None:
            return None
        return replace(self._pipelines[int(point[0])], origin="factorisation")

    def reserve(self, candidate: Candidate) -> None:
        if self._search and candidate in self._pipelines:
            self._search.reserve(self._point(candidate))

    def tell(self, candidate: Candidate, loss: float, seconds: float) -> None:
        if self._search and candidate in self._pipelines:
            self._search.tell(self._point(candidate), loss)
            self._search.tell_seconds(self._point(candidate), seconds)

    def _point(self, candidate: Candidate) -> np.ndarray:
        return np.array([float(self._pipelines.index(candidate))])
