"""What every body does, whichever library defines it."""

from abc import ABC, abstractmethod
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from fitsmith.data.images.layout import LARGEST_SIDE, Size


class Body(nn.Module, ABC):
    settings: dict[str, Any]
    """JSON values that rebuild it. They name no path, and no code."""
    rate: float
    """For fine-tuning."""
    channels: int = 3
    grain: int = 32
    """Pixels that the sides of an image should be a multiple of."""
    largest_side: int = LARGEST_SIDE
    only_size: Size | None = None
    """If it takes no other."""

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """Rows x features, of normalised images."""

    def stored_weights(self) -> bytes:
        return safetensors.torch.save({k: v.contiguous() for k, v in self.state_dict().items()})


def load_weights(module: nn.Module, weights: dict[str, Tensor]) -> None:
    """Any others, such as those of a classifier, are left behind."""
    check_complete(module.load_state_dict(weights, strict=False).missing_keys)


def check_complete(missing: list[str]) -> None:
    if missing := sorted(name for name in missing if "num_batches_tracked" not in name):
        raise ValueError(f"its weights lack {missing[0]}")
