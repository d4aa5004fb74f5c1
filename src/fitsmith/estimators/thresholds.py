"""A classifier's `threshold_` and `set_threshold`. Nothing here imports scikit-learn."""

import copy
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data.targets import about
from fitsmith.data.words import fold, listing, spell
from fitsmith.estimators.model import Model
from fitsmith.evaluation.aggregates.classes import confusion_cells
from fitsmith.evaluation.blend import choose_labels
from fitsmith.evaluation.decision import decide
from fitsmith.report.curves import ThresholdCurve, ratio

_ERRORS = ("false_positive", "false_negative")


def set_decision(model: Model, **goals: Any) -> None:
    """Give one of threshold, precision, recall and costs, or none for the rule that `fit` chose."""
    if model.target.task.has_several_targets:
        _set_each(model.per_target, goals)
        return
    asked = {goal: wanted for goal, wanted in goals.items() if wanted is not None}
    if not asked:
        model.decision = None
        return
    ((goal, wanted),) = checked_goal(asked, model.target.classes, model.positive).items()
    decision = decide(goal, wanted, model.aggregates["classes"], model.positive)
    if rows := model.out_of_fold:
        labels = choose_labels(rows.predictions, decision.class_weights)
        decision.confusion = confusion_cells(rows.y, labels, rows.counts)
    model.decision = decision


def of_positive_class(model: Model, threshold: Any, label: Any) -> Any:
    """The threshold on the positive class that equals this one on `label`'s probability."""
    if label is None:
        if threshold is not None:
            _warn_if_first_class(model.per_target)
        return threshold
    if threshold is None or model.target.task.has_several_targets:
        raise ValueError(
            "label names the class of a threshold, for a single target. Precision, recall and "
            "costs are about positive_class_, which a metric such as 'log_loss:good' names."
        )
    checked_goal({"threshold": threshold}, model.target.classes, model.positive)
    is_positive = model.target.code_of(label) == model.positive
    return threshold if is_positive else round(1 - threshold, 15)


def _warn_if_first_class(parts: list[Model]) -> None:
    """A scikit-learn user thinks of the second class's probability, unless they named another."""
    for part in parts:
        if part.positive == 0 and ":" not in str(part.settings.get("metric")):
            first, second = (listing([label]) for label in np.asarray(part.target.classes).tolist())
            taker = f"for_target({part.target.name!r}).set_threshold" if len(parts) > 1 else "it"
            warnings.warn(
                f"The threshold is on the probability of {first}, the positive class, and not on "
                f"that of the second class, {second}. To say which you mean, give {taker} "
                f"label={first} or label={second}.",
                stacklevel=4,
            )
            return


def _set_each(labels: list[Model], goals: dict[str, Any]) -> None:
    """A threshold, precision or recall may be one number, or one for each label."""
    lists = {goal: list(v) for goal, v in goals.items() if goal != "costs" and np.ndim(v) == 1}
    for goal, values in lists.items():
        if len(values) != len(labels):
            raise ValueError(
                f"{goal} must be one number, or one for each of the {len(labels):,} labels; got "
                f"{len(values):,}."
            )
    trials = list(map(copy.copy, labels))  # so that an error changes no label
    for at, trial in enumerate(trials):
        with about(trial.target.name):
            set_decision(trial, **goals | {goal: values[at] for goal, values in lists.items()})
    for label, trial in zip(labels, trials, strict=True):
        label.decision = trial.decision


def checked_goal(
    asked: dict[str, Any], classes: np.ndarray | None, positive: int | None
) -> dict[str, Any]:
    if len(asked) > 1:
        raise ValueError(
            f"Give one of threshold, precision, recall and costs; got {' and '.join(asked)}."
        )
    ((goal, wanted),) = asked.items()
    if classes is None:
        raise ValueError(f"{goal} is for choosing labels, but this model predicts numbers.")
    if goal == "costs":
        return {goal: _cost_matrix(wanted, classes, positive)}
    if len(classes) != 2:
        raise ValueError(
            f"{goal} needs two classes, and there are {len(classes):,}. Give a matrix of costs."
        )
    is_number = isinstance(wanted, Real) and not isinstance(wanted, bool)
    if not (is_number and 0 <= wanted <= 1 and (wanted or goal == "threshold")):
        allowed = "from 0 to 1" if goal == "threshold" else "above 0 and at most 1"
        raise ValueError(f"{goal} must be a number {allowed}; got {wanted!r}.")
    return {goal: float(wanted)}


