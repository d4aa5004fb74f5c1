"""Training by the clock, and scoring. Functions that take `data` first are jobs for workers."""

import copy
import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fitsmith.runtime import Pruner, clock
from fitsmith.vision.augmentation import JITTERS, Augmentation
from fitsmith.vision.data import Data
from fitsmith.vision.descent import Descent
from fitsmith.vision.flips import harmless_flips, harmless_jitters
from fitsmith.vision.gpu import OUT_OF_MEMORY, Stepper, sent
from fitsmith.vision.hardware import device_named, working_on
from fitsmith.vision.layout import Size
from fitsmith.vision.network import Network
from fitsmith.vision.outputs import Outputs
from fitsmith.vision.scoring import losses, score

_WARM_UP, _COOL_DOWN = 0.03, 0.75
"""Shares of a schedule."""
SMALLEST_PART = 4
"""Of a batch, in images. Batch normalisation needs a few."""
_PARTS_BESIDE_IMAGES = 4
"""If a batch must be split further than this, the GPU's copy of the images makes room first."""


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
    averages_shifts: bool = False
    """Whether the finished network's predictions do."""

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
    parts: int = 1
    """Into which a batch is split to fit in a GPU's memory. Their gradients are added up."""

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
    predictions: np.ndarray | None = None
    """For `rows`, or else for the first of the validation rows."""
    speed: float = math.nan
    """Training images a second."""
    setup: float = 0.0
    """Seconds that a GPU took to get ready, which `speed` leaves out."""
    halfway: float = math.nan
    """A trial's loss there."""
    flips: int | None = 0
    """How many kinds of them the network is indifferent to. None if it cannot tell yet."""
    refit: Network | None = None
    """The same, fitted to the validation rows too."""
    rows: np.ndarray | None = None

    @property
    def final_network(self) -> Network:
        return self.refit or self.run.network


def train(
    data: Data,
    run: Run,
    schedule: Schedule,
    until: float,
    seconds: float,
    n_scored: int = 0,
    setup_is_free: bool = False,
) -> Result:
    """Take the run to progress `until`, by the count of images or by the clock if that is ahead."""
    network, pace, seen = run.network, _Pace(seconds, setup_is_free), run.seen
    descent = run.descent = run.descent or Descent(network.rates(schedule.steps))
    with working_on(network, device_named(data.device)):
        descent.to(network.device)
        network.train()
        while run.progress < until:
            try:
                _train_at_one_size(data, run, descent, schedule, until, pace)
            except torch.OutOfMemoryError:
                if not _make_room(data, run, schedule.batch):
                    raise MemoryError(OUT_OF_MEMORY) from None
        speed = (run.seen - seen) / max(pace.elapsed - pace.setup, 1e-9)
        descent.to(torch.device("cpu"))
        if not torch.stack([each.sum() for each in network.parameters()]).isfinite().all():
            raise ArithmeticError("training diverged")
        predictions = score(data, network, n_scored) if n_scored else None
        return Result(run, predictions, speed, pace.setup)


class _Pace:
    """Spreads what is left of a schedule over the time that is left."""

    def __init__(self, seconds: float, setup_is_free: bool) -> None:
        self._seconds, self._setup_is_free, self._started = (
            seconds,
            setup_is_free,
            clock.now(),
        )
        self._last = self.setup = 0.0

    @property
    def elapsed(self) -> float:
        return clock.now() - self._started

    def share_used(self, was_setup: bool, queued: int) -> float:
        """By the step just taken, of the time that was left. Setting up skips no learning rate."""
        now = self.elapsed
        took, self._last = now - self._last, now
        self.setup += took * was_setup
        left = self._seconds + self.setup * self._setup_is_free - now
        if was_setup:
            return float(left <= 0)
        return took / max(left + took * (0.5 - queued), 1e-9)


