"""What every optimiser promises, then what single ones do."""

import math
import pickle
import subprocess
import sys
from collections import deque

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fitsmith import Choice, Float, Int
from fitsmith.optimizers import OPTIMIZERS, make_optimizer

GUIDED = [name for name in OPTIMIZERS if name not in ("random", "sobol", "grid")]
every = pytest.mark.parametrize("name", OPTIMIZERS)
guided = pytest.mark.parametrize("name", GUIDED)
pytestmark = pytest.mark.filterwarnings("error")

MIXED = {
    "rate": Float(1e-4, 1, log=True),
    "width": Int(8, 256, step=8),
    "act": Choice(["relu", "tanh", None]),
    "size": Choice(["s", "m", "l"], ordered=True),
    "fixed": 3,
}
CONDITIONAL = {
    "model(choice)": {
        "svm": {
            "C": Float(0.01, 100, log=True),
            "kernel": Choice(["rbf", "poly", "linear"]),
            "degree": Int(2, 5),
            "dual": Choice([True, False]),
            "__activate": {"kernel": {"poly": ["degree"]}},
            "__forbidden": [{"kernel": "rbf", "dual": True}],
        },
        "net": {"solver(choice)": {"sgd": {"momentum": Float(0, 1)}, "adam": {}}},
        "dummy": {},
    }
}
PLANE = {"x": Float(0, 1), "y": Float(0, 1)}


def run(optimizer, objective, n):
    """The configs and losses of up to `n` trials."""
    configs, losses = [], []
    while len(configs) < n and (point := optimizer.ask()) is not None:
        configs.append(optimizer.space.decode(point))
        np.testing.assert_array_equal(optimizer.space.encode(configs[-1]), point)
        losses.append(objective(configs[-1]))
        optimizer.tell(point, losses[-1])
    return configs, np.array(losses)


def arbitrary(config):
    return sum(repr(config).encode()) % 17


def bowl(config):
    return (config["x"] - 0.2) ** 2 + (config["y"] - 0.7) ** 2


def distinct(configs):
    return len(set(map(repr, configs)))


@every
@pytest.mark.parametrize("space", [MIXED, CONDITIONAL], ids=["mixed", "conditional"])
def test_points_are_valid_fresh_and_repeatable(name, space):
    first, second = (run(make_optimizer(name, space, 0), arbitrary, n)[0] for n in (22, 15))
    assert distinct(first) == 22
    assert first[:15] == second


@every
def test_a_finite_space_is_used_up_exactly(name):
    space = {"m(choice)": {"a": {"n": Int(1, 4), "c": Choice(["x", "y", "z"])}, "b": {}}}
    space["m(choice)"]["a"]["__forbidden"] = [{"n": 1, "c": "x"}]
    optimizer = make_optimizer(name, space, 0)
    configs, _ = run(optimizer, arbitrary, 99)
    assert len(configs) == distinct(configs) == 12
    assert pickle.loads(pickle.dumps(optimizer)).ask() is None
    assert run(make_optimizer(name, {"only": 1}, 0), arbitrary, 9)[0] == [{"only": 1}]


@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name != "grid"])
def test_a_noisy_objective_may_repeat_points(name):
    optimizer = make_optimizer(name, {"n": Int(1, 3)}, 0, noisy=True)
    assert len(run(optimizer, arbitrary, 16)[0]) == 16
    assert all(optimizer.ask() is not None for _ in range(4))


@every
def test_pending_and_reserved_points_are_not_handed_out(name):
    optimizer = make_optimizer(name, {"n": Int(1, 20)}, 0)
    optimizer.reserve(optimizer.space.encode({"n": 7}))
    configs, _ = run(optimizer, arbitrary, 13)
    configs += [optimizer.space.decode(optimizer.ask()) for _ in range(6)]
    assert sorted(config["n"] for config in configs) == [n for n in range(1, 21) if n != 7]
    assert optimizer.ask() is None


@every
def test_a_replay_with_the_same_seed_carries_on(name):
    configs, losses = run(make_optimizer(name, PLANE, 0), bowl, 14)
    resumed = make_optimizer(name, PLANE, 0)
    for config, loss in zip(configs, losses, strict=True):
        resumed.tell(resumed.space.encode(config), loss)
    assert distinct(configs + run(resumed, bowl, 4)[0]) == 18


@every
@pytest.mark.parametrize(
    "losses", [[1.0], [math.nan], [1e308, -1e308, 0, 1e-308, math.inf, -math.inf, math.nan]]
)
def test_flat_failing_and_extreme_losses_do_no_harm(name, losses):
    stream = iter(losses * 18)
    assert distinct(run(make_optimizer(name, PLANE, 0), lambda _: next(stream), 18)[0]) == 18


