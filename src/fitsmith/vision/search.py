"""The course of a fit: a first network, backbones, growth, and the winner's final training."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fitsmith.runtime.loop import StopReason
from fitsmith.vision.data import Data
from fitsmith.vision.downloads import Download
from fitsmith.vision.final_fit import train_fully
from fitsmith.vision.growth import NetworkGrowth
from fitsmith.vision.hardware import device_named, training_speed
from fitsmith.vision.layout import Layout
from fitsmith.vision.leaderboard import NetworkLeaderboard, OutOfTime, ScoredNetwork
from fitsmith.vision.plan import CPU, GPU, Plan, Recipe
from fitsmith.vision.training import Schedule
from fitsmith.vision.transfer import Transfer

_LEARNING_EXPONENT = 0.28
"""A loss falls about as this power of the images seen, until they have come round too often."""
_USEFUL_EPOCHS = {"convnet": 30, "pretrained": 4}
"""After these, a network has little left to learn from the same images."""
_TUNED_LOSS = 0.7
"""As a share of the head's, from fine-tuning on the same images."""
_PARTNER_LOSS = 1.5
"""As a multiple of the first head's, under which a network from scratch adds to a blend."""
_EARLY_SHARE, _EARLY_SECONDS = 0.05, 0.5
"""A fit that uses all of its time still ends with up to this much left."""


class ImageSearch:
    def __init__(
        self,
        board: NetworkLeaderboard,
        layout: Layout,
        downloads: list[Download],
        augment: bool,
        rng: np.random.Generator,
    ) -> None:
        self.board, self._layout, self._downloads = board, layout, downloads
        self._augment, self._rng, self._budget = augment, rng, board.budget

    def run(self) -> None:
        board = self.board
        # PyTorch does not survive a fork, and uses every core from one process.
        workers = partial(replace(self._budget, slots=1).workers, board.data, inline=True)
        try:
            board.loop.supervise(self._search, workers, lambda _: bool(board.leader), board.news)
        except OutOfTime:
            if board.leader is None:
                raise TimeoutError("The cluster trained no network within the budget.") from None

    def _search(self) -> StopReason:
        board, budget = self.board, self._budget
        compute, recipe = math.inf, CPU
        if not budget.n_models:
            if (probe := board.run(_probe, budget.left)).error:
                raise ValueError(f"PyTorch cannot train here: {probe.error}")
            speed, recipe = probe.value
            compute = speed * max(budget.left, 0.1)
        plan = Plan.of(len(board.data.y), self._layout, compute, board.data.fixed_size, recipe)
        growth = NetworkGrowth(board, plan, self._augment, self._rng)
        root = winner = growth.root()
        generations = growth.generations(winner)
        # While weights are on their way, there is no better use of the time than to search.
        while not (budget.n_models or all(each.ended.is_set() for each in self._downloads)):
            if (grown := next(generations, None)) is None:
                break
            winner = grown

        def finish_convnet(is_partner: bool) -> ScoredNetwork:
            growth.settle_flips(root, winner)
            schedule = _final_schedule(plan, winner)
            return train_fully(board, winner, "final training", schedule, is_partner)

        transfer = self._transfer()
        if any(self._outlook(head) < self._outlook(winner) for head in transfer.heads):
            is_promising = self._outlook(winner) < _PARTNER_LOSS * transfer.heads[0].loss
            transfer.finish(partial(finish_convnet, True) if is_promising else None)
        else:
            # A cluster has workers to spare, and a root that cannot judge flips needs a successor.
            if plan.searches or budget.scheduler or root.result.flips is None:
                for grown in generations:
                    winner = grown
            finish_convnet(False)
        if budget.n_models:
            return "n_trials"
        is_early = budget.left > _EARLY_SHARE * budget.seconds + _EARLY_SECONDS
        return "converged" if is_early else "timeout"

    def _transfer(self) -> Transfer:
        transfer = Transfer(self.board, self._augment, self._rng)
        transfer.try_each(self._downloads)
        if problems := "; ".join(transfer.problems):
            outcome = "" if transfer.heads else " The search was from scratch."
            self.board.notices.append(f"Pretrained weights could not be used: {problems}.{outcome}")
        return transfer

    def _outlook(self, candidate: ScoredNetwork) -> float:
        """The loss that it might reach with all the time that is left."""
        result, kind = candidate.result, candidate.entry.origin
        useful = _USEFUL_EPOCHS[kind] * len(self.board.data.train)
        images = min(result.run.seen + result.speed * self._budget.left, useful)
        loss = candidate.loss * (_TUNED_LOSS if kind == "pretrained" else 1)
        return loss * max(1, images / result.run.seen) ** -_LEARNING_EXPONENT


def _final_schedule(plan: Plan, winner: ScoredNetwork) -> Schedule:
    """Also sets the winner's augmentation. Mixing helps too late to show in a short trial."""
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
