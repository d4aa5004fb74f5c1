"""A study's results as a table and as text."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from fitsmith.runtime.printing import printable
from fitsmith.space import Choice, Space
from fitsmith.study.trial import Trial

if TYPE_CHECKING:
    import pandas as pd

_ENDINGS = {
    "timeout": "The time was up.",
    "exhausted": "The search had nothing left to try.",
    "stopped": "Stopped on request.",
    "interrupted": "Interrupted.",
}


def table(trials: list[Trial], space: Space) -> "pd.DataFrame":
    import pandas as pd

    def field(name: str, dtype: Any) -> pd.Series:
        return pd.Series([getattr(trial, name) for trial in trials], dtype=dtype)

    start, end = field("start", float), field("end", float)
    head = {"number": field("number", int), "loss": field("loss", float)}
    tail = {
        "budget": field("budget", float),
        "state": field("state", object),
        "error": field("error", object),
        "start": pd.to_datetime(start, unit="s", utc=True),
        "end": pd.to_datetime(end, unit="s", utc=True),
        "seconds": end - start,
        "worker": field("worker", "Int64"),
    }
    for name in dict.fromkeys(name for trial in trials for name in trial.info or ()):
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


def summary(
    trials: list[Trial], best: Trial | None, space: Space, maximize: bool, stop_reason: str | None
) -> str:
    finished = [trial for trial in trials if trial.finished]
    errors = Counter(trial.error for trial in finished if trial.error)
    counts = [f"{len(finished)} {'trial' if len(finished) == 1 else 'trials'}"]
    if errors:
        counts.append(f"{errors.total()} failed")
    if unfinished := len(trials) - len(finished):
        counts.append(f"{unfinished} unfinished")
    lines = [f"Study of {', '.join(counts)}. {_ENDINGS.get(stop_reason or '', '')}".rstrip()]
    if best:
        budget = f", budget {best.budget:g}" if best.budget else ""
        what = "Highest value" if maximize else "Best loss"
        lines.append(f"{what} {best.loss:.6g} (trial {best.number}{budget}):")
        flat = space.flatten(best.point)
        width = max(map(len, flat), default=0)
        for name, value in flat.items():
            text = f"{value:.6g}" if isinstance(value, float) else repr(value)
            lines.append(f"  {name:{width}}  {' '.join(text.split())}")
    lines += [f"{count} failed with: {error}" for error, count in errors.most_common(3)]
    return printable("\n".join(lines))
