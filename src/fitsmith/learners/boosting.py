"""What the three boosting libraries share: when to look at the loss, and how fast to learn."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from fitsmith.learners.base import THOROUGH, Learner, Params, Watch

TREE_RECIPES = ["means", "codes", "arithmetic", "crosses"]
TIMED_ROUNDS = 4
"""Rounds that are timed before the learning rate is settled."""
_USUAL_SPAN = 16.0
"""Rounds x learning rate that a fit should be able to afford."""
_MAX_SPAN = 150.0


class Booster(Learner):
    def thorough(self, params: Params) -> Params:
        return params | {"learning_rate": max(params["learning_rate"] / THOROUGH, 0.02)}


def checkpoints(params: Params) -> Iterator[int]:
    """Rounds at which to record a stage. They are alike in progress at any learning rate."""
    span, rounds = 0.0, 0
    while span < _MAX_SPAN:
        span += max(0.4, 0.15 * span)
        rounds = max(rounds + 1, round(span / params["learning_rate"]))
        yield rounds


def affordable_rate(rate: float, round_seconds: float, watch: Watch, pace: float = 1.0) -> float:
    """The learning rate, raised if the fit would otherwise be cut off far from converging."""
    if watch.last_stage is not None:
        return rate
    rounds = max(watch.seconds_left / max(round_seconds, 1e-9), 1)
    return max(rate, min(pace * _USUAL_SPAN / rounds, pace * 0.25))


def boost(
    params: Params,
    watch: Watch,
    add_round: Callable[[int], object],
    set_rate: Callable[[float], object],
    predict: Callable[[int], np.ndarray],
) -> None:
    """Add rounds until the watch says stop. `predict` takes the number of rounds so far."""
    done, times = 0, [time.monotonic()]
    for target in checkpoints(params):
        while done < target and (done == 0 or watch.seconds_left > 0):
            add_round(done)
            done += 1
            if done <= TIMED_ROUNDS:
                times.append(time.monotonic())
            if done == TIMED_ROUNDS:
                rate = affordable_rate(params["learning_rate"], min(np.diff(times)), watch)
                if not math.isclose(rate, params["learning_rate"]):
                    params["learning_rate"] = rate
                    set_rate(rate)
                    break
        if not watch.record(lambda: predict(done), rounds=done):  # noqa: B023 (called at once)
            return
