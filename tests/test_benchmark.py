import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

RUN = Path(__file__).parents[1] / "benchmarks" / "tables" / "run.py"


def run(folder, *arguments):
    command = [sys.executable, RUN, "--results", "mine.csv", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return " ".join(result.stdout.split())


def test_comparing_counts_wins_failures_and_overruns(tmp_path):
    header = "system,budget,table,error,fit_s,note,validation_error\n"
    mine = "us,10,a,0.1,11.0,,0.09\nus,10,b,0.3,11.1,,0.3\nus,10,c,,,crashed,\n"
    (tmp_path / "mine.csv").write_text(header + mine)
    (tmp_path / "peers.csv").write_text(header + "".join(f"them,60,{t},0.2,60,,\n" for t in "abc"))
    report = run(tmp_path, "--against", "peers.csv")
    assert "them@60 1 of 3 1.500 inf c" in report
    assert "median -5.0%, lowest -10.0% on a" in report
    assert "0.5 s): b (11.1 s) Failures: c (crashed)" in report


def test_a_run_is_scored_on_the_rows_after_the_training_rows(tmp_path):
    x = np.random.default_rng(0).normal(size=100)
    shifted = x + 5 * (np.arange(100) >= 80)
    pd.DataFrame({"x": x, "target": shifted}).to_parquet(tmp_path / "line.parquet")
    (tmp_path / "index.csv").write_text("name,task,train_rows\nline,regression,80\n")
    run(tmp_path, ".", "--params", '{"n_models": 1, "learners": ["linear"]}', "--cores", "1")
    (row,) = pd.read_csv(tmp_path / "mine.csv").itertuples()
    assert abs(row.error - 5) < 0.3
    assert row.validation_error < 0.3
