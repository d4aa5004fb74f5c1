"""Trees as arrays predict what the libraries that grew them do."""

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost

from fitsmith.learners import LEARNERS, EarlyStopping, Fold, stepping, walking
from fitsmith.learners.symmetric import some_trees, symmetric_sums
from fitsmith.learners.trees import tree_sums
from fitsmith.persistence import migrations
from fitsmith.task import Task


@pytest.fixture
def by_both_loops(monkeypatch):
    def predictions(predict, x):
        for loops in stepping, walking:
            with monkeypatch.context() as patch:
                for module in "trees", "symmetric":
                    patch.setattr(f"fitsmith.learners.{module}.loops_for", lambda _, m=loops: m)
                yield predict(x)

    return predictions


def rows(count, seed, categories=70):
    rng = np.random.default_rng(seed)
    x = np.column_stack(
        [rng.integers(categories, size=count), rng.normal(size=(count, 3)).round(1)]
    )
    y = (x[:, 0] % 3 + (x[:, 1] > x[:, 2]) + (rng.random(count) < 0.3)) % 3
    x[rng.random(count) < 0.1, 1] = np.nan
    return x.astype(np.float32), y


def grown(name, leaves, categories=70):
    x, y = rows(5000, 0, categories)
    if name == "lightgbm":
        settings = {"objective": "multiclass", "num_class": 3, "num_leaves": leaves, "verbose": -1}
        settings |= {"min_data_in_leaf": 1, "min_data_per_group": 5, "num_threads": 1}
        booster = lightgbm.train(settings, lightgbm.Dataset(x, y, categorical_feature=[0]), 4)
        return booster.model_to_string().encode(), lambda x: booster.predict(x, raw_score=True)
    settings = {"objective": "multi:softprob", "num_class": 3, "max_leaves": leaves, "nthread": 1}
    settings |= {"max_depth": 0, "min_child_weight": 0}
    booster = xgboost.train(settings, xgboost.DMatrix(x, y), 4)
    return bytes(booster.save_raw("ubj")), lambda x: booster.inplace_predict(
        x, predict_type="margin"
    )


@pytest.mark.parametrize(("leaves", "categories"), [(8, 70), (8, 200), (1000, 70)])
@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_any_batch_gets_the_librarys_own_scores(name, leaves, categories, by_both_loops):
    model, native = grown(name, leaves, categories)
    flat = LEARNERS[name].flatten(model, 3)
    x, _ = rows(600, 1, categories)
    x[:30, 2], x[30:40, 0], x[40:50, 0] = np.nan, 500, np.nan  # none of these was in training
    predict = tree_sums([flat["trees"]] * 2, 3)
    np.testing.assert_allclose(predict(x)[1] + flat["start"], native(x), atol=1e-5)
    np.testing.assert_array_equal(*by_both_loops(predict, x))
    for size in 1, 7, 70:
        np.testing.assert_array_equal(predict(x[:size]), predict(x)[:, :size])


@pytest.mark.parametrize("objective", ["binary:logistic", "reg:squarederror"])
def test_xgboosts_intercept_is_read_from_its_bytes(objective):
    x, y = rows(300, 0)
    booster = xgboost.train({"objective": objective, "nthread": 1}, xgboost.DMatrix(x, y > 0), 2)
    flat = LEARNERS["xgboost"].flatten(bytes(booster.save_raw("ubj")), 1)
    own = tree_sums([flat["trees"]], 1)(x).ravel() + flat["start"]
    np.testing.assert_allclose(own, booster.inplace_predict(x, predict_type="margin"), atol=1e-5)


@pytest.mark.parametrize(
    ("array", "value"),
    [("children", 0), ("children", 10**6), ("children", -(10**6)), ("feature", -1), ("feature", 9)],
)
def test_trees_that_point_astray_are_refused(array, value):
    trees = LEARNERS["lightgbm"].flatten(grown("lightgbm", 8)[0], 3)["trees"]
    trees[array][3] = value
    with pytest.raises(ValueError, match="damaged"):
        tree_sums([trees], 3)(rows(5, 0)[0])


@pytest.mark.parametrize("is_old", [False, True])
def test_xgboost_scores_its_training_rows_alike_if_their_last_bits_differ(is_old):
    learner, (x, y) = LEARNERS["xgboost"], rows(5000, 0)
    if is_old:
        state = learner.flatten(grown("xgboost", 1000)[0], 3)
        state |= {"learner": "xgboost", "n_classes": 3, "rounds": 4, "rows": len(y)}
        migrations._state_to_4(state)
        state["task"] = Task.classification(state.pop("n_classes"))
    else:
        fold, stopping = (
            Fold(x, y, np.ones(len(y)), x[:0], y[:0], y[:0], Task.classification(3)),
            EarlyStopping(None, last_checkpoint=0),
        )
        state = learner.fit(fold, learner.defaults(), stopping) | stopping.checkpoints[-1].state
    predict = learner.load([state])
    np.testing.assert_array_equal(predict(x - 2e-7 * np.abs(x)), predict(x))


def test_indices_of_a_narrow_type_do_not_overflow():
    stump = {"roots": [0], "children": [-1, -2], "feature": [100]}
    trees = {name: np.array(values, np.int8) for name, values in stump.items()}
    trees |= {"threshold": np.zeros(1), "values": np.array([[3.0], [5.0]])}
    x = np.zeros((2, 101))
    x[1, 100] = 1
    assert tree_sums([trees] * 200, 1)(x)[-1].tolist() == [[3], [5]]


def symmetric(objective, outputs):
    x, y = rows(2000, 0)
    settings = {"loss_function": objective, "iterations": 12, "depth": 9, "thread_count": 1}
    model = catboost.CatBoost(settings | {"allow_writing_files": False, "verbose": False})
    model.fit(np.column_stack([np.ones(len(x)), x]), y > 0 if objective == "Logloss" else y)
    return model, LEARNERS["catboost"].flatten(bytes(model._serialize_model()), outputs)


@pytest.mark.parametrize(("objective", "outputs"), [("RMSE", 1), ("Logloss", 1), ("MultiClass", 3)])
def test_any_batch_gets_catboosts_own_scores(objective, outputs, by_both_loops):
    model, flat = symmetric(objective, outputs)
    x = np.column_stack([np.ones(600), rows(600, 1)[0]])
    x[:30, 3] = np.nan
    predict = symmetric_sums([flat["trees"], some_trees(flat["trees"], 0, 5)], outputs)
    for own, rounds in zip(predict(x), [12, 5], strict=True):
        native = model.predict(x, "RawFormulaVal", 0, rounds).reshape(own.shape)
        np.testing.assert_allclose(own + flat["start"], native, atol=1e-5)
    np.testing.assert_array_equal(*by_both_loops(predict, x))
    for size in 1, 7, 70:
        np.testing.assert_array_equal(predict(x[:size]), predict(x)[:, :size])


@pytest.mark.parametrize(("array", "value"), [("depths", -1), ("depths", 15), ("feature", 9)])
def test_symmetric_trees_that_point_astray_are_refused(array, value):
    trees = symmetric("RMSE", 1)[1]["trees"]
    trees[array][3] = value
    with pytest.raises(ValueError, match="damaged"):
        symmetric_sums([trees], 1)(np.zeros((2, 5)))
