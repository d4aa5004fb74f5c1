"""CatBoost's symmetric trees (Prokhorenkova et al., 2018).

Categories arrive as target means: CatBoost's own encoding is several times slower.
"""

from itertools import islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.privacy import FEWEST_AVERAGED
from fitsmith.learners.base import Fold, Params, activated
from fitsmith.learners.boosting import TIMED_ROUNDS, affordable_rate, checkpoint_rounds
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.objectives import MEAN, Quantile, Tweedie
from fitsmith.learners.symmetric import leaf_sizes, some_trees
from fitsmith.learners.symmetric_boosting import RATE_FACTOR, SymmetricBoosting, count_borders
from fitsmith.learners.trees import WALKING
from fitsmith.runtime import clock

_WORTH_A_RESTART = 1.25
"""Raising the learning rate needs a restart, so a small rise is skipped."""
_IMPROVED_BELOW = 0.9998
"""Of the best loss so far. It is checked every round, so the steps are small."""
_PATIENCE, _PATIENCE_ACROSS_FOLDS = 1.15, 1.35
"""Multiples of the best round. The best round across folds may lie past this fold's own."""
_MODEL_TREES, _FLAT_INDEX, _BORDERS = 1, 2, 3
_TREE_SPLITS, _TREE_SIZES, _FLOAT_FEATURES, _LEAF_VALUES = 1, 2, 5, 8
_SCALE, _BIAS, _MULTI_BIAS = 14, 15, 16
"""The numbers of fields in CatBoost's model format."""


class CatBoost(SymmetricBoosting):
    libraries, optional_extra, copies = ("catboost", WALKING), "catboost", 2.6
    can_be_monotone = False

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        self.import_libraries()
        import catboost

        train = catboost.Pool(fold.x, fold.y, weight=fold.weight, thread_count=1)
        valid = None
        if len(fold.y_valid):
            valid = catboost.Pool(
                fold.x_valid, fold.y_valid, weight=fold.weight_valid, thread_count=1
            )
        for may_raise_rate in True, False:
            callback = _StoppingCallback(params, stopping, may_raise_rate)
            model = catboost.CatBoost(self._settings(fold, params, stopping))
            model.fit(train, eval_set=valid, callbacks=[callback])
            if not callback.raised_rate:
                break
        with TemporaryDirectory() as folder:  # its JSON would add a tenth or more to a fit
            model.save_model(str(path := Path(folder) / "model"))
            flat = self.flatten(path.read_bytes(), fold.outputs)
        flat["trees"]["values"][leaf_sizes(flat["trees"], fold.x) < FEWEST_AVERAGED] = 0
        raw, scored = flat["start"], 0

        def predict() -> np.ndarray:
            nonlocal raw, scored
            added = self._sums([some_trees(flat["trees"], scored, rounds)], fold.outputs)
            raw, scored = raw + added(fold.x_valid)[0], rounds
            return activated(raw, fold.output)

        # The trees are already grown, so all of their checkpoints are scored, however late.
        stopping.deadline = np.inf
        built = model.tree_count_
        for rounds in [*takewhile(lambda rounds: rounds < built, checkpoint_rounds(params)), built]:
            if not stopping.record(predict, patience=4, rounds=rounds):
                break
        trees = some_trees(flat["trees"], 0, stopping.checkpoints[-1].state["rounds"])
        return flat | {"trees": trees} | fold.output

    def _settings(self, fold: Fold, params: Params, stopping: EarlyStopping) -> Params:
        checkpoints = None if stopping.last_checkpoint is None else stopping.last_checkpoint + 1
        return {name: params[name] for name in self.space if name != "features"} | {
            "loss_function": _objective(fold),
            "iterations": max(islice(checkpoint_rounds(params), checkpoints)),
            "border_count": count_borders(len(fold.y)),
            "rsm": max(params["rsm"], min(1.0, 4 / fold.x.shape[1])),
            "boosting_type": "Plain",
            "bootstrap_type": "No",
            "leaf_estimation_iterations": 1,
            "use_best_model": False,
            "thread_count": 1,
            "random_seed": fold.seed,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }

    def stand_in(self, params: Params) -> tuple[str, Params]:
        return "symmetric_boosting", params

    def flatten(self, model: bytes, outputs: int) -> State:
        """`trees` and `start`, from CatBoost's own format, which is read without the library."""
        stored = _Table(model, 8).table(_MODEL_TREES)  # after the format's name and its size
        columns = stored.tables(_FLOAT_FEATURES)
        borders = [column.array(_BORDERS, "<f4") for column in columns]
        places = [column.number(_FLAT_INDEX, "<i4", -1) for column in columns]
        splits, bias = stored.array(_TREE_SPLITS, "<i4"), stored.array(_MULTI_BIAS, "<f8")
        values = stored.number(_SCALE, "<f8", 1) * stored.array(_LEAF_VALUES, "<f8")
        trees = {
            "depths": stored.array(_TREE_SIZES, "<i4").astype(np.int32),
            "feature": np.repeat(places, list(map(len, borders)))[splits].astype(np.uint32),
            "threshold": np.concatenate(borders)[splits],
            "values": values.reshape(-1, outputs).astype(np.float32),
        }
        start = bias if len(bias) else stored.number(_BIAS, "<f8", 0)
        return {"trees": trees, "start": np.zeros(outputs) + start}


