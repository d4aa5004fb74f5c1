"""Pretrained networks from `transformers`, built from a configuration and safetensors alone."""

import copy
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
import transformers
from torch import Tensor

from fitsmith.vision.downloads import CONFIG, PREPROCESSOR, WEIGHTS
from fitsmith.vision.layout import LARGEST_SIDE, Size
from fitsmith.vision.network import Network

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_HALVES = {"image_mean": 0.5, "image_std": 0.5}


@dataclass(frozen=True)
class _Kind:
    model_class: str
    rate: float
    """For fine-tuning."""
    has_fixed_grid: bool = False
    """Whether it must be told to take other sizes of image, and to do without a pooling layer."""
    normalisation: dict[str, Any] = field(default_factory=_IMAGENET.copy)
    """That of the kind's original weights, for a backbone that does not state its own."""


# A list, because a configuration of some other kinds can name further models or code to fetch.
KINDS = {
    "resnet": _Kind("ResNetModel", 5e-5),
    "regnet": _Kind("RegNetModel", 5e-5),
    "mobilenet_v2": _Kind("MobileNetV2Model", 3e-5, normalisation=_HALVES),
    "convnext": _Kind("ConvNextModel", 5e-5),
    "convnextv2": _Kind("ConvNextV2Model", 5e-5),
    "dinov2": _Kind("Dinov2Model", 1e-5),
    "vit": _Kind("ViTModel", 3e-5, has_fixed_grid=True, normalisation=_HALVES),
    "deit": _Kind("DeiTModel", 3e-5, has_fixed_grid=True),
}
_HEAD_RATE = 1e-4


class Pretrained(Network):
    """A backbone. Its normalisation statistics stay fixed, and its dropout off."""

    smoothing = 0.1
    mean: Tensor
    deviation: Tensor
    feature_mean: Tensor
    feature_deviation: Tensor

    def __init__(self, name: str, body: Any, n_outputs: int, size: Size) -> None:
        channels = body.config.num_channels
        with torch.no_grad():
            n_features = _pooled(body, torch.zeros(1, channels, 64, 64)).shape[1]
        super().__init__(n_features, n_outputs, size)
        self.name, self.body = name, body
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("deviation", torch.ones(channels, 1, 1))
        self.register_buffer("feature_mean", torch.zeros(n_features))
        self.register_buffer("feature_deviation", torch.ones(n_features))

    @classmethod
    def from_files(cls, name: str, files: dict[str, Path], n_outputs: int, size: Size) -> Self:
        settings = json.loads(files[CONFIG].read_bytes())
        body = _build(settings, safetensors.torch.load_file(files[WEIGHTS]))
        network = cls(name, body, n_outputs, size)
        given = json.loads(files[PREPROCESSOR].read_bytes()) if PREPROCESSOR in files else {}
        normalisation = _normalisation(given, KINDS[settings["model_type"]])
        for buffer, values in zip((network.mean, network.deviation), normalisation, strict=True):
            buffer.copy_(values.view(-1, 1, 1)[: len(buffer)])
        return network

    @property
    def grain(self) -> int:
        """Pixels that the sides of an image should be a multiple of."""
        is_transformer = hasattr(self.body.config, "num_attention_heads")
        return int(self.body.config.patch_size) if is_transformer else 32

    @property
    def largest_side(self) -> int:
        """That of the images which it was trained on, where it says so."""
        side = getattr(self.body.config, "image_size", None)
        return min(side, LARGEST_SIDE) if isinstance(side, int) else LARGEST_SIDE

    def train(self, mode: bool = True) -> Self:
        return self

    def features(self, images: Tensor) -> Tensor:
        if len(self.mean) == 1:
            images = images.mean(1, keepdim=True)
        images = ((images - self.mean) / self.deviation).contiguous(
            memory_format=torch.channels_last
        )
        return (_pooled(self.body, images) - self.feature_mean) / self.feature_deviation

    def with_head(self, centre: Tensor, spread: Tensor, weight: Tensor, bias: Tensor) -> Self:
        """A copy that shares the backbone. `centre` and `spread` are of our `features`."""
        network = copy.deepcopy(self, {id(self.body): self.body})
        head = {"head_weight": weight, "head_bias": bias}
        mean, deviation = self.feature_mean.cpu(), self.feature_deviation.cpu()
        head |= {"feature_mean": mean + centre * deviation, "feature_deviation": deviation * spread}
        network.load_state_dict(head, strict=False)
        return network

    def rates(self, steps: float) -> dict[str, float]:
        rate = KINDS[self.body.config.model_type].rate * min(1, (100 / steps) ** 0.2)
        return {
            name: _HEAD_RATE if name.startswith("head") else rate
            for name, _ in self.named_parameters()
        }

    def describe(self) -> str:
        return self.name

    def export(self) -> dict[str, Any]:
        # Its own writer uses the weights' published names, which outlive its inner layout.
        with tempfile.TemporaryDirectory() as folder, _quiet():
            self.body.save_pretrained(folder, max_shard_size="100GB")
            body = (Path(folder) / WEIGHTS).read_bytes()
        own = {k: v for k, v in self.state_dict().items() if not k.startswith("body.")}
        return {
            "kind": "pretrained",
            "name": self.name,
            "config": _shape_only(self.body.config.to_dict()),
            "backbone": body,
            "weights": safetensors.torch.save(own),
        }

    @classmethod
    def restore(cls, stored: dict[str, Any], n_outputs: int, size: Size) -> Self:
        body = _build(stored["config"], safetensors.torch.load(stored["backbone"]))
        network = cls(stored["name"], body, n_outputs, size)
        weights = safetensors.torch.load(stored["weights"])
        network.load_state_dict(weights | body.state_dict(prefix="body."))
        return network


