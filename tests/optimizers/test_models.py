"""The numerics, against closed forms and scikit-learn."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import norm, spearmanr
from sklearn.gaussian_process.kernels import Matern

from fitsmith import Choice, Float, Space
from fitsmith.optimizers.models.acquisition import log_expected_improvement
from fitsmith.optimizers.models.embedding import learn_embeddings
from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.parzen import Parzen, flat_kernel


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_log_ei_matches_the_closed_form_and_keeps_a_slope_far_below_it():
    z = np.linspace(-6, 20, 53)
    expected = np.log(2 * (z * norm.cdf(z) + norm.pdf(z)))
    assert log_expected_improvement(-2 * z, np.full(53, 2), 0) == pytest.approx(expected)
    assert (np.diff(log_expected_improvement(np.logspace(1, 8, 30), np.ones(30), 0)) < 0).all()


def test_the_process_is_a_matern_that_finds_the_axis_that_matters(rng):
    x, new = rng.random((40, 3)) - 0.5, rng.random((9, 3)) - 0.5
    process = GaussianProcess(np.zeros(3, bool), 3)
    process.fit(x, np.sin(8 * x[:, 0]), steps=60)
    assert 10 * process.length_scales[0] < process.length_scales[1:].min()
    kernel = Matern(process.length_scales, nu=2.5)
    weights = np.linalg.solve(kernel(x) + 10 + 1e-8 * np.eye(40), process.targets)
    assert process.predict(new)[0] == pytest.approx((kernel(new, x) + 10) @ weights, abs=1e-3)


def test_the_likelihood_gradient_is_right(rng):
    x = np.column_stack([rng.random((20, 2)) - 0.5, rng.integers(3, size=20)])
    process = GaussianProcess(np.array([False, False, True]), 3, trend=True, warp=True)
    process.fit(x, rng.lognormal(size=20), steps=0)
    theta, terms = process._theta + 0.1, process._trend_terms(x, x).reshape(4, -1)
    numeric = approx_fprime(theta, lambda t: process._cost(t, terms)[0], 1e-6)
    assert process._cost(theta, terms)[1] == pytest.approx(numeric, rel=1e-2, abs=1e-3)


def test_the_warp_tames_a_heavy_tail(rng):
    x = rng.random((50, 2)) - 0.5
    smooth = 5 * np.sin(3 * x[:, 0]) + 4 * x[:, 1]
    process = GaussianProcess(np.zeros(2, bool), 2, warp=True)
    process.fit(x, np.exp(smooth), steps=60)
    assert np.corrcoef(process.targets, smooth)[0, 1] > 0.99


def test_a_parzen_density_integrates_to_one_and_describes_its_samples(rng):
    centres = np.array([[0.4, 0.5 / 3], [0.6, 2.5 / 3]])
    sizes = np.array([np.inf, 3])
    density = Parzen(centres, np.array([3.0, 1]), sizes, {1: flat_kernel(3)}, 0.1, slack=0.1)
    grid = np.array([[(x + 0.5) / 200, (c + 0.5) / 3] for c in range(3) for x in range(200)])
    by_option = np.exp(density.log_density(grid)).reshape(3, -1).mean(axis=1) / 3
    assert by_option.sum() == pytest.approx(1, abs=1e-3)
    drawn = (density.sample(rng, 20_000, widening=1)[:, 1] * 3).astype(int)
    assert np.bincount(drawn) / 20_000 == pytest.approx(by_option, abs=0.02)


def test_embeddings_recover_the_hidden_order_of_options(rng):
    cube, hidden = Space({"c": Choice(range(15)), "x": Float(0, 1)}).cube, rng.permutation(15)
    units = cube.sample(rng, 120)
    losses = hidden[(units[:, 0] * 15).astype(int)] / 15 + 2 * units[:, 1]
    assert abs(spearmanr(learn_embeddings(cube, units, losses)[0][:, 0], hidden)[0]) > 0.9


def test_drawn_functions_have_the_predicted_spread_and_agree_where_inputs_do(rng):
    x, new = rng.random((12, 2)) - 0.5, rng.random((5, 2)) - 0.5
    process = GaussianProcess(np.zeros(2, bool), 2, trend=True)
    process.fit(x, np.sin(8 * x[:, 0]), steps=8)
    drawn = process.draw(np.vstack([new[0], new]), rng, 20_000)
    mean, deviation = process.predict(new)
    assert (drawn[:, 1:].mean(axis=0) - mean) / deviation == pytest.approx(0, abs=0.03)
    assert drawn[:, 1:].std(axis=0) == pytest.approx(deviation, rel=0.03)
    assert drawn[:, 0] == pytest.approx(drawn[:, 1], abs=1e-4)
