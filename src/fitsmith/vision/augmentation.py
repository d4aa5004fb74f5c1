"""Random changes to a whole batch of images that should leave their targets alone."""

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
JITTERS = {"shifts": 1, "warps": 2, "lighting": 2, "holes": 3}
"""The small random changes, and the strength from which each is made."""
_DRAWS = [len(MIRRORS), 2, 3, 3, 3, 3]
"""Random numbers for an image's flips, shift, warp, lighting, hole and patch."""
_HOLE_SIDE, _PATCH_SIDE = 0.25, 0.35
"""On average, as shares of the image's."""


@dataclass(frozen=True)
class Augmentation:
    strength: int = 0
    flips: int = 0
    mixes: bool = False
    """Whether each image gets a patch of its neighbour's, and as large a share of its label."""
    harmful: frozenset[str] = frozenset()
    """Those of `JITTERS` that are left out at any strength, since they would change the target."""
    has_fixed_flips: bool = False
    """Whether the search may not try more of them, since a mean loss could hide their harm."""

    @property
    def jitters(self) -> list[str]:
        return [
            k for k, least in JITTERS.items() if self.strength >= least and k not in self.harmful
        ]

    @property
    def is_strongest(self) -> bool:
        return self.strength == len(STRENGTHS) - 1

    def changes(self) -> Iterator[tuple[str, Self]]:
        may_jitter = self.harmful != JITTERS.keys()
        most_flips = self.flips if self.has_fixed_flips else len(FLIPS) - 1
        for step in 1, -1:
            if 0 <= (strength := self.strength + step) < len(STRENGTHS) and may_jitter:
                name = f"{STRENGTHS[strength]} augmentation" if strength else "no augmentation"
                yield name, replace(self, strength=strength)
            if 0 <= (flips := self.flips + step) <= most_flips:
                yield FLIPS[flips], replace(self, flips=flips)

    def __str__(self) -> str:
        kinds = STRENGTHS[self.strength if self.jitters else 0]
        if self.harmful and self.jitters:
            kinds += f" {' and '.join(self.jitters)}"
        return f"{kinds}{' with CutMix' * self.mixes}, {FLIPS[self.flips]}"

    def draw(self, turns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row of numbers from -1 to 1 for each image, which settle what `apply` does to it.

        An image's turn rises by one each epoch, so its flips alternate (Jordan, 2024).
        """
        draws = 2 * rng.random((len(turns), sum(_DRAWS)), dtype=np.float32) - 1
        draws[:, : len(MIRRORS)] = turns[:, None] >> np.arange(len(MIRRORS)) & 1
        return draws

    def apply(self, images: Tensor, draws: Tensor) -> tuple[Tensor, Tensor | None]:
        """The images, and if they are mixed, the share of each that is from the one before it."""
        flips, shifts, warps, lights, holes, patches = draws.T[..., None, None, None].split(_DRAWS)
        jitters, amount = self.jitters, self.strength - 1
        if "shifts" in jitters:
            images = _shifted(images, 1 / 16 if self.strength == 1 else 1 / 8, shifts)
        for axis, is_flipped in zip(MIRRORS[: self.flips], flips, strict=False):
            images = images.lerp(images.flip(axis), is_flipped)
        if "warps" in jitters:
            half = max(len(images) // 2, 1)
            images[:half] = _warped(images[:half], amount * warps[:, :half])
        if "lighting" in jitters:
            images = _relit(images, amount * lights)
        if "holes" in jitters:  # Cutout (DeVries and Taylor, 2017)
            hole = _square(images, holes, _HOLE_SIDE)
            images = torch.where(hole, images.mean((2, 3), keepdim=True), images)
        if not self.mixes:
            return images, None
        patch = _square(images, patches, _PATCH_SIDE)  # CutMix (Yun et al., 2019)
        return torch.where(patch, images.roll(1, 0), images), patch.float().mean((1, 2, 3))


def _shifted(images: Tensor, share: float, draws: Tensor) -> Tensor:
    """By whole pixels, which blurs nothing."""
    count, _, height, width = images.shape
    down, across = (min(max(1, int(share * side)), side - 1) for side in (height, width))
    padded = F.pad(images, (across, across, down, down), mode="reflect")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1).permute(0, 2, 3, 1, 4, 5)
    tops, lefts = (
        ((draw + 1) * (reach + 0.5)).long().clamp(max=2 * reach)
        for draw, reach in zip(draws.flatten(1), (down, across), strict=True)
    )
    return windows[torch.arange(count, device=images.device), tops, lefts]


def _warped(images: Tensor, draws: Tensor) -> Tensor:
    angle, zoom, stretch = draws.flatten(1)
    cos, sin = (0.12 * angle).cos(), (0.12 * angle).sin()
    wide, tall = (0.12 * zoom + 0.04 * stretch).exp(), (0.12 * zoom - 0.04 * stretch).exp()
    aspect, zero = images.shape[3] / images.shape[2], torch.zeros_like(cos)
    entries = [wide * cos, -wide * sin / aspect, zero, tall * sin * aspect, tall * cos, zero]
    grid = F.affine_grid(torch.stack(entries, 1).view(-1, 2, 3), list(images.shape), False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _relit(images: Tensor, draws: Tensor) -> Tensor:
    brightness, contrast, saturation = draws
    images = images.lerp(images.mean(1, keepdim=True), 0.15 * saturation)
    images = images.lerp(images.mean((1, 2, 3), keepdim=True), 0.12 * contrast)
    return (images * (1 + 0.1 * brightness)).clamp(0, 1)


def _square(images: Tensor, draws: Tensor, side: float) -> Tensor:
    """For each image, a mask that is anywhere in it, and up to twice as wide as `side`."""
    y, x, size = draws
    down, across = (torch.linspace(-1, 1, n, device=images.device) for n in images.shape[2:])
    reach = side * (1 + size)
    return ((down[:, None] - y).abs() < reach) & ((across - x).abs() < reach)
