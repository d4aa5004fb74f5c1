"""`fitsmith threshold`, and the options for a rule for labels that other commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fitsmith as fs
from fitsmith.cli import options as shared
from fitsmith.persistence.atomic import check_writable
from fitsmith.persistence.file_kinds import MODEL
from fitsmith.runtime.printing import printable

if TYPE_CHECKING:
    from fitsmith.estimators.model import Model

Threshold = Annotated[
    float | None,
    Option(metavar="PROBABILITY", help="Predict the positive class from this probability up."),
]
Precision = Annotated[
    float | None, Option(metavar="SHARE", help="Choose the threshold for this precision.")
]
Recall = Annotated[
    float | None, Option(metavar="SHARE", help="Choose the threshold for this recall.")
]
Costs = Annotated[
    str | None,
    Option(
        metavar="TEXT|FILE",
        help="Predict the cheapest label: false_positive=1,false_negative=5, or a table with a "
        "row for each true class and a column for each predicted one.",
    ),
]


def choose_threshold(
    model: shared.Model,
    threshold: Threshold = None,
    precision: Precision = None,
    recall: Recall = None,
    costs: Costs = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save the model with this rule, as a new file.")
    ] = None,
) -> None:
    """Show a classifier's threshold and what it achieves, or choose another."""
    from fitsmith.estimators.loading import load_model

    if output:
        shared.refuse_to_replace(output, model)
        check_writable(output, MODEL)
    fitted = load_model(model)
    if fitted.target.classes is None:
        raise ValueError(f"A threshold needs a classifier, and {model} is a regression model.")
    apply(fitted, goal_of(threshold, precision, recall, costs))
    show(fitted)
    if output:
        fitted.save(output)
        print(f"Saved {output}")


def goal_of(
    threshold: float | None, precision: float | None, recall: float | None, costs: str | None
) -> dict[str, Any]:
    """The arguments of `set_threshold`. It is empty if no option was given."""
    given = {"threshold": threshold, "precision": precision, "recall": recall}
    given |= {} if costs is None else {"costs": _read_costs(costs)}
    return {goal: wanted for goal, wanted in given.items() if wanted is not None}


def apply(model: "Model", goal: dict[str, Any]) -> None:
    if goal:
        from fitsmith.estimators.thresholds import set_decision

        set_decision(model, **goal)


def show(model: "Model") -> None:
    from fitsmith.estimators.thresholds import describe_rule

    print(printable(" ".join(describe_rule(model))))


def check_before_fitting(goal: dict[str, Any], y: Any, is_classifier: bool) -> None:
    if goal:
        from fitsmith.data import Target
        from fitsmith.estimators.thresholds import checked_goal

        classes = Target.infer(y, "classification").classes if is_classifier else None
        checked_goal(goal, classes, 1 if classes is not None and len(classes) == 2 else None)


def _read_costs(text: str) -> Any:
    if Path(text).is_file():
        table = fs.read_table(text, header=True)
        table = fs.read_table(text, header=True, as_text=[table.columns[0]])
        return table.set_index(table.columns[0])
    try:
        pairs = (part.split("=") for part in text.split(","))
        return {name.strip().replace("-", "_"): float(cost) for name, cost in pairs}
    except ValueError:
        raise ValueError(
            f"--costs takes false_positive=1,false_negative=5 or a file that exists; got {text!r}."
        ) from None
