"""The linear learner's solvers, against scikit-learn's answers and against the clock."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from fitsmith.learners import SEARCHED, EarlyStopping, Fold
from fitsmith.learners.linear_paths import dual_path, primal_path
from fitsmith.runtime import clock
from fitsmith.task import BINARY, REGRESSION, Task

each_task = pytest.mark.parametrize(
    "task", [REGRESSION, BINARY, Task.classification(5)], ids=lambda task: task.kind
)


def make_fold(task, rows=400, columns=60):
    rng = np.random.default_rng(0)
    x = sparse.random_array((rows, columns), density=5 / columns, format="csr", rng=rng)
    x = x.astype(np.float32)
    scores = x @ rng.normal(size=(columns, max(task.n_classes, 1)))
    scores += 0.3 * rng.normal(size=scores.shape)
    y = scores.argmax(axis=1) if task.is_classification else scores[:, 0]
    weight = rng.uniform(0.5, 1.5, rows)
    return Fold(x, y, weight, x, y, weight, task)


@each_task
@pytest.mark.parametrize("solver", ["dual", "primal", "dense"])
def test_each_solver_finds_the_penalised_optimum(solver, task):
    fold = make_fold(task)
    x = fold.x.toarray() if solver == "dense" else fold.x
    path = dual_path if solver == "dual" else primal_path
    *_, (slopes, intercept) = path(x, fold, np.array([10, 3, 1, 1, 1.0]), EarlyStopping(None))
    model = LogisticRegression(tol=1e-8) if task.is_classification else Ridge(tol=1e-8)
    model.fit(fold.x.toarray().astype(float), fold.y, fold.weight)
    expected = fold.x @ np.atleast_2d(model.coef_).T + model.intercept_
    found = fold.x @ slopes + intercept
    if task.is_multiclass:  # a softmax ignores a shift of all classes
        found -= found.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(found, expected, atol=0.06)


@pytest.mark.parametrize("recipe", ["terms", "sparse_steps"])
def test_the_deadline_holds_within_one_penalty(recipe):
    fold, looks = make_fold(Task.classification(40), rows=2000, columns=300), []

    def ticking():
        looks.append(len(looks))
        return float(len(looks))

    with clock.replaced_by(ticking):
        stopping = EarlyStopping(lambda _: 1 / len(looks), seconds=2, keep_all=True)
        SEARCHED["linear"].fit(fold, {"features": recipe}, stopping)
    assert len(stopping.checkpoints) == 1
    assert len(looks) < 12


def test_a_short_fit_starts_at_a_useful_penalty_which_its_refit_repeats(fake_clock):
    fold, params = make_fold(Task.classification(12)), {"features": "terms"}
    fits = [EarlyStopping(lambda _: 1.0, seconds=1e-6), EarlyStopping(None, last_checkpoint=0)]
    for stopping in fits:
        SEARCHED["linear"].fit(fold, params, stopping)
    short, refit = (stopping.checkpoints[0] for stopping in fits)
    assert short.predictions[np.arange(400), fold.y].mean() > 0.5  # the strongest gives 0.1
    np.testing.assert_array_equal(short.state["slopes"], refit.state["slopes"])


@each_task
def test_a_term_of_one_row_gets_no_slope(task):
    fold = make_fold(task, columns=3000)
    stopping = EarlyStopping(None, last_checkpoint=5)
    SEARCHED["linear"].fit(fold, {"features": "terms"}, stopping)
    has_slope = stopping.checkpoints[0].state["slopes"].any(axis=1)
    rows = np.bincount(fold.x.indices, minlength=3000)
    assert not has_slope[rows < 2].any()
    assert has_slope[rows >= 2].mean() > 0.8
