"""Random changes to a whole batch of images that should leave their classes alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

STRENGTHS = ("none", "light", "medium", "strong")
FLIPS = ("no flips", "left-right flips", "all flips")
MIRRORS = (3, 2)
"""The axes that `FLIPS` add, in turn."""


@dataclass(frozen=True)
class Augmentation:
    strength: int = 0
    flips: int = 0

    def changes(self) -> Iterator[tuple[str, Self]]:
        for step in 1, -1:
            if 0 <= (strength := self.strength + step) < len(STRENGTHS):
                name = f"{STRENGTHS[strength]} augmentation" if strength else "no augmentation"
                yield name, replace(self, strength=strength)
            if 0 <= (flips := self.flips + step) < len(FLIPS):
                yield FLIPS[flips], replace(self, flips=flips)

    def __str__(self) -> str:
        return f"{STRENGTHS[self.strength]}, {FLIPS[self.flips]}"

    def apply(self, images: Tensor, turns: np.ndarray, rng: np.random.Generator) -> Tensor:
        """An image's turn rises by one each epoch, so its flips alternate (Jordan, 2024)."""
        if self.strength:
            images = _shifted(images, 1 / 16 if self.strength == 1 else 1 / 8, rng)
        for bit, axis in enumerate(MIRRORS[: self.flips]):
            chosen = np.flatnonzero(turns >> bit & 1)
            images[chosen] = images[chosen].flip(axis)
        if self.strength >= 2:
            half = len(images) // 2
            images[:half] = _warped(images[:half], self.strength - 1, rng)
            images = _relit(images, self.strength - 1, rng)
        if self.strength >= 3:
            images = _with_holes(images, rng)
        return images


def _uniform(images: Tensor, columns: int, rng: np.random.Generator) -> Tensor:
    """For each column, a number between -1 and 1 for each image."""
    return torch.from_numpy(rng.uniform(-1, 1, (columns, len(images), 1, 1, 1))).to(images)


def _shifted(images: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    """By whole pixels, which blurs nothing."""
    count, _, height, width = images.shape
    down, across = (min(max(1, int(share * side)), side - 1) for side in (height, width))
    padded = F.pad(images, (across, across, down, down), mode="reflect")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1).permute(0, 2, 3, 1, 4, 5)
    tops, lefts = (rng.integers(2 * reach + 1, size=count) for reach in (down, across))
    return windows[np.arange(count), tops, lefts]


def _warped(images: Tensor, amount: int, rng: np.random.Generator) -> Tensor:
    angle, zoom, stretch = amount * _uniform(images, 3, rng).flatten(1)
    cos, sin = (0.12 * angle).cos(), (0.12 * angle).sin()
    wide, tall = (0.12 * zoom + 0.04 * stretch).exp(), (0.12 * zoom - 0.04 * stretch).exp()
    aspect, zero = images.shape[3] / images.shape[2], torch.zeros_like(cos)
    entries = [wide * cos, -wide * sin / aspect, zero, tall * sin * aspect, tall * cos, zero]
    grid = F.affine_grid(torch.stack(entries, 1).view(-1, 2, 3), list(images.shape), False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _relit(images: Tensor, amount: int, rng: np.random.Generator) -> Tensor:
    brightness, contrast, saturation = amount * _uniform(images, 3, rng)
    images = images.lerp(images.mean(1, keepdim=True), 0.15 * saturation)
    images = images.lerp(images.mean((1, 2, 3), keepdim=True), 0.12 * contrast)
    return (images * (1 + 0.1 * brightness)).clamp(0, 1)


def _with_holes(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Cutout (DeVries and Taylor, 2017)."""
    y, x, size = _uniform(images, 3, rng)
    down, across = (torch.linspace(-1, 1, side).to(images) for side in images.shape[2:])
    reach = 0.25 + 0.25 * size
    hole = ((down[:, None] - y).abs() < reach) & ((across - x).abs() < reach)
    return torch.where(hole, images.mean((2, 3), keepdim=True), images)
