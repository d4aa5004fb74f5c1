import numpy as np
import pytest
import torch

import fitsmith as fs

TINY = {
    "resnet": ("ResNet", {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}),
    "regnet": (
        "RegNet",
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1], "groups_width": 8},
    ),
    "mobilenet_v2": ("MobileNetV2", {"depth_multiplier": 0.05}),
    "convnext": ("ConvNext", {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}),
    "convnextv2": ("ConvNextV2", {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}),
}
TRANSFORMER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TRANSFORMER |= {"image_size": 32, "patch_size": 8}
TINY["dinov2"] = "Dinov2", TRANSFORMER
TINY["vit"] = "ViT", TRANSFORMER | {"intermediate_size": 32}
TINY["deit"] = "DeiT", TRANSFORMER | {"intermediate_size": 32}


@pytest.fixture(scope="session")
def shapes():
    """Makes noisy images of a red bar, a green post or a blue square, placed at random."""

    def make(n=90, side=16, seed=0):
        rng = np.random.default_rng(seed)
        images = rng.integers(60, size=(n, side, side, 3), dtype=np.uint8)
        codes, unit = np.arange(n) % 3, side // 8
        for image, code in zip(images, codes, strict=True):
            height, width = np.array([(1, 5), (5, 1), (3, 3)][code]) * unit
            top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
            image[top : top + height, left : left + width] = 130 + 120 * (np.arange(3) == code)
        return images, np.array(["bar", "post", "square"])[codes]

    return make


@pytest.fixture(scope="session")
def quick():
    """Makes a classifier that does little, and the same each time."""

    def make(**options):
        usual = {"pretrained": "backbones" in options, "n_models": 1, "n_jobs": 1, "verbose": False}
        return fs.ImageClassifier(**usual | options)

    return make


@pytest.fixture(scope="session")
def fitted(quick, shapes):
    return quick(n_models=9).fit(*shapes(200))


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """Makes a folder with a tiny classifier of some kind, as one is published."""
    import transformers

    def make(kind):
        prefix, settings = TINY[kind]
        config = getattr(transformers, f"{prefix}Config")(**settings)
        folder = tmp_path_factory.mktemp("private") / f"tiny-{kind}"
        with torch.random.fork_rng():
            torch.manual_seed(0)
            getattr(transformers, f"{prefix}ForImageClassification")(config).save_pretrained(folder)
        return folder

    return make
