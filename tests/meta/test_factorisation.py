import io
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal, spearmanr

import fitsmith as fs
from fitsmith.meta import Factorisation, FactorisationSearch, gplvm

N = 40
POSITIONS = np.linspace(0, 1, N)
OPTIMA = np.linspace(0, 1, 30)
SPACE = {"pipeline": fs.Choice(range(N))}
COSTS = np.where(np.arange(N) % 2, 100.0, 1.0)
nan, inf = np.nan, np.inf


def bowl(optimum):
    """The errors of a data set that suits the pipelines near `optimum`."""
    return 1.2 - np.exp(-(((POSITIONS - optimum) / 0.3) ** 2))


def only(values, rows):
    return np.where(np.isin(np.arange(N), rows), values, nan)


def run(search, errors, n):
    tried = []
    while len(tried) < n and (point := search.ask()) is not None:
        tried.append(int(point[0]))
        search.tell(point, errors[tried[-1]])
    return tried


@pytest.fixture(scope="module")
def past():
    rng = np.random.default_rng(0)
    errors = np.column_stack([bowl(optimum) for optimum in OPTIMA])
    errors = (errors + rng.normal(0, 0.005, errors.shape)) * 10 ** rng.uniform(-3, 3, len(OPTIMA))
    return errors, rng.random(errors.shape) < 0.3


@pytest.fixture(scope="module")
def model(past):
    errors, missing = past
    seconds = np.outer(COSTS, 1 + 9 * OPTIMA)
    return Factorisation.fit(
        np.where(missing, nan, errors), OPTIMA[:, None], np.where(missing, nan, seconds)
    )


@pytest.fixture(scope="module")
def make(model):
    return partial(FactorisationSearch, SPACE, model=model, per_second=False)


def test_the_gradient_is_that_of_the_likelihood_of_the_known_cells():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(6, 5))
    cells[[0, 3], 1:3] = cells[5, 3] = cells[:, 4] = nan
    values = np.append(rng.normal(size=12), [0.3, 0.2])

    def kernel(values):
        return gplvm.LatentKernel(values[:12].reshape(6, 2), np.exp(values[12]), values[13])

    def loss(values):
        known = [np.flatnonzero(~np.isnan(column)) for column in cells.T[:4]]
        return -sum(
            multivariate_normal(cov=kernel(values).covariance(rows)).logpdf(cells[rows, column])
            for column, rows in enumerate(known)
        )

    slopes = [(loss(values + step) - loss(values - step)) / 2e-5 for step in 1e-5 * np.eye(14)]
    found = np.append(*gplvm.gradient(kernel(values), np.arange(6), cells))
    np.testing.assert_allclose(found, slopes, rtol=1e-4, atol=1e-5)


def test_training_fills_missing_cells_far_better_than_its_start(past, model):
    errors, missing = past
    truth = (errors - errors.mean(axis=0, where=~missing)) / errors.std(axis=0, where=~missing)
    truth -= model.average[:, None]
    cells = np.where(missing, nan, truth)
    start = gplvm.LatentKernel(gplvm.principal_components(cells, 20), *model.variances)
    untrained = gplvm.fill_missing(start, cells, np.random.default_rng(0))
    assert model.latent.shape == (N, 20)
    assert (model.deviations - truth)[missing].std() < 0.5 * (untrained - truth)[missing].std()


def test_more_pipelines_than_one_step_holds():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(270, 2)) @ rng.normal(size=(2, 8))
    model = Factorisation.fit(errors[:, 1:], dimensions=2)
    new = np.where(np.arange(270) < 15, errors[:, 0], nan)
    assert spearmanr(model.posterior(new).mean, errors[:, 0]).statistic > 0.9


