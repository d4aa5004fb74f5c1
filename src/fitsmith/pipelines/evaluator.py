"""Scores a tree in a worker: fold by fold, from cached features, until it is pruned."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fitsmith.evaluation.splits import Split
from fitsmith.pipelines.building import build
from fitsmith.pipelines.catalogue import BASELINE, INPUT, Catalogue, features_of, shares
from fitsmith.pipelines.expressions import call
from fitsmith.pipelines.preprocessor import Preprocessor, without_reading
from fitsmith.pipelines.scoring import PredictionScorer, Validation
from fitsmith.pipelines.training import Training, outputs
from fitsmith.runtime import Pruner, clock
from fitsmith.runtime.threads import silence_warnings
from fitsmith.space.grammar import Node

_CACHE_BYTES = 250_000_000  # for each worker: many folds of a small table, a few of a large one
_SUBSAMPLE = -1  # in place of a fold's number, for the first fold with a small share of its rows


@dataclass
class Evaluation:
    """What a candidate's job found. A pruned one has no `validation`."""

    validation: Validation | None = None
    predictions: np.ndarray | None = None
    """Out of fold. A vote's are not kept, as they follow from its members'."""
    subsample: np.ndarray | None = None
    """For the first fold, from a fit on a small share of its rows."""
    fit_seconds: float = 0.0
    """For one fold, with nothing cached but the preprocessor."""
    preprocessor_seconds: float = 0.0


class IntermediateResult(NamedTuple):
    """What a candidate reports to the pruner, after each fit but its last."""

    lags: list[tuple[float, float]]
    """Behind each rival: in standard errors, and as a multiple of the rival's error."""
    fit_seconds: float = 0.0
    is_subsample: bool = False


class _Features(NamedTuple):
    train: np.ndarray
    valid: np.ndarray
    seconds: float
    """What they cost, beyond the preprocessor."""


@dataclass
class Evaluator:
    training: Training
    preprocessor: Preprocessor
    catalogue: Catalogue
    splits: list[Split]
    subsample: Split | None
    scorer: PredictionScorer
    _cache: dict[tuple[Node, int], _Features] = field(default_factory=dict)
    _preprocessor_seconds: float = 0.0

    def score_vote(self, tree: Node, voters: Sequence[Any]) -> Evaluation:
        """From the out-of-fold predictions of its `voters`."""
        with silence_warnings():
            return Evaluation(self.scorer.validate(vote(tree, voters)))

    def race(self, tree: Node, rivals: Sequence[Evaluation], should_stop: Pruner) -> Evaluation:
        with silence_warnings():
            subsample = self._fit(tree, _SUBSAMPLE)[0] if self.subsample else None
            if subsample is not None and rivals:
                lags = self._lags(subsample, [rival.subsample for rival in rivals])
                if should_stop(IntermediateResult(lags, is_subsample=True)):
                    return Evaluation()
            folds, seconds, theirs = [], [], [rival.predictions for rival in rivals]
            for fold in range(len(self.splits)):
                predictions, spent = self._fit(tree, fold)
                folds.append(predictions)
                seconds.append(spent)
                so_far, typical = np.concatenate(folds), float(np.median(seconds))
                is_last = fold == len(self.splits) - 1
                if not is_last and should_stop(
                    IntermediateResult(self._lags(so_far, theirs), typical)
                ):
                    return Evaluation(fit_seconds=typical)
            validation = self.scorer.validate(so_far)
        return Evaluation(validation, so_far, subsample, typical, self._preprocessor_seconds)

    def _lags(self, own: np.ndarray, theirs: list[Any]) -> list[tuple[float, float]]:
        return [self.scorer.lag(own, each) for each in theirs]

    def _fit(self, tree: Node, fold: int) -> tuple[np.ndarray, float]:
        features, train = self._features(features_of(tree), fold), self._split(fold)[0]
        training, task = self.training, self.catalogue.facts.task
        if (
            task.is_classification and np.ptp(training.y[train]) == 0
        ):  # most models refuse a single class
            tree = BASELINE
        weights = {"sample_weight": training.weights(train)} if training.recipe.weighted else {}
        started = clock.now()
        model = build(self.catalogue.model(tree)).fit(features.train, training.y[train], **weights)
        classes = np.arange(task.n_classes) if task.is_classification else None
        predictions = outputs(model, features.valid, classes)
        if not np.isfinite(predictions).all():
            raise ValueError("its predictions are not all finite")
        return predictions, clock.now() - started + features.seconds

    def _split(self, fold: int) -> Split:
        return self.subsample if self.subsample and fold == _SUBSAMPLE else self.splits[fold]

    def _features(self, node: Node, fold: int) -> _Features:
        """Candidates share subtrees, so the most recently used stay in memory."""
        cache = self._cache
        found = cache.pop((node, fold)) if (node, fold) in cache else self._transformed(node, fold)
        cache[node, fold] = found
        held = sum(each.train.nbytes + each.valid.nbytes for each in cache.values())
        for key in [key for key in cache if key[0] != INPUT] if held > _CACHE_BYTES else ():
            evicted = cache.pop(key)
            if (held := held - evicted.train.nbytes - evicted.valid.nbytes) <= _CACHE_BYTES:
                break
        return found

    def _transformed(self, node: Node, fold: int) -> _Features:
        below = [self._features(child, fold) for child in node.children]
        if node.name == "union":
            trains, valids, seconds = zip(*below, strict=True)
            return _Features(np.hstack(trains), np.hstack(valids), sum(seconds))
        started, (train, valid) = clock.now(), self._split(fold)
        if node == INPUT:
            step = call("Pipeline", without_reading(self.preprocessor.steps))
            below = [_Features(self.training.frame(train), self.training.frame(valid), 0.0)]
        else:
            step = call("Pipeline", self.catalogue.own_steps(node))
        transformer = build(step)
        fitted = transformer.fit_transform(below[0].train, self.training.y[train])
        applied, spent = transformer.transform(below[0].valid), clock.now() - started
        if node != INPUT:
            return _Features(fitted, applied, below[0].seconds + spent)
        self._preprocessor_seconds = spent
        return _Features(fitted, applied, 0.0)


def vote(tree: Node, voters: Sequence[Any]) -> np.ndarray:
    return np.average(voters, axis=0, weights=shares(tree))
