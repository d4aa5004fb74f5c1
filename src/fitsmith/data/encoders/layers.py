"""A transformer's layers as ONNX operators with 8-bit weights, from its tensors.

Each token's activations are rounded on a scale of their own. onnxruntime's usual quantisation
takes one scale for a whole batch, which makes a cell's vector depend on the others.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitsmith.graph import Value

LARGEST_WEIGHT = 63
"""Seven bits. With eight, sums of two products overflow on processors without VNNI."""
_LARGEST_ACTIVATION, _ZERO = 127, np.uint8(128)
_TINY = np.float32(1e-12)


class Layers:
    """Each method takes cells x tokens x dimensions, and the name of a layer among the tensors."""

    def __init__(self, config: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> None:
        self._config, self._tensors = config, tensors

    def parameters(self, layer: str) -> list[np.ndarray]:
        parts = (self._tensors[f"{layer}.{part}"] for part in ("weight", "bias"))
        return [np.asarray(part, np.float32) for part in parts]

    def normalised(self, x: Value, layer: str) -> Value:
        epsilon = self._config.get("layer_norm_eps", 1e-12)
        return x.op("LayerNormalization", *self.parameters(layer), epsilon=epsilon)

    def dense(self, x: Value, layer: str) -> Value:
        return _dense(_rounded(x), *self.parameters(layer))

    def attended(self, x: Value, layer: str) -> Value:
        heads, width = self._config["num_attention_heads"], self._config["hidden_size"]
        rounded = _rounded(x)
        query, key, value = (
            _dense(rounded, *self.parameters(f"{layer}.{part}")).reshape(0, 0, heads, -1)
            for part in ("query", "key", "value")
        )
        query, value = (each.op("Transpose", perm=[0, 2, 1, 3]) for each in (query, value))
        scores = query @ key.op("Transpose", perm=[0, 2, 3, 1]) * (width / heads) ** -0.5
        return (scores.op("Softmax") @ value).op("Transpose", perm=[0, 2, 1, 3]).reshape(0, 0, -1)


def quantised(matrix: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and a scale for each row."""
    scales = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))[:, None] / largest + _TINY
    steps = matrix / scales
    return np.rint(steps, out=steps).astype(np.int8), scales


def _rounded(x: Value) -> tuple[Value, Value]:
    scales = x.max(-1, keepdims=True).maximum(-x.min(-1, keepdims=True))
    scales = scales / _LARGEST_ACTIVATION + _TINY
    return (x * (1 / scales)).op("QuantizeLinear", np.float32(1), _ZERO, dtype=np.uint8), scales


def _dense(rounded: tuple[Value, Value], weight: np.ndarray, bias: np.ndarray) -> Value:
    (x, token_scales), (weight, scales) = rounded, quantised(weight, LARGEST_WEIGHT)
    product = x.op("MatMulInteger", weight.T, _ZERO, dtype=np.int32).astype(np.float32)
    return product * scales[:, 0] * token_scales + bias
