"""One person's several rows, pickles and the optional boosters give no more away than a file."""

import copy
import pickle
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import fitsmith as fs
from fitsmith.data.features import Encoder
from fitsmith.learners.centres import draw_centres
from fitsmith.learners.symmetric import leaf_sizes

QUICK = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}
PEOPLE, VISITS = 30, 8
WHO = np.repeat(np.arange(PEOPLE), VISITS)


def visits(kind):
    """Each person's own values, and the rows."""
    rng = np.random.default_rng(0)
    own = rng.normal(size=(PEOPLE, 12))
    if kind == "all differ a little":
        return own, own[WHO] + rng.normal(0, 0.05, (len(WHO), 12))
    if kind == "some stay the same":
        return own, np.hstack([own[WHO], rng.normal(size=(len(WHO), 4))])
    repeats = 4 + rng.normal(0, 0.05, (VISITS, 12))
    return repeats[:1], np.vstack([repeats, rng.normal(size=(200, 12))])


@pytest.mark.parametrize("kind", ["all differ a little", "some stay the same", "one person"])
def test_no_centre_is_a_person_with_several_rows(kind):
    own, x = visits(kind)
    centres = draw_centres(x, x, np.ones(len(x)), len(x))
    assert len(centres) > len(x) / 2
    # The noise alone would leave a person's centres 0.35 away in each column.
    assert np.quantile(cdist(own, centres[:, :12]).min(axis=1), 0.5) / 12**0.5 > 0.4


@pytest.mark.parametrize("kind", ["all differ a little", "some stay the same"])
def test_no_value_of_the_background_is_one_persons(kind):
    own, x = visits(kind)
    model = fs.AutoRegressor(learners="linear", **QUICK).fit(x, x[:, 0])
    assert len(model.model_.background) == PEOPLE // 5
    for values, stored in zip(own.T, model.model_.background.numbers.T, strict=False):
        lowest, highest = np.sort(values)[[0, -1]]
        assert lowest + 0.05 < stored.min() and stored.max() < highest - 0.05


@pytest.mark.parametrize("estimator", [fs.AutoRegressor, fs.PipelineRegressor])
def test_a_category_of_one_group_is_hashed_in_files_and_pickles(estimator, tmp_path):
    x = visits("some stay the same")[1][:, -2:]
    X = pd.DataFrame({"x": x[:, 0], "name": [f"okonjo {n}" for n in WHO]})
    X["ward"] = np.where(x[:, 1] > 0, "east", "west")
    model = estimator(**QUICK).fit(X, x[:, 0] + (x[:, 1] > 0), groups=WHO)
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as file:
        stored = b"".join(map(file.read, file.namelist()))
    for content in stored, pickle.dumps(model):
        assert b"okonjo" not in content and b"east" in content
        assert not any(value.tobytes() in content for value in x[:, 0])
    for other in pickle.loads(pickle.dumps(model)), fs.load(tmp_path / "model"):
        np.testing.assert_array_equal(other.predict(X), model.predict(X))
    for other in model, copy.copy(model), copy.deepcopy(model):
        assert "okonjo 0" in other.schema_.columns[1].categories
        assert hasattr(other, "best_pipeline_") == (estimator is fs.PipelineRegressor)


@pytest.fixture(scope="module")
def outlying():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    return X, X[:, 0] + rng.standard_cauchy(120).clip(-8, 8) / 4


def test_catboost_has_no_value_for_a_leaf_of_one_row(outlying):
    pytest.importorskip("catboost")
    X, y = outlying
    rows = np.arange(len(y))
    options = QUICK | {"cv": [(rows[:90], rows[90:])]}
    model = fs.AutoRegressor(learners="catboost", **options).fit(X, y).model_
    (bag,) = (bag for bag in model.bags if bag.states[0]["learner"] == "catboost")
    for state in bag.states:
        x = Encoder(model.features)(model.schema.read(X[: state["rows"]]))[bag.recipe]
        sizes, values = leaf_sizes(state["trees"], x), state["trees"]["values"]
        assert (sizes == 1).any() and not values[sizes == 1].any() and values[sizes > 1].all()


def test_saving_xgboost_warns_only_if_a_row_can_fill_a_leaf(outlying, tmp_path):
    pytest.importorskip("xgboost")
    model = fs.AutoRegressor(learners="xgboost", **QUICK)
    with warnings.catch_warnings(action="error"):
        model.fit(*outlying).save(tmp_path / "model")
    model.fit(*outlying, sample_weight=np.where(np.arange(120) % 30, 1, 25.5))
    for _ in range(2):
        with pytest.warns(UserWarning, match="leaves of xgboost"):
            model.save(tmp_path / "model")
        model = fs.load(tmp_path / "model")
