"""The course of a fit: a first network, backbones, growth, and the winner's final training."""

import math
import warnings
from dataclasses import replace

import numpy as np

from fitsmith.estimators.record import (
    CLUSTER_LOST,
    COUNT_REACHED,
    INTERRUPTED,
    LOST_CLUSTER_NOTICE,
    TIME_UP,
)
from fitsmith.runtime import ClusterError
from fitsmith.vision.contest import Candidate, Contest, OutOfTime
from fitsmith.vision.data import Data
from fitsmith.vision.downloads import Download
from fitsmith.vision.finale import train_fully
from fitsmith.vision.growth import Growth
from fitsmith.vision.hardware import device_named, training_speed
from fitsmith.vision.layout import Layout
from fitsmith.vision.plan import CPU, GPU, Plan, Recipe
from fitsmith.vision.training import Schedule
from fitsmith.vision.transfer import best_head, complete_head, fine_tuning, wait_for

_LEARNING_EXPONENT = 0.28
"""A loss falls about as this power of the images seen, until they have come round too often."""
_TELLING_EPOCHS = {"convnet": 30, "pretrained": 4}
_TUNED_LOSS = 0.7
"""As a share of the head's, from fine-tuning on the same images."""


class Search:
    def __init__(
        self,
        contest: Contest,
        layout: Layout,
        downloads: list[Download],
        augment: bool,
        rng: np.random.Generator,
    ) -> None:
        self.contest, self._layout, self._downloads = contest, layout, downloads
        self._augment, self._rng, self._budget = augment, rng, contest.budget
        self.ending = TIME_UP

    def run(self) -> None:
        contest = self.contest
        try:
            # PyTorch does not survive a fork, and uses every core from one process.
            budget = replace(self._budget, slots=1)
            with budget.workers(contest.data, inline=True) as contest.workers:
                self._search()
        except KeyboardInterrupt:
            if contest.leader is None:
                raise
            self.ending = INTERRUPTED
        except ClusterError as error:
            if contest.leader is None:
                raise
            self.ending = CLUSTER_LOST
            contest.notices.append(LOST_CLUSTER_NOTICE)
            warnings.warn(str(error), stacklevel=4)
        except OutOfTime:
            if contest.leader is None:
                raise TimeoutError("The cluster trained no network within the budget.") from None

    def _search(self) -> None:
        contest, budget = self.contest, self._budget
        compute, recipe = math.inf, CPU
        if not budget.n_models:
            if (probe := contest.run(_probe, budget.left)).error:
                raise ValueError(f"PyTorch cannot train here: {probe.error}")
            speed, recipe = probe.value
            compute = speed * max(budget.left, 0.1)
        plan = Plan.of(len(contest.data.y), self._layout, compute, contest.data.fixed_size, recipe)
        growth = Growth(contest, plan, self._augment, self._rng)
        root = winner = growth.root()
        generations = growth.generations(winner)
        # While weights are on their way, there is no better use of the time than to search.
        while not (budget.n_models or all(each.ended.is_set() for each in self._downloads)):
            if (grown := next(generations, None)) is None:
                break
            winner = grown
        head = self._transfer()
        if head and self._outlook(head) >= self._outlook(winner):
            head = None
        if head and (tuning := fine_tuning(head, contest, self._augment)):
            train_fully(contest, head, "fine-tuned", tuning)
        elif head and head is contest.leader:
            complete_head(head, contest)
        else:
            for grown in generations:
                winner = grown
            growth.settle_flips(root, winner)
            train_fully(contest, winner, "final training", _final_schedule(plan, winner))
        if budget.n_models:
            self.ending = COUNT_REACHED
        elif budget.left > 0.05 * budget.seconds + 0.5:
            self.ending = "no further training was worth the time left"

    def _transfer(self) -> Candidate | None:
        if not (downloads := self._downloads):
            return None
        wait_for(downloads, self.contest)
        head, problems = best_head(downloads, self.contest, self._augment, self._rng)
        if problems:
            outcome = "" if head else " The search was from scratch."
            notice = f"Pretrained weights could not be used: {'; '.join(problems)}.{outcome}"
            self.contest.notices.append(notice)
        return head

    def _outlook(self, candidate: Candidate) -> float:
        """The loss that it might reach with all the time that is left."""
        result, kind = candidate.result, candidate.row["origin"]
        useful = _TELLING_EPOCHS[kind] * len(self.contest.data.train)
        images = min(result.run.seen + result.speed * self._budget.left, useful)
        loss = candidate.loss * (_TUNED_LOSS if kind == "pretrained" else 1)
        return loss * max(1, images / result.run.seen) ** -_LEARNING_EXPONENT


def _final_schedule(plan: Plan, winner: Candidate) -> Schedule:
    """Also sets the winner's augmentation. Mixing pays too late for a short trial to judge it."""
    run = winner.result.run
    if run.augmentation.is_strongest and plan.epochs >= plan.recipe.mixes_from_epochs:
        run.augmentation = replace(run.augmentation, mixes=True)
    averages_shifts = plan.recipe.averages_shifts and run.augmentation.strength > 0
    steps = plan.images / plan.batch
    return Schedule(plan.most_images, steps, plan.batch, plan.sizes, averages_shifts)


def _probe(data: Data, budget: float) -> tuple[float, Recipe]:
    """A worker's operations a second, and the recipe for its device."""
    device = device_named(data.device)
    return training_speed(device, budget), GPU if device.type == "cuda" else CPU