@guided
def test_it_learns(name):
    _, losses = run(make_optimizer(name, PLANE, 0), bowl, 50)
    assert np.median(losses[25:]) < 0.1  # random search: 0.23
    assert losses.min() < 0.01


@pytest.mark.parametrize("name", [name for name in GUIDED if name != "gbrt"])  # slow; as forest
def test_it_steers_away_from_failures_that_hide_the_optimum(name):
    def objective(config):
        return math.nan if config["x"] < 0.5 else bowl(config)

    _, losses = run(make_optimizer(name, PLANE, 0), objective, 100)
    assert np.isnan(losses).sum() <= 25
    assert np.nanmin(losses) < 0.09 + 0.04


@guided
def test_it_follows_the_largest_budget_with_enough_results(name):
    optimizer = make_optimizer(name, {"x": Float(0, 1)}, 0)
    points = np.linspace(0, 1, 21)[:, None]
    for budget, best in [(1, 0.2), (9, 0.8)]:
        for point in points:
            optimizer.tell(point, abs(point[0] - best), budget)
        optimizer.tell(points[0], 0.0, budget=27)
        assert abs(np.median([optimizer.ask()[0] for _ in range(5)]) - best) < 0.29


@guided
def test_declared_defaults_are_tried_first(name):
    optimizer = make_optimizer(name, {"x": Float(0, 1, default=0.1), "n": Int(0, 9, default=0)})
    assert optimizer.space.decode(optimizer.ask()) == {"x": 0.1, "n": 0}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("bayes", {}, "one of auto, random.*got 'bayes'"),
        ("gp", {"kappa": 1}, "takes the options.*acquisition.*kappa"),
        ("gp", {"acquisition": "x"}, "ei, pi, ucb, got 'x'"),
        ("tpe", {"n_startup": 0}, "n_startup.*at least 2, got 0"),
        ("grid", {"resolution": 2.5}, "resolution"),
        ("genetic", {"population_size": 1}, "population_size"),
    ],
)
def test_bad_settings_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        make_optimizer(name, PLANE, **options)


def test_the_grid_is_complete():
    space = {"rate": Float(0.01, 1, log=True), "n": Int(1, 2)}
    configs, _ = run(make_optimizer("grid", space, resolution=3), arbitrary, 99)
    expected = [(rate, n) for rate in (0.01, 0.1, 1) for n in (1, 2)]
    np.testing.assert_allclose(sorted(list(config.values()) for config in configs), expected)


def test_a_grid_that_is_cut_short_has_varied_every_parameter():
    space = {f"x{i}": Float(1e-3, 7, log=True) for i in range(6)}
    configs, _ = run(make_optimizer("grid", space, 0), arbitrary, 60)
    assert [len({config[name] for config in configs}) for name in space] == [5] * 6


def test_sobol_puts_one_point_in_each_cell():
    configs, _ = run(make_optimizer("sobol", PLANE, 0), bowl, 16)
    assert len({(int(4 * config["x"]), int(4 * config["y"])) for config in configs}) == 16


@pytest.mark.parametrize("acquisition", ["pi", "ucb"])
def test_the_other_acquisitions_work(acquisition):
    assert run(make_optimizer("gp", PLANE, 0, acquisition=acquisition), bowl, 25)[1].min() < 0.005


def test_auto_solves_an_ill_conditioned_bowl_in_few_trials():
    def objective(config):
        return sum(10**i * (x - 0.3) ** 2 for i, x in enumerate(config.values()))

    space = {f"x{i}": Float(0, 1) for i in range(4)}
    assert run(make_optimizer("auto", space, 0), objective, 45)[1].min() < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_auto_does_not_dither_on_the_edge_of_failure(seed):
    def objective(config):
        return math.nan if config["x0"] < 0.5 else sum((x - 0.2) ** 2 for x in config.values())

    space = {f"x{i}": Float(0, 1) for i in range(6)}
    _, losses = run(make_optimizer("auto", space, seed), objective, 100)
    assert np.isnan(losses).sum() <= 25
    assert np.nanmin(losses) < 0.091


def test_auto_leaves_a_basin_that_it_has_exhausted():
    def objective(config):
        return min(bowl(config), 30 * ((config["x"] - 0.9) ** 2 + (config["y"] - 0.1) ** 2) - 0.2)

    configs, losses = run(make_optimizer("auto", PLANE, 0), objective, 100)
    assert losses.min() < -0.199
    points = [list(config.values()) for config in configs]
    assert np.tril(cdist(points, points, "chebyshev") < 1e-3, k=-1).any(axis=1).sum() <= 25


