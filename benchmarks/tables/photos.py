"""What a column of photographs adds to a table, by each way of reading it.

    python benchmarks/tables/photos.py PHOTOS.parquet --rows 1000 --seconds 60 --images encoder

The file has the columns `split` (train or test), `label` and `jpeg`. The table's other column is
made up: a seller's category, which is the label in half of the rows and random in the others.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from text import costs, measure

import fitsmith as fs


def listings(path, rows):
    """So many training rows, and then all the test rows."""
    photos, rng = pd.read_parquet(path), np.random.default_rng(0)
    is_test = photos["split"] == "test"
    photos = pd.concat([photos[~is_test].sample(rows, random_state=rng), photos[is_test]])
    y = photos["label"].to_numpy()
    listed = np.where(rng.random(len(y)) < 0.5, y, rng.choice(np.unique(y), len(y)))
    return pd.DataFrame({"photo": photos["jpeg"].to_numpy(), "listed_as": listed}), y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--images", choices=["encoder", "histograms", "none"], default="encoder")
    parser.add_argument("--alone", action="store_true", help="leave the other column out")
    options = parser.parse_args()
    X, y = listings(options.photos, options.rows)
    X = X.drop(columns=["photo"] * (options.images == "none") + ["listed_as"] * options.alone)
    model = fs.AutoClassifier(
        options.seconds, pretrained=options.images == "encoder", n_jobs=options.jobs, verbose=False
    )
    figures = measure(model, X, y, options.rows, False) | costs(model, X[options.rows :])
    print(model.summary())
    print(*(f"{name}={value:.4f}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
