import contextlib
import json
import subprocess
import sys
import time

import psutil
import pytest

from fitsmith.cli import main

THREE = {"n": {"_type": "int_uniform", "_value": [1, 3]}}
LOG_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]), file=open('log', 'a')); print(1)"


def python(source):
    return [sys.executable, "-S", "-c", source]


@pytest.fixture
def tune(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(space, *command, options=""):
        (tmp_path / "space.json").write_text(json.dumps(space))
        with pytest.raises(SystemExit) as exit:
            main(["tune", "space.json", *options.split(), "--", *command])
        return exit.value.code, *capsys.readouterr()

    return run


def logged(folder):
    return sorted(json.loads(line) for line in (folder / "log").read_text().splitlines())


def test_it_prints_the_best_arguments(tune):
    code, out, err = tune(THREE, *python("print('epoch 9'); print(({n} - 2) ** 2, end='\\n\\n')"))
    assert code == 0 and "Best loss 0 " in out and "  n  2\n" in out
    assert "3/100 trials" in err


@pytest.mark.parametrize(
    "line",
    ["{n}e-1", "val_loss: 0.{n}", "top1=0.{n}", "final loss 0.{n}", '{"loss": 0.{n}, "a": 1}'],
)
def test_the_forms_of_a_last_line(tune, line):
    _, out, err = tune(THREE, "echo", line, options="--maximize --json --quiet --jobs 2")
    assert (json.loads(out)["loss"], json.loads(out)["config"], err) == (0.3, {"n": 3}, "")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["echo", "finished epoch {n}"], "must be the loss, got 'finished epoch"),
        (["echo", "loss=0.1 acc={n}"], "must be the loss, got 'loss=0.1 acc="),
        (["echo", "0,{n}"], "must be the loss, got '0,"),
        (["true", "{n}"], "got no output"),
        (python("print({n}); import nothing"), "exit code 1: ModuleNotFoundError"),
        (["./no-{n}"], "No such file"),
        (["echo", '{"loss": "low {n}"}'], "the loss must be a number"),
        (["echo 1", "{n}"], "cannot run 'echo 1'"),
        (["echo", "--n={nn}"], "did you mean {n}?"),
    ],
)
def test_a_command_that_gives_no_loss_is_explained(tune, command, message):
    code, out, err = tune(THREE, *command)
    assert (code, out) == (1, "") and message in err and "loop.py" not in err


def test_the_patience_with_failures_can_be_set(tune):
    code, _, err = tune(THREE, "false", "{n}", options="--max-initial-failures 2")
    assert code == 1 and "All 2 trials" in err and "raise --max-initial-failures" in err


def test_values_stay_single_arguments_and_no_shell_sees_them(tune, tmp_path):
    values = ["$(touch run)", "a b; touch run", "{v}", ""]
    space = {"v": {"_type": "choice", "_value": values}, "tiny": -1e-5}
    assert tune(space, *python(LOG_ARGUMENTS), "{v}", "{{v}}", "{tiny}")[0] == 0
    assert logged(tmp_path) == sorted([value, "{v}", "-0.00001"] for value in values)
    assert not (tmp_path / "run").exists()


def test_an_inactive_parameter_is_left_out_with_its_option(tune, tmp_path):
    space = {"m(choice)": {"a": {"k": 5}, "b": {}}}
    tune(space, *python(LOG_ARGUMENTS), "{m}", "--k", "{m:a:k}", "k={m:a:k}", "{config}")
    assert logged(tmp_path) == [
        ["a", "--k", "5", "k=5", '{"m": {"a": {"k": 5}}}'],
        ["b", '{"m": {"b": {}}}'],
    ]


def test_a_parameter_that_the_command_never_sees_is_pointed_out(tune):
    assert "never uses {n}" in tune(THREE, "echo", "1")[2]


def test_storage_resumes(tune, tmp_path):
    for trials in 2, 2, 3:
        tune(THREE, *python(LOG_ARGUMENTS), "{n}", options=f"--storage s.db --trials {trials}")
    assert logged(tmp_path) == [["1"], ["2"], ["3"]]


def test_a_fidelity_fills_in_the_budget(tune):
    out = tune(THREE, "echo", "{budget}.{n}", options="--fidelity asha:1:4:2 --json")[1]
    assert json.loads(out)["loss"] == 4.1
    assert "must take {budget}" in tune(THREE, "echo", "{n}", options="--fidelity asha:1:9")[2]
    assert "NAME:MIN:MAX" in tune(THREE, "echo", "{n}", options="--fidelity asha")[2]


def test_a_slow_command_is_killed(tune):
    command = python("import time; time.sleep(600 * ({n} == 1)); print({n})")
    assert "1 failed with: timed out" in tune(THREE, *command, options="--trial-timeout 2")[1]


def test_the_command_does_not_outlive_a_killed_tune(tmp_path):
    (tmp_path / "space.json").write_text(json.dumps(THREE))
    arguments = ["tune", tmp_path / "space.json", "--", "sleep", "{n}00"]
    with subprocess.Popen(
        [sys.executable, "-c", "import fitsmith.cli as c; c.main()", *arguments]
    ) as top:
        deadline = time.monotonic() + 60
        while len(children := psutil.Process(top.pid).children(recursive=True)) < 2:
            assert top.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        top.kill()
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.01)
