"""The splits of a folder of tables that the simulator works on."""

import argparse
from pathlib import Path

import pandas as pd
from records import Split

_SMALL, _MEDIUM, _LARGE = 800, 6000, 16_000
"""Training rows. A small sample of a large table leaves many test rows, so its error is steady."""
_SAMPLED_FROM, _HALVED_FROM = 8000, 2000
"""Tables of this many rows give a small sample as well, and keep half of their rows for testing."""


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="tables, with an index.csv")
    parser.add_argument("--store", type=Path, required=True, help="where the records are kept")
    parser.add_argument("--skip", nargs="+", default=[], help="tables that are not typical")
    parser.add_argument("--large", nargs="+", default=[], help=f"tables to take {_LARGE} rows of")
    return parser


def splits(options: argparse.Namespace, folds: int) -> list[Split]:
    index, found = pd.read_csv(options.folder / "index.csv"), []
    for table in index[~index.name.isin(options.skip)].itertuples():
        rows = min(table.train_rows, _LARGE if table.name in options.large else _MEDIUM)
        if table.rows >= _HALVED_FROM and table.name not in options.large:
            rows = min(rows, table.rows // 2)
        sizes = [rows, _SMALL] if table.rows >= _SAMPLED_FROM else [rows]
        file = options.folder / f"{table.name}.parquet"
        found += [
            Split(file, table.task, size, seed, options.store, folds)
            for seed, size in enumerate(sizes)
        ]
    return found
