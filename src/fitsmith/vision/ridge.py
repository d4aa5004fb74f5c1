"""Ridge regression on every fold, from sums that the folds share."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

_PENALTIES = 10.0 ** np.arange(1.5, -3.1, -0.5)
"""As multiples of the count of features."""


def ridge_path(
    x: Tensor, targets: Tensor, known: Tensor, folds: list[Tensor], n_features: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """As the penalty falls: out-of-fold scores, and coefficients with and without the first fold.

    The last column of `x` holds ones.
    """
    width, table = x.shape[1], torch.cat([x, targets], 1)
    moments = [(x[fold & known].T @ table[fold & known]).double() for fold in folds]
    total = torch.stack(moments).sum(0)

    def solved(sums: Tensor, penalty: float) -> Tensor:
        gram = sums[:, :width].clone()
        gram.diagonal()[:-1] += penalty
        gram[-1, -1] += 1e-3  # the bias is free, but a fold may leave no rows to fit it
        return torch.cholesky_solve(sums[:, width:], torch.linalg.cholesky(gram)).float()

    for penalty in _PENALTIES * n_features:
        fits = [solved(total - own, penalty) for own in moments]
        scores = torch.empty_like(targets)
        for fold, fit in zip(folds, fits, strict=True):
            scores[fold] = x[fold] @ fit
        yield scores, torch.stack([solved(total, penalty), fits[0]])
