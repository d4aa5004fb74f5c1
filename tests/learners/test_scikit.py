"""How estimators from a user's `space` are stored."""

import numpy as np
import pytest

import fitsmith as fs
from fitsmith.graph import Session

X = np.random.default_rng(0).normal(size=(90, 3))
LABELS = np.digitize(X[:, 0], [-0.5, 0.5])


def fitted(space):
    return fs.AutoClassifier(n_models=1, space=space, cv=2, n_jobs=1, verbose=False).fit(X, LABELS)


@pytest.mark.filterwarnings("error")
def test_an_estimator_is_stored_fitted_and_can_be_exported(tmp_path, monkeypatch):
    model = fitted({"LinearSVC": {}})
    model.save(tmp_path / "model")
    monkeypatch.setattr("sklearn.svm.LinearSVC.fit", None)
    loaded = fs.load(tmp_path / "model")
    assert not [state for bag in loaded.model_.bags for state in bag.states if "x" in state]
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    loaded.export_onnx(tmp_path / "model.onnx")
    columns = {f"x{at}": column.copy() for at, column in enumerate(X.T)}
    got = Session((tmp_path / "model.onnx").read_bytes()).run(columns)["probabilities"]
    np.testing.assert_allclose(got, model.predict_proba(X), atol=1e-6)


def test_one_without_a_graph_is_saved_with_its_rows_and_a_warning(tmp_path):
    model = fitted({"NearestCentroid": {}})
    with pytest.warns(UserWarning, match="rows and targets, as NearestCentroid has no ONNX form"):
        model.save(tmp_path / "model")
    loaded = fs.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="NearestCentroid has no ONNX form"):
        loaded.export_onnx(tmp_path / "model.onnx")


def test_a_graph_that_predicts_otherwise_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("fitsmith.learners.scikit.scores", lambda model, x: -x)
    model = fitted({"RidgeClassifier": {}})
    assert model.score(X, LABELS) > 0.7
    with pytest.warns(UserWarning, match="has no ONNX form"):
        model.save(tmp_path / "model")
