"""Reads the published score matrices, as pipelines x data sets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass
class Matrix:
    errors: np.ndarray
    meta_features: np.ndarray
    seconds: np.ndarray | None = None


def oboe(folder: Path) -> Matrix:
    errors, seconds, sizes = (
        pd.read_csv(folder / f"oboe_{name}.csv", index_col=0)
        for name in ("error_matrix", "runtime_matrix", "dataset_sizes")
    )
    ids = errors.index
    return Matrix(errors.to_numpy().T, sizes.loc[ids].to_numpy(), seconds.loc[ids].to_numpy().T)


def tabrepo(folder: Path) -> Matrix:
    runs = pd.read_parquet(folder / "tabrepo_lightgbm.parquet")
    wide = runs.pivot(index="config", columns="openml_task_id")
    errors = wide["metric_error"].to_numpy()
    kinds = pd.get_dummies(wide["problem_type"].iloc[0]).to_numpy(float)
    # The tasks' metrics differ, so regret is a share of each task's range.
    errors = (errors - errors.min(axis=0)) / np.ptp(errors, axis=0)
    return Matrix(errors, kinds, wide["time_train_s"].to_numpy())


def tensoroboe(folder: Path) -> Matrix:
    errors = np.load(folder / "tensoroboe_errors.npz")["error"].T.astype(float)
    return Matrix(errors, np.empty((errors.shape[1], 0)))


MATRICES = {"oboe": oboe, "tabrepo": tabrepo, "tensoroboe": tensoroboe}
