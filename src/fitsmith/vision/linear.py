"""A cross-validated linear head on a backbone's features."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fitsmith.vision.outputs import Classes, Outputs, Values
from fitsmith.vision.ridge import ridge_path

_SLOPES = 2.0 ** np.arange(-2, 6.1, 0.25)
_SMOOTHING = 0.02
"""Keeps the slope finite where every row is classified correctly."""
_LINK_ROWS = 3000
"""Enough to choose a slope."""
_MOST_PATTERNS = 8
"""Targets that are missing in the same rows are fitted together, and each such fit takes time."""


@dataclass(frozen=True)
class LinearHead:
    """Its coefficients are outputs x (standardised features and a bias), and give raw outputs."""

    centre: Tensor
    spread: Tensor
    on_all: Tensor
    without_first_fold: Tensor
    out_of_fold: Tensor

    def tensors(self, coefficients: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For `Pretrained.with_head`."""
        return self.centre, self.spread, coefficients[:, :-1], coefficients[:, -1]

    def raw_outputs(self, features: Tensor) -> Tensor:
        return _with_ones((features - self.centre) / self.spread) @ self.on_all.T


def fit_linear(features: Tensor, y: np.ndarray, folds: np.ndarray, outputs: Outputs) -> LinearHead:
    """The out-of-fold rows choose the penalty, and turn its scores into log odds."""
    centre, spread = features.mean(0), features.std(0, correction=0)
    spread = spread + 0.1 * spread.mean() + 1e-6
    x, targets = (features - centre) / spread, torch.from_numpy(outputs.targets(y))
    # With fewer rows than features, the same solution is found in the rows' own span.
    basis = torch.linalg.qr(x.T).Q if len(x) < x.shape[1] else None
    x = _with_ones(x if basis is None else x @ basis)
    masks = [torch.from_numpy(folds == fold) for fold in np.unique(folds)]
    scores, fits = torch.empty_like(targets), x.new_empty(2, x.shape[1], targets.shape[1])
    for known, columns, own in _by_missing_rows(targets):
        path = ridge_path(x, own, known, masks, features.shape[1])
        scores[:, columns], fits[..., columns] = _best_of(path, own, known, outputs)
    slope, intercept = _link(scores[:_LINK_ROWS], targets[:_LINK_ROWS], outputs)
    weights = slope * (fits[:, :-1] if basis is None else basis @ fits[:, :-1])
    both = torch.cat([weights, slope * fits[:, -1:] + intercept], 1).mT
    return LinearHead(centre, spread, both[0], both[1], slope * scores + intercept)


def _with_ones(x: Tensor) -> Tensor:
    return F.pad(x, (0, 1), value=1)


def _by_missing_rows(targets: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The rows and the columns of each fit, and its targets with none missing."""
    known, means = targets.isfinite(), targets.nanmean(0).nan_to_num()
    patterns, which = np.unique(known.numpy(), axis=1, return_inverse=True)
    if patterns.shape[1] > _MOST_PATTERNS:
        # Stretching the known values makes up for those that are set to the mean.
        shares = known.float().mean(0).clamp(min=1 / len(known))
        targets = means + (targets - means).nan_to_num() / shares
        patterns, which = np.ones((len(known), 1), bool), np.zeros_like(which)
    for at, rows in enumerate(patterns.T):
        columns = torch.from_numpy(which.ravel() == at)
        yield torch.from_numpy(rows.copy()), columns, targets[:, columns].nan_to_num()


def _best_of(
    path: Iterator[tuple[Tensor, Tensor]], targets: Tensor, known: Tensor, outputs: Outputs
) -> tuple[Tensor, Tensor]:
    """It is followed until the out-of-fold error rises."""
    errors, fits = [], []
    for scores, coefficients in path:
        errors.append(_error(scores[known], targets[known], outputs))
        fits.append((scores, coefficients))
        if len(errors) > 2 and errors[-1] > errors[-2]:
            break
    return fits[np.argmin(errors)]


def _error(scores: Tensor, targets: Tensor, outputs: Outputs) -> float:
    if isinstance(outputs, Classes):
        return float(_class_losses(scores[:_LINK_ROWS], targets[:_LINK_ROWS]).min())
    return float((scores - targets).square().sum())


def _class_losses(scores: Tensor, targets: Tensor) -> Tensor:
    """At each of `_SLOPES`."""
    losses = (F.cross_entropy(s * scores, targets, label_smoothing=_SMOOTHING) for s in _SLOPES)
    return torch.stack(list(losses))


def _link(scores: Tensor, targets: Tensor, outputs: Outputs) -> tuple[Tensor, Tensor]:
    """Each output's slope and intercept, from scores to raw outputs."""
    ones, zeros = torch.ones(outputs.count), torch.zeros(outputs.count)
    if isinstance(outputs, Classes):
        return ones * _SLOPES[_class_losses(scores, targets).argmin()], zeros
    if not isinstance(outputs, Values):
        return _platt(scores, targets)
    if outputs.quantile is None:
        return ones, zeros
    return ones, (targets - scores).nanquantile(outputs.quantile, dim=0).nan_to_num()


def _platt(scores: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Platt (1999) scaling of each label, with a slope that stays above zero."""
    known, present = targets.isfinite(), targets == 1
    positives, negatives = present.sum(0), (targets == 0).sum(0)
    soft = torch.where(present, (positives + 1) / (positives + 2), 1 / (negatives + 2)) * known
    tried = []
    for step in _SLOPES[::2]:
        slope = step / (4 * scores.std(0, correction=0) + 1e-3)
        sloped, intercept = slope * scores, -slope * scores.mean(0)
        for reach in 2.0 ** np.arange(5, -7, -1):  # bisection, until as many are expected as found
            expected = ((sloped + intercept).sigmoid() * known).sum(0)
            intercept = intercept + reach * (soft.sum(0) - expected).sign()
        losses = F.binary_cross_entropy_with_logits(sloped + intercept, soft, reduction="none")
        tried.append(torch.stack([(losses * known).sum(0), slope, intercept]))
    found = torch.stack(tried)
    best = found[found[:, 0].argmin(0), :, torch.arange(scores.shape[1])]
    return best[:, 1], best[:, 2]
