"""The finished network: all that prediction needs. PyTorch is imported only when it is used."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fitsmith.estimators.model import SHARED_MAKERS, Model
from fitsmith.evaluation.blend import apply_temperature
from fitsmith.evaluation.graphs import temperature_graph
from fitsmith.graph import Graph, Value
from fitsmith.learners.activation import to_probabilities
from fitsmith.persistence import model_schema as stored
from fitsmith.persistence.codec import Makers
from fitsmith.runtime import count_slots
from fitsmith.runtime.extras import needs_extra
from fitsmith.runtime.printing import counted
from fitsmith.vision.layout import Layout

if TYPE_CHECKING:
    from fitsmith.vision.images import Images
    from fitsmith.vision.network import Network

_INPUT = "pixels"
_BATCH_IMAGES, _PROBE_IMAGES = 16, 8


@dataclass
class ImageModel(Model):
    family = "image"
    layout: Layout
    network: "Network"
    inverse_temperature: float
    label_weights: np.ndarray
    n_images: int

    @property
    def fitted_class_weights(self) -> np.ndarray:
        return self.label_weights

    def outputs(self, X: Any) -> np.ndarray:
        return self.predict(X, self.settings.get("n_jobs"), self.settings.get("device"))

    def predict(self, given: Any, n_jobs: int | None, device: str | None) -> np.ndarray:
        """Calibrated probabilities. Images are decoded a batch at a time."""
        with needs_extra("vision", "An image model"):
            import torch

            from fitsmith.vision.hardware import borrowed, device_named, in_float32, working_on
            from fitsmith.vision.images import Images

        images, threads = Images(given), count_slots(n_jobs)
        with borrowed(threads), in_float32():
            # A GPU with no room for even one image leaves the work to the processor.
            with suppress(torch.OutOfMemoryError), working_on(self.network, device_named(device)):
                return self._probabilities(images, threads)
            return self._probabilities(images, threads)

    def _probabilities(self, images: "Images", threads: int) -> np.ndarray:
        span, found = images.span(self.layout), []
        for rows in self.network.batches(np.arange(len(images))):
            pixels, problems = images.read(rows, self.layout, span, threads)
            for row, problem in problems.items():
                raise ValueError(f"Cannot read {images.name(row)}: {problem}.")
            found.append(to_probabilities(self.network.raw_outputs(pixels)))
        return apply_temperature(np.concatenate(found), self.inverse_temperature)

    def graph_inputs(self) -> dict[str, str]:
        return {_INPUT: "image"}

    def graph(self, graph: Graph, names: Mapping[str, str]) -> Value:
        from fitsmith.vision.graph import network_graph

        def predict(pixels: Value) -> Value:
            probabilities = network_graph(self.network, pixels, self.layout)
            return temperature_graph(probabilities, self.inverse_temperature)

        pixels = graph.input(names[_INPUT], np.uint8, ["rows", *self.layout.shape])
        return graph.in_batches(predict, [pixels], _BATCH_IMAGES)

    def probe_rows(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Stripes in each channel, of any width and direction."""
        rng, (height, width, channels) = np.random.default_rng(0), self.layout.shape
        down, across, phase = rng.normal(0, 0.3, (3, _PROBE_IMAGES, 1, 1, channels))
        angles = down * np.arange(height)[:, None, None] + across * np.arange(width)[:, None]
        pixels = (128 + 127 * np.sin(angles + 10 * phase)).astype(np.uint8)
        return pixels, {_INPUT: pixels}

    def probe_outputs(self, X: Any) -> np.ndarray:
        return self.predict(X, self.settings.get("n_jobs"), "cpu")  # a GPU works in less precision

    def describe_inputs(self) -> list[tuple[str, str, str]]:
        (height, width), is_grey = self.layout.size, self.layout.channels == 1
        detail = f"{self.target.task.n_classes:,} classes, read at {width} x {height} pixels"
        return [(counted(self.n_images, "image"), "grey" if is_grey else "colour", detail)]

    def describe_winner(self) -> tuple[str, str]:
        row = next(row for row in self.record["leaderboard"] if row["weight"])
        height, width = self.network.size
        return "Network", (
            f"{row['model']} ({row['network']}), {row['parameters']:,} parameters, at "
            f"{width} x {height} pixels; augmentation: {row['augmentation']}"
        )

    @property
    def stored_network(self) -> dict[str, Any]:
        network = self.network
        use = {"size": network.size, "mirrored": network.mirrored, "shifted": network.shifted}
        return network.export() | use


def _restored(network: dict[str, Any], **parts: Any) -> ImageModel:
    with needs_extra("vision", "An image model"):
        from safetensors import SafetensorError

        kind: Any
        if network["kind"] == "pretrained":
            from fitsmith.vision.backbones import Pretrained as kind
        else:
            from fitsmith.vision.convnet import ConvNet as kind
    try:
        restored = kind.restore(network, parts["target"].task.n_classes, network["size"])
    except SafetensorError as error:
        raise ValueError(error) from None
    restored.mirrored, restored.shifted = network["mirrored"], network["shifted"]
    return ImageModel(network=restored, **parts)


MAKERS: Makers = {**SHARED_MAKERS, stored.IMAGE_MODEL: _restored, stored.LAYOUT: Layout}
