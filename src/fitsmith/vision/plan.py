"""What a budget can afford: how large a network, at what resolution, for how many images."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitsmith.vision.architecture import WIDTH_STEP, Architecture
from fitsmith.vision.layout import LARGEST_SIDE, Layout, Size, side_of, with_side

MOST_EPOCHS = 300
_FEWEST_IMAGES = 10_000
_UNTIMED_EPOCHS, _FEWEST_UNTIMED_IMAGES = 12, 2000
_ROOT_SHARE = 0.75
"""Of the affordable cost. The rest goes to the search's changes, or else to more epochs."""
_SHRINKS_FROM_SIDE = 32


@dataclass(frozen=True)
class Recipe:
    """What suits a kind of device. A GPU affords larger networks, which overfit sooner."""

    most_operations: float
    """For training on one image, where there are 500. It grows as the root of their number."""
    width_step: int
    """Channels come in multiples of this, which fill the device's matrix units."""
    batch_factor: int
    """A GPU would spend much of a small batch's step on the optimiser."""
    largest_batch: int
    strength_from_epochs: tuple[int, ...]
    mixes_from_epochs: float
    shrinks_below_epochs: int
    averages_shifts: bool
    """Whether predictions do, which takes three times as long."""
    searches_from_epochs: float = 0
    """With time for fewer, trials cannot tell networks apart, and training gains more."""


CPU = Recipe(0.3e9, WIDTH_STEP, 1, 512, (0, 20, 60), math.inf, 60, False, searches_from_epochs=20)
GPU = Recipe(0.9e9, 64, 3, 1024, (0, 4, 8), 24, 8, averages_shifts=True)


@dataclass(frozen=True)
class Plan:
    """For a network that is trained from scratch."""

    operations: float
    """What training on one image should cost."""
    size: Size
    root: Architecture
    images: float
    """About how many it will be trained on, repeats included."""
    most_images: float
    """More than this would teach it nothing."""
    epochs: float
    recipe: Recipe = CPU
    searches: bool = True

    @classmethod
    def of(
        cls,
        n_images: int,
        layout: Layout,
        compute: float,
        fixed_size: bool = False,
        recipe: Recipe = CPU,
    ) -> Self:
        """`compute` is all the operations that there is time for, and infinite with no clock."""
        if math.isinf(compute):
            operations = 0.5e9 * (n_images / 50_000) ** 0.5
            most_images = max(_UNTIMED_EPOCHS * n_images, _FEWEST_UNTIMED_IMAGES)
        else:
            # More compute is better spent on a larger network than on more epochs, while there
            # are images enough to fill it.
            useful = recipe.most_operations * (n_images / 500) ** 0.5
            operations = min(0.65e9 * (compute / 2.5e14) ** 0.66, useful)
            most_images = max(MOST_EPOCHS * n_images, _FEWEST_IMAGES)
        affordable = np.clip(8 * round(12 * (operations / 1e9) ** (1 / 3)), 32, LARGEST_SIDE)
        size = with_side(layout.size, min(side_of(layout.size), affordable))
        size = layout.size if fixed_size else size
        searches = compute / operations / n_images >= recipe.searches_from_epochs
        root = Architecture.costing(
            _ROOT_SHARE * operations, size, layout.channels, recipe.width_step
        )
        images = min(compute / max(operations, root.operations(size)), most_images)
        return cls(operations, size, root, images, most_images, images / n_images, recipe, searches)

    @property
    def strength(self) -> int:
        """Of augmentation: the more often an image comes round, the more it should vary."""
        return sum(self.epochs >= epochs for epochs in self.recipe.strength_from_epochs)

    @property
    def batch(self) -> int:
        batch = self.recipe.batch_factor * (self.images / 20) ** 0.5
        step = 2 * self.recipe.width_step
        return int(np.clip(step * round(batch / step), 32, self.recipe.largest_batch))

    @property
    def sizes(self) -> tuple[Size, ...]:
        """Through training. Where time is short, early steps learn as much from smaller images."""
        if (
            self.epochs > self.recipe.shrinks_below_epochs
            or side_of(self.size) < _SHRINKS_FROM_SIDE
        ):
            return (self.size,)
        step, smallest = 4 * self.root.stride, self.root.smallest_side
        shares = (0.7, 0.75, 0.875)
        early = (with_side(self.size, s * side_of(self.size), step, smallest) for s in shares)
        return (*early, self.size, self.size)
