import math
import pickle

import numpy as np
import pytest

import fitsmith as fs

FLOOR = {"floor": fs.Float(0, 1)}
STEPS = 40


def train(trial, curve):
    for step, value in enumerate(curve, 1):
        trial.report(value, step)
        if trial.should_prune():
            raise fs.Pruned
    return curve[-1]


def falling(floor, rate=0.3, steps=STEPS):
    return [floor + (2 - floor) * math.exp(-rate * step) for step in range(1, steps + 1)]


def objective(config, trial):
    trial.set_info("floor", config["floor"])
    return train(trial, falling(config["floor"]))


def fmin(objective, space=FLOOR, n_trials=20, **options):
    return fs.fmin(objective, space, "random", n_trials, verbose=False, **options)


def fates(*curves, **options):
    """Where each curve is pruned, or None if it runs to its end."""
    study = fmin(lambda c, trial: train(trial, curves[trial.number]), FLOOR, len(curves), **options)
    return [max(t.curve) if t.state == "pruned" else None for t in study.history]


@pytest.mark.parametrize("sign", [1, -1])
def test_pruning_saves_most_steps_and_keeps_the_best_trial(sign):
    def signed(config, trial):
        return train(trial, [sign * value for value in falling(config["floor"])])

    study, whole = (fmin(signed, maximize=sign < 0, pruner=p) for p in ("auto", None))
    assert set(whole.trials["state"]) == {"complete"} and study.best_loss == whole.best_loss
    table = study.trials
    assert table["last_step"].sum() < whole.trials["last_step"].sum() / 2
    assert table["loss"].isna().tolist() == (table["state"] == "pruned").tolist()
    assert f"{table['loss'].isna().sum()} pruned" in str(study) and "failed" not in str(study)


@pytest.mark.parametrize("rate", [0.1, 0.02])
def test_a_slow_starter_that_will_win_is_kept_and_one_that_cannot_is_pruned(rate):
    steps = round(4 / rate)
    fast, slow, too_slow = (falling(f, r, steps) for f, r in [(0.3, 1), (0.1, rate), (0.1, 1e-3)])
    *kept, last = fates(fast, fast, slow, too_slow)
    assert kept == [None] * 3 and last < steps / 4


def test_where_trials_differ_in_length_a_slow_one_may_outlast_them_all():
    assert fates(falling(0.3, 1, 10), falling(0.4, 0.5, 25), falling(0.1, 0.03, 200)) == [None] * 3


def test_noise_in_a_curve_does_not_prune_better_trials():
    rng = np.random.default_rng(0)

    def noisy(floor):
        return (falling(floor) + rng.normal(0, 0.05, STEPS)).tolist()

    runs = [fates(noisy(0.5), noisy(0.5), noisy(0.35), noisy(1.2))[2:] for _ in range(20)]
    assert [better for better, _ in runs] == [None] * 20 and all(worse for _, worse in runs)


def test_a_diverged_trial_is_pruned():
    assert fates(falling(0), falling(0), [1.0] + [math.nan] * STEPS)[2] == 5


def test_curves_that_rank_trials_backwards_prune_none():
    study = fmin(lambda c, trial: 1 - train(trial, falling(c["floor"])), maximize=True)
    assert set(study.trials["state"]) == {"complete"}


def test_a_trial_whose_result_is_its_best_step_is_not_pruned_after_a_record():
    def overfitting(floor):
        return [value + 0.02 * step for step, value in enumerate(falling(floor, 1))]

    def best_step(config, trial):
        train(trial, curve := [overfitting(0.5), overfitting(0.6), spike][trial.number])
        return min(curve)

    spike = falling(0.2, 1)[:6] + [3.0] * (STEPS - 6)
    assert fmin(best_step, n_trials=3).best_trial.number == 2


def test_a_worker_prunes_as_this_process_does_and_the_file_has_the_curves(tmp_path):
    fmin(objective, isolate=True, storage=tmp_path / "s.db")
    stored, here = fs.load_study(tmp_path / "s.db").history, fmin(objective).history
    assert [(t.state, t.curve, t.info) for t in stored] == [
        (t.state, t.curve, t.info) for t in here
    ]
    assert {trial.state for trial in stored} == {"complete", "pruned"}
    assert stored[0].curve == dict(enumerate(falling(stored[0].info["floor"]), 1))


def test_ask_and_tell_prunes_alike_and_takes_a_curve_from_a_copy():
    study = fs.Study(FLOOR, "random")
    for _ in range(20):
        trial = study.ask()
        try:
            study.tell(trial, objective(trial.config, trial))
        except fs.Pruned:
            study.tell(trial, pruned=True)
    assert [t.curve for t in study.history] == [t.curve for t in fmin(objective).history]
    with pytest.raises(ValueError, match="has ended"):
        trial.report(1, 99)
    copy = pickle.loads(pickle.dumps(study.ask()))
    assert study.tell(copy, objective(copy.config, copy)).curve == copy.curve != {}


def test_a_long_curve_asks_the_pruner_seldom_and_is_kept_whole_even_after_an_error():
    asked = []

    def failing(config, trial):
        train(trial, [1.0] * 10_000)
        raise OSError

    study = fmin(
        failing, n_trials=1, pruner=lambda t, _: asked.append(t), max_initial_failures=None
    )
    assert len(asked) < 100 and len(study.history[0].curve) == 10_000


