"""Arguments and checks that several commands share."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    import pandas as pd

    from fitsmith.tables.labelled import Labelled

Data = Annotated[
    Path, Argument(help="A CSV, TSV, xlsx, Parquet or JSON Lines file, or - for standard input.")
]
Model = Annotated[Path, Argument(help="A model file written by fit.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="The column of row weights.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only results and errors.")]
Separator = Annotated[
    str | None, Option(metavar="CHARACTER", help="What parts the cells, such as ';' or 'tab'.")
]
DecimalMark = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: '.' or ','.")]
DateOrder = Annotated[
    str | None, Option(metavar="ORDER", help="How to read 01/02/03: dmy, mdy or ymd.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, such as cp1250.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]


def read(data: Path, separator: str | None, **options: Any) -> "pd.DataFrame":
    from fitsmith.tables.files import read_table

    return read_table(data, separator="\t" if separator in ("tab", r"\t") else separator, **options)


def labelled_rows(
    frame: "pd.DataFrame", target: str, weight: str | None, group: str | None = None
) -> "Labelled":
    from fitsmith.tables.labelled import split_target
    from fitsmith.tables.words import counted

    rows = split_target(frame, target, weight, group)
    if rows.n_unlabelled:
        left_out = counted(rows.n_unlabelled, "row")
        warnings.warn(f"Left out {left_out} with no value for {rows.y.name!r}.", stacklevel=1)
    return rows


def silence_notes(quiet: bool) -> None:
    if quiet:
        warnings.simplefilter("ignore")


def refuse_to_replace(output: Path, *inputs: Path) -> None:
    for source in inputs:
        if output.is_file() and source.exists() and output.samefile(source):
            raise ValueError(f"The output {output} is also an input. Give --output another name.")
