import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fitsmith as fs
from fitsmith.optimizers import make_optimizer

LINE = {"x": fs.Float(-1, 1)}
SIX = {"n": fs.Int(1, 3), "c": fs.Choice(["a", "b"])}


def bowl(config):
    return (config["x"] - 0.3) ** 2


def fmin(objective, space=LINE, optimizer="random", **options):
    return fs.fmin(objective, space, optimizer, verbose=False, **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_default_search_finds_the_optimum_in_either_direction(sign):
    study = fmin(lambda c: sign * (1 + bowl(c)), optimizer="auto", n_trials=25, maximize=sign < 0)
    assert study.best_config["x"] == pytest.approx(0.3, abs=0.02)
    assert study.best_loss == pytest.approx(sign, abs=1e-3)
    assert len(study.trials) == 25


def test_a_seed_gives_the_same_trials_by_fmin_and_by_ask_and_tell():
    study = fs.Study(LINE, "tpe", seed=3)
    for _ in range(20):
        trial = study.ask()
        study.tell(trial, bowl(trial.config))
    xs = study.trials["x"].tolist()
    assert xs == fmin(bowl, optimizer="tpe", n_trials=20, seed=3).trials["x"].tolist()
    assert xs != fmin(bowl, optimizer="tpe", n_trials=20, seed=4).trials["x"].tolist()


def test_the_table_has_flat_keys_and_a_parameter_cannot_hide_the_loss():
    space = {"loss": fs.Choice(["hinge"]), "m(choice)": {"a": {"k": fs.Int(1, 2)}, "b": {}}}
    study = fmin(lambda c: {"loss": c["m"].get("a", {}).get("k", 5), "size": 7}, space)
    table = study.trials.sort_values("loss")
    assert table["loss"].tolist() == [1, 2, 5]
    assert table["m:__choice__"].tolist() == ["a", "a", "b"]
    assert table["m:a:k"].fillna(-1).tolist() == [1, 2, -1]
    assert set(table["config:loss"]) == {"hinge"} and set(table["info:size"]) == {7}
    assert (table["start"] <= table["end"]).all() and set(table["worker"]) == {0}
    assert fs.Study(space).trials.empty
    never_active = fmin(lambda c: 1, space, n_trials=1, initial_configs={"m": {"b": {}}})
    assert never_active.trials["m:a:k"].dtype == float


def test_starting_points_come_first_and_nothing_is_tried_twice():
    starts = [{"n": 3, "c": "b"}, {"n": 3, "c": "b"}, {"n": 2, "c": "a"}]
    study = fmin(lambda c: c["n"], SIX, initial_configs=starts)
    tried = [trial.config for trial in study.history]
    assert tried[:2] == starts[1:]
    assert len(tried) == len(set(map(str, tried))) == 6
    assert study.stop_reason == "exhausted" and study.ask() is None


def test_a_noisy_objective_may_repeat_configs():
    assert len(fmin(lambda c: c["n"], SIX, noisy=True, n_trials=15).history) == 15


def test_enqueue_and_add():
    study = fs.Study(SIX, "random")
    study.add({"n": 1, "c": "a"}, -4)
    study.enqueue({"n": 1, "c": "a"})
    study.enqueue({"n": 2, "c": "b"})
    assert study.ask().config == {"n": 2, "c": "b"}
    assert (study.best_loss, len(study.pending)) == (-4, 1)
    assert len(list(iter(study.ask, None))) == 4


def test_add_invents_no_value_and_no_budget():
    study = fs.Study(SIX | {"fixed": 0})
    with pytest.raises(ValueError, match="'c' is missing"):
        study.add({"n": 1}, 0)
    with pytest.raises(ValueError, match="without a fidelity"):
        study.add({"n": 1, "c": "a"}, 9, budget=1)
    study.add({"n": 1, "c": "a"}, 9)
    assert len(study.history) == 1


def test_an_objective_may_change_its_config():
    study = fmin(lambda config: config.pop("x"), n_trials=3)
    assert study.best_config == study.best_trial.config == {"x": study.best_loss}


def test_a_callback_sees_each_trial_and_can_stop_and_a_run_carries_on():
    seen = []

    def watch(study, trial):
        seen.append(trial.number)
        if trial.number == 3:
            study.stop()

    study = fmin(bowl, callbacks=[watch])
    assert (seen, study.stop_reason) == ([0, 1, 2, 3], "stopped")
    assert len(study.run(bowl, n_trials=6, verbose=False).history) == 6


def test_ctrl_c_keeps_the_results_and_the_cut_trial_is_run_next():
    calls = []

    def objective(config):
        calls.append(config)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return 1

    study = fmin(objective)
    assert (study.stop_reason, len(study.history)) == ("interrupted", 2)
    study.run(objective, n_trials=3, verbose=False)
    assert calls[3:] == [calls[2]]


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda: math.nan, "the loss was nan"),
        (lambda: -math.inf, "the loss was -inf"),
        (lambda: None, "got None"),
        (lambda: "0.5", "got '0.5'"),
        (lambda: np.ones(2), "got array"),
    ],
)
def test_a_failed_trial_is_recorded_and_never_best(bad, error):
    study = fmin(lambda c: bad() if c["n"] == 1 else np.float32(c["n"]), SIX)
    table = study.trials
    assert table["loss"].isna().tolist() == (table["n"] == 1).tolist()
    assert all(error in text for text in table["error"].dropna()) and table["error"].count() == 2
    assert study.best_loss == 2