def _cost_matrix(costs: Any, classes: np.ndarray, positive: int | None) -> np.ndarray:
    names = [spell(label) for label in classes.tolist()]
    if isinstance(costs, Mapping):
        if positive is None or set(costs) != set(_ERRORS):
            raise ValueError(
                f"As a dict, costs needs two classes and the keys {listing(_ERRORS)}; got "
                f"{len(names):,} classes and {listing(list(costs))}. Otherwise give a matrix."
            )
        false_positive, false_negative = (costs[key] for key in _ERRORS)
        costs = [[0, false_positive], [false_negative, 0]]
        costs = costs if positive else [row[::-1] for row in costs[::-1]]
    elif isinstance(costs, pd.DataFrame):
        known = {fold(name): name for name in names} | {name: name for name in names}

        def named(label: Any) -> str:
            return known.get(text := spell(label)) or known.get(fold(text), text)

        costs = costs.rename(index=named, columns=named)
        for side, found in ("rows", costs.index), ("columns", costs.columns):
            if sorted(found) != sorted(names):
                raise ValueError(
                    f"The {side} of costs must be named after the classes, {listing(names)}; "
                    f"got {listing(list(found))}."
                )
        costs = costs.loc[names, names].to_numpy(object, na_value=np.nan)
    try:
        matrix = np.array(costs, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"costs must be a matrix of numbers: {error}.") from None
    if matrix.shape != (len(names), len(names)):
        raise ValueError(
            f"costs must have a row for each true class and a column for each predicted one, "
            f"{len(names)} by {len(names)}; got the shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("costs must be finite numbers, with none missing.")
    extra = matrix - matrix.diagonal()[:, None]
    if (extra < 0).any():
        true, predicted = np.argwhere(extra < 0)[0]
        raise ValueError(
            f"costs makes it cheaper to predict {names[predicted]!r} for a true {names[true]!r} "
            "than to be right. Write gains as negative costs."
        )
    if not extra.any():
        raise ValueError("costs must make some error cost more than being right.")
    return matrix


def validation_confusion(model: Model) -> tuple[np.ndarray, str]:
    """The out-of-fold rows' cells under the model's rule, and a sentence if they are not exact."""
    classes, decision = model.aggregates["classes"], model.decision
    if decision is None:
        return classes["confusion"], ""
    if decision.confusion is not None:
        return decision.confusion, ""
    if (positive := model.positive) is None or decision.threshold is None:
        return classes["confusion"], (
            "The costs were set after loading, so these labels are those of the rule that the fit "
            "chose. Give the report labelled rows to see the new ones."
        )
    curve, negative = ThresholdCurve.of(classes), 1 - positive
    at = curve.nearest(decision.threshold)
    hits, alarms = curve.true_positives[at], curve.false_positives[at]
    cells = [
        (positive, positive, hits),
        (positive, negative, curve.positives - hits),
        (negative, positive, alarms),
        (negative, negative, curve.negatives - alarms),
    ]
    nearest = curve.thresholds[at]
    remark = f"These counts are for the nearest threshold that the model file holds, {nearest:g}."
    return np.array(cells), "" if nearest == decision.threshold else remark


def describe_rule(model: Model) -> tuple[str, str]:
    """A heading, and a line on how a classifier chooses its labels and how well that does."""
    cells, remark = validation_confusion(model)
    (true, predicted), weight = cells[:, :2].T.astype(np.intp), cells[:, 2]
    costs = model.decision.costs if model.decision else None
    rule = f"({describe_origin(model)})"
    if (positive := model.positive) is not None:
        name = listing(model.target.decode(np.array([positive])).tolist())
        hits = weight @ ((true == positive) & (predicted == positive))
        precision, recall = (ratio(hits, weight @ (side == positive)) for side in (predicted, true))
        heading, rule = "Threshold", f"{model.threshold:.4g} on the probability of {name} {rule}"
        scores = f"precision {precision:.4g}, recall {recall:.4g}"
        if not weight @ (predicted == positive):
            scores = f"recall 0, since no row is predicted as {name}"
    else:
        how = "weighted probability" if np.ptp(model.class_weights) else "probability"
        how = f"greatest {how}" if costs is None else "least expected cost"
        heading, rule = "Labels", f"by the {how} {rule}"
        if remark:
            return heading, rule
        scores = f"accuracy {np.average(true == predicted, weights=weight):.4g}"
    if costs is not None:
        scores += f", mean cost {np.average(costs[true, predicted], weights=weight):.4g}"
    return heading, f"{rule}; validation {'about ' * bool(remark)}{scores}"


def describe_origin(model: Model) -> str:
    """Where the rule for labels came from, as a phrase."""
    if (decision := model.decision) is None:
        is_tuned = np.ptp(model.class_weights)
        return f"tuned for {model.record['metric']}" if is_tuned else "the default"
    if decision.goal in ("precision", "recall"):
        return f"chosen for a {decision.goal} of {decision.wanted:g}"
    return "chosen for the given costs" if decision.goal == "costs" else "set by hand"
