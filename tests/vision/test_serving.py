"""`fitsmith serve` for stored models of several labels and of a value."""

import base64
from pathlib import Path

import numpy as np
from PIL import Image
from starlette.testclient import TestClient

import fitsmith as fs
from fitsmith.serving import create_app

FILES = Path(__file__).parents[1] / "persistence" / "files" / "model_4"
KNOWN = np.load(FILES / "images.npz")


def saved(folder):
    paths = [folder / f"private {at}.png" for at in range(len(KNOWN["images"]))]
    for image, path in zip(KNOWN["images"], paths, strict=True):
        Image.fromarray(image).save(path)
    return paths


def test_labels_come_from_uploads_or_base64_and_never_from_a_path(watched_server, tmp_path):
    paths = saved(tmp_path)
    uploads = [("images", (str(path), path.read_bytes())) for path in paths]
    encoded = [base64.b64encode(path.read_bytes()).decode() for path in paths]
    with watched_server(FILES / "image_labels.fitsmith", tmp_path) as client:
        for request in {"files": uploads}, {"json": {"images": encoded}}, {"json": encoded}:
            answer = client.post("/predict", **request).json()
            assert answer["targets"] == ["dark", "light"]
            np.testing.assert_allclose(answer["probabilities"], KNOWN["image_labels"], atol=2e-3)
        for name in paths[0].name, str(paths[0]), paths[0].as_uri():
            for request in (
                {"content": name},
                {"files": {"images": (name, name)}},
                {"files": {"images": (None, name)}},
                {"json": name},
                {"json": [name]},
                {"json": {"images": name}},
                {"json": {"images": [encoded[0], {"path": name}]}},
            ):
                assert client.post("/predict", **request).status_code == 422


def test_a_value_comes_with_its_interval(tmp_path):
    path, client = saved(tmp_path)[0], TestClient(create_app(FILES / "image_value.fitsmith"))
    answer = client.post("/predict?coverage=0.8", content=path.read_bytes()).json()
    np.testing.assert_allclose(answer["predictions"], KNOWN["image_value"][:1], atol=2e-3)
    expected = fs.load(FILES / "image_value.fitsmith").predict_interval([path], 0.8)
    np.testing.assert_allclose(answer["intervals"], expected)
