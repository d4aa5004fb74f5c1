"""The graph that embeds a table's images, against the models as transformers runs them."""

import json
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

from fitsmith.data.encoders.images import read_image_encoder
from fitsmith.graph import Session


@pytest.mark.parametrize("kind", ["dinov2", "vit"])
def test_it_gives_the_class_token_and_the_mean_patch_at_any_size(backbone, kind, monkeypatch):
    folder, rng = backbone(kind), np.random.default_rng(0)
    # New weights are so small that the layers would hardly count.
    weights = load_file(folder / "model.safetensors")
    noisy = {k: w + rng.normal(0, 0.15, w.shape).astype(w.dtype) for k, w in weights.items()}
    save_file(noisy, folder / "model.safetensors", {"format": "pt"})
    stated = {"image_mean": [0.2, 0.4, 0.6], "image_std": [0.5, 0.7, 0.9]}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    state, _ = read_image_encoder("tiny", {path.name: path for path in folder.iterdir()})
    reference = transformers.AutoModel.from_pretrained(folder)
    antialiased = partial(torch.nn.functional.interpolate, antialias=True)
    monkeypatch.setattr("torch.nn.functional.interpolate", antialiased)
    for size in (32, 32), (16, 40):
        pixels = rng.integers(256, size=(2, *size, 3), dtype=np.uint8)
        x = torch.tensor((pixels / 255 - stated["image_mean"]) / stated["image_std"])
        options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
        tokens = reference(x.float().permute(0, 3, 1, 2), **options)[0].detach().numpy()
        found = Session(state["graph"]).run({"pixels": pixels})["vectors"]
        expected = np.hstack([tokens[:, 0], tokens[:, 1:].mean(axis=1)])
        np.testing.assert_allclose(found, expected, atol=0.08)
