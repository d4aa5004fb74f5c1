"""The training images: decoded once, kept in memory or on disk, and split for validation."""

import math
import shutil
import tempfile
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fitsmith.estimators.validation import GivenRows
from fitsmith.evaluation.splits import assign_folds
from fitsmith.runtime import clock, count_slots
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.printing import counted
from fitsmith.task import Task
from fitsmith.vision.gpu import free_memory, sent
from fitsmith.vision.images import Images
from fitsmith.vision.layout import Layout
from fitsmith.vision.outputs import Classes, Outputs

_READING_SHARE = 0.35
_MEMORY_SHARE = 0.25
_GPU_SHARE = 0.4
"""Of a GPU's free memory, that the images may take. Training needs the rest."""
_CHUNK_BYTES = 2**24
_CHUNK_SECONDS = 0.05
_MOST_UNREADABLE = 0.1
_NAMED = 5


class Pixels:
    """Up to `capacity` images of one shape, in an array or in a temporary file."""

    def __init__(self, shape: tuple[int, int, int], capacity: int, in_memory: bool) -> None:
        self.shape, self._count = shape, 0
        self._array = np.empty((capacity if in_memory else 0, *shape), dtype=np.uint8)
        self._file = None if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
        self._on_gpu: Tensor | None = None
        self._has_tried_gpu = False

    def append(self, images: np.ndarray) -> None:
        if self._file:
            self._file.write(images.tobytes())
        else:
            self._array[self._count : self._count + len(images)] = images
        self._count += len(images)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if not self._file:
            return self._array[rows]
        # Unlike those of a memory map, pages that are read do not count as this process's.
        images = np.empty((len(rows), *self.shape), dtype=np.uint8)
        for image, row in zip(images, rows.tolist(), strict=True):
            self._file.seek(row * image.nbytes)
            self._file.readinto(image.data)
        return images

    def on(self, device: torch.device, rows: np.ndarray) -> Tensor:
        """A GPU with room for all the images gets them once, and keeps them."""
        if device.type == "cuda" and not self._has_tried_gpu:
            self._has_tried_gpu = True
            if self._count * math.prod(self.shape) < _GPU_SHARE * free_memory(device):
                self._on_gpu = self._copied_to(device)
        if (kept := self._on_gpu) is None:
            return sent(self[rows], device)
        return kept.index_select(0, sent(rows, device))

    def leave_gpu(self) -> bool:
        """Send each batch from now on. False if that frees nothing."""
        was_there, self._on_gpu = self._on_gpu is not None, None
        return was_there

    def _copied_to(self, device: torch.device) -> Tensor:
        kept = torch.empty((self._count, *self.shape), dtype=torch.uint8, device=device)
        step = 1 + _CHUNK_BYTES // math.prod(self.shape)
        for start in range(0, self._count, step):
            rows = np.arange(start, min(start + step, self._count))
            kept[start : start + step] = torch.from_numpy(self[rows])
        return kept

    def close(self) -> None:
        self.leave_gpu()
        if self._file:
            self._file.close()


