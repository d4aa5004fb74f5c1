"""Pretrained backbones as candidates: a head on each, their blend, and fine-tuning the best."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from fitsmith.data.images.layout import side_of
from fitsmith.evaluation.losses import SIGNIFICANT
from fitsmith.runtime import Outcome
from fitsmith.runtime.extras import needs_extra
from fitsmith.runtime.memory import in_use
from fitsmith.vision.augmentation import Augmentation
from fitsmith.vision.blending import blend
from fitsmith.vision.downloads import Download
from fitsmith.vision.final_fit import train_fully
from fitsmith.vision.gpu import free_memory
from fitsmith.vision.hardware import device_named
from fitsmith.vision.heads import Embedding, HeadResult, fit_head, forward_speed
from fitsmith.vision.leaderboard import NetworkEntry, NetworkLeaderboard, ScoredNetwork
from fitsmith.vision.training import SMALLEST_PART, Schedule, allowed_flips

if TYPE_CHECKING:
    from fitsmith.vision.backbones import Pretrained

_WAITING_SHARE = 0.35
"""Of the budget. Weights that come later leave too little time to use them."""
_IMPORT_SECONDS = 6
"""With less time left than this, importing a backbone's library could take all of it."""
_LOADS_LEFT = 4
"""A further backbone is loaded only with this multiple of the last one's loading time left."""
_LEAST_SIDE, _GOOD_SIDE = 136, 176
"""Up to the second, resolution gains more than images do, even if tiny ones must be enlarged."""
_FEW_IMAGES, _FEW_PER_OUTPUT = 400, 40
"""With time for fewer, the resolution is lowered in favour of more images."""
_PILOT_IMAGES, _PILOTS_SHARE = 400, 0.12
"""Of the first heads, which only rank the backbones. Their features are used again."""
_ENOUGH_IMAGES, _AMPLE_IMAGES, _MOST_IMAGES = 3000, 10_000, 50_000
"""For a head. After the first count any resolution gains more, and after the second fine-tuning
does. The third bounds the memory."""
_HEADS_SHARE, _UNSEEN = 0.55, 2
"""Of the time, if images are ample and this multiple of what heads could take in all of it. The
rest trains a network on every image, to blend with them. With few images it would add nothing."""
_LEAST_PARTNER_SHARE = 0.2
"""Of the time so far. In less, a network from scratch learns too little."""
_WORTHWHILE_TUNING = 20_000
"""Images. Fine-tuning that sees fewer, and not every image, is behind heads given the same time."""
_EMBEDDING_SHARE, _CLOSING_SECONDS = 0.96, 0.2
"""Of the time left. Fitting and calibrating a head take the rest."""
_STINT_SECONDS = 100
"""A head is fitted this often, in case the fit is interrupted."""
_HOPELESS, _BLEND_GAIN = 2.5, 0.98
"""A backbone is given more images only with under this multiple of the best loss, and a blend is
kept only if it leaves no more than this share of the loss."""
_CLEAR_LEAD = 1
"""Standard errors, that it takes to overturn the backbones' given order or to displace heads."""
_MOST_EPOCHS, _UNTIMED_EPOCHS, _FEWEST_STEPS = 15, 3, 20
"""Of fine-tuning. More epochs overfit, and fewer steps do worse than the head alone."""
_SMALLEST_BATCH, _FLIP_ROWS = 16, 150
_BYTES_PER_PARAMETER = 24
"""The weights, two copies, gradients and Adam's two moments."""
_GPU_BYTES_PER_PARAMETER = 18
"""The weights, their bfloat16 copy, gradients and Adam's two moments."""
_BYTES_PER_PIXEL = 1200
"""Of a batch, in the activations of a backbone like ResNet-50."""


@dataclass
class _Backbone:
    download: Download
    entry: NetworkEntry
    embedding: Embedding


