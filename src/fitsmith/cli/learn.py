"""`fitsmith learn`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fitsmith as fs
from fitsmith.cli import options as shared
from fitsmith.persistence.atomic import check_writable
from fitsmith.persistence.file_kinds import EXPERIENCE


@shared.reads_tables
def learn(
    tables: Annotated[list[Path], Argument(help="Two or more table files.")],
    target: Annotated[
        list[str],
        Option(
            "--target", "-t", metavar="COLUMN", help="The target of all tables, or one for each."
        ),
    ],
    matrix: Annotated[
        Path, Option(metavar="FOLDER", help="Where scores are kept. A rerun carries on from them.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The file for fit's --experience.")],
    regression: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Treat this table (its file's stem) as regression. Repeatable."
        ),
    ] = None,
    classification: Annotated[
        list[str] | None, Option(metavar="NAME", help="The same, for classification.")
    ] = None,
    extra: Annotated[
        int, Option(min=0, metavar="COUNT", help="Random pipelines beside the standard ones.")
    ] = 0,
    seconds: Annotated[float, Option(min=0.01, help="For one pipeline on one table.")] = 1.6,
    jobs: Annotated[int, Option(metavar="COUNT", help="Cores to use; -1 is all.")] = -1,
    quiet: shared.Quiet = False,
    **reading: Any,
) -> None:
    """Learn from your own tables what fit should try first."""
    shared.silence_notes(quiet)
    if len(tables) < 2:
        raise ValueError("Learning from past tables needs two or more.")
    if len(target) not in (1, len(tables)):
        raise ValueError(f"Give --target once or {len(tables)} times, not {len(target)} times.")
    tasks = dict.fromkeys(regression or [], "regression")
    tasks |= dict.fromkeys(classification or [], "classification")
    if unknown := tasks.keys() - {path.stem for path in tables}:
        raise ValueError(f"No table is named {min(unknown)!r}.")
    shared.refuse_to_replace(output, *tables, matrix)
    check_writable(output, EXPERIENCE)

    from rich.console import Console

    from fitsmith.data import infer_task
    from fitsmith.meta.matrix import score_table
    from fitsmith.meta.pipelines import standard_pipelines
    from fitsmith.meta.portfolio import learn as learn_from

    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
    pipelines, scores = standard_pipelines(extra), []
    for number, path in enumerate(tables):
        column = target[number % len(target)]
        frame = fs.read_table(path, target=column, **reading)
        rows = shared.labelled_rows(frame, [column], None)
        task = tasks.get(path.stem) or infer_task(rows.y)[0]
        console.print(f"{number + 1} of {len(tables)}: {path.name}, {task}")
        scores.append(score_table(rows.X, rows.y, task, pipelines, matrix, seconds, jobs))
    learn_from(pipelines, scores).save(output)
    print(f"Saved {output}: {len(pipelines)} pipelines on {len(tables)} tables")
