"""A network as ONNX operators, from pixels to its raw outputs."""

import io
import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fitsmith.data.images.layout import Layout
from fitsmith.graph import Value
from fitsmith.graph.builder import OPSET
from fitsmith.vision.hardware import in_float32
from fitsmith.vision.network import Network

_LARGEST_WEIGHT, _MOST_BITS = 2**15, 22
"""PyTorch resamples bytes in fixed point, with as many bits as keep each weight in an int16."""


def network_graph(network: Network, pixels: Value, layout: Layout) -> Value:
    """`Network.raw_outputs`, of bytes in this layout."""
    size = layout.size
    images = pixels.op("Transpose", perm=[0, 3, 1, 2]).astype(np.float64)
    if size[0] * size[1] > network.size[0] * network.size[1]:
        images = _rounded(images @ _resampling(size[1], network.size[1]).T)
        images = _rounded(_resampling(size[0], network.size[0]) @ images)
        size = network.size
    logits = _traced(network, images.astype(np.float32) / 255, (layout.channels, *size))
    partners = (network_graph(each, pixels, layout) for each in getattr(network, "partners", ()))
    return sum(partners, logits.astype(np.float64))


def _traced(network: Network, images: Value, shape: tuple[int, int, int]) -> Value:
    file = io.BytesIO()
    try:
        # PyTorch would warn that tracing fixes the sizes, as it should here.
        with warnings.catch_warnings(action="ignore"), torch.no_grad(), in_float32():
            torch.onnx.export(
                _Logits(network).eval(),
                (torch.zeros(2, *shape),),
                file,  # type: ignore[arg-type]
                input_names=["images"],
                output_names=["logits"],
                dynamic_axes={"images": {0: "rows"}},
                opset_version=OPSET,
                dynamo=False,
            )
    except torch.onnx.OnnxExporterError as error:  # a few of timm's architectures
        raise ValueError(f"{network.describe()} cannot be exported: {error}") from None
    return images.graph.inline(file.getvalue(), {"images": images})["logits"]


class _Logits(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network.logits(images)


def _resampling(before: int, after: int) -> np.ndarray:
    """New pixels x old ones: the weights with which `Network.as_input` shrinks one axis."""
    identity = torch.eye(before, dtype=torch.float64)[None, None]
    weights = F.interpolate(identity, (after, before), mode="bilinear", antialias=True)[
        0, 0
    ].numpy()
    bits = sum(weights.max() * 2**n + 0.5 < _LARGEST_WEIGHT for n in range(1, _MOST_BITS + 1))
    return np.floor(weights * 2**bits + 0.5) / 2**bits


def _rounded(values: Value) -> Value:
    return (values + 0.5).astype(np.int32).astype(np.float64).minimum(255)