class Transfer:
    def __init__(self, board: NetworkLeaderboard, augment: bool, rng: np.random.Generator) -> None:
        self._board, self._augment, self._rng = board, augment, rng
        self._data, self._budget = board.data, board.budget
        self._stored = board.data.pixels.shape[:2]
        self.heads: list[ScoredNetwork] = []
        """One for each backbone, with the best first."""
        self.problems: list[str] = []
        """What kept any others out."""

    def try_each(self, downloads: list[Download]) -> None:
        """Choose the resolution, and rank the backbones by a head on a few images."""
        for download in downloads:
            download.wait(self._budget, _WAITING_SHARE)
        backbones, loading = [], 0.0
        for download in downloads:
            started = self._budget.elapsed
            if self._budget.left <= _LOADS_LEFT * loading:
                self.problems.append(f"{download.name} (the budget is too short)")
            elif backbone := self._load(download):
                backbones.append(backbone)
                loading = self._budget.elapsed - started
        if not backbones:
            return
        self._choose_size(backbones)
        seconds = _PILOTS_SHARE * self._budget.left / len(backbones)
        for backbone in backbones:
            job = backbone.embedding, _PILOT_IMAGES, seconds, self._rng.spawn(1)[0]
            outcome = self._board.run(fit_head, *job)
            if outcome.error:
                self._leave_out(backbone.download, backbone.entry, outcome)
            elif head := self._board.record(backbone.entry, outcome):
                self._board.consider(head)
                leads = not self.heads or head.behind(self.heads[0]) < -_CLEAR_LEAD
                self.heads.insert(0 if leads else len(self.heads), head)

    def finish(self, from_scratch: Callable[[], ScoredNetwork] | None) -> None:
        """Spend the rest of the time. `from_scratch` trains a network that may be worth a blend."""
        board, count = self._board, min(len(self._data.y), _MOST_IMAGES)
        if self._has_time_to_tune(self.heads[0], (1 - _HEADS_SHARE) * self._budget.left):
            count = min(count, _AMPLE_IMAGES)
        frozen = self._best_frozen(count, has_partner=from_scratch is not None)
        if schedule := self._tuning(self.heads[0]):
            trained = train_fully(board, self.heads[0], "fine-tuned", schedule, is_partner=True)
        elif from_scratch and self._budget.left >= _LEAST_PARTNER_SHARE * self._budget.elapsed:
            trained = from_scratch()
        else:
            return
        if trained is not self.heads[0]:
            best = _best_of(board, frozen, trained)
            # The heads were scored on more images, so a few lucky ones do not displace them.
            board.leader = best if best.behind(frozen) < -_CLEAR_LEAD else frozen

    def _best_frozen(self, most: int, has_partner: bool) -> ScoredNetwork:
        """Give the heads as many images as there is time for, and blend them."""
        heads = [each for each in self.heads if each.loss < _HOPELESS * self.heads[0].loss]
        speeds, counts = np.array([(_embedding(each).speed, _count(each)) for each in heads]).T
        affordable = (self._embedding_seconds() + sum(counts / speeds)) / sum(1 / speeds)
        if has_partner and len(self._data.y) > max(_UNSEEN * affordable, _AMPLE_IMAGES):
            wanted = [int(min(most, _HEADS_SHARE * affordable))] * len(heads)
        else:  # the last takes whatever time the others leave
            wanted = [int(min(most, affordable))] * (len(heads) - 1) + [most]
        heads = list(map(self._completed, heads, wanted))
        self.heads = sorted(heads, key=lambda each: each.behind(heads[0]))
        best, leader = self.heads[0], self._board.leader
        for other in self.heads[1:]:
            best = _best_of(self._board, best, other)
        if leader is None or leader.entry.origin == "pretrained" or best.behind(leader) < 0:
            self._board.leader = best
        return best

    def _load(self, download: Download) -> _Backbone | None:
        with needs_extra("vision", "A pretrained backbone"):
            from fitsmith.vision.backbones import Pretrained

        late = None if download.ended.is_set() else "the download did not finish in time"
        if problem := late or download.error:
            self.problems.append(f"{download.name} ({problem})")
            return None
        entry = self._board.enter("pretrained", f"head on {download.name}")
        try:
            given = self._data.outputs.count, self._stored, self._budget.left < _IMPORT_SECONDS
            network = Pretrained.from_files(download.name, download.files, *given)
        except Exception as error:  # they are somebody else's files
            outcome = Outcome.of_exception(error)
        else:
            self._resize(network, _LEAST_SIDE)
            outcome = self._board.run(forward_speed, network)
        if outcome.error:
            self._leave_out(download, entry, outcome)
            return None
        return _Backbone(download, entry, Embedding(network, outcome.value))

    def _leave_out(self, download: Download, entry: NetworkEntry, outcome: Outcome) -> None:
        outcome.error = download.without_paths(outcome.error or "")
        self._board.record(entry, outcome)
        self.problems.append(f"{download.name} ({outcome.error})")

    def _resize(self, network: "Pretrained", wanted: float) -> None:
        side = side_of(self._stored)
        if not self._data.fixed_size:
            side = min(wanted, max(side, _GOOD_SIDE), network.body.largest_side)
        network.resize(self._stored, side)

    def _choose_size(self, backbones: list[_Backbone]) -> None:
        """The largest at which the time suffices, as a backbone's time grows with the area."""
        embeddings, n_images = [each.embedding for each in backbones], len(self._data.y)
        per_pixel = [1 / (each.speed * math.prod(each.network.size)) for each in embeddings]
        pixels = _EMBEDDING_SHARE * self._budget.left / sum(per_pixel)
        few = max(_FEW_IMAGES, _FEW_PER_OUTPUT * self._data.outputs.count)
        least, full = (math.sqrt(pixels / min(n_images, n)) for n in (few, _ENOUGH_IMAGES))
        side = max(_LEAST_SIDE, min(least, _GOOD_SIDE), full)
        for backbone, seconds in zip(backbones, per_pixel, strict=True):
            network = backbone.embedding.network
            self._resize(network, side)
            backbone.embedding = Embedding(network, 1 / (seconds * math.prod(network.size)))

    def _embedding_seconds(self) -> float:
        return _EMBEDDING_SHARE * self._budget.left - _CLOSING_SECONDS

    def _completed(self, head: ScoredNetwork, count: int) -> ScoredNetwork:
        """It keeps its row of the leaderboard."""
        while _count(head) < count:
            seconds = self._embedding_seconds() - cast(HeadResult, head.result).fitting_seconds
            if seconds < _CLOSING_SECONDS:
                break
            stint = seconds if self._budget.n_models else min(seconds, _STINT_SECONDS)
            outcome = self._board.run(fit_head, _embedding(head), count, stint, head.result.run.rng)
            if outcome.error or not (fuller := self._board.record(head.entry, outcome)):
                self._board.notices.append(f"A head on more images failed: {outcome.error}")
                break
            if self._board.leader is head:
                self._board.leader = fuller
            head = fuller
            if stint == seconds:
                break
        return head

    def _has_time_to_tune(self, head: ScoredNetwork, seconds: float) -> bool:
        needed = max(_FEWEST_STEPS * _SMALLEST_BATCH, min(len(self._data.y), _WORTHWHILE_TUNING))
        return head.result.speed * seconds >= needed

    def _has_memory(self, network: "Pretrained", batch: int) -> bool:
        if self._budget.scheduler is not None:
            return True
        device = device_named(self._data.device)
        parameters = sum(each.numel() for each in network.parameters())
        image_bytes = _BYTES_PER_PIXEL * math.prod(network.size)
        if device.type == "cuda":  # where a batch that does not fit is split
            needed = _GPU_BYTES_PER_PARAMETER * parameters + SMALLEST_PART * image_bytes
            return needed < free_memory(device)
        needed = _BYTES_PER_PARAMETER * parameters + batch * image_bytes
        return in_use() + needed < self._budget.memory

    def _tuning(self, head: ScoredNetwork) -> Schedule | None:
        """None if there is not the time or the memory for it. Sets the head's augmentation."""
        budget, run, n_images = self._budget, head.result.run, len(self._data.y)
        if not self._has_time_to_tune(head, budget.left):
            return None
        epochs = _UNTIMED_EPOCHS if budget.n_models else _MOST_EPOCHS
        most = max(epochs * n_images, _SMALLEST_BATCH * _FEWEST_STEPS)
        images = min(most, head.result.speed * budget.left)
        batch = int(np.clip(16 * round((images / 8000) ** 0.5), _SMALLEST_BATCH, 128))
        if not self._has_memory(_embedding(head).network, batch):
            self._board.notices.append("The backbone was not fine-tuned, for want of memory.")
            return None
        if self._augment:
            held = head.predictions[np.isin(head.rows, self._data.valid)][:_FLIP_ROWS]
            # A flip shows the network something new only when an image comes round again.
            is_repeated = images > 1.2 * n_images
            flips = is_repeated and self._board.run(allowed_flips, run.network, held).value
            run.augmentation = Augmentation(is_repeated + (images > 2 * n_images), flips or 0)
        return Schedule(most, images / batch, batch, (run.network.size,))


def _best_of(
    board: NetworkLeaderboard, first: ScoredNetwork, second: ScoredNetwork
) -> ScoredNetwork:
    """Their blend if it is worth its slower predictions, or else the first unless surely worse."""
    both = blend(board, first, second)
    best = second if first.behind(second) > SIGNIFICANT else first
    return both if both.loss < _BLEND_GAIN * best.losses[best.common(both)[0]].mean() else best


def _embedding(head: ScoredNetwork) -> Embedding:
    return cast(HeadResult, head.result).embedding


def _count(head: ScoredNetwork) -> int:
    """Of the images that it has embedded."""
    return len(_embedding(head).features)