@pytest.mark.parametrize("report", [("low", 1), (1.0, "first"), ({"loss": 1}, 1), (1.0, math.nan)])
def test_a_bad_report_is_named(report):
    with pytest.raises(TypeError, match=r"(value|step) must be a number"):
        fs.Study(FLOOR).ask().report(*report)


def test_a_study_of_only_pruned_trials_has_no_best():
    def give_up(config, trial):
        raise fs.Pruned

    study = fs.fmin(give_up, FLOOR, n_trials=12, verbose=False)
    with pytest.raises(ValueError, match="every trial was pruned"):
        _ = study.best_config


@pytest.mark.parametrize("reports_size", ["always", "once", "never"])
def test_with_two_objectives_pruning_keeps_the_front(reports_size):
    def trade_off(config, trial):
        size, curve = config["size"], falling(0.5 * (1 - config["size"]) + config["floor"])
        if reports_size == "once":
            trial.report({"size": size})
        both = [{"error": error, "size": size} for error in curve]
        train(trial, both if reports_size == "always" else curve)
        return {"error": curve[-1], "size": size}

    space, objectives = (
        FLOOR | {"size": fs.Float(0, 1)},
        dict.fromkeys(["error", "size"], "minimize"),
    )
    study, whole = (
        fmin(trade_off, space, 60, objectives=objectives, pruner=p) for p in ("auto", None)
    )
    assert (study.trials["state"] == "pruned").sum() >= (15 if reports_size == "never" else 30)
    assert study.pareto_front()["number"].tolist() == whole.pareto_front()["number"].tolist()


def test_an_infeasible_trial_prunes_no_other():
    def bounded(config, trial):
        return {"loss": objective(config, trial), "floor": config["floor"]}

    study, whole = (
        fmin(bounded, constraints={"floor": (0.5, None)}, pruner=p) for p in ("auto", None)
    )
    assert study.best_loss == whole.best_loss and "pruned" in str(study)


@pytest.mark.parametrize("stored", [False, True])
def test_a_promotion_continues_in_its_folder(tmp_path, stored):
    trained = []

    def resume(config, trial):
        checkpoint = trial.folder / "epochs"
        done = int(checkpoint.read_text()) if checkpoint.exists() else 0
        assert done == trial.previous_budget
        trained.append(trial.budget - done)
        checkpoint.write_text(str(trial.budget))
        return config["floor"]

    for _ in range(2):  # a new study at the same path finds none of the old one's files
        (tmp_path / "s.db").unlink(missing_ok=True)
        storage = tmp_path / "s.db" if stored else None
        study = fmin(resume, n_trials=9, fidelity=fs.SuccessiveHalving(1, 9), storage=storage)
    assert sum(trained) == 2 * (9 + 3 * 2 + 6)
    assert study.history[study.best_trial.id].budget == 1
    assert study.history[study.best_trial.id].config == study.best_config


def boost_lightgbm(trial, rate, X, y, metric):
    import lightgbm as lgb

    params = {"objective": "binary", "metric": metric, "learning_rate": rate, "verbose": -1}
    train, valid = lgb.Dataset(X[::2], y[::2]), lgb.Dataset(X[1::2], y[1::2])
    callbacks = [fs.lightgbm_callback(trial)]
    model = lgb.train(params | {"num_threads": 1}, train, 20, [valid, train], callbacks=callbacks)
    return model.best_score["valid_0"][metric]


def boost_xgboost(trial, rate, X, y, metric):
    import xgboost as xgb

    metric, callbacks = metric.removeprefix("binary_"), [fs.xgboost_callback(trial)]
    model = xgb.XGBClassifier(
        n_estimators=20, learning_rate=rate, eval_metric=metric, n_jobs=1, callbacks=callbacks
    )
    model.fit(X[::2], y[::2], eval_set=[(X[::2], y[::2]), (X[1::2], y[1::2])], verbose=False)
    return model.evals_result()["validation_1"][metric][-1]


@pytest.mark.parametrize("boost", [boost_lightgbm, boost_xgboost])
def test_a_boosting_callback_reports_the_validation_score_and_prunes(boost):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X.sum(axis=1) > 0

    def loss(config, trial):
        return boost(trial, [0.3, 0.2, 0.001][trial.number], X, y, "binary_logloss")

    first, _, slow = fmin(loss, n_trials=3).history
    assert (first.curve[20], slow.state) == (first.loss, "pruned")
    best = fmin(lambda c, trial: 1 - boost(trial, 0.3, X, y, "auc"), n_trials=1).best_trial
    assert best.curve[20] == pytest.approx(best.loss - 1)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_median_pruner_decides_as_optunas_does(sign):
    import optuna

    curves = np.random.default_rng(0).normal(size=(25, 6)).cumsum(axis=1)
    curves[12] = np.nan

    def train(trial, pruned):
        for step, value in enumerate(curves[trial.number]):
            trial.report(sign * value, step)
            if trial.should_prune():
                raise pruned
        return sign * value

    theirs = optuna.create_study(direction="minimize" if sign > 0 else "maximize")
    theirs.optimize(lambda trial: train(trial, optuna.TrialPruned), n_trials=25)
    ours = fs.fmin(
        lambda config, trial: train(trial, fs.Pruned),
        {"x": fs.Float(0, 1)},
        "random",
        n_trials=25,
        maximize=sign < 0,
        pruner="median",
        verbose=False,
    )
    assert [len(t.curve) for t in ours.history] == [
        len(t.intermediate_values) for t in theirs.trials
    ]
    assert 5 < sum(trial.state == "pruned" for trial in ours.history) < 20
