"""Keeping a GPU busy: copies that do not wait for it, and steps replayed from a CUDA graph."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

OUT_OF_MEMORY = (
    "the GPU ran out of memory on even a few images. Free some of it, lower image_size, or pass "
    "device='cpu'."
)
_QUEUED_STEPS = 2
"""Enough that the GPU never waits for Python, and so few that the clock still tracks its work."""
_capturing = threading.Lock()
"""Waiting for the whole device, or emptying its cache, would spoil another thread's capture."""


def sent(array: np.ndarray, device: torch.device) -> Tensor:
    """The array on the device. From pinned memory, a copy joins the GPU's queue and returns."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def free_memory(device: torch.device) -> float:
    """Bytes that this process could still allocate on a GPU."""
    free, total = torch.cuda.mem_get_info(device)
    allowed = total * torch.cuda.get_per_process_memory_fraction(device)
    reachable = min(allowed, free + torch.cuda.memory_reserved(device))
    return reachable - torch.cuda.memory_allocated(device)


def release_memory() -> None:
    """Hand what PyTorch has cached back to the GPU's other users."""
    with _capturing:
        torch.cuda.empty_cache()


class Stepper:
    """Calls `step` on tensors whose shapes never change.

    Python takes longer to launch a step's hundreds of kernels than a GPU takes to run them. So on
    a GPU the first call records them in a graph, and each later call launches only that. A step
    `is_replayable` if it never waits for the GPU or copies to it.
    """

    def __init__(
        self, step: Callable[..., None], device: torch.device, is_replayable: bool
    ) -> None:
        self._step, self._device, self._is_replayable = step, device, is_replayable
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: Sequence[Tensor] = ()
        self._queue: deque[torch.cuda.Event] = deque()
        self.needs_setup = device.type == "cuda"
        """Whether the next call also loads kernels and records them, which takes far longer."""

    @property
    def queued(self) -> int:
        """Steps that may not have run yet."""
        return len(self._queue)

    def __call__(self, *inputs: Tensor) -> None:
        if self.needs_setup:
            self._set_up(inputs)
            self.needs_setup = False
            return
        if self._graph is None:
            self._step(*inputs)
        else:
            for recorded, given in zip(self._inputs, inputs, strict=True):
                recorded.copy_(given)
            self._graph.replay()
        if self._device.type == "cuda":
            self._queue.append(torch.cuda.current_stream().record_event())
            self.wait(_QUEUED_STEPS)

    def wait(self, leaving: int = 0) -> None:
        while len(self._queue) > leaving:
            self._queue.popleft().synchronize()

    def _set_up(self, inputs: Sequence[Tensor]) -> None:
        """Take the step once as usual, since libraries cannot start up while it is recorded."""
        stream = _stream_for(self._device, threading.get_ident())
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            try:
                self._step(*inputs)
            finally:
                stream.synchronize()
        if not self._is_replayable:
            return
        graph = torch.cuda.CUDAGraph()
        with _capturing, torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._step(*inputs)
        self._graph, self._inputs = graph, inputs


@cache
def _stream_for(device: torch.device, thread: int) -> torch.cuda.Stream:
    """Always the same one, because cuBLAS keeps a workspace for each stream that it meets."""
    return torch.cuda.Stream(device)
