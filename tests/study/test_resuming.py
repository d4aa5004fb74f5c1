"""Living with a study: failures, loading, changed spaces, names and the queue."""

import math
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitsmith as fs

LINE = {"x": fs.Float(0, 1)}
FILES = Path(__file__).parents[1] / "persistence/files"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


def fmin(objective=lambda c: c["x"], space=LINE, n_trials=5, **options):
    return fs.fmin(objective, space, "random", n_trials, verbose=False, **options)


def test_enqueue_and_retry_failed_run_failed_trials_again(path):
    def flaky(config):
        raise OSError("disk full") if config["x"] < 3 else KeyError

    space = {"x": fs.Int(1, 4)}
    fmin(lambda c: flaky(c) if c["x"] < 4 else 4, space, storage=path)
    study = fs.load_study(path)
    assert (study.enqueue({"x": 3}), study.enqueue({"x": 4})) == (True, False)
    assert fmin(space=space, n_trials=4, storage=path).best_loss == 3
    assert study.retry_failed("no such error") == [] and len(study.retry_failed("disk")) == 2
    assert sorted(fmin(space=space, n_trials=4, storage=path).trials["loss"]) == [1, 2, 3, 4]


def test_retries_get_past_a_passing_fault_and_give_up_on_a_lasting_one():
    calls = []

    def objective(config):
        calls.append(config["x"])
        return 1 / (config["x"] == 2 or calls.count(1) == 3 * config["x"])

    study = fmin(objective, {"x": fs.Int(1, 3)}, retries=2)
    assert sorted(calls) == [1, 1, 1, 2, 3, 3, 3] and study.trials["loss"].count() == 2


def test_an_outage_stops_the_study_and_the_next_run_makes_up_for_it(path):
    def objective(config, trial):
        if trial.number >= 3:
            raise OSError(f"cannot write /data/{config['x']}.bin: disk full")
        return config["x"]

    with pytest.warns(UserWarning, match="last 10 trials all failed with: .* disk full"):
        study = fmin(objective, n_trials=60, storage=path)
    assert (study.stop_reason, len(study.history)) == ("failed", 13)
    assert fmin(n_trials=15, storage=path).trials["loss"].count() == 15
    with pytest.warns(UserWarning, match="last 2 trials"):
        fmin(objective, n_trials=60, max_repeated_failures=2)
    assert len(fmin(objective, n_trials=30, max_repeated_failures=None).history) == 30


def test_failures_that_were_added_are_not_run():
    study = fs.Study(LINE, "random")
    for n in range(20):
        study.add({"x": n / 20}, 1 if n < 5 else math.nan)
    assert study.run(lambda c: 0, 21, verbose=False).trials["loss"].count() == 6


@pytest.mark.parametrize("seed", range(5))
def test_a_space_that_mostly_fails_is_no_outage(seed):
    study = fmin(lambda c: 1 / (c["x"] < 0.35), n_trials=100, seed=seed, initial_configs={"x": 0})
    assert study.stop_reason == "n_trials"


def test_load_study_creates_and_changes_nothing(path):
    with pytest.raises(FileNotFoundError):
        fs.load_study(path)
    assert not list(path.parent.iterdir())
    study = fmin(lambda c, b: c["x"], storage=path, maximize=True, fidelity=fs.Hyperband(1, 100))
    before, loaded = path.read_bytes(), fs.load_study(path)
    assert loaded.trials.equals(study.trials) and loaded.best_loss == study.best_loss
    assert loaded.fidelity.describe() == study.fidelity.describe()
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("a:(1")
options = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(scalars, inner),
    max_leaves=3,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(st.lists(options, min_size=1, max_size=3))
