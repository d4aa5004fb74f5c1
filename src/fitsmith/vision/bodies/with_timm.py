"""Bodies that are published in timm's format (Wightman, 2019)."""

import re
from typing import Any

import torch
from torch import Tensor

from fitsmith.runtime.extras import needs_extra
from fitsmith.vision.bodies.base import Body, load_weights

_RATE = 3e-5
"""The lower of those that suit transformers and convolutional networks, as it may be either."""
_STATED_ELSEWHERE = {"global_pool", "img_size", "in_chans", "num_classes"}
_RESNET_NAMES = (
    (r"^conv1\.", "embedder.embedder.convolution."),
    (r"^bn1\.", "embedder.embedder.normalization."),
    (r"^layer(\d)\.", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers."),
    (r"\.conv(\d)\.", lambda found: f".layer.{int(found[1]) - 1}.convolution."),
    (r"\.bn(\d)\.", lambda found: f".layer.{int(found[1]) - 1}.normalization."),
    (r"\.downsample\.0\.", ".shortcut.convolution."),
    (r"\.downsample\.1\.", ".shortcut.normalization."),
)


def is_timm(settings: dict[str, Any]) -> bool:
    return isinstance(settings.get("architecture"), str)


def is_unchanged(settings: dict[str, Any], pattern: str) -> bool:
    """Whether it is one of these architectures of timm's, just as timm defines it."""
    is_named = is_timm(settings) and re.fullmatch(pattern, settings["architecture"])
    return bool(is_named) and not _changes(settings)


def _changes(settings: dict[str, Any]) -> list[str]:
    """The arguments that it was built with, other than those of its input and its classifier."""
    return sorted(set(settings.get("model_args") or ()) - _STATED_ELSEWHERE)


def pretrained_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """How its images were prepared. Older files have it at the top."""
    return settings.get("pretrained_cfg", settings)


def is_plain_resnet(settings: dict[str, Any]) -> bool:
    return is_unchanged(settings, r"resnet(18|26|34|50|101|152|200)")


def renamed_resnet(weights: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """As transformers has the very same network, so that neither timm nor torchvision is needed."""
    last = 3 if "layer1.0.conv3.weight" in weights else 2
    stages = [
        [weights[name] for name in weights if re.fullmatch(rf"layer{n}\.\d+\.bn{last}\.bias", name)]
        for n in range(1, 5)
    ]
    if "conv1.weight" not in weights or not all(stages):
        raise ValueError("its weights are not those of a ResNet")
    settings = {
        "model_type": "resnet",
        "layer_type": "bottleneck" if last == 3 else "basic",
        "embedding_size": weights["conv1.weight"].shape[0],
        "num_channels": weights["conv1.weight"].shape[1],
        "hidden_sizes": [len(stage[0]) for stage in stages],
        "depths": [len(stage) for stage in stages],
    }
    for old, new in _RESNET_NAMES:
        weights = {re.sub(old, new, name): tensor for name, tensor in weights.items()}
    return settings, weights


class TimmBody(Body):
    """Any architecture in timm's registry."""

    rate = _RATE

    def __init__(self, settings: dict[str, Any], weights: dict[str, Tensor]) -> None:
        super().__init__()
        name = settings["architecture"]
        with needs_extra("timm", f"The architecture {name}"):
            import timm
        # timm would take other names for a place to fetch a model from, and any argument for its
        # own options, such as a pickle to load.
        if not (re.fullmatch(r"\w+", name) and timm.is_model(name)):
            raise ValueError(f"timm {timm.__version__} has no architecture {name!r}")
        if changes := _changes(settings):
            raise ValueError(f"its model_args set {changes[0]}, which is not supported")
        stated = pretrained_settings(settings)
        self.channels, height, width = map(int, stated.get("input_size", (3, 224, 224)))
        self.settings = {
            "architecture": name,
            "input_size": [self.channels, height, width],
            "fixed_input_size": bool(stated.get("fixed_input_size")),
        }
        options: dict[str, Any] = {"num_classes": 0, "in_chans": self.channels}
        if pooling := settings.get("global_pool"):
            self.settings["global_pool"] = options["global_pool"] = str(pooling)
        if self.settings["fixed_input_size"]:
            self.only_size = height, width
            options["pretrained_cfg_overlay"] = {"input_size": (self.channels, height, width)}
        self.largest_side = min(height, width, self.largest_side)
        with torch.random.fork_rng(devices=[]):
            self.model = timm.create_model(name, pretrained=False, exportable=True, **options)
        load_weights(self.model, weights)

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).float()

    def stored_weights(self) -> bytes:
        return Body.stored_weights(self.model)
