"""Where and how PyTorch computes, without lasting changes to the user's process."""

import ctypes
import platform
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch
from torch.nn import functional as F

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


def device_named(name: str | None) -> torch.device:
    """CUDA where there is any, unless told otherwise. A model fitted on it can do without."""
    return torch.device(name or "cuda") if torch.cuda.is_available() else torch.device("cpu")


@cache
def has_bfloat16(device: torch.device) -> bool:
    """In hardware. PyTorch can also emulate it, more slowly than it computes in float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    is_there = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
    return torch.backends.mkldnn.is_available() and is_there()


def fast_precision(device: torch.device) -> AbstractContextManager[object]:
    if has_bfloat16(device):
        return torch.autocast(device.type, torch.bfloat16)
    return torch.autocast(device.type, enabled=False)


@contextmanager
def borrowed(threads: int) -> Iterator[None]:
    """PyTorch on this many threads. Its thread count and random state are then put back."""
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            yield
    finally:
        torch.set_num_threads(usual)


@contextmanager
def working_on(network: torch.nn.Module, device: torch.device) -> Iterator[None]:
    """Networks rest on the processor, where any machine can receive or save them."""
    network.to(device)
    try:
        with _freed_memory_kept():
            yield
    finally:
        network.cpu()


@contextmanager
def _freed_memory_kept() -> Iterator[None]:
    """glibc would hand each step's activations back to the kernel, and fault them in again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        # The thresholds cannot be read. These are the ones that glibc itself grows to.
        libc.mallopt(_MMAP_MAX, 65536)
        libc.mallopt(_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)


def training_speed(device: torch.device, budget: float) -> float:
    """About how many floating-point operations a second a network trains at.

    It takes a moment of the `budget`, which is in seconds.
    """
    batch, width, side = 32 if device.type == "cpu" else 1024, 64, 16
    x = torch.ones(batch, side, side, width, device=device).permute(0, 3, 1, 2).requires_grad_()
    filters = torch.ones(width, 3, 3, width, device=device).permute(0, 3, 1, 2).requires_grad_()
    seconds: list[float] = []
    with _freed_memory_kept(), torch.enable_grad():
        while len(seconds) < 4 or sum(seconds[1:]) < min(budget / 300, 1):
            started = time.perf_counter()
            with fast_precision(device):
                y = F.conv2d(x, filters, padding=1)
            gradients = torch.autograd.grad(y, (x, filters), y.detach())
            gradients[1][0, 0, 0, 0].item()  # waits for a GPU
            seconds.append(time.perf_counter() - started)
    # The slower ones were still warming up.
    return 6 * batch * side**2 * width**2 * 9 / sorted(seconds)[len(seconds) // 4]
