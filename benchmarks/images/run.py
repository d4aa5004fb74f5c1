"""Fit an image classifier within a budget, and score it on the test images.

    python benchmarks/images/run.py cifar10.parquet --budget 600 --system scratch
    python benchmarks/images/run.py clothing.parquet --budget 120 --encoded --per-class 50

DATA is an .npz with x_train, y_train, x_test and y_test; a folder with the four gzipped IDX files
of MNIST or Fashion-MNIST; or a Parquet file with the columns split, label and jpeg. Reading it is
not timed. Importing PyTorch is, and so is decoding with --encoded, which images of several
sizes need. On a GPU, its busy share is the mean of the utilisation that NVML reports, every 0.1 s.
"""

import argparse
import gzip
import io
import json
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from PIL import Image

from fitsmith import ImageClassifier

Part = tuple[np.ndarray, np.ndarray]
SYSTEMS = {
    "default": "fitsmith as it comes",
    "scratch": "fitsmith without pretrained weights",
    "first": "the same, training only its first network",
    "search": "the same, searching among networks however short the time",
    "resnet": "ResNet-20",
    "probe": "frozen DINOv2-small and a logistic regression",
}


def read(path: Path, encoded: bool) -> list[Part]:
    """The training images and labels, then the test ones."""
    if path.is_dir():
        return [
            (idx(path / f"{part}-images-idx3-ubyte.gz"), idx(path / f"{part}-labels-idx1-ubyte.gz"))
            for part in ("train", "t10k")
        ]
    if path.suffix == ".npz":
        arrays = np.load(path)
        return [(arrays[f"x_{part}"], arrays[f"y_{part}"]) for part in ("train", "test")]
    frame = pd.read_parquet(path)
    images = frame["jpeg"].to_numpy()
    if not encoded:
        images = np.stack([np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in images])
    labels = pd.factorize(frame["label"], sort=True)[0]
    parts = [(frame["split"] == part).to_numpy() for part in ("train", "test")]
    return [(images[rows], labels[rows]) for rows in parts]


def idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def sample(part: Part, count: int | None, per_class: int | None = None) -> Part:
    rows = np.random.default_rng(0).permutation(len(part[1]))
    rows = pd.Series(rows).groupby(part[1][rows]).head(per_class or len(rows)).to_numpy()
    rows = np.sort(rows[:count])
    return part[0][rows], part[1][rows]


def fit(options: argparse.Namespace, train: Part, deadline: float) -> Any:
    if options.system == "resnet":
        from resnet import FixedResNet

        return FixedResNet(options.flips).fit(*train, deadline)
    if options.system == "probe":
        from linear_probe import LinearProbe

        return LinearProbe().fit(*train, deadline)
    model = ImageClassifier(options.budget, options.system == "default", random_state=options.seed)
    if options.system not in ("first", "search"):
        return model.fit(*train)
    from fitsmith.vision import search

    epochs = 0 if options.system == "search" else np.inf
    recipes = {name: getattr(search, name) for name in ("CPU", "GPU")}
    recipes = {name: replace(each, searches_from_epochs=epochs) for name, each in recipes.items()}
    with patch.multiple(search, **recipes):
        return model.set_params(time_budget=deadline - time.perf_counter()).fit(*train)


@contextmanager
def gpu_readings() -> Iterator[list[tuple[float, int]]]:
    """Times and busy percentages of the first GPU, if there is one."""
    readings: list[tuple[float, int]] = []
    if not shutil.which("nvidia-smi"):
        yield readings
        return
    command = "nvidia-smi -i 0 -lms 100 --query-gpu=utilization.gpu --format=csv,noheader,nounits"
    with subprocess.Popen(command.split(), stdout=subprocess.PIPE) as monitor:
        lines = ((time.perf_counter(), int(line)) for line in monitor.stdout)
        reader = threading.Thread(target=readings.extend, args=[lines])
        reader.start()
        try:
            yield readings
        finally:
            monitor.terminate()
            reader.join()


def training_figures(
    board: pd.DataFrame, readings: list[tuple[float, int]], started: float
) -> dict:
    """Training runs from the start of the first network to the end of the fit."""
    first, last = board.iloc[0], board.loc[board["seconds"].idxmax()]
    figures = {"start_up_s": round(first["ended"] - first["seconds"], 1)}
    # A row counts its images up to its scoring, but all its seconds, so this is a lower bound.
    images = last["images"] - board.set_index("model")["images"].get(last["parent"], 0)
    figures["images_per_s"] = round(images / last["seconds"])
    for name, since in ("gpu_busy_fit", 0), ("gpu_busy_training", figures["start_up_s"]):
        if busy := [percent for when, percent in readings if when - started >= since]:
            figures[name] = round(np.mean(busy))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=float, required=True, help="seconds")
    parser.add_argument("--system", choices=SYSTEMS, default="default", help=str(SYSTEMS))
    parser.add_argument("--train", type=int, help="use this many training images, at random")
    parser.add_argument("--per-class", type=int, help="use this many training images of each class")
    parser.add_argument("--test", type=int, help="use this many test images, at random")
    parser.add_argument("--flips", action="store_true", help="let the ResNet flip its images")
    parser.add_argument("--encoded", action="store_true", help="fit on a Parquet file's JPEG bytes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    train, test = read(options.data, options.encoded)
    train, test = sample(train, options.train, options.per_class), sample(test, options.test)

    with gpu_readings() as readings:
        started = time.perf_counter()
        model = fit(options, train, started + options.budget)
        fitted = time.perf_counter()
    accuracy = np.mean(model.predict(test[0]) == test[1])
    result = vars(options) | {
        "data": options.data.name,
        "accuracy": accuracy,
        "validation": getattr(model, "validation_score_", None),
        "fit_s": round(fitted - started, 1),
        "predictions_per_s": round(len(test[1]) / (time.perf_counter() - fitted)),
    }
    if options.system == "probe":
        result["images"] = model.n_images
    elif options.system != "resnet":
        board = model.leaderboard().sort_values("ended")
        print(board.to_string(), file=sys.stderr)
        result |= training_figures(board, readings, started)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
