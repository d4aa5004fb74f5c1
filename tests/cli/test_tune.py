import contextlib
import json
import subprocess
import sys
import time

import psutil
import pytest

import fitsmith as fs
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


def printing(*lines):
    """A command that logs its run, and prints lines in which N stands for the parameter."""
    script = "; ".join(f"echo '{line}'".replace("N", "'$0'") for line in lines)
    return "sh", "-c", f"echo $0 >> log; {script}", "{n}"


@pytest.mark.parametrize(
    ("lines", "options", "advice"),
    [
        (["loss: 0.N", "Elapsed seconds: N"], "", "--metric with one of 'loss', 'Elapsed seconds'"),
        (["val_auc=0.N", "runtime = N"], "--maximize", "--metric with one of 'val_auc'"),
        (["0.N", "time: N"], "", "print the result last"),
        (["yield: 0.N", "Total time (s): 12"], "", "'yield'"),
        (["yield: 0.N", "rows: 12"], "--maximize", "'yield'"),
        (["accuracy: 0.N", "errors: 0"], "", "one of 'accuracy', 'errors'"),
        (["rmse: N", "std error: 0.15"], "", "one of 'rmse', 'std error'"),
        (["rmse: N", "mae: 0.15"], "", "may not be the result"),
        (["auc: 0.N", "f1: 0.15"], "--maximize", "may not be the result"),
        (["val_loss: 0.N", "test_loss: 0.15"], "", "may not be the result"),
        (["loss: 0.N", "12.5"], "", "one of 'loss', or --last-line"),
        (["0.N", "12.5"], "", "Pass --last-line"),
        (["loss: 0.N", "Seconds:", "12.5"], "", "'Seconds', which may not be"),
        (["Validation accuracy:", "0.N"], "", "Pass --maximize"),
        (["accuracy: 0.N", "0.N"], "", "Pass --maximize"),
        (["epoch: N"], "--minimize", "may not be the result"),
        (["accuracy=0.N"], "", "Pass --maximize"),
        (["neg_log_loss: -0.N"], "", "Pass --maximize"),
        (["yield: N"], "", "or --minimize"),
        (["f1: 0.N", "loss: 0.N"], "--maximize", "--metric with one of 'loss', 'f1'"),
        (["val_loss: 0.N", "train_loss: 0.N"], "", "--metric with one of"),
        (["loss=0.1 acc=N"], "", "--metric with one of 'acc', 'loss'"),
        (["rmse: N", "Done."], "", "--metric with one of 'rmse'"),
        (["val_loss: 0.N"], "--metric loss", "--metric with one of 'val_loss'"),
        (["train loss 1, test loss N"], "--metric loss", "'test loss', 'train loss'"),
        (["loss: 999", "loss: 1,00N"], "--metric loss", "no single number named 'loss'"),
    ],
)
def test_a_doubtful_result_stops_at_the_first_trial(tune, tmp_path, lines, options, advice):
    code, out, err = tune(THREE, *printing(*lines), options=f"{options} -q --storage s.db")
    assert (code, out, len(logged(tmp_path))) == (1, "", 1)
    assert advice in err
    assert not list(tmp_path.glob("s.db*"))  # so that the next run may go the other way


@pytest.mark.parametrize(
    ("lines", "options", "best"),
    [
        (["loss: 9", "loss: 0.N", "Elapsed seconds: 2"], "--metric loss", 0.1),
        (["3/3 - 1s - loss: 0.5 - val_loss: Ne-1 - lr: 0.1", "Done"], "--metric val_loss", 0.1),
        (["Final test accuracy is N.5%, in 3 s"], "--metric accuracy", 3.5),
        (['{"val": {"f1": 0.N}, "train": {"f1": 1}}'], "--metric val.f1", 0.3),
        (["\x1b[1meval/AUC\x1b[0m=tensor(0.N)"], "--metric eval/auc", 0.3),
        (["| R^2 | 0.N |"], "--metric R^2", 0.3),
        (["top1_error: N"], "--metric top1_error", 1),
        (["accuracy: N"], "--metric accuracy --minimize", 1),
        (["yield: N"], "--maximize", 3),
        (["accuracy: 0.5", "time: 4", "loss: N"], "", 1),
        (["latency: N"], "", 1),
        (["rows: 100", "epoch 1: loss 9", "[2] rmse: 7", "N"], "", 1),
        (["loss: 9", "loss: 8", "loss: 7", "train error: 5", "N"], "", 1),
        (["9", "8", "N"], "", 1),
        (["accuracy: 0.N", "-0.N"], "", -0.3),
        (["rmse: N.00", "N.001"], "", 1.001),
        (["Result:", "N"], "", 1),
        (["rmse: 7", "final loss N"], "", 1),
        (["val_acc: 0.5", "val_loss: N"], "", 1),
        (["loss: 7", "accuracy=0.N"], "--maximize", 0.3),
        (["Validation accuracy:", "0.N", "Done"], "--metric accuracy", 0.3),
        (["loss: 0.5", "N"], "--last-line --minimize", 1),
    ],
)
def test_the_number_that_was_meant_is_optimised(tune, lines, options, best):
    _, out, err = tune(THREE, *printing(*lines), options=f"{options} --json --optimizer random")
    assert json.loads(out)["loss"] == best, err


