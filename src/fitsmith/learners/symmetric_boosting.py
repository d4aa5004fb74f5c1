"""Gradient boosting of symmetric trees, after CatBoost (Prokhorenkova et al., 2018).

All the nodes of a level share one split, which regularises a tree and makes it quick to apply.
"""

import math

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.features.blocks import sample
from fitsmith.data.privacy import FEWEST_AVERAGED
from fitsmith.graph import GraphMatrix, Value
from fitsmith.learners.activation import bounded_exp, to_probabilities
from fitsmith.learners.base import Fold, Params, Predictor, activated
from fitsmith.learners.boosting import LARGEST_LOG_STEP, Booster, boost, deeper
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.objectives import MEAN, Quantile, Tweedie
from fitsmith.learners.symmetric import some_trees, symmetric_sums, symmetric_sums_graph
from fitsmith.learners.trees import rounded_down
from fitsmith.space import Choice, Float, Int

RATE_FACTOR = 2.0
"""Symmetric trees bear a higher learning rate than others."""
_FEWEST_COLUMNS = 4
"""For a level to choose among. With fewer, its split would be all but random."""
_LEAST_CELL_SECONDS = 6e-7
"""The shortest useful fit, for each row and class. One tree serves all the classes."""
_BINNED_ROWS = 20_000
"""Enough to place 254 borders."""
_RESTING_TREES = 2
"""A split that goes against a constraint changes little, so it would be chosen for ever. Its column
sits out this many trees."""


class SymmetricBoosting(Booster):
    libraries: tuple[str, ...] = ("fitsmith.learners.growing",)
    copies, can_be_monotone = 1.5, True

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
        grower = _Grower(fold, params)
        raw, scored = grower.start, 0

        def predict(rounds: int) -> np.ndarray:
            nonlocal raw, scored
            if rounds > scored:
                added = symmetric_sums([grower.trees(scored)], fold.outputs)
                raw, scored = raw + added(fold.x_valid)[0], rounds
            return activated(raw, fold.output)

        boost(params, stopping, grower.add_tree, lambda _: None, predict, RATE_FACTOR)
        rounds = stopping.checkpoints[-1].state["rounds"] if stopping.checkpoints else 0
        return {"trees": some_trees(grower.trees(), 0, rounds), "start": grower.start} | fold.output

    def least_seconds(self, rows: int, n_classes: int) -> float:
        return _LEAST_CELL_SECONDS * rows * n_classes

    def for_more_rows(self, params: Params, factor: float) -> Params:
        return params | {"depth": deeper(params["depth"], factor, 10)}

    def _sums(self, models: list[State], outputs: int) -> Predictor:
        return symmetric_sums(models, outputs)

    def _sums_graph(self, x: GraphMatrix, trees: State, outputs: int) -> Value:
        return symmetric_sums_graph(x, trees)

    def _first(self, trees: State, rounds: int, outputs: int) -> State:
        return some_trees(trees, 0, rounds)


