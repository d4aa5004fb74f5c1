"""The final ensemble's members and their models, chosen for accuracy and for prediction time.

Unless the user sets a limit, times are the learners' own estimates, so one seed gives one model.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.features.recipes import EMBEDDED_RECIPES
from fitsmith.evaluation.bag import Bag
from fitsmith.evaluation.blend import Blend
from fitsmith.evaluation.ensemble import Ensembler
from fitsmith.evaluation.out_of_fold import Scored
from fitsmith.evaluation.trend import Trend
from fitsmith.learners import LEARNERS
from fitsmith.tabular.leaderboard import TableEntry
from fitsmith.tabular.model import Ensemble
from fitsmith.tabular.search import EnsembleSearch

Candidates = dict[TableEntry, Scored]
"""The baseline comes first."""

_WEIGHT_OF_A_MODEL, _WEIGHT_OF_A_SLOW_MODEL = 0.05, 0.25
"""A fold's model with less takes as long to predict with, and adds next to nothing."""
_QUICK_SECONDS = 5e-7
"""For each row of a batch. A slower model needs more weight, in proportion."""
_OTHER_SECONDS = 5e-6
"""About what reading a row and making its features take. No quicker model is worth leaving out."""
_ENCODER_SECONDS = 1e-3
"""About what a pretrained encoder takes for a sentence."""
_GAIN_PER_DOUBLING = 0.0015
"""The share of the loss that a member must save, for each doubling of the prediction time."""
_USUAL_FOLDS = 5
_MODELS_UNDER_A_LIMIT = (math.inf, 3, 2, 1)
"""The most for each member, tried in turn. Fewer models lose less accuracy than fewer members."""


@dataclass
class Selection:
    weights: dict[TableEntry, float]
    """Of the members alone."""
    blend: Blend
    held_out: np.ndarray
    score: float
    bags: list[Bag]
    features: State
    trend: Trend
    ensemble: Ensemble
    """Loaded now, so that the first prediction is quick too."""
    notices: list[str]


def select_members(search: EnsembleSearch) -> Selection:
    problem, leaderboard, limit = search.problem, search.leaderboard, search.leaderboard.limit
    kept = {entry: entry.scored for entry in leaderboard.kept if entry.scored}
    baseline = {search.entries[0]: kept[search.entries[0]]}
    if problem.forward and (refitted := {e: each for e, each in kept.items() if e.refit}):
        kept = baseline | refitted  # a model that has not seen the latest rows is out of date
    if limit is None:
        return next(_selections(search, _worth_their_time(kept, leaderboard.ensembler)))
    weights = dict(leaderboard.members())
    wanted = sorted(kept, key=lambda e: (e not in baseline, -weights.get(e, 0), e.loss))
    numbers = limit.affordable([entry.number for entry in wanted])
    kept = {entry: scored for entry, scored in kept.items() if entry.number in numbers}
    while True:
        for selection in _selections(search, kept):
            if not (notices := limit.notices(limit.of(selection.ensemble))):
                return selection
        members = {e: weight for e, weight in selection.weights.items() if e not in baseline}
        if len(members) < 2:
            selection.notices = notices
            return selection
        del members[min(members, key=members.__getitem__)]
        kept = baseline | {entry: kept[entry] for entry in members}


def _selections(search: EnsembleSearch, kept: Candidates) -> Iterator[Selection]:
    """The best blend of these candidates, with ever fewer models for each member."""
    problem, predictions = search.problem, [scored.predictions for scored in kept.values()]
    blend, held_out, score = search.leaderboard.ensembler.finish(predictions)
    weights = {e: weight for e, weight in zip(kept, blend.weights.tolist(), strict=True) if weight}
    blend.weights = blend.weights[blend.weights > 0]
    features = problem.features.export(kept[entry].bag.recipe for entry in weights)
    for most in _MODELS_UNDER_A_LIMIT:
        bags = list(_final_bags(kept, weights, most))
        trend = problem.trends[bags[-1].states[-1]["fold"]]
        ensemble = Ensemble(features, bags, blend, trend)
        yield Selection(weights, blend, held_out, score, bags, features, trend, ensemble, [])


def _final_bags(kept: Candidates, weights: dict[TableEntry, float], most: float) -> Iterator[Bag]:
    """Each member keeps its refit, and the models of more folds the more weight it has.

    It keeps the folds that have the least weight so far, so that every row counts about equally.
    """
    by_fold: dict[int, float] = defaultdict(float)
    for entry, weight in weights.items():
        state, share = entry.refit or ({}, 0.0)
        count = _count_models(weight * (1 - share), _row_seconds(kept[entry]))
        count = int(min(count, most - bool(entry.refit)))
        bag = kept[entry].bag
        order = np.argsort([by_fold[each["fold"]] for each in bag.states], kind="stable")
        bag = bag.only(order[: max(count, 1)].tolist())
        for each in bag.states if count or not entry.refit else ():
            by_fold[each["fold"]] += weight * (1 - share) / len(bag.states)
        yield bag.joined(state, share if count else 1) if entry.refit else bag


def _count_models(weight: float, seconds: float) -> int:
    each = _WEIGHT_OF_A_MODEL * max(seconds / _QUICK_SECONDS, 1)
    return round(weight / min(each, _WEIGHT_OF_A_SLOW_MODEL))


def _row_seconds(scored: Scored) -> float:
    state = scored.bag.states[0]
    encoding = _ENCODER_SECONDS if scored.bag.recipe in EMBEDDED_RECIPES else 0
    return LEARNERS[state["learner"]].row_seconds(state) + encoding


def _worth_their_time(kept: Candidates, ensembler: Ensembler) -> Candidates:
    """Without the slow candidates whose gain to the blend is negligible."""
    seconds = np.array(list(map(_row_seconds, kept.values())))
    if seconds.max() <= _OTHER_SECONDS or ensembler.has_fixed_weights:
        return kept
    reduced = np.array([ensembler.reduce(scored.predictions) for scored in kept.values()])

    def blended(allowed: np.ndarray) -> tuple[np.ndarray, float, float]:
        """The weights, the loss and the time for a row."""
        weights = np.zeros(len(kept), np.float32)
        weights[allowed] = ensembler.quick_weights(reduced[allowed])
        counts = np.clip(list(map(_count_models, weights.tolist(), seconds)), 1, _USUAL_FOLDS)
        time = _OTHER_SECONDS + (counts * seconds)[weights > 0].sum()
        return weights, ensembler.loss(weights @ reduced), time

    allowed = np.ones(len(kept), bool)
    weights, loss, time = blended(allowed)
    for slow in np.argsort(-seconds, kind="stable")[: np.count_nonzero(seconds > _OTHER_SECONDS)]:
        rest = allowed & (np.arange(len(kept)) != slow)
        if rest.sum() < 2:
            break
        without = blended(rest) if weights[slow] else (weights, loss, time)
        if without[1] <= loss * (1 + _GAIN_PER_DOUBLING * math.log2(time / without[2])):
            allowed, (weights, loss, time) = rest, without
    return {entry: kept[entry] for entry, stays in zip(kept, allowed, strict=True) if stays}
