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
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="Only this one of several labels."),
    ] = None,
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
    if not fitted.target.task.has_several_targets:
        shared.refuse_options("a model of one target", target=target)
    chosen = shared.narrowed(fitted, [target] if target else None)
    apply(chosen, goal_of(threshold, precision, recall, costs))
    show(chosen)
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

    for part in model.per_target:
        name = f"{part.target.name}: " * model.target.task.has_several_targets
        print(printable(name + " ".join(describe_rule(part))))


def check_before_fitting(goal: dict[str, Any], y: Any, is_classifier: bool) -> None:
    if goal:
        import numpy as np

        from fitsmith.data import Target
        from fitsmith.estimators.thresholds import checked_goal

        y = y if np.ndim(y) < 2 else np.array([0, 1])  # each of several labels has two classes
        classes = Target.infer(y, "classification").classes if is_classifier else None
        checked_goal(goal, classes, 1 if classes is not None and len(classes) == 2 else None)


def _read_costs(text: str) -> Any:
    if Path(text).is_file():
        return _cost_table(text)
    try:
        pairs = (part.split("=") for part in text.split(","))
        return {name.strip().replace("-", "_"): float(cost) for name, cost in pairs}
    except ValueError:
        raise ValueError(
            f"--costs takes false_positive=1,false_negative=5 or a file that exists; got {text!r}."
        ) from None


def _cost_table(path: str) -> Any:
    """Its true classes are in the column that repeats the headings. Remarks are left out."""

    from fitsmith.data.words import fold, spell

    table = fs.read_table(path, header=True)
    headings = {fold(name) for name in table}

    def matches(name: str) -> int:
        """Of the other headings, since costs of 0 and 1 would match those of numbered classes."""
        cells = {fold(spell(cell)) for cell in table[name].dropna()}
        return len(cells & (headings - {fold(name)}))

    labels = max(table, key=matches)
    table = fs.read_table(path, header=True, as_text=[labels]).set_index(labels)
    classes, numeric = set(map(fold, table.index.astype(str))), table.select_dtypes("number")
    return table[[name for name in table if fold(name) in classes or name in numeric]]
