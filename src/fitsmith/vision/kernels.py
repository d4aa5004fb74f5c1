"""Quicker ways, on an x86 processor, to the two main operations of a transformer."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from fitsmith.data.encoders.layers import LARGEST_WEIGHT, quantised

_LARGEST_ACTIVATION, _ZERO = 127, 128
_FEWEST_WEIGHTS = 2**16
"""In a smaller layer, rounding the inputs takes as long as it saves."""
_Rounded = dict[Tensor, tuple[Tensor, Tensor, Tensor]]
"""For each layer's weights: their bytes as oneDNN packs them, their scales and their zeros."""
_ROUNDED: ContextVar[_Rounded | None] = ContextVar("rounded", default=None)


def quick_kernels(device: torch.device) -> AbstractContextManager[object]:
    is_of_use = device.type == "cpu" and _is_x86() and not torch.jit.is_tracing()
    return _QuickKernels() if is_of_use else nullcontext()


@contextmanager
def in_8_bits() -> Iterator[None]:
    """`quick_kernels` multiply bytes in place of float32. No weight may change meanwhile."""
    token = _ROUNDED.set({})
    try:
        yield
    finally:
        _ROUNDED.reset(token)


@cache
def _is_x86() -> bool:
    has_vectors = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return has_vectors and torch.backends.mkldnn.is_available()


class _QuickKernels(TorchFunctionMode):
    """PyTorch's own go through MKL, which does not use AVX-512 on AMD's processors."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, in_bfloat16 = kwargs or {}, torch.is_autocast_enabled("cpu")
        if func is F.linear and len(args) == 3 and not (in_bfloat16 or torch.is_grad_enabled()):
            if (rounded := _ROUNDED.get()) is not None and args[1].numel() >= _FEWEST_WEIGHTS:
                return _linear_of_bytes(rounded, *args)
            if torch.backends.cpu.get_cpu_capability() == "AVX512":
                operands = (each if each is None else each.contiguous() for each in args)
                return torch.ops.mkldnn._linear_pointwise(*operands, "none", [], "")
        if func is F.scaled_dot_product_attention and len(args) == 3 and in_bfloat16:
            options = (value for name, value in kwargs.items() if name != "scale")
            if not any(torch.is_tensor(value) or value for value in options):
                return _attention(kwargs.get("scale"), *args)
        return func(*args, **kwargs)


def _linear_of_bytes(rounded: _Rounded, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Each token is rounded on a scale of its own, since a few are far larger than the rest."""
    if weight not in rounded:
        steps, scales = map(torch.from_numpy, quantised(weight.detach().numpy(), LARGEST_WEIGHT))
        packed = torch.ops.onednn.qlinear_prepack(steps, None)
        rounded[weight] = packed, scales.flatten(), torch.zeros(len(weight), dtype=torch.long)
    scales = x.amax(-1, True).maximum(-x.amin(-1, True)) / _LARGEST_ACTIVATION + 1e-12
    steps = torch.addcmul(x.new_tensor(_ZERO + 0.5), x, 1 / scales).byte().contiguous()
    product = torch.ops.onednn.qlinear_pointwise(
        steps, 1.0, _ZERO, *rounded[weight], None, 1.0, 0, torch.float32, "none", [], ""
    )
    return (
        product.mul_(scales) if bias is None else torch.addcmul(bias, product, scales, out=product)
    )


def _attention(scale: float | None, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    # Centred keys give the same weights from smaller products, which lose less to rounding.
    key = (key - key.mean(-2, keepdim=True)) * (scale or query.shape[-1] ** -0.5)
    with torch.autocast("cpu", enabled=False):
        return (query.bfloat16() @ key.bfloat16().mT).softmax(-1) @ value.bfloat16()
