"""The yardstick: ResNet-20 (He et al., 2016), trained for a given time in the ordinary way.

It has fitsmith's precision, memory format and allocator settings, so that only the method differs.
"""

import time
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fitsmith.vision.augmentation import Augmentation
from fitsmith.vision.hardware import device_named, fast_precision, working_on

BATCH, PEAK_RATE, RISING_SHARE = 128, 0.2, 0.25


def unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = unit(inputs, outputs, stride=stride), unit(outputs, outputs)
        self.shortcut = nn.Identity() if stride == 1 else unit(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


class FixedResNet:
    """Nesterov momentum, weight decay, one cycle by the clock, small shifts and optional flips."""

    def __init__(self, flips: bool) -> None:
        self.augmentation, self.device = Augmentation(1, int(flips)), device_named(None)

    def fit(self, images: np.ndarray, labels: np.ndarray, deadline: float) -> Self:
        torch.manual_seed(0)
        rng, widths = np.random.default_rng(0), [16] * 4 + [32] * 3 + [64] * 3
        self.mean, self.deviation = float(images[:2000].mean()), float(images[:2000].std())
        self.network = nn.Sequential(
            unit(self.inputs(images[:1]).shape[1], 16),
            nn.ReLU(),
            *map(Block, widths, widths[1:]),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(64, int(labels.max()) + 1),
        ).to(memory_format=torch.channels_last)
        with working_on(self.network, self.device):
            optimiser = torch.optim.SGD(
                self.network.parameters(), 0, momentum=0.9, weight_decay=5e-4, nesterov=True
            )
            started, queue = time.perf_counter(), np.empty(0, dtype=int)
            while (now := time.perf_counter()) < deadline:
                progress = (now - started) / (deadline - started)
                rate = np.interp(progress, [0, RISING_SHARE, 1], [0.04, 1, 0]) * PEAK_RATE
                optimiser.param_groups[0]["lr"] = float(rate)
                if len(queue) < BATCH:
                    queue = np.append(queue, rng.permutation(len(labels)))
                rows, queue = np.split(queue, [BATCH])
                draws = self.augmentation.draw(rng.integers(2, size=len(rows)), rng)
                inputs, _ = self.augmentation.apply(
                    self.inputs(images[rows]), torch.from_numpy(draws).to(self.device)
                )
                logits = self.logits(inputs)
                truth = torch.from_numpy(labels[rows]).to(self.device, torch.int64)
                optimiser.zero_grad()
                F.cross_entropy(logits, truth, label_smoothing=0.1).backward()
                optimiser.step()
        return self

    @torch.no_grad()
    def predict(self, images: np.ndarray) -> np.ndarray:
        with working_on(self.network.eval(), self.device):
            batches = np.array_split(images, 1 + len(images) // BATCH)
            return torch.cat([self.logits(self.inputs(b)).argmax(1) for b in batches]).cpu().numpy()

    def inputs(self, images: np.ndarray) -> Tensor:
        pixels = torch.from_numpy(images.reshape(*images.shape[:3], -1)).to(self.device)
        return (pixels.permute(0, 3, 1, 2) - self.mean) / self.deviation

    def logits(self, inputs: Tensor) -> Tensor:
        with fast_precision(self.device):
            return self.network(inputs.contiguous(memory_format=torch.channels_last)).float()
