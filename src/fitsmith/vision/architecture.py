"""The shape of a convolutional network, what it costs, and the ways it can grow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from fitsmith.vision.layout import Size, side_of

WIDTH_STEP, MAX_WIDTH, MAX_DEPTH = 16, 1024, 4
_MOST_COMPONENTS = 16
_PROPORTIONS = {3: (1, 3, 4), 4: (1, 2, 4, 5)}
_FOUR_STAGES_FROM_GRID = 44
_TWO_BLOCKS_FROM_WIDTH = 64
_WIDEST_UNIT = 204
"""Its proportions stay within `MAX_WIDTH`."""


@dataclass(frozen=True)
class Architecture:
    """A fixed stem that whitens patches, then stages that each halve the grid."""

    channels: int
    stride: int
    """Of the stem, whose patches are twice as wide."""
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    """Residual blocks in each stage."""
    skips: tuple[bool, ...]
    """Whether a stage's input also goes straight to its output."""

    @classmethod
    def costing(cls, operations: float, size: Size, channels: int, step: int) -> Self:
        """The widest network of the usual proportions that costs no more, or the narrowest.

        Its widths are multiples of `step`.
        """
        stride = max(1, min(4, round(side_of(size) / 32), min(size) // 16))
        is_large = side_of(size) / stride >= _FOUR_STAGES_FROM_GRID and min(size) >= 32 * stride
        proportions = _PROPORTIONS[4 if is_large else 3]
        for unit in range(_WIDEST_UNIT, 4, -4):
            widths = tuple(step * max(1, round(unit * p / step)) for p in proportions)
            depths = (1 + (unit >= _TWO_BLOCKS_FROM_WIDTH),) * len(widths)
            found = cls(channels, stride, widths, depths, (False,) * len(widths))
            if found.operations(size) <= operations:
                break
        return found

    @property
    def components(self) -> int:
        """The principal components of a patch that the stem keeps, each with both signs."""
        return min(self.channels * (2 * self.stride) ** 2, _MOST_COMPONENTS)

    @property
    def smallest_side(self) -> int:
        return self.stride * 2 ** (len(self.widths) + 1)

    def stages(self) -> Iterator[tuple[int, int, int, bool]]:
        """Each one's inputs, width, depth and skip."""
        inputs = (2 * self.components, *self.widths[:-1])
        return zip(inputs, self.widths, self.depths, self.skips, strict=True)

    def operations(self, size: Size) -> float:
        """To train on one image: a multiplication and an addition, forwards and twice back."""
        height, width = (side // self.stride - 1 for side in size)
        products = 0
        for inputs, outputs, depth, skip in self.stages():
            products += height * width * 9 * inputs * outputs
            height, width = height // 2, width // 2
            products += height * width * outputs * (9 * outputs * depth + skip * inputs)
        return 6.0 * products

    def changes(self) -> Iterator[tuple[str, Self]]:
        """Each network that is one morphism away, the last stage's first."""
        for stage, (_, width, depth, skip) in reversed(list(enumerate(self.stages()))):
            wider = width + WIDTH_STEP * max(1, round(width / 4 / WIDTH_STEP))
            if wider <= MAX_WIDTH:
                yield f"wider stage {stage + 1}", self._with("widths", stage, wider)
            if depth < MAX_DEPTH:
                yield f"deeper stage {stage + 1}", self._with("depths", stage, depth + 1)
            if not skip:
                yield f"skip over stage {stage + 1}", self._with("skips", stage, True)

    def __str__(self) -> str:
        return ", ".join(
            f"{width}x{1 + depth}{'+skip' * skip}" for _, width, depth, skip in self.stages()
        )

    def _with(self, name: str, stage: int, value: Any) -> Self:
        values = getattr(self, name)
        changed: dict[str, Any] = {name: (*values[:stage], value, *values[stage + 1 :])}
        return replace(self, **changed)
