"""Bodies that the transformers library defines."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from fitsmith.vision.bodies.base import Body, check_complete
from fitsmith.vision.downloads import WEIGHTS


@dataclass(frozen=True)
class _Kind:
    model_class: str
    rate: float
    has_fixed_grid: bool = False
    """Whether it must be told to take other sizes of image, and to do without a pooling layer."""


# A list, because a configuration of some other kinds can name further models or code to fetch.
KINDS = {
    "resnet": _Kind("ResNetModel", 5e-5),
    "regnet": _Kind("RegNetModel", 5e-5),
    "mobilenet_v2": _Kind("MobileNetV2Model", 3e-5),
    "convnext": _Kind("ConvNextModel", 5e-5),
    "convnextv2": _Kind("ConvNextV2Model", 5e-5),
    "dinov2": _Kind("Dinov2Model", 1e-5),
    "vit": _Kind("ViTModel", 3e-5, has_fixed_grid=True),
    "deit": _Kind("DeiTModel", 3e-5, has_fixed_grid=True),
}


class TransformersBody(Body):
    def __init__(self, settings: dict[str, Any], weights: dict[str, Tensor]) -> None:
        super().__init__()
        if (name := settings.get("model_type")) not in KINDS:
            raise ValueError(f"its model_type must be one of {', '.join(KINDS)}; got {name!r}")
        self._kind, model_class = KINDS[name], getattr(transformers, KINDS[name].model_class)
        with _quiet(), torch.random.fork_rng(devices=[]):
            self.model, report = model_class.from_pretrained(
                None,
                config=model_class.config_class.from_dict(_shape_only(model_class, settings)),
                state_dict=weights,
                dtype=torch.float32,
                output_loading_info=True,
                **({"add_pooling_layer": False} if self._kind.has_fixed_grid else {}),
            )
        check_complete(list(report["missing_keys"]))
        config = self.model.config
        self.settings = _shape_only(model_class, config.to_dict())
        self.rate, self.channels = self._kind.rate, config.num_channels
        if hasattr(config, "num_attention_heads"):
            self.grain = int(config.patch_size)
        if isinstance(side := getattr(config, "image_size", None), int):
            self.largest_side = min(side, self.largest_side)

    def forward(self, images: Tensor) -> Tensor:
        """The mean over positions, and from a transformer its class token too."""
        options = {"interpolate_pos_encoding": True} if self._kind.has_fixed_grid else {}
        outputs = self.model(images, **options)
        hidden = outputs.last_hidden_state
        if hidden.ndim == 4:
            return outputs.pooler_output.flatten(1).float()
        return torch.cat([hidden[:, 0].float(), hidden[:, 1:].float().mean(1)], 1)

    def stored_weights(self) -> bytes:
        # Its own writer uses the weights' published names, which outlive its inner layout.
        with tempfile.TemporaryDirectory() as folder, _quiet():
            self.model.save_pretrained(folder, max_shard_size="100GB")
            return (Path(folder) / WEIGHTS).read_bytes()


def _shape_only(model_class: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Without the settings that all models have, among which are paths and code to import."""
    own = set(model_class.config_class().to_dict())
    own -= {*transformers.PreTrainedConfig().to_dict(), "out_features", "out_indices"}
    kept = {key: settings[key] for key in settings if key in own and not key.startswith("_")}
    return kept | {"model_type": settings["model_type"]}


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
