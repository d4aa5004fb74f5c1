"""`fitsmith explain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fitsmith as fs
from fitsmith.cli import options as shared
from fitsmith.cli.predict import column_names
from fitsmith.persistence.file_kinds import TABLE, check_kind, holds_anything

if TYPE_CHECKING:
    import pandas as pd

    from fitsmith.report.figures import Chart


@shared.reads_tables
def explain(
    model: shared.Model,
    data: Annotated[
        Path | None,
        Argument(help="A table, or - for standard input. Without one, the model is described."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A table, or .html for a plot.  [default: CSV on stdout]"),
    ] = None,
    label: Annotated[
        str | None,
        Option(
            metavar="CLASS",
            help="The class to explain.  [default: the second of two, or else the predicted one]",
        ),
    ] = None,
    background: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to compare with, in place of the model's.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column to the output. Repeatable.")
    ] = None,
    row: Annotated[
        int | None, Option(min=1, help="Explain only this row, counted from 1.", show_default=False)
    ] = None,
    dependence: Annotated[
        str | None, Option(metavar="COLUMN", help="Give the partial dependence on this column.")
    ] = None,
    importance: Annotated[
        bool, Option("--importance", help="Give the columns' importance, on labelled rows.")
    ] = False,
    target: shared.Truth = None,
    weight: shared.Weight = None,
    quiet: shared.Quiet = False,
    **reading: Any,
) -> None:
    """Split each prediction among the columns, or show how the model uses them."""
    from fitsmith.data.io import check_output, write_csv, write_table
    from fitsmith.estimators.loading import load_model
    from fitsmith.estimators.model import TabularModel
    from fitsmith.report.figures import destination

    shared.silence_notes(quiet)
    output = None if str(output) == "-" else output
    is_plot = output is not None and output.suffix.lower() in (".html", ".htm")
    if output:
        shared.refuse_to_replace(output, model, data, background)
        (destination if is_plot else check_output)(output)
    fitted = load_model(model)
    if not isinstance(fitted, TabularModel):
        raise ValueError(f"explain needs a model of a table, and {model} is a model of images.")
    if output and not is_plot and holds_anything(output):
        _refuse_to_lose_data(output, fitted.schema.used_names)
    of_rows = {"label": label, "background": background, "keep": keep, "row": row}
    of_truth = {"target": target, "weight": weight}
    if (chosen := shared.narrowed(fitted, target)) is not fitted:
        fitted = chosen
        del of_truth["target"]
    if data is None:
        shared.refuse_options("a model without a table", **of_rows, **of_truth, **reading)
    if dependence is not None:
        shared.refuse_options("--dependence", importance=importance or None, **of_rows, **of_truth)
        X = data and fs.read_table(data, like=fitted.schema, **reading)
        result = _dependence(fitted, dependence, X, is_plot)
    elif importance or data is None:
        shared.refuse_options("--importance", **of_rows)
        if is_plot:
            raise ValueError("Importance is written as a table. fitsmith report draws it.")
        estimator = shared.load_estimator(model, target)
        rows = shared.labelled_data(estimator, data, target, weight, reading) if data else ()
        result = estimator.importance(*rows).reset_index()
    else:
        shared.refuse_options("contributions without --importance", **of_truth)
        result = _contributions(fitted, data, is_plot, reading, **of_rows)
    if output and is_plot:
        result.save(output)
    elif output:
        write_table([result], output)
    else:
        write_csv([result], sys.stdout.buffer)


def _refuse_to_lose_data(output: Path, used: list[str]) -> None:
    """Contributions have the columns of the data, which they must not replace."""
    from fitsmith.data.words import loosely

    names = column_names(output)
    is_ours = bool(names) and names[-1].rstrip("_") == "baseline" and names[-1] not in used
    if not is_ours:
        check_kind(output, TABLE)
        if used and set(map(loosely, used)) <= set(map(loosely, names)):
            raise ValueError(
                f"{output} holds the model's input columns, not their contributions, so it is not "
                "replaced. Choose another name."
            )


def _dependence(fitted: Any, column: str, X: Any, is_plot: bool) -> "pd.DataFrame | Chart":
    from fitsmith.estimators.effects import effect_of
    from fitsmith.estimators.explainer import Explainer
    from fitsmith.report.explanations import dependence_chart

    explainer = Explainer(fitted, fitted.settings.get("n_jobs"))
    effect = effect_of(explainer, column, X)
    if is_plot:
        explainer.require_one_target("A plot of partial dependence")
        return dependence_chart(effect)
    prefix = "probability_" if effect.of_probabilities else "predicted_"
    return effect.table.add_prefix(prefix).reset_index()


def _contributions(
    fitted: Any,
    data: Path,
    is_plot: bool,
    reading: dict[str, Any],
    label: Any,
    background: Any,
    keep: Any,
    row: Any,
) -> "pd.DataFrame | Chart":
    import pandas as pd

    from fitsmith.data.words import listing, require_column, tell
    from fitsmith.estimators.explainer import Explainer

    X = fs.read_table(data, like=fitted.schema, as_text=keep or [], **reading)
    kept = [require_column(name, list(map(str, X.columns)), "--keep") for name in keep or []]
    if (row or 1) > len(X) > 0:
        raise ValueError(f"--row is {row:,}, and {data} ends at row {len(X):,}.")
    explainer = Explainer(fitted, fitted.settings.get("n_jobs"))
    typical = explainer.read_background(
        background and fs.read_table(background, like=fitted.schema, **reading)
    )
    if is_plot:
        shared.refuse_options("a plot", keep=keep)
        if row is None and len(X) > 1:
            raise ValueError("A plot shows one row. Choose it with --row.")
        return explainer.waterfall(X, (row or 1) - 1, label, typical)
    rows = slice(row - 1, row) if row else slice(None)
    found = explainer.explain(X, label, typical, rows=rows)
    if found.labels is not None:
        is_one = label is not None or fitted.target.task.is_binary
        which = listing(found.labels[:1].tolist()) if is_one else "its predicted class"
        tell(f"Each row sums to the probability of {which}.")
    used = X.columns[[at for _, at in fitted.schema.locate(list(map(str, X.columns))) if at >= 0]]
    copied, values = X.iloc[rows, list(dict.fromkeys(kept))], found.contributions
    if not fitted.target.task.has_several_targets:
        return _as_table(values, copied, list(used))
    tables = {name: _as_table(values[name], copied, list(used)) for name in fitted.target.names}
    by_row = pd.concat(tables, names=["target", None]).sort_index(level=1, sort_remaining=False)
    return by_row.reset_index(0, allow_duplicates=True)


def _as_table(values: "pd.DataFrame", kept: "pd.DataFrame", used: list[Any]) -> "pd.DataFrame":
    """A kept column takes the place of its contribution, which moves if the model uses it."""
    import pandas as pd

    values = values.drop(columns=[name for name in kept if name not in used])
    values = values.rename(columns={name: f"contribution_of_{name}" for name in kept})
    table = pd.concat([kept, values], axis=1)
    table.attrs = {}
    return table
