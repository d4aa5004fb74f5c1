import json
import shutil
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import fitsmith as fs
from fitsmith.graph import Session
from fitsmith.vision.backbones import Pretrained
from fitsmith.vision.bodies.with_transformers import KINDS
from fitsmith.vision.convnet import ConvNet
from fitsmith.vision.search import ImageSearch

STORED = Path(__file__).parents[1] / "persistence" / "files" / "model_2"


@pytest.fixture
def transfer_wins(monkeypatch):
    """On these images a grown network would do as well as any backbone."""
    monkeypatch.setattr(ImageSearch, "_outlook", lambda _, each: each.entry.origin == "convnet")

    def later_is_better(one, other):
        return 3 * np.sign(other.entry.number - one.entry.number)

    monkeypatch.setattr("fitsmith.vision.leaderboard.ScoredNetwork.behind", later_is_better)
    monkeypatch.setattr("fitsmith.vision.transfer._BLEND_GAIN", 0)
    monkeypatch.setattr("fitsmith.vision.search._PARTNER_LOSS", 0)


def test_a_fine_tuned_model_needs_only_its_file(quick, shapes, backbone, tmp_path, transfer_wins):
    folder, (images, labels) = backbone("resnet"), shapes(seed=1)
    state = torch.get_rng_state()
    model = quick(backbones=folder, image_size=32).fit(*shapes())
    assert torch.equal(torch.get_rng_state(), state)
    board = model.leaderboard().set_index("change")
    assert board.loc["head on tiny-resnet", "score"] > 0.8
    assert board.loc["fine-tuned", "parent"] == board.loc["head on tiny-resnet", "model"]
    assert board.loc["fine-tuned", "weight"] == 1
    assert model.score(images, labels) > 0.8

    model.save(tmp_path / "m.fitsmith")
    shutil.rmtree(folder)
    loaded = fs.load(tmp_path / "m.fitsmith")
    np.testing.assert_array_equal(loaded.predict_proba(images), model.predict_proba(images))
    with zipfile.ZipFile(tmp_path / "m.fitsmith") as archive:
        assert not any(b"private" in archive.read(name) for name in archive.namelist())


def test_backbones_and_a_grown_network_are_blended_stored_and_exported(
    quick, shapes, backbone, tmp_path, transfer_wins, monkeypatch
):
    for name in "transfer._BLEND_GAIN", "transfer._HOPELESS", "search._PARTNER_LOSS":
        monkeypatch.setattr(f"fitsmith.vision.{name}", np.inf)
    monkeypatch.setattr("fitsmith.vision.transfer.Transfer._has_time_to_tune", lambda *_: False)
    model = quick(backbones=[backbone("resnet"), backbone("dinov2")]).fit(*shapes())
    network, (images, labels) = model.model_.network, shapes(30, seed=1)
    assert [type(each) for each in network.partners] == [Pretrained, ConvNet]
    assert model.score(images, labels) > 0.9

    model.save(tmp_path / "m.fitsmith")
    loaded, expected = fs.load(tmp_path / "m.fitsmith"), model.predict_proba(images)
    np.testing.assert_array_equal(loaded.predict_proba(images), expected)
    loaded.export_onnx(tmp_path / "m.onnx")
    found = Session((tmp_path / "m.onnx").read_bytes()).run({"pixels": images})
    np.testing.assert_allclose(found["probabilities"], expected, atol=1e-4)


def test_without_memory_to_fine_tune_the_head_is_kept(quick, shapes, backbone, transfer_wins):
    model = quick(backbones=backbone("resnet"), n_models=2, image_size=32, memory_limit="100MB")
    with pytest.warns(UserWarning, match="for want of memory"):
        model.fit(*shapes())
    assert list(model.leaderboard().query("weight == 1")["change"]) == ["head on tiny-resnet"]
    assert "90 cross-validated images" in model.summary()
    assert model.score(*shapes(seed=1)) > 0.8


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_backbone_trains_and_is_stored(kind, backbone, shapes):
    files = {path.name: path for path in backbone(kind).iterdir()}
    network = Pretrained.from_files(kind, files, 3, (32, 64))
    torch.nn.init.normal_(network.head_weight)
    grey = shapes(2)[0][..., :1]
    logits = network(network.as_input(grey))
    logits.sum().backward()
    assert sum(each.grad is None for each in network.parameters()) <= 1  # a token for masking
    restored = Pretrained.restore(network.export(), 3, network.size)
    for name, tensor in restored.state_dict().items():
        assert torch.equal(tensor, network.state_dict()[name]), name
    assert torch.equal(restored(network.as_input(grey)), logits)


def test_weights_that_cannot_be_used_are_said_so(quick, shapes, backbone, tmp_path):
    pickled, foreign, hollow = backbone("vit"), backbone("deit"), backbone("dinov2")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    (foreign / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": {}}))
    shutil.copy(backbone("resnet") / "model.safetensors", hollow)
    model = quick(backbones=[pickled, foreign, hollow, tmp_path / "gone"], n_models=5)
    with pytest.warns(UserWarning, match="The search was from scratch") as caught:
        model.fit(*shapes(30))
    for reason in "no model.safetensors", "got 'custom'", "weights lack", "gone (no config.json":
        assert reason in model.notices_[0]
    assert model.notices_[0] in [str(each.message) for each in caught]
    assert model.score(*shapes(seed=1)) > 0.9


def test_a_configuration_cannot_name_code_to_fetch(backbone):
    folder = backbone("vit")
    settings = json.loads((folder / "config.json").read_text())
    settings |= {"attn_implementation": "some/kernel", "_attn_implementation": "some/kernel"}
    (folder / "config.json").write_text(json.dumps(settings | {"auto_map": {"AutoModel": "a.B"}}))
    network = Pretrained.from_files("vit", {p.name: p for p in folder.iterdir()}, 2, (32, 32))
    assert network.body.model.config._attn_implementation == "sdpa"
    assert not hasattr(network.body.model.config, "auto_map")


def test_a_hub_that_never_answers_is_left_behind(quick, shapes, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: released.wait())
    monkeypatch.setattr("fitsmith.runtime.downloads._ANSWER_SECONDS", 0.1)
    with pytest.warns(UserWarning, match="dinov2-small .the download did not finish in time"):
        model = quick(pretrained=True).fit(*shapes(30))
    released.set()
    assert set(model.leaderboard()["origin"]) == {"convnet"}


def test_damaged_weights_are_refused(tmp_path):
    with (
        zipfile.ZipFile(STORED / "convnet.fitsmith") as whole,
        zipfile.ZipFile(tmp_path / "m.fitsmith", "w") as damaged,
    ):
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name)[: 99 if name.endswith(".bin") else None])
    with pytest.raises(ValueError, match="is damaged"):
        fs.load(tmp_path / "m.fitsmith")
