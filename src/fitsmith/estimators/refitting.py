"""What a refit keeps of the model before it: the classes, the metric and the rule for labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitsmith.data import UNSEEN, Target
from fitsmith.data.words import listing
from fitsmith.estimators.model import Model
from fitsmith.estimators.thresholds import set_decision
from fitsmith.evaluation.custom_metrics import fitted_metric, resolve_metric
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.scorers import Scorer
from fitsmith.runtime.budget import Budget

ENDING = "refitted on new rows, with no search"


def kept_target(old: Model, y: Any, metric: Any) -> tuple[Target, np.ndarray, Metric]:
    """The target, its codes and the metric. The same classes keep their order and positive one."""
    record, spec = old.record, old.record["metric_spec"]
    if spec is None and not callable(metric):
        raise ValueError(
            f"The model was fitted for your own metric, {record['metric']}, which a file does not "
            "hold. Give it again with set_params(metric=...) before refit."
        )
    if isinstance(metric, str) and metric not in (old.settings.get("metric"), record["metric"]):
        raise ValueError(
            f"refit keeps the metric that chose the model, {record['metric']}; got {metric!r}. "
            "Call fit to search for another."
        )
    target = Target.infer(y, old.target.task.name)
    target = replace(target, name=old.target.name or target.name)
    if old.target.classes is not None:
        codes = old.target.encode(y, allow_unseen=True)
        if UNSEEN not in codes and len(np.unique(codes)) == len(old.target.classes):
            same = fitted_metric(record, metric, old.target.classes, codes)
            assert same is not None
            return replace(old.target, name=target.name), codes, replace(same, spec=spec)
        if old.decision:
            raise ValueError(
                f"The threshold or costs were set for the classes {_classes(old.target)}, and y "
                f"has {_classes(target)}. Call set_threshold() to clear them, and refit again."
            )
    if not callable(metric):
        metric = Scorer.from_spec(spec) if isinstance(spec, dict) else spec
    codes = target.encode(y)
    return target, codes, resolve_metric(metric, target.classes, codes, target.order)


def for_more_rows(budget: Budget, factor: float) -> Budget:
    """As much time for each row as the fit had."""
    return replace(budget, seconds=budget.seconds * max(factor, 1))


def carry_over(old: Model, new: Model) -> None:
    """Mark a model as refitted, and give it the user's rule for labels."""
    new.record["ending"], notices = ENDING, new.record["notices"]
    if not np.array_equal(np.asarray(old.target.classes), np.asarray(new.target.classes)):
        notices.append(
            f"The classes are now {_classes(new.target)}. They were {_classes(old.target)}."
        )
    if old.decision:
        try:
            set_decision(new, **{old.decision.goal: old.decision.wanted})
        except ValueError as error:
            set_decision(new, threshold=old.threshold)
            notices.append(f"{error} The threshold stays at {old.threshold:.4g}.")


def failed(member: str, error: str | None) -> ValueError:
    return ValueError(f"{member} failed on the new rows, so the model is unchanged: {error}")


def _classes(target: Target) -> str:
    return listing(np.asarray(target.classes).tolist(), 10)
