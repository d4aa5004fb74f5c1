"""Whether to flip, and whether to keep the final training, on simulated validation results."""

from types import SimpleNamespace

import numpy as np
import pytest

from fitsmith.data.images.layout import Layout
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import Loop
from fitsmith.task import BINARY
from fitsmith.vision.flips import keeps_class
from fitsmith.vision.leaderboard import NetworkLeaderboard, ScoredNetwork
from fitsmith.vision.outputs import Classes
from fitsmith.vision.plan import Plan
from fitsmith.vision.training import Result


@pytest.mark.parametrize(
    ("n_rows", "cost", "least", "most"),
    [
        (100, 0, 0.97, 1),
        (10_000, 0.02, 0.99, 1),  # a slight asymmetry, which so many rows make significant
        (2000, 0.12, 0, 0.01),
        (30, 0.7, 0, 0.01),
    ],
)
def test_flips_are_refused_for_a_cost_that_matters_and_not_for_noise(n_rows, cost, least, most):
    samples = np.random.default_rng(0).normal(cost, 0.5, (300, n_rows))
    assert least <= np.mean([keeps_class(costs, lead=1) for costs in samples]) <= most


def candidate(probability_of_truth):
    probabilities = np.column_stack([probability_of_truth, 1 - probability_of_truth])
    return ScoredNetwork(
        {}, Result(None, probabilities), np.arange(100), -np.log(probability_of_truth)
    )


@pytest.mark.parametrize(
    ("final", "is_discarded"),
    [
        ([0.6] * 90 + [0.4] * 10, False),  # less confident, but right more often
        ([0.9] * 80 + [0.1] * 20, False),  # right as often
        ([0.95] * 78 + [0.2] * 22, False),  # behind, within noise
        ([0.95] * 60 + [0.2] * 40, True),
    ],
)
def test_the_final_training_is_discarded_only_if_it_is_surely_worse(final, is_discarded):
    y = np.zeros(100, dtype=int)
    metric = resolve_metric("accuracy", np.arange(2), np.arange(2))
    data = SimpleNamespace(y=y, valid=np.arange(100), outputs=Classes(BINARY))
    board = NetworkLeaderboard(data, [metric], Loop(Budget()))
    final, trial = candidate(np.array(final)), candidate(np.array([0.95] * 80 + [0.2] * 20))
    assert final.behind(trial) > 1
    assert board.is_surely_worse(final, trial) == is_discarded


@pytest.mark.parametrize(("compute", "searches"), [(6e13, False), (6e15, True), (np.inf, True)])
def test_a_processor_searches_only_with_time_for_many_epochs(compute, searches):
    assert Plan.of(50_000, Layout((32, 32), 3, None), compute).searches is searches
