"""The plain vision transformer (Dosovitskiy et al., 2021), which the default backbones are.

It is defined here because importing transformers or timm would take seconds of every fit and load.
"""

import math
import re
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fitsmith.vision.bodies.base import Body, check_complete
from fitsmith.vision.bodies.with_timm import is_unchanged

PREFERRED = {"position_stretch": 1.4, "class_tokens": 3}
"""Settings of our own. The first limits how far apart neighbouring patches may seem, as a multiple
of what the network was trained on. The second is how many of the last blocks give features."""
_OF_TIMM = r"(vit|deit)_(tiny|small|base|large)_patch\d+_(224|384|dinov2)"
_TIMM_HEAD_WIDTH, _EPSILON = 64, 1e-6
_RATE, _DINOV2_RATE = 6e-5, 1e-5
_DINOV2_NAMES = (
    (r"^dinov2\.|embeddings\.(?=cls|position|patch)|attention\.(?=attention|output)", ""),
    ("position_embeddings", "pos_embed"),
    ("patch_embeddings.projection", "patch_embed.proj"),
    ("encoder.layer", "blocks"),
    ("output.dense", "attn.proj"),
    (r"layer_scale(\d).lambda1", r"ls\1.gamma"),
    ("^layernorm", "norm"),
)
"""From transformers' names for weights to timm's, which are used here."""
_IN_A_BLOCK = "norm1", "attn.qkv", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2"


class VisionTransformer(Body):
    @staticmethod
    def suits(settings: dict[str, Any], weights: dict[str, Tensor]) -> bool:
        if settings.get("model_type") != "dinov2":
            return is_unchanged(settings, _OF_TIMM) and "fc_norm.weight" not in weights
        usual = {"hidden_act": "gelu", "use_swiglu_ffn": False, "qkv_bias": True}
        return all(settings.get(name, value) == value for name, value in usual.items())

    def __init__(self, settings: dict[str, Any], weights: dict[str, Tensor]) -> None:
        super().__init__()
        own = "model_type", "architecture", "num_attention_heads", "layer_norm_eps", *PREFERRED
        self.settings = {name: settings[name] for name in own if name in settings}
        weights = _renamed(weights)
        self._depth = sum(name.endswith(".norm1.weight") for name in weights)
        blocks = [f"blocks.{n}.{part}" for n in range(self._depth) for part in _IN_A_BLOCK]
        names = ["cls_token", "pos_embed"]
        for layer in "patch_embed.proj", *blocks, "norm":
            names += [f"{layer}.weight", f"{layer}.bias"]
        names += sorted(name for name in weights if name.endswith(".gamma"))
        check_complete([name for name in names if name not in weights])
        for name in names:  # copied, as they may be mapped from a file
            self._place(name, nn.Parameter(weights[name].to(torch.float32, copy=True)))
        width, self.channels, self.grain, _ = weights["patch_embed.proj.weight"].shape
        self._heads = settings.get("num_attention_heads", width // _TIMM_HEAD_WIDTH)
        self._epsilon = settings.get("layer_norm_eps", _EPSILON)
        self._first_read = max(0, self._depth - settings.get("class_tokens", 1))
        self._grid = math.isqrt(weights["pos_embed"].shape[1] - 1)
        self.largest_side = min(self._grid * self.grain, self.largest_side)
        self.rate = _DINOV2_RATE if "blocks.0.ls1.gamma" in weights else _RATE

    def _place(self, name: str, parameter: nn.Parameter) -> None:
        module: nn.Module = self
        *path, last = name.split(".")
        for step in path:
            if not hasattr(module, step):
                module.add_module(step, nn.Module())
            module = getattr(module, step)
        module.register_parameter(last, parameter)

    def forward(self, images: Tensor) -> Tensor:
        """The class token after each of the last blocks, and the final mean of the other tokens."""
        own: Any = self
        stem = own.patch_embed.proj
        patches = F.conv2d(images, stem.weight, stem.bias, self.grain)
        first = own.cls_token.expand(patches.shape[0], -1, -1)
        tokens = torch.cat([first, patches.flatten(2).transpose(1, 2).float()], 1)
        tokens = tokens + self._positions(int(patches.shape[2]), int(patches.shape[3]))
        found = []
        for number, block in enumerate(own.blocks.children()):
            change = self._attention(block.attn, self._norm(block.norm1, tokens))
            tokens = _added(tokens, change, getattr(block, "ls1", None))
            hidden = F.gelu(_linear(block.mlp.fc1, self._norm(block.norm2, tokens)))
            tokens = _added(tokens, _linear(block.mlp.fc2, hidden), getattr(block, "ls2", None))
            if number >= self._first_read:
                found.append(self._norm(own.norm, tokens[:, 0]))
        return torch.cat([*found, self._norm(own.norm, tokens[:, 1:]).mean(1)], 1)

    def _positions(self, rows: int, columns: int) -> Tensor:
        """A small image takes the middle of the learnt grid. Stretched over all of it, its patches
        would no longer seem to be neighbours, which costs much of the accuracy."""
        learnt: Any = self.pos_embed
        spans = [self._grid] * 2
        if stretch := self.settings.get("position_stretch"):
            step = self._grid / max(rows, columns, self.largest_side / self.grain / stretch)
            spans = [max(1, round(step * count)) for count in (rows, columns)]
        down, across = (
            learnt.new_tensor(_resampling(self._grid, span, count, bool(stretch)))
            for span, count in zip(spans, (rows, columns), strict=True)
        )
        grid = down @ (across @ learnt[0, 1:].reshape(self._grid, self._grid, -1)).flatten(1)
        return torch.cat([learnt[0, :1], grid.reshape(rows * columns, -1).float()])

    def _norm(self, layer: Any, tokens: Tensor) -> Tensor:
        return F.layer_norm(tokens, layer.weight.shape, layer.weight, layer.bias, self._epsilon)

    def _attention(self, layers: Any, tokens: Tensor) -> Tensor:
        _, count, width = tokens.shape
        by_head = _linear(layers.qkv, tokens).view(-1, count, 3, self._heads, width // self._heads)
        query, key, value = by_head.permute(2, 0, 3, 1, 4).unbind()
        mixed = F.scaled_dot_product_attention(query, key, value)
        return _linear(layers.proj, mixed.transpose(1, 2).flatten(2))


@cache
def _resampling(before: int, span: int, after: int, antialias: bool) -> np.ndarray:
    """New positions x old ones, from the middle `span`. As a constant, ONNX can hold it."""
    middle = torch.eye(before)[None, None, (before - span) // 2 :][:, :, :span]
    return F.interpolate(middle, (after, before), mode="bicubic", antialias=antialias)[0, 0].numpy()


def _added(tokens: Tensor, change: Tensor, scale: Any) -> Tensor:
    return tokens + change if scale is None else tokens.addcmul(change, scale.gamma)


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    return F.linear(inputs, layer.weight, layer.bias)


def _renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for old, new in _DINOV2_NAMES:
        weights = {re.sub(old, new, name): tensor for name, tensor in weights.items()}
    for name in [name for name in weights if ".attention.query." in name]:
        parts = [weights[name.replace("query", part)] for part in ("query", "key", "value")]
        weights[name.replace("attention.query", "attn.qkv")] = torch.cat(parts)
    return weights
