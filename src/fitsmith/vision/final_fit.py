"""The winner's long training. Near its end the network is scored, and then given every image."""

import copy
import math
from dataclasses import replace

import numpy as np

from fitsmith.vision.leaderboard import NetworkLeaderboard, ScoredNetwork
from fitsmith.vision.training import Run, Schedule, allowed_jitters, train

_STINT_SECONDS, _UNTIMED_STINT = 10, 0.25
"""Training comes in stints, between which it is shown and can be kept."""
_SCORING_SHARE = 0.015
"""Of the time, for scores on the way. They only matter if the fit is interrupted."""
_GIVEN_SCORING_SHARE = 0.15
"""Of the time, at most, so that all the validation images that a user gave are scored."""
_CLOSING_SECONDS, _TARGET_SECONDS, _CLOSING_SHARE = 0.1, 0.03, 0.003
"""Kept back for calibration and the record, and for each further target's."""
_LAST_SCORING, _MOST_HELD_OUT = 0.96, 0.2
"""Of the schedule: the held-out images need some of it while the learning rate is above zero."""
_JITTER_CHECKS = 0.25, 0.55
"""Of the schedule. As predicted values get more precise, a slighter change to them matters."""
_IMAGES_PER_CHECKED, _CHECKED_ROWS = 80, (50, 500)
"""The checks then take about a twentieth of the time."""
_LONGEST_STINT = 1.3
"""A short remainder joins the stint before it, as each has a fixed cost."""


def train_fully(
    board: NetworkLeaderboard,
    parent: ScoredNetwork,
    change: str,
    schedule: Schedule,
    is_partner: bool = False,
) -> ScoredNetwork:
    """The trained network, or its rival if that is clearly better.

    The rival is the leader. But a partner for a blend is finished even if it is behind the leader,
    so its rival is its parent.
    """
    data, rival = board.data, parent if is_partner else board.leader or parent
    if board.budget.left <= 0:
        return rival
    # The larger the share that was held out, the more of the schedule it should be part of.
    scored_at = _LAST_SCORING - min(len(data.valid) / len(data.y), _MOST_HELD_OUT)
    # Intervals and the last adjustment hold only for the very network whose errors were measured.
    if data.valid_is_given or data.outputs.task.is_regression:
        return _train_held_out(board, parent, rival, change, schedule, 1)[1]
    run, leader = _train_held_out(board, parent, rival, change, schedule, scored_at)
    if leader.result.refit or board.budget.left <= 0:
        return leader
    if run is None or leader is rival:
        run = leader.result.run.branch()
        run.progress = scored_at
        schedule = replace(schedule, images=run.seen, sizes=(run.network.size,))
    run.admit(data.valid)
    outcome = board.run(train, run, schedule, 1, _seconds_left(board))
    leader.entry.seconds += outcome.seconds
    leader.entry.ended = board.budget.elapsed
    if outcome.error:
        board.notices.append(f"Training on the validation images failed: {outcome.error}")
    else:
        leader.result.refit = outcome.value.run.network
    return leader


def _train_held_out(
    board: NetworkLeaderboard,
    parent: ScoredNetwork,
    rival: ScoredNetwork,
    change: str,
    schedule: Schedule,
    end: float,
) -> tuple[Run | None, ScoredNetwork]:
    """The run unless it failed, and its last scored network unless the rival is clearly better."""
    budget, kept = board.budget, rival
    entry, run = board.enter(parent.entry.origin, change, parent), parent.result.run.branch()
    task, checks = board.data.outputs.task, list(_JITTER_CHECKS)
    if task.is_regression or task.has_several_targets:  # a patch has no fair share of such targets
        run.augmentation = replace(run.augmentation, mixes=False)
    if task.is_regression and run.augmentation.strength:
        _drop_harmful_jitters(board, run, schedule, is_trained=False)
    run.network.mirrored = entry.origin == "convnet" and run.augmentation.flips > 0
    run.network.shifted = schedule.averages_shifts and not task.is_regression
    n_compared = np.isin(parent.rows, board.data.valid).sum()
    n_scored = max(n_compared, board.rows_to_score(schedule.steps * schedule.batch / 3))
    speed, last_scored = parent.result.speed, budget.elapsed
    if board.data.valid_is_given:
        affordable = _GIVEN_SCORING_SHARE * 3 * speed * _seconds_left(board)
        n_scored = int(np.clip(affordable, n_scored, len(board.data.valid)))
    while run.progress < end:
        last_scoring = n_scored / (3 * speed) if end == 1 else 0  # no later stint makes up for it
        seconds_for_all = max(_seconds_left(board) - last_scoring, 1e-3) / (1 - run.progress)
        stint = _STINT_SECONDS / min(seconds_for_all, schedule.images / speed)
        stint = _UNTIMED_STINT if budget.n_models else stint
        until = run.progress + stint if run.progress + _LONGEST_STINT * stint < end else end
        checks = checks if task.is_regression and run.augmentation.jitters else []
        until = min([until, *checks])
        is_due = _SCORING_SHARE * (budget.elapsed - last_scored) > n_scored / (3 * speed)
        is_scored = until == end or is_due or budget.n_models is not None
        seconds = seconds_for_all * (until - run.progress)
        outcome = board.run(train, run, schedule, until, seconds, n_scored * is_scored)
        candidate = board.record(entry, outcome)
        if outcome.error:
            board.notices.append(f"The final training failed: {outcome.error}")
            return None, kept
        run, speed = outcome.value.run, outcome.value.speed
        if checks and run.progress >= checks[0]:
            checks.pop(0)
            _drop_harmful_jitters(board, run, schedule, is_trained=True)
        if candidate:
            last_scored = budget.elapsed
            candidate.result.run = replace(run, network=copy.deepcopy(run.network), descent=None)
            replaced, kept = kept, rival if board.is_surely_worse(candidate, rival) else candidate
            if board.leader is replaced:
                board.leader = kept
            else:
                board.consider(kept)
    return run, kept


def _drop_harmful_jitters(
    board: NetworkLeaderboard, run: Run, schedule: Schedule, is_trained: bool
) -> None:
    n_rows = int(np.clip(schedule.steps * schedule.batch / _IMAGES_PER_CHECKED, *_CHECKED_ROWS))
    outcome = board.run(allowed_jitters, run, n_rows, is_trained)
    run.augmentation = outcome.value or replace(run.augmentation, strength=0)


def _seconds_left(board: NetworkLeaderboard) -> float:
    if (budget := board.budget).n_models:
        return math.inf
    closing = _CLOSING_SECONDS + _TARGET_SECONDS * (board.data.outputs.task.n_targets - 1)
    return max(budget.left - closing - _CLOSING_SHARE * budget.seconds, 1e-3)
