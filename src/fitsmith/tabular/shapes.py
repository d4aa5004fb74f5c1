"""The first candidates for a table that is unlike those on which the portfolios were learned."""

import math
from dataclasses import replace

import numpy as np

from fitsmith.data.features.combinations import has_high_cardinality
from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import SEARCHED
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.text_start import is_mostly_text, text_candidates

_MANY_CLASSES = 8
"""From here, a tree for each class makes a booster several times slower than a network."""
_COSTLY_SHARE = 0.012
"""Of all core-seconds, for a learner's shortest fits. Converging takes some ten times as long."""
_ROWS_PER_EPOCH, _FEWEST_EPOCHS, _MOST_EPOCHS = 200, 15, 60
"""A network soon learns a small table by heart. It shortens a schedule that time rules out."""
_DEEP_FROM_ROWS = 3000
"""With fewer, boosters of small trees are affordable, and a large network gains nothing."""
_SHALLOWEST, _DEEPEST, _MOST_TREE_VALUES = 3, 8, 8192
"""Each leaf of a symmetric tree has a value for each class, which the model file must hold."""
_BOLD_NETWORK = {"batch": 512, "learning_rate": 0.02, "weight_decay": 0.2, "dropout": 0.0}
"""Parting many classes takes a high learning rate and little regularisation."""
_DETAILED_NETWORK = _BOLD_NETWORK | {"waves": 8, "detail": 2.0}
"""For a target that changes quickly along its columns."""
_LITTLE_NOISE, _LITTLE_NOISE_ROWS = 0.25, 16_000
"""Of the baseline's loss. With more noise or fewer rows, the portfolio's networks do as well."""


def suited(portfolio: list[Candidate], problem: Problem, budget: Budget) -> list[Candidate]:
    """The portfolio, behind the candidates that this table's shape calls for."""
    of_text = text_candidates(problem)
    added: list[Candidate] = []
    if problem.features.has_wide_sparse:
        tokens = {"features": "tokens"}
        portfolio = [
            replace(each, params=each.params | tokens) if each.learner == "lightgbm" else each
            for each in portfolio
        ]
        added += [Candidate("linear", {"features": "sparse"}), Candidate("lightgbm", tokens)]
    elif len(problem.features.distinct_numbers) > problem.max_columns:
        linear = (Candidate("linear", {"features": recipe}) for recipe in ("ranks", "sparse"))
        added += [Candidate("lightgbm"), *linear]
    elif problem.task.n_classes >= _MANY_CLASSES and not of_text:
        added += _for_many_classes(len(problem.splits[0][0]), problem.task.n_classes)
        portfolio = sorted(portfolio, key=lambda each: _is_costly(each, problem, budget))
    elif has_high_cardinality(problem.table):
        added += _for_many_categories()
        portfolio = sorted(portfolio, key=lambda each: each.learner == "extra_trees")
    others = [replace(each, origin="shape") for each in added] + portfolio
    place = 0 if is_mostly_text(problem) else 1
    return others[:place] + of_text + others[place:]


def for_little_noise(problem: Problem, losses: list[float]) -> Candidate | None:
    """A network that fits closely, once the blend's `losses` show that there is little noise."""
    has_one = problem.task.n_classes >= _MANY_CLASSES
    if has_one or len(problem) < _LITTLE_NOISE_ROWS or losses[-1] > _LITTLE_NOISE * losses[0]:
        return None
    settings = {"features": "ranks", "epochs": 40}
    return Candidate("neural_net", _DETAILED_NETWORK | settings, "shape")


def _for_many_classes(rows: int, n_classes: int) -> list[Candidate]:
    """Learners whose one model gives all the classes."""
    epochs = int(np.clip(rows // _ROWS_PER_EPOCH, _FEWEST_EPOCHS, _MOST_EPOCHS))
    size = {"epochs": epochs, "width": 128 if rows < _DEEP_FROM_ROWS else 192}
    smooth = Candidate("neural_net", _BOLD_NETWORK | size | {"waves": 0})
    if rows < _DEEP_FROM_ROWS:
        return [smooth]
    depth = min(int(math.log2(_MOST_TREE_VALUES / n_classes)), _DEEPEST)
    trees = {"depth": max(depth, _SHALLOWEST), "learning_rate": 0.5, "l2_leaf_reg": 1.0}
    return [
        smooth,
        Candidate("neural_net", _DETAILED_NETWORK | size),
        Candidate("symmetric_boosting", trees),
        Candidate("extra_trees", {"features": "arithmetic", "max_features": 0.2}),
    ]


def _is_costly(candidate: Candidate, problem: Problem, budget: Budget) -> bool:
    learner, n_classes = SEARCHED[candidate.learner], problem.task.n_classes
    seconds = sum(learner.least_seconds(len(train), n_classes) for train, _ in problem.splits)
    return seconds > _COSTLY_SHARE * budget.core_seconds


def _for_many_categories() -> list[Candidate]:
    """Each errs in its own way. The columns are many and alike, so a split needs only a few."""
    combined = {"features": "combinations"}
    boosted = combined | {"num_leaves": 16, "feature_fraction": 0.25, "learning_rate": 0.08}
    averaged = combined | {"trees": 40, "max_features": 0.12, "min_samples_leaf": 5}
    return [
        Candidate("symmetric_boosting", combined | {"rsm": 0.25, "learning_rate": 0.12}),
        Candidate("extra_trees", averaged),
        Candidate("lightgbm", boosted),
        Candidate("linear", {"features": "sparse"}),
    ]
