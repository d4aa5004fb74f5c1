"""Bayesian optimisation with a Gaussian process (Snoek, Larochelle and Adams, 2012)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.hint import Hint
from fitsmith.optimizers.models.inputs import active_dims, model_inputs, nominal_axes
from fitsmith.optimizers.surrogate import Predict, SurrogateOptimizer
from fitsmith.space import Cube

_FIT_STEPS = 8  # few, as each fit starts from the last one's hyperparameters


@dataclass
class ScaledProcess:
    """A Gaussian process whose inputs are shifted to `origin` and multiplied by `zoom`."""

    process: GaussianProcess
    cube: Cube
    origin: np.ndarray | float = 0
    zoom: np.ndarray | float = 1
    hint: Hint | None = None

    def fit(
        self, units: np.ndarray, losses: np.ndarray, pending: np.ndarray, tune: bool = True
    ) -> None:
        self.process.fit(self._inputs(units), losses, _FIT_STEPS * tune)
        self.process.believe(self._inputs(pending))

    def predict(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.process.predict(self._inputs(units))

    def draw(self, units: np.ndarray, rng: np.random.Generator, n: int) -> np.ndarray:
        return self.process.draw(self._inputs(units), rng, n)

    def _inputs(self, units: np.ndarray) -> np.ndarray:
        inputs = (model_inputs(self.cube, units) - self.origin) * self.zoom
        return self.hint.appended(inputs) if self.hint else inputs


class GPSearch(SurrogateOptimizer):
    """Matérn 5/2 with a length scale for each axis, over the whole space."""

    _smooth = True

    @cached_property
    def _process(self) -> GaussianProcess:
        return GaussianProcess(nominal_axes(self.cube), active_dims(self.cube))

    def _fit(self, units: np.ndarray, losses: np.ndarray) -> Predict:
        model = ScaledProcess(self._process, self.cube)
        model.fit(units, losses, self.pending)
        return model.predict
