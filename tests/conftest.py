import gc
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from fitsmith.runtime import clock

# No test or example downloads an encoder, or depends on whether its extra is installed.
os.environ["FITSMITH_TEXT_ENCODER"] = os.environ["FITSMITH_IMAGE_ENCODER"] = "none"


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the libraries' objects again


class FakeClock:
    seconds = 0.0

    def advance(self, seconds):
        self.seconds += seconds


@pytest.fixture
def fake_clock():
    """Takes the place of the clock of every budget, and moves only when it is advanced."""
    fake = FakeClock()
    with clock.replaced_by(lambda: fake.seconds):
        yield fake


@pytest.fixture(scope="session")
def customers():
    """Makes a table with every kind of column, and a value to which each of them adds."""

    def make(n=400, seed=0):
        rng = np.random.default_rng(seed)
        size, shop = rng.normal(size=n), rng.integers(20, size=n)
        member, praise = rng.random(n) < 0.5, rng.random(n) < 0.5
        day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=n), unit="D")
        words = ["the", "parcel", "came", "on", "time", "box", "red", "small", "again", "today"]
        X = pd.DataFrame(
            {
                "size": np.where(rng.random(n) < 0.03, np.nan, size),
                "shop": [f"s{code}" for code in shop],
                "member": member,
                "day": day,
                "review": [
                    " ".join([*rng.choice(words, 6), "lovely" if good else "broken"])
                    for good in praise
                ],
            }
        )
        value = 2 * size + 2 * (shop % 2) + 2 * member + 2 * (day.day_of_week >= 5) + 2 * praise
        return X, np.asarray(value) + rng.normal(scale=0.2, size=n)

    return make


@pytest.fixture
def watched_server():
    """Runs `fitsmith serve`, which must neither open nor look for a file with "private " in it."""
    program = """if True:
        import os, sys
        from fitsmith.cli import start
        def report(path):
            if "private " in str(path):
                print("touched", path, file=sys.stderr)
        sys.addaudithook(lambda event, arguments: event == "open" and report(arguments[0]))
        stat = os.stat
        os.stat = lambda path, **options: report(path) or stat(path, **options)
        start()
    """

    @contextmanager
    def serving(model, folder):
        import httpx

        command = [sys.executable, "-c", program, "serve", model, "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
                with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                    yield client
            finally:
                server.kill()
            assert "touched" not in server.stderr.read()

    return serving


@pytest.fixture(scope="session")
def onnx_inputs():
    """Turns a table into the inputs of an exported model."""

    def convert(column):
        if column.dtype.kind == "M":
            return (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        if column.dtype.kind in "biuf":
            return column.astype(float)
        return column.astype(object).fillna("")

    return lambda X: {name: convert(X[name]).to_numpy() for name in X}
