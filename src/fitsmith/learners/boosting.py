"""What the boosters share: early stopping, and the learning rate."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fitsmith.data.features import State
from fitsmith.graph import GraphMatrix, Value, sum_of_trees
from fitsmith.learners.base import SLOWDOWN, Learner, Params, Predictor, activated
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.graphs import activated_graph
from fitsmith.learners.trees import first_trees, tree_sums
from fitsmith.runtime import clock

TREE_RECIPES = ["means", "codes", "arithmetic", "crosses"]
LARGEST_LOG_STEP = 2.0
"""Caps a leaf under a log link, where one large count would make a Newton step explode."""
TIMED_ROUNDS = 4
"""Rounds that are timed before the learning rate is settled."""
_USUAL_SPAN = 16.0
"""Rounds x learning rate that a fit should be able to afford."""
_MAX_SPAN = 150.0
"""Rounds x learning rate at which a fit ends, if early stopping has not ended it."""
_EVENLY_SPACED = 5
"""About this many first checkpoints are `_LEAST_STEP` apart. Later ones spread out."""
_LEAST_STEP, _STEP_SHARE = 0.4, 0.15
"""Between checkpoints, in rounds x learning rate. The loss changes ever more slowly."""
_LOWEST_RATE, _HIGHEST_RATE = 0.02, 0.25
"""Limits on a changed learning rate: a lower one gains little, and a higher one overshoots."""
_FEWEST_ROUNDS, _TREE_SECONDS, _ROW_SECONDS = 25, 1e-4, 5e-8
"""The shortest useful fit, and the rough cost of one class's tree: fixed, and for each row."""
_WALK_SECONDS = 2e-9
"""To take one row of a batch down one tree."""
_ROWS_PER_BIN, _FEWEST_BINS = 16, 40
"""Coarser histograms are quicker, and regularise a fit to few rows."""
DEEPEST = 12
"""The depth past which more rows do not deepen a tree."""


class Booster(Learner):
    """Its state holds `trees` as arrays and their `start`."""

    bytes_per_output, needs_few_columns = 24, False

    def load(self, states: list[State]) -> Predictor:
        flat = [self.stored(state) for state in states]
        sums = self._sums([state["trees"] for state in flat], states[0]["task"].n_outputs)
        starts = np.array([state["start"] for state in flat])[:, None]
        return lambda x: activated(sums(x) + starts, flat[0])

    def graph(self, state: State, x: GraphMatrix) -> Value:
        sums = self._sums_graph(x, self.stored(state)["trees"], state["task"].n_outputs)
        return activated_graph(sums + state["start"], state)

    def stored(self, state: State) -> State:
        outputs = state["task"].n_outputs
        return state | {"trees": self._first(state["trees"], state["rounds"], outputs)}

    def least_seconds(self, rows: int, n_classes: int) -> float:
        return _FEWEST_ROUNDS * n_classes * (_TREE_SECONDS + _ROW_SECONDS * rows)

    def row_seconds(self, state: State) -> float:
        return _WALK_SECONDS * state["rounds"] * state["task"].n_outputs

    def checkpoint_for_all_rows(self, best: int) -> int:
        """More rows bear about 15% more rounds, which is one checkpoint after the first few."""
        return best + (best >= _EVENLY_SPACED)

    def slower(self, params: Params) -> Params:
        return params | {"learning_rate": max(params["learning_rate"] / SLOWDOWN, _LOWEST_RATE)}

    def _sums(self, models: list[State], outputs: int) -> Predictor:
        return tree_sums(models, outputs)

    def _sums_graph(self, x: GraphMatrix, trees: State, outputs: int) -> Value:
        return sum_of_trees(x, trees, outputs)

    def _first(self, trees: State, rounds: int, outputs: int) -> State:
        return first_trees(trees, rounds * outputs)


def count_bins(rows: int, most: int) -> int:
    return int(np.clip(rows // _ROWS_PER_BIN, _FEWEST_BINS, most))


def deeper(depth: int, factor: float, deepest: int) -> int:
    """Leaves should grow with about the square root of the rows."""
    return max(depth, min(round(depth + math.log2(factor) / 2), deepest))


def checkpoint_rounds(params: Params) -> Iterator[int]:
    """The rounds at which to record checkpoints, spaced alike for any learning rate."""
    span, rounds = 0.0, 0
    while span < _MAX_SPAN:
        span += max(_LEAST_STEP, _STEP_SHARE * span)
        rounds = max(rounds + 1, round(span / params["learning_rate"]))
        yield rounds


def affordable_rate(
    rate: float, round_seconds: float, stopping: EarlyStopping, pace: float = 1.0
) -> float:
    """The learning rate, raised if the fit would otherwise be cut off far from converging."""
    if stopping.last_checkpoint is not None:
        return rate
    rounds = max(stopping.seconds_left / max(round_seconds, 1e-9), 1)
    return max(rate, min(pace * _USUAL_SPAN / rounds, pace * _HIGHEST_RATE))


def boost(
    params: Params,
    stopping: EarlyStopping,
    add_round: Callable[[int], object],
    set_rate: Callable[[float], object],
    predict: Callable[[int], np.ndarray],
    pace: float = 1.0,
) -> None:
    """Add rounds until early stopping ends the fit. `predict` takes the number of rounds so far."""
    done, times = 0, [clock.now()]
    for target in checkpoint_rounds(params):
        while done < target and (done == 0 or stopping.seconds_left > 0):
            add_round(done)
            done += 1
            if done <= TIMED_ROUNDS:
                times.append(clock.now())
            if done == TIMED_ROUNDS:
                rate = affordable_rate(params["learning_rate"], min(np.diff(times)), stopping, pace)
                if not math.isclose(rate, params["learning_rate"]):
                    params["learning_rate"] = rate
                    set_rate(rate)
                    break
        if not stopping.record(lambda: predict(done), rounds=done):  # noqa: B023 (called at once)
            return
