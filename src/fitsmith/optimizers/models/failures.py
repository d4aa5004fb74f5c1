"""Learns where trials fail."""

import numpy as np

from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import active_dims, model_inputs, nominal_axes
from fitsmith.optimizers.variation import snap_to_space
from fitsmith.runtime.thinning import thinned
from fitsmith.space import Cube

_MAX_ROWS = 100  # a Gaussian process is cubic in its rows
_MEMORY = 50  # the latest trials, which give the current failure rate
_REFIT_EVERY = 20  # trials, while none of the latest has failed
_TOLERATED_RATE = 0.2  # the failure rate at which caution is greatest


class FailureModel:
    """Regression on whether each trial failed. Failures that follow no pattern count as noise."""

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
        if len(units) - self._fitted >= (
            1 if failed[-_MEMORY:].any() or not self._fitted else _REFIT_EVERY
        ):
            self._fit(units, failed)
        candidates = np.vstack(
            [candidates, self._towards_successes(rng, candidates[:1], units[~failed])]
        )
        risk = self._risk(model_inputs(self._cube, candidates))
        return candidates[np.argsort(np.maximum(risk, self._tolerated), kind="stable")]

    def _towards_successes(
        self, rng: np.random.Generator, wanted: np.ndarray, successes: np.ndarray
    ) -> np.ndarray:
        """Ever longer steps from `wanted` towards past successes, in case no candidate is safe."""
        if not len(wanted):
            return wanted
        shares = np.geomspace(0.01, 0.95, 32)[:, None]
        targets = rng.choice(successes, len(shares))
        between = wanted + shares * (targets - wanted)
        either = np.where(shares > 0.5, targets, wanted)
        return snap_to_space(
            self._cube, rng, np.where(self._cube.categorical | np.isnan(between), either, between)
        )

    def _risk(self, inputs: np.ndarray) -> np.ndarray:
        mean, deviation = self._process.predict(inputs)
        return np.abs(mean - self._process.targets.min()) + self._caution * deviation

    def _fit(self, units: np.ndarray, failed: np.ndarray) -> None:
        self._fitted = len(units)
        failures = thinned(np.flatnonzero(failed)[::-1], _MAX_ROWS // 2)
        successes = thinned(np.flatnonzero(~failed)[::-1], _MAX_ROWS - len(failures))
        rows = np.append(successes, failures)
        inputs = model_inputs(self._cube, units[rows])
        self._process.fit(inputs, failed[rows].astype(float), steps=8)
        # The more trials have failed lately, the more the model's uncertainty counts as risk.
        self._caution = min(1.0, failed[-_MEMORY:].sum() / (_TOLERATED_RATE * _MEMORY))
        safest = self._risk(inputs[: len(successes)]).min()
        self._tolerated = safest + 0.05 + 0.4 * (1 - self._caution)
