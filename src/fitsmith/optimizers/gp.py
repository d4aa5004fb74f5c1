"""Bayesian optimisation with a Gaussian process (Snoek, Larochelle and Adams, 2012)."""

from functools import cached_property

import numpy as np

from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import active_dims, model_inputs, nominal_axes
from fitsmith.optimizers.surrogate import Predict, SurrogateOptimizer

_FIT_STEPS = 8


class GPSearch(SurrogateOptimizer):
    """Matérn 5/2 with a length scale for each axis, over the whole space."""

    _smooth = True

    @cached_property
    def _process(self) -> GaussianProcess:
        return self._new_process()

    def _new_process(self) -> GaussianProcess:
        return GaussianProcess(nominal_axes(self.cube), active_dims(self.cube))

    def _fit(self, units: np.ndarray, losses: np.ndarray) -> Predict:
        return self._fit_process(self._process, units, losses)

    def _fit_process(
        self,
        process: GaussianProcess,
        units: np.ndarray,
        losses: np.ndarray,
        origin: np.ndarray | float = 0,
        zoom: np.ndarray | float = 1,
    ) -> Predict:
        def inputs(rows: np.ndarray) -> np.ndarray:
            return (model_inputs(self.cube, rows) - origin) * zoom

        process.fit(inputs(units), losses, _FIT_STEPS)
        process.believe(inputs(self.pending))
        return lambda candidates: process.predict(inputs(candidates))
