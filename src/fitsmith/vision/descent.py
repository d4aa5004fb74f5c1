"""A step downhill: Muon (Jordan et al., 2024) for grown filters, and Adam for everything else.

The classes of `torch.optim` take seconds to import their compiler, and its Muon refuses filters.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from fitsmith.vision.hardware import has_bfloat16
from fitsmith.vision.network import Network

_MOMENTUM = 0.7
_ADAM = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "weight_decay": 0.0}
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 3


class Descent:
    """All that changes is held in tensors, so that a CUDA graph can replay a step."""

    def __init__(self, rates: dict[str, float]) -> None:
        self._rates = rates
        self._moments: dict[str, Tensor] = {}

    def to(self, device: torch.device) -> None:
        self._moments = {name: moment.to(device) for name, moment in self._moments.items()}

    @torch.no_grad()
    def step(self, network: Network, share: Tensor) -> None:
        """Follow the gradients at this share of each rate, and clear them."""
        by_rate = defaultdict(list)
        for name, parameter in network.named_parameters():
            if parameter.grad is None:
                continue
            if name.endswith("filters"):
                self._muon(name, parameter, parameter.grad, share)
            else:
                mean, square = (self._moment(key, parameter) for key in (name, f"{name} squared"))
                state = mean, square, self._moment(f"{name} steps", share)
                by_rate[self._rates[name]].append((parameter, parameter.grad, *state))
        for rate, group in by_rate.items():
            _adam(*map(list, zip(*group, strict=True)), rate=rate * share)
        network.zero_grad()

    def _moment(self, name: str, like: Tensor) -> Tensor:
        if name not in self._moments:
            self._moments[name] = torch.zeros_like(like)
        return self._moments[name]

    def _muon(self, name: str, filters: Tensor, gradient: Tensor, share: Tensor) -> None:
        momentum = self._moment(name, filters).lerp_(gradient, 1 - _MOMENTUM)
        ahead = gradient.lerp_(momentum, _MOMENTUM).permute(0, 2, 3, 1)
        direction = _orthogonalised(ahead.flatten(1)).reshape(ahead.shape).permute(0, 3, 1, 2)
        # Normalisation makes the filters' length idle. Fixing it makes the rate an angle.
        filters.mul_(len(filters) ** 0.5 / filters.norm())
        filters.addcmul_(direction, share, value=-self._rates[name])


def _adam(*tensors: list[Tensor], rate: Tensor) -> None:
    """One kernel for all the parameters, given with their gradients, moments and step counts."""
    parameters, gradients, means, squares, steps = tensors
    options: dict[str, Any] = _ADAM | {"fused": True, "amsgrad": False, "maximize": False}
    adam(parameters, gradients, means, squares, [], steps, lr=rate, **options)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values moved close to one."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