def test_auto_descends_a_landscape_that_is_smooth_only_at_a_tiny_scale():
    def objective(config):
        return sum(abs(math.sin(400 * x + i)) for i, x in enumerate(config.values()))

    space = {f"x{i}": Float(0, 1) for i in range(6)}
    ours, random = (
        np.mean([run(make_optimizer(name, space, seed), objective, 90)[1].min() for seed in (0, 1)])
        for name in ("auto", "random")
    )
    assert ours < 0.8 * random


def test_a_warm_start_helps_if_the_optimum_has_moved_and_is_overruled_if_it_misleads():
    def funnel(centre):
        return lambda config: math.log1p(50 * math.dist(config.values(), centre) ** 2)

    def best_after(n, earlier, seed=1):
        optimizer = make_optimizer("auto", space, seed)
        if earlier:
            configs, losses = run(make_optimizer("auto", space, 0), funnel(earlier), 30)
            optimizer.warm_start([optimizer.space.encode(config) for config in configs], losses)
        return run(optimizer, funnel([0.7, 0.25, 0.6]), n)[1].min()

    space = {name: Float(0, 1) for name in "abc"}
    warm, cold = (
        np.median([best_after(10, earlier, seed) for seed in range(1, 6)])
        for earlier in ([0.67, 0.28, 0.63], None)
    )
    assert warm < cold
    assert best_after(30, [0.67, 0.28, 0.63]) < 1e-3
    assert best_after(30, [0.1, 0.9, 0.1]) < 1e-2


@every
def test_a_warm_start_is_tried_first_even_if_it_has_one_trial(name):
    optimizer = make_optimizer(name, PLANE, 0)
    optimizer.warm_start([[0.25, 0.75]], [3.0])
    configs, _ = run(optimizer, bowl, 7)
    assert configs[0] == {"x": 0.25, "y": 0.75} and distinct(configs) == 7


@pytest.mark.parametrize("name", ["auto", "gp", "forest", "tpe"])
def test_many_pending_points_are_spread_out(name):
    optimizer = make_optimizer(name, PLANE, 0)
    run(optimizer, lambda config: math.sin(9 * config["x"]) * math.cos(7 * config["y"]), 14)
    points = np.array([optimizer.ask() for _ in range(64)])
    assert np.median(np.sort(cdist(points, points))[:, 1]) > 0.005


def run_among_a_crowd(optimizer, objective, n):
    """The configs and losses of `n` trials, of which 48 are always pending."""
    running, configs, losses = deque(), [], []
    while len(configs) < n:
        while len(running) < 48 and (point := optimizer.ask()) is not None:
            running.append(point)
        configs.append(optimizer.space.decode(point := running.popleft()))
        losses.append(objective(configs[-1]))
        optimizer.tell(point, losses[-1])
    return configs, np.array(losses)


def test_auto_closes_in_on_an_optimum_in_a_corner_with_a_crowd_pending():
    def objective(config):
        return sum(10**i * (x - 0.95) ** 2 for i, x in enumerate(config.values()))

    optimizer = make_optimizer("auto", {f"x{i}": Float(0, 1) for i in range(4)}, 0)
    assert run_among_a_crowd(optimizer, objective, 200)[1].min() < 1e-6


@pytest.mark.parametrize(
    ("space", "losses"),
    [
        (MIXED, [3.0, 1.0, 4.0, 1.0, 5.0]),
        (CONDITIONAL, [3.0, 1.0, math.nan, 1.0, 5.0]),
        ({"a": Int(1, 10), "b": Choice(range(10))}, [1.0]),
        (PLANE, [1e308, -1e308, 0, 1e-308, -math.inf]),
    ],
)
def test_auto_gives_a_crowd_valid_and_fresh_points(space, losses):
    stream = iter(losses * 100)
    optimizer = make_optimizer("auto", space, 0)
    assert distinct(run_among_a_crowd(optimizer, lambda _: next(stream), 100)[0]) == 100


def test_learners_pandas_and_plotting_stay_unloaded():
    script = """
import sys
from fitsmith import Choice, Float
from fitsmith.optimizers import make_optimizer
for name in sys.argv[1:]:
    optimizer = make_optimizer(name, {"x": Float(0, 1), "c": Choice([1, 2, 3])})
    for loss in range(14):
        optimizer.tell(optimizer.ask(), loss)
print(*sys.modules)
"""

    def loaded(*names):
        return set(
            subprocess.check_output([sys.executable, "-c", script, *names], text=True).split()
        )

    heavy = {"sklearn", "lightgbm", "xgboost", "catboost", "pandas", "matplotlib", "plotly"}
    assert not heavy & loaded(*set(OPTIMIZERS) - {"forest", "gbrt"})
    assert "scipy" not in loaded("random", "tpe", "etpe", "genetic")
