"""A problem whose validation rows came apart from its training rows."""

import hashlib
from typing import Any

import numpy as np

from fitsmith.data import Table
from fitsmith.data.features import Encoder, Matrix
from fitsmith.evaluation.duplicates import hash_columns, hash_rows
from fitsmith.evaluation.problem import ALL_ROWS, Problem


class HeldOutProblem(Problem):
    """The validation rows are numbered after the training rows, and encoded as new rows are.

    They are added only once the features, the scaling and the trend have been fitted.
    """

    has_given_validation = True

    def __init__(
        self,
        table: Table,
        y: np.ndarray,
        weight: np.ndarray,
        crossfit_folds: np.ndarray,
        *training: Any,
        **options: Any,
    ) -> None:
        """The first four are of the validation rows, and the rest are those of a `Problem`."""
        super().__init__(*training, **options)
        self._validation, self._matrices = table, dict[str, Matrix]()
        self.splits = [(np.arange(len(self)), len(self) + np.arange(len(y)))]
        self.places = self.splits[0][1]
        self.trends = dict.fromkeys((ALL_ROWS, 0), self.trends[ALL_ROWS])
        self.forward = False  # which would call for a refit on the latest rows
        self.y, self.weight = np.append(self.y, y), np.append(self.weight, weight)
        self.crossfit_folds = np.append(self.crossfit_folds, crossfit_folds.astype(np.int8))
        self._trend_inputs = {
            column: np.append(values, table.numbers[:, column])
            for column, values in self._trend_inputs.items()
        }
        contents = hash_columns([hash_rows(table), y, weight]).tobytes()
        self.fingerprint = hashlib.sha256(self.fingerprint.encode() + contents).hexdigest()[:20]

    def __len__(self) -> int:
        """The training rows."""
        return len(self.table)

    def as_read(self, rows: np.ndarray) -> Table:
        """Some training rows, or some validation rows."""
        if (rows < len(self)).all():
            return super().as_read(rows)
        return self._validation.take(rows - len(self))

    def validation_matrix(self, recipe: str, fold: int, columns: np.ndarray | None) -> Matrix:
        if columns is not None and not len(columns):
            return np.zeros((len(self._validation), 0), np.float32)
        if recipe not in self._matrices:
            encode = Encoder(self.features.export([recipe], self.splits[0][0]))
            self._matrices[recipe] = encode(self.trends[0].for_learners(self._validation))[recipe]
        return self._matrices[recipe] if columns is None else self._matrices[recipe][:, columns]

    def unseen_share(self) -> float:
        return 0.0
