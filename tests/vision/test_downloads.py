import json

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import EntryNotFoundError

from fitsmith.vision.backbones import Pretrained
from fitsmith.vision.downloads import CONFIG, PREPROCESSOR, WEIGHTS, Download

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Puts files in an offline cache of Hugging Face's layout."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def put(name, content=""):
        path = tmp_path / "models--me--net" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        return path

    put("refs/main", OLD)
    return put


def fetched():
    download = Download("me/net")
    assert download.ended.wait(20)
    return download


def test_a_preprocessor_is_done_without_only_if_the_hub_said_there_is_none(cache):
    for name in CONFIG, WEIGHTS:
        cache(f"snapshots/{OLD}/{name}")
    cache(f"snapshots/{NEW}/{PREPROCESSOR}")
    assert f"{PREPROCESSOR} is not cached" in fetched().error
    cache(f".no_exist/{OLD}/{PREPROCESSOR}")
    download = fetched()
    assert (download.error, set(download.files)) == (None, {CONFIG, WEIGHTS})


@pytest.mark.parametrize("has_preprocessor", [False, True])
def test_all_files_are_of_one_revision_though_the_hub_moves_on(
    cache, monkeypatch, has_preprocessor
):
    cache(f"snapshots/{OLD}/{CONFIG}")
    from_cache, latest = huggingface_hub.hf_hub_download, iter([NEW, "c" * 40, "d" * 40])

    def hub(repository, name, revision, local_files_only):
        if local_files_only:
            return from_cache(repository, name, revision=revision, local_files_only=True)
        if name == PREPROCESSOR and not has_preprocessor:
            raise EntryNotFoundError(name)
        return cache(f"snapshots/{revision or next(latest)}/{name}")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", hub)
    assert [path.parent.name for path in fetched().files.values()] == [NEW] * (2 + has_preprocessor)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6]},
        {"do_normalize": False, "image_mean": [0.1, 0.2, 0.3]},
        {"rescale_factor": 1 / 127.5, "image_mean": 1, "image_std": 1},
        {"do_rescale": False, "image_mean": 0, "image_std": [58, 57, 56]},
    ],
)
def test_a_backbone_is_given_what_its_own_preprocessor_would_give_it(backbone, shapes, settings):
    folder, pixels = backbone("vit"), shapes(2, side=32)[0]
    (folder / PREPROCESSOR).write_text(json.dumps(settings))
    network = Pretrained.from_files("vit", {p.name: p for p in folder.iterdir()}, 2, (32, 32))
    given = []
    network.body.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    network.raw_outputs(pixels)
    expected = transformers.ViTImageProcessorPil(do_resize=False, **settings)(list(pixels))
    expected = torch.from_numpy(np.stack(expected["pixel_values"])).float()
    torch.testing.assert_close(given[0], expected, atol=1e-4, rtol=1e-4)
