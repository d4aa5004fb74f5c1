"""Gaussian-process regression with a Matérn 5/2 kernel and a length scale for each axis.

Two parts are optional, and are fitted with the rest by marginal likelihood: a quadratic trend,
and a Box-Cox warp of the losses (Snelson, Rasmussen and Ghahramani, 2004).
"""

import math

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import boxcox

_TRENDS = 4  # terms of the trend: see `_trend_terms`
_MEAN_VARIANCE = 10.0  # a wide prior on the constant mean; the Matérn part's variance is 1
_JITTER = 1e-11  # the first that is tried, as a share of the diagonal
_WARP_STEP = 1e-5  # for finite differences


class GaussianProcess:
    """Inputs are centred on 0 and about 1 wide; columns flagged `nominal` hold category codes.

    Predictions are on the scale of `targets`, the warped losses. Each fit starts from the last.
    """

    def __init__(
        self, nominal: np.ndarray, active_dims: float, trend: bool = False, warp: bool = False
    ) -> None:
        self._numeric, self._nominal = np.flatnonzero(~nominal), np.flatnonzero(nominal)
        self._trend, self._warp = trend, warp
        self._dims = dims = len(nominal)
        # Length scales grow with the root of the dimension (Hvarfner, Hellsten and Nardi, 2024).
        length = math.log(0.3 * math.sqrt(active_dims))
        # Each hyperparameter's prior mean and deviation, then its bounds.
        priors: list[tuple[float, ...]] = [(length, 1, -5, 5)] * dims  # log length scales
        priors += [(-5.5, 3, -20, 4)]  # log noise variance; the Matérn part's is 1
        priors += [(-2, 3, -10, 14)] * _TRENDS * trend  # log variances of the trend's terms
        priors += [(0.5, 0.7, -0.5, 1.0), (-2, 1.5, -9, 3)] * warp  # power and log offset
        self._prior_mean, self._prior_deviation, *bounds = np.array(priors, dtype=float).T
        self._bounds = np.transpose(bounds)
        self._theta = self._prior_mean.copy()

    @property
    def length_scales(self) -> np.ndarray:
        return np.exp(self._theta[: self._dims])

    @property
    def noise(self) -> float:
        """The standard deviation of the noise in `targets`."""
        return math.sqrt(self._variance * math.exp(self._theta[self._dims]))

    def fit(self, inputs: np.ndarray, losses: np.ndarray, steps: int) -> None:
        """Takes up to `steps` steps on the hyperparameters, then conditions on the data."""
        excess = losses - losses.min()
        typical = np.median(excess[excess > 0]) if excess.any() else 1.0
        with np.errstate(over="ignore"):
            self._excess = np.minimum(excess / typical, 1e12 if self._warp else 1e3)
        self._inputs, self._lowest, self._typical = inputs, losses.min(), typical
        if steps and excess.any():
            terms = self._trend_terms(inputs, inputs).reshape(-1, len(inputs) ** 2)
            self._theta = minimize(
                self._cost,
                self._theta,
                args=(terms,),
                jac=True,
                method="L-BFGS-B",
                bounds=self._bounds,
                options={"maxfun": steps, "maxiter": steps, "maxls": 6, "ftol": 1e-5},
            ).x
        self.targets = self._warped(self._theta[-2:])[0]
        self._condition(inputs, self.targets)
        self._variance = max(self.targets @ self._weights / len(inputs), 1e-12)

    def believe(self, inputs: np.ndarray) -> None:
        """Treats its own predictions as results until the next fit (the kriging believer)."""
        if len(inputs):
            targets = np.append(self.targets, self.mean(inputs))
            self._condition(np.vstack([self._inputs, inputs]), targets)

    def warped(self, losses: np.ndarray) -> np.ndarray:
        """Losses on the scale of `targets`. Below the lowest one fitted, it is a line."""
        with np.errstate(over="ignore"):
            excess = np.clip((losses - self._lowest) / self._typical, -1e12, 1e12)
        if not self._warp:
            return excess + self.targets.min()
        power, log_offset = self._theta[-2:]
        at, zero = (boxcox(x + math.exp(log_offset), power) for x in (excess.clip(0), 0))
        below = excess.clip(max=0) * math.exp((power - 1) * log_offset)
        return self.targets.min() + at - zero + below

    def unwarped(self, targets: np.ndarray) -> np.ndarray:
        """The losses of these targets, by interpolation among those that were fitted."""
        losses = self._lowest + self._typical * np.append(-1, np.sort(self._excess))
        return np.interp(targets, self.warped(losses), losses)

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return self._covariance(inputs, self._inputs) @ self._weights

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the deviation of the function, without the noise."""
        cross = self._covariance(inputs, self._inputs)
        explained = cross @ self._whitener.T
        prior = 1 + _MEAN_VARIANCE + self._trend_variance(inputs)
        variance = prior - np.einsum("ij,ij->i", explained, explained)
        return cross @ self._weights, np.sqrt(self._variance * np.maximum(variance, 1e-13 * prior))

    def draw(self, inputs: np.ndarray, rng: np.random.Generator, n: int) -> np.ndarray:
        """`n` functions from the posterior, a row for each, at these inputs."""
        cross, prior = self._covariance(inputs, self._inputs), self._covariance(inputs, inputs)
        explained = cross @ self._whitener.T
        # With pivots, as inputs that lie close together make the covariance singular.
        factor, pivots, rank, _ = lapack.dpstrf(
            prior - explained @ explained.T, tol=1e-13 * prior.diagonal().max(), lower=True
        )
        factor = np.tril(factor)[np.argsort(pivots), :rank] * math.sqrt(self._variance)
        return cross @ self._weights + rng.standard_normal((n, rank)) @ factor.T

    def _condition(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        self._inputs = inputs
        factor = _cholesky(self._covariance(inputs, inputs), math.exp(self._theta[self._dims]))
        self._whitener = lapack.dtrtri(factor, lower=True)[0]
        self._weights = lapack.dpotrs(factor, targets, lower=True)[0]

    def _covariance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        distance = self._distance(a, b, self._theta)
        covariance = (1 + distance * (1 + distance / 3)) * np.exp(-distance) + _MEAN_VARIANCE
        if self._trend:
            terms = self._trend_terms(a, b).reshape(_TRENDS, -1)
            covariance += (self._trend_weights(self._theta) @ terms).reshape(distance.shape)
        return covariance

    def _distance(self, a: np.ndarray, b: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Root 5 times the scaled distance; two different categories are 1 apart."""
        scales = math.sqrt(5) * np.exp(-theta[: self._dims])
        u, v = (x[:, self._numeric] * scales[self._numeric] for x in (a, b))
        squared = u @ (-2 * v.T)
        squared += (u * u).sum(axis=1)[:, None]
        squared += (v * v).sum(axis=1)
        for axis in self._nominal:
            squared += scales[axis] ** 2 * (a[:, axis, None] != b[:, axis])
        return np.sqrt(np.maximum(squared, 0, out=squared), out=squared)

    def _trend_weights(self, theta: np.ndarray) -> np.ndarray:
        return np.exp(theta[self._dims + 1 :][: _TRENDS * self._trend])

    def _trend_terms(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The kernels of a plane, a round bowl, an axis-aligned bowl and any quadratic."""
        terms = np.empty((_TRENDS * self._trend, len(a), len(b)))
        if self._trend:
            u, v = a[:, self._numeric], b[:, self._numeric]
            np.matmul(u, v.T, out=terms[0])
            np.outer((u * u).sum(axis=1), (v * v).sum(axis=1), out=terms[1])
            np.matmul(u * u, (v * v).T, out=terms[2])
            np.square(terms[0], out=terms[3])
            for axis in self._nominal:
                terms[0] += 0.25 * (a[:, axis, None] == b[:, axis])
        return terms

    def _trend_variance(self, inputs: np.ndarray) -> np.ndarray | float:
        if not self._trend:
            return 0.0
        squares = inputs[:, self._numeric] ** 2
        norm = squares.sum(axis=1)
        plane = norm + 0.25 * len(self._nominal)
        terms = [plane, norm**2, (squares**2).sum(axis=1), norm**2]
        return self._trend_weights(self._theta) @ terms

    def _warped(self, warp: np.ndarray) -> tuple[np.ndarray, float]:
        """The centred targets, and the log Jacobian that makes different warps comparable."""
        if not self._warp:
            return self._excess - self._excess.mean(), 0.0
        power, logs = warp[0], np.log(self._excess + math.exp(warp[1]))
        targets = np.expm1(power * logs) / power if power else logs
        return targets - targets.mean(), (power - 1) * logs.sum()

    def _cost(self, theta: np.ndarray, terms: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, with the overall variance at its best, and its gradient."""
        x, n, dims = self._inputs, len(self._inputs), self._dims
        distance = self._distance(x, x, theta)
        decay = np.exp(-distance)
        slope = (1 + distance) * decay / 3
        noise, weights = math.exp(theta[dims]), self._trend_weights(theta)
        covariance = 3 * slope + distance**2 * decay / 3 + _MEAN_VARIANCE
        factor = _cholesky(covariance + (weights @ terms).reshape(n, n), noise)
        whitener = lapack.dtrtri(factor, lower=True)[0]
        targets, log_jacobian = self._warped(theta[-2:])
        white = whitener @ targets
        alpha, variance = whitener.T @ white, white @ white / n
        cost = n / 2 * math.log(variance) + np.log(factor.diagonal()).sum() - log_jacobian

        by_covariance = (whitener.T @ whitener - np.outer(alpha, alpha / variance)) / 2
        by_distance = by_covariance * slope
        gradient = np.empty(len(theta))
        gradient[:dims] = 2 * (by_distance.sum(axis=1) @ x**2 - ((by_distance @ x) * x).sum(axis=0))
        for axis in self._nominal:
            gradient[axis] = by_distance[x[:, axis, None] != x[:, axis]].sum()
        gradient[:dims] *= 5 * np.exp(-2 * theta[:dims])
        gradient[dims] = noise * by_covariance.trace()
        gradient[dims + 1 :][: len(weights)] = weights * (terms @ by_covariance.ravel())
        for index in (-2, -1) if self._warp else ():
            moved, moved_jacobian = self._warped(theta[-2:] + _WARP_STEP * np.eye(2)[index])
            change = alpha @ (moved - targets) / variance - (moved_jacobian - log_jacobian)
            gradient[index] = change / _WARP_STEP
        z = (theta - self._prior_mean) / self._prior_deviation
        return cost + z @ z / 2, gradient + z / self._prior_deviation


def _cholesky(covariance: np.ndarray, noise: float) -> np.ndarray:
    diagonal = np.einsum("ii->i", covariance)
    diagonal += noise
    jitter = _JITTER
    while jitter < 1:
        diagonal *= 1 + jitter
        factor, failed = lapack.dpotrf(covariance, lower=True)
        if not failed:
            return factor
        jitter *= 100
    raise np.linalg.LinAlgError("The covariance is not positive definite")