@dataclass
class Data:
    """What every job is given. It goes to each worker once."""

    pixels: Pixels
    y: np.ndarray
    outputs: Outputs
    train: np.ndarray
    valid: np.ndarray
    """In a random order, so that a job short of time can score the first few."""
    device: str | None
    fixed_size: bool = False
    """Whether networks must see the images at the size at which they are kept."""
    given: GivenRows = field(default_factory=lambda: GivenRows(np.arange(0)))
    groups: np.ndarray | None = None
    """Codes from 0. The rows of a group, such as an image's copies, must share a fold."""
    strata: np.ndarray | None = None
    """Of several targets, one number for each row by which folds are stratified."""
    valid_is_given: bool = False
    """If so, nothing may be trained on the validation rows, and only they give the score."""

    def folds(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """A fold for each of these rows. The folds are stratified, and keep each group whole."""
        groups = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        strata = self.y if self.strata is None else self.strata
        return assign_folds(strata[rows], self.outputs.task, groups, count, rng)


def read_data(
    images: Images,
    y: np.ndarray,
    groups: np.ndarray | None,
    layout: Layout,
    budget: Budget,
    device: str | None,
    rng: np.random.Generator,
) -> tuple[Data, list[str]]:
    """As many images as time and space allow, and notices of any that were left out."""
    order = rng.permutation(len(y))
    is_needed = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy() < 2
    order = order[np.argsort(~is_needed, kind="stable")]
    image_bytes, needed = math.prod(layout.shape), int(is_needed.sum())
    room = _MEMORY_SHARE * budget.memory
    in_memory = len(y) * image_bytes <= room or budget.scheduler is not None
    if not in_memory:
        room = shutil.disk_usage(tempfile.gettempdir()).free / 2
    order = order[: max(needed, int(min(room / image_bytes, len(y))))]

    pixels = Pixels(layout.shape, len(order), in_memory)
    span, threads = images.span(layout), count_slots(-1) if budget.scheduler else budget.slots
    deadline = clock.now() + _READING_SHARE * budget.left
    hashes: list[int] = []
    problems: dict[int, str] = {}
    done, chunk = 0, threads
    while done < len(order) and (done < needed or clock.now() < deadline):
        started, rows = clock.now(), order[done : done + chunk]
        batch, unreadable = images.read(rows, layout, span, threads)
        pixels.append(batch)
        hashes += [hash(image.tobytes()) for image in batch]
        problems |= unreadable
        done += len(rows)
        if clock.now() - started < _CHUNK_SECONDS and chunk * image_bytes < _CHUNK_BYTES:
            chunk *= 2

    kept = order[:done][~np.isin(order[:done], list(problems))]
    notices = _unreadable(images, problems, done, set(y[kept]) != set(y))
    if done < len(y):
        limit = "space" if done == len(order) else "time"
        notices.append(f"There was {limit} for {done:,} of the {len(y):,} images, drawn at random.")
    # Without groups, an image and its copies are one, or validation would score on seen images.
    together = pd.factorize(np.array(hashes) if groups is None else groups[kept])[0]
    train, valid = _hold_out(y[kept], together, rng)
    given, outputs = GivenRows.keeping(kept, len(y)), Classes(Task.classification(int(y.max()) + 1))
    return Data(
        pixels, y[kept], outputs, train, valid, device, False, given, together, y[kept]
    ), notices


def _unreadable(
    images: Images, problems: dict[int, str], tried: int, class_lost: bool
) -> list[str]:
    if not problems:
        return []
    is_fatal = class_lost or len(problems) > max(_MOST_UNREADABLE * tried, 2)
    rows = sorted(problems)[:_NAMED]
    named = "; ".join(f"{images.name(row, is_fatal)} ({problems[row]})" for row in rows)
    named += f"; and {len(problems) - len(rows):,} more." if len(problems) > len(rows) else "."
    if is_fatal:
        raise ValueError(f"{len(problems):,} of {tried:,} images cannot be read: {named}")
    return [f"Left out {counted(len(problems), 'unreadable image')}: {named}"]


def _hold_out(
    y: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A fifth of a small set, and less of a large one. No class is held out whole."""
    wanted = min(len(y) / 5, max(1000, len(y) / 25), 10_000)
    task = Task.classification(int(y.max()) + 1)
    folds = assign_folds(y, task, groups, round(len(y) / wanted), rng)
    for fold in np.unique(folds):
        is_valid = folds == fold
        untrained = ~np.isin(y, y[~is_valid])
        is_valid &= ~np.isin(groups, groups[untrained])
        if is_valid.any():
            return np.flatnonzero(~is_valid), rng.permutation(np.flatnonzero(is_valid))
    raise ValueError(
        "Validation needs a class with two different images at least, in different groups if "
        "there are groups."
    )
