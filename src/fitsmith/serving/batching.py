"""Small requests that arrive together are predicted together, which costs little more than one.

Each has been read on its own, so its warnings, errors and cells owe nothing to the others.
"""

import asyncio
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from fitsmith.data import Table

_MOST_REQUESTS = 128
"""In a batch. A larger one saves nothing more, and keeps its first request waiting."""


class Batcher:
    """It runs in the event loop, and never waits for a batch to fill."""

    def __init__(self, predict: Callable[[Table], np.ndarray]) -> None:
        self._predict = predict
        self._waiting: list[tuple[Table, asyncio.Future[np.ndarray | None]]] = []

    async def predict(self, table: Table) -> np.ndarray:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        self._waiting.append((table, result := loop.create_future()))
        if len(self._waiting) == _MOST_REQUESTS:
            self._flush()
        outputs = await result
        return self._predict(table) if outputs is None else outputs

    def _flush(self) -> None:
        """Give each request its outputs, or None if it should predict for itself."""
        waiting, self._waiting = self._waiting, []
        for (_, result), outputs in zip(waiting, self._parts([t for t, _ in waiting]), strict=True):
            if not result.cancelled():
                result.set_result(outputs)

    def _parts(self, tables: list[Table]) -> list[np.ndarray] | list[None]:
        if len(tables) < 2 or tables[0].sparse is not None:
            return [None] * len(tables)
        try:
            outputs = self._predict(_joined(tables))
        except Exception:  # the request that caused it raises it again, alone
            return [None] * len(tables)
        return np.split(outputs, np.cumsum([len(table) for table in tables[:-1]]))


def _joined(tables: list[Table]) -> Table:
    blocks = {field.name: [getattr(t, field.name) for t in tables] for field in fields(Table)}
    arrays = {name: parts for name, parts in blocks.items() if isinstance(parts[0], np.ndarray)}
    joined: dict[str, Any] = {name: np.concatenate(parts) for name, parts in arrays.items()}
    return replace(tables[0], **joined)