def test_the_search_steers_away_from_failures():
    space = {"x": fs.Float(-1, 1), "y": fs.Float(-1, 1)}
    study = fmin(lambda c: math.nan if c["x"] < 0 else bowl(c) + c["y"] ** 2, space, "auto")
    assert study.trials["loss"].isna().sum() <= 25


def test_a_grid_gets_past_a_half_that_fails():
    space = {name: fs.Float(-1, 1) for name in "xyz"}
    study = fmin(lambda c: math.nan if c["x"] < 0 else c["x"], space, "grid", n_trials=None)
    assert (study.best_loss, len(study.history)) == (0, 125)


@pytest.mark.parametrize(("n_trials", "expected"), [(100, 10), (3, 3)])
def test_when_the_first_trials_all_fail_the_users_error_is_shown(n_trials, expected):
    calls = []

    def broken(config):
        calls.append(config)
        return config["typo"]

    with pytest.raises(fs.TrialsFailed, match=r"(?s)KeyError: 'typo'.*in broken") as caught:
        fmin(broken, n_trials=n_trials)
    assert len(calls) == expected
    assert ("raise max_initial_failures" in str(caught.value)) == (n_trials > expected)


def test_tell_refuses_mistakes_and_loses_nothing():
    study = fs.Study(LINE, "random")
    trial = study.ask()
    with pytest.raises(TypeError, match="got 'low'"):
        study.tell(trial, "low")
    with pytest.raises(ValueError, match="not asked of this study"):
        study.tell(fs.Study(LINE, "random", seed=1).ask(), 1)
    with pytest.raises(ValueError, match="none has finished"):
        _ = study.best_loss
    study.tell(trial.number, 2)
    with pytest.raises(ValueError, match="already has a result"):
        study.tell(trial, 1)
    study.tell(study.ask(), error="out of memory")
    assert [(t.state, t.error) for t in study.history] == [
        ("complete", None),
        ("failed", "out of memory"),
    ]
    assert study.best_loss == trial.loss == 2


