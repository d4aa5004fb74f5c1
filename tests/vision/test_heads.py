"""Frozen features and the linear head on them, against transformers and scikit-learn."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from sklearn.linear_model import Ridge

from fitsmith.task import Task
from fitsmith.vision.backbones import Pretrained
from fitsmith.vision.bodies import build_body
from fitsmith.vision.kernels import in_8_bits
from fitsmith.vision.linear import fit_linear
from fitsmith.vision.outputs import Classes, Labels
from fitsmith.vision.ridge import ridge_path


def noise(*shape):
    return torch.from_numpy(np.random.default_rng(0).normal(size=shape)).float()


def dinov2(width, depth):
    config = transformers.Dinov2Config(
        hidden_size=width,
        num_hidden_layers=depth,
        num_attention_heads=width // 64,
        image_size=64,
        patch_size=16,
        initializer_range=0.05,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return transformers.Dinov2Model(config).eval()


def published(folder):
    files = {path.name: path for path in folder.iterdir()}
    return Pretrained.from_files("net", files, 2, (64, 64))


@torch.no_grad()
def test_a_transformer_gives_its_last_class_tokens_and_its_mean_patch(tmp_path):
    model, images = dinov2(64, 4), noise(2, 3, 64, 64)
    model.save_pretrained(tmp_path)
    states = [model.layernorm(h) for h in model(images, output_hidden_states=True).hidden_states]
    expected = torch.cat([*(each[:, 0] for each in states[-3:]), states[-1][:, 1:].mean(1)], 1)
    torch.testing.assert_close(published(tmp_path).body(images), expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_features_in_8_bits_are_close_and_the_same_in_any_batch(tmp_path, monkeypatch):
    monkeypatch.setattr("fitsmith.vision.hardware.has_bfloat16", lambda _: False)
    dinov2(256, 1).save_pretrained(tmp_path)
    network, images = published(tmp_path), noise(3, 3, 64, 64)
    with in_8_bits():
        rounded, alone = network.embed(images), network.embed(images[:1])
    exact = network.embed(images)
    assert (rounded - exact).norm() < 0.05 * exact.norm()
    assert (rounded[:1] - alone).norm() < 0.01 * alone.norm()


@torch.no_grad()
def test_a_transformer_in_timms_format_has_its_own_normalisation(tmp_path):
    dinov2(64, 1).save_pretrained(tmp_path / "first")
    body = published(tmp_path / "first").body
    stated = {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.5, 0.25]}
    settings = {"architecture": "vit_tiny_patch16_224", "pretrained_cfg": stated}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    safetensors.torch.save_file(body.state_dict(), tmp_path / "model.safetensors")
    images, (mean, std) = noise(2, 3, 64, 64), torch.tensor([*stated.values()])[..., None, None]
    found = published(tmp_path).features(images)
    torch.testing.assert_close(found, body((images - mean) / std), atol=1e-4, rtol=1e-4)


def test_weights_that_do_not_suit_timms_architecture_are_refused():
    with pytest.raises(ValueError, match="not those of a ResNet"):
        build_body({"architecture": "resnet18"}, {"head.weight": noise(2, 2)})


def test_each_fold_is_predicted_by_a_ridge_regression_on_the_others():
    table, folds = noise(60, 7), torch.arange(60) % 3
    x, targets = torch.nn.functional.pad(table[:, :5], (0, 1), value=1), table[:, 5:]
    known, masks = torch.ones(60, dtype=torch.bool), [folds == fold for fold in range(3)]
    scores, _ = next(ridge_path(x, targets, known, masks, 5))
    for own in masks:
        expected = Ridge(5 * 10**1.5).fit(table[~own, :5], targets[~own]).predict(table[own, :5])
        np.testing.assert_allclose(scores[own], expected, atol=1e-4)


@pytest.mark.parametrize("n_features", [20, 400], ids=["tall", "wide"])
def test_cross_validation_finds_nothing_in_noise(n_features):
    y, folds, features = np.arange(200) % 2, np.arange(200) % 5, noise(200, n_features)
    head = fit_linear(features, y, folds, Classes(Task.classification(2)))
    assert np.mean(head.out_of_fold.argmax(1).numpy() == y) < 0.6
    weights, first = head.without_first_fold, (features[folds == 0] - head.centre) / head.spread
    found = first @ weights[:, :-1].T + weights[:, -1]
    torch.testing.assert_close(found, head.out_of_fold[folds == 0], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("n_labels", [2, 12])
def test_labels_are_learnt_though_some_are_missing(n_labels):
    features = noise(400, 12)
    truth = features[:, :n_labels].numpy() > 0.5
    y = np.where(np.random.default_rng(1).random(truth.shape) < 0.2, np.nan, truth)
    outputs = Labels(Task.classification(2).for_targets(n_labels))
    raw = fit_linear(features, y, np.arange(400) % 5, outputs).raw_outputs(features)
    assert np.mean((raw.numpy() > 0) == truth) > 0.93
