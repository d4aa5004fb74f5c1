"""Intervals and sets of labels, on errors whose distribution is known."""

import numpy as np
import pytest

from fitsmith.data import Schema
from fitsmith.evaluation.intervals import fit_intervals
from fitsmith.evaluation.label_sets import fit_label_sets


def covered(y, ends):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.fixture(scope="module")
def uneven():
    """The noise is skewed, and four times as large where the second of 30 columns is high."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12_000, 30))
    y = x[:, 0] + np.where(x[:, 1] > 0, 4, 1) * (rng.exponential(size=len(x)) - 1)
    table, old, new = Schema.infer_and_read(x)[1], slice(4000), slice(4000, None)
    intervals = fit_intervals(y[old], x[old, 0], np.ones(4000), table.take(old))
    return lambda coverage: intervals(x[new, 0], table.take(new), coverage), x[new], y[new]


@pytest.mark.parametrize("coverage", [0.05, 0.5, 0.8, 0.9, 0.99])
def test_any_coverage_is_met_around_the_prediction(uneven, coverage):
    ends_at, x, y = uneven
    ends, wider = ends_at(coverage), ends_at(coverage + 0.005)
    error = np.sqrt(coverage * (1 - coverage) / 2700)
    assert covered(y, ends).mean() == pytest.approx(coverage, abs=3 * error)
    assert covered(x[:, 0], ends).all()
    assert (wider[:, 0] <= ends[:, 0]).all()
    assert (wider[:, 1] >= ends[:, 1]).all()


def test_intervals_are_wider_where_the_noise_is_and_lean_with_it(uneven):
    ends_at, x, y = uneven
    ends, noisy, calm = ends_at(0.9), x[:, 1] > 0.7, x[:, 1] < -0.7
    assert 3 < np.diff(ends[noisy]).mean() / np.diff(ends[calm]).mean() < 5
    assert covered(y, ends)[noisy].mean() == pytest.approx(0.9, abs=0.03)
    assert np.mean(ends[:, 1] - x[:, 0]) > 1.6 * np.mean(x[:, 0] - ends[:, 0])


@pytest.mark.parametrize("n", [5, 20, 100])
def test_few_rows_still_cover_on_average(n):
    rng, shares = np.random.default_rng(n), []
    for _ in range(60):
        predictions = rng.normal(size=n + 300)
        y = predictions + rng.normal(size=n + 300)
        intervals = fit_intervals(y[:n], predictions[:n], np.ones(n))
        shares.append(covered(y[n:], intervals(predictions[n:], None, 0.9)).mean())
    assert 0.87 < np.mean(shares) < 0.96


def test_weights_decide_which_rows_are_covered():
    rng = np.random.default_rng(0)
    is_heavy = np.arange(4000) % 2 == 0
    y = rng.normal(size=4000) * np.where(is_heavy, 10, 1)
    intervals = fit_intervals(y, np.zeros(4000), np.where(is_heavy, 1000.0, 1))
    np.testing.assert_allclose(intervals(np.zeros(1), None, 0.9), [[-16.4, 16.4]], rtol=0.06)


@pytest.mark.parametrize(
    ("target", "forward", "bounds"),
    [
        (lambda z: z, False, (-np.inf, np.inf)),
        (np.exp, False, (0, np.inf)),
        (lambda z: 1 / (1 + np.exp(-3 * z)), False, (0, 1)),
        (lambda z: np.clip(np.round(3 + z), 1, 5), False, (1, 5)),
        (lambda z: np.clip(np.round(3 + z), 1, 5), True, (0, np.inf)),
    ],
)
def test_only_evident_bounds_are_kept(target, forward, bounds):
    signal, noise = np.random.default_rng(0).normal(size=(2, 1000))
    intervals = fit_intervals(
        target(signal + noise), target(signal), np.ones(1000), time=[] if forward else None
    )
    assert (intervals.lowest, intervals.highest) == bounds
    ends = intervals(target(signal), None, 0.9999)
    assert np.isfinite(ends).all()
    assert bounds[0] <= ends.min() < ends.max() <= bounds[1]


def test_errors_that_grow_with_time_go_on_growing():
    rng, days, shares = np.random.default_rng(0), np.arange(1000.0), []
    table, old, new = Schema.infer_and_read(days[:, None])[1], slice(600), slice(600, None)
    for _ in range(10):
        y = rng.normal(size=1000) * np.exp(days / 700)
        intervals = fit_intervals(y[old], np.zeros(600), np.ones(600), table.take(old), time=[0])
        shares.append(covered(y[new], intervals(np.zeros(400), table.take(new), 0.9)).mean())
    assert 0.88 < np.mean(shares) < 0.95


@pytest.mark.parametrize(("step", "least", "most"), [(0, 1, 1.1), (0.1, 1.4, 3)])
def test_intervals_widen_with_the_time_ahead_only_if_the_level_drifts(step, least, most):
    rng, ratios = np.random.default_rng(0), []
    table, old = Schema.infer_and_read(np.arange(1000.0)[:, None])[1], slice(600)
    for _ in range(10):
        # Each of four periods has its own model, which starts at the right level.
        y = rng.normal(size=600) + step * rng.normal(size=(4, 150)).cumsum(axis=1).ravel()
        intervals = fit_intervals(y, np.zeros(600), np.ones(600), table.take(old), time=[0])
        soon, late = np.ptp(intervals(np.zeros(2), table.take(np.array([600, 999])), 0.9), axis=1)
        ratios.append(late / soon)
    assert least <= np.median(ratios) < most


@pytest.mark.parametrize("unit", [0, 1e-30, 1e30])
def test_the_targets_unit_does_not_matter(unit):
    predictions, noise = np.random.default_rng(0).normal(size=(2, 300))
    plain, scaled = (
        fit_intervals(u * (predictions + noise), u * predictions, np.ones(300))(
            u * predictions, None, 0.9
        )
        for u in (1, unit)
    )
    np.testing.assert_allclose(scaled, unit * plain, atol=1e-4 * unit + 1e-300)


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.99])
def test_sets_cover_even_if_the_probabilities_are_overconfident(coverage):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(6, 0.5), 10_000)
    y = (truth.cumsum(axis=1) < rng.random((10_000, 1))).sum(axis=1)
    stated = truth**3 / (truth**3).sum(axis=1, keepdims=True)
    chosen = fit_label_sets(y[:5000], stated[:5000], np.ones(5000))(stated[5000:], coverage)
    error = np.sqrt(coverage * (1 - coverage) / 2500)
    assert chosen[np.arange(5000), y[5000:]].mean() == pytest.approx(coverage, abs=3 * error)
    assert chosen.any(axis=1).all()


def test_a_set_has_every_class_if_the_rows_are_too_few_to_leave_one_out():
    probabilities = np.tile([0.9, 0.1, 0], (20, 1))
    sets = fit_label_sets(np.zeros(20, int), probabilities, np.ones(20))
    assert sets(probabilities[:1], 0.9).tolist() == [[True, False, False]]
    assert sets(probabilities[:1], 0.99).all()
