"""`fitsmith refit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fitsmith as fs
from fitsmith.cli import options as shared
from fitsmith.persistence.atomic import check_writable
from fitsmith.persistence.file_kinds import MODEL


@shared.reads_tables
def refit(
    model: shared.Model,
    data: Annotated[Path, Argument(help="A table of all the rows to train on.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The new model file. It may be MODEL itself.")
    ],
    target: shared.Truth = None,
    weight: shared.Weight = None,
    group: shared.Group = None,
    validation: shared.Validation = None,
    jobs: shared.Jobs = -1,
    quiet: shared.Quiet = False,
    **reading: Any,
) -> None:
    """Train a model's ensemble or pipeline again on other rows, with no search."""
    shared.silence_notes(quiet)
    shared.refuse_to_replace(output, data, validation)
    check_writable(output, MODEL)
    loaded = fs.load(model)
    if not hasattr(loaded, "refit"):
        raise ValueError(f"{model} is a model for images, which cannot be refitted. Use fit.")
    if loaded.target_.task.has_several_targets:
        if len(target or []) != 1:
            raise ValueError(f"{model} has several targets. Refit one of them with --target.")
        shared.refuse_to_replace(output, model)  # the other targets would be lost
        loaded._adopt(shared.narrowed(loaded.model_, target))
    target = shared.target_names(loaded, target)
    frame = fs.read_table(data, like=loaded, target=target[0], **reading)
    rows = shared.labelled_rows(frame, target, weight, group)
    scored = validation and shared.validation_rows(
        validation, target, weight, like=loaded, **reading
    )
    loaded.set_params(n_jobs=jobs, verbose=not quiet)
    loaded.refit(rows.X, rows.y, rows.weights, rows.groups, scored).save(output)
    shared.say_saved(loaded, output)
