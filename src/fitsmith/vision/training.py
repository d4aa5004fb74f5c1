"""Training by the clock, and scoring. Functions that take `data` first are jobs for workers."""

import copy
import math
import time
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch.nn import functional as F

from fitsmith.evaluation.blend import sharpen
from fitsmith.evaluation.calibration import fit_power
from fitsmith.evaluation.losses import LOG
from fitsmith.vision.augmentation import MIRRORS, Augmentation
from fitsmith.vision.data import Data
from fitsmith.vision.descent import Descent
from fitsmith.vision.hardware import device_named, working_on
from fitsmith.vision.layout import Size
from fitsmith.vision.network import Network

_WARM_UP, _COOL_DOWN = 0.03, 0.75
"""Shares of a schedule."""
_FLIP_LIMITS = ((2.5, 0.25, 0), (1.0, 0.1, 1.5))
"""What each kind of flip may cost: in standard errors, and as a share of the lead over guessing
once so many standard errors are added. Few images can be turned upside down, so that needs proof.
"""


@dataclass(frozen=True)
class Schedule:
    """One cycle of the learning rate. Progress through it runs from 0 to 1."""

    images: float
    """The most that it may take."""
    steps: float
    """About how many the whole training has, which sets the rates."""
    batch: int
    sizes: tuple[Size, ...]
    """Of the images, each for an equal part."""

    def rate(self, progress: float) -> float:
        return min(0.2 + progress / _WARM_UP, 1, (1 - progress) / _COOL_DOWN)

    def size(self, progress: float) -> Size:
        return self.sizes[int(progress * len(self.sizes))]


@dataclass
class Run:
    """A network in training, with its place among the images and in its schedule."""

    network: Network
    augmentation: Augmentation
    rng: np.random.Generator
    queue: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    """The rows that are left of this epoch."""
    epoch: int = 0
    seen: int = 0
    """Images, by this network and its ancestors."""
    sees_all: bool = False
    progress: float = 0.0
    descent: Descent | None = None

    def branch(self, network: Network | None = None) -> Self:
        """The start of a new schedule, which leaves this run as it is. Branches get equal rows."""
        network = copy.deepcopy(self.network) if network is None else network
        return replace(self, network=network, rng=copy.deepcopy(self.rng), progress=0, descent=None)

    def admit(self, rows: np.ndarray) -> None:
        """Train on the held-out rows too from now on, and on each of them soon."""
        soon, later = np.split(self.queue, [len(rows)])
        self.queue = np.concatenate([self.rng.permutation(np.concatenate([rows, soon])), later])
        self.sees_all = True

    def next_rows(self, data: Data, count: int) -> np.ndarray:
        while len(self.queue) < count:
            rows = self.rng.permutation(len(data.y) if self.sees_all else data.train)
            self.queue, self.epoch = np.concatenate([self.queue, rows]), self.epoch + 1
        rows, self.queue = np.split(self.queue, [count])
        self.seen += count
        return rows


@dataclass
class Result:
    run: Run
    chances: np.ndarray | None = None
    """For the first of the validation rows."""
    speed: float = math.nan
    """Training images a second."""
    halfway: float = math.nan
    """A trial's loss there."""
    flips: int = 0
    """How many kinds of them the network is indifferent to."""
    refit: Network | None = None
    """The same, fitted to the validation rows too."""


def train(
    data: Data, run: Run, schedule: Schedule, until: float, seconds: float, n_scored: int = 0
) -> Result:
    """Take the run to progress `until`, by the count of images or by the clock if that is ahead."""
    network, started = run.network, time.monotonic()
    run.descent = run.descent or Descent(network.rates(schedule.steps))
    first, seen, step_seconds = run.progress, run.seen, 0.0
    with working_on(network, device_named(data.device)):
        run.descent.to(network.device)
        network.train()
        while run.progress < until:
            before = time.monotonic()
            _step(data, run, run.descent, schedule)
            now = time.monotonic()
            step_seconds = now - before
            spent = (now - started + step_seconds / 2) / max(seconds, 1e-9)
            by_count = (run.seen - seen) / schedule.images
            run.progress = min(until, first + max(by_count, spent * (until - first)))
        speed = (run.seen - seen) / max(time.monotonic() - started, 1e-9)
        run.descent.to(torch.device("cpu"))
        if not all(parameter.isfinite().all() for parameter in network.parameters()):
            raise ArithmeticError("training diverged")
        return Result(run, score(data, network, n_scored) if n_scored else None, speed)


def _step(data: Data, run: Run, descent: Descent, schedule: Schedule) -> None:
    network, rows = run.network, run.next_rows(data, schedule.batch)
    network.size = schedule.size(run.progress)
    images = run.augmentation.apply(network.as_input(data.pixels[rows]), rows + run.epoch, run.rng)
    truth = torch.from_numpy(data.y[rows]).to(network.device, torch.int64)
    with torch.enable_grad():
        F.cross_entropy(network(images), truth, label_smoothing=network.smoothing).backward()
    descent.step(network, schedule.rate(run.progress))


def trial(
    data: Data, run: Run, schedule: Schedule, seconds: float, n_scored: int, bar: float
) -> Result:
    """A short schedule, given up halfway if the loss there is above the bar."""
    result = train(data, run, schedule, 0.5, seconds / 2, n_scored)
    halfway = float(losses(data, result.chances).mean())
    if halfway <= bar:
        result = train(data, run, schedule, 1, seconds / 2, n_scored)
    result.halfway = halfway
    return result


def first_trial(
    data: Data, run: Run, schedule: Schedule, seconds: float, n_scored: int, may_flip: bool
) -> Result:
    result = train(data, run, schedule, 1, seconds, n_scored)
    if may_flip:
        with working_on(run.network, device_named(data.device)):
            result.flips = harmless_flips(data, run.network, result.chances, n_scored)
    return result


def score(data: Data, network: Network, n_rows: int, mirror: int | None = None) -> np.ndarray:
    """Chances for the first validation rows, flipped along the axis `mirror` of a batch."""
    batches = (data.pixels[rows] for rows in network.batches(data.valid[:n_rows]))
    if mirror is not None:
        batches = (np.flip(pixels, mirror - 1).copy() for pixels in batches)
    return np.concatenate([network.chances(pixels) for pixels in batches])


def losses(data: Data, chances: np.ndarray | None, like: np.ndarray | None = None) -> np.ndarray:
    """Each validation row's log loss, at the temperature that suits these chances or `like`."""
    if chances is None:
        raise ValueError("the network was not scored")
    y = data.y[data.valid[: len(chances)]]
    power = fit_power(y, chances if like is None else like, np.ones(len(y)))
    return LOG.by_row(y, sharpen(chances, power))


def harmless_flips(data: Data, network: Network, chances: np.ndarray | None, n_rows: int) -> int:
    """A network that never saw a flip does as well on flipped images only if they are as likely."""
    chances = None if chances is None else chances[:n_rows]
    upright = losses(data, chances)
    shares = np.bincount(data.y[data.train]) / len(data.train)
    lead = -np.log(shares[data.y[data.valid[: len(upright)]]]).mean() - upright.mean()
    for kinds, (axis, (errors, share, doubt)) in enumerate(zip(MIRRORS, _FLIP_LIMITS, strict=True)):
        costs = losses(data, score(data, network, len(upright), axis), chances) - upright
        cost, error = costs.mean(), costs.std() / len(costs) ** 0.5
        if cost + doubt * error >= share * lead or cost > max(errors * error, 0.005):
            return kinds
    return len(MIRRORS)
