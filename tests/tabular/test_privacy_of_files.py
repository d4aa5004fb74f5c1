"""Plant unique values in a table, and try to get them back from the model's file."""

import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import fitsmith as fs
from fitsmith.data.features import Encoder
from fitsmith.learners import DEFAULT_LEARNERS
from fitsmith.learners.centres import draw_centres
from fitsmith.meta import Candidate, Experience
from fitsmith.persistence.archive import read_archive
from fitsmith.persistence.model_schema import KIND, VERSION

ROWS = 240
QUICK = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}
OLDER = Path(__file__).parents[1] / "persistence" / "files"
SECRETS = "quenneville", "example.org", "xanthoma", "oyelaran", "rare-team"


@pytest.fixture(scope="module")
def staff():
    """Every salary, height and target is unique. The first 20 rows have a team of their own."""
    rng = np.random.default_rng(0)
    team = rng.integers(18, size=ROWS)
    X = pd.DataFrame(
        {
            "salary": rng.uniform(30_000, 200_000, ROWS),
            "height": rng.normal(170, 10, ROWS),
            "bonus": np.where(np.arange(ROWS) == 7, 918_273.645, 0),
            "team": [f"rare-team-{n}" if n < 20 else f"team-{team[n]}" for n in range(ROWS)],
            "manager": ["Quenneville"] * 4 + list(rng.choice(["Ann", "Bo", "Cy"], ROWS - 4)),
            "email": [f"person{n}@example.org" for n in range(ROWS)],
            "note": [" ".join(rng.choice(list("abcdefgh"), 6)) + " fine" for _ in range(ROWS)],
            "hours": ["ask Oyelaran", *map(str, rng.integers(20, 40, ROWS - 1))],
        }
    )
    X.loc[:1, "note"] += " xanthoma"
    y = np.exp(X.salary / 60_000 + np.sin(X.height / 6) / 2 + team % 2 + rng.normal(0, 0.1, ROWS))
    return X, y.to_numpy()


def saved(estimator, X, y, folder):
    """The model as loaded, and its file's content. Saving must have nothing to warn of."""
    estimator.fit(X, y)
    with warnings.catch_warnings(action="error"):
        estimator.save(folder / "model")
    content = read_archive(folder / "model", KIND, VERSION, lambda read, _: read["table"])
    return fs.load(folder / "model"), content


def numbers_in(content):
    if isinstance(content, dict | list):
        parts = content.values() if isinstance(content, dict) else content
        return np.concatenate([[], *map(numbers_in, parts)])
    is_float = isinstance(content, float | np.ndarray) and np.asarray(content).dtype.kind == "f"
    return np.ravel(content) if is_float else np.zeros(0)


def count_found(planted, stored, tolerance=1e-6):
    stored = np.sort(stored[np.isfinite(stored)])
    reach = tolerance * np.abs(planted)
    return int((stored.searchsorted(planted + reach) > stored.searchsorted(planted - reach)).sum())


def members(content, learner):
    pairs = [(bag, state) for bag in content["bags"] for state in bag["states"]]
    found = [(bag, state) for bag, state in pairs if state["learner"] == learner]
    assert found
    return found


CASES = [(name, "rmse") for name in DEFAULT_LEARNERS]
CASES += [("lightgbm", "mae"), ("extra_trees", "pinball:0.9"), ("kernel", "rmsle")]
CASES += [(name, "log_loss") for name in ("extra_trees", "kernel", "linear", "symmetric_boosting")]


@pytest.mark.parametrize(("learner", "metric"), CASES)
def test_no_planted_value_is_in_the_file(staff, learner, metric, tmp_path):
    X, y = staff
    if metric == "log_loss":
        fitted = fs.AutoClassifier(metric=metric, learners=learner, **QUICK)
        model, content = saved(fitted, X, y > np.median(y), tmp_path)
    else:
        fitted = fs.AutoRegressor(metric=metric, learners=learner, **QUICK)
        model, content = saved(fitted, X, y, tmp_path)
    np.testing.assert_array_equal(model.model_.outputs(X), fitted.model_.outputs(X))
    with zipfile.ZipFile(tmp_path / "model") as file:
        text = b"".join(map(file.read, file.namelist())).lower()
    assert [word for word in SECRETS if word.encode() in text] == []

    unique = np.concatenate([X.salary, X.height, [X.bonus.max()], y])
    assert count_found(unique, numbers_in(content), 1e-12) == 0
    # Scaled values are in single precision, where a few of very many match by chance.
    scaling = content["features"]["blocks"]["numbers"]
    scaled = (X[["salary", "height"]].to_numpy() - scaling["centre"][:2]) / scaling["scale"][:2]
    assert count_found(scaled.ravel(), numbers_in(content), 2e-7) <= 8
    for bag, _ in members(content, learner) if metric != "log_loss" else []:
        scaling = bag["scaling"]
        values = y if scaling["shift"] is None else np.log(y + scaling["shift"])
        standard = (values - scaling["centre"]) / scaling["spread"]
        assert count_found(standard, numbers_in(bag["states"]), 2e-7) <= 8