def test_a_seed_gives_one_model():
    errors = np.random.default_rng(0).random((6, 80))
    first, again, other = (Factorisation.fit(errors, seed=seed).latent for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_five_errors_on_any_scale_predict_the_rest(model, scale):
    seen = [0, 10, 20, 30, 39]
    posterior = model.posterior(only(scale * bowl(0.37), seen))
    np.testing.assert_allclose(posterior.mean / scale, bowl(0.37), atol=0.12)
    assert 0.01 < posterior.std.max() / scale < 0.2
    np.testing.assert_allclose(posterior.mean[seen] / scale, bowl(0.37)[seen], rtol=1e-6)
    assert abs(POSITIONS[posterior.expected_improvement().argmax()] - 0.37) < 0.06


def test_uncertainty_is_gone_where_seen_and_shrinks_near_pending(model):
    errors = only(bowl(0.37), [0, 20, 39])
    before, after = model.posterior(errors), model.posterior(errors, pending=[12])
    assert before.std[20] < 1e-4 < before.std[12]
    np.testing.assert_allclose(after.mean, before.mean, atol=1e-6)
    assert after.expected_improvement()[13] < 0.5 * before.expected_improvement()[13]


def test_one_diverged_run_does_not_flatten_a_past_data_set():
    errors = np.column_stack([bowl(0.5)] * 3)
    errors[0] = 1e12
    regrets = Factorisation.fit(errors).regrets[:, 0]
    assert regrets[0] == 1
    assert regrets[1] - regrets[20] > 0.1


def test_a_past_failure_counts_as_the_worst_error():
    errors = np.column_stack([bowl(0.5)] * 3)
    errors[20] = inf
    np.testing.assert_allclose(Factorisation.fit(errors).regrets[20], 1, atol=1e-5)


def test_arrays_survive_a_file_without_pickle(model):
    file = io.BytesIO()
    np.savez(file, version=1, **model.to_arrays())
    file.seek(0)
    loaded = Factorisation.from_arrays(np.load(file, allow_pickle=False))
    orders = [
        run(FactorisationSearch(SPACE, model=m, meta_features=[0.2]), bowl(0.6), N)
        for m in (model, loaded)
    ]
    assert orders[0] == orders[1]


@pytest.mark.parametrize("optimum", [0.1, 0.5, 0.9])
def test_the_start_is_what_suited_the_nearest_data_sets(make, optimum):
    assert abs(POSITIONS[int(make(meta_features=[optimum]).ask()[0])] - optimum) < 0.1


def test_unknown_meta_features_favour_no_data_set(model):
    np.testing.assert_allclose(model.neighbour_weights([nan]), 1 / len(OPTIMA))


@pytest.mark.parametrize("optimum", [0.05, 0.33, 0.62, 0.97])
@pytest.mark.parametrize("shift", [0, -5])
def test_results_overrule_misleading_meta_features(make, optimum, shift):
    tried = run(make(meta_features=[1 - optimum]), bowl(optimum) + shift, 8)
    assert bowl(optimum)[tried].min() < 0.21


def test_results_that_were_not_asked_for_are_used(make):
    search = make(meta_features=[0.1])
    for pipeline in (0, 8, 16, 22, 39):
        search.tell(np.array([pipeline]), bowl(0.77)[pipeline])
    assert abs(POSITIONS[int(search.ask()[0])] - 0.77) < 0.08


def test_pending_starts_spread_out(make):
    search = make()
    first = sorted(int(search.ask()[0]) for _ in range(3))
    assert np.diff(first).min() >= 8


def test_failures_steer_the_search_away(make):
    def next_after(loss):
        search = make()
        for pipeline in (0, 10, 20, 39):
            search.tell(np.array([pipeline]), bowl(0.75)[pipeline])
        for pipeline in (27, 29, 31):
            search.tell(np.array([pipeline]), loss)
        return int(search.ask()[0])

    assert next_after(0.21) in (28, 30)
    assert next_after(nan) not in (28, 30)


def test_exclusions_can_change_between_asks(make):
    search = make(exclude=range(2, N))
    assert sorted(run(search, bowl(0.5), N)) == [0, 1]
    search.excluded[7] = False
    assert run(search, bowl(0.5), N) == [7]


def test_cheap_twins_go_first_when_times_are_known(make):
    assert set(COSTS[run(make(per_second=True), bowl(0.5), 8)]) == {1}
    assert set(COSTS[run(make(), bowl(0.5), 8)]) == {1, 100}


def test_told_times_rescale_the_expected_ones(make):
    search = make(meta_features=[0.0])
    assert search.expected_seconds()[0] < 0.5 * make(meta_features=[1.0]).expected_seconds()[0]
    for pipeline in (0, 1, 2):
        search.tell_seconds(np.array([pipeline]), 50 * COSTS[pipeline])
    np.testing.assert_allclose(search.expected_seconds(), 50 * COSTS, rtol=0.05)


def test_it_drives_a_study(model):
    names = [f"model {i}" for i in range(N)]
    study = fs.fmin(
        lambda config: bowl(POSITIONS[27])[names.index(config["name"])],
        {"name": fs.Choice(names)},
        optimizer=partial(FactorisationSearch, model=model, per_second=False),
        n_trials=10,
        verbose=False,
    )
    assert study.best_config == {"name": "model 27"}


VALUES = st.sampled_from([nan, inf, 0.0, 0.5, -1.0, 1e-300, 1e300]) | st.floats(-10, 10)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    losses=st.lists(VALUES | st.just(-inf), min_size=N, max_size=N),
    excluded=st.sets(st.integers(0, N - 1)),
    reserved=st.integers(0, N - 1),
    workers=st.integers(1, 5),
)
def test_each_allowed_pipeline_is_asked_once(make, losses, excluded, reserved, workers):
    search = make(exclude=list(excluded), per_second=True)
    search.reserve(np.array([reserved]))
    asked = []
    while points := [point for _ in range(workers) if (point := search.ask()) is not None]:
        for point in reversed(points):
            asked.append(int(point[0]))
            search.tell(point, losses[asked[-1]])
    assert sorted(asked) == sorted(set(range(N)) - excluded - {reserved})


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.lists(VALUES, min_size=5, max_size=5), max_size=3))
def test_tiny_and_ragged_matrices_give_a_working_model(columns):
    errors = np.column_stack([[1, 2, nan, nan, nan], *columns])
    model = Factorisation.fit(errors, seconds=np.where(np.isnan(errors), nan, 0))
    model = Factorisation.from_arrays(model.to_arrays())
    search = FactorisationSearch({"pipeline": fs.Choice(range(5))}, model=model)
    assert sorted(run(search, [3, 1, 2, 5, 4], 9)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"errors": [1, 2]}, r"pipelines x data sets, got \(2,\)"),
        ({"errors": [["a"], ["b"]]}, "errors must be an array of numbers"),
        ({"errors": [[1, nan], [1, 2]]}, "two different errors"),
        ({"errors": [[1], [-inf]]}, "got -inf"),
        ({"meta_features": [[1], [2]]}, r"1 x features, got \(2, 1\)"),
        ({"seconds": [[1, 2]]}, r"2 x 1, got \(1, 2\)"),
        ({"seconds": [[1], [-2]]}, "at least 0, or NaN, got -2"),
        ({"dimensions": 0}, "dimensions must be a whole number"),
    ],
)
def test_bad_matrices_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Factorisation.fit(**{"errors": [[1], [2]], **arguments})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, make: m.posterior(only(bowl(0), [3])), "two different values"),
        (lambda m, make: m.posterior(bowl(0), np.zeros(30)), "weights must be finite and above 0"),
        (lambda m, make: m.from_arrays({}), "needs the arrays"),
        (lambda m, make: m.from_arrays(m.to_arrays() | {"average": [0]}), "shape 40, got"),
        (lambda m, make: m.from_arrays(m.to_arrays() | {"variances": [1, nan]}), "finite"),
        (lambda m, make: FactorisationSearch({"p": fs.Choice([1, 2])}, model=m), "40 pipelines"),
        (lambda m, make: make(meta_features=[1, 2]), r"shape 1, got \(2,\)"),
        (lambda m, make: make(exclude=[-1]), "from 0 to 39"),
        (lambda m, make: make(exclude=np.ones(N, bool)), "from 0 to 39"),
        (lambda m, make: make().tell(np.array([N]), 1.0), "from 0 to 39"),
        (lambda m, make: make().tell_seconds(np.array([0]), -1), "at least 0"),
    ],
)
def test_bad_calls_are_refused(model, make, call, message):
    with pytest.raises(ValueError, match=message):
        call(model, make)


def test_importing_loads_no_heavy_library():
    code = "import sys; from fitsmith.meta import Factorisation; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fitsmith.meta.factorisation" in modules
    assert not {"pandas", "sklearn", "scipy.stats", "lightgbm", "torch"} & set(modules)
