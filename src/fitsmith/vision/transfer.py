"""Pretrained backbones as candidates: a head on each, and a schedule to fine-tune the best."""

import math
import sys

import numpy as np

from fitsmith.runtime import Outcome
from fitsmith.runtime.extras import needs_extra
from fitsmith.runtime.memory import in_use
from fitsmith.vision.augmentation import Augmentation
from fitsmith.vision.downloads import Download
from fitsmith.vision.gpu import free_memory
from fitsmith.vision.hardware import device_named
from fitsmith.vision.heads import fit_head
from fitsmith.vision.leaderboard import NetworkLeaderboard, ScoredNetwork
from fitsmith.vision.training import SMALLEST_PART, Run, Schedule

_WAITING_SHARE = 0.35
"""Of the budget. Weights that come later leave too little time to use them."""
_IMPORT_SECONDS = 6
"""With less time left than this, importing transformers could take all of it."""
_HEAD_SHARE, _ALL_HEADS_SHARE = 0.12, 0.3
"""Of the time left. Heads only choose the backbone, and fine-tuning gains more."""
_MOST_EPOCHS, _UNTIMED_EPOCHS, _FEWEST_STEPS = 15, 3, 20
"""Of fine-tuning. More epochs overfit, and fewer steps do worse than the head alone."""
_BYTES_PER_PARAMETER = 24
"""The weights, two copies, gradients and Adam's two moments."""
_GPU_BYTES_PER_PARAMETER = 18
"""The weights, their bfloat16 copy, gradients and Adam's two moments."""
_BYTES_PER_PIXEL = 1200
"""Of a batch, in the activations of a backbone like ResNet-50."""


def wait_for(downloads: list[Download], board: NetworkLeaderboard) -> None:
    for download in downloads:
        download.wait(board.budget, _WAITING_SHARE)


def best_head(
    downloads: list[Download], board: NetworkLeaderboard, augment: bool, rng: np.random.Generator
) -> tuple[ScoredNetwork | None, list[str]]:
    """The best backbone with a fitted head, and what kept any others out."""
    budget, best, problems = board.budget, None, []
    seconds = min(_HEAD_SHARE, _ALL_HEADS_SHARE / len(downloads)) * budget.left
    for download in downloads:
        if not download.ended.is_set():
            problem = "the download did not finish in time"
        elif "transformers" not in sys.modules and budget.left < _IMPORT_SECONDS:
            problem = download.error or "the budget is too short"
        elif not (problem := download.error or ""):
            entry = board.enter("pretrained", f"head on {download.name}")
            outcome = _fit(download, board, seconds, augment, rng)
            outcome.error = outcome.error and download.without_paths(outcome.error)
            if head := board.record(entry, outcome):
                board.consider(head)
                best = head if best is None or head.behind(best) < 0 else best
            problem = outcome.error or ""
        problems += [f"{download.name} ({problem})"] if problem else []
    return best, problems


def _fit(
    download: Download,
    board: NetworkLeaderboard,
    seconds: float,
    augment: bool,
    rng: np.random.Generator,
) -> Outcome:
    with needs_extra("vision", "A pretrained backbone"):
        from fitsmith.vision.backbones import Pretrained

    data, budget = board.data, board.budget
    try:
        size = data.pixels.shape[:2]
        network = Pretrained.from_files(download.name, download.files, data.outputs.count, size)
    except Exception as error:  # they are somebody else's files
        return Outcome.of_exception(error)
    run = Run(network, Augmentation(), rng.spawn(1)[0])
    tuning = (1 - _ALL_HEADS_SHARE) * budget.left
    return board.run(fit_head, run, min(seconds, budget.left / 2), tuning, augment)


def complete_head(head: ScoredNetwork, board: NetworkLeaderboard) -> None:
    """Spend the time that is left on the images which the head has not seen."""
    run, seconds = head.result.run, 0.85 * board.budget.left
    if run.seen < len(board.data.train) and seconds > head.entry.seconds:
        entry = board.enter("pretrained", "head on more images", head)
        outcome = board.run(fit_head, run.branch(run.network), seconds, 0, False)
        if fuller := board.record(entry, outcome):
            board.leader = fuller


def _has_memory(head: ScoredNetwork, board: NetworkLeaderboard, batch: int) -> bool:
    device, parameters = device_named(board.data.device), head.entry.parameters
    image_bytes = _BYTES_PER_PIXEL * math.prod(head.result.run.network.size)
    if device.type == "cuda":  # where a batch that does not fit is split
        needed = _GPU_BYTES_PER_PARAMETER * parameters + SMALLEST_PART * image_bytes
        return needed < free_memory(device)
    needed = _BYTES_PER_PARAMETER * parameters + batch * image_bytes
    return in_use() + needed < board.budget.memory


def fine_tuning(head: ScoredNetwork, board: NetworkLeaderboard, augment: bool) -> Schedule | None:
    """None if there is not the time or the memory for it. Sets the head's augmentation."""
    budget, run, n_images = board.budget, head.result.run, len(board.data.y)
    epochs = _UNTIMED_EPOCHS if budget.n_models else _MOST_EPOCHS
    most = max(epochs * n_images, 16 * _FEWEST_STEPS)
    images = min(most, head.result.speed * budget.left)
    batch = int(np.clip(16 * round((images / 2000) ** 0.5), 16, 128))
    if images < _FEWEST_STEPS * batch:
        return None
    if budget.scheduler is None and not _has_memory(head, board, batch):
        board.notices.append("The backbone was not fine-tuned, for want of memory.")
        return None
    if augment:
        run.augmentation = Augmentation(1 + (images > 2 * n_images), head.result.flips or 0)
    return Schedule(most, images / batch, batch, (run.network.size,))
