"""The summary of a finished model."""

import numpy as np

from fitsmith.data.words import listing
from fitsmith.estimators.model import Model
from fitsmith.estimators.thresholds import describe_rule
from fitsmith.evaluation.metrics import ONE_SIDED
from fitsmith.runtime.printing import counted, printable

_LISTED_COLUMNS = 30  # about a screenful; more are grouped by kind
_LISTED_QUANTILES = 9


def summarise(model: Model) -> str:
    record, (heading, winner) = model.record, model.describe_winner()
    tried = counted(sum(row["origin"] != "baseline" for row in record["leaderboard"]), "model")
    direction = "higher" if record["greater_is_better"] else "lower"
    metric, is_several = record["metric"], model.target.task.has_several_targets
    if metric in ONE_SIDED and record["positive"] is not None:
        metric += f" of {listing(model.target.decode(np.array([record['positive']])).tolist())}"
    metric = f"mean {metric}" if is_several else metric
    lines = [
        "Images" if model.family == "image" else "Columns",
        *_column_lines(model.describe_inputs()),
        f"Search      {tried} in {record['seconds']:.1f} s; {record['ending']}",
        f"{heading:<11} {winner}",
        f"Validation  {metric} {record['score']:.5g} on {record['validation']} "
        f"({direction} is better; the baseline scores {record['baseline']:.5g})",
        *_monotone_lines(model),
        *(_target_lines(model) if is_several else _rule_lines(model)),
        *_quantile_lines(model),
        *(f"Notice      {notice}" for notice in record["notices"]),
    ]
    return printable("\n".join(lines))


def _quantile_lines(model: Model) -> list[str]:
    if (quantiles := model.quantiles) is None:
        return []
    loss, baseline = (np.mean(quantiles.validation[key]) for key in ("pinball", "baseline"))
    return [
        f"Quantiles   {listing(quantiles.levels, _LISTED_QUANTILES)}: mean pinball loss {loss:.5g} "
        f"(lower is better; the baseline scores {baseline:.5g})"
    ]


def _target_lines(model: Model) -> list[str]:
    parts = model.per_target[:_LISTED_COLUMNS]
    width = min(max(len(str(part.target.name)) for part in parts), 40)
    lines = ["Targets"]
    for part in parts:
        scores = f"{part.record['score']:<10.5g}  baseline {part.record['baseline']:<10.5g}"
        rule = f"  threshold {part.threshold:.4g}" if _rule_lines(part) else ""
        lines.append(f"  {part.target.name:<{width}}  {scores}{rule}".rstrip())
    more = len(model.per_target) - len(parts)
    return lines + [f"  and {more:,} more"] * bool(more)


def _monotone_lines(model: Model) -> list[str]:
    if not (signs := model.settings.get("monotone")):
        return []
    subject = "the prediction"
    if model.positive is not None:
        label = listing(model.target.decode(np.array([1])).tolist())
        subject = f"the probability of {label}"
    ways = [
        f"never {verb} with {listing(names, 10)}"
        for verb, sign in (("falls", 1), ("rises", -1))
        if (names := [name for name in signs if signs[name] == sign])
    ]
    return [f"Monotone    {subject} {', and '.join(ways)}"]


def _rule_lines(model: Model) -> list[str]:
    """Nothing if the label is simply the most probable class."""
    if model.target.classes is None or not (model.decision or np.ptp(model.class_weights)):
        return []
    heading, rule = describe_rule(model)
    return [f"{heading:<11} {rule}"]


def _column_lines(columns: list[tuple[str, str, str]]) -> list[str]:
    if len(columns) > _LISTED_COLUMNS:
        names: dict[str, list[str]] = {}
        for name, kind, _ in columns:
            names.setdefault(kind, []).append(name)
        return [f"  {kind:<8}  {listing(of_kind, 5)}" for kind, of_kind in names.items()]
    width = min(max(len(name) for name, _, _ in columns), 40)
    return [f"  {name:<{width}}  {kind:<8}  {detail}".rstrip() for name, kind, detail in columns]
