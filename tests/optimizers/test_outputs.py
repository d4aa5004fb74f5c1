"""Results that are more than one loss: several objectives, constraints, curves and noise."""

import math
from collections import deque

import numpy as np
import pytest
from scipy.stats import norm

from fitsmith import Choice, Float, Int, Space
from fitsmith.optimizers import OPTIMIZERS, make_optimizer
from fitsmith.optimizers.estimates import estimate_means
from fitsmith.optimizers.models.hypervolume import HypervolumeGain
from fitsmith.optimizers.pareto import fronts, non_dominated

PLANE = {"x": Float(0, 1), "y": Float(0, 1)}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimiser_takes_every_kind_of_result(name):
    optimizer, points = make_optimizer(name, PLANE, 0), []
    for trial in range(16):
        x, y = point = optimizer.ask()
        points.append((x, y))
        if trial % 5 == 0:
            optimizer.tell(point, math.nan)
        elif trial % 3 == 1:
            optimizer.tell(point, math.nan, curve={1: x + 1} if trial % 2 else None, pruned=True)
        else:
            optimizer.tell(point, [x, 1 - x + y], violations=[x - 0.7], curve={1: x + 1, 2: x})
    assert len(set(points)) == 16
    with pytest.raises(ValueError, match="had 2 losses and 1 violations, got 1 and 0"):
        optimizer.tell(point, 1.0)


def search(optimizer, objective, n, workers=1):
    """The losses and violations of `n` trials."""
    running, results = deque(), []
    while len(results) < n:
        while len(running) < workers:
            running.append(optimizer.ask())
        results.append(objective(optimizer.space.decode(point := running.popleft())))
        optimizer.tell(point, results[-1][0], violations=results[-1][1])
    return map(np.array, zip(*results, strict=True))


def cells_of(losses, per_axis=40):
    """The centres of a grid's cells on the unit cube, and whether `losses` dominate each."""
    axes = [(np.arange(per_axis) + 0.5) / per_axis] * losses.shape[1]
    centres = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, losses.shape[1])
    return centres, (losses <= centres[:, None]).all(axis=2).any(axis=1)


@pytest.mark.parametrize("objectives", [2, 3])
def test_the_expected_gain_in_hypervolume_matches_a_count(objectives):
    rng = np.random.default_rng(0)
    front = rng.integers(3, 9, (6, objectives)) / 10
    front = front[non_dominated(front)]
    gain = HypervolumeGain(front, np.ones(objectives), [lambda x: 3 * x + 1] * objectives)
    centres, dominated = cells_of(front)
    counted = np.mean(norm.cdf(centres, 0.45, 0.1).prod(axis=1) * ~dominated)
    counted /= np.prod(1.1 * (1 - front.min(axis=0)))  # as a share of the box that is searched
    predictions = [(np.array([3 * 0.45 + 1]), np.array([3 * 0.1]))] * objectives
    assert np.exp(gain.log_expected(predictions)[0]) == pytest.approx(counted, rel=0.03)


def test_the_first_front_of_many_rows_with_ties():
    rows = np.random.default_rng(0).integers(0, 30, (500, 3))
    rows[:, 2] += 60 - rows[:, 0] - rows[:, 1]
    assert sorted(non_dominated(rows)) == list(np.flatnonzero(fronts(rows) == 0))


@pytest.mark.parametrize(("workers", "share"), [(1, 0.9), (6, 0.8)])
def test_auto_spreads_along_a_concave_front_in_the_right_branch(workers, share):
    def objective(config):
        ((branch, own),) = config["kind"].items()
        distance = 4 * (own["y"] - 0.3) ** 2 + (branch == "poor")
        return [config["x"], 1 - config["x"] ** 2 + distance], []

    branches = {"poor": {"y": Float(0, 1)}, "good": {"y": Float(0, 1)}}
    optimizer = make_optimizer("auto", {"x": Float(0, 1), "kind(choice)": branches}, 0)
    losses, _ = search(optimizer, objective, 40, workers)
    assert cells_of(losses)[1].mean() > share / 3  # the whole front dominates a third


@pytest.mark.parametrize(("name", "n", "gap"), [("auto", 35, 0.002), ("tpe", 150, 0.04)])
def test_the_best_point_of_a_small_feasible_disc_is_found(name, n, gap):
    def objective(config):
        x, y = config.values()
        return x + y, [1e6 * (math.hypot(x - 0.8, y - 0.7) - 0.08)]

    losses, violations = search(make_optimizer(name, PLANE, 0), objective, n)
    assert losses[violations[:, 0] <= 0].min() < 1.5 - 0.08 * math.sqrt(2) + gap


@pytest.mark.parametrize("objectives", [1, 2])
@pytest.mark.parametrize("values", [[1.0], [1e308, -1e308, 0, 1e-308, math.inf, -math.inf, 2]])
def test_flat_and_extreme_outputs_do_no_harm(objectives, values):
    rng, space = np.random.default_rng(0), {"n": Int(1, 5), "c": Choice([*"abcd"])}
    optimizer, points = make_optimizer("auto", space, 0), set()
    while (point := optimizer.ask()) is not None:
        points.add(tuple(point))
        optimizer.tell(point, rng.choice(values, objectives), violations=rng.choice(values, 1) - 1)
    assert len(points) == 20


def test_a_pruned_trial_keeps_its_standing_among_the_complete_curves():
    optimizer = make_optimizer("auto", {"x": Float(0, 1)})
    for x, final in [(0.1, 1.0), (0.2, 2.0), (0.3, 3.0)]:  # the curves are in another unit
        optimizer.tell([x], final, curve={1: 100 + 10 * final, 9: 10 * final})
    for x, curve in [(0.4, {1: 150}), (0.5, {1: 0, 5: 75}), (0.6, {1: 0}), (0.7, None)]:
        optimizer.tell([x], math.nan, curve=curve, pruned=True)
    np.testing.assert_allclose(optimizer.history.results()[1], [1, 2, 3, 5, 2.5, 2, 3])
    assert not optimizer.history.outcomes()[1].any()


def test_a_noisy_search_repeats_good_configs():
    rng = np.random.default_rng(0)
    optimizer = make_optimizer("auto", PLANE, 0, noisy=True)
    search(optimizer, lambda c: (math.hypot(c["x"] - 0.3, c["y"]) + rng.normal(0, 0.05), []), 50)
    points, counts = np.unique(optimizer.history.results()[0], axis=0, return_counts=True)
    assert (counts - 1).sum() >= 5
    assert np.hypot(*(points[counts > 1] - [0.3, 0]).T).max() < 0.2


def test_estimated_means_beat_the_draws_and_their_errors_cover_the_truth():
    rng = np.random.default_rng(0)
    points = np.tile(rng.random((40, 2)), (2, 1))
    truth = 4 * (points[:, 0] - 0.4) ** 2 + points[:, 1] + 1e6 * (points[:, 0] > 0.9)
    means, errors = estimate_means(Space(PLANE), points, truth + rng.normal(0, 0.2, 80))
    assert np.abs(means - truth).mean() < 0.08  # a draw is off by 0.16
    assert np.mean(np.abs(means - truth) < 2 * errors) > 0.85
    assert np.median(errors) < 0.1
