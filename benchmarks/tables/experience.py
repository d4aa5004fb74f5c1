"""Rebuild the experience that ships with fitsmith, from a folder of tables with an index.csv.

python benchmarks/tables/experience.py FOLDER --matrix SCORES
"""

import argparse
from pathlib import Path

import pandas as pd

from fitsmith.meta import Experience, learn, score_table, standard_pipelines

SHIPPED = Path(__file__).parents[2] / "src/fitsmith/meta/experience.zip"


def read(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    X = pd.read_parquet(folder / f"{name}.parquet")
    return X, X.pop("target")


def learn_from(folder: Path, index: pd.DataFrame, matrix: Path) -> Experience:
    pipelines, scores = standard_pipelines(), []
    for table in index.itertuples():
        task = "regression" if table.task == "regression" else "classification"
        scores.append(score_table(*read(folder, table.name), task, pipelines, matrix))
    return learn(pipelines, scores)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--matrix", type=Path, required=True, help="as for fitsmith learn")
    return parser


if __name__ == "__main__":
    options = argument_parser(__doc__).parse_args()
    index = pd.read_csv(options.folder / "index.csv")
    learn_from(options.folder, index, options.matrix).save(SHIPPED)
