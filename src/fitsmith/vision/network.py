"""What every network does, whether grown or pretrained."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fitsmith.vision.gpu import sent
from fitsmith.vision.hardware import fast_precision
from fitsmith.vision.layout import Size

_BATCH_LIMITS = {"cpu": (2**18, 128), "cuda": (2**22, 2048)}
"""In pixels and in images: within a processor's cache, or enough to fill a GPU."""
_SHIFTS_IN_A_SIDE = 32
"""A grown network's stem makes a grid of about this side, so a shift is one of its cells."""


def _size_of(images: Tensor) -> Size:
    """As plain numbers, even while a graph is being traced."""
    return int(images.shape[2]), int(images.shape[3])


class Network(nn.Module, ABC):
    """Features of an image, and a linear head on them."""

    smoothing: ClassVar[float]
    """Of the labels, in training."""
    is_replayable: ClassVar[bool] = False
    """Whether its code is known to suit a CUDA graph. A failed recording cannot be undone."""

    def __init__(self, n_features: int, n_outputs: int, size: Size) -> None:
        super().__init__()
        self.size = size
        self.mirrored = False
        """Whether a prediction is the mean of the image's and its mirror image's."""
        self.shifted = False
        """Whether it is also the mean over small shifts, which land differently on the poolings."""
        self.head_weight = nn.Parameter(torch.zeros(n_outputs, n_features))
        self.head_bias = nn.Parameter(torch.zeros(n_outputs))

    @abstractmethod
    def features(self, images: Tensor) -> Tensor:
        """Of images at `size`, with values from 0 to 1."""

    @abstractmethod
    def rates(self, steps: float) -> dict[str, float]:
        """Each parameter's highest learning rate, in a schedule of this many steps."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def export(self) -> dict[str, Any]:
        """JSON values and safetensors bytes, for a model file."""

    def stored(self) -> dict[str, Any]:
        """`export`, and how it is used."""
        use = {"size": self.size, "mirrored": self.mirrored, "shifted": self.shifted}
        return self.export() | use

    def scale_outputs(self, factor: float) -> None:
        self.head_weight.data *= factor
        self.head_bias.data *= factor

    @property
    def device(self) -> torch.device:
        return self.head_bias.device

    def forward(self, images: Tensor) -> Tensor:
        return F.linear(self.embed(images), self.head_weight, self.head_bias)

    def embed(self, images: Tensor) -> Tensor:
        if _size_of(images) != tuple(self.size):
            images = F.interpolate(images, self.size, mode="bilinear")
        with fast_precision(self.device):
            return self.features(images).float()

    def as_input(self, pixels: np.ndarray | Tensor) -> Tensor:
        """Bytes with channels last, as floats on the device. They are shrunk, but not enlarged."""
        images = pixels if isinstance(pixels, Tensor) else sent(pixels, self.device)
        images = images.permute(0, 3, 1, 2)
        if images.shape[2] * images.shape[3] > self.size[0] * self.size[1]:
            # Bytes shrink faster than floats, but only on a processor.
            images = images.float() if images.is_cuda else images
            images = F.interpolate(images, self.size, mode="bilinear", antialias=True)
        return images / 255

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """As many rows at a time as prediction is quickest with."""
        pixels, most = _BATCH_LIMITS[self.device.type]
        step = int(np.clip(pixels // (self.size[0] * self.size[1]), 1, most))
        return (rows[start : start + step] for start in range(0, len(rows), step))

    @torch.no_grad()
    def raw_outputs(self, pixels: np.ndarray | Tensor) -> np.ndarray:
        self.eval()
        return self.within_memory(self.logits, pixels).double().numpy()

    def within_memory(self, read: Callable[[Tensor], Tensor], pixels: Any) -> Tensor:
        """What `read` makes of the images, on the processor. Half at a time if the GPU is full."""
        try:
            return read(self.as_input(pixels)).cpu()
        except torch.OutOfMemoryError:
            if len(pixels) == 1:
                raise
        halves = pixels[: len(pixels) // 2], pixels[len(pixels) // 2 :]
        return torch.cat([self.within_memory(read, half) for half in halves])

    def logits(self, images: Tensor) -> Tensor:
        views = [images]
        if self.shifted:
            step = max(1, min(_size_of(images)) // _SHIFTS_IN_A_SIDE)
            padded = F.pad(images, (step,) * 4, mode="reflect")
            views += [padded[..., : -2 * step, : -2 * step], padded[..., 2 * step :, 2 * step :]]
        if self.mirrored:
            views += [view.flip(3) for view in views]
        return torch.stack([self(view) for view in views]).mean(0)
