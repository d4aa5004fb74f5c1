"""Run an AutoML system over a folder of tables, and compare it with other results.

    python benchmarks/tables/run.py FOLDER --budget 10 --results mine.csv --against peers.csv
    python benchmarks/tables/run.py --results mine.csv --against peers.csv      (compare only)

FOLDER holds NAME.parquet for each row of its index.csv, which has the columns name, task (binary,
multiclass or regression) and train_rows. systems.py states the protocol.
"""

import argparse
import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from compare import load_runs, report, run_name

COLUMNS = [
    *("system", "budget", "table", "error", "fit_s", "predict_s", "one_row_ms", "note"),
    "validation_error",
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="leave it out to compare without running")
    add("--results", type=Path, required=True, help="the CSV file that runs are appended to")
    add("--against", type=Path, nargs="+", default=[], help="other results files")
    systems = ["fitsmith", "pipeline", "flaml", "autogluon", "lightgbm", "tpot"]
    add("--system", choices=systems, default="fitsmith")
    add("--budget", type=float, default=10, help="seconds for each table (default: 10)")
    add("--tables", nargs="+", help="only these tables")
    add("--params", type=json.loads, default={}, help="further estimator parameters, as JSON")
    add("--label", help="the system's name in the results (default: its own)")
    add("--rivals", nargs="+", help="compare only with these runs, such as flaml@10")
    add("--resume", action="store_true", help="skip tables that this run already has")
    add("--cores", type=int, default=2)
    add("--python", default=sys.executable, help="the interpreter that has the system installed")
    return parser.parse_args()


def run_tables(options: argparse.Namespace) -> list[str]:
    with (options.folder / "index.csv").open(newline="", encoding="utf-8") as file:
        index = {row["name"]: row for row in csv.DictReader(file)}
    names = options.tables or list(index)
    if unknown := [name for name in names if name not in index]:
        sys.exit(f"{options.folder}/index.csv has no table {', '.join(unknown)}.")
    if not options.results.exists():
        options.results.write_text(",".join(COLUMNS) + "\n")
    if options.results.read_text(encoding="utf-8").splitlines()[:1] != [",".join(COLUMNS)]:
        sys.exit(f"{options.results} has other columns. Pass it to --against.")
    label = options.label or options.system
    done = load_runs([options.results]).get(run_name(label, options.budget), {})
    for name in names:
        if options.resume and name in done:
            continue
        job = {key: getattr(options, key) for key in ("system", "budget", "cores", "params")} | {
            "file": str((options.folder / f"{name}.parquet").resolve()),
            "task": index[name]["task"],
            "train_rows": int(index[name]["train_rows"]),
        }
        result = run_one(job, options.python)
        print(name, result, file=sys.stderr)
        with options.results.open("a", newline="", encoding="utf-8") as file:
            row = {"system": label, "budget": f"{options.budget:g}", "table": name, **result}
            csv.DictWriter(file, COLUMNS, lineterminator="\n").writerow(row)
    return names


def run_one(job: dict[str, Any], python: str) -> dict[str, Any]:
    """A fresh process and folder, so that no run helps or harms the next."""
    limit = 5 * job["budget"] + 120
    script = Path(__file__).resolve().with_name("systems.py")
    with tempfile.TemporaryDirectory() as folder:
        result, log = Path(folder, "result.json"), Path(folder, "log.txt")
        interpreter = str(Path(python).absolute()) if os.sep in python else python
        command = [interpreter, str(script), json.dumps(job), str(result)]
        with log.open("wb") as file:
            process = subprocess.Popen(
                command, cwd=folder, stdout=file, stderr=file, process_group=0
            )
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            return {"note": f"stopped at {limit:g} s"}
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if result.exists():
            return json.loads(result.read_text())
        lines = log.read_text(errors="replace").strip().splitlines() or [f"exit status {status}"]
        print(*lines[-20:], sep="\n", file=sys.stderr)
        return {"note": lines[-1][:200]}


def main() -> None:
    options = parse_arguments()
    load_runs(options.against)  # a mistyped path should fail before the runs
    tables = run_tables(options) if options.folder else options.tables
    own = load_runs([options.results])
    if options.folder or options.label:
        subjects = [run_name(options.label or options.system, options.budget)]
    else:
        subjects = list(own)
    runs = load_runs([*options.against, options.results])
    if unknown := [name for name in subjects + (options.rivals or []) if name not in runs]:
        sys.exit(f"There is no run {', '.join(unknown)}, only {', '.join(runs)}.")
    for name in subjects:
        run = {table: row for table, row in runs[name].items() if not tables or table in tables}
        rivals = {other: runs[other] for other in options.rivals or runs if other != name}
        print(report(name, run, rivals), end="\n\n")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the run's process ends too
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
