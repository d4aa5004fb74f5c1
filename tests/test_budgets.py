"""Table fits, pipeline fits and studies keep their budgets, on a clock that only work moves."""

import numpy as np
import pytest

import fitsmith as fs
from fitsmith.evaluation.fitting import fit_fold
from fitsmith.learners import SEARCHED
from fitsmith.pipelines import evaluator
from fitsmith.runtime import Outcome, Workers, clock
from fitsmith.runtime.interface import perform
from fitsmith.tabular import growth, search

X = np.random.default_rng(0).normal(size=(2000, 4))
y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + np.random.default_rng(1).normal(0, 0.2, len(X))


class Simulated(Workers):
    """Each job runs here at once, and seems to end when the time that it took has passed."""

    def __init__(self, slots, shared, fake_clock):
        self.slots, self._shared, self._clock, self._jobs = slots, shared, fake_clock, {}

    def _start(self, key, work, time_limit, pruner):
        self._jobs[key] = work, time_limit, pruner

    def collect(self, timeout=None):
        now = clock.now()
        for key, job in self._jobs.items():
            if isinstance(job, tuple):
                work, time_limit, pruner = job
                outcome = perform(work, self._shared, pruner)
                if time_limit is not None and outcome.seconds > time_limit:
                    outcome = Outcome(error="timed out", seconds=time_limit)
                outcome.key, self._clock.seconds = key, now
                self._jobs[key] = [now + outcome.seconds, outcome]
        first = min(end for end, _ in self._jobs.values())
        self._clock.seconds = max(now, min(first, now + max(timeout, 1e-6)))
        ended = [key for key, (end, _) in self._jobs.items() if end <= clock.now()]
        return [self._jobs.pop(key)[1] for key in ended]

    def cancel(self, key):
        self._jobs.pop(key, None)

    def close(self):
        self._jobs.clear()


@pytest.fixture
def simulated(monkeypatch, fake_clock):
    monkeypatch.setattr(
        "fitsmith.runtime.budget.Budget.workers",
        lambda budget, shared: Simulated(budget.slots, shared, fake_clock),
    )


@pytest.fixture
def fold_takes(monkeypatch, fake_clock, simulated):
    """Sets each learner's seconds for a fit, or a function of its rows. None heeds the clock."""

    def set_seconds(**seconds):
        def slow(problem, candidate, *rest):
            fit = fit_fold(problem, candidate, *rest)
            cost = seconds.get(candidate.learner, 0)
            fit.seconds = cost(fit.shared["rows"]) if callable(cost) else cost
            fake_clock.advance(fit.seconds)
            return fit

        monkeypatch.setattr(search.EnsembleSearch, "fit", staticmethod(slow))
        monkeypatch.setattr("fitsmith.tabular.refits.fit_fold", slow)

    return set_seconds


@pytest.mark.parametrize(("n_jobs", "seconds"), [(1, 4), (3, 11)])
def test_a_table_fit_uses_its_budget_and_no_more(fold_takes, n_jobs, seconds):
    fold_takes(linear=seconds, neighbours=seconds)
    settings = {"learners": ["linear", "neighbours"], "cv": 3, "n_jobs": n_jobs, "verbose": False}
    model = fs.AutoRegressor(100, **settings).fit(X, y)
    assert 75 < clock.now() <= 100
    assert "the time was up" in model.summary()
    assert model.score(X, y) > 0.6
    board = model.leaderboard()
    pruned = board[board.status == "pruned"]
    assert len(pruned) and set(pruned.seconds) == {seconds}  # one fold each


def test_a_learner_that_hangs_costs_only_part_of_the_budget(fold_takes):
    fold_takes(linear=1e6, neighbours=5)
    settings = {"learners": ["linear", "neighbours"], "cv": 2, "n_jobs": 2, "verbose": False}
    model = fs.AutoRegressor(100, **settings).fit(X, y)
    assert clock.now() <= 100
    assert "timed out" in set(model.leaderboard().error)
    assert model.score(X, y) > 0.6


def test_if_no_learner_finishes_the_model_is_the_baseline(fold_takes):
    fold_takes(linear=1e6)
    model = fs.AutoRegressor(100, learners="linear", cv=2, n_jobs=1, verbose=False).fit(X, y)
    assert clock.now() < 100.5
    assert model.predict(X) == pytest.approx(y.mean(), abs=0.01)
    assert "No learner finished" in model.summary()


def test_the_best_tries_on_a_sample_are_grown_within_the_budget(fold_takes, monkeypatch):
    monkeypatch.setattr(search, "is_heavy", lambda *_: True)
    monkeypatch.setattr(growth, "_CELLS_PER_SECOND", 2000)
    fold_takes(lightgbm=lambda rows: rows / 150)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(210_000, 3))
    y, before = X[:, 0] * X[:, 1] + rng.normal(size=len(X)), X.copy()
    model = fs.AutoRegressor(100, learners="lightgbm", n_jobs=1, verbose=False).fit(X, y)
    board = model.leaderboard()
    assert 50 < clock.now() <= 100
    assert board.origin[0] == "grown"
    assert board.rows[0] > 2 * board.rows.min()
    assert model.score(X[:2000], X[:2000, 0] * X[:2000, 1]) > 0.8
    np.testing.assert_array_equal(X, before)  # it is read without a copy


def test_many_classes_are_left_to_learners_that_can_afford_them(fold_takes):
    fold_takes(**dict.fromkeys(SEARCHED, 0.5))
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 300
    X = 4 * rng.normal(size=(300, 8))[y] + rng.normal(size=(3000, 8))
    model = fs.AutoClassifier(3, cv=2, n_jobs=1, verbose=False).fit(X, y)
    assert not {"lightgbm", "xgboost", "catboost"} & set(model.leaderboard().learner)
    assert model.score(X, y) > 10 / 300


@pytest.mark.parametrize(("n_jobs", "tree_seconds"), [(1, 2), (2, 5), (2, 1e6)])
@pytest.mark.usefixtures("simulated")
def test_a_pipeline_fit_uses_its_budget_and_no_more(fake_clock, monkeypatch, n_jobs, tree_seconds):
    predict = evaluator.outputs

    def slow_fold(model, *rest):
        fake_clock.advance(tree_seconds if "Tree" in repr(type(model)) else 3)
        return predict(model, *rest)

    monkeypatch.setattr(evaluator, "outputs", slow_fold)
    monkeypatch.setattr("fitsmith.pipelines.final_fit.measure_importance", lambda *_: None)
    monkeypatch.setattr(
        "fitsmith.pipelines.final_fit._fit_sample",
        lambda training, call, rows: (
            fake_clock.advance(5) or training.fit(call, training.sample(rows))
        ),
    )
    operators = ["linear", "tree", "neighbours"]
    model = fs.PipelineRegressor(100, operators=operators, cv=2, n_jobs=n_jobs, verbose=False)
    board = model.fit(X[:600], y[:600]).leaderboard()
    assert 70 < clock.now() <= 100
    assert model.score(X, y) > 0.3
    assert ("too slow" in set(board.status[board.learner == "tree"])) == (tree_seconds > 100)


@pytest.mark.parametrize("seconds", [0.25, 4])
def test_a_study_starts_no_trial_after_its_timeout(fake_clock, seconds):
    def objective(config):
        fake_clock.advance(seconds)
        return config["x"]

    study = fs.fmin(objective, {"x": fs.Float(0, 1)}, "random", None, timeout=10, verbose=False)
    assert (study.stop_reason, len(study.history)) == ("timeout", np.ceil(10 / seconds))
