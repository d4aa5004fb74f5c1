"""Residual convolutional networks that can grow without forgetting.

The whitening stem and the layout of a stage follow Jordan (2024). Growth is network morphism (Chen,
Goodfellow and Shlens, 2016; Wei et al., 2016).
"""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fitsmith.vision.architecture import Architecture
from fitsmith.vision.layout import Size
from fitsmith.vision.network import Network

_RATE_AT_1000_STEPS = 0.05
_NORM_RATE, _HEAD_RATE = 0.4, 0.025
"""As shares of the filters' rate."""
_NOISE_FLOOR = 1e-3
"""As a share of the pixels' variance. Whitening amplifies nothing fainter."""


class _Unit(nn.Module):
    """A convolution and its batch normalisation, with a pooling between them if asked."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, pools: bool = False) -> None:
        super().__init__()
        self.filters = nn.Parameter(
            torch.zeros(outputs, kernel, kernel, inputs).permute(0, 3, 1, 2)
        )
        self.norm = nn.BatchNorm2d(outputs, momentum=0.15)
        self._pools = pools

    def forward(self, x: Tensor) -> Tensor:
        x = F.conv2d(x, self.filters, padding=self.filters.shape[2] // 2)
        return self.norm(F.max_pool2d(x, 2) if self._pools else x)


class _Stage(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int, skip: bool) -> None:
        super().__init__()
        self.entry = _Unit(inputs, width, pools=True)
        self.blocks = nn.ModuleList(_Unit(width, width) for _ in range(depth))
        self.skip = _Unit(inputs, width, kernel=1) if skip else None

    def forward(self, x: Tensor) -> Tensor:
        y = F.silu(self.entry(x))
        for block in self.blocks:
            y = y + F.silu(block(y))
        return y if self.skip is None else y + self.skip(F.max_pool2d(x, 2))


class ConvNet(Network):
    smoothing = 0.2
    is_replayable = True
    stem_filters: Tensor
    mean: Tensor

    def __init__(self, architecture: Architecture, n_outputs: int, size: Size) -> None:
        super().__init__(architecture.widths[-1], n_outputs, size)
        self.architecture = architecture
        patch = (architecture.channels, 2 * architecture.stride, 2 * architecture.stride)
        self.register_buffer("stem_filters", torch.zeros(2 * architecture.components, *patch))
        self.register_buffer("mean", torch.zeros(architecture.channels, 1, 1))
        self.stages = nn.Sequential(*(_Stage(*stage) for stage in architecture.stages()))

    def features(self, images: Tensor) -> Tensor:
        # With one channel the two memory formats look alike, and only the strides tell them apart.
        centred = (images - self.mean).permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
        x = F.conv2d(centred, self.stem_filters, stride=self.architecture.stride)
        x = self.stages(F.silu(x.contiguous(memory_format=torch.channels_last)))
        return F.max_pool2d(x, [int(side) for side in x.shape[2:]]).flatten(1)

    @torch.no_grad()
    def start(self, pixels: np.ndarray, rng: np.random.Generator) -> Self:
        """Fit the stem to some images, and draw the other filters."""
        images = F.interpolate(self.as_input(pixels), self.size, mode="bilinear")
        self.mean.copy_(images.mean((0, 2, 3))[:, None, None])
        patch = self.stem_filters.shape[2]
        patches = F.unfold(images - self.mean, patch, stride=patch).transpose(1, 2).flatten(0, 1)
        variances, axes = torch.linalg.eigh((patches.T @ patches / len(patches)).double())
        whitening = axes / (variances + _NOISE_FLOOR * variances.mean() + 1e-6).sqrt()
        strongest = whitening.T.flip(0)[: self.architecture.components]
        self.stem_filters.copy_(torch.cat([strongest, -strongest]).view_as(self.stem_filters))
        self._draw_filters(rng)
        return self

    @torch.no_grad()
    def grown(self, architecture: Architecture, rng: np.random.Generator) -> "ConvNet":
        """A network of this architecture, which contains ours, that computes the same function.

        No old channel listens to a new one yet, and a new unit's output is scaled by zero.
        """
        child = ConvNet(architecture, len(self.head_bias), self.size)
        child._draw_filters(rng)
        inherited = self.state_dict()
        for name, tensor in child.state_dict().items():
            if (old := inherited.get(name)) is not None:
                corner = tuple(slice(length) for length in old.shape)
                tensor[corner[:1]] = 0
                tensor[corner] = old
            elif name.endswith("norm.weight"):
                tensor.zero_()
        return child

    def _draw_filters(self, rng: np.random.Generator) -> None:
        for unit in self.modules():
            if isinstance(unit, _Unit):
                drawn = torch.from_numpy(rng.standard_normal(unit.filters.shape, np.float32))
                unit.filters.copy_(drawn / unit.filters[0].numel() ** 0.5)

    def rates(self, steps: float) -> dict[str, float]:
        rate = _RATE_AT_1000_STEPS * (max(steps, 150) / 1000) ** -0.4
        return {
            name: rate * (_HEAD_RATE if "head" in name else _NORM_RATE if "norm" in name else 1)
            for name, _ in self.named_parameters()
        }

    def describe(self) -> str:
        return str(self.architecture)

    def export(self) -> dict[str, Any]:
        weights = {name: tensor.contiguous() for name, tensor in self.state_dict().items()}
        return {
            "kind": "convnet",
            "architecture": asdict(self.architecture),
            "weights": safetensors.torch.save(weights),
        }

    @classmethod
    def restore(cls, stored: dict[str, Any], n_outputs: int, size: Size) -> Self:
        shape = stored["architecture"]
        stages = (tuple(shape[name]) for name in ("widths", "depths", "skips"))
        network = cls(Architecture(shape["channels"], shape["stride"], *stages), n_outputs, size)
        network.load_state_dict(safetensors.torch.load(stored["weights"]))
        return network
