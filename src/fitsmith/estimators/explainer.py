"""A table model's predictions, explained in the user's own columns. It needs no scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fitsmith.data import Schema, Table
from fitsmith.data.cells import distinct
from fitsmith.data.columns import Ignored
from fitsmith.data.inputs import Input
from fitsmith.data.words import tell
from fitsmith.estimators.model import TabularModel
from fitsmith.evaluation.blend import choose_labels
from fitsmith.evaluation.mixing import Mixer
from fitsmith.evaluation.shapley import Shapley

if TYPE_CHECKING:
    from fitsmith.report.figures import Chart

BASELINE = "baseline"
NO_BACKGROUND = "This model is from an older file, which holds no background of typical rows."
_GIVEN_BACKGROUND_ROWS = 100
"""A larger table is sampled, as the time is in proportion to its rows."""
_FEWEST_OWN_ROWS = 10
"""With fewer, X is no background for itself: one row alone would get only zeros."""
_MOST_SPARSE_CELLS = 50_000_000
"""Of the result for a sparse matrix, which is dense."""


@dataclass(frozen=True)
class Explanation:
    contributions: pd.DataFrame
    """A column for each of X's, and lastly the baseline."""
    predictions: np.ndarray
    """What each row sums to."""
    labels: np.ndarray | None
    """For a classifier, the class whose probability that is."""


