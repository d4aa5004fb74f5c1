"""Image encoders: a pretrained vision transformer, or histograms that need no download."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith.data.encoders import histograms
from fitsmith.data.encoders.embedding import Batch, session_of
from fitsmith.data.encoders.vit import is_plain_vit, vit_graph
from fitsmith.data.images.cells import is_file
from fitsmith.data.images.layout import Layout
from fitsmith.runtime.downloads import MissingFile, ModelDownload
from fitsmith.runtime.extras import needs_extra
from fitsmith.runtime.threads import silence_warnings

DEFAULT = "facebook/dinov2-small"
LIBRARIES = ("PIL", "huggingface_hub", "safetensors")
"""Those of the images extra. Predicting needs only the first."""
HISTOGRAMS = {"name": histograms.NAME, "graph": None, "dimensions": histograms.SIZE, "step": 1}
"""An encoder, as a model file holds it. Of its vectors, one element in each `step` is kept."""
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
HALVES = {"image_mean": 0.5, "image_std": 0.5}
_CONFIG, _PREPROCESSOR, _WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"


class ImageEncoderDownload(ModelDownload):
    extra = "images"
    is_of_another_kind = False

    def collect(self) -> None:
        if not is_plain_vit(json.loads(self.require(_CONFIG).read_bytes())):
            self.is_of_another_kind = True
            raise MissingFile("it is neither a ViT nor a DINOv2 model")
        self.find(_PREPROCESSOR)
        self.require(_WEIGHTS)


def read_image_encoder(name: str, files: dict[str, Path]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a model file holds of an encoder, and the encoder's own configuration."""
    with needs_extra("images", "A pretrained image encoder"):
        from safetensors.numpy import load_file
    config = json.loads(files[_CONFIG].read_bytes())
    stated = json.loads(files[_PREPROCESSOR].read_bytes()) if _PREPROCESSOR in files else {}
    scale = normalisation(stated, HALVES if config["model_type"] == "vit" else IMAGENET)
    graph = vit_graph(config, load_file(files[_WEIGHTS]), *scale)
    session_of(graph)
    state = {"name": name, "graph": graph, "dimensions": 2 * config["hidden_size"], "step": 1}
    return state, config


def normalisation(
    preprocessor: Mapping[str, Any], usual: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation that do to pixels from 0 to 1 what the preprocessor does to bytes."""
    settings = {**usual, **{key: value for key, value in preprocessor.items() if value is not None}}
    if not settings.get("do_normalize", True):
        settings |= {"image_mean": 0, "image_std": 1}
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    mean, deviation = (np.array(settings[key], np.float32) for key in IMAGENET)
    if not (factor > 0 and (deviation > 0).all()):
        raise ValueError("its image_std and rescale_factor must be above 0")
    return mean / (255 * factor), deviation / (255 * factor)


@dataclass(eq=False)
class ImageCell:
    item: Any
    """A path, bytes, an array or a Pillow image. None is a missing value."""
    problem: str | None = None
    """Why it could not be read, once that has been tried."""


class ImageEncoder:
    """Takes `ImageCell`s, and gives NaN for one that is missing or cannot be read.

    Each image is a batch of its own, so its vector is the same in any company, to the last bit.
    """

    def __init__(self, state: Mapping[str, Any], layout: Layout) -> None:
        with needs_extra("images", "A column of images"):
            from fitsmith.data.images import decoding
        self._decoding, self._layout, self._state = decoding, layout, state
        self._session = state["graph"] and session_of(state["graph"])

    def batches(self, cells: np.ndarray) -> list[Batch]:
        return [(np.array([at]), cells[at : at + 1]) for at in range(len(cells))]

    def encode(self, inputs: np.ndarray) -> np.ndarray:
        if (pixels := self._pixels(inputs[0])) is None:
            vectors = np.full((1, self._state["dimensions"]), np.nan, np.float32)
        elif self._session:
            vectors = self._session.run({"pixels": pixels[None]})["vectors"]
        else:
            vectors = histograms.describe(pixels)[None]
        return vectors[:, :: self._state["step"]]

    def _pixels(self, cell: ImageCell) -> np.ndarray | None:
        if cell.item is None:
            return None
        if isinstance(cell.item, str):
            cell.problem = "it is a web address, and those are never downloaded"
            return None
        if isinstance(cell.item, Path) and not is_file(cell.item):  # a pipe could block for ever
            cell.problem = "there is no such file"
            return None
        try:
            with silence_warnings():
                return self._decoding.decode(cell.item, self._layout, None)
        except Exception as error:  # a decoder can raise almost anything on damage
            cell.problem = self._decoding.why_unreadable(error)
            return None
