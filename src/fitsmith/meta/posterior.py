"""What a few errors on a new data set say about every other pipeline.

The new data set is taken to be a past one plus a draw from the Gaussian process, or else a plain
draw. So the posterior is a mixture of Gaussians, and can tell a pipeline that is sometimes
much better from one that is sometimes much worse, which a single Gaussian cannot.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from fitsmith.meta.gplvm import OFFSET_VARIANCE, LatentKernel
from fitsmith.optimizers.models.acquisition import log_expected_improvement

_LIKENESS = 0.9  # the correlation of a data set with the past one that it resembles
_PLAIN_SHARE = 0.2  # the prior probability that it resembles none
_TEMPERING = 0.5  # errors have heavier tails than a Gaussian, so its evidence is discounted
_COMPONENTS = 32
"""The most probable components, which are all that the posterior keeps."""
_FENCE = 10.0
"""Errors are capped at this multiple of the upper quartile's distance from the best."""
_VARIATION_WIDTH = 0.7
"""The difference in log coefficient of variation at which a data set's weight is quartered."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """A mixture of Gaussians over each pipeline's error, from `Factorisation.posterior`.

    The fields are z-scores. `mean`, `std` and the improvement are in the errors' own units.
    """

    weights: np.ndarray  # components
    means: np.ndarray  # components x pipelines
    stds: np.ndarray  # components x pipelines
    best: np.ndarray  # the error to beat in each component
    centre: float
    spread: float

    @property
    def mean(self) -> np.ndarray:
        """Each pipeline's expected error."""
        return self.centre + self.spread * (self.weights @ self.means)

    @property
    def std(self) -> np.ndarray:
        """The standard deviation of each pipeline's error."""
        between = self.means - self.weights @ self.means
        return self.spread * np.sqrt(self.weights @ (self.stds**2 + between**2))

    def expected_improvement(self) -> np.ndarray:
        """Compute how far each pipeline is expected to lower the best error.

        Returns
        -------
        ndarray of shape (n_pipelines,)
            The expected improvement.
        """
        logs = log_expected_improvement(self.means - self.best[:, None], self.stds, best=0.0)
        return self.spread * (self.weights @ np.exp(logs))


def is_informative(errors: np.ndarray) -> bool:
    """Whether two errors differ, without which a data set has no scale and no ranking."""
    finite = errors[np.isfinite(errors)]
    return bool(len(finite) and finite.min() < finite.max())


def standardise(errors: np.ndarray) -> tuple[np.ndarray, float, float]:
    """One data set's informative errors as z-scores, with their mean and standard deviation.

    A failure (inf) counts as the worst error. Errors far above the rest are capped, or one
    diverged run would make all the others look alike.
    """
    finite = errors[np.isfinite(errors)]
    best = finite.min()
    upper = np.quantile(finite[finite > best], 0.75, method="lower")
    width = min(finite.max() - best, _FENCE * (upper - best))
    shares = np.minimum(errors - best, width) / width
    centre, spread = np.nanmean(shares), np.nanstd(shares)
    return (shares - centre) / spread, best + centre * width, spread * width


def reweigh(prior: np.ndarray, past: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """More weight for the past data sets on which the same pipelines differed as much.

    Z-scores forget whether errors differ by a hundredth or by half. `past` is pipelines seen x
    data sets, in any units in which a perfect score is 0.
    """
    _, centre, spread = standardise(errors)
    mean, width = np.append(past.mean(axis=0), centre), np.append(past.std(axis=0), spread)
    variation = np.log(width / (np.abs(mean) + 1e-3 * width + np.finfo(float).tiny) + 0.01)
    # Heavy tails, since errors of another metric may all differ by more or by less.
    weights = prior / (1 + ((variation[:-1] - variation[-1]) / _VARIATION_WIDTH) ** 2) ** 2
    return weights / weights.sum()


def condition(
    kernel: LatentKernel,
    average: np.ndarray,
    deviations: np.ndarray,
    prior: np.ndarray,
    errors: np.ndarray,
    pending: np.ndarray,
) -> Posterior:
    """The posterior given `errors`, from past z-scores `average[:, None] + deviations`.

    Each `pending` pipeline is believed to come out at its predicted mean.
    """
    seen = np.flatnonzero(~np.isnan(errors))
    scores, centre, spread = standardise(errors[seen])
    n_seen, rows = len(seen), np.concatenate([seen, pending])
    # As the whitening is triangular, its first rows concern the finished pipelines alone.
    whiten = np.linalg.inv(np.linalg.cholesky(kernel.covariance(rows)))
    cross = kernel.rbf(rows, slice(None)) + OFFSET_VARIANCE
    cross[np.arange(len(rows)), rows] += kernel.noise
    cross = whiten @ cross
    variance = kernel.signal + kernel.noise + OFFSET_VARIANCE - np.einsum("ij,ij->j", cross, cross)

    # One component for each past data set, and a last one for the plain process.
    sources = np.append(np.arange(len(prior)), 0)
    likeness = np.append(np.full(len(prior), _LIKENESS), 0.0)
    unexplained = 1 - likeness**2
    expected = average[seen, None] + likeness * deviations[np.ix_(seen, sources)]
    expected, observed = whiten[:n_seen, :n_seen] @ expected, whiten[:n_seen, :n_seen] @ scores

    # A few errors of good pipelines spread less than all would: each component stretches them
    # by the factor that it makes most likely, the root of a quadratic.
    freedom, energy, overlap = n_seen - 1, observed @ observed, observed @ expected
    stretch = (overlap + np.sqrt(overlap**2 + 4 * energy * freedom * unexplained)) / (2 * energy)
    residuals = stretch * observed[:, None] - expected
    evidence = freedom * np.log(stretch / np.sqrt(unexplained))
    evidence -= 0.5 * (residuals**2).sum(axis=0) / unexplained
    belief = np.log(np.append((1 - _PLAIN_SHARE) * prior, _PLAIN_SHARE)) + _TEMPERING * evidence

    kept = np.argsort(-belief)[:_COMPONENTS]
    means = average + (likeness[kept] * deviations[:, sources[kept]]).T
    means += residuals[:, kept].T @ cross[:n_seen]
    means /= stretch[kept, None]
    stds = np.sqrt(unexplained[kept, None] * np.maximum(variance, 1e-12)) / stretch[kept, None]
    return Posterior(softmax(belief[kept]), means, stds, means[:, rows].min(axis=1), centre, spread)
