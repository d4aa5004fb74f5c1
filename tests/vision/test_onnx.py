"""An exported network answers from bytes as the model does."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fitsmith.estimators.exporting import export_onnx
from fitsmith.graph import Session
from fitsmith.vision.architecture import Architecture
from fitsmith.vision.backbones import Pretrained
from fitsmith.vision.bodies.with_transformers import KINDS
from fitsmith.vision.convnet import ConvNet
from fitsmith.vision.layout import Layout


def assert_exports(model, pixels, path):
    export_onnx(model, path)
    found, expected = Session(path.read_bytes()).run({"pixels": pixels}), model.outputs(pixels)
    assert expected.std(axis=0).max() > 1e-3
    np.testing.assert_allclose(found["probabilities"], expected, atol=2e-5)
    np.testing.assert_array_equal(found["prediction"], model.labels_or_values(expected))


def with_random_head(network):
    weights = np.random.default_rng(0).normal(size=network.head_weight.shape)
    network.head_weight.data = torch.from_numpy(weights).float()
    return network


def test_a_fitted_network(fitted, shapes, tmp_path):
    assert_exports(fitted.model_, shapes(20, seed=1)[0], tmp_path / "m.onnx")


@pytest.mark.parametrize("size", [(37, 50), (16, 16)], ids=["shrunk", "enlarged"])
def test_resizing_mirroring_and_shifting_are_in_the_graph(size, fitted, tmp_path):
    rng, layout = np.random.default_rng(0), Layout(size, 1, None)
    pixels = rng.integers(256, size=(5, *layout.shape), dtype=np.uint8)
    network = ConvNet(Architecture(1, 1, (8, 8), (1, 0), (False, True)), 3, (20, 24))
    network = with_random_head(network.start(pixels, rng))
    network.mirrored = network.shifted = True
    assert_exports(replace(fitted.model_, network=network, layout=layout), pixels, tmp_path / "m")


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_backbone(kind, backbone, fitted, shapes, tmp_path):
    files = {path.name: path for path in backbone(kind).iterdir()}
    network, pixels = Pretrained.from_files(kind, files, 3, (64, 64)), shapes(3)[0]
    with torch.no_grad():
        features = network.embed(network.as_input(pixels))
    network.feature_mean, network.feature_deviation = features.mean(0), features.std(0).max() * 5
    model = replace(fitted.model_, network=with_random_head(network))
    assert_exports(model, pixels, tmp_path / "m.onnx")
