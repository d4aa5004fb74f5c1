"""Probabilistic matrix factorisation of past errors (Fusi, Sheth and Elibol, 2018)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fitsmith.meta import gplvm
from fitsmith.meta.posterior import Posterior, condition, is_informative, reweigh, standardise
from fitsmith.meta.run_times import complete_log_seconds, predict_seconds
from fitsmith.optimizers.base import checked_count
from fitsmith.runtime.signatures import shares_entries

_NEIGHBOURHOOD = 0.15  # weights fall by a factor of e over this share of the data sets
_EVEN_SHARE = 0.2  # the weight spread over all data sets, as meta-features can mislead

# Each stored array's axes: (p)ipelines, (d)ata sets, (l)atent, (f)eatures, (v)ariances.
_AXES = {
    "latent": "pl",
    "variances": "v",
    "average": "p",
    "deviations": "pd",
    "perfect": "d",
    "meta_features": "df",
    "log_seconds": "pd",
}


@dataclass(frozen=True, eq=False, repr=False)
class Factorisation:
    """A probabilistic matrix factorisation of pipelines' errors on past data sets.

    Make one with `fit` or `from_arrays`. A pipeline is known by its row in the matrix.
    """

    latent: np.ndarray
    variances: np.ndarray  # the kernel's signal and noise
    average: np.ndarray  # each pipeline's mean z-score
    deviations: np.ndarray  # from that mean, on each data set, with missing cells filled
    perfect: np.ndarray  # the z-score that an error of 0 would have on each data set
    meta_features: np.ndarray
    log_seconds: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        errors: ArrayLike,
        meta_features: ArrayLike | None = None,
        seconds: ArrayLike | None = None,
        dimensions: int = 20,
        seed: int | None = 0,
    ) -> Self:
        """Learn a latent vector for each pipeline.

        Parameters
        ----------
        errors : array-like of shape (n_pipelines, n_datasets)
            Lower is better, on any scale for each data set. NaN is a missing value, and inf a
            failure. A data set without two different errors is left out.
        meta_features : array-like of shape (n_datasets, n_features) or None, default=None
            Numbers that describe each data set. They may have missing values.
        seconds : array-like of shape (n_pipelines, n_datasets) or None, default=None
            The run times. They may have missing values.
        dimensions : int, default=20
            The length of the latent vectors.
        seed : int or None, default=0
            The random seed.

        Returns
        -------
        Factorisation
            The fitted model.
        """
        errors = _errors(errors, ("pipelines", "data sets"))
        dimensions = checked_count("dimensions", dimensions, 1)
        used = np.array([is_informative(column) for column in errors.T], dtype=bool)
        if not used.any():
            raise ValueError("errors must have a data set with two different errors, got none")
        if meta_features is None:
            meta_features = np.empty((len(used), 0))
        meta_features = _numbers("meta_features", meta_features, (len(used), "features"))[used]
        log_seconds = None
        if seconds is not None:
            seconds = _seconds(seconds, errors.shape)[:, used]
            if not np.isnan(seconds).all():
                log_seconds = complete_log_seconds(seconds).astype(np.float32)

        scores, centres, spreads = zip(*map(standardise, errors.T[used]), strict=True)
        cells, perfect = np.column_stack(scores), -np.divide(centres, spreads)
        # One more, average, result: a pipeline that ran once and was lucky is not yet the best.
        average = np.nansum(cells, axis=1) / (np.isfinite(cells).sum(axis=1) + 1)
        cells -= average[:, None]
        rng = np.random.default_rng(seed)
        kernel = gplvm.train(cells, dimensions, rng)
        deviations = gplvm.fill_missing(kernel, cells, rng).astype(np.float32)
        variances = np.array([kernel.signal, kernel.noise])
        return cls(
            kernel.latent, variances, average, deviations, perfect, meta_features, log_seconds
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Give the whole state, which `numpy.savez` stores without pickle.

        Returns
        -------
        dict of str to ndarray
            Arrays of floats.
        """
        return {name: array for name in _AXES if (array := getattr(self, name)) is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Restore a factorisation.

        Parameters
        ----------
        arrays : mapping of str to ndarray
            The result of `to_arrays`. Other keys are ignored.

        Returns
        -------
        Factorisation
            The fitted model.
        """
        if missing := [name for name in _AXES if name not in arrays and name != "log_seconds"]:
            raise ValueError(f"A factorisation needs the arrays {missing}, got {list(arrays)}")
        state = {name: np.asarray(arrays[name]) for name in _AXES if name in arrays}
        sizes = {"v": 2}
        for name, array in state.items():
            shape = tuple(sizes.get(axis, "any") for axis in _AXES[name])
            if not np.isfinite(_numbers(name, array, shape)).all() and name != "meta_features":
                raise ValueError(f"{name} must be finite, got NaN or infinity")
            sizes.update(zip(_AXES[name], array.shape, strict=True))
        if (state["variances"] <= 0).any():
            raise ValueError(f"variances must be above 0, got {state['variances']}")
        return cls(**state)

    @property
    def n_pipelines(self) -> int:
        """The number of rows in the matrix."""
        return len(self.latent)

    @cached_property
    def regrets(self) -> np.ndarray:
        """Pipelines x past data sets, NaN filled: 0 for a data set's best and 1 for its worst."""
        scores = self.average.astype(np.float32)[:, None] + self.deviations
        return (scores - scores.min(axis=0)) / np.ptp(scores, axis=0)

    def neighbour_weights(self, meta_features: ArrayLike | None = None) -> np.ndarray:
        """Weight the past data sets by their similarity to a new one.

        Parameters
        ----------
        meta_features : array-like of shape (n_features,) or None, default=None
            The new data set's, with NaN for any that is unknown. They are compared by rank, so
            their scales do not matter.

        Returns
        -------
        ndarray of shape (n_datasets,)
            Weights that sum to 1.
        """
        past = self.meta_features
        even = np.full(len(past), 1 / len(past))
        if meta_features is None:
            return even
        new = _numbers("meta_features", meta_features, past.shape[1:])
        # The share of past data sets that lie between each one and the new one.
        ordered = np.sort(past, axis=0)
        differences = np.zeros_like(past)
        for feature in np.flatnonzero(~np.isnan(new)):
            column = ordered[~np.isnan(ordered[:, feature]), feature]
            ranks = _ranks(column, np.append(past[:, feature], new[feature]))
            differences[:, feature] = np.where(
                np.isnan(past[:, feature]), 0.5, ranks[:-1] - ranks[-1]
            )
        distances = (differences**2).sum(axis=1)
        near = np.exp(-_ranks(np.sort(distances), distances) / _NEIGHBOURHOOD)
        return (1 - _EVEN_SHARE) * near / near.sum() + _EVEN_SHARE * even

    def posterior(
        self, errors: ArrayLike, weights: ArrayLike | None = None, pending: ArrayLike = ()
    ) -> Posterior:
        """Predict every pipeline's error on a new data set, from those observed so far.

        Parameters
        ----------
        errors : array-like of shape (n_pipelines,)
            NaN for a pipeline that is untried, and inf for one that failed.
        weights : array-like of shape (n_datasets,) or None, default=None
            The result of `neighbour_weights`. None weights all past data sets equally.
        pending : array-like of int, default=()
            The pipelines that are still running.

        Returns
        -------
        Posterior
            The distribution of each error.
        """
        errors = _errors(errors, (self.n_pipelines,))
        if not is_informative(errors):
            got = np.unique(errors[np.isfinite(errors)]).tolist()
            raise ValueError(f"errors must hold two different values to set a scale, got {got}")
        pending = np.flatnonzero(self.mask("pending", pending) & np.isnan(errors))
        kernel = gplvm.LatentKernel(self.latent, *self.variances)
        seen = np.isfinite(errors)
        past = self.average[seen, None] + self.deviations[seen] - self.perfect
        prior = reweigh(self._weights(weights), past, errors[seen])
        return condition(kernel, self.average, self.deviations, prior, errors, pending)

    @shares_entries(posterior.__doc__)
    def expected_seconds(
        self, seconds: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> np.ndarray:
        """Predict every pipeline's run time on a new data set.

        Parameters
        ----------
        seconds : array-like of shape (n_pipelines,) or None, default=None
            The run times so far, with NaN for the rest.
        weights

        Returns
        -------
        ndarray of shape (n_pipelines,)
            The seconds.
        """
        if self.log_seconds is None:
            raise ValueError("Run times need a factorisation that was fitted with seconds")
        if seconds is None:
            seconds = np.full(self.n_pipelines, np.nan)
        told = _seconds(seconds, (self.n_pipelines,))
        return predict_seconds(self.log_seconds, self._weights(weights), told)

    def mask(self, name: str, pipelines: ArrayLike) -> np.ndarray:
        """True for the listed `pipelines`; `name` is what an error message calls the list."""
        rows = np.asarray(pipelines)
        listed = rows.dtype.kind in "iu" and ((rows >= 0) & (rows < self.n_pipelines)).all()
        if rows.size and not listed:
            last = self.n_pipelines - 1
            raise ValueError(f"{name} must list pipelines from 0 to {last}, got {pipelines!r}")
        mask = np.zeros(self.n_pipelines, dtype=bool)
        mask[rows.astype(int)] = True
        return mask

    def __repr__(self) -> str:
        return "Factorisation({} pipelines, {} data sets)".format(*self.deviations.shape)

    def _weights(self, weights: ArrayLike | None) -> np.ndarray:
        if weights is None:
            return self.neighbour_weights()
        weights = _numbers("weights", weights, self.deviations.shape[1:])
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError(f"weights must be finite and above 0, got {weights}")
        return weights / weights.sum()


def _ranks(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of `ordered` below each value, with ties counted as half."""
    twice = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return twice / (2 * max(len(ordered), 1))


def _numbers(name: str, values: ArrayLike, shape: tuple[int | str, ...]) -> np.ndarray:
    """`values` as floats. An axis that `shape` gives a name may have any size."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim != len(shape) or any(
        size != got for size, got in zip(shape, array.shape, strict=True) if isinstance(size, int)
    ):
        wanted = " x ".join(map(str, shape))
        raise ValueError(f"{name} must have the shape {wanted}, got {array.shape}")
    return array


def _errors(errors: ArrayLike, shape: tuple[int | str, ...]) -> np.ndarray:
    errors = _numbers("errors", errors, shape)
    if (errors == -np.inf).any():
        raise ValueError("errors must be finite, NaN if missing or inf for a failure, got -inf")
    return errors


def _seconds(seconds: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    seconds = _numbers("seconds", seconds, shape)
    if (bad := (seconds < 0) | np.isinf(seconds)).any():
        raise ValueError(f"seconds must be finite and at least 0, or NaN, got {seconds[bad][0]}")
    return seconds
