"""Runs a graph that may have come from anywhere."""

import os
from collections.abc import Mapping
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np

_STANDARD_DOMAINS = {"", "ai.onnx.ml"}
_CONTRIBUTED = {("com.microsoft", "MurmurHash3"), ("com.microsoft", "Tokenizer")}
"""onnxruntime's own operators that graphs may use. Some of its others open files."""
_FATAL_ONLY = 4
"""onnxruntime's log level. Its errors are raised too."""


class Session:
    """An onnxruntime session that reads no file and loads no library. It can be pickled.

    With one thread it starts none of its own, and so still answers in a forked child.
    """

    def __init__(self, model: bytes, threads: int = 1) -> None:
        # Unless this is set before it loads, onnxruntime sends usage events to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry("session.load_model_format", "ONNX")
        self._arguments = (model, threads)
        try:
            _check_self_contained(_onnx_messages().ModelProto.FromString(model))
            self._session = onnxruntime.InferenceSession(
                model, options, ["CPUExecutionProvider"], read_config_from_model=False
            )
        except Exception as error:  # protobuf's and onnxruntime's have no narrower base
            raise ValueError(f"The model's ONNX graph cannot be loaded: {error}") from error
        self.inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))

    def __reduce__(self) -> tuple[type, tuple[bytes, int]]:
        return Session, self._arguments


@cache
def _onnx_messages() -> Any:
    """The protobuf classes alone. The rest of the onnx package takes half a second to import."""
    package: Any = find_spec("onnx")
    spec: Any = PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def _check_self_contained(message: Any) -> None:
    """Walks every field, as tensors and operators can also sit in attributes and functions."""
    kind = message.DESCRIPTOR.name
    if kind == "TensorProto":
        if message.data_location or message.external_data:
            raise ValueError("it refers to data in another file.")
        return
    if kind == "NodeProto":
        operator = (message.domain, message.op_type)
        if message.domain not in _STANDARD_DOMAINS and operator not in _CONTRIBUTED:
            raise ValueError(f"it uses the custom operator {'.'.join(operator)}.")
    for field, content in message.ListFields():
        if field.message_type is not None:
            for part in [content] if hasattr(content, "ListFields") else content:
                _check_self_contained(part)
