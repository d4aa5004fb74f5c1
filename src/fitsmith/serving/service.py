"""One model's answers to requests for predictions."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numpy as np
from starlette.requests import Request

from fitsmith.data import Schema, Table
from fitsmith.data.words import collected_warnings, nearest_hint, spell
from fitsmith.serving import bodies
from fitsmith.serving.batching import Batcher
from fitsmith.serving.fields import FIELDS, Predicted, as_list
from fitsmith.serving.images import as_files, refuse_paths

_SMALL_BYTES, _SMALL_ROWS = 2**15, 16
"""A request within both is answered sooner than a thread could take it over."""

to_json = json.JSONEncoder(separators=(",", ":"), default=spell).encode


class Service:
    def __init__(self, estimator: Any, max_body_bytes: int) -> None:
        self.estimator, self.max_body_bytes = estimator, max_body_bytes
        self._has_images = hasattr(estimator, "schema_") and bool(estimator.schema_.image_sources)
        if self._has_images:
            refuse_paths(estimator)
        self.schema: Schema | None = getattr(estimator, "schema_", None)
        """None for a model of images."""
        self.fields = [field for field in FIELDS if field.suits(estimator)]
        options = [field.option for field in self.fields if field.option]
        self.options = {o.name: o for o in [*options, *(bodies.CSV_OPTIONS if self.schema else [])]}
        self._batcher = Batcher(self._predict)
        # One large request at a time, which bounds the memory. Prediction has its own threads.
        self._thread = ThreadPoolExecutor(1)
        if self.schema:  # so that no request waits for the model to load
            with collected_warnings():
                self._predict(self.schema.read(np.full((1, self.schema.n_columns), np.nan)))

    async def answer(self, request: Request) -> str:
        request, options = bodies.limited(request, self.max_body_bytes), self._options_of(request)
        with collected_warnings() as warnings:
            if self.schema is None:
                X, table = await self._aside(as_files, await bodies.read_images(request)), None
                is_small, outputs = False, await self._aside(self.estimator.model_.outputs, X)
            else:
                X, table, outputs, is_small = await self._predict_rows(
                    request, self.schema, options
                )
            wanted = [field for field in self.fields if field.is_wanted(options)]
            found = Predicted(self.estimator, X, outputs, options, table)

            def write() -> str:
                content = {field.name: as_list(field.values(found)) for field in wanted}
                return to_json(content | {"warnings": list(dict.fromkeys(warnings))})

            is_quick = is_small and not any(field.is_slow for field in wanted)
            return write() if is_quick else await self._aside(write)

    async def _predict_rows(
        self, request: Request, schema: Schema, options: dict[str, Any]
    ) -> tuple[Any, Table, np.ndarray, bool]:
        """The rows as given and as read, their outputs, and whether they are few."""
        kind, body = bodies.media_type(request, [bodies.JSON, bodies.CSV]), await request.body()

        def read() -> tuple[Any, Table]:
            X = bodies.read_rows(body, kind, schema, options, self.estimator.target_.task.n_outputs)
            return X, schema.read(X, "the model", self.estimator.n_jobs)

        is_quick = len(body) <= _SMALL_BYTES and not self._has_images
        X, table = read() if is_quick else await self._aside(read)
        if len(table) <= _SMALL_ROWS:
            return X, table, await self._batcher.predict(table), True
        return X, table, await self._aside(self._predict, table), False

    def _predict(self, table: Table) -> np.ndarray:
        return self.estimator.model_.predict(table, self.estimator.n_jobs)

    async def _aside(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run in the thread, while small requests go on being answered."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, copy_context().run, function, *arguments)

    def _options_of(self, request: Request) -> dict[str, Any]:
        options = {name: option.default for name, option in self.options.items()}
        for name, text in request.query_params.items():
            if name not in options:
                hint = nearest_hint(name, options)
                raise ValueError(f"This model takes no query parameter {name!r}.{hint}")
            options[name] = self.options[name].parse(text)
        return options
