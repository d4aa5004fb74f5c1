import copy
import math
import pickle
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import FloatDistribution
from optuna.testing import pytest_samplers as conformance

import fitsmith as fs

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
optuna.logging.set_verbosity(optuna.logging.ERROR)


class TestConformance(
    conformance.BasicSamplerTestCase,
    conformance.RelativeSamplerTestCase,
    conformance.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: fs.OptunaSampler(seed=0)


def optimised(objective, n_trials, sampler=None, catch=(), **options):
    study = optuna.create_study(sampler=sampler or fs.OptunaSampler(seed=0), **options)
    study.optimize(objective, n_trials=n_trials, catch=catch)
    return study


def bowl(trial):
    x, rate = trial.suggest_float("x", -5, 5), trial.suggest_float("rate", 1e-5, 1, log=True)
    return (x - 1.5) ** 2 + (math.log10(rate) + 4) ** 2


def configs(study):
    return [tuple(trial.params.values()) for trial in study.trials]


@pytest.mark.parametrize("sign, direction", [(1, "minimize"), (-1, "maximize")])
def test_finds_the_optimum_in_few_trials(sign, direction):
    study = optimised(lambda trial: sign * bowl(trial), 20, direction=direction)
    assert abs(study.best_value) < 1e-3


def test_a_seed_repeats_a_study_until_it_is_reseeded():
    sampler = fs.OptunaSampler(seed=3)
    first, second = (optimised(bowl, 6, sampler, study_name="same") for _ in range(2))
    assert configs(first) == configs(second)
    sampler.reseed_rng()
    assert configs(optimised(bowl, 6, sampler)) != configs(first)


def test_finds_the_best_branch_and_tunes_it():
    def objective(trial):
        if (model := trial.suggest_categorical("model", ["a", "b", "c"])) == "a":
            return 1 + trial.suggest_float("a", 0, 1)
        if model == "b":
            return 0.5 + trial.suggest_float("b", 0, 1)
        if trial.suggest_categorical("kernel", [None, "rbf"]) is None:
            return 0.4
        return 4 * (trial.suggest_float("gamma", 0, 1) - 0.8) ** 2

    assert optimised(objective, 30).best_value < 1e-3


def test_tunes_as_many_layers_as_an_integer_asks_for():
    def objective(trial):
        layers = range(trial.suggest_int("layers", 1, 3))
        return sum((trial.suggest_float(f"width{i}", 0, 1) - 0.3) ** 2 - 0.2 for i in layers)

    assert optimised(objective, 30).best_value < -0.6 + 2e-3


def test_tunes_a_parameter_that_a_real_number_switches_on():
    def objective(trial):
        if (x := trial.suggest_float("x", 0, 1)) < 0.55:
            return 1 - x / 10
        return (x - 0.8) ** 2 + (trial.suggest_float("y", 0, 1) - 0.2) ** 2

    assert optimised(objective, 35).best_value < 2e-3


def test_tunes_a_range_that_depends_on_another_parameter():
    def objective(trial):
        high = trial.suggest_float("high", 1, 100, log=True)
        return math.log(high / 20) ** 2 + (trial.suggest_float("low", 0, high) / high - 0.9) ** 2

    assert optimised(objective, 25).best_value < 1e-3


@pytest.mark.parametrize("low, high, best", [(-5, 20, 12), (2, 3, 2.5), (40, 50, 43)])
def test_follows_an_objective_that_is_edited_between_runs(low, high, best):
    def edited(trial):
        late = trial.suggest_float("late", 0, 1)
        return (trial.suggest_float("x", low, high) - best) ** 2 + 10 * (late - 0.8) ** 2

    study = optimised(
        lambda t: (t.suggest_float("x", -5, 5) - best) ** 2 + 0.9 + 0 * t.suggest_int("gone", 0, 9),
        10,
    )
    study.optimize(edited, n_trials=25)
    assert all(low <= trial.params["x"] <= high for trial in study.trials[10:])
    assert study.best_value < 0.01


def test_takes_any_distribution_under_any_name():
    options = [None, math.nan, "a", "a", 1, True, 2.5]

    def objective(trial):
        option = trial.suggest_categorical("__model(choice)", options)
        size = trial.suggest_categorical("a:b", [64, 16, 32, 16])
        assert trial.suggest_int("", 0, 2**63 - 1) in range(2**63)
        assert trial.suggest_int("steps", 3, 31, step=7) in range(3, 32, 7)
        assert trial.suggest_float("tenths", 0, 0.3, step=0.1) in (0, 0.1, 0.2, 0.3)
        assert trial.suggest_float("one", 2, 2) == 2
        return (option == option) + abs(size - 32)

    study = optimised(objective, 25)
    assert study.best_value == 0
    assert len({repr(trial.params["__model(choice)"]) for trial in study.trials}) == 5


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=4), min_size=8, max_size=14))
def test_any_sequence_of_suggestions_stays_in_range(trials):
    study = optuna.create_study(sampler=fs.OptunaSampler(seed=0))
    for number, calls in enumerate(trials):
        trial = study.ask()
        for name, (low, width) in {name: bounds for name, *bounds in calls}.items():
            if name == 0:
                assert trial.suggest_categorical("0", "abc") in "abc"
            else:
                suggest = trial.suggest_float if name == 1 else trial.suggest_int
                assert low <= suggest(str(name), low, low + width) <= low + width
        if number % 5 != 4:
            study.tell(trial, number % 3)


