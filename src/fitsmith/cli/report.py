"""`fitsmith report`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fitsmith as fs
from fitsmith.cli import options as shared
from fitsmith.cli import threshold as rule
from fitsmith.persistence.file_kinds import MODEL, STUDY, kind_of


@shared.reads_tables
def report(
    file: Annotated[Path, Argument(help="A model file written by fit, or a study file.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The page.  [default: report.html]")
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="FILE", help="Score a model on this labelled table, or folder of images."),
    ] = None,
    target: shared.Truth = None,
    weight: shared.Weight = None,
    threshold: rule.Threshold = None,
    precision: rule.Precision = None,
    recall: rule.Recall = None,
    costs: rule.Costs = None,
    name: Annotated[str | None, Option(help="Which of a file's studies to report on.")] = None,
    quiet: shared.Quiet = False,
    **reading: Any,
) -> None:
    """Write a page on a model or a study, as one HTML file that opens offline."""
    from fitsmith.report.figures import destination

    shared.silence_notes(quiet)
    if (kind := kind_of(file)) not in (MODEL, STUDY):
        raise ValueError(f"{file} is neither a model file nor a study file.")
    if output:
        shared.refuse_to_replace(output, file, *([data] if data else []))
    output, of_data = destination(output), {"target": target, "weight": weight, **reading}
    goal = rule.goal_of(threshold, precision, recall, costs)
    if kind == MODEL:
        shared.refuse_options("a model", name=name)
    if kind == STUDY:
        shared.refuse_options("a study", data=data, **of_data, **goal)
        fs.load_study(file, name, optimizer="random").report(output)
    else:
        model = fs.load(file)
        if (chosen := shared.narrowed(model.model_, target)) is not model.model_:
            model._adopt(chosen)
            del of_data["target"]
        if data is None:
            shared.refuse_options("a report without --data", **of_data)
        rule.apply(model.model_, goal)
        rows = () if data is None else shared.labelled_data(model, data, target, weight, reading)
        model.report(output, *rows)
    if not quiet:
        print(f"Wrote {output}", file=sys.stderr)
