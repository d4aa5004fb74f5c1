"""`quantiles=`, against distributions whose quantiles are known."""

import inspect
import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import stats
from starlette.testclient import TestClient

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.serving.app import create_app

LEVELS = [0.1, 0.5, 0.9]
QUICK = {"n_models": 1, "learners": "lightgbm", "cv": 3, "n_jobs": 1, "verbose": False}
OUTLIER = 987654.0


def shop_rows(count, seed):
    """The errors lean up for one kind and down for the other, and grow with the size."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.uniform(1, 3, count),
            "kind": rng.choice(["up", "down"], count),
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
        }
    )
    size, lean = X[["size"]].to_numpy(), np.where(X[["kind"]] == "up", 1, -1)
    y = 5 * size + size * lean * (rng.exponential(size=(count, 1)) - 1)
    tails = stats.expon.ppf(np.where(lean > 0, LEVELS, LEVELS[::-1]))
    return X, pd.Series(y[:, 0], name="sales"), 5 * size + size * lean * (tails - 1)


def pinball(y, quantiles, levels=LEVELS):
    errors = np.asarray(y)[:, None] - quantiles
    return np.mean(errors * (levels - 1.0 * (errors < 0)), axis=0)


def fitted(X, y, quantiles=LEVELS, **fit_options):
    return fs.AutoRegressor(quantiles=quantiles, **QUICK).fit(X, y, **fit_options)


@pytest.fixture(scope="module")
def model():
    X, y, _ = shop_rows(4000, 0)
    X.loc[0, "age"] = y[1] = OUTLIER
    return fitted(X, y, np.array(LEVELS))


@pytest.fixture(scope="module")
def new():
    return shop_rows(4000, 1)


def test_quantiles_come_near_the_true_ones_where_the_shape_varies(model, new):
    X, y, truth = new
    found = model.predict_quantiles(X)
    assert (pinball(y, found) < 1.04 * pinball(y, truth)).all()
    for _, rows in X.groupby("kind"):
        below = (y.to_numpy()[rows.index, None] < found[rows.index]).mean(axis=0)
        np.testing.assert_allclose(below, LEVELS, atol=0.04)


def test_the_prediction_and_the_interval_agree_with_them(model, new):
    X, y, _ = new
    found, ends = model.predict_quantiles(X), model.predict_interval(X, 0.8)
    width = found[:, 2] - found[:, 0]
    assert np.mean(abs(model.predict(X) - found[:, 1]) / width) < 0.08
    assert np.mean(abs(ends - found[:, ::2]) / width[:, None]) < 0.2
    assert 0.77 < y.between(*ends.T).mean() < 0.83


def test_predict_gives_the_mean_unless_outliers_would_decide_it(model, new):
    X, y = new[0][:300], new[1][:300]
    np.testing.assert_array_equal(fitted(X, y).predict(X), fitted(X, y, None).predict(X))
    assert model.metric_ == "mae"
    assert "predict gives the median" in model.summary()


def test_many_levels_keep_their_order_and_never_cross(new):
    X, y, _ = new
    levels = np.random.default_rng(0).permutation([0.001, *np.arange(0.04, 1, 0.04), 0.999])
    found = fitted(X[:800], y[:800], levels).predict_quantiles(pd.concat([X, X * [9, 1, -9]]))
    assert (np.diff(found[:, np.argsort(levels)]) >= 0).all()
    np.testing.assert_allclose((y.to_numpy()[:, None] < found[:4000]).mean(0), levels, atol=0.06)


def test_a_count_that_is_mostly_zero_gets_whole_quantiles():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    rate = np.exp(X[:, 0] * X[:, 1].clip(-1, 1) - 1)
    y, truth = rng.poisson(rate), stats.poisson.ppf(LEVELS, rate[3000:, None])
    found = fitted(X[:3000], y[:3000]).predict_quantiles(X[3000:])
    assert found.min() == 0
    assert np.mean(found == truth) > 0.85
    assert pinball(y[3000:], found).mean() < 1.1 * pinball(y[3000:], truth).mean()


def test_rows_that_repeat_count_as_often():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.choice(["a", "b"], 6000)})
    stars = rng.choice([1, 2, 3, 4, 5], 6000, p=[0.2, 0.1, 0.1, 0.3, 0.3])
    y = np.where(X.shop == "a", stars, rng.choice([1, 2, 3], 6000, p=[0.04, 0.7, 0.26]))
    found = fitted(X, y).predict_quantiles(pd.DataFrame({"shop": ["a", "b"]}))
    np.testing.assert_allclose(found, [[1, 4, 5], [2, 2, 3]], atol=0.15)


def test_a_refit_trains_them_again(new):
    X, y = new[0][:600], new[1][:600]
    model = fitted(X, y)
    before = model.predict_quantiles(X)
    np.testing.assert_allclose(
        model.refit(X, 3 * y).predict_quantiles(X).mean(0), 3 * before.mean(0), rtol=0.03
    )


def test_quantiles_are_shares_of_the_weight():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 2)), rng.random(2000)
    found = fitted(X, y, sample_weight=y**2).predict_quantiles(X)
    np.testing.assert_allclose(found.mean(axis=0), np.cbrt(LEVELS), atol=0.03)


def test_with_groups_they_are_for_new_groups():
    rng, groups = np.random.default_rng(0), np.arange(4000) // 10
    X, y = rng.normal(size=(400, 3))[groups], rng.normal(size=400)[groups]
    y += 0.1 * rng.normal(size=4000)
    found = fitted(X[:2000], y[:2000], groups=groups[:2000]).predict_quantiles(X[2000:])
    np.testing.assert_allclose((y[2000:, None] < found).mean(axis=0), LEVELS, atol=0.08)


def test_they_follow_a_trend_into_later_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020", periods=1800), "x": rng.normal(size=1800)})
    y = np.arange(1800) / 100 + X.x.to_numpy() + rng.normal(size=1800)
    found = fitted(X[:1500], y[:1500]).predict_quantiles(X[1500:])
    np.testing.assert_allclose((y[1500:, None] < found).mean(axis=0), LEVELS, atol=0.1)


@pytest.mark.parametrize("y", [np.full(150, 7.0), np.arange(6.0), np.arange(150) * 1e30])
def test_constant_tiny_and_huge_targets(y):
    X = np.arange(len(y), dtype=float)[:, None]
    found = fitted(X, y).predict_quantiles(X)
    assert (abs(found - np.median(y)) <= 2 * np.ptp(y) + 1e-9).all()


def test_scores_summary_and_report(model, new, tmp_path):
    X, y, _ = new
    scores, found = model.evaluate(X, y), model.predict_quantiles(X)
    assert scores["mean_pinball"] == pytest.approx(pinball(y, found).mean())
    assert scores["pinball_at_0.9"] == pytest.approx(pinball(y, found)[2])
    assert scores["share_below_0.1"] == pytest.approx(np.mean(y < found[:, 0]))
    assert "Quantiles   0.1, 0.5" in model.summary()
    for rows in (), (X[:100], y[:100]):
        model.report(tmp_path / "report.html", *rows)
        assert "true values below" in (tmp_path / "report.html").read_text()


def test_files_and_the_server_give_the_same_quantiles(model, new, tmp_path):
    X = new[0][:300].assign(kind=["unseen", *new[0].kind[1:300]])
    expected = model.predict_quantiles(X)
    model.save(tmp_path / "model.fitsmith")
    loaded = fs.load(tmp_path / "model.fitsmith")
    assert loaded.quantiles == LEVELS
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict_quantiles(X), expected)

    loaded.export_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    inputs = {name: X[name].to_numpy(object if name == "kind" else float) for name in X}
    prediction, quantiles = session.run(["prediction", "quantiles"], inputs)
    np.testing.assert_allclose(prediction, model.predict(X), rtol=1e-4)
    np.testing.assert_allclose(quantiles, expected, rtol=1e-4, atol=1e-4)

    with TestClient(create_app(tmp_path / "model.fitsmith")) as client:
        answer = client.post("/predict", json=json.loads(X.to_json(orient="records"))).json()
    assert answer["quantile_levels"] == LEVELS
    np.testing.assert_allclose(answer["quantiles"], expected, atol=1e-6)


def test_the_quantiles_hold_no_outlying_cell_or_target(model):
    stored = model.model_.quantiles
    arrays = [*stored.trees.values(), stored.common_values, stored.centres, stored.offsets]
    values = np.concatenate([a.ravel() for a in [*arrays, *(t.knots for t in stored.inputs)]])
    assert values.max() < OUTLIER / 1000


def exit_code(arguments):
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    return ended.value.code


def test_the_command_line(tmp_path, capsys):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=400)})
    rows["stars"] = (3 + rows.x + rng.normal(size=400)).round().clip(1, 5).astype(int)
    data, path, output = (str(tmp_path / name) for name in ("a.csv", "a.fitsmith", "out.csv"))
    rows.to_csv(data, index=False)
    fit = ["fit", data, "-t", "stars", "-o", path, "--models", "1", "--jobs", "1"]
    assert exit_code([*fit, "--quantiles", "0.1;0.9"]) != 0
    assert "--quantiles takes numbers such as" in capsys.readouterr().err
    assert exit_code([*fit, "--quantiles", "0.1,0.9"]) == 0
    assert exit_code(["predict", path, data, "-o", output]) == 0
    written = pd.read_csv(output)
    assert list(written) == ["stars", "stars_q0.1", "stars_q0.9"]
    np.testing.assert_allclose(written.iloc[:, 1:], fs.load(path).predict_quantiles(rows[["x"]]))
    fs.load(path).export_onnx(tmp_path / "a.onnx")  # which checks itself, here with whole values


@pytest.mark.parametrize("bad", [[], [0, 0.5], [10, 90], ["0.5"], [np.nan], [[0.5]], [0.5, 0.5]])
def test_bad_levels_are_refused(bad):
    with pytest.raises(ValueError, match="quantiles must"):
        fitted([[0]], [0], bad)


def test_a_model_without_quantiles_says_so(new):
    X, y, _ = new
    with pytest.raises(ValueError, match="fitted without quantiles"):
        fitted(X[:50], y[:50], None).predict_quantiles(X)
    with pytest.raises(ValueError, match="quantiles needs a single target"):
        fitted(X, np.column_stack([y, y]))


def test_the_regressor_takes_every_parameter_of_the_classifier():
    regressor = dict(inspect.signature(fs.AutoRegressor).parameters)
    del regressor["quantiles"]
    assert regressor == dict(inspect.signature(fs.AutoClassifier).parameters)


def test_levels_are_named_as_they_were_typed():
    X, levels = np.arange(20.0)[:, None], np.array([0.1, 0.9], np.float32)
    settings = {"n_models": 1, "learners": "linear", "cv": 2, "n_jobs": 1, "verbose": False}
    model = fs.AutoRegressor(quantiles=levels, **settings).fit(X, X[:, 0])
    assert {"pinball_at_0.1", "pinball_at_0.9"} <= model.evaluate(X, X[:, 0]).keys()
