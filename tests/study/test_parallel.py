import os
import signal
import subprocess
import sys
import time

import pytest

import fitsmith as fs

EIGHT = {"n": fs.Int(1, 8)}


def fmin(objective, space=EIGHT, **options):
    return fs.fmin(objective, space, "random", verbose=False, **options)


def wait_for(path):
    deadline = time.perf_counter() + 60
    while not path.exists():
        assert time.perf_counter() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_slow_trial_holds_up_no_other(tmp_path, monkeypatch, method):
    monkeypatch.setenv("FITSMITH_START_METHOD", method)

    def objective(config):
        (tmp_path / str(config["n"])).touch(exist_ok=False)
        if config["n"] == 1:
            for other in range(2, 9):
                wait_for(tmp_path / str(other))
        return {"loss": config["n"], "pid": os.getpid()}

    table = fmin(objective, n_jobs=2, initial_configs=[{"n": 1}]).trials
    assert sorted(table["loss"]) == list(range(1, 9))
    assert sorted(table["worker"].value_counts()) == [1, 7]
    assert os.getpid() not in set(table["info:pid"])


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_an_option_is_the_very_object_that_the_objective_knows(monkeypatch, method):
    monkeypatch.setenv("FITSMITH_START_METHOD", method)
    options = [lambda: 0, lambda: 1, object()]
    study = fmin(lambda c: options.index(c["f"]), {"f": fs.Choice(options)}, n_jobs=2)
    assert sorted(study.trials["loss"]) == [0, 1, 2]


def test_a_hang_and_a_crash_each_cost_one_trial():
    def objective(config):
        if config["n"] == 2:
            time.sleep(600)
        if config["n"] == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return config["n"]

    table = fmin(objective, trial_timeout=2).trials.set_index("n")
    assert table["error"].dropna().to_dict() == {2: "timed out", 3: "worker died (signal 9)"}
    assert table["loss"].count() == 6


def test_the_studys_time_limit_stops_running_trials_and_leaves_them_unfinished():
    study = fmin(lambda config: time.sleep(600), n_jobs=2, timeout=0.5)
    assert (study.stop_reason, study.history) == ("timeout", [])
    assert [trial.state for trial in study.pending] == ["interrupted"] * 2


def test_quick_failures_do_not_end_a_study_whose_first_trial_is_still_running(tmp_path):
    def objective(config):
        (tmp_path / str(config["n"])).touch()
        if config["n"] > 1:
            raise ValueError("quick")
        for other in range(2, 9):
            wait_for(tmp_path / str(other))
        return 0

    study = fmin(objective, n_jobs=2, initial_configs=[{"n": 1}], max_initial_failures=3)
    assert (study.best_config, len(study.history)) == ({"n": 1}, 8)


def test_a_workers_error_is_shown_with_its_traceback():
    with pytest.raises(fs.TrialsFailed, match=r"(?s)KeyError: 'typo'.*<lambda>"):
        fmin(lambda config: config["typo"], n_jobs=2)


def test_a_module_that_searches_as_it_is_imported_is_not_imported_again(tmp_path):
    (tmp_path / "experiment.py").write_text(
        "import os, fitsmith as fs\n"
        "os.mkdir('only once')\n"
        "def objective(config): return config['n']\n"
        "print(fs.fmin(objective, {'n': fs.Int(1, 2)}, n_jobs=2).best_loss)\n"
    )
    command = [sys.executable, "-c", "import experiment"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1.0\n"


UNGUARDED_SCRIPT = """
import pathlib, sys, time, fitsmith as fs

class Model:
    def loss(self, n):
        if n > 2:
            pathlib.Path(sys.argv[1], str(n)).touch()
            time.sleep(600)
        return n

print("script ran")
starts = [{"n": n} for n in (1, 2, 3, 4)]
space = {"n": fs.Int(1, 4)}
study = fs.fmin(lambda c: Model().loss(c["n"]), space, n_jobs=2, initial_configs=starts)
print(study.stop_reason, study.best_loss, len(study.pending))
"""


def test_ctrl_c_on_an_unguarded_script_returns_the_best_so_far(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py", tmp_path],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for(tmp_path / "3")
            wait_for(tmp_path / "4")
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "script ran\ninterrupted 1.0 2\n"
        finally:
            process.kill()