def count_borders(rows: int) -> int:
    """Coarser histograms are quicker, and regularise a fit to few rows."""
    return int(np.clip(rows // 50, 24, 254))


def _borders(column: np.ndarray, most: int) -> np.ndarray:
    """Midpoints that part the values about evenly. Missing values lie below them all."""
    values, counts = np.unique(np.where(np.isnan(column), -np.inf, column), return_counts=True)
    below = np.arange(len(values) - 1)
    if len(below) > most:
        # A common value needs only one bin, which leaves more for the others.
        running = np.cumsum(np.minimum(counts, len(column) / most))
        even = running.searchsorted(np.linspace(0, running[-1], most + 1)[1:-1])
        below = np.unique(np.append(even, [0] * int(values[0] == -np.inf))).astype(int)
        below = below[below < len(values) - 1]
    return rounded_down((values[below].astype(float) + values[below + 1]) / 2)


class _Grower:
    """One fit's binned columns, its raw scores for the training rows, and its trees so far."""

    def __init__(self, fold: Fold, params: Params) -> None:
        self._fold, self._params, self._rng = fold, params, np.random.default_rng(fold.seed)
        rows, most = len(fold.y), count_borders(len(fold.y))
        borders = [_borders(column, most) for column in sample(fold.x, _BINNED_ROWS).T]
        self._columns = np.array([at for at, own in enumerate(borders) if len(own)], np.uint32)
        self._bins = np.empty((len(self._columns), rows), np.uint8)
        self._thresholds = np.zeros((len(self._columns), most), np.float32)
        for place, at in enumerate(self._columns):
            column, own = fold.x[:, at], borders[at]
            self._bins[place] = np.where(np.isnan(column), 0, own.searchsorted(column))
            self._thresholds[place, : len(own)] = own
        self._n_borders = np.array([len(borders[at]) for at in self._columns], np.int64)
        self._depth = min(params["depth"], int(self._n_borders.sum()))
        self._targets = np.ascontiguousarray(fold.targets(slice(None))[:, -fold.outputs :])
        self._weight = fold.weight.astype(np.float32)[:, None]
        self.start = _start(fold)
        self._raw = np.tile(self.start.astype(np.float32), (rows, 1))
        self._stats = np.repeat(self._weight, fold.outputs + 1, axis=1)
        self._leaf = np.zeros(rows, np.uint16)
        self._rests_until = np.full(len(self._columns), -1)
        self._splits: list[np.ndarray] = []
        self._values: list[np.ndarray] = []

    def add_tree(self, done: int) -> None:
        from fitsmith.learners.growing import choose_splits

        params, rng, depth, width = self._params, self._rng, self._depth, len(self._columns)
        gradients, curvatures = self._derivatives()
        self._stats[:, :-1] = gradients
        splits = np.zeros((depth, 2), np.int64)
        if depth:
            count = max(math.ceil(params["rsm"] * width), min(_FEWEST_COLUMNS, width))
            columns = np.ascontiguousarray(rng.random((depth, width)).argsort()[:, :count])
            # Splits are random at first, and ever less so as the model grows.
            fading = 1 / (1 + math.exp(min(done * params["learning_rate"], 99)) / len(gradients))
            spread = np.linalg.norm(gradients) / math.sqrt(len(gradients))
            noise = rng.standard_normal(columns.shape, np.float32)
            noise *= params["random_strength"] * fading * spread
            noise[self._rests_until[columns] >= done] = -1e30
            given = self._bins, self._n_borders, self._stats, columns, noise
            choose_splits(*given, params["l2_leaf_reg"], splits, self._leaf)
        steps, masses = self._steps(gradients, curvatures)
        if self._fold.monotone is not None:
            signs = self._fold.monotone[self._columns[splits[:, 0]]]
            steps, are_wasted = _in_order(steps, masses, signs)
            self._rests_until[splits[are_wasted, 0]] = done + _RESTING_TREES
        values = (params["learning_rate"] * steps).astype(np.float32)
        self._raw += values.take(self._leaf, axis=0)
        self._splits.append(splits)
        self._values.append(values)

    def trees(self, first: int = 0) -> State:
        place, border = np.concatenate(self._splits[first:]).T
        return {
            "depths": np.full(len(self._splits) - first, self._depth, np.int32),
            "feature": self._columns[place],
            "threshold": self._thresholds[place, border],
            "values": np.concatenate(self._values[first:]),
        }

    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted loss's slope downhill, and its curvature, for each row and output."""
        raw, y, weight, task = self._raw, self._targets, self._weight, self._fold.task
        if task.is_classification:
            mean = 0.5 + 0.5 * np.tanh(raw / 2) if task.is_binary else to_probabilities(raw)
            return weight * (y - mean), weight * mean * (1 - mean)
        match self._fold.objective:
            case Quantile(level):
                return weight * (np.float32(level) - (y < raw)), weight
            case Tweedie(power):
                mean = bounded_exp(raw)
                scaled = weight * mean ** np.float32(1 - power)
                return scaled * (y - mean), scaled * mean
            case objective if objective == MEAN:
                return weight * (y - raw), weight
        raise NotImplementedError(f"symmetric_boosting has no objective for {self._fold.objective}")

    def _steps(self, gradients: np.ndarray, curvatures: np.ndarray) -> tuple[np.ndarray, ...]:
        """Leaves x outputs: a Newton step or the residuals' quantile, and the weight behind it."""
        from fitsmith.learners.growing import sum_by_leaf

        fold, leaf = self._fold, self._leaf
        sums = np.zeros((2, 1 << self._depth, fold.outputs))
        sum_by_leaf(leaf, gradients, curvatures, sums)
        masses = sums[1] + self._params["l2_leaf_reg"]
        steps = sums[0] / masses
        sizes = np.bincount(leaf, minlength=len(steps))
        if fold.task.is_regression and isinstance(fold.objective, Quantile):
            residuals = fold.y - self._raw[:, 0]
            exact = fold.objective.of_groups(residuals, fold.weight, leaf.astype(int))
            steps[sizes > 0, 0] = exact
        steps[sizes < FEWEST_AVERAGED] = 0
        most = LARGEST_LOG_STEP if fold.objective.log_link else np.inf
        return steps.clip(-most, most), masses


def _in_order(steps: np.ndarray, masses: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Nearby leaf values that go the way of each level's sign, and which levels mostly did not."""
    levels, are_wasted = np.flatnonzero(signs).tolist(), np.zeros(len(signs), bool)

    def sides(leaves: np.ndarray, level: int) -> np.ndarray:
        """Views of those that must be the lower, and of those that must be the higher."""
        return leaves.reshape(-1, 2, 1 << level).swapaxes(0, 1)[:: signs[level]]

    # Pooling each pair that is out of order is an isotonic regression along one level.
    for level in levels:
        (low, high), (low_mass, high_mass) = sides(steps, level), sides(masses, level)
        fall = (low - high) / (low_mass + high_mass)
        are_wasted[level] = np.vdot(fall * low_mass * high_mass, np.abs(low - high)) > 0
        excess = np.maximum(fall, 0)
        low[:] = low - excess * high_mass
        high[:] = high + excess * low_mass
    # That may upset an earlier level. The nearest ordered values above and below settle it.
    above, below = steps.copy(), steps
    for level in levels:
        sides(above, level)[1] = sides(above, level).max(axis=0)
        sides(below, level)[0] = sides(below, level).min(axis=0)
    return (above + below) / 2, are_wasted


def _start(fold: Fold) -> np.ndarray:
    """The best constant's raw scores."""
    if fold.task.is_regression:
        return np.array([fold.objective.start(fold.y, fold.weight)])
    return np.zeros(fold.outputs)
