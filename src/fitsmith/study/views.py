"""A study's results as a table and as text."""

import math
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from fitsmith.runtime.printing import counted, printable
from fitsmith.space import Choice, Space
from fitsmith.study.goals import Goals
from fitsmith.study.results import Results
from fitsmith.study.trial import METRIC, Trial
from fitsmith.study.trial_store import TrialStore

if TYPE_CHECKING:
    import pandas as pd

_ENDINGS = {
    "timeout": "The time was up.",
    "exhausted": "The search had nothing left to try.",
    "stopped": "Stopped on request.",
    "interrupted": "Interrupted.",
    "failed": "Stopped by a run of failures.",
}
_TRIALS_SHOWN = 10


def table(trials: list[Trial], space: Space, goals: Goals) -> "pd.DataFrame":
    import pandas as pd

    def field(name: str, dtype: Any) -> pd.Series:
        return pd.Series([getattr(trial, name) for trial in trials], dtype=dtype)

    start, end = field("start", float), field("end", float)
    head = {"number": field("number", int)}
    if not goals.objectives:
        head["loss"] = field("loss", float)
    for name in goals.names:
        head[name] = pd.Series([(trial.values or {}).get(name) for trial in trials], dtype=float)
    if goals.constraints:
        head["feasible"] = field("feasible", bool)
    tail = {
        "budget": field("budget", float),
        "state": field("state", object),
        "error": field("error", object),
        "start": pd.to_datetime(start, unit="s", utc=True),
        "end": pd.to_datetime(end, unit="s", utc=True),
        "seconds": end - start,
        "worker": field("worker", "Int64"),
    }
    if any(trial.curve for trial in trials):
        tail["last_step"] = pd.Series([max(trial.curve, default=None) for trial in trials])
    # An objective may well be called "error" or "seconds", and keeps its name.
    tail = {f"trial:{name}" if name in head else name: column for name, column in tail.items()}
    for name in dict.fromkeys(name for trial in trials for name in trial.info or ()):
        if name != METRIC:
            tail[f"info:{name}"] = pd.Series([(trial.info or {}).get(name) for trial in trials])
    flats = [space.flatten(trial.point) for trial in trials]
    parameters = {}
    for column in space.columns:
        values = [flat.get(column.name) for flat in flats]
        if isinstance(column.parameter, Choice):  # mixed options stay as they are
            dtype: Any = None if len(set(map(type, values))) == 1 else object
        else:
            dtype = float if None in values else None
        taken = column.name in head or column.name in tail
        parameters[f"config:{column.name}" if taken else column.name] = pd.Series(
            values, dtype=dtype
        )
    return pd.DataFrame(head | parameters | tail)


def front_table(results: Results, space: Space, goals: Goals) -> "pd.DataFrame":
    front = results.front()
    frame = table([estimate.trial for estimate in front], space, goals)
    for index, name in enumerate(goals.objectives or ["loss"]):
        frame[name] = [estimate.values[index] for estimate in front]
    run = ("state", "error", "start", "end", "seconds", "worker", "last_step", "feasible")
    unwanted = [f"trial:{name}" if name in goals.names else name for name in run]
    unwanted += ["budget"] if "budget" not in goals.names and frame["budget"].isna().all() else []
    return frame.drop(columns=unwanted, errors="ignore")


def status(best: Trial | None, goals: Goals, noisy: bool) -> str:
    """A few words for the progress bar."""
    if best is None or not best.feasible:
        return "none feasible" if best else ""
    words = ["best", "single" * noisy, *list(goals.objectives)[:1], f"{best.loss:.6g}"]
    return " ".join(filter(None, words)) + (f" at budget {best.budget:g}" if best.budget else "")


def activity(store: TrialStore) -> list[str]:
    """A line for each unfinished trial, and one for the queue."""
    lines = []
    for trial in list(store.unfinished.values())[:_TRIALS_SHOWN]:
        if trial.state != "running" or (
            store.storage and not store.storage.owners.alive(trial.owner)
        ):
            lines.append(f"Trial {trial.number} waits to be run again.")
            continue
        started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(trial.start))
        line = f"Trial {trial.number} has run since {started}"
        if trial.curve:
            step = max(trial.curve)
            value = trial.curve[step]
            values = value if isinstance(value, dict) else {"": value}
            shown = ", ".join(f"{name} {each:.6g}".strip() for name, each in values.items())
            line += f", and reports {shown} at step {step:g}"
        lines.append(printable(f"{line}."))
    if (more := len(store.unfinished) - len(lines)) > 0:
        lines.append(f"{more} more are unfinished.")
    if queued := len(store.queue()):
        lines.append(f"The queue has {counted(queued, 'config')}.")
    return lines


def summary(
    trials: list[Trial], results: Results, space: Space, goals: Goals, stop_reason: str | None
) -> str:
    finished = [trial for trial in trials if trial.finished]
    errors = Counter(trial.error for trial in finished if trial.error)
    others = {
        "pruned": sum(trial.state == "pruned" for trial in finished),
        "infeasible": sum(trial.state == "complete" and not trial.feasible for trial in finished),
        "failed": errors.total(),
        "unfinished": len(trials) - len(finished),
    }
    counts = [counted(len(finished), "trial"), *(f"{n} {how}" for how, n in others.items() if n)]
    lines = [f"Study of {', '.join(counts)}. {_ENDINGS.get(stop_reason or '', '')}".rstrip()]
    front = results.front()
    if front and goals.is_multi:
        lines += _front_lines(results, goals)
    elif front:
        lines += _best_lines(results, space, goals)
    elif reason := results.infeasibility():
        lines.append(f"{reason[0].upper()}{reason[1:]}.")
    lines += [f"{count} failed with: {error}" for error, count in errors.most_common(3)]
    return printable("\n".join(lines))


def _best_lines(results: Results, space: Space, goals: Goals) -> list[str]:
    best, (value,), error, repeats = results.front()[0]
    what = "Highest value" if goals.maximize else "Best loss"
    if goals.objectives:
        what = f"Best {next(iter(goals.objectives))}"
    notes = [f"trial {best.number}"] + ([f"budget {best.budget:g}"] if best.budget else [])
    notes += [f"{name} {(best.values or {})[name]:.6g}" for name in goals.constraints]
    if not math.isnan(error):
        notes.append(f"estimated mean, {counted(repeats, 'run')}, standard error {error:.2g}")
    lines = [f"{what} {value:.6g} ({', '.join(notes)}):"]
    flat = space.flatten(best.point)
    width = max(map(len, flat), default=0)
    for name, setting in flat.items():
        text = f"{setting:.6g}" if isinstance(setting, float) else repr(setting)
        lines.append(f"  {name:{width}}  {' '.join(text.split())}")
    return lines


def _front_lines(results: Results, goals: Goals) -> list[str]:
    front = results.front()
    shown = [
        front[row]
        for row in np.unique(np.linspace(0, len(front) - 1, _TRIALS_SHOWN).round()).astype(int)
    ]
    rows = [["trial", *goals.objectives]]
    rows += [[str(each.trial.number), *(f"{x:.6g}" for x in each.values)] for each in shown]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    some = f", of which {len(shown)} are shown" if len(shown) < len(front) else ""
    lines = ["  " + "  ".join(map(str.rjust, row, widths)) for row in rows]
    return [f"Pareto front of {counted(len(front), 'trial')}{some}:", *lines]
