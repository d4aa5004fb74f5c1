"""Several objectives, constraints on outputs, and noise."""

import math

import numpy as np
import pytest

import fitsmith as fs

GRID = {"a": fs.Int(0, 3), "b": fs.Int(0, 3)}
TWO = {"error": "minimize", "speed": "maximize"}


def outputs(config):
    """The front is where b is 0."""
    a, b = config["a"], config["b"]
    return {"error": a + b, "speed": a - b, "ms": 10 * a, "note": "x"}


def fmin(objective=outputs, space=GRID, optimizer="random", **options):
    return fs.fmin(objective, space, optimizer, verbose=False, **options)


def test_the_front_has_the_undominated_trials_and_a_column_for_each_objective():
    study = fmin(objectives=TWO)
    front = study.pareto_front()
    assert list(front) == ["number", "error", "speed", "a", "b", "info:ms", "info:note"]
    assert front[["error", "speed", "b"]].to_numpy().tolist() == [[a, a, 0] for a in range(4)]
    assert [trial.number for trial in study.best_trials] == front["number"].tolist()
    assert (study.best_config, study.best_loss) == ({"a": 0, "b": 0}, 0)
    assert study.trials["error"].max() == 6 and study.trials["trial:error"].isna().all()
    assert "Pareto front of 4 trials:" in str(study)


def test_constraints_cut_the_front_and_may_be_changed_later(tmp_path):
    options = {"objectives": TWO, "storage": tmp_path / "s.db"}
    study = fmin(constraints={"ms": (10, 20)}, **options)
    assert study.pareto_front()["ms"].tolist() == [10, 20]
    assert study.trials["feasible"].tolist() == study.trials["a"].isin([1, 2]).tolist()
    assert fs.load_study(tmp_path / "s.db").pareto_front().equals(study.pareto_front())
    assert fmin(constraints={"ms": (20, None)}, **options).best_config == {"a": 2, "b": 0}


def test_with_no_feasible_trial_there_is_no_best_and_the_nearest_is_named():
    study = fmin(lambda c: {"loss": c["b"], "ms": c["a"] + 5}, constraints={"ms": (None, 2)})
    with pytest.raises(ValueError, match=r"no config meets the constraints .* with ms = 5"):
        _ = study.best_config
    assert study.pareto_front().empty and "No config meets" in str(study)


def test_the_search_follows_a_constraint_to_its_bound():
    space = {"x": fs.Float(0, 1), "y": fs.Float(0, 1)}
    study = fmin(
        lambda c: {"score": c["x"] + c["y"], "r": math.hypot(c["x"], c["y"])},
        *(space, "auto"),
        n_trials=30,
        maximize=True,
        constraints={"r": (None, 0.5)},
    )
    assert 0.9 * 0.5**0.5 < study.best_loss <= 0.5**0.5


@pytest.mark.parametrize("fidelity", [fs.SuccessiveHalving(1, 2, 2), fs.AsyncHalving(1, 2, 2)])
def test_a_fidelity_promotes_the_whole_front(fidelity):
    study = fmin(lambda c, budget: outputs(c), objectives=TWO, fidelity=fidelity)
    assert study.pareto_front()[["a", "budget"]].to_numpy().tolist() == [[a, 2] for a in range(4)]


def test_several_objectives_on_workers_in_a_conditional_space():
    def objective(config):
        depth = config["model"].get("tree", {"depth": 0})["depth"]
        return abs(depth - 3), depth

    space = {"model(choice)": {"tree": {"depth": fs.Int(1, 6)}, "linear": {}}}
    objectives = {"error": "minimize", "size": "minimize"}
    front = fmin(objective, space, "auto", n_jobs=2, objectives=objectives).pareto_front()
    assert front["model:__choice__"].tolist() == ["tree"] * 3 + ["linear"]


@pytest.mark.parametrize(
    ("result", "error"),
    [({"error": 1}, "under 'speed'"), ((1, 2, 3), "under 'error'"), ((1, math.inf), "'speed' was")],
)
def test_a_missing_or_unusable_value_is_named(result, error):
    with pytest.raises(fs.TrialsFailed, match=error):
        fmin(lambda c: result, objectives=TWO)


@pytest.mark.parametrize(
    "bad",
    [
        {"objectives": ["a", "b"]},
        {"objectives": {"a": "max"}},
        {"objectives": {}},
        {"constraints": {"ms": 20}},
        {"constraints": {"ms": (3, 1)}},
        {"constraints": {"ms": (None, None)}},
        {"constraints": {"ms": (math.nan, 1)}},
        {"pruner": "best"},
        {"name": 3},
        {"retries": -1},
        {"max_repeated_failures": 0},
    ],
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        fmin(**bad)


def test_a_score_is_only_ever_maximised():
    assert fmin(lambda c: {"score": c["a"]}, maximize=True).best_loss == 3
    with pytest.raises(fs.TrialsFailed, match="pass maximize=True"):
        fmin(lambda c: {"score": c["a"]})
    with pytest.warns(UserWarning, match="both 'loss' and 'score'"):
        fmin(lambda c: {"score": 1, "loss": 2}, maximize=True, n_trials=1)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_noisy_study_chooses_by_the_mean_and_not_by_a_lucky_draw(tmp_path, sign):
    rng = np.random.default_rng(0)
    study = fs.Study({"n": fs.Int(0, 3)}, noisy=True, maximize=sign < 0, storage=tmp_path / "s.db")
    for n in list(range(4)) * 8:
        study.add({"n": n}, sign * (abs(n - 1) + rng.normal(0, 0.4)))
    study.add({"n": 2}, sign * -1.2)
    assert study.best_config == fs.load_study(tmp_path / "s.db").best_config == {"n": 1}
    assert 0.1 < study.best_standard_error < 0.3 and abs(study.best_loss) < 0.3
    assert "8 runs, standard error" in str(study)
