"""A vision transformer as an ONNX graph with 8-bit weights, from its tensors.

It is a ViT (Dosovitskiy et al., 2021) or DINOv2 (Oquab et al., 2024), for images of any size.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitsmith.data.encoders.layers import Layers
from fitsmith.graph import Graph, Value, concatenate

_LAYER_NAMES = {
    "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
    "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
}
"""By model type: a block's two normalisations, and the two layers of its perceptron."""


def is_plain_vit(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") in _LAYER_NAMES
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("num_channels", 3) == 3
        and config.get("qkv_bias", True)
        and not config.get("use_swiglu_ffn")
    )


def vit_graph(
    config: Mapping[str, Any],
    tensors: Mapping[str, np.ndarray],
    mean: np.ndarray,
    deviation: np.ndarray,
) -> bytes:
    """From RGB bytes to the class token and the mean patch. `mean` is of pixels from 0 to 1."""
    kind, width = config["model_type"], config["hidden_size"]
    named = {name.removeprefix(f"{kind}."): tensor for name, tensor in tensors.items()}
    layers, (first, second, widen, narrow) = Layers(config, named), _LAYER_NAMES[kind]

    def scaled(change: Value, layer: str) -> Value:
        return change * np.float32(named[f"{layer}.lambda1"]) if kind == "dinov2" else change

    graph = Graph()
    pixels = graph.input("pixels", np.uint8, ["images", "height", "width", 3])
    x = ((pixels.astype(np.float32) / 255 - mean) / deviation).op("Transpose", perm=[0, 3, 1, 2])
    filters = layers.parameters("embeddings.patch_embeddings.projection")
    x = _tokens(x.op("Conv", *filters, strides=[config["patch_size"]] * 2), named)
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        change = layers.normalised(x, f"{layer}.{first}")
        change = layers.attended(change, f"{layer}.attention.attention")
        change = layers.dense(change, f"{layer}.attention.output.dense")
        x = x + scaled(change, f"{layer}.layer_scale1")
        change = layers.dense(layers.normalised(x, f"{layer}.{second}"), f"{layer}.{widen}")
        x = x + scaled(
            layers.dense(change.op("Gelu"), f"{layer}.{narrow}"), f"{layer}.layer_scale2"
        )
    x = layers.normalised(x, "layernorm")
    graph.output("vectors", concatenate([x[:, 0], x[:, 1:].mean(1)]), ["images", 2 * width])
    return graph.to_bytes()


def _tokens(patches: Value, tensors: Mapping[str, np.ndarray]) -> Value:
    """The class token and then the patches, with the positions resampled to their grid."""
    positions = np.asarray(tensors["embeddings.position_embeddings"][0], np.float32)
    side = math.isqrt(len(positions) - 1)
    grid = patches.graph.constant(positions[1:].reshape(side, -1))
    down, across = (_resampling(side, patches.length(axis)) for axis in (2, 3))
    grid = across @ (down @ grid).reshape(0, side, -1)
    patches = patches.op("Transpose", perm=[0, 2, 3, 1]) + grid
    start = patches.for_each_row(tensors["embeddings.cls_token"][0] + positions[0], np.float32)
    return concatenate([start, patches.reshape(0, -1, positions.shape[1])])


def _resampling(before: int, after: Value) -> Value:
    """New positions x old ones. Without antialiasing, small images lose much of their accuracy."""
    identity = after.graph.constant(np.eye(before, dtype=np.float32))
    sizes = concatenate([after, [before]], axis=0)
    cubic = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
    return identity.op("Resize", None, None, sizes, **cubic)
