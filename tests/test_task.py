import numpy as np
import pytest

import fitsmith as fs
from fitsmith.task import BINARY, REGRESSION, Task


@pytest.mark.parametrize(
    ("estimator", "n_values", "task", "n_outputs"),
    [
        ("AutoRegressor", 2, REGRESSION, 1),
        ("AutoClassifier", 2, BINARY, 1),
        ("AutoClassifier", 3, Task("multiclass", 3), 3),
    ],
)
def test_a_saved_model_keeps_its_task_and_the_shapes_that_it_gives(
    estimator, n_values, task, n_outputs, tmp_path
):
    y = np.arange(90) % n_values
    X = y[:, None] + np.random.default_rng(0).normal(0, 0.1, (90, 2))
    options = {"n_models": 1, "learners": ["linear"], "cv": 2, "n_jobs": 1, "verbose": False}
    getattr(fs, estimator)(**options).fit(X, y).save(tmp_path / "model")
    model = fs.load(tmp_path / "model").model_
    state = model.bags[-1].states[0]
    assert model.target.task == state["task"] == task
    assert state["slopes"].shape[1] == task.n_outputs == n_outputs
    assert model.outputs(X).shape == (90, *task.prediction_shape)