def test_a_small_space_is_covered_before_anything_is_repeated():
    study = optimised(lambda t: t.suggest_int("n", 1, 4) + t.suggest_categorical("b", [0, 9]), 12)
    assert len(set(configs(study)[:8])) == 8
    assert len(study.trials) == 12


@pytest.mark.parametrize("pruner", [optuna.pruners.ThresholdPruner(upper=0.5), None])
def test_learns_from_pruned_trials(pruner):
    def objective(trial):
        loss = bowl(trial)
        for step in range(9):
            trial.report(loss + 0.1 / (1 + step), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    pruner = pruner or optuna.pruners.HyperbandPruner(1, 9)
    study = optimised(objective, 25, pruner=pruner, study_name="brackets")
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    assert study.best_value < 0.02


@pytest.mark.parametrize("error", [ValueError, optuna.TrialPruned])
def test_avoids_configs_that_fail_or_are_rejected(error):
    def objective(trial):
        if (x := trial.suggest_float("x", 0, 1)) > 0.6:
            raise error
        return (x - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - 0.7) ** 2

    study = optimised(objective, 25, catch=ValueError)
    assert 1 <= sum(trial.value is None for trial in study.trials) <= 6
    assert study.best_value < 1e-3


def test_learns_from_added_and_enqueued_trials():
    study = optuna.create_study(sampler=fs.OptunaSampler(seed=0))
    study.add_trials(optimised(bowl, 15, optuna.samplers.RandomSampler(0)).trials)
    study.enqueue_trial({"x": -4.0})
    study.optimize(bowl, n_trials=7)
    assert study.trials[15].params["x"] == -4
    assert study.best_value < 0.01


def test_tunes_the_rest_when_a_parameter_is_fixed():
    def objective(trial):
        return (trial.suggest_float("x", 0, 1) - trial.suggest_float("y", 0, 1)) ** 2

    sampler = optuna.samplers.PartialFixedSampler({"y": 0.9}, fs.OptunaSampler(seed=0))
    assert optimised(objective, 14, sampler).best_value < 1e-5


def test_several_objectives_keep_their_directions():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x, x - 5 * (y - 0.8) ** 2

    study = optimised(objective, 22, directions=["minimize", "maximize"])
    near = [t.params["x"] for t in study.best_trials if abs(t.params["y"] - 0.8) < 0.05]
    assert len(near) >= 8
    assert np.ptp(near) > 0.7


@pytest.mark.parametrize("as_function", [False, True])
def test_meets_constraints(as_function):
    def room(trial):
        return [3 - trial.params["x"]]

    def objective(trial):
        loss = bowl(trial)
        if not as_function:
            trial.set_constraint("x", *room(trial))
        return loss

    sampler = fs.OptunaSampler(seed=0, constraints_func=room if as_function else None)
    assert 2.25 <= optimised(objective, 24, sampler).best_value < 2.35


def test_threads_and_open_trials_get_different_configs():
    study = optuna.create_study(sampler=fs.OptunaSampler(seed=0))
    for _ in range(3):
        trials = [study.ask() for _ in range(4)]
        for trial, loss in zip(trials, list(map(bowl, trials)), strict=True):
            study.tell(trial, loss)
    study.optimize(bowl, n_trials=20, n_jobs=3)
    assert len(set(configs(study))) == 32
    assert study.best_value < 0.05


def test_trials_of_dead_processes_do_not_hold_their_ground():
    study = optimised(bowl, 8)
    dead = optuna.trial.create_trial(
        state=optuna.trial.TrialState.RUNNING,
        params={"x": 1.5, "rate": 1e-4},
        distributions=study.trials[0].distributions,
    )
    dead.datetime_start = datetime.now() - timedelta(days=1)
    study.add_trial(dead)
    study.optimize(bowl, n_trials=10)
    assert study.best_value < 1e-3


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_carries_on(copied):
    study = copied(optimised(bowl, 10))
    study.optimize(bowl, n_trials=8)
    assert len(set(configs(study))) == 18
    assert study.best_value < 0.01


WORKER = """
import sys, optuna, fitsmith as fs
study = optuna.load_study(study_name="s", storage=sys.argv[1], sampler=fs.OptunaSampler(seed=0))
study.optimize(lambda t: sum((t.suggest_float(n, 0, 1) - 0.8) ** 2 for n in "xy"), n_trials=10)
"""


def test_processes_with_one_seed_share_a_database(tmp_path):
    url = f"sqlite:///{tmp_path / 'study.db'}"
    study = optuna.create_study(study_name="s", storage=url)
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, url]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert len(set(configs(study))) >= 19  # both may begin in the middle
    assert study.best_value < 1e-3
    with pytest.raises(ValueError, match="is Optuna's database"):
        fs.load_study(tmp_path / "study.db")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"seed": -1}, "seed must be"),
        ({"optimizer": "best"}, "optimizer must be one of"),
        ({"optimizer_options": {"depth": 1}}, "takes the options"),
        ({"constraints_func": [0]}, "must be a function"),
    ],
)
def test_bad_settings_fail_at_once(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fs.OptunaSampler(**arguments)


def test_without_optuna_the_error_names_the_extra():
    script = "import sys; sys.modules['optuna'] = None; import fitsmith as fs; "
    script += (
        "fs.Study({'x': fs.Float(0, 1)}); print(fs.OptunaSampler.__name__); fs.OptunaSampler()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "OptunaSampler\n"
    assert "fitsmith's optuna extra" in done.stderr


def test_an_optuna_study_warms_a_nested_space():
    def objective(trial):
        model = trial.suggest_categorical("model", ["svc", "tree"])
        depth = trial.suggest_int("depth", 1, 9)
        score = trial.suggest_float("svc_C", 0, 1) if model == "svc" else -depth
        trial.set_constraint("score", score - 0.7)
        return score

    earlier = optimised(objective, 30, optuna.samplers.RandomSampler(0), direction="maximize")
    space = {"model(choice)": {"tree": {"depth": fs.Int(1, 9)}, "svc": {"C": fs.Float(0, 1)}}}
    study = fs.Study(space, warm_start=earlier)
    assert study.ask().config == {"model": {"svc": {"C": earlier.best_params["svc_C"]}}}
    assert not study.history


def test_a_count_of_layers_warms_the_branch_of_that_name():
    def objective(trial):
        return sum(trial.suggest_int(f"u{i}", 1, 9) for i in range(trial.suggest_int("n", 2, 3)))

    earlier = optimised(objective, 1, optuna.samplers.RandomSampler(0))
    space = {"n(choice)": {str(n): {f"u{i}": fs.Int(1, 9) for i in range(n)} for n in (1, 2, 3)}}
    units = earlier.best_params
    branch = str(units.pop("n"))
    assert fs.Study(space, warm_start=earlier).ask().config == {"n": {branch: units}}


@pytest.mark.parametrize(
    ("objective", "advice"),
    [
        (lambda trial: trial.suggest_float("x", 0, 1), "OptunaSampler"),
        (lambda config: (config["x"], 1), "objectives="),
    ],
)
def test_an_objective_that_was_written_for_optuna_gets_advice(objective, advice):
    with pytest.raises(fs.TrialsFailed, match=advice):
        fs.fmin(objective, {"x": fs.Float(0, 1)}, n_trials=1, verbose=False)


def test_a_warm_start_matches_objectives_by_name():
    earlier = optuna.create_study(directions=["minimize", "maximize"])
    earlier.set_metric_names(["size", "accuracy"])
    for x in (0.1, 0.9, 0.5, 2):
        about = {"params": {"x": x}, "distributions": {"x": FloatDistribution(0, 2)}}
        earlier.add_trial(optuna.trial.create_trial(values=[x, x], **about))
    study = fs.Study({"x": fs.Float(0, 1)}, objectives={"accuracy": "maximize"}, warm_start=earlier)
    assert study.ask().config == {"x": 0.9}
    with pytest.raises(ValueError, match="none of them fits"):
        fs.Study({"other": fs.Float(0, 1)}, warm_start=earlier)


def test_fmin_takes_optunas_exception_as_pruning():
    def objective(config):
        raise optuna.TrialPruned

    study = fs.fmin(objective, {"x": fs.Float(0, 1)}, n_trials=2, verbose=False)
    assert [trial.state for trial in study.history] == ["pruned"] * 2
