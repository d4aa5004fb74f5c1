"""A step downhill: Muon (Jordan et al., 2024) for grown filters, and Adam for everything else.

`torch.optim` takes seconds to import, and its Muon refuses filters.
"""

import torch
from torch import Tensor

from fitsmith.vision.hardware import has_bfloat16
from fitsmith.vision.network import Network

_MOMENTUM = 0.7
_BETAS = 0.9, 0.99
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 3


class Descent:
    def __init__(self, rates: dict[str, float]) -> None:
        self._rates, self._steps = rates, 0
        self._moments: dict[str, Tensor] = {}

    def to(self, device: torch.device) -> None:
        self._moments = {name: moment.to(device) for name, moment in self._moments.items()}

    @torch.no_grad()
    def step(self, network: Network, share: float) -> None:
        """Follow the gradients at this share of each rate, and clear them."""
        self._steps += 1
        for name, parameter in network.named_parameters():
            if parameter.grad is not None:
                update = self._muon if name.endswith("filters") else self._adam
                update(name, parameter, parameter.grad, share * self._rates[name])
                parameter.grad = None

    def _moment(self, name: str, like: Tensor) -> Tensor:
        if name not in self._moments:
            self._moments[name] = torch.zeros_like(like)
        return self._moments[name]

    def _muon(self, name: str, filters: Tensor, gradient: Tensor, rate: float) -> None:
        momentum = self._moment(name, filters).lerp_(gradient, 1 - _MOMENTUM)
        ahead = gradient.lerp_(momentum, _MOMENTUM).permute(0, 2, 3, 1)
        direction = _orthogonalised(ahead.flatten(1)).reshape(ahead.shape).permute(0, 3, 1, 2)
        # Normalisation makes the filters' length idle. Fixing it makes the rate an angle.
        filters.mul_(len(filters) ** 0.5 / filters.norm()).sub_(direction, alpha=rate)

    def _adam(self, name: str, parameter: Tensor, gradient: Tensor, rate: float) -> None:
        first, second = _BETAS
        mean = self._moment(name, parameter).lerp_(gradient, 1 - first)
        square = self._moment(f"{name} squared", parameter).lerp_(gradient.square_(), 1 - second)
        rate *= (1 - second**self._steps) ** 0.5 / (1 - first**self._steps)
        parameter.addcdiv_(mean, torch.sqrt(square, out=gradient).add_(1e-8), value=-rate)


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