def tables_for_centres():
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(200, 12))
    return {
        "plain": plain,
        "outlier": np.vstack([np.full(12, 50.0), plain]),
        "repeated": np.repeat(plain[:40], 6, axis=0),
        "flags": (rng.random((200, 40)) < 0.3).astype(float),
        "tiny": plain[:30],
    }


@pytest.mark.parametrize("kind", tables_for_centres())
def test_no_centre_of_the_kernel_model_names_a_row(kind, tmp_path):
    X = tables_for_centres()[kind]
    y = 3 * X[:, 0].clip(-3, 3) + np.random.default_rng(1).normal(0, 0.3, len(X))
    model, content = saved(fs.AutoRegressor(learners="kernel", **QUICK), X, y, tmp_path)
    matrices = Encoder(model.model_.features)(model.schema_.read(np.unique(X, axis=0)))
    for bag, state in members(content, "kernel"):
        nearest, second = np.sort(cdist(state["x"], matrices[bag["recipe"]]), axis=1).T[:2]
        assert (nearest / second).min() > 0.49


def test_no_centre_lands_on_a_row_by_chance_in_two_dimensions():
    x = np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32)
    centres = draw_centres(x, x, np.ones(300), 300)
    nearest, second = np.sort(cdist(centres, x), axis=1).T[:2]
    assert len(centres) > 150 and (nearest / second).min() > 0.49


def exported(staff, recipe):
    """The stored features of one recipe, which a search might not choose."""
    X, y = staff
    experience = Experience(
        [Candidate("lightgbm", {"features": recipe})], {"small regression": [0]}
    )
    model = fs.AutoRegressor(learners="lightgbm", experience=experience, **QUICK).fit(X, y)
    return model, Encoder(model.model_.features), model.model_.features["blocks"]


@pytest.mark.parametrize(
    ("recipe", "block"), [("crosses", "cross_means"), ("arithmetic", "group_means")]
)
def test_a_category_of_one_row_has_no_mean(staff, recipe, block):
    model, encode, blocks = exported(staff, recipe)
    assert blocks[block]["means"].any()
    own = staff[0][:8]
    seen, unseen = (
        encode(model.schema_.read(rows))[recipe] for rows in (own, own.assign(team="new"))
    )
    assert (abs(seen - unseen) > 0).any(axis=0).sum() == 1  # the category's code, and no mean
    for name in {"category_means", "cross_means"} & blocks.keys():
        assert (
            blocks[name]["means"][:-1].all()
            and (np.diff(blocks[name]["keys"].argsort()) == 1).all()
        )


def test_the_difference_of_two_means_is_not_a_rows_target(tmp_path):
    """Each division is a team of two rows and one row more."""
    division = np.arange(ROWS) // 3
    team = np.where(np.arange(ROWS) % 3 == 0, -1, division)
    X = pd.DataFrame({"division": division, "team": team}).astype(str).radd("n")
    rng = np.random.default_rng(0)
    y = rng.normal(size=ROWS) + rng.normal(size=ROWS // 3)[division]
    model, encode, _ = exported((X, y), "means")
    means = encode(model.schema_.read(X[1::3]))["means"][:, -2:]
    left = (means[:, 0] * (3 + 5) - means[:, 1] * (2 + 5)) * y.std() + y.mean()
    assert 0.5 * y.std() < np.std(left - y[::3]) < y.std()


def test_the_slope_of_a_category_of_one_row_is_zero(staff, tmp_path):
    X, y = staff[0][["salary", "team"]], staff[1]
    model = saved(fs.AutoRegressor(learners="linear", **QUICK), X, y, tmp_path)[0]
    np.testing.assert_allclose(model.predict(X[:8]), model.predict(X[:8].assign(team="new")))


def test_neighbours_is_used_only_by_name_and_saving_it_warns(staff, tmp_path):
    assert "neighbours" not in DEFAULT_LEARNERS
    model = fs.AutoRegressor(learners="neighbours", **QUICK).fit(*staff)
    with pytest.warns(UserWarning, match="holds training data: the scaled rows and targets"):
        model.save(tmp_path / "model")


def test_saving_an_older_model_hashes_its_categories_and_says_what_remains(tmp_path):
    model = fs.load(OLDER / "model_1" / "regression.fitsmith")
    categories = {each for c in model.schema_.columns for each in getattr(c, "categories", [])}
    for _ in range(2):
        with pytest.warns(UserWarning, match="kernel learner's scaled training rows.*new fit"):
            model.save(tmp_path / "model")
        model = fs.load(tmp_path / "model")
    stored = {each for c in model.schema_.columns for each in getattr(c, "categories", [])}
    assert len(categories) > 1 and stored & categories <= {""}