def test_a_loaded_study_has_the_space_that_was_stored(values):
    space = {
        "a:b": fs.Choice(values, default=values[-1]),
        "m(choice)": {"p": {"k": fs.Int(1, 9, default=2), "on": fs.Choice([0, 1])}, "q": {}},
        "kind": fs.Choice(["u", "v", "w"]),
        "inner": {"x": fs.Float(1, 9, log=True), "fixed": (1, 2)},
        "flag": fs.Choice([True, False]),
        "__activate": {"kind": {"v": ["inner"]}},
        "__forbidden": [{"kind": "w", "flag": False}],
    }
    with tempfile.TemporaryDirectory() as folder:
        study = fs.Study(space, "random", storage=Path(folder, "s.db"))
        loaded = fs.load_study(Path(folder, "s.db")).space
    assert repr(loaded.sample(20, 0)) == repr(study.space.sample(20, 0))
    assert repr(loaded.decode(loaded.encode({}))) == repr(
        study.space.decode(study.space.encode({}))
    )


def test_a_loaded_study_shows_functions_as_text_and_never_hands_that_to_an_objective(path):
    fmin(lambda c: c["f"](1, 2), {"f": fs.Choice([min, max])}, storage=path)
    assert fs.load_study(path).best_config == {"f": "min"}
    with pytest.raises(ValueError, match=r"options of 'f'.*Study\(space"):
        fs.load_study(path).ask()


def test_a_wider_space_keeps_the_trials(path):
    old = fmin(space=LINE | {"c": fs.Choice(["p", "q"]), "k": 3}, storage=path)
    wider = {"x": fs.Float(-1, 1), "c": fs.Choice(["r", "q", "p"]), "k": fs.Int(1, 5)}
    study = fmin(space=wider | {"y": fs.Float(0, 1, default=0.25)}, n_trials=15, storage=path)
    assert [t.config for t in study.history[:5]] == [t.config | {"y": 0.25} for t in old.history]
    assert study.best_loss < 0 and len(old.history) == 5
    with pytest.raises(ValueError, match="open it again"):
        old.ask()
    with pytest.warns(UserWarning, match="taken to have had z = 2"):
        fs.Study(wider | {"y": fs.Float(0, 9), "z": fs.Int(0, 4)}, storage=path)
    assert fs.load_study(path).history[0].config == old.history[0].config | {"y": 0.25, "z": 2}


def test_named_studies_share_a_file(path):
    fmin(storage=path, name="it's")
    assert len(fs.load_study(path).history) == 5
    fmin(lambda c: c["n"], {"n": fs.Int(1, 3)}, storage=path, name="b", maximize=True)
    assert (fs.load_study(path, "b").best_loss, len(fs.load_study(path, "it's").history)) == (3, 5)
    for name in None, "c":
        with pytest.raises(ValueError, match="'b', \"it's\""):
            fs.load_study(path, name)


def test_the_queue_feeds_another_study_on_the_file(path):
    worker, feeder = fs.Study(LINE, "random", storage=path), fs.load_study(path)
    for x in 0.5, 0.25, 0.5, 0.75:
        feeder.enqueue({"x": x})
    feeder.add({"x": 0.25}, 1)
    assert worker.queue == [{"x": 0.5}, {"x": 0.75}]
    assert [worker.ask().config, feeder.ask().config] == [{"x": 0.5}, {"x": 0.75}]
    assert worker.queue == [] and worker.ask().config["x"] not in (0.25, 0.5, 0.75)


def test_a_bare_list_is_pointed_out_and_stays_a_constant(recwarn):
    fs.Study(LINE | {"sizes": fs.Choice([[8, 8]]), "shape": (8, 8)})
    assert not recwarn
    with pytest.warns(UserWarning, match=r"'net:sizes'.*Choice") as caught:
        assert fs.Study(LINE | {"net": {"sizes": [8, 8]}}).ask().config["net"] == {"sizes": [8, 8]}
    assert caught[0].filename == __file__


