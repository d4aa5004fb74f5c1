"""The training images: decoded once, kept in memory or on disk, and split for validation."""

import math
import shutil
import tempfile
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fitsmith.data.images.layout import Layout
from fitsmith.estimators.validation import GivenRows
from fitsmith.evaluation.splits import assign_folds
from fitsmith.runtime import clock, count_slots
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.printing import counted
from fitsmith.task import Task
from fitsmith.vision.gpu import free_memory, sent
from fitsmith.vision.images import Images
from fitsmith.vision.outputs import Classes, Outputs

_READING_SHARE = 0.35
_MEMORY_SHARE = 0.25
_GPU_SHARE = 0.4
"""Of a GPU's free memory, that the images may take. Training needs the rest."""
_CHUNK_BYTES = 2**24
_CHUNK_SECONDS = 0.05
_MOST_UNREADABLE = 0.1
_NAMED = 5
_NEEDED_VALUES = 20
"""Images of a regression that are read however short the time."""
_FEW_SHARED = 0.05
"""Of given validation images. Many collections hold a few copies, which move no score."""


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


@dataclass(frozen=True)
class GivenImages:
    """Images that have not been decoded yet."""

    images: Images
    y: np.ndarray
    strata: np.ndarray
    """`y`, or of several targets one number for each row."""
    rows: np.ndarray
    """Those to read, in a random order."""


def read_data(
    training: GivenImages,
    validation: GivenImages | None,
    groups: np.ndarray | None,
    outputs: Outputs,
    layout: Layout,
    budget: Budget,
    device: str | None,
    rng: np.random.Generator,
) -> tuple[Data, list[str]]:
    """As many images as time and space allow, and notices of any that were left out."""
    sets = [training] if validation is None else [validation, training]
    count, image_bytes = sum(len(each.rows) for each in sets), math.prod(layout.shape)
    room = _MEMORY_SHARE * budget.memory
    in_memory = count * image_bytes <= room or budget.scheduler is not None
    if not in_memory:
        room = shutil.disk_usage(tempfile.gettempdir()).free / 2
    orders = [_needed_first(each, outputs.task, room / (count * image_bytes)) for each in sets]
    pixels = Pixels(layout.shape, sum(len(order) for order, _ in orders), in_memory)
    threads = count_slots(-1) if budget.scheduler else budget.slots
    deadline, seconds = clock.now(), _READING_SHARE * budget.left
    kept, hashes, notices = [], list[int](), []
    for each, (order, needed) in zip(sets, orders, strict=True):
        deadline += seconds * len(each.rows) / count
        tried, problems = _decode(each, order, needed, pixels, layout, threads, deadline, hashes)
        kept.append(tried[~np.isin(tried, list(problems))])
        noun = "image" if each is training else "validation image"
        is_lost = isinstance(outputs, Classes) and set(each.y[kept[-1]]) != set(each.y[order])
        notices += _unreadable(each.images, problems, len(tried), is_lost, noun)
        if len(tried) < len(each.rows):
            limit = "space" if len(tried) == len(order) else "time"
            shares = f"{len(tried):,} of the {len(each.rows):,} {noun}s"
            notices.append(f"There was {limit} for {shares}, drawn at random.")
    y = np.concatenate([each.y[rows] for each, rows in zip(sets, kept, strict=True)])
    strata = np.concatenate([each.strata[rows] for each, rows in zip(sets, kept, strict=True)])
    # Without groups, an image and its copies are one, or validation would score on seen images.
    together = pd.factorize(np.array(hashes))[0]
    valid, train = np.split(np.arange(len(y)), [0 if validation is None else len(kept[0])])
    notices += _overlap_notices(together[train], together[valid])
    if groups is not None:
        together = pd.factorize(np.append(-1 - valid, groups[kept[-1]]))[0]
    if validation is None:
        train, valid = _hold_out(strata, outputs.task, together, rng)
    given = GivenRows.keeping(kept[0], len(sets[0].y))
    data = Data(pixels, y, outputs, train, valid, device, False, given, together, strata)
    data.valid_is_given = validation is not None
    return data, notices


def _needed_first(given: GivenImages, task: Task, share: float) -> tuple[np.ndarray, int]:
    """This share of the rows at most, and how many lead that must be read whatever the time."""
    order = given.rows
    if task.is_regression:
        is_needed = np.arange(len(order)) < _NEEDED_VALUES
    else:
        strata = given.strata[order]
        is_needed = pd.Series(strata).groupby(strata).cumcount().to_numpy() < 2
    order, needed = order[np.argsort(~is_needed, kind="stable")], int(is_needed.sum())
    return order[: max(needed, int(min(share, 1) * len(order)))], needed


def _decode(
    given: GivenImages,
    order: np.ndarray,
    needed: int,
    pixels: Pixels,
    layout: Layout,
    threads: int,
    deadline: float,
    hashes: list[int],
) -> tuple[np.ndarray, dict[int, str]]:
    """Add to `pixels` and `hashes`. Gives the rows that were tried, and what is wrong with any."""
    span, problems = given.images.span(layout), dict[int, str]()
    done, chunk = 0, threads
    while done < len(order) and (done < needed or clock.now() < deadline):
        started, rows = clock.now(), order[done : done + chunk]
        batch, unreadable = given.images.read(rows, layout, span, threads)
        pixels.append(batch)
        hashes += [hash(image.tobytes()) for image in batch]
        problems |= unreadable
        done += len(rows)
        is_small = chunk * math.prod(layout.shape) < _CHUNK_BYTES
        if clock.now() - started < _CHUNK_SECONDS and is_small:
            chunk *= 2
    return order[:done], problems


def _overlap_notices(train: np.ndarray, valid: np.ndarray) -> list[str]:
    """From numbers that identical images share."""
    if (shared := int(np.isin(valid, train).sum())) <= _FEW_SHARED * len(valid):
        return []
    return [
        f"{shared:,} of the {len(valid):,} validation images are among the training images too, "
        "so the score is too good. Remove them from one of the two."
    ]


def _unreadable(
    images: Images, problems: dict[int, str], tried: int, class_lost: bool, noun: str
) -> list[str]:
    if not problems:
        return []
    is_fatal = class_lost or len(problems) > max(_MOST_UNREADABLE * tried, 2)
    rows = sorted(problems)[:_NAMED]
    named = "; ".join(f"{images.name(row, is_fatal)} ({problems[row]})" for row in rows)
    named += f"; and {len(problems) - len(rows):,} more." if len(problems) > len(rows) else "."
    if is_fatal:
        raise ValueError(f"{len(problems):,} of {tried:,} {noun}s cannot be read: {named}")
    return [f"Left out {counted(len(problems), f'unreadable {noun}')}: {named}"]


def _hold_out(
    y: np.ndarray, task: Task, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A fifth of a small set, and less of a large one. No class is held out whole."""
    wanted = min(len(y) / 5, max(1000, len(y) / 25), 10_000)
    folds = assign_folds(y, task, groups, round(len(y) / wanted), rng)
    for fold in np.unique(folds):
        is_valid = folds == fold
        if task.is_classification:
            is_valid &= ~np.isin(groups, groups[~np.isin(y, y[~is_valid])])
        if is_valid.any() and not is_valid.all():
            return np.flatnonzero(~is_valid), rng.permutation(np.flatnonzero(is_valid))
    raise ValueError(
        f"Validation needs {'a class with ' * task.is_classification}two different images at "
        "least, in different groups if there are groups."
    )
