"""CatBoost's symmetric trees (Prokhorenkova et al., 2018).

Categories arrive as target means: CatBoost's own encoding is several times slower.
"""

from itertools import islice, takewhile
from pathlib import Path
from struct import unpack_from
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.learners.base import Fold, Params, Predictor, activated
from fitsmith.learners.boosting import (
    TIMED_ROUNDS,
    Booster,
    affordable_rate,
    checkpoint_rounds,
    deeper,
)
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.objectives import MEAN, Quantile, Tweedie
from fitsmith.learners.symmetric import some_trees, symmetric_sums
from fitsmith.runtime import clock
from fitsmith.space import Choice, Float, Int

_RATE_FACTOR, _WORTH_A_RESTART = 2.0, 1.25
"""Symmetric trees take a higher rate. Raising it needs a restart, so a small rise is skipped."""
_IMPROVED_BELOW = 0.9998
"""Of the best loss so far. It is checked every round, so the steps are small."""
_PATIENCE, _PATIENCE_ACROSS_FOLDS = 1.15, 1.35
"""Multiples of the best round. The best round across folds may lie past this fold's own."""


class CatBoost(Booster):
    libraries, copies = ("catboost",), 2.6

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["means", "arithmetic", "crosses"], default="means"),
            "learning_rate": Float(0.02, 0.2, log=True, default=0.08),
            "depth": Int(3, 8, default=6),
            "l2_leaf_reg": Float(0.3, 30.0, log=True, default=3.0),
            "random_strength": Float(0.1, 5.0, log=True, default=1.0),
            "rsm": Float(0.2, 1.0, default=0.6),
        }

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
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
        flat = _flattened(model, fold.outputs)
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
            "border_count": int(np.clip(len(fold.y) // 50, 24, 254)),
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

    def for_more_rows(self, params: Params, factor: float) -> Params:
        return params | {"depth": deeper(params["depth"], factor, 10)}

    def flatten(self, model: bytes, outputs: int) -> State:
        import catboost

        try:
            return _flattened(catboost.CatBoost().load_model(blob=model), outputs)
        except catboost.CatBoostError as error:
            raise ValueError(error) from None

    def _sums(self, models: list[State], outputs: int) -> Predictor:
        return symmetric_sums(models, outputs)

    def _first(self, trees: State, rounds: int, outputs: int) -> State:
        return some_trees(trees, 0, rounds)


def _flattened(model: Any, outputs: int) -> State:
    borders, (scale, bias) = sorted(model.get_borders().items()), model.get_scale_and_bias()
    with TemporaryDirectory() as folder:  # its JSON would add a tenth or more to a fit
        model.save_model(str(path := Path(folder) / "model"))
        splits = _places_among_borders(path.read_bytes())
    columns = np.repeat([column for column, _ in borders], [len(own) for _, own in borders])
    trees = {
        "depths": np.log2(model.get_tree_leaf_counts()).round().astype(np.int32),
        "feature": columns[splits].astype(np.uint32),
        "threshold": np.array([at for _, own in borders for at in own], np.float32)[splits],
        "values": (scale * model.get_leaf_values()).reshape(-1, outputs).astype(np.float32),
    }
    return {"trees": trees, "start": np.zeros(outputs) + bias}


def _places_among_borders(model: bytes) -> np.ndarray:
    """Each split's border. No method gives it, so it is read from `ModelTrees.TreeSplits`."""

    def follow(position: int) -> int:
        return position + unpack_from("<I", model, position)[0]

    def second_field(table: int) -> int:
        offsets = table - unpack_from("<i", model, table)[0]
        return follow(table + unpack_from("<H", model, offsets + 6)[0])

    vector = second_field(second_field(follow(8)))  # after the format's name and its size
    return np.frombuffer(model, "<i4", unpack_from("<I", model, vector)[0], vector + 4)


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
                    rate, min(np.diff(self._times)), self._stopping, _RATE_FACTOR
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