def _train_at_one_size(
    data: Data, run: Run, descent: Descent, schedule: Schedule, until: float, pace: _Pace
) -> None:
    size = run.network.size = schedule.size(run.progress)
    stepper = Stepper(
        partial(_learn, data.outputs, run, descent), run.network.device, run.network.is_replayable
    )
    while run.progress < until and schedule.size(run.progress) == size:
        was_setup = stepper.needs_setup
        _step(data, run, schedule, stepper)
        by_clock = pace.share_used(was_setup, stepper.queued) * (until - run.progress)
        run.progress = min(until, run.progress + max(schedule.batch / schedule.images, by_clock))
        if until - run.progress < 1e-9:  # only rounding is left
            run.progress = until
    stepper.wait()


def _step(data: Data, run: Run, schedule: Schedule, stepper: Stepper) -> None:
    """Everything that differs from step to step is drawn here, and handed over as tensors."""
    device, rows = run.network.device, run.next_rows(data, schedule.batch)
    draws = run.augmentation.draw(rows + run.epoch, run.rng)
    share = np.array([schedule.rate(run.progress)], dtype=np.float32)
    arrays = data.outputs.targets(data.y[rows]), draws, share
    stepper(data.pixels.on(device, rows), *(sent(array, device) for array in arrays))


def _learn(
    outputs: Outputs,
    run: Run,
    descent: Descent,
    pixels: Tensor,
    truth: Tensor,
    draws: Tensor,
    share: Tensor,
) -> None:
    """Nothing here may wait for a GPU or depend on a tensor's values, as it becomes a graph."""
    network = run.network
    network.zero_grad()
    parts = (whole.tensor_split(run.parts) for whole in (pixels, truth, draws))
    for some_pixels, targets, some_draws in zip(*parts, strict=True):
        images, borrowed = run.augmentation.apply(network.as_input(some_pixels), some_draws)
        if borrowed is not None:
            targets = targets.lerp(targets.roll(1, 0), borrowed[:, None])
        with torch.enable_grad():
            loss = outputs.training_losses(network(images), targets, network.smoothing)
            (loss.sum() / len(truth)).backward()
    descent.step(network, share[0])


def _make_room(data: Data, run: Run, batch: int) -> bool:
    """After a GPU has run out of memory. False if nothing is left to give up."""
    run.network.zero_grad()
    can_split = batch // (2 * run.parts) >= SMALLEST_PART
    if (run.parts >= _PARTS_BESIDE_IMAGES or not can_split) and data.pixels.leave_gpu():
        return True
    run.parts *= 1 + can_split
    return can_split


def trial(
    data: Data, run: Run, schedule: Schedule, seconds: float, n_scored: int, should_stop: Pruner
) -> Result:
    """A short schedule, which reports its loss halfway and may be pruned there."""
    result = train(data, run, schedule, 0.5, seconds / 2, n_scored)
    halfway = float(losses(data, result.predictions).mean())
    if not should_stop(halfway):
        result = train(data, run, schedule, 1, seconds / 2, n_scored)
    result.halfway = halfway
    return result


def first_trial(
    data: Data, run: Run, schedule: Schedule, seconds: float, n_scored: int, augment: bool
) -> Result:
    """A GPU's first step can take seconds, which would leave none to train in."""
    task = data.outputs.task
    harmful = frozenset(JITTERS if task.is_regression else ())  # until they are tested
    has_fixed_flips = task.is_regression or task.has_several_targets
    run.augmentation = replace(run.augmentation, harmful=harmful, has_fixed_flips=has_fixed_flips)
    result = train(data, run, schedule, 1, seconds, n_scored, setup_is_free=True)
    if augment and result.predictions is not None:
        result.flips = allowed_flips(data, run.network, result.predictions)
        run.augmentation = replace(run.augmentation, flips=result.flips or 0)
        if task.is_regression:
            run.augmentation = allowed_jitters(data, run, n_scored, False)
    return result


def allowed_flips(data: Data, network: Network, predictions: np.ndarray) -> int | None:
    with working_on(network, device_named(data.device)):
        return harmless_flips(data, network, predictions)


def allowed_jitters(data: Data, run: Run, n_rows: int, is_trained: bool) -> Augmentation:
    with working_on(run.network, device_named(data.device)):
        predictions = score(data, run.network, n_rows)
        return harmless_jitters(data, run.network, predictions, run.augmentation, is_trained)
