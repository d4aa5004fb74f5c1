"""Running any encoder over a column: each distinct cell once, in parallel, against the clock."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Protocol

import numpy as np
import pandas as pd

from fitsmith.graph import Session
from fitsmith.runtime import clock

Batch = tuple[np.ndarray, np.ndarray]
"""The positions of some cells, and the encoder's input for them."""


class CellEncoder(Protocol):
    """A cell's vector must not depend on the other cells of its batch."""

    def batches(self, cells: np.ndarray) -> list[Batch]: ...

    def encode(self, inputs: np.ndarray) -> np.ndarray:
        """Cells x dimensions, on one thread. Several threads may call it at once."""


def embed(
    encoder: CellEncoder, cells: np.ndarray, threads: int = 1, deadline: float = math.inf
) -> np.ndarray:
    """A float32 vector of length one for each cell. Past the deadline it raises `TimeoutError`."""

    def encode(batch: Batch) -> np.ndarray:
        if clock.now() > deadline:
            raise TimeoutError
        return encoder.encode(batch[1])

    codes, distinct = pd.factorize(cells)
    batches = encoder.batches(distinct)
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            encoded = list(pool.map(encode, batches))
    else:
        encoded = list(map(encode, batches))
    vectors = np.concatenate(encoded, dtype=np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors[np.argsort(np.concatenate([places for places, _ in batches]))[codes]]


@lru_cache(maxsize=4)
def session_of(graph: bytes) -> Session:
    return Session(graph)


def seconds_for(encoder: CellEncoder, inputs: np.ndarray) -> float:
    """What one batch takes on this machine. The first run is slow, so the second counts."""
    encoder.encode(inputs)
    started = clock.now()
    encoder.encode(inputs)
    return clock.now() - started
