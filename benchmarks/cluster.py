"""How busy the default optimiser keeps 64 slots, and what a cluster costs a short table fit.

It starts its own clusters on loopback. `optimizers/parallel.py` shows how results hold up.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from distributed import Client
from sklearn.datasets import make_classification

import fitsmith as fs

TRIALS, BUDGET = 1920, 10


@contextmanager
def local_cluster(workers: int, threads: int) -> Iterator[Client]:
    with ExitStack() as stack:
        file = f"{stack.enter_context(tempfile.TemporaryDirectory())}/scheduler.json"
        worker = f"worker --no-nanny --nthreads {threads}"
        for role in ["scheduler --port 0", *[worker] * workers]:
            options = f"{role} --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
            command = [sys.executable, "-m", "dask", *options.split(), "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        with Client(scheduler_file=file) as client:
            client.wait_for_workers(workers, timeout=60)
            yield client


def sleepy_rosenbrock(config: dict[str, float]) -> float:
    time.sleep(1)
    x = np.array(list(config.values()))
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def busy(workers: int = 4, threads: int = 16) -> None:
    space, slots = {f"x{i}": fs.Float(-5, 5) for i in range(10)}, workers * threads
    with local_cluster(workers, threads) as cluster:
        start = time.perf_counter()
        study = fs.fmin(sleepy_rosenbrock, space, n_trials=TRIALS, scheduler=cluster, verbose=False)
        whole = time.perf_counter() - start
    trials = study.trials
    span = (trials["end"].max() - trials["start"].min()).total_seconds()
    seconds = trials["loss"].count() / slots  # only the sleep counts as work
    print(f"{len(trials)} trials on {trials['worker'].nunique()} slots in {whole:.1f} s")
    print(f"busy: {seconds / whole:.1%} of the call, {seconds / span:.1%} from the first trial on")
    print(f"best loss {study.best_loss:.3g}")


def table() -> None:
    X, y = make_classification(3000, n_informative=10, random_state=0)
    with local_cluster(2, 1) as cluster:
        places = {"2 processes": None, "Dask, first fit": cluster, "Dask, second fit": cluster}
        for place, scheduler in places.items():
            model = fs.AutoClassifier(BUDGET, n_jobs=2, scheduler=scheduler, verbose=False)
            start = time.perf_counter()
            model.fit(X, y)
            board = model.leaderboard()
            print(
                f"{place}: {time.perf_counter() - start:.2f} s of {BUDGET}, "
                f"{len(board) - 1} candidates, {board.seconds.sum():.1f} s of training, "
                f"log loss {model.validation_score_:.4f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["busy", "table"])
    {"busy": busy, "table": table}[parser.parse_args().part]()
