"""What the receiver of a model file needs, in real processes."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FILES = Path(__file__).with_name("files")
BLOCK = """
import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split(",")))
"""
LOAD_AND_FORK = """
import os, pickle, signal
from pathlib import Path
import numpy as np, pandas as pd, fitsmith as fs

for path in sorted(Path(sys.argv[1]).glob("model_*/regression.fitsmith")):
    model, rows = pickle.loads(pickle.dumps(fs.load(path))), pd.read_csv(path.with_name("rows.csv"))
    np.testing.assert_allclose(model.predict(rows), rows["regression"], rtol=1e-5)
    if hasattr(os, "fork"):
        batches = rows[:1], pd.concat([rows] * 40)
        warm = [model.set_params(n_jobs=2).predict(batch).tolist() for batch in batches]
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(warm != [model.predict(batch).tolist() for batch in batches])
        assert os.wait()[1] == 0
    print(path.parent.name)
"""


def run(blocked, code, *arguments):
    command = [sys.executable, "-c", BLOCK + code, blocked, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_format_predicts_without_the_boosters_and_in_a_forked_child():
    folders = sorted(path.parent.name for path in FILES.glob("model_*/regression.fitsmith"))
    assert run("catboost,lightgbm,xgboost", LOAD_AND_FORK, FILES).split() == folders


@pytest.mark.parametrize("version", [1, 4])
def test_the_command_needs_no_compiler_either_for_a_small_file(version):
    model = FILES / f"model_{version}" / "regression.fitsmith"
    rows, code = model.with_name("rows.csv"), "from fitsmith.cli import start; start()"
    output = run("catboost,lightgbm,xgboost,numba", code, "predict", model, rows)
    predicted = pd.read_csv(io.StringIO(output)).iloc[:, 0]
    np.testing.assert_allclose(predicted, pd.read_csv(rows)["regression"], rtol=1e-5)
