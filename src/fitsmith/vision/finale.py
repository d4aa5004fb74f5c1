"""The winner's long training. Near its end the network is scored, and then given every image."""

import copy
import math
from dataclasses import replace

from fitsmith.runtime.budget import Budget
from fitsmith.vision.contest import Candidate, Contest
from fitsmith.vision.training import Run, Schedule, train

_STINT_SECONDS, _UNTIMED_STINT = 10, 0.25
"""Training comes in stints, between which it is shown and can be kept."""
_SCORING_SHARE = 0.015
_CLOSING_SECONDS, _CLOSING_SHARE = 0.1, 0.003


def train_fully(contest: Contest, parent: Candidate, change: str, schedule: Schedule) -> None:
    data, rival = contest.data, contest.leader or parent
    if contest.budget.left <= 0:
        return
    # The larger the share that was held out, the more of the schedule it should be part of.
    scored_at = 0.96 - min(len(data.valid) / len(data.y), 0.2)
    run = _train_held_out(contest, parent, change, schedule, scored_at)
    leader = contest.leader or rival
    if leader.result.refit or contest.budget.left <= 0:
        return
    if run is None or leader is rival:
        run = leader.result.run.branch()
        run.progress = scored_at
        schedule = replace(schedule, images=run.seen, sizes=(run.network.size,))
    run.admit(data.valid)
    outcome = contest.run(train, run, schedule, 1, _seconds_left(contest.budget))
    leader.row["seconds"] += outcome.seconds
    leader.row["ended"] = contest.budget.elapsed
    if outcome.error:
        contest.notices.append(f"Training on the validation images failed: {outcome.error}")
    else:
        leader.result.refit = outcome.value.run.network


def _train_held_out(
    contest: Contest, parent: Candidate, change: str, schedule: Schedule, end: float
) -> Run | None:
    """None if it failed. It takes the lead whenever it is scored, unless it is surely worse."""
    budget, rival = contest.budget, contest.leader or parent
    row, run = contest.enter(parent.row["origin"], change, parent), parent.result.run.branch()
    run.network.mirrored = row["origin"] == "convnet" and run.augmentation.flips > 0
    run.network.shifted = schedule.averages_shifts
    n_scored = max(len(parent.losses), contest.rows_to_score(schedule.steps * schedule.batch / 3))
    speed, last_scored = parent.result.speed, budget.elapsed
    while run.progress < end:
        seconds_for_all = _seconds_left(budget) / (1 - run.progress)
        stint = _STINT_SECONDS / min(seconds_for_all, schedule.images / speed)
        stint = _UNTIMED_STINT if budget.n_models else stint
        until = run.progress + stint if run.progress + 1.3 * stint < end else end
        is_due = _SCORING_SHARE * (budget.elapsed - last_scored) > n_scored / (3 * speed)
        is_scored = until == end or is_due or budget.n_models is not None
        seconds = seconds_for_all * (until - run.progress)
        outcome = contest.run(train, run, schedule, until, seconds, n_scored * is_scored)
        candidate = contest.record(row, outcome)
        if outcome.error:
            contest.notices.append(f"The final training failed: {outcome.error}")
            return None
        run, speed = outcome.value.run, outcome.value.speed
        if candidate:
            last_scored = budget.elapsed
            candidate.result.run = replace(run, network=copy.deepcopy(run.network), descent=None)
            contest.leader = rival if contest.is_surely_worse(candidate, rival) else candidate
    return run


def _seconds_left(budget: Budget) -> float:
    if budget.n_models:
        return math.inf
    return max(budget.left - _CLOSING_SECONDS - _CLOSING_SHARE * budget.seconds, 1e-3)
