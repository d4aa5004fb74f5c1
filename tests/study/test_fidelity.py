from collections import Counter

import pytest

import fitsmith as fs
from fitsmith.optimizers import OPTIMIZERS

LINE = {"x": fs.Float(0, 1)}
KINDS = [fs.SuccessiveHalving, fs.Hyperband, fs.AsyncHalving]


def curve(config, budget):
    return config["x"] + budget  # small budgets flatter


def fmin(fidelity, n_trials, objective=curve, space=LINE, optimizer="random", **options):
    return fs.fmin(
        objective, space, optimizer, n_trials, fidelity=fidelity, verbose=False, **options
    )


def test_budgets():
    assert fs.Hyperband(1, 243).budgets == [1, 3, 9, 27, 81, 243]
    assert fs.Hyperband(1, 100).budgets == [1, 4, 11, 33, 100]
    assert fs.Hyperband(0.25, 1.0, eta=2).budgets == [0.25, 0.5, 1.0]
    for bad in [(0, 9), (9, 1), (1, 9, 1), ("1", 9), (1, 9, 1.0001)]:
        with pytest.raises(ValueError, match="eta"):
            fs.Hyperband(*bad)


def test_successive_halving_promotes_the_best_third():
    table = fmin(fs.SuccessiveHalving(1, 27), 27).trials
    ranked = sorted(table["x"][:27])
    assert {budget: sorted(xs) for budget, xs in table.groupby("budget")["x"]} == {
        1: ranked,
        3: ranked[:9],
        9: ranked[:3],
        27: ranked[:1],
    }


def test_hyperband_runs_the_brackets_of_its_paper():
    history = fmin(fs.Hyperband(1, 81), 81 + 34 + 15 + 8 + 5).history
    sizes = [list(Counter(t.budget for t in history if t.bracket == b).values()) for b in range(5)]
    assert sizes == [[81, 27, 9, 3, 1], [34, 11, 3, 1], [15, 5, 1], [8, 2], [5]]
    assert {type(trial.budget) for trial in history} == {int}


@pytest.mark.parametrize(("kind", "budget"), [(fs.AsyncHalving, 3), (fs.SuccessiveHalving, 1)])
def test_only_asynchronous_halving_promotes_while_a_straggler_runs(kind, budget):
    study = fs.Study(LINE, "random", fidelity=kind(1, 9))
    trials = [study.ask() for _ in range(9)]
    for trial, loss in zip(trials[1:4], [5, 2, 7], strict=True):
        study.tell(trial, loss)
    following = study.ask()
    assert following.budget == budget
    assert (following.config == trials[2].config) == (budget == 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("space", [LINE, {"x": fs.Int(1, 4)}])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_leader_reaches_the_full_budget_however_the_study_ends(kind, space, sign):
    study = fmin(kind(1, 81), 7, lambda c, b: sign * curve(c, b), space, maximize=sign < 0)
    table = study.trials
    assert (study.best_trial.budget, study.best_config["x"]) == (81, table["x"].min())
    assert not table.duplicated(["x", "budget"]).any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_failed_trial_is_not_promoted(kind):
    table = fmin(kind(1, 9), 9, lambda c, *, budget: 1 / (c["x"] > 0.5)).trials
    assert table["loss"].isna().any()
    assert (table["x"][table["budget"] > 1] > 0.5).all()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimiser_works_under_a_fidelity(optimizer):
    space = LINE | {"n": fs.Int(1, 20)}
    table = fmin(fs.Hyperband(1, 9), 17, space=space, optimizer=optimizer).trials
    assert table["budget"].value_counts().to_dict() == {1: 9, 3: 8, 9: 5}
    assert not table.duplicated(["x", "n", "budget"]).any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_schedule_resumes_from_its_file(kind, tmp_path):
    starts = [{"x": (7 * n % 12) / 12} for n in range(12)]
    options = {"initial_configs": starts, "storage": tmp_path / "study.db"}
    fmin(kind(1, 9), 12, callbacks=lambda study, t: t.number == 9 and study.stop(), **options)
    resumed = fmin(kind(1, 9), 12, **options).trials
    straight = fmin(kind(1, 9), 12, initial_configs=starts).trials
    assert resumed[["x", "budget", "loss"]].equals(straight[["x", "budget", "loss"]])


def test_halving_on_workers():
    study = fmin(fs.AsyncHalving(1, 9), 20, n_jobs=2)
    assert (study.best_trial.budget, study.best_config["x"]) == (9, study.trials["x"].min())
