"""A Gaussian-process latent variable model (Lawrence, 2005; Lawrence and Urtasun, 2009).

Each column of a matrix is one draw from a Gaussian process over the rows' latent vectors.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from fitsmith.runtime.threads import one_thread

# A constant term in the kernel, so wide that only a column's own cells decide its mean.
OFFSET_VARIANCE = 100.0

_LEAST_NOISE = 1e-3
"""Keeps the covariance positive definite."""
_LATENT_RATE, _VARIANCE_RATE = 0.006, 0.02
"""Adam's learning rates. The latent vectors start near a solution, so they move less."""
_COLUMNS_PER_STEP = 64
"""The minibatch of data sets. Each pattern of missing cells takes its own factorisation."""
_CELLS_PER_COLUMN = 256  # a step costs the cube of this
_MOST_ROWS_PER_STEP = 1024
"""Bounds the covariance of a step, however sparse the matrix is."""
_MOST_PASSES, _FEWEST_PASSES, _MOST_STEPS = 150, 10, 1500
"""A large matrix gets fewer passes, so that training takes a bounded number of steps."""
_CELLS_TO_FILL_FROM = 768
"""Known cells of a column from which the rest are predicted, at the cube of this cost."""


@dataclass(frozen=True, eq=False)
class LatentKernel:
    """An RBF plus noise kernel. The length scales are folded into the latent vectors."""

    latent: np.ndarray
    signal: float
    noise: float

    def rbf(self, rows: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
        left, right = self.latent[rows], self.latent[others]
        exponent = left @ right.T
        exponent += np.log(self.signal) - 0.5 * np.einsum("ij,ij->i", left, left)[:, None]
        exponent -= 0.5 * np.einsum("ij,ij->i", right, right)
        return np.exp(exponent, out=exponent)

    def covariance(self, rows: np.ndarray) -> np.ndarray:
        """The covariance of one column's cells in these rows."""
        return self.rbf(rows, rows) + OFFSET_VARIANCE + self.noise * np.eye(len(rows))


def train(cells: np.ndarray, dimensions: int, rng: np.random.Generator) -> LatentKernel:
    """Maximise the likelihood of `cells`, which have centred rows and NaN where missing."""
    n_rows, n_columns = cells.shape
    rows_per_step = min(_CELLS_PER_COLUMN / np.isfinite(cells).mean(), _MOST_ROWS_PER_STEP)
    n_blocks = int(np.ceil(n_rows / rows_per_step))
    passes = int(np.clip(_MOST_STEPS // n_blocks, _FEWEST_PASSES, _MOST_PASSES))

    latent = _Adam(principal_components(cells, dimensions))
    log_variances = _Adam(np.log(max(np.nanvar(cells), _LEAST_NOISE) * np.array([2.0, 0.1])))

    def kernel() -> LatentKernel:
        signal, noise = np.exp(log_variances.values)
        return LatentKernel(latent.values, float(signal), float(noise) + _LEAST_NOISE)

    # On matrices this small, BLAS threads spend longer waiting for each other than working.
    with one_thread():
        for done in range(passes):
            decay = 1 - done / passes
            for rows in np.array_split(rng.permutation(n_rows), n_blocks):
                columns = rng.permutation(n_columns)[:_COLUMNS_PER_STEP]
                by_latent, by_variances = gradient(kernel(), rows, cells[np.ix_(rows, columns)])
                latent.descend(by_latent, decay * _LATENT_RATE, rows)
                by_variances[1] *= np.exp(log_variances.values[1])
                log_variances.descend(by_variances, decay * _VARIANCE_RATE)
    return kernel()


def principal_components(cells: np.ndarray, dimensions: int) -> np.ndarray:
    """The rows' leading components, scaled so that two rows are about a length scale apart."""
    left, strengths, _ = np.linalg.svd(np.nan_to_num(cells), full_matrices=False)
    components = left[:, :dimensions] * strengths[:dimensions]
    return components / (np.sqrt(2 * components.var(axis=0).sum()) or 1.0)


def gradient(
    kernel: LatentKernel, rows: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes of the negative log likelihood: by these rows' vectors, and by (log signal, noise)."""
    covariance = kernel.covariance(rows)
    by_covariance = np.zeros_like(covariance)
    solved = np.zeros_like(cells)
    for known, columns in _columns_by_pattern(cells):
        square = np.ix_(known, known)
        factor, _ = cho_factor(covariance[square], lower=True, check_finite=False)
        solved[np.ix_(known, columns)] = cho_solve(
            (factor, True), cells[np.ix_(known, columns)], check_finite=False
        )
        by_covariance[square] += len(columns) * lapack.dpotri(factor, lower=True)[0]
    # dpotri writes only the lower triangle of an inverse.
    by_covariance = np.tril(by_covariance) + np.tril(by_covariance, -1).T
    by_covariance = 0.5 * (by_covariance - solved @ solved.T)

    pulls = by_covariance * kernel.rbf(rows, rows)
    latent = kernel.latent[rows]
    by_latent = 2 * (pulls @ latent - pulls.sum(axis=1)[:, None] * latent)
    return by_latent, np.array([pulls.sum(), np.trace(by_covariance)])


def fill_missing(kernel: LatentKernel, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace each NaN with its posterior mean given (a sample of) the rest of its column."""
    filled = cells.copy()
    with one_thread():
        for known, columns in _columns_by_pattern(cells):
            missing = np.flatnonzero(np.isnan(cells[:, columns[0]]))
            if len(missing):
                sample = rng.permutation(known)[:_CELLS_TO_FILL_FROM]
                factor = cho_factor(kernel.covariance(sample))
                solved = cho_solve(factor, cells[np.ix_(sample, columns)])
                filled[np.ix_(missing, columns)] = (
                    kernel.rbf(missing, sample) + OFFSET_VARIANCE
                ) @ solved
    return filled


def _columns_by_pattern(cells: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """(known rows, columns) for each pattern of NaN: such columns share one factorisation."""
    groups: dict[bytes, tuple[np.ndarray, list[int]]] = {}
    for column, known in enumerate(np.isfinite(cells).T):
        if known.any():
            groups.setdefault(known.tobytes(), (np.flatnonzero(known), []))[1].append(column)
    return [(known, np.array(columns)) for known, columns in groups.values()]


class _Adam:
    """Adam (Kingma and Ba, 2015), with a step count for each value as a step moves only some."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self._mean, self._square, self._steps = np.zeros((3, *values.shape))

    def descend(self, slope: np.ndarray, rate: float, at: np.ndarray | slice = slice(None)) -> None:
        self._steps[at] += 1
        self._mean[at] += 0.1 * (slope - self._mean[at])
        self._square[at] += 0.01 * (slope**2 - self._square[at])
        mean = self._mean[at] / (1 - 0.9 ** self._steps[at])
        square = self._square[at] / (1 - 0.99 ** self._steps[at])
        self.values[at] -= rate * mean / (np.sqrt(square) + 1e-8)
