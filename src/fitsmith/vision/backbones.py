"""A pretrained body, with the normalisation that it was trained with and a head of our own."""

import copy
import json
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from fitsmith.data.encoders.images import HALVES, IMAGENET, normalisation
from fitsmith.data.images.layout import Size, with_side
from fitsmith.vision.bodies import Body, build_body
from fitsmith.vision.bodies.transformer import PREFERRED
from fitsmith.vision.bodies.with_timm import is_timm, pretrained_settings
from fitsmith.vision.downloads import CONFIG, PREPROCESSOR, WEIGHTS
from fitsmith.vision.kernels import quick_kernels
from fitsmith.vision.network import Network

_HEAD_RATE = 1e-4
_STORED_APART = "body.", "partners."


class Pretrained(Network):
    """A backbone. Its normalisation statistics stay fixed, and its dropout off."""

    smoothing = 0.1
    mean: Tensor
    deviation: Tensor
    feature_mean: Tensor
    feature_deviation: Tensor

    def __init__(self, name: str, body: Body, n_outputs: int, size: Size) -> None:
        with torch.no_grad():
            blank = torch.zeros(1, body.channels, *body.only_size or (2 * body.grain,) * 2)
            n_features = body.eval()(blank).shape[1]
        super().__init__(n_features, n_outputs, size)
        self.name, self.body = name, body
        self.partners: Any = nn.ModuleList()
        """Other networks, each at its own size, whose raw outputs are added to this one's."""
        self.register_buffer("mean", torch.zeros(body.channels, 1, 1))
        self.register_buffer("deviation", torch.ones(body.channels, 1, 1))
        self.register_buffer("feature_mean", torch.zeros(n_features))
        self.register_buffer("feature_deviation", torch.ones(n_features))

    @classmethod
    def from_files(
        cls, name: str, files: dict[str, Path], n_outputs: int, size: Size, hurried: bool = False
    ) -> Self:
        settings = json.loads(files[CONFIG].read_bytes())
        body = build_body(
            settings | PREFERRED, safetensors.torch.load_file(files[WEIGHTS]), hurried
        )
        network = cls(name, body, n_outputs, size)
        given = json.loads(files[PREPROCESSOR].read_bytes()) if PREPROCESSOR in files else {}
        if is_timm(settings):
            stated = pretrained_settings(settings)
            given = {"image_mean": stated.get("mean"), "image_std": stated.get("std")}
        usual = HALVES if settings.get("model_type") in ("vit", "mobilenet_v2") else IMAGENET
        buffers = network.mean, network.deviation
        for buffer, values in zip(buffers, normalisation(given, usual), strict=True):
            buffer.copy_(torch.tensor(values).view(-1, 1, 1)[: len(buffer)])
        return network

    def resize(self, stored: Size, side: float) -> None:
        """To the proportions of the `stored` images, and about the area of a square."""
        grain = self.body.grain
        self.size = self.body.only_size or with_side(stored, side, grain, 2 * grain)

    def train(self, mode: bool = True) -> Self:
        return self

    def features(self, images: Tensor) -> Tensor:
        if len(self.mean) == 1:
            images = images.mean(1, keepdim=True)
        images = ((images - self.mean) / self.deviation).contiguous(
            memory_format=torch.channels_last
        )
        with quick_kernels(self.device):
            return (self.body(images) - self.feature_mean) / self.feature_deviation

    def with_head(self, centre: Tensor, spread: Tensor, weight: Tensor, bias: Tensor) -> Self:
        """A copy that shares the backbone. `centre` and `spread` are of our `features`."""
        network = copy.deepcopy(self, {id(self.body): self.body})
        head = {"head_weight": weight, "head_bias": bias}
        mean, deviation = self.feature_mean.cpu(), self.feature_deviation.cpu()
        head |= {"feature_mean": mean + centre * deviation, "feature_deviation": deviation * spread}
        network.load_state_dict(head, strict=False)
        return network

    def blended(self, other: Network, share: float) -> Self:
        """A network whose raw outputs are the mean of both, with this share of the other's."""
        members = [self, *self.partners, other]
        bodies = {id(each.body): each.body for each in members if isinstance(each, Pretrained)}
        network, partner = copy.deepcopy((self, other), bodies)
        for member in network, *network.partners:
            member.scale_outputs(1 - share)
        partner.scale_outputs(share)
        network.partners.append(partner)
        return network

    def raw_outputs(self, pixels: np.ndarray | Tensor) -> np.ndarray:
        return super().raw_outputs(pixels) + sum(each.raw_outputs(pixels) for each in self.partners)

    def rates(self, steps: float) -> dict[str, float]:
        rate = self.body.rate * min(1, (100 / steps) ** 0.2)
        return {
            name: _HEAD_RATE if name.startswith("head") else rate
            for name, _ in self.named_parameters()
        }

    def describe(self) -> str:
        return " + ".join([self.name, *(each.describe() for each in self.partners)])

    def export(self) -> dict[str, Any]:
        own = {k: v for k, v in self.state_dict().items() if not k.startswith(_STORED_APART)}
        return {
            "kind": "pretrained",
            "name": self.name,
            "config": self.body.settings,
            "backbone": self.body.stored_weights(),
            "weights": safetensors.torch.save(own),
            "partners": [each.stored() for each in self.partners] or None,
        }

    @classmethod
    def restore(cls, stored: dict[str, Any], n_outputs: int, size: Size) -> Self:
        body = build_body(stored["config"], safetensors.torch.load(stored["backbone"]))
        network = cls(stored["name"], body, n_outputs, size)
        weights = safetensors.torch.load(stored["weights"])
        network.load_state_dict(weights | body.state_dict(prefix="body."))
        return network
