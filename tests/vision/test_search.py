import itertools
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.runtime import ClusterError
from fitsmith.vision import training


def test_it_learns_and_shows_each_networks_descent(fitted, shapes):
    images, labels = shapes(seed=1)
    assert fitted.score(images, labels) > 0.95
    assert fitted.metric_ == "accuracy"
    assert fitted.validation_score_ > 0.9
    np.testing.assert_allclose(fitted.predict_proba(images).sum(axis=1), 1)
    board = fitted.leaderboard().set_index("model")
    assert len(board) == 10
    assert board["weight"].sum() == 1
    assert board["parent"].isna().sum() == 1
    assert {"wider", "deeper", "skip", "final"} <= set(board["change"].str.split().str[0])
    for _, child in board.dropna(subset="parent").iterrows():
        parent = board.loc[child["parent"]]
        assert child["images"] > parent["images"]
        has_grown = child["change"].startswith(("wider", "deeper", "skip"))
        assert (child["parameters"] > parent["parameters"]) == has_grown
    assert "40 held-out images" in fitted.summary()


def test_one_seed_gives_one_model_and_the_process_is_left_as_it_was(quick, shapes):
    def state():
        numpy_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        return (
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
            numpy_state,
            random.getstate(),
        )

    (images, labels), usual = shapes(30), torch.get_num_threads()
    torch.set_num_threads(3)
    before, given = state(), images.copy()
    with torch.no_grad():
        first = quick().fit(images, labels)
    probabilities = first.predict_proba(images)
    after = state()
    torch.set_num_threads(usual)
    assert after == before
    np.testing.assert_array_equal(images, given)
    np.testing.assert_array_equal(
        clone(first).fit(images, labels).predict_proba(images), probabilities
    )
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(first)).predict_proba(images), probabilities
    )


def test_validation_rows_are_trained_on_only_after_they_are_scored(quick):
    rng = np.random.default_rng(0)
    noise, labels = rng.integers(256, size=(200, 16, 16), dtype=np.uint8), np.arange(200) % 2
    model = quick(augment=False).fit(noise, labels)
    assert model.validation_score_ < 0.7
    assert "no better than the baseline" in model.notices_[0]
    assert model.score(noise, labels) > 0.95  # without the held-out fifth, about 0.9
    assert set(model.leaderboard()["augmentation"]) == {"none, no flips"}


def test_flips_are_used_only_where_they_keep_the_class(quick, fitted):
    rng = np.random.default_rng(0)
    ramps = np.linspace(0, 150, 16) + rng.integers(100, size=(150, 16, 16))
    labels = np.arange(150) % 2
    ramps[labels == 1] = ramps[labels == 1][..., ::-1]
    model = quick(n_models=3).fit(ramps.astype(np.uint8), labels)
    board = model.leaderboard().set_index("change")
    assert board.loc["left-right flips", "status"] == "pruned"
    assert board.loc["final training", "augmentation"].endswith("no flips")
    assert model.score(ramps, labels) == 1
    assert not fitted.leaderboard()["augmentation"].str.endswith("no flips").all()


def test_a_weak_child_stops_halfway(quick, shapes, monkeypatch):
    monkeypatch.setattr("fitsmith.vision.growth._HALFWAY_MARGIN", 0)
    board = quick(n_models=3).fit(*shapes(30)).leaderboard().set_index("change")
    (pruned,) = board.query("status == 'pruned'")["images"]
    assert pruned < board.loc["trained on", "images"]
    assert board.loc["final training", "parent"] == board.loc["trained on", "model"]


@pytest.mark.parametrize("seconds_a_step", [0.1, 0.6])
def test_the_budget_is_kept_whatever_a_step_takes(
    quick, shapes, monkeypatch, fake_clock, seconds_a_step
):
    step = training._step

    def slow_step(*arguments):
        fake_clock.advance(seconds_a_step)
        step(*arguments)

    monkeypatch.setattr(training, "_step", slow_step)
    monkeypatch.setattr("fitsmith.vision.search.training_speed", lambda *_: 1e9)
    model = quick(n_models=None, time_budget=15).fit(*shapes())
    assert 14 < fake_clock.seconds < 15.5
    assert "the time was up" in model.summary()


