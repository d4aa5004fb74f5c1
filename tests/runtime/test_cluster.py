"""What a cluster adds to the contract in test_workers.py."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.runtime import count_slots, open_workers
from fitsmith.runtime.pickling import dumps_shared

X, y = load_iris(return_X_y=True)
SPACE = {"n": fs.Int(1, 12)}


def fmin(objective, scheduler, space=SPACE, **options):
    return fs.fmin(objective, space, "random", scheduler=scheduler, verbose=False, **options)


def command(*arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(list(arguments))


def wait_for(path):
    while not path.exists():
        time.sleep(0.01)


def dask_worker():
    """The Dask worker above the calling job."""
    return next(p for p in psutil.Process().parents() if "--no-nanny" in p.cmdline())


def until_all_serve(workers, count):
    """Run jobs until `count` Dask workers have each run one."""
    seen, deadline = set(), time.perf_counter() + 60
    while len(seen) < count or workers.idle < workers.slots:
        assert time.perf_counter() < deadline
        while workers.idle and len(seen) < count:
            workers.submit(object(), lambda _: time.sleep(0.05))
        seen |= {outcome.dask_worker for outcome in workers.collect(1)}


class Counted:
    """Data that notes each time it is pickled or loaded."""

    def __init__(self, log):
        self.log = log

    def note(self, event):
        with self.log.open("a") as file:
            print(event, file=file)

    def __getstate__(self):
        self.note("pickled")
        return vars(self)

    def __setstate__(self, state):
        vars(self).update(state)
        self.note("loaded")


def test_fmin_runs_there_and_leaves_the_users_client_as_it_was(cluster, tmp_path):
    def objective(config):
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 2:  # both slots are at work
            time.sleep(0.01)
        return {"loss": config["n"], "pid": dask_worker().pid}

    table = fmin(objective, cluster.client, trial_timeout=60).trials
    assert sorted(table["loss"]) == list(range(1, 13))
    assert set(table["info:pid"]) == {cluster.workers[0].pid}
    assert set(table["info:dask_worker"]) == set(cluster.client.nthreads())
    assert set(table["worker"]) == {0, 1}
    assert cluster.client.submit(abs, -1).result() == 1
    assert count_slots(7, cluster.address) == 2


def test_our_own_client_is_closed(cluster, soon):
    def ours():
        names = cluster.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.clients))
        return [name for name in names if "fitsmith" in name]

    with open_workers(1, None, scheduler=cluster.address):
        assert soon(ours)
    assert soon(lambda: not ours())


def test_data_goes_once_to_each_worker_and_outlives_all_its_holders(empty_cluster, tmp_path):
    (first,) = empty_cluster.add_workers(threads=2)
    with open_workers(1, Counted(tmp_path / "events"), scheduler=empty_cluster.address) as workers:
        until_all_serve(workers, 1)
        workers.submit("hung", lambda _: time.sleep(600), time_limit=0.05)
        assert workers.collect(60)[0].error == "timed out"
        (second,) = empty_cluster.add_workers()
        until_all_serve(workers, 2)
        assert workers.slots == 3
        assert (tmp_path / "events").read_text().split() == ["pickled", "loaded", "loaded"]

        first.kill()
        second.kill()
        workers.submit("orphan", lambda data: data.log.name)
        while workers.slots > 1:
            assert workers.collect(0.05) == []
        assert workers.idle == 0
        empty_cluster.add_workers()
        assert [(o.key, o.value, o.worker) for o in workers.collect(60)] == [
            ("orphan", "events", 3)
        ]
    assert (tmp_path / "events").read_text().split() == ["pickled", "loaded", "loaded", "loaded"]


@pytest.mark.parametrize("job_first", [False, True])
def test_a_killed_workers_trial_is_run_again_and_counted_once(cluster, tmp_path, job_first):
    (doomed,) = cluster.add_workers()
    pid, struck, told = doomed.pid, tmp_path / "struck", []

    def objective(config):
        if (worker := dask_worker()).pid == pid:
            struck.write_text(str(config["n"]))
            victims = [*[str(os.getpid())] * job_first, str(worker.pid)]
            subprocess.run(["kill", "-9", *victims], start_new_session=True)  # to outlive the job
            time.sleep(600)
        wait_for(struck)
        return config["n"]

    study = fmin(objective, cluster.address, callbacks=lambda _, trial: told.append(trial.loss))
    assert doomed.wait(60) == -signal.SIGKILL
    assert sorted(told) == sorted(study.trials["loss"]) == list(range(1, 13))
    assert int(struck.read_text()) in told and not study.pending


def test_a_worker_that_joins_gets_trials(cluster, tmp_path):
    first = cluster.workers[0].pid

    def objective(config):
        if dask_worker().pid != first:
            (tmp_path / "joined").touch()
        if config["n"] != 1:
            wait_for(tmp_path / "joined")
        return config["n"]

    def grow(study, trial):
        if trial.number == 0:
            cluster.add_workers()

    table = fmin(objective, cluster.address, initial_configs=[{"n": 1}], callbacks=grow).trials
    assert sorted(table["loss"]) == list(range(1, 13))
    assert table["info:dask_worker"].nunique() == 2 and table["worker"].max() == 2


def test_a_job_that_kills_every_worker_it_meets_is_denied_the_last(empty_cluster, monkeypatch):
    monkeypatch.setattr("fitsmith.runtime.cluster.dispatch._RESTART_SECONDS", 0.2)
    processes = empty_cluster.add_workers(3)
    with open_workers(1, None, scheduler=empty_cluster.address) as workers:
        until_all_serve(workers, 3)
        workers.submit("killer", lambda _: (dask_worker().kill(), time.sleep(600)))
        assert "2 Dask workers were lost" in workers.collect(60)[0].error
        workers.submit("next", lambda _: 7)
        assert workers.collect(60)[0].value == 7
    assert [process.poll() for process in processes].count(None) == 1


def test_cancelling_stops_a_job_and_frees_its_slot(cluster, tmp_path, soon):
    def hang(_, name):
        (tmp_path / f"{name}-{os.getpid()}").touch()
        time.sleep(600)

    with open_workers(1, None, scheduler=cluster.address) as workers:
        for name in "ab":
            workers.submit(name, hang, name)
        assert soon(lambda: len(list(tmp_path.iterdir())) == 2)
        a, b = (int(path.name[2:]) for path in sorted(tmp_path.iterdir()))
        workers.cancel("a")
        workers.submit("c", lambda _: psutil.pid_exists(a))
        assert [(o.key, o.value) for o in workers.collect(60)] == [("c", False)]
        assert psutil.pid_exists(b)


def test_short_jobs_queue_at_a_large_worker(cluster):
    cluster.add_workers(threads=8)
    with open_workers(1, None, scheduler=cluster.address) as workers:
        assert workers.slots == 10
        until_all_serve(workers, 2)
        for number in range(held := workers.idle):
            workers.submit(number, lambda _, n: (time.sleep(0.2), n)[1], number)
        outcomes = []
        while workers.idle < workers.slots:
            outcomes += workers.collect(60)
    assert held > 10
    assert sorted((o.key, o.value) for o in outcomes) == [(n, n) for n in range(held)]
    assert max(outcome.worker for outcome in outcomes) < 10


def test_trials_are_pruned_there_and_keep_their_curves(cluster):
    def objective(config, trial):
        for step in range(1, 11):
            trial.report(trial.number + 0.5**step, step)
            if trial.should_prune():
                raise fs.Pruned
        return trial.number

    first, *_, last = fmin(objective, cluster.address, n_trials=6).history
    assert (first.state, len(first.curve)) == ("complete", 10)
    assert (last.state, last.curve) == ("pruned", {step: 5 + 0.5**step for step in (1, 2, 3, 4)})


def test_the_studys_timeout_leaves_its_trials_unfinished(cluster):
    study = fmin(lambda config: time.sleep(600), cluster.address, timeout=0.5)
    assert (study.stop_reason, study.history) == ("timeout", [])


def test_a_dask_workers_memory_limit_costs_one_job(cluster):
    def limit(size, dask_worker):
        dask_worker.memory_manager.memory_limit = size

    cluster.client.run(limit, 400e6)
    try:
        table = fmin(
            lambda c: (b"x" * 500_000_000, time.sleep(600)) if c["n"] == 2 else c["n"],
            cluster.address,
        ).trials.set_index("n")
    finally:
        cluster.client.run(limit, None)
    assert table["error"].dropna().to_dict() == {2: "over memory_limit"}


def test_a_killed_script_leaves_nothing_and_its_modules_were_found(cluster, tmp_path, soon):
    (tmp_path / "beside.py").write_text(
        "import time\ndef hang(config):\n    open('started', 'w')\n    time.sleep(600)"
    )
    (tmp_path / "script.py").write_text(
        "import sys, beside, fitsmith as fs\n"
        "fs.fmin(beside.hang, {'n': fs.Int(1, 9)}, 'random', scheduler=sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "script.py", cluster.address], cwd=tmp_path) as script:
        try:
            assert soon((tmp_path / "started").exists)
            assert not cluster.is_clean()
        finally:
            script.kill()
    assert soon(cluster.is_clean)


@pytest.mark.skipif(sys.platform != "linux", reason="workers fork only on Linux")
def test_modules_stay_imported_between_searches_and_data_does_not(cluster, soon):
    def search():
        def job(data):
            data.append(0)
            return "wave" in sys.modules, data, psutil.Process().parent().ppid()

        with open_workers(1, [], scheduler=cluster.address, modules=["wave", "absent"]) as workers:
            workers.submit("job", job)
            return workers.collect(60)[0].value

    first = search()
    (server,) = cluster.fork_servers()
    assert first == search() == (True, [0], server.pid)
    assert soon(cluster.is_clean)
    server.kill()
    assert soon(lambda: server.status() == psutil.STATUS_ZOMBIE)
    assert search() == (True, [0], cluster.fork_servers()[0].pid)


@pytest.mark.skipif(sys.platform != "linux", reason="workers fork only on Linux")
def test_a_preloaded_worker_imports_at_once_and_takes_that_process_with_it(cluster, soon):
    before = set(cluster.fork_servers())
    (worker,) = cluster.add_workers(options=["--preload", "fitsmith.runtime.cluster.preload"])
    (server,) = set(cluster.fork_servers()) - before
    worker.kill()
    assert soon(lambda: not psutil.wait_procs([server], 0)[1] or server.status() == "zombie")


def test_work_that_starts_a_thread_as_it_loads_is_not_forked(cluster, tmp_path, monkeypatch):
    (tmp_path / "pooled.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "pool = ThreadPoolExecutor(1)\n"
        "pool.submit(int).result()\n"
        "def objective(config): return pool.submit(abs, config['n']).result(30)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert fmin(__import__("pooled").objective, cluster.address).best_loss == 1


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_scheduler(listening, monkeypatch):
    monkeypatch.setattr("fitsmith.runtime.cluster.connection._CONNECT_SECONDS", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        with pytest.raises(fs.ClusterError, match=f"Cannot reach a Dask scheduler at {address}"):
            fmin(abs, address)
        with pytest.raises(fs.ClusterError, match="Cannot reach"):
            fs.AutoClassifier(scheduler=address).fit(X, y)


def test_what_is_not_a_scheduler(cluster):
    with pytest.raises(ValueError, match=r"scheduler must be a Dask client.*got 8786"):
        fmin(abs, 8786)
    with Client(cluster.address, set_as_default=False) as closed:
        pass
    with pytest.raises(fs.ClusterError, match="client is closed"):
        fmin(abs, closed)


def test_the_missing_extra_is_named():
    script = (
        "import sys; sys.modules['distributed'] = None\n"
        "from fitsmith.runtime import count_slots; count_slots(1, 'tcp://127.0.0.1:0')"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[dask]"' in result.stderr


def test_a_cluster_with_no_workers_at_first_or_later(empty_cluster, monkeypatch):
    monkeypatch.setattr("fitsmith.runtime.cluster.connection._FIRST_WORKER_SECONDS", 0.1)
    monkeypatch.setattr("fitsmith.runtime.cluster.roster._EMPTY_SECONDS", 0.1)
    with pytest.raises(fs.ClusterError, match="has no workers"):
        fmin(abs, empty_cluster.address)
    empty_cluster.add_workers()
    with pytest.raises(fs.ClusterError, match="no usable worker") as caught:
        fmin(
            lambda c: c["n"] if c["n"] < 3 else (dask_worker().kill(), time.sleep(600)),
            empty_cluster.address,
            initial_configs=[{"n": 1}, {"n": 2}],
        )
    assert list(caught.value.study.trials["loss"]) == [1, 2]


def test_search_cv_keeps_its_candidates_when_the_scheduler_dies(empty_cluster):
    empty_cluster.add_workers()
    pid, calls = empty_cluster.scheduler.pid, []

    def scoring(*_):
        calls.append(0)
        if len(calls) > 4:
            os.kill(pid, signal.SIGKILL)
            time.sleep(600)
        return len(calls)

    grid = {"random_state": range(9)}
    search = fs.SearchCV(DummyClassifier(), grid, cv=2, scoring=scoring)
    with pytest.warns(UserWarning, match="Lost the connection.*2 tried"):
        search.set_params(scheduler=empty_cluster.address).fit(X, y)
    assert sorted(search.cv_results_["mean_test_score"]) == [1.5, 3.5]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("__version__ = '0.0.1'", f"has fitsmith 0.0.1 on .* fitsmith {fs.__version__}"),
        ("raise ModuleNotFoundError('no fitsmith')", "cannot import fitsmith"),
    ],
)
def test_a_worker_with_the_wrong_software(cluster, tmp_path, monkeypatch, source, message):
    monkeypatch.setattr("fitsmith.runtime.cluster.roster._CHECK_SECONDS", 60)
    (tmp_path / "fitsmith.py").write_text(source)
    with open_workers(1, None, scheduler=cluster.address) as workers:
        cluster.add_workers(PYTHONPATH=str(tmp_path))
        with pytest.warns(UserWarning, match=message) as caught:
            while not caught:
                until_all_serve(workers, 1)
        assert workers.slots == 2
    with pytest.raises(fs.ClusterError, match=message):
        fmin(abs, cluster.address)


def test_work_that_no_worker_can_load(cluster):
    class NeedsAModule:
        def __reduce__(self):
            return __import__, ("only_on_the_laptop",)

    needed = NeedsAModule()
    with pytest.raises(fs.ClusterError, match=r"cannot load.*only_on_the_laptop"):
        fmin(lambda config: needed, cluster.address)


def test_search_cv_matches_grid_search_and_copies_with_a_live_client(cluster):
    grid = {"alpha": [0.1, 10.0, 1000.0]}
    search = clone(fs.SearchCV(RidgeClassifier(), grid, scheduler=cluster.client)).fit(X, y)
    expected = GridSearchCV(RidgeClassifier(), grid).fit(X, y).cv_results_["mean_test_score"]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert set(search.study_.trials["info:dask_worker"]) == set(cluster.client.nthreads())
    assert pickle.loads(pickle.dumps(search)).scheduler == cluster.address
    assert search.scheduler is cluster.client


def test_the_table_estimator_gives_the_same_model_as_here(cluster, tmp_path):
    here = fs.AutoClassifier(n_models=1, learners=["lightgbm"], cv=2, n_jobs=2, verbose=False)
    there = clone(clone(here).set_params(scheduler=cluster.client)).fit(X, y)
    there.save(tmp_path / "model")
    expected = here.fit(X, y).predict_proba(X)
    for model in there, pickle.loads(pickle.dumps(there)), fs.load(tmp_path / "model"):
        np.testing.assert_allclose(model.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("AutoClassifier", {"learners": ["linear"]}), ("PipelineClassifier", {"operators": "linear"})],
)
def test_an_estimator_keeps_its_models_when_the_scheduler_dies(
    empty_cluster, monkeypatch, kind, settings
):
    def kill_after_a_model(progress, news):
        if news()[0]:
            empty_cluster.scheduler.kill()

    monkeypatch.setattr("fitsmith.runtime.progress.Progress.show", kill_after_a_model)
    empty_cluster.add_workers()
    model = getattr(fs, kind)(n_models=50, cv=2, scheduler=empty_cluster.address, **settings)
    with pytest.warns(UserWarning, match="Lost the connection"):
        model.fit(X, y)
    assert "the cluster was lost" in model.summary()
    assert empty_cluster.address not in model.summary()
    assert model.score(X, y) > 0.8


def test_the_fit_command_sends_the_table_once_and_finds_the_same_pipeline(
    cluster, tmp_path, monkeypatch
):
    def upload(shared):
        uploads.append(shared)
        return dumps_shared(shared)

    uploads = []
    monkeypatch.setattr("fitsmith.runtime.cluster.facade.dumps_shared", upload)
    monkeypatch.chdir(tmp_path)
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    fit = "fit iris.csv -t target --mode pipeline --models 2 --folds 2 -q"
    command(*fit.split(), "-o", "here")
    command(*fit.split(), "-o", "there", "--scheduler", cluster.address)
    here, there = fs.load("here"), fs.load("there")
    assert len(uploads) == 1
    assert there.notices_ == here.notices_
    np.testing.assert_allclose(there.predict_proba(X), here.predict_proba(X))


def test_the_tune_command(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("space.json").write_text('{"n": {"_type": "int_uniform", "_value": [1, 3]}}')
    options = ["--scheduler", cluster.address, "--json", "--quiet"]
    loss = f'test "$DASK_TEMPORARY_DIRECTORY" = "{cluster.folder}" && echo {{n}}'
    command("tune", "space.json", *options, "--", "sh", "-c", loss)
    assert json.loads(capsys.readouterr().out)["config"] == {"n": 1}