def version(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_format_1_is_read_as_it_is_and_migrated_whole_by_the_first_write(path):
    shutil.copy(FILES / "study_1.db", path)
    study = fs.load_study(path)
    before = study.trials
    assert (study.best_loss, len(before), study.queue, version(path)) == (0.5, 3, [], 1)
    fs.Study(LINE, storage=path, name="second")
    assert version(path) == 2 and fs.load_study(path).trials.equals(before)
    assert study.best_config == {"x": 0.25, "model": {"net": {"layers": "(8, 8)"}}}
    with pytest.raises(ValueError, match="only the text"):
        study.ask()


def test_a_format_2_file_opens(path):
    shutil.copy(FILES / "study_2.db", path)
    study = fs.load_study(path, "two")
    assert [trial.state for trial in study.history] == ["complete", "complete", "pruned"]
    assert study.best_config == {"x": 0.25, "layers": (8, 8)}
    assert study.best_trial.values == {"error": 0.5, "speed": 2, "ms": 7}
    assert study.history[2].curve == {1: 0.9, 2: {"error": 0.8, "speed": 1}}
    assert study.queue == [{"x": 1, "layers": (8,)}] and fs.load_study(path).history == []


@pytest.mark.parametrize("stored", [False, True])
def test_an_open_study_carries_on_in_a_wider_space(path, stored):
    def objective(config):
        return (config["x"] - 3) ** 2 + config.get("y", 1) + (config["kind"] == "a")

    narrow = {"kind": fs.Choice(["a"]), "x": fs.Float(0, 1)}
    wide = {"y": fs.Float(0, 2, default=1), "x": fs.Float(0, 5), "kind": fs.Choice(["b", "a"])}
    earlier = fs.fmin(objective, narrow, n_trials=5, verbose=False)
    study = fs.Study(narrow, storage=path if stored else None, warm_start=earlier)
    before, asked = study.run(objective, 6, verbose=False).trials, study.ask()
    study.enqueue({"x": 0.123})
    for refused in {"x": fs.Float(2, 5), "kind": wide["kind"]}, {"x": wide["x"]}:
        with pytest.raises(ValueError, match="cannot carry on in this space"):
            study.widen(refused)
    assert study.trials.equals(before)

    study.widen(wide).tell(asked, objective(asked.config))
    study.run(objective, 30, verbose=False)
    assert study.trials[before.columns].head(6).equals(before)
    assert study.history[7].config == {"y": 1, "x": 0.123, "kind": "a"}
    assert study.best_loss < 0.1
    if stored:
        assert fs.load_study(path).best_config == study.best_config


def test_functions_that_format_1_has_as_names_cost_no_trial(path):
    space = {"x": fs.Float(0, 1), "f": fs.Choice([abs, round])}

    def objective(config):
        return config["f"](config["x"])

    fs.fmin(objective, space, n_trials=3, storage=path, verbose=False)
    with closing(sqlite3.connect(path)) as database, database:  # as the migration leaves it
        database.execute("UPDATE settings SET value = 'null' WHERE name = 'space_details'")
    with pytest.raises(ValueError, match="only their names"):
        fs.load_study(path).run(objective, 20, verbose=False)
    study = fs.fmin(objective, space, n_trials=6, storage=path, verbose=False)
    assert [trial.state for trial in study.history] == ["complete"] * 6


@pytest.mark.filterwarnings("ignore:The study stopped")
def test_an_outage_is_noticed_though_its_errors_quote_the_config():
    def objective(config, trial):
        if trial.number >= 3:
            raise OSError(f"no answer for {config}")
        return 0

    branches = {"tree": {"deep": fs.Choice([True, False])}, "net": {"unit": fs.Choice(["a", "b"])}}
    study = fs.fmin(objective, LINE | {"model(choice)": branches}, n_trials=60, verbose=False)
    assert (study.stop_reason, len(study.history)) == ("failed", 13)


def test_a_warm_start_takes_the_study_of_the_same_name(path):
    for name, x in ("a", 0.25), ("b", 0.75):
        fs.Study(LINE, storage=path, name=name).add({"x": x}, 0)
    assert fs.Study(LINE, name="b", warm_start=path).ask().config == {"x": 0.75}
    with pytest.raises(ValueError, match=r"pass load_study\(path, name\)"):
        fs.Study(LINE, warm_start=path)