def test_ctrl_c_keeps_what_has_finished(quick, shapes, monkeypatch):
    steps, step = itertools.count(), training._step

    def interrupted(*arguments):
        if next(steps) == 50:
            raise KeyboardInterrupt
        step(*arguments)

    monkeypatch.setattr(training, "_step", interrupted)
    model = quick(n_models=5).fit(*shapes())
    assert "interrupted" in model.summary()
    assert sorted(model.leaderboard()["status"]) == ["scored", "unfinished"]
    assert model.score(*shapes(seed=1)) > 0.9


def test_a_lost_cluster_keeps_what_has_finished_but_not_its_address(quick, shapes, monkeypatch):
    def lost(*_):
        raise ClusterError("Lost tcp://private:8786.")

    monkeypatch.setattr("fitsmith.vision.search.train_fully", lost)
    with pytest.warns(UserWarning) as caught:
        model = quick().fit(*shapes())
    assert any("private" in str(each.message) for each in caught)
    assert "the cluster was lost" in model.summary()
    assert "private" not in str(model.model_.record)


def test_jobs_run_on_a_cluster(quick, shapes):
    from distributed import Client

    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as dask:
        model = quick(n_models=3, scheduler=dask).fit(*shapes(30))
    assert model.leaderboard()["error"].isna().all()
    assert model.score(*shapes(seed=1)) > 0.9


def test_the_commands_take_an_untidy_folder(shapes, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, labels = shapes(45, side=32)
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / "all" / label).mkdir(parents=True, exist_ok=True)
        suffix = ["png", "JPG", "bmp", "webp"][i % 4]
        Image.fromarray(image).resize((14 + i % 7, 18)).save(f"all/{label}/{i}.{suffix}")
    (tmp_path / "all" / "lone").mkdir()
    Image.new("L", (40, 30), 255).save("all/lone/only.png")
    (tmp_path / "all" / "bar" / "broken.png").write_bytes(b"\x89PNG")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    code, _, err = run("fit all --no-pretrained --models 1 --jobs 1 --output m.fitsmith")
    assert (code, "Left out 1 unreadable image: bar/broken.png" in err) == (0, True)
    assert list(fs.load("m.fitsmith").classes_) == ["bar", "lone", "post", "square"]
    code, _, err = run("predict m.fitsmith all")
    assert (code, "broken.png" in err) == (1, True)
    (tmp_path / "all" / "bar" / "broken.png").unlink()
    assert run("predict m.fitsmith all --output out.csv")[0] == 0
    table = pd.read_csv("out.csv")
    accuracy = (table["path"].str.split("/").str[1] == table["prediction"]).mean()
    assert accuracy > 0.9
    assert float(run("evaluate m.fitsmith all")[1].split()[1]) == pytest.approx(accuracy, 1e-4)
    assert fs.load("m.fitsmith").score("all") == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_budget": 0, "n_models": None}, "time_budget"),
        ({"device": "tpu"}, "device must be"),
        ({"image_size": 4}, "image_size"),
        ({"augment": "no"}, "augment must be"),
        ({"backbones": ["a/b"], "pretrained": False}, "needs pretrained"),
        ({"backbones": [3]}, "backbones must be"),
        ({"metric": "rmse"}, "metric must be"),
    ],
)
def test_bad_parameters_are_refused(quick, shapes, options, message):
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(*shapes(6))


def test_bad_data_is_refused(quick, shapes, tmp_path):
    images, labels = shapes(6)
    for arguments, message in [
        ((images, labels[:5]), "6 images, but 5 labels"),
        ((images,), "a label for each image"),
        ((images, ["a"] * 6), "only one class"),
        ((images[:3], labels[:3]), "two different images"),
        (([tmp_path / f"{i}.png" for i in range(6)], labels), "6 of 6 .*0.png"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick().fit(*arguments)
    with pytest.raises(NotFittedError):
        quick().predict(images)


def test_without_the_extra_the_install_command_is_named(fitted, tmp_path):
    fitted.save(tmp_path / "m.fitsmith")
    script = """
import sys
import fitsmith as fs, fitsmith.cli
model = fs.ImageClassifier()
assert "torch" not in sys.modules
sys.modules["torch"] = None
for use in lambda: model.fit([], []), lambda: fs.load("m.fitsmith"):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.count(b'pip install ".[vision]"') == 2, done.stderr