def test_a_loss_that_was_printed_rounded_too_fails_no_later_trial(tune):
    space = {"x": {"_type": "choice", "_value": [0.5, 0.04], "_default": 0.5}}
    out = tune(space, *python("print('loss: %.1f' % {x}); print({x})"), options="--json")[1]
    assert json.loads(out)["loss"] == 0.04


def test_a_metric_is_found_in_a_log_and_far_from_the_end(tune):
    command = "sh", "-c", "echo INFO:root:mae=$0 >&2; seq 30000 >&2; echo bye", "{n}"
    assert json.loads(tune(THREE, *command, options="--metric mae --json")[1])["loss"] == 1


def test_a_stored_study_keeps_its_metric(tune):
    command, options = printing("mae: N", "mse: 2"), "--storage s.db --trials 1 --metric"
    assert [tune(THREE, *command, options=f"{options} {m}")[0] for m in ("mae", "MAE")] == [0, 0]
    assert "is a study of 'mae'" in tune(THREE, *command, options=f"{options} mse")[2]
    assert not any("metric" in name for name in fs.load_study("s.db").trials)


def test_a_metric_of_unknown_direction_runs_nothing(tune, tmp_path):
    assert "Pass --maximize" in tune(THREE, *printing("score: N"), options="--metric score")[2]
    assert not (tmp_path / "log").exists()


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
        deadline = time.perf_counter() + 60
        while len(children := psutil.Process(top.pid).children(recursive=True)) < 2:
            assert top.poll() is None and time.perf_counter() < deadline
            time.sleep(0.01)
        top.kill()
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.perf_counter() < deadline
                time.sleep(0.01)


TRAINING = """
import os, time
for epoch in range(1, 21):
    print(f"epoch {epoch}/20 loss: 0.1 val_loss: {{n} + 0.5 ** epoch}")
    time.sleep(600 * ({n} == 3 and epoch == 10))
print("done")
"""


def test_a_command_is_pruned_from_the_lines_that_it_prints(tune, tmp_path):
    starts = '--initial-config {"n":1} --initial-config [{"n":2}]'
    options = f"--metric val_loss --prune --storage s.db --trial-timeout 60 {starts}"
    code, out, _ = tune(THREE, *python(TRAINING), options=options)
    first, _, last = fs.load_study(tmp_path / "s.db").history
    assert code == 0 and "1 pruned" in out
    assert first.curve == {epoch: 1 + 0.5**epoch for epoch in range(1, 21)}
    assert last.state == "pruned" and len(last.curve) < 10
    (log,) = tmp_path.glob("s.db-trials/*/logs/0.stdout.log")
    assert log.read_text().endswith("done\n")


def test_pruning_a_command_that_prints_no_curve_is_pointed_out(tune):
    assert "Nothing could be pruned" in tune(THREE, "echo", "{n}", options="--prune")[2]


def test_several_objectives_and_a_constraint(tune):
    command = printing("accuracy: 0.N", "size: N", "took Nms, latency: N")
    options = "--objective accuracy --objective size:minimize --constraint latency<=2 --json"
    front = json.loads(tune(THREE, *command, options=options)[1])["pareto_front"]
    assert [each["values"] for each in front] == [
        {"accuracy": n / 10, "size": n, "latency": n} for n in (2, 1)
    ]
    code, _, err = tune(THREE, *command, options="--metric size --constraint latency>=9")
    assert code == 1 and "no config meets the constraints" in err
    assert "NAME<=NUMBER" in tune(THREE, *command, options="--constraint latency")[2]
    assert "NAME:minimize" in tune(THREE, *command, options="--objective yield")[2]


def test_json_has_the_extras_and_each_trial_has_its_id_folder_and_log(tune, tmp_path):
    script = 'echo $1 >> "$2/budgets"; echo oh >&2; echo {\\"score\\": {n}, \\"id\\": $0}'
    command = "sh", "-c", script, "{trial}", "{budget}", "{folder}"
    options = "--maximize --json --fidelity halving:1:3 --logs logs --storage s.db --name run"
    best = json.loads(tune(THREE, *command, options=options)[1])
    trial = fs.load_study(tmp_path / "s.db", "run").best_trial
    assert (best["loss"], best["trial"], best["info"]) == (3, 3, {"id": trial.parent})
    assert (trial.folder / "budgets").read_text() == "1\n3\n"
    assert (tmp_path / "logs/3.stderr.log").read_text() == "oh\n"


def test_failed_trials_can_be_retried(tune):
    tune(THREE, "sh", "-c", "test {n} != 1 && echo {n}", options="--storage s.db")
    out = tune(THREE, "echo", "{n}", options="--storage s.db --retry-failed --json")[1]
    assert json.loads(out)["loss"] == 1
