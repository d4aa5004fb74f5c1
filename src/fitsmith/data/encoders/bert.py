"""A BERT encoder (Devlin et al., 2019) as an ONNX graph with 8-bit weights, from its tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitsmith.data.encoders.layers import Layers, quantised
from fitsmith.graph import Graph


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
    layers = Layers(config, named)
    graph = Graph()
    ids = graph.input("input_ids", np.int64, ["texts", "tokens"])
    words, positions, types = (
        np.asarray(named[f"embeddings.{kind}_embeddings.weight"], np.float32)
        for kind in ("word", "position", "token_type")
    )
    steps, scales = (graph.constant(part)[ids] for part in quantised(words, 127))
    x = steps.astype(np.float32) * scales + graph.constant(positions + types[0])[: ids.length(1)]
    x = layers.normalised(x, "embeddings.LayerNorm")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        attended = layers.attended(x, f"{layer}.attention.self")
        x = x + layers.dense(attended, f"{layer}.attention.output.dense")
        x = layers.normalised(x, f"{layer}.attention.output.LayerNorm")
        hidden = layers.dense(x, f"{layer}.intermediate.dense").op("Gelu")
        x = x + layers.dense(hidden, f"{layer}.output.dense")
        x = layers.normalised(x, f"{layer}.output.LayerNorm")
    graph.output("last_hidden_state", x, ["texts", "tokens", config["hidden_size"]])
    return graph.to_bytes()
