"""Where and how PyTorch computes, without lasting changes to the user's process."""

import ctypes
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch.nn import functional as F
from torch.nn.grad import conv2d_input, conv2d_weight

from fitsmith.runtime import clock

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
_PROBES = {"cpu": (32, 64, 16, 1.0), "cuda": (128, 1024, 8, 0.5)}
"""A convolution that fills the device: its batch, width and side. Then the share of its speed that
a whole network reaches, since on a GPU pooling and normalisation take about as long again."""
_WANTS_FLOAT32 = ContextVar("wants_float32", default=False)


def device_named(name: str | None) -> torch.device:
    """The device of this name if there is one here, or else a GPU, or else the processor."""
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    index = torch.device(name or "cuda").index
    is_here = index is not None and index < torch.cuda.device_count()
    return torch.device("cuda", index if is_here else torch.cuda.current_device())


def check_device(name: str | None) -> None:
    """A fit runs where it is told to, or not at all."""
    if name is None or name == "cpu":
        return
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(name.partition(":")[2] or 0) >= count:
        found = ", ".join(f"cuda:{index}" for index in range(count))
        found = f"only {found}" if count else "no CUDA device"
        raise ValueError(f"device is {name!r}, but PyTorch finds {found}.")


@cache
def has_bfloat16(device: torch.device) -> bool:
    """In hardware. PyTorch can also emulate it, more slowly than it computes in float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    is_there = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
    return torch.backends.mkldnn.is_available() and is_there()


def fast_precision(device: torch.device) -> AbstractContextManager[object]:
    if has_bfloat16(device) and not (device.type == "cpu" and _WANTS_FLOAT32.get()):
        return torch.autocast(device.type, torch.bfloat16)
    return torch.autocast(device.type, enabled=False)


@contextmanager
def in_float32() -> Iterator[None]:
    """Without `fast_precision` on a processor, so that all processors and ONNX give one answer."""
    token = _WANTS_FLOAT32.set(True)
    try:
        yield
    finally:
        _WANTS_FLOAT32.reset(token)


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
    try:
        with _selected(device):
            network.to(device)
            yield
    finally:
        network.cpu()


def _selected(device: torch.device) -> AbstractContextManager[object]:
    return torch.cuda.device(device) if device.type == "cuda" else _freed_memory_kept()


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


@contextmanager
def starting_up(device: torch.device) -> Iterator[None]:
    """A GPU takes seconds to load its libraries, which it can do while the images are decoded."""
    with ThreadPoolExecutor(1) as pool:
        if device.type == "cuda":
            pool.submit(training_speed, device, 0)  # if it fails, so will the first real work
        yield


def training_speed(device: torch.device, budget: float) -> float:
    """About how many floating-point operations a second a network trains at.

    It takes a moment of the `budget`, which is in seconds.
    """
    batch, width, side, efficiency = _PROBES[device.type]
    precision = torch.bfloat16 if has_bfloat16(device) else torch.float32
    seconds: list[float] = []
    with _selected(device):
        operands = [
            torch.ones(count, n, n, width, device=device).permute(0, 3, 1, 2)
            for count, n in ((batch, side), (width, 3))
        ]
        while len(seconds) < 4 or sum(seconds[1:]) < min(budget / 300, 1):
            started = clock.now()
            x, filters = (operand.to(precision) for operand in operands)
            y = F.conv2d(x, filters, padding=1)
            # `torch.autograd.grad` would spend a second importing SymPy.
            conv2d_input(x.shape, filters, y, padding=1).float()
            conv2d_weight(x, filters.shape, y, padding=1).float()[0, 0, 0, 0].item()  # waits
            seconds.append(clock.now() - started)
    # The slower ones were still warming up.
    return efficiency * 6 * batch * side**2 * width**2 * 9 / sorted(seconds)[len(seconds) // 4]
