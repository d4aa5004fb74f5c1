"""One loss from several objectives and constraints, for the optimisers that model only one."""

import numpy as np

_SUM_WEIGHT = 0.05  # ParEGO's, which breaks ties in favour of trials that are not dominated


def scalarised(losses: np.ndarray, violations: np.ndarray) -> np.ndarray:
    """A loss for each row, or NaN for a row that has none. Infeasible rows come last.

    Objectives are joined by a Chebyshev norm, whose weights differ with each number of rows so
    that trials spread over the Pareto front (ParEGO; Knowles, 2006).
    """
    joined = losses[:, 0]
    if losses.shape[1] > 1:
        weights = np.random.default_rng(len(losses)).dirichlet(np.ones(losses.shape[1]))
        weighted = _quantiles(losses) * weights
        joined = weighted.max(axis=1) + _SUM_WEIGHT * weighted.sum(axis=1)
        joined[np.isnan(losses).all(axis=1)] = np.nan
    known, excess = joined[~np.isnan(joined)], _total_violation(violations)
    if not len(known):
        return joined
    penalised = known.max() + (np.ptp(known) or abs(known[0]) or 1) * excess
    return np.where((excess > 0) & ~np.isnan(joined), penalised, joined)


def _total_violation(violations: np.ndarray) -> np.ndarray:
    """0 for a row that breaks no constraint. Constraints count alike, whatever their units."""
    return np.where(violations > 0, _quantiles(violations), 0).sum(axis=1)


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Each value's rank in its column, as a share above 0. A missing value ranks last."""
    ranks = np.empty(values.shape)
    for index, column in enumerate(values.T):
        ranks[:, index] = np.searchsorted(np.sort(column), column) + 1
    return ranks / max(len(values), 1)
