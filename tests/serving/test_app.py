"""The application, for each family of model."""

import asyncio
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fitsmith as fs
from fitsmith.serving import create_app
from fitsmith.tabular.model import TableModel

FILES = Path(__file__).parents[1] / "persistence" / "files" / "model_4"


async def post(app, body, kind="application/json"):
    sent = []

    async def receive():
        return {
            "type": "http.request",
            "body": body if type(body) is bytes else json.dumps(body).encode(),
        }

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/predict", "query_string": b""}
    await app(scope | {"headers": [(b"content-type", kind.encode())]}, receive, send)
    return sent[0]["status"], json.loads(sent[1]["body"])


def test_a_pipeline_is_served():
    path, rows = FILES / "pipeline.fitsmith", FILES / "pipeline.csv"
    _, answer = asyncio.run(post(create_app(path), rows.read_bytes(), "text/csv"))
    assert answer["predictions"] == fs.load(path).predict(pd.read_csv(rows)).tolist()


@pytest.fixture(scope="module")
def unnamed(tmp_path_factory):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = fs.AutoRegressor(n_models=1, learners="linear", cv=2, n_jobs=1, verbose=False)
    model.fit(X, X @ [10, 1]).save(path := tmp_path_factory.mktemp("unnamed") / "model")
    return model, create_app(path)


def test_a_model_without_column_names_takes_lists_or_the_names_that_it_gave(unnamed):
    model, app = unnamed
    for body in [[1, -1]], {"x1": -1, "x0": 1}:
        answer = asyncio.run(post(app, body))[1]
        assert answer == {"predictions": model.predict([[1, -1]]).tolist(), "warnings": []}
    for body in [[1]], {"b": -1, "a": 1}:
        assert asyncio.run(post(app, body))[0] == 422


@pytest.mark.parametrize("poison", [None, 7])
def test_requests_share_a_batch_but_not_its_failure(unnamed, monkeypatch, poison):
    (model, app), sizes, predict = unnamed, [], TableModel.predict
    rows = [[number / 4, 0] for number in range(10)]
    expected = model.predict(rows)

    def watched(self, table, n_jobs):
        sizes.append(len(table))
        if poison and poison / 4 in table.numbers:
            raise ValueError("poison")
        return predict(self, table, n_jobs)

    async def together():
        return await asyncio.gather(*(post(app, [row]) for row in rows))

    monkeypatch.setattr(TableModel, "predict", watched)
    for number, (status, answer) in enumerate(asyncio.run(together())):
        assert status == (422 if number == poison else 200)
        assert number == poison or answer["predictions"] == pytest.approx([expected[number]])
    assert sizes == [10] + [1] * 10 * bool(poison)


def test_images_are_uploaded_and_never_opened_by_name(tmp_path):
    app, model = create_app(FILES / "convnet.fitsmith"), fs.load(FILES / "convnet.fitsmith")
    files = []
    for pixels in np.random.default_rng(0).integers(256, size=(2, 12, 12, 3), dtype=np.uint8):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    (path := tmp_path / "secret.png").write_bytes(files[0])

    def form(parts, header=b'; filename="a.png"'):
        start = b'--edge\r\nContent-Disposition: form-data; name="images"' + header + b"\r\n\r\n"
        body = b"".join(start + part + b"\r\n" for part in parts) + b"--edge--\r\n"
        return body, "multipart/form-data; boundary=edge"

    for count, request in (1, (files[0], "image/png")), (2, form(files)):
        _, answer = asyncio.run(post(app, *request))
        np.testing.assert_allclose(answer["probabilities"], model.predict_proba(files[:count]))
    for status, request in [
        (415, (bytes(path), "text/plain")),
        (422, ([str(path)],)),
        (413, form([b"P5 8000 8000 255\n"] * 7)),
        (422, (bytes(path), "image/png")),
        (422, form([bytes(path)], b"")),
        (422, form([bytes(path)])),
    ]:
        assert asyncio.run(post(app, *request))[0] == status
