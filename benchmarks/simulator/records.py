"""Fit candidates to splits of some tables once, and keep their predictions and times on disk."""

import json
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from fitsmith.data import Schema, Table, Target
from fitsmith.data.features import Encoder
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.fitting import Candidate, fit_fold
from fitsmith.evaluation.out_of_fold import assemble
from fitsmith.evaluation.problem import ALL_ROWS, Problem
from fitsmith.evaluation.splits import assign_crossfit_folds, k_fold
from fitsmith.learners import LEARNERS
from fitsmith.persistence.archive import digest
from fitsmith.runtime import clock
from fitsmith.runtime.threads import one_thread

FOLDS, FOLD_SECONDS, TEST_ROWS = 5, 4.0, 6000


@dataclass
class Record:
    """One candidate on one split."""

    candidate: Candidate
    out_of_fold: np.ndarray
    test: np.ndarray
    """From each fold's model."""
    refit: np.ndarray
    """The test predictions of a model fitted to all training rows."""
    seconds: np.ndarray
    """Of processor time, for each fold."""
    row_seconds: float


@dataclass
class Split:
    """Some rows of a table for training, drawn by the seed, and up to `TEST_ROWS` of the rest."""

    file: Path
    kind: str
    rows: int
    seed: int
    store: Path
    folds: int = FOLDS
    """How many of the folds are fitted. One, with no refit, screens candidates cheaply."""
    _records: dict[Path, Record] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.file.stem}-{self.rows}-{self.seed}-{self.folds}"

    @cached_property
    def _read(self) -> tuple[Problem, Table, np.ndarray]:
        frame = pd.read_parquet(self.file).sample(frac=1, random_state=self.seed)
        y = frame.pop("target")
        train, test = np.arange(self.rows), np.arange(self.rows, len(y))[:TEST_ROWS]
        target = Target.infer(
            y.iloc[train], "regression" if self.kind == "regression" else "classification"
        )
        if target.task.is_classification:
            test = test[y.iloc[test].isin(y.iloc[train])]
        schema, table = Schema.infer_and_read(frame.iloc[train])
        codes, task = target.encode(y.iloc[train]), target.task
        rng = np.random.default_rng(self.seed)
        splits = k_fold(codes, task, None, FOLDS, rng)[: self.folds]
        folds = assign_crossfit_folds(splits, codes, task, None, rng)
        metric = resolve_metric(_METRICS[self.kind], target.classes, codes)
        problem = Problem(table, codes, task, np.ones(self.rows), splits, folds, metric, self.seed)
        return problem, schema.read(frame.iloc[test]), target.encode(y.iloc[test])

    @property
    def problem(self) -> Problem:
        return self._read[0]

    @property
    def test_table(self) -> Table:
        return self._read[1]

    @property
    def test_targets(self) -> np.ndarray:
        return self._read[2]

    def error(self, predictions: np.ndarray) -> float:
        """On the test rows, as in the other benchmarks."""
        y = self.test_targets
        if self.kind == "regression":
            return float(np.sqrt(np.mean((predictions - y) ** 2)))
        if self.kind == "binary":
            return float(1 - roc_auc_score(y, predictions[:, 1]))
        return float(-np.log(predictions[np.arange(len(y)), y].clip(1e-7)).mean())

    def path(self, candidate: Candidate) -> Path:
        name = f"{candidate.learner}-{digest([candidate.learner, candidate.settings()])[:12]}.npz"
        return self.store / self.name / name

    def record(self, candidate: Candidate) -> Record:
        """From the store, where it is first put if it is missing."""
        if (path := self.path(candidate)) in self._records:
            return self._records[path]
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Processor time, so that other work on the machine changes no result.
            with clock.replaced_by(time.process_time), one_thread():
                arrays = self._fit(candidate)
            np.savez(path.with_suffix(".part.npz"), **arrays)
            path.with_suffix(".part.npz").rename(path)
        with np.load(path) as stored:
            arrays = (stored[key] for key in ("out_of_fold", "test", "refit", "seconds"))
            self._records[path] = Record(candidate, *arrays, float(stored["row_seconds"]))
        return self._records[path]

    def _fit(self, candidate: Candidate) -> dict[str, np.ndarray]:
        problem, learner = self.problem, LEARNERS[candidate.learner]
        folds = range(len(problem.splits))
        fits = {fold: fit_fold(problem, candidate, fold, FOLD_SECONDS) for fold in folds}
        scored = assemble(problem, candidate, fits)
        bag = scored.bag
        refit = bag.states[0]
        if self.folds > 1:
            checkpoint = learner.checkpoint_for_all_rows(scored.last_checkpoint)
            refit = fit_fold(problem, scored.refit, ALL_ROWS, last_checkpoint=checkpoint).state(0)
        x = Encoder(problem.features.export([bag.recipe]))(self.test_table)[bag.recipe]
        *test, refitted = (_alone(bag, state).load()(x) for state in [*bag.states, refit])
        return {
            "candidate": np.array(json.dumps([candidate.learner, candidate.params])),
            "out_of_fold": scored.predictions,
            "test": np.array(test, np.float32),
            "refit": refitted.astype(np.float32),
            "seconds": np.array([fit.seconds for fit in fits.values()]),
            "row_seconds": np.array(LEARNERS[bag.states[0]["learner"]].row_seconds(bag.states[0])),
        }


_METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


def _alone(bag: Bag, state: dict) -> Bag:
    return replace(bag, states=[state], shares=[1.0])
