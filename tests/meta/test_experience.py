import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.meta import Candidate, Experience, learn, score_table

PIPELINES = [Candidate("neighbours"), Candidate("linear", {"features": "sparse"})]


def linear_table(seed, rows=120):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(size=(rows, 6))).add_prefix("x")
    return X, X @ rng.normal(size=6)


def test_fit_starts_with_what_won_on_past_tables(tmp_path):
    scores = [score_table(*linear_table(s), "regression", PIPELINES, tmp_path) for s in range(3)]
    learn(PIPELINES, scores).save(tmp_path / "experience")
    model = fs.AutoRegressor(n_models=1, experience=tmp_path / "experience", verbose=False)
    first = model.fit(*linear_table(9)).leaderboard().iloc[0]
    assert (first.learner, first.features, first.origin) == ("linear", "sparse", "portfolio")


def test_a_learned_factorisation_picks_what_the_portfolios_leave_out():
    past = Experience.load(Path(__file__).parents[1] / "persistence/files/experience_1.zip")
    past = replace(past, portfolios={"small regression": [0]})
    model = fs.AutoRegressor(n_models=3, cv=2, n_jobs=1, verbose=False)
    model.set_params(experience=past, learners=["neighbours", "linear"]).fit(*linear_table(9))
    picks = model.leaderboard().query("origin == 'factorisation'")
    assert picks[["learner", "features"]].to_numpy().tolist() == [["linear", "sparse"]]


def test_a_failed_pipeline_is_recorded(tmp_path):
    broken = Candidate("linear", {"features": "no such recipe"})
    scores = score_table(*linear_table(0), "regression", [broken, *PIPELINES], tmp_path)
    assert np.isinf(scores.errors).tolist() == [True, False, False]


def test_the_command_carries_on_from_its_matrix(tmp_path):
    for seed in range(2):
        X, y = linear_table(seed, 40)
        X.assign(y=y).to_csv(tmp_path / f"{seed}.csv", index=False)

    def run(command):
        command = [sys.executable, "-m", "fitsmith", *command.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("scores/*/*.zip")}

    command = "learn 0.csv 1.csv -t y --matrix scores --seconds 0.02 -o ours"
    before = run(command)
    lost = min(before)
    lost.unlink()
    after = run(command)
    assert [path for path in before if after[path] != before[path]] == [lost]
    assert len(after) == 2 * len(Experience.load(tmp_path / "ours").pipelines)


def test_format_1_still_opens():
    experience = Experience.load(Path(__file__).parents[1] / "persistence/files/experience_1.zip")
    assert experience.pipelines == PIPELINES
    assert experience.portfolios["small regression"] == [1, 0]
    assert experience.factorisation.n_pipelines == 2


def test_a_model_is_not_an_experience():
    model = Path(__file__).parents[1] / "persistence/files/model_1/regression.fitsmith"
    with pytest.raises(ValueError, match="is a fitsmith model, not a fitsmith experience"):
        Experience.load(model)


def test_a_target_of_another_length_is_refused(tmp_path):
    X, y = linear_table(0)
    with pytest.raises(ValueError, match="120 and 100 rows"):
        score_table(X, y[:100], "regression", PIPELINES, tmp_path)
