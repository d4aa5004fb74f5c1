"""Learns where trials fail."""

import numpy as np

from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import active_dims, model_inputs, nominal_axes
from fitsmith.optimizers.variation import legal
from fitsmith.runtime.thinning import thinned
from fitsmith.space import Cube

_MAX_ROWS = 100
_MEMORY = 50
_BEARABLE_RATE = 0.2


class FailureModel:
    """Regression on who failed. It takes failures that follow no pattern for noise."""

    def __init__(self, cube: Cube) -> None:
        self._cube = cube
        self._process = GaussianProcess(nominal_axes(cube), active_dims(cube))
        self._fitted = 0

    def safest_first(
        self,
        rng: np.random.Generator,
        candidates: np.ndarray,
        units: np.ndarray,
        failed: np.ndarray,
    ) -> np.ndarray:
        """Moves the candidates that are likely to fail to the end; the rest keep their order."""
        if len(units) - self._fitted >= (1 if failed[-_MEMORY:].any() or not self._fitted else 20):
            self._fit(units, failed)
        candidates = np.vstack([candidates, self._retreats(rng, candidates[:1], units[~failed])])
        risk = self._risk(model_inputs(self._cube, candidates))
        return candidates[np.argsort(np.maximum(risk, self._tolerated), kind="stable")]

    def _retreats(
        self, rng: np.random.Generator, wanted: np.ndarray, successes: np.ndarray
    ) -> np.ndarray:
        """Ever longer steps from `wanted` towards past successes, in case no candidate is safe."""
        if not len(wanted):
            return wanted
        shares = np.geomspace(0.01, 0.95, 32)[:, None]
        havens = rng.choice(successes, len(shares))
        between = wanted + shares * (havens - wanted)
        either = np.where(shares > 0.5, havens, wanted)
        return legal(
            self._cube, rng, np.where(self._cube.categorical | np.isnan(between), either, between)
        )

    def _risk(self, inputs: np.ndarray) -> np.ndarray:
        mean, deviation = self._process.predict(inputs)
        return np.abs(mean - self._process.targets.min()) + self._alarm * deviation

    def _fit(self, units: np.ndarray, failed: np.ndarray) -> None:
        self._fitted = len(units)
        failures = thinned(np.flatnonzero(failed)[::-1], _MAX_ROWS // 2)
        successes = thinned(np.flatnonzero(~failed)[::-1], _MAX_ROWS - len(failures))
        rows = np.append(successes, failures)
        inputs = model_inputs(self._cube, units[rows])
        self._process.fit(inputs, failed[rows].astype(float), steps=8)
        # The more has failed lately, the less benefit of the doubt unknown ground gets.
        self._alarm = min(1.0, failed[-_MEMORY:].sum() / (_BEARABLE_RATE * _MEMORY))
        safest = self._risk(inputs[: len(successes)]).min()
        self._tolerated = safest + 0.05 + 0.4 * (1 - self._alarm)
