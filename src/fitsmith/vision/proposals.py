"""Which change to try next: Bayesian optimisation among the leading network's neighbours.

As in Auto-Keras (Jin, Song and Hu, 2019), one Gaussian process models all the networks so far.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fitsmith.optimizers.gp import GPSearch
from fitsmith.runtime.threads import one_thread
from fitsmith.space import Choice, Int, Space
from fitsmith.study import Study, Trial
from fitsmith.vision.architecture import MAX_DEPTH, MAX_WIDTH, WIDTH_STEP, Architecture
from fitsmith.vision.augmentation import FLIPS, STRENGTHS, Augmentation
from fitsmith.vision.plan import Plan

_STARTUP = 4
"""Results before the Gaussian process chooses: about one for each kind of change."""
_MOST_OVERSIZE = 1.6
"""Of the planned cost. A larger network would see too few images in the final training."""
# A short trial cannot show what a network's cost or its augmentation is worth over a long
# training. These penalties, on the logarithm of its loss, stand in for that.
_COST_PENALTY, _STRONGER_PENALTY, _WEAKER_PENALTY, _FLIP_PENALTY = 0.2, 0.02, 0.08, 0.04
_MIRROR_BONUS = 0.1
"""Shoes that all point left lose a little by flips at first, and gain later. Digits lose much."""


@dataclass(frozen=True)
class Design:
    architecture: Architecture
    augmentation: Augmentation

    def changes(self, augment: bool) -> Iterator[tuple[str, Self]]:
        for name, architecture in self.architecture.changes():
            yield name, replace(self, architecture=architecture)
        for name, augmentation in self.augmentation.changes() if augment else ():
            yield name, replace(self, augmentation=augmentation)

    @property
    def config(self) -> dict[str, Any]:
        config = {"strength": self.augmentation.strength, "flips": self.augmentation.flips}
        for i, (_, width, depth, skip) in enumerate(self.architecture.stages()):
            config |= {f"width_{i}": width, f"depth_{i}": depth, f"skip_{i}": skip}
        return config


@dataclass
class Proposal:
    change: str
    design: Design
    trial: Trial


class _AmongOptions(GPSearch):
    """Proposes only from `options`: in their order at first, then by expected improvement."""

    options: np.ndarray

    def _candidates(self) -> Iterator[Iterable[np.ndarray]]:
        units, losses = self.history.results()
        known = ~np.isnan(losses)
        order = np.arange(len(self.options))
        if known.sum() >= self.n_startup:
            with one_thread():
                predict = self._fit(units[known], losses[known])
                worth = self._acquisition(*predict(self.options), predict(units[known])[0].min())
            order = np.argsort(-worth, kind="stable")
        yield self.options[order]


class DesignSampler:
    """A design's loss in the study is its parent's, plus what its change gained or lost."""

    def __init__(
        self, root: Design, plan: Plan, augment: bool, has_learnt: bool, seed: int
    ) -> None:
        """`has_learnt`: whether the root knows the classes well enough to show what flips cost."""
        self._root, self._plan, self._augment = root, plan, augment
        self._may_gain_by_flips = has_learnt and not root.augmentation.flips
        space: dict[str, Any] = {"strength": Int(0, len(STRENGTHS) - 1)}
        space["flips"] = Int(0, len(FLIPS) - 1)
        for i in range(len(root.architecture.widths)):
            space[f"width_{i}"] = Int(WIDTH_STEP, MAX_WIDTH, log=True)
            space |= {f"depth_{i}": Int(1, MAX_DEPTH), f"skip_{i}": Choice([False, True])}
        self._optimizer = _AmongOptions(Space(space), seed, n_startup=_STARTUP)
        self._study = Study(space, lambda *_: self._optimizer, seed)
        self._study.add(root.config, 0.0)
        self.losses = {root: 0.0}

    def ask(self, parent: Design) -> Proposal | None:
        """None if each of its changes has been tried, or would cost too much."""
        most = _MOST_OVERSIZE * max(self._plan.operations, self._cost(self._root))
        options = [
            (name, design)
            for name, design in parent.changes(self._augment)
            if self._cost(design) <= most
        ]
        if not options:
            return None
        # At first: a change that has a bonus, then one of each kind before a second of any.
        kinds = [name.split()[0] for name, _ in options]
        repeats = [kinds[:i].count(kind) for i, kind in enumerate(kinds)]
        plain = [self.handicap(design, parent) > -_MIRROR_BONUS / 2 for _, design in options]
        order = np.lexsort((repeats, plain))
        points = np.array([self._study.space.encode(options[i][1].config) for i in order])
        self._optimizer.options = self._optimizer.cube.units(points)
        if (trial := self._study.ask()) is None:
            return None
        return next(Proposal(*each, trial) for each in options if each[1].config == trial.config)

    def tell(self, proposal: Proposal, parent: Design, loss_ratio: float) -> None:
        """`loss_ratio` is over the parent's loss, after as much further training. NaN if none."""
        loss = self.losses[parent] + math.log(loss_ratio) + self.handicap(proposal.design, parent)
        self._study.tell(proposal.trial, loss)
        self.losses[proposal.design] = loss

    def handicap(self, child: Design, parent: Design) -> float:
        return self._penalty(child) - self._penalty(parent)

    def _cost(self, design: Design) -> float:
        return design.architecture.operations(self._plan.size)

    def _penalty(self, design: Design) -> float:
        ours, first = design.augmentation, self._root.augmentation
        step, flips = ours.strength - first.strength, abs(ours.flips - first.flips)
        return (
            _COST_PENALTY * math.log(self._cost(design) / self._plan.operations) ** 2
            + (_STRONGER_PENALTY if step > 0 else _WEAKER_PENALTY) * step**2
            + (-_MIRROR_BONUS if self._may_gain_by_flips and flips == 1 else _FLIP_PENALTY * flips)
        )
