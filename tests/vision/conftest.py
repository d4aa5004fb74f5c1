import numpy as np
import pandas as pd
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


@pytest.fixture(scope="session")
def discs():
    """Makes grey images of a disc, and a table of its place, radius and brightness."""

    def make(n, side=16, seed=0):
        rng = np.random.default_rng(seed)
        truth = pd.DataFrame(
            rng.uniform([0.25, 0.25, 0.1, 120], [0.75, 0.75, 0.22, 240], (n, 4)),
            columns=["x", "y", "radius", "brightness"],
        )
        x, y, radius, brightness = truth.to_numpy().T[..., None, None]
        places = (np.arange(side) + 0.5) / side
        inside = side * (radius - np.hypot(places - x, places[:, None] - y)) + 0.5
        noise = rng.uniform(0, 15, (n, side, side))
        return (brightness * inside.clip(0, 1) + noise).astype(np.uint8), truth

    return make


@pytest.fixture(scope="session")
def tagged():
    """Makes images with up to three coloured squares, and a list of each one's colours."""

    def make(n, seed=0):
        rng = np.random.default_rng(seed)
        images = rng.integers(60, size=(n, 16, 16, 3), dtype=np.uint8)
        shown = rng.random((n, 3)) < [0.5, 0.3, 0.2]
        for at, channel in np.argwhere(shown):
            top, left = rng.integers(1, 12, 2)
            images[at, top : top + 4, left : left + 4, channel] = 240
        return images, [np.array(["red", "green", "blue"])[row].tolist() for row in shown]

    return make
