"""An earlier study's losses, as further inputs to a model of the new ones."""

import numpy as np

from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import (
    active_dims,
    model_inputs,
    nominal_axes,
    representative_rows,
)
from fitsmith.space import Cube

_MAX_ROWS = 80  # every prediction of the new model pays for them
_FIT_STEPS = 30


class Hint:
    """The new model learns how much these inputs matter, so a misleading study is ignored."""

    def __init__(self, cube: Cube, units: np.ndarray, losses: np.ndarray) -> None:
        self.width = losses.shape[1]
        self._processes = []
        for column in losses.T:
            rows = representative_rows(column, _MAX_ROWS)
            process = GaussianProcess(nominal_axes(cube), active_dims(cube), trend=True, warp=True)
            process.fit(model_inputs(cube, units[rows]), column[rows], _FIT_STEPS)
            self._processes.append(process)

    def appended(self, inputs: np.ndarray) -> np.ndarray:
        """`inputs`, and a column about 1 wide for each earlier objective's prediction."""
        columns = [p.mean(inputs) / (np.ptp(p.targets) or 1) for p in self._processes]
        return np.column_stack([inputs, *columns])
