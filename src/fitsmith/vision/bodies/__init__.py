"""Published networks without their classifiers, built from a configuration and weights alone."""

import sys
from typing import Any

from torch import Tensor

from fitsmith.runtime.extras import needs_extra
from fitsmith.vision.bodies.base import Body
from fitsmith.vision.bodies.transformer import VisionTransformer
from fitsmith.vision.bodies.with_timm import TimmBody, is_plain_resnet, is_timm, renamed_resnet

__all__ = ["Body", "build_body"]


def build_body(settings: dict[str, Any], weights: dict[str, Tensor], hurried: bool = False) -> Body:
    """From a `config.json` as transformers or timm writes it, or from a body's own `settings`.

    If `hurried`, it refuses to import either library, which takes seconds.
    """
    if VisionTransformer.suits(settings, weights):
        return VisionTransformer(settings, weights)
    if is_plain_resnet(settings):
        settings, weights = renamed_resnet(weights)
    library = "timm" if is_timm(settings) else "transformers"
    if hurried and library not in sys.modules:
        raise TimeoutError(f"the budget is too short to import {library}")
    if library == "timm":
        return TimmBody(settings, weights)
    with needs_extra("vision", "A pretrained backbone"):
        from fitsmith.vision.bodies.with_transformers import TransformersBody
    return TransformersBody(settings, weights)
