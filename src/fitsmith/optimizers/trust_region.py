"""Where one trial is searched for, and which results its model learns from."""

from dataclasses import dataclass

import numpy as np

from fitsmith.optimizers.models.inputs import (
    distances_between,
    model_inputs,
    nominal_axes,
    representative_rows,
)
from fitsmith.optimizers.models.maximise import unit_box
from fitsmith.optimizers.surrogate import ELITE, MAX_ROWS
from fitsmith.space import Cube

_SMALLEST_RADIUS = 1e-9  # keeps the trust region from collapsing to a point
_LARGEST_REACH = 0.25  # of an axis: early on, a model is wrong about anything further away


@dataclass
class Region:
    box: np.ndarray
    """The lows and highs of the candidates."""
    rows: np.ndarray
    """The trials to model."""
    elite: np.ndarray
    """The rows to draw candidates around, and to improve on."""
    local: bool = False
    """Whether the model is of nearby trials alone, shifted to `origin` and enlarged by `zoom`."""
    origin: np.ndarray | float = 0
    zoom: np.ndarray | float = 1


def whole_space(cube: Cube, losses: np.ndarray, limit: int = MAX_ROWS) -> Region:
    rows = representative_rows(losses, limit)
    return Region(unit_box(cube), rows, rows[:ELITE])


class TrustRegion:
    """A box around one trial, which shrinks as trials fill it (after Eriksson et al., 2019)."""

    def __init__(
        self, cube: Cube, units: np.ndarray, row: int, length_scales: np.ndarray, dims: float
    ) -> None:
        self._cube, self._row, self._centre, self._dims = cube, row, units[row], dims
        # Longer along the axes that matter less, but only by the root, as length scales are noisy.
        shape = np.sqrt(length_scales[: cube.dims])
        self._shape = shape / np.exp(np.log(shape).mean())
        distances = distances_between(cube, units[[row]], units, dims, self._shape)[0]
        self._nearest = np.argsort(distances)
        self._distances = distances[self._nearest] + _SMALLEST_RADIUS
        self.radius = float(self._distances[min(int(2 * dims), len(units) - 1)])

    def box(self, radius: float, largest: float = _LARGEST_REACH) -> np.ndarray:
        """It holds the neighbouring steps, and all of any category or inactive parameter."""
        cube, centre = self._cube, self._centre
        reach = np.maximum(np.minimum(radius * self._shape, largest), 1.01 / cube.sizes)
        box = np.clip([centre - reach, centre + reach], 0, 1)
        return np.where(cube.categorical | np.isnan(centre), unit_box(cube), box)

    def zoomed(self, box: np.ndarray, at_least: int = 0) -> Region:
        """For a model of the nearest trials, which sees detail that one of them all cannot."""
        cube = self._cube
        rows = self._nearest[: min(max(int(4 * self._dims) + 10, at_least), MAX_ROWS)]
        origin = model_inputs(cube, self._centre) * ~nominal_axes(cube)
        zoom = np.where(cube.categorical, 1, 1 / min(1, 3 * self._distances[len(rows) - 1]))
        return Region(box, rows, np.array([self._row]), True, origin, zoom)


def rare_branch(cube: Cube, rng: np.random.Generator, units: np.ndarray) -> np.ndarray:
    """A box fixed to a rarely tried branch: one bad first trial should not rule it out."""
    axis = rng.choice(np.flatnonzero(cube.branching))
    size = int(cube.sizes[axis])
    options = units[:, axis][np.isfinite(units[:, axis])] * size
    weights = (np.bincount(options.astype(int), minlength=size) + 1.0) ** -2
    box = unit_box(cube)
    box[:, axis] = (rng.choice(size, p=weights / weights.sum()) + 0.5) / size
    return box
