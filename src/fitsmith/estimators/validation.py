"""The out-of-fold rows of a fit, which stay in memory, and the aggregates that are stored."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fitsmith.estimators.uncertainty import calibrate_uncertainty
from fitsmith.evaluation.aggregates import Aggregates, aggregate, built_in_scores, whole_counts
from fitsmith.persistence.model_schema import UNCERTAINTY
from fitsmith.persistence.values import CLASSES
from fitsmith.task import REGRESSION, Task

LEFT_OUT = -1


@dataclass(frozen=True)
class GivenRows:
    """What became of the rows that were given to `fit`."""

    places: np.ndarray
    """Each one's position among the training rows, or `LEFT_OUT`. Merged rows share one."""
    weighted: bool = False

    @classmethod
    def keeping(cls, kept: np.ndarray, n_rows: int) -> Self:
        """With these of `n_rows` rows as the training rows, in this order."""
        places = np.full(n_rows, LEFT_OUT)
        places[kept] = np.arange(len(kept))
        return cls(places)

    def moved(self, places: np.ndarray) -> Self:
        """After the training rows have moved to these places in turn."""
        return replace(self, places=np.append(places, LEFT_OUT)[self.places])


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Every validation row's target and cross-fitted prediction. It is never saved or pickled."""

    y: np.ndarray
    predictions: np.ndarray
    weight: np.ndarray
    rows: np.ndarray
    """Each one's position among the training rows. Repeated folds validate a row again."""
    given: GivenRows

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def aligned(self) -> np.ndarray:
        """The mean prediction for each row that `fit` was given, or NaN if it has none."""
        times = self._times_validated()
        totals = np.zeros((len(times), *self.predictions.shape[1:]))
        np.add.at(totals, self.rows, self.predictions)
        with np.errstate(invalid="ignore"):
            return (totals.T / times).T[self.given.places]

    @property
    def mean(self) -> np.ndarray:
        """Of the predictions."""
        return np.average(self.predictions, axis=0, weights=self.weight)

    @property
    def n_given(self) -> int:
        """How many of the given rows were validated."""
        return int(np.count_nonzero(self._times_validated()[self.given.places]))

    @property
    def counts(self) -> np.ndarray:
        """The weights, scaled so that they add up to `n_given`."""
        counts = self.weight * (self.n_given / self.weight.sum())
        return counts.round() if np.allclose(counts, counts.round(), atol=0) else counts

    def aggregates(
        self, task: Task, class_weights: np.ndarray | None, positive: int | None
    ) -> Aggregates:
        rows = self.y, self.predictions, self.counts
        found = aggregate(
            *rows, class_weights, positive, rows=self.n_given, weighted=self.given.weighted
        )
        return found | built_in_scores(task, *rows, positive)

    def _times_validated(self) -> np.ndarray:
        """For each training row, and lastly for `LEFT_OUT`."""
        return np.bincount(self.rows, minlength=max(self.rows.max(), self.given.places.max()) + 2)


def aggregate_stored_sample(
    model: dict[str, Any], sample: dict[str, np.ndarray], class_weights: np.ndarray | None
) -> dict[str, Any]:
    """For a file of format 1 to 3, which holds some of the rows and may lack a positive class."""
    y, record, classes = sample["y"], model["record"], model["target"]["classes"]
    task = Task.classification(len(classes["labels"])) if classes else REGRESSION
    if task.is_binary and record["positive"] is None:
        from fitsmith.evaluation.custom_metrics import default_positive

        record["positive"] = default_positive(CLASSES.decode(classes, {}), y)
    counts = whole_counts(sample["weight"])
    weight = sample["weight"] if counts is None else counts
    rows = np.arange(len(y))
    given = GivenRows(
        rows if counts is None else np.repeat(rows, counts.astype(int)), counts is None
    )
    found = OutOfFold(y, sample["predictions"], weight, rows, given)
    aggregates = found.aggregates(task, class_weights, record["positive"]) | {"is_sample": True}
    uncertainty = UNCERTAINTY.encode(calibrate_uncertainty(found))
    return {"aggregates": aggregates, "uncertainty": uncertainty}
