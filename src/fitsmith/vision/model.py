"""The finished network: all that prediction needs. PyTorch is imported only when it is used."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fitsmith.data.images.layout import Layout
from fitsmith.estimators.model import SHARED_MAKERS, Model, SeveralTargets
from fitsmith.evaluation.blend import Adjustment, Blend
from fitsmith.evaluation.graphs import blend_graph, unscaled
from fitsmith.evaluation.scaling import Scaling
from fitsmith.graph import Graph, Value, concatenate
from fitsmith.learners.activation import to_probabilities
from fitsmith.learners.graphs import of_log_odds
from fitsmith.persistence import model_schema as stored
from fitsmith.persistence.codec import Makers
from fitsmith.runtime import count_slots
from fitsmith.runtime.extras import needs_extra
from fitsmith.runtime.printing import counted

if TYPE_CHECKING:
    from fitsmith.vision.images import Images
    from fitsmith.vision.network import Network

_INPUT = "pixels"
_BATCH_IMAGES, _PROBE_IMAGES = 16, 8


@dataclass(kw_only=True)
class NetworkModel(Model):
    family = "image"
    layout: Layout
    network: "Network"
    n_images: int
    image_column: str | None = None
    """Its name, if the images came in a table."""

    @abstractmethod
    def finished(self, raw: np.ndarray) -> np.ndarray:
        """Calibrated probabilities or values, from the network's raw outputs."""

    @abstractmethod
    def finished_graph(self, raw: Value) -> Value: ...

    def outputs(self, X: Any) -> np.ndarray:
        return self.predict(X, self.settings.get("n_jobs"), self.settings.get("device"))

    def predict(self, given: Any, n_jobs: int | None, device: str | None) -> np.ndarray:
        """Calibrated probabilities, or values. Images are decoded a batch at a time."""
        with needs_extra("vision", "An image model"):
            import torch

            from fitsmith.vision.hardware import borrowed, device_named, in_float32, working_on
            from fitsmith.vision.images import Images

        images, threads = Images(given, self.image_column), count_slots(n_jobs)
        with borrowed(threads), in_float32():
            # A GPU with no room for even one image leaves the work to the processor.
            with suppress(torch.OutOfMemoryError), working_on(self.network, device_named(device)):
                return self._predictions(images, threads)
            return self._predictions(images, threads)

    def _predictions(self, images: "Images", threads: int) -> np.ndarray:
        span, found = images.span(self.layout), []
        for rows in self.network.batches(np.arange(len(images))):
            pixels, problems = images.read(rows, self.layout, span, threads)
            for row, problem in problems.items():
                raise ValueError(f"Cannot read {images.name(row)}: {problem}.")
            found.append(self.network.raw_outputs(pixels))
        return self.finished(np.concatenate(found))

    def graph_inputs(self) -> dict[str, str]:
        return {_INPUT: "image"}

    def graph(self, graph: Graph, names: Mapping[str, str]) -> Value:
        from fitsmith.vision.graph import network_graph

        def predict(pixels: Value) -> Value:
            return self.finished_graph(network_graph(self.network, pixels, self.layout))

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
        task, detail = self.target.task, f"read at {width} x {height} pixels"
        if task.has_several_targets:
            detail = f"{self.target.name}, {detail}"
        elif task.is_classification:
            detail = f"{task.n_classes:,} classes, {detail}"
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
        return self.network.stored()


@dataclass(kw_only=True)
class ImageModel(NetworkModel):
    """Of one target."""

    inverse_temperature: float
    label_weights: np.ndarray
    scaling: Scaling | None = None
    """Of values."""
    adjustment: Adjustment | None = None
    output: tuple[int, ...] | None = None
    """If the network has several targets: which output is this one's, and how many there are."""

    @property
    def fitted_class_weights(self) -> np.ndarray:
        return self.label_weights

    @property
    def _own(self) -> slice:
        return slice(self.output[0], self.output[0] + 1) if self.output else slice(None)

    def finished(self, raw: np.ndarray) -> np.ndarray:
        raw = raw[:, self._own]
        own = self.scaling.invert(raw[:, 0]) if self.scaling else to_probabilities(raw)
        return self._calibration.combine([own])

    def finished_graph(self, raw: Value) -> Value:
        if self.scaling:
            own = unscaled(raw[:, self._own.start or 0], self.scaling)
        else:
            own = of_log_odds(raw[:, self._own]) if self.output else raw.op("Softmax")
        return blend_graph(self._calibration, [own], self.target.task.is_regression)

    @property
    def _calibration(self) -> Blend:
        return Blend(np.ones(1), self.inverse_temperature, adjustment=self.adjustment)


@dataclass(kw_only=True)
class SeveralTargetsImageModel(SeveralTargets, NetworkModel):
    """Its parts share the network, and each has one of its outputs."""

    stored_as = "image_targets"
    label_column: str | None = None
    """If the labels came as a list for each image, the name of the column that held them."""
    label_separator: str | None = None
    """What parted them in a file, if they were text."""

    def finished(self, raw: np.ndarray) -> np.ndarray:
        own = (part.finished(raw) for part in self.parts)
        return np.column_stack([each if each.ndim == 1 else each[:, 1] for each in own])

    def finished_graph(self, raw: Value) -> Value:
        own, are_values = (
            (p.finished_graph(raw) for p in self.parts),
            self.target.task.is_regression,
        )
        return concatenate([each.reshape(-1, 1) if are_values else each[:, 1:] for each in own])


def _of_one_target(network: dict[str, Any], **own: Any) -> ImageModel:
    count = own["output"][1] if own["output"] else max(own["target"].task.n_classes, 1)
    return ImageModel(network=_restored(network, count), **own)


def _of_several_targets(parts: list[dict[str, Any]], **own: Any) -> SeveralTargetsImageModel:
    own["network"] = _restored(own["network"], len(parts))
    shared = {name: own[name] for name in stored.OF_ALL_IMAGE_TARGETS}
    return SeveralTargetsImageModel(parts=[ImageModel(**part, **shared) for part in parts], **own)


def _restored(network: dict[str, Any], n_outputs: int) -> "Network":
    with needs_extra("vision", "An image model"):
        from safetensors import SafetensorError

        kind: Any
        if network["kind"] == "pretrained":
            from fitsmith.vision.backbones import Pretrained as kind
        else:
            from fitsmith.vision.convnet import ConvNet as kind
    try:
        restored = kind.restore(network, n_outputs, network["size"])
    except SafetensorError as error:
        raise ValueError(error) from None
    restored.mirrored, restored.shifted = network["mirrored"], network["shifted"]
    for partner in network.get("partners") or ():
        restored.partners.append(_restored(partner, n_outputs))
    return restored


MAKERS: Makers = {
    **SHARED_MAKERS,
    stored.IMAGE_MODEL: _of_one_target,
    stored.IMAGE_TARGETS_MODEL: _of_several_targets,
    stored.LAYOUT: Layout,
    stored.SCALING: Scaling,
}