@pytest.mark.parametrize(
    "bad",
    [
        {"n_trials": 0},
        {"n_trials": 2.5},
        {"timeout": math.nan},
        {"trial_timeout": -1},
        {"n_jobs": 0},
        {"seed": "a"},
        {"maximize": "minimize"},
        {"fidelity": "hyperband"},
        {"optimizer": "best"},
    ],
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        fmin(bowl, **bad)


def test_an_optimiser_can_be_given_as_a_factory():
    made = fmin(
        bowl, optimizer=lambda space, seed: make_optimizer("sobol", space, seed), n_trials=4
    )
    assert made.best_config == fmin(bowl, optimizer="sobol", n_trials=4).best_config


def test_progress_and_summary(capsys):
    def objective(config):
        if config["n"] == 3:
            raise ValueError("\x1b[2J[red]")
        return config["n"] + (config["c"] == "a")

    study = fs.fmin(objective, SIX, "random", n_trials=6)
    out, err = capsys.readouterr()
    assert out == "" and "6/6 trials" in err and "best 1\n" in err and str(study) in err
    assert str(study).splitlines() == [
        "Study of 6 trials, 2 failed.",
        f"Best loss 1 (trial {study.best_trial.number}):",
        "  n  1",
        "  c  'b'",
        r"2 failed with: ValueError: \x1b[2J[red]",
    ]


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    fs.Study(LINE, "random").run(lambda c: 2, n_trials=4)
    last_frame = capsys.readouterr().err.rpartition("\r")[2]
    assert "━" * 24 in last_frame and "4/4 trials" in last_frame


def test_a_pickled_study_carries_on():
    study = pickle.loads(pickle.dumps(fmin(lambda c: c["n"], SIX, n_trials=4)))
    study.run(lambda c: c["n"], verbose=False)
    assert len(study.trials.drop_duplicates(["n", "c"])) == len(study.history) == 6


def test_threads_can_share_a_study():
    study = fs.Study({"n": fs.Int(1, 200)}, "random")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: study.tell(study.ask(), 1), range(200)))
    assert sorted(study.trials["n"]) == list(range(1, 201))


def test_a_warm_start_rescores_the_old_best_and_reports_only_new_losses():
    old = fmin(bowl, n_trials=60)
    wider = {"x": fs.Float(-2, 2), "new": fs.Choice(["p", "q"])}
    study = fmin(lambda c: 10 + bowl(c), wider, "tpe", n_trials=15, warm_start=old)
    assert study.history[0].config == old.best_config | {"new": "p"}
    assert len(study.history) == 15 and study.best_loss >= 10
    with pytest.raises(ValueError, match="none of them fits"):
        fs.Study({"x": fs.Float(5, 6)}, warm_start=old)


def test_a_warm_start_closes_no_config_to_the_new_study():
    space = {"n": fs.Int(1, 8)}
    old = fmin(lambda c: -c["n"], space, maximize=True)
    assert fmin(lambda c: -c["n"], space, warm_start=old).best_config == {"n": 8}


def test_a_search_imports_no_table_learner_or_plotting_library():
    script = (
        "import sys, fitsmith as fs; fs.fmin(lambda c: c['x'], {'x': fs.Float(0, 1)}); "
        "print({'pandas', 'sklearn', 'lightgbm', 'matplotlib', 'plotly'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_run_can_brief_its_trials_and_move_its_end():
    study = fs.Study({"x": fs.Float(0, 1)}, "random")
    study.run(
        lambda config, offset: offset,
        n_trials=None,
        verbose=False,
        brief=lambda trial: {"offset": trial.number},
        callbacks=lambda study, trial: study.stop(after=0 if trial.number == 2 else 600),
    )
    assert study.trials.loss.tolist() == [0, 1, 2]
    assert study.stop_reason == "timeout"


def test_a_long_study_still_looks_for_new_ground():
    def bowl(config):
        return (config["x"] - 0.3) ** 2 + (config["y"] - 0.6) ** 2

    study = fs.Study({"x": fs.Float(0, 1), "y": fs.Float(0, 1)})
    for config in study.space.sample(700, seed=0):
        study.add(config, bowl(config))
    study.run(bowl, 740, verbose=False)
    assert study.best_loss < 1e-6
    assert study.trials["loss"].tail(16).max() > 0.01
