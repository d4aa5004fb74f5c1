"""A classifier takes a regression metric wherever scikit-learn could score it with one."""

import numpy as np
import pytest
from sklearn import metrics as sk

import fitsmith as fs

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 2))
STARS = 1 + np.digitize(X[:, 0] + 0.3 * rng.normal(size=150), [-1, 0, 1])
ABSOLUTE = sk.get_scorer("neg_mean_absolute_error")
BRIER = sk.make_scorer(
    sk.mean_squared_error, greater_is_better=False, response_method="predict_proba"
)


def fitted(metric, y):
    settings = {"learners": "linear", "n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}
    return fs.AutoClassifier(metric=metric, **settings).fit(X, y)


@pytest.mark.parametrize(
    ("metric", "scorer", "y"),
    [
        ("neg_mean_absolute_error", ABSOLUTE, STARS),
        (ABSOLUTE, ABSOLUTE, STARS.astype(str)),
        (sk.r2_score, sk.get_scorer("r2"), STARS),
        (BRIER, BRIER, STARS // 3),
    ],
)
def test_the_score_is_scikit_learns_before_and_after_saving(metric, scorer, y, tmp_path):
    model = fitted(metric, y)
    model.save(tmp_path / "model")
    for each in model, fs.load(tmp_path / "model"):
        assert each.evaluate(X, y)[model.metric_] == pytest.approx(scorer(model, X, y))


def test_classes_that_are_words_have_no_absolute_error():
    with pytest.raises(ValueError, match="cannot score this target"):
        fitted("neg_mean_absolute_error", np.array(list("xabcd"))[STARS])