def _normalisation(preprocessor: dict[str, Any], kind: _Kind) -> tuple[Tensor, Tensor]:
    """The mean and deviation that do to pixels from 0 to 1 what the preprocessor does to bytes."""
    stated = {key: value for key, value in preprocessor.items() if value is not None}
    settings = kind.normalisation | stated
    if not settings.get("do_normalize", True):
        settings |= {"image_mean": 0, "image_std": 1}
    factor = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    mean, deviation = (torch.tensor(settings[key]) / (255 * factor) for key in _IMAGENET)
    if not (deviation.isfinite().all() and (deviation > 0).all()):
        raise ValueError("its image_std and rescale_factor must be above 0")
    return mean, deviation


def _pooled(body: Any, images: Tensor) -> Tensor:
    """The mean over positions, and from a transformer its class token too."""
    resizes = KINDS[body.config.model_type].has_fixed_grid
    outputs = body(images, **({"interpolate_pos_encoding": True} if resizes else {}))
    hidden = outputs.last_hidden_state
    if hidden.ndim == 4:
        return outputs.pooler_output.flatten(1).float()
    return torch.cat([hidden[:, 0].float(), hidden[:, 1:].float().mean(1)], 1)


def _model_class(settings: dict[str, Any]) -> Any:
    if (kind := settings.get("model_type")) not in KINDS:
        raise ValueError(f"its model_type must be one of {', '.join(KINDS)}; got {kind!r}")
    return getattr(transformers, KINDS[kind].model_class)


def _shape_only(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the settings that all models have, among which are paths and code to import."""
    own = set(_model_class(settings).config_class().to_dict())
    own -= {*transformers.PreTrainedConfig().to_dict(), "out_features", "out_indices"}
    kept = {key: settings[key] for key in settings if key in own and not key.startswith("_")}
    return kept | {"model_type": settings["model_type"]}


def _build(settings: dict[str, Any], weights: dict[str, Tensor]) -> Any:
    model_class, kind = _model_class(settings), KINDS[settings["model_type"]]
    with _quiet(), torch.random.fork_rng(devices=[]):
        body, report = model_class.from_pretrained(
            None,
            config=model_class.config_class.from_dict(_shape_only(settings)),
            state_dict=weights,
            dtype=torch.float32,
            output_loading_info=True,
            **({"add_pooling_layer": False} if kind.has_fixed_grid else {}),
        )
    if missing := sorted(k for k in report["missing_keys"] if "num_batches_tracked" not in k):
        raise ValueError(f"its weights lack {missing[0]}")
    return body.eval()


@contextmanager
def _quiet() -> Iterator[None]:
    """It would list the weights of the classifier that is left behind, under a progress bar."""
    logging = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