class _Table:
    """The FlatBuffers table that the offset at `position` points to. Fields go by number."""

    def __init__(self, data: bytes, position: int) -> None:
        self._data = data
        self._start = self._follow(position)

    def number(self, field: int, dtype: str, default: float) -> Any:
        return self._read(at, dtype) if (at := self._find(field)) else default

    def array(self, field: int, dtype: str) -> np.ndarray:
        start, length = self._vector(field)
        return np.frombuffer(self._data, dtype, length, start)

    def table(self, field: int) -> "_Table":
        return _Table(self._data, self._find(field))

    def tables(self, field: int) -> list["_Table"]:
        start, length = self._vector(field)
        return [_Table(self._data, start + 4 * place) for place in range(length)]

    def _vector(self, field: int) -> tuple[int, int]:
        if not (at := self._find(field)):
            return 0, 0
        return self._follow(at) + 4, self._read(self._follow(at), "<u4")

    def _find(self, field: int) -> int:
        """Its position, or 0 if it is left out."""
        offsets, entry = self._start - self._read(self._start, "<i4"), 4 + 2 * field
        offset = self._read(offsets + entry, "<u2") if entry < self._read(offsets, "<u2") else 0
        return offset and self._start + offset

    def _follow(self, position: int) -> int:
        return position + self._read(position, "<u4")

    def _read(self, position: int, dtype: str) -> Any:
        return np.frombuffer(self._data, dtype, 1, position).item()


class _StoppingCallback:
    """Early stopping from inside CatBoost, which cannot be run one round at a time."""

    def __init__(self, params: Params, stopping: EarlyStopping, may_raise_rate: bool) -> None:
        self.raised_rate = False
        self._params, self._stopping, self._may_raise_rate = params, stopping, may_raise_rate
        self._times: list[float] = []
        self._best, self._best_round = np.inf, 0

    def after_iteration(self, info: Any) -> bool:
        rate = self._params["learning_rate"]
        if self._may_raise_rate and info.iteration <= TIMED_ROUNDS:
            self._times.append(clock.now())
            if info.iteration == TIMED_ROUNDS:
                needed = affordable_rate(
                    rate, min(np.diff(self._times)), self._stopping, RATE_FACTOR
                )
                if needed > _WORTH_A_RESTART * rate:
                    self._params["learning_rate"], self.raised_rate = needed, True
                    return False
        if "validation" in info.metrics:
            (history,) = info.metrics["validation"].values()
            if history[-1] < self._best * _IMPROVED_BELOW - self._stopping.tolerance:
                self._best, self._best_round = history[-1], info.iteration
            patience = _PATIENCE_ACROSS_FOLDS if self._stopping.keep_all else _PATIENCE
            if info.iteration > patience * (self._best_round + 2 / rate):
                return False
        return self._stopping.seconds_left > 0


def _objective(fold: Fold) -> str:
    if fold.task.is_classification:
        return "Logloss" if fold.task.is_binary else "MultiClass"
    match fold.objective:
        case Quantile(0.5):
            return "MAE"
        case Quantile(level):
            return f"Quantile:alpha={level}"
        case Tweedie(power):
            # It takes none from 2 up, and nearer to 1 a large count makes its steps explode.
            return f"Tweedie:variance_power={np.clip(power, 1.1, 1.99)}"
        case objective if objective == MEAN:
            return "RMSE"
    raise NotImplementedError(f"catboost has no objective for {fold.objective}")