@dataclass(frozen=True)
class Explainer:
    model: TabularModel
    n_jobs: int | None

    @property
    def schema(self) -> Schema:
        return self.model.schema

    def predict(self, table: Table) -> np.ndarray:
        """Rows x outputs."""
        return self.model.predict(table, self.n_jobs).reshape(len(table), -1)

    def explain(
        self,
        X: Any,
        label: Any = None,
        background: Table | None = None,
        permutations: int | None = None,
        rows: slice = slice(None),
    ) -> Explanation:
        if permutations is not None and not (
            isinstance(permutations, Integral) and permutations > 0
        ):
            raise ValueError(f"permutations must be a whole number above 0; got {permutations!r}.")
        if self.model.target.task.has_several_targets:
            return self._of_each_target(X, label, background, permutations, rows)
        whole = self.schema.read(X, n_jobs=self.n_jobs)
        table = whole.take(rows)
        outputs = self.predict(table)
        codes = self._codes(outputs, label)
        predictions = outputs[np.arange(len(table)), codes].astype(float)
        if table.sparse is not None:
            if background is not None:
                raise ValueError("A sparse matrix is explained against zeros: omit background.")
            values, baselines = self._of_sparse(table, predictions, codes, permutations)
            frame = pd.DataFrame(values, columns=self.names)
        else:
            background = background or self.model.background or _own_background(whole)
            shapley = self._shapley(self.predict, Mixer.of(self.schema), background, permutations)
            values, baselines = shapley(table, predictions, codes)
            frame = self._as_given(Input(self.schema.as_rows(X)), rows, values)
        name = BASELINE
        while name in frame.columns:
            name += "_"
        frame = pd.concat([frame, pd.Series(baselines, frame.index, name=name)], axis=1)
        target = self.model.target
        labels = None if target.task.is_regression else target.decode(codes)
        return Explanation(frame, predictions, labels)

    def for_each_target(self) -> list["Explainer"]:
        return [replace(self, model=cast(TabularModel, part)) for part in self.model.per_target]

    def require_one_target(self, job: str) -> None:
        if self.model.target.task.has_several_targets:
            raise ValueError(
                f"{job} is of one target, and the model has {self.model.target.name}. Choose one "
                "with model.for_target(NAME), or with --target NAME."
            )

    def _of_each_target(self, *arguments: Any) -> Explanation:
        """Side by side, under the targets' names."""
        found = [each.explain(*arguments) for each in self.for_each_target()]
        names = [part.target.name for part in self.model.per_target]
        frame = pd.concat([each.contributions for each in found], axis=1, keys=names)
        predictions = np.column_stack([each.predictions for each in found])
        return Explanation(frame.rename_axis(columns=["target", "column"]), predictions, None)

    def waterfall(self, X: Any, row: int, label: Any, background: Table | None) -> "Chart":
        from fitsmith.report.explanations import waterfall

        self.require_one_target("A waterfall plot")
        source = Input(self.schema.as_rows(X))
        count = source.n_rows
        if not isinstance(row, Integral) or not -count <= row < count:
            raise ValueError(f"row must be a position among the {count:,} rows of X; got {row!r}.")
        row %= count
        found = self.explain(X, label, background, rows=slice(row, row + 1))
        *changes, baseline = found.contributions.iloc[0]
        cells = source.data[[row]].toarray().T if source.is_sparse else source.columns()

        def cell(at: int) -> Any:
            if at >= len(cells):
                return ""
            values = distinct(cells[at])
            return values.values[values.codes[0 if source.is_sparse else row]]

        names = found.contributions.columns
        steps = [(str(names[at]), cell(at), change) for at, change in enumerate(changes) if change]
        name = self.model.target.name if found.labels is None else found.labels[0]
        return waterfall(steps, baseline, name, found.labels is not None)

    def read_background(self, rows: Any) -> Table | None:
        if rows is None:
            return None
        return sampled(self.schema.read(rows, n_jobs=self.n_jobs), _GIVEN_BACKGROUND_ROWS)

    @property
    def names(self) -> list[str]:
        """Of the columns that the model was fitted on."""
        schema = self.schema
        return [c.name for c in schema.columns] or [f"x{at}" for at in range(schema.n_columns)]

    @property
    def _shapley(self) -> Callable[..., Shapley]:
        return partial(Shapley, of_probabilities=self.model.target.task.is_classification)

    def _codes(self, outputs: np.ndarray, label: Any) -> np.ndarray:
        """Which output is explained for each row."""
        target = self.model.target
        if label is None:
            if target.task.is_multiclass:
                return choose_labels(outputs, self.model.class_weights)
            return np.full(len(outputs), outputs.shape[1] - 1)
        return np.full(len(outputs), target.code_of(label))

    def _as_given(self, source: Input, rows: slice, values: np.ndarray) -> pd.DataFrame:
        """With X's index and columns. A nested field, or a key that X lacks, is added after."""
        schema, frame = self.schema, source.data if isinstance(source.data, pd.DataFrame) else None
        labels = pd.Index(source.names or self.names) if frame is None else frame.columns
        used = np.flatnonzero([not isinstance(column, Ignored) for column in schema.columns])
        if schema.named and source.names:
            places = np.array([at for _, at in schema.locate(source.names)], dtype=np.intp)
        elif set(source.names or ()) == set(map(str, range(schema.n_columns))):
            places = pd.Index(source.names).get_indexer(used.astype(str))
        else:
            places = used
        if len(absent := np.flatnonzero(places < 0)):
            places[absent] = len(labels) + np.arange(len(absent))
            labels = labels.append(pd.Index(schema.used_names)[absent])
        whole = np.zeros((len(values), len(labels)))
        whole[:, places] = values
        return pd.DataFrame(whole, None if frame is None else frame.index[rows], labels)

    def _of_sparse(
        self, table: Table, predictions: np.ndarray, codes: np.ndarray, permutations: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Against a row of zeros, so only a row's stored cells can contribute."""
        matrix = csr_array(table.sparse)
        if len(table) * matrix.shape[1] > _MOST_SPARSE_CELLS:
            raise ValueError(
                f"The explanation would have {len(table) * matrix.shape[1]:,} cells, and the limit "
                f"is {_MOST_SPARSE_CELLS:,}. Explain fewer rows at a time."
            )
        values, baselines = np.zeros(matrix.shape), np.empty(len(table))
        for at in range(len(table)):
            stored, one = slice(*matrix.indptr[at : at + 2]), slice(at, at + 1)
            columns = matrix.indices[stored]

            def predict(dense: Table, columns: np.ndarray = columns) -> np.ndarray:
                cells = csr_array(dense.numbers)
                parts = cells.data, columns[cells.indices], cells.indptr
                rows = csr_array(parts, shape=(len(dense), matrix.shape[1]))
                return self.predict(replace(dense, numbers=dense.numbers[:, :0], sparse=rows))

            names = list(map(str, columns))
            row = replace(table.take(one), numbers=matrix.data[None, stored], sparse=None)
            zeros = replace(row, numbers=np.zeros_like(row.numbers))
            shapley = self._shapley(predict, Mixer(names, names, [], []), zeros, permutations)
            values[one, columns], baselines[one] = shapley(row, predictions[one], codes[one])
        return values, baselines


def _own_background(table: Table) -> Table:
    advice = "Pass some as background= (or --background)"
    if len(table) < _FEWEST_OWN_ROWS:
        raise ValueError(f"{NO_BACKGROUND} {advice}, or fit it again.")
    tell(f"{NO_BACKGROUND} The rows are compared with each other. {advice} to compare with those.")
    return sampled(table, _GIVEN_BACKGROUND_ROWS)


def sampled(table: Table, most: int) -> Table:
    if len(table) <= most:
        return table
    return table.take(np.random.RandomState(0).permutation(len(table))[:most])
