"""Scores a tree in a worker: fold by fold, from cached features, while it may still win."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fitsmith.evaluation.splits import Split
from fitsmith.pipelines.catalogue import GUESS, INPUT, Catalogue, features_of, shares
from fitsmith.pipelines.expressions import build, call
from fitsmith.pipelines.head import Head, without_reading
from fitsmith.pipelines.judging import Judge, Verdict
from fitsmith.pipelines.training import Training, outputs
from fitsmith.runtime.threads import silence_warnings
from fitsmith.space.grammar import Node

_CACHE_BYTES = 250_000_000
_HEAT = -1
_HEAT_HANDICAP = 1.05  # few rows flatter the simpler model


@dataclass
class Result:
    status: str = "scored"
    verdict: Verdict | None = None
    predictions: np.ndarray | None = None
    """Out of fold. A vote's are not kept, as they follow from its members'."""
    heat: np.ndarray | None = None
    """For the first fold, from a fit on a small share of its rows."""
    fit_seconds: float = 0.0
    """For one fold, with nothing cached but the head."""
    head_seconds: float = 0.0


class Rival(NamedTuple):
    """A candidate drops out once it trails by more `standard_errors`, with `multiple` the error."""

    result: Result
    standard_errors: float
    multiple: float


class _Features(NamedTuple):
    train: np.ndarray
    valid: np.ndarray
    seconds: float
    """What they cost, beyond the head."""


@dataclass
class Evaluator:
    training: Training
    head: Head
    catalogue: Catalogue
    splits: list[Split]
    heat: Split | None
    judge: Judge
    _cache: dict[tuple[Node, int], _Features] = field(default_factory=dict)
    _head_seconds: float = 0.0

    def __call__(
        self,
        config: dict[str, Node],
        voters: Sequence[np.ndarray] = (),
        rivals: Sequence[Rival] = (),
        fit_seconds: float = math.inf,
    ) -> dict[str, Any]:
        """A vote comes with the predictions of its `voters`. `fit_seconds` is for each fold."""
        tree = config["tree"]
        with silence_warnings():
            if voters:
                result = Result(verdict=self.judge.verdict(vote(tree, voters)))
            else:
                result = self._race(tree, rivals, fit_seconds)
        if result.verdict and not math.isfinite(result.verdict.error):
            result = Result("no score")
        return {"loss": result.verdict.error if result.verdict else math.nan, "result": result}

    def _race(self, tree: Node, rivals: Sequence[Rival], limit: float) -> Result:
        heat = None
        if self.heat:
            heat, _ = self._fit(tree, _HEAT)
            lenient = [r._replace(multiple=r.multiple * _HEAT_HANDICAP) for r in rivals]
            if any(self._trails(heat, rival.result.heat, rival) for rival in lenient):
                return Result("dropped")
        folds, seconds = [], []
        for fold in range(len(self.splits)):
            predictions, spent = self._fit(tree, fold)
            folds.append(predictions)
            seconds.append(spent)
            so_far, typical = np.concatenate(folds), float(np.median(seconds))
            if fold == len(self.splits) - 1:
                break
            if typical > limit:
                return Result("too slow", fit_seconds=typical)
            if any(self._trails(so_far, rival.result.predictions, rival) for rival in rivals):
                return Result("dropped", fit_seconds=typical)
        verdict = self.judge.verdict(so_far)
        return Result("scored", verdict, so_far, heat, typical, self._head_seconds)

    def _trails(self, own: np.ndarray, theirs: Any, rival: Rival) -> bool:
        standard_errors, multiple = self.judge.lag(own, theirs)
        return standard_errors > rival.standard_errors and multiple > rival.multiple

    def _fit(self, tree: Node, fold: int) -> tuple[np.ndarray, float]:
        features, train = self._features(features_of(tree), fold), self._split(fold)[0]
        training, n_classes = self.training, self.catalogue.facts.n_classes
        if n_classes and np.ptp(training.y[train]) == 0:  # most models refuse a single class
            tree = GUESS
        weights = {} if training.weight is None else {"sample_weight": training.weights(train)}
        started = time.perf_counter()
        model = build(self.catalogue.model(tree)).fit(features.train, training.y[train], **weights)
        predictions = outputs(model, features.valid, np.arange(n_classes) if n_classes else None)
        if not np.isfinite(predictions).all():
            raise ValueError("its predictions are not all finite")
        return predictions, time.perf_counter() - started + features.seconds

    def _split(self, fold: int) -> Split:
        return self.heat if self.heat and fold == _HEAT else self.splits[fold]

    def _features(self, node: Node, fold: int) -> _Features:
        """Candidates share subtrees, so the most recently used stay in memory."""
        cache = self._cache
        found = cache.pop((node, fold)) if (node, fold) in cache else self._transformed(node, fold)
        cache[node, fold] = found
        held = sum(each.train.nbytes + each.valid.nbytes for each in cache.values())
        for key in [key for key in cache if key[0] != INPUT] if held > _CACHE_BYTES else ():
            dropped = cache.pop(key)
            if (held := held - dropped.train.nbytes - dropped.valid.nbytes) <= _CACHE_BYTES:
                break
        return found

    def _transformed(self, node: Node, fold: int) -> _Features:
        below = [self._features(child, fold) for child in node.children]
        if node.name == "union":
            trains, valids, seconds = zip(*below, strict=True)
            return _Features(np.hstack(trains), np.hstack(valids), sum(seconds))
        started, (train, valid) = time.perf_counter(), self._split(fold)
        if node == INPUT:
            step = call("Pipeline", without_reading(self.head.steps))
            below = [_Features(self.training.frame(train), self.training.frame(valid), 0.0)]
        else:
            step = self.catalogue.operators[node.name].call(dict(node.values))
        transformer = build(step)
        fitted = transformer.fit_transform(below[0].train, self.training.y[train])
        applied, spent = transformer.transform(below[0].valid), time.perf_counter() - started
        if node != INPUT:
            return _Features(fitted, applied, below[0].seconds + spent)
        self._head_seconds = spent
        return _Features(fitted, applied, 0.0)


def vote(tree: Node, voters: Sequence[Any]) -> np.ndarray:
    return np.average(voters, axis=0, weights=shares(tree))
