"""What past tables taught about the product's own learners, and its use on a new table."""

import os
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import as_file, files
from typing import Any

import numpy as np

from fitsmith.archive import read_archive, write_archive
from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import Problem
from fitsmith.meta.factorisation import Factorisation
from fitsmith.meta.factorisation_search import FactorisationSearch
from fitsmith.space import Choice

_KIND, _VERSION = "experience", 1
_LARGE_FROM_ROWS = 3000
PROFILES = ("small classification", "large classification", "small regression", "large regression")


@dataclass(frozen=True)
class Description:
    profile: str
    meta_features: list[float]


def describe_problem(problem: Problem) -> Description:
    table, rows = problem.table, len(problem)
    numbers = problem.features.distinct_numbers
    columns = max(len(numbers) + len(table.cardinalities), 1)
    size = "large" if rows >= _LARGE_FROM_ROWS else "small"
    return Description(
        f"{size} {'classification' if problem.n_classes else 'regression'}",
        [
            rows,
            columns,
            problem.n_classes,
            len(table.cardinalities) / columns,
            max(table.cardinalities, default=0),
            int((numbers > 20).sum()) / columns,
            table.texts.shape[1],
        ],
    )


@dataclass(frozen=True)
class Experience:
    """Pipelines, the order in which to try them on each kind of table, and their factorisation."""

    pipelines: list[Candidate] = field(default_factory=list)
    portfolios: dict[str, list[int]] = field(default_factory=dict)
    factorisation: Factorisation | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        content = {
            "pipelines": [[each.learner, each.params] for each in self.pipelines],
            "portfolios": self.portfolios,
            "factorisation": self.factorisation.to_arrays() if self.factorisation else None,
        }
        write_archive(path, _KIND, _VERSION, content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Experience":
        def build(content: dict[str, Any]) -> Experience:
            arrays = content["factorisation"]
            return cls(
                [Candidate(*pipeline) for pipeline in content["pipelines"]],
                content["portfolios"],
                Factorisation.from_arrays(arrays) if arrays else None,
            )

        return read_archive(path, _KIND, _VERSION, build)

    @staticmethod
    @cache
    def shipped() -> "Experience":
        with as_file(files("fitsmith.meta") / "experience.zip") as path:
            return Experience.load(path)


class Advice:
    """An experience applied to one table, and kept to the learners allowed."""

    def __init__(
        self, experience: Experience, table: Description, learners: list[str], per_second: bool
    ) -> None:
        self._pipelines = experience.pipelines
        self._order = experience.portfolios.get(table.profile, [])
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

    def portfolio(self) -> list[Candidate]:
        chosen = [self._pipelines[index] for index in self._order if not self._banned[index]]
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
