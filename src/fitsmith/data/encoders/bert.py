"""A BERT encoder (Devlin et al., 2019) as an ONNX graph with 8-bit weights, from its tensors.

Each token's activations are rounded on a scale of their own. onnxruntime's usual quantisation
takes one scale for a whole batch, which makes a text's vector depend on the others.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitsmith.graph import Graph, Value

_LARGEST_WEIGHT = 63
"""Seven bits. With eight, sums of two products overflow on processors without VNNI."""
_LARGEST_ACTIVATION, _ZERO = 127, np.uint8(128)
_TINY = np.float32(1e-12)


def is_plain_bert(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") == "bert"
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


def bert_graph(config: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> bytes:
    """From `input_ids` of texts of one length, with no padding, to each token's vector."""
    named = {
        name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in tensors.items()
    }
    heads, width = config["num_attention_heads"], config["hidden_size"]

    def parameters(layer: str) -> list[np.ndarray]:
        return [np.asarray(named[f"{layer}.{part}"], np.float32) for part in ("weight", "bias")]

    def normalised(x: Value, layer: str) -> Value:
        epsilon = config.get("layer_norm_eps", 1e-12)
        return x.op("LayerNormalization", *parameters(f"{layer}.LayerNorm"), epsilon=epsilon)

    def added(x: Value, change: Value, layer: str) -> Value:
        return normalised(x + _dense(_rounded(change), *parameters(f"{layer}.dense")), layer)

    def attended(x: Value, layer: str) -> Value:
        rounded = _rounded(x)
        query, key, value = (
            _dense(rounded, *parameters(f"{layer}.{part}")).reshape(0, 0, heads, -1)
            for part in ("query", "key", "value")
        )
        query, value = (each.op("Transpose", perm=[0, 2, 1, 3]) for each in (query, value))
        scores = query @ key.op("Transpose", perm=[0, 2, 3, 1]) * (width / heads) ** -0.5
        return (scores.op("Softmax") @ value).op("Transpose", perm=[0, 2, 1, 3]).reshape(0, 0, -1)

    graph = Graph()
    ids = graph.input("input_ids", np.int64, ["texts", "tokens"])
    words, positions, types = (
        np.asarray(named[f"embeddings.{kind}_embeddings.weight"], np.float32)
        for kind in ("word", "position", "token_type")
    )
    steps, scales = (graph.constant(part)[ids] for part in _quantised(words, 127))
    x = steps.astype(np.float32) * scales + graph.constant(positions + types[0])[: ids.length(1)]
    x = normalised(x, "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        x = added(x, attended(x, f"{layer}.attention.self"), f"{layer}.attention.output")
        hidden = _dense(_rounded(x), *parameters(f"{layer}.intermediate.dense"))
        x = added(x, hidden.op("Gelu"), f"{layer}.output")
    graph.output("last_hidden_state", x, ["texts", "tokens", width])
    return graph.to_bytes()


def _quantised(matrix: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and a scale for each row."""
    scales = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))[:, None] / largest + _TINY
    steps = matrix / scales
    return np.rint(steps, out=steps).astype(np.int8), scales


def _rounded(x: Value) -> tuple[Value, Value]:
    scales = x.max(-1, keepdims=True).maximum(-x.min(-1, keepdims=True))
    scales = scales / _LARGEST_ACTIVATION + _TINY
    return (x * (1 / scales)).op("QuantizeLinear", np.float32(1), _ZERO, dtype=np.uint8), scales


def _dense(rounded: tuple[Value, Value], weight: np.ndarray, bias: np.ndarray) -> Value:
    (x, token_scales), (weight, scales) = rounded, _quantised(weight, _LARGEST_WEIGHT)
    product = x.op("MatMulInteger", weight.T, _ZERO, dtype=np.int32).astype(np.float32)
    return product * scales[:, 0] * token_scales + bias
