"""Columns of images in a table, with a tiny encoder in a folder. Nothing here reaches a hub."""

import base64
import io
import json
import os
import pickle
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import save_file
from starlette.testclient import TestClient

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.data import Schema
from fitsmith.data.encoders.images import DEFAULT, ImageEncoder
from fitsmith.runtime.budget import Budget
from fitsmith.serving import create_app
from fitsmith.tabular.image_encoding import SWITCH, ImageEncoding

WIDTH, PATCH, SIDE, ROWS = 16, 4, 32, 150
QUICK = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}


def png(colour, size=(20, 20)):
    Image.new("RGB", size, tuple(map(int, colour))).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


COLOURS = np.random.default_rng(0).integers(20, 236, (ROWS + 50, 3))
PHOTOS = list(map(png, COLOURS))
SIZES = np.random.default_rng(1).normal(size=len(COLOURS))
PRICES = (COLOURS[:, 0] - COLOURS[:, 2]) / 45 + SIZES
"""The photograph explains four fifths of this, and the size the rest."""
TABLE = pd.DataFrame({"size": SIZES, "photo": PHOTOS})
TRAIN, NEW = TABLE[:ROWS], TABLE[ROWS:]


def fit(X=TRAIN, y=None, groups=None, validation=None, **settings):
    y = PRICES[X.index] if y is None else y
    return fs.AutoRegressor(**QUICK | settings).fit(X, y, groups=groups, validation=validation)


def kinds(model):
    return [column.kind for column in model.schema_.columns]


def notice(model, words):
    return any(re.search(words, each) for each in model.notices_)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    rng, tokens = np.random.default_rng(2), 1 + (SIDE // PATCH) ** 2
    tensors = {
        "embeddings.cls_token": rng.normal(size=(1, 1, WIDTH)),
        "embeddings.position_embeddings": 4 * rng.normal(size=(1, tokens, WIDTH)),
        "embeddings.patch_embeddings.projection.weight": rng.normal(0, 0.1, (WIDTH, 3, 4, 4)),
        "embeddings.patch_embeddings.projection.bias": np.zeros(WIDTH),
        "layernorm.weight": np.ones(WIDTH),
        "layernorm.bias": np.zeros(WIDTH),
    }
    path = tmp_path_factory.mktemp("secret_place") / "tiny"
    path.mkdir()
    save_file({name: t.astype("f4") for name, t in tensors.items()}, path / "model.safetensors")
    sizes = {"hidden_size": WIDTH, "patch_size": PATCH, "image_size": SIDE, "num_hidden_layers": 0}
    (path / "config.json").write_text(json.dumps({"model_type": "vit", **sizes}))
    return path


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A folder with the photographs, and a table that names them."""
    folder = tmp_path_factory.mktemp("secret_place")
    (folder / "photos").mkdir()
    names = [f"photos/private {at}.PNG" for at in range(len(TABLE))]
    for name, photo in zip(names, PHOTOS, strict=True):
        (folder / name).write_bytes(photo)
    TABLE.assign(photo=names, price=PRICES).to_csv(folder / "stock.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def stock(shop):
    return fs.read_table(shop / "stock.csv").drop(columns="price")


@pytest.fixture(scope="module")
def fitted(stock, encoder):
    X = stock[:ROWS].copy()
    X.loc[3, "photo"], X.loc[4, "photo"] = "photos/private gone.png", None
    return fit(X, pretrained=encoder, n_models=2)


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    fitted.save(path := tmp_path_factory.mktemp("saved") / "model.fitsmith")
    return path


@pytest.fixture
def encoded(monkeypatch):
    """Lists what each run of an encoder was given."""
    items, encode = [], ImageEncoder.encode

    def listed(self, inputs):
        items.append(inputs[0].item)
        return encode(self, inputs)

    monkeypatch.setattr(ImageEncoder, "encode", listed)
    return items


def test_the_images_are_used_beside_the_other_columns(fitted):
    assert fitted.score(NEW, PRICES[ROWS:]) > 0.9
    assert re.search(r"photo +image +32 x 32 pixels; embedded by tiny", fitted.summary())
    assert fitted.feature_importances_[1] > fitted.feature_importances_[0] > 0
    assert notice(fitted, r"'photo'.* 1 row, first in row 4 .*gone\.png.*no such file")


def test_an_image_gives_one_prediction_however_it_comes(fitted, shop, stock, tmp_path):
    paths = [shop / name for name in stock["photo"][ROWS:]]
    expected = fitted.predict(NEW)
    for cells in (
        paths,
        list(map(str, paths)),
        [Image.open(io.BytesIO(photo)) for photo in NEW["photo"]],
        [np.asarray(Image.open(io.BytesIO(photo))) for photo in NEW["photo"]],
        [{"bytes": photo, "path": "elsewhere.png"} for photo in NEW["photo"]],
        [{"bytes": None, "path": str(path)} for path in paths],
        [f"data:image/png;base64,{base64.b64encode(photo).decode()}" for photo in NEW["photo"]],
    ):
        X = NEW.assign(photo=pd.Series(cells, NEW.index, object))
        assert Schema.infer_and_read(X)[0].image_sources == ["photo"]
        np.testing.assert_array_equal(fitted.predict(X), expected)
        np.testing.assert_allclose(fitted.predict(X[:1]), expected[:1], rtol=1e-6)
    NEW.assign(photo=[{"bytes": b, "path": None} for b in NEW["photo"]]).to_parquet(tmp_path / "t")
    np.testing.assert_array_equal(fitted.predict(fs.read_table(tmp_path / "t")), expected)
    windows = stock[ROWS:].assign(photo=stock["photo"].str.replace("/", "\\"))
    np.testing.assert_array_equal(fitted.predict(windows), expected)


@pytest.mark.parametrize(
    ("form", "kind", "told"),
    [
        ("see the picture in figure %d", "text", None),
        ("report %d.pdf", "text", None),
        (b"BMW model %d", "text", None),
        ("train/cat/%d.jpg", "ignored", "paths of images, but they are not found"),
        ("https://example.com/%d.jpg", "ignored", "never downloaded"),
    ],
)
def test_other_cells_are_not_taken_for_images_nor_paths_for_text(form, kind, told):
    cells = [form % n for n in range(50)]
    schema, _ = Schema.infer_and_read(pd.DataFrame({"cell": cells}))
    assert schema.columns[0].kind == kind
    assert [told in each for each in schema.notices] == [True] * bool(told)


def test_the_type_image_reads_files_without_a_suffix_and_refuses_what_is_none(tmp_path):
    for at in range(40):
        (tmp_path / f"f{at}").write_bytes(PHOTOS[at])
    pd.DataFrame({"photo": [f"f{at}" for at in range(40)]}).to_csv(tmp_path / "t.csv", index=False)
    X = fs.read_table(tmp_path / "t.csv")
    assert kinds(fit(X, column_types={"photo": "image"})) == ["image"]
    with pytest.raises(ValueError, match=r"'photo': the image cannot be read in 40 rows"):
        fit(X + ".jpg", column_types={"photo": "image"})


def test_an_unreadable_image_counts_as_missing_with_a_warning(fitted, tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    bad = [PHOTOS[0], PHOTOS[1][:60], b"no image", tmp_path / "pipe.png", "x" * 5000, 7]
    with pytest.warns(UserWarning, match="'photo'.* 5 rows, first in row 2"):
        found = fitted.predict(pd.DataFrame({"size": 0.5, "photo": bad}))
    np.testing.assert_allclose(found[1:], fitted.predict({"size": 0.5, "photo": None})[0])
    with pytest.raises(ValueError, match=r"absent\.png.*no such file.*the working directory"):
        fitted.predict({"size": 0.5, "photo": "absent.png"})
    with pytest.raises(ValueError, match="web address"):
        fitted.predict({"size": 0.5, "photo": "https://example.com/a.png"})
    with pytest.warns(UserWarning, match="'photo' has no value in any row"):
        fitted.predict(NEW.assign(photo=None))


def test_its_file_predicts_alone_and_holds_no_path_or_image(fitted, saved, encoder):
    hidden = shutil.move(encoder, encoder.with_name("hidden"))
    try:
        np.testing.assert_array_equal(fs.load(saved).predict(NEW), fitted.predict(NEW))
    finally:
        shutil.move(hidden, encoder)
    with zipfile.ZipFile(saved) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    vectors = fitted.schema_.read(TRAIN).images
    for secret in b"secret_place", b"private ", b"\x89PNG", *(v.tobytes()[:16] for v in vectors):
        assert secret not in content
    assert b"private " not in pickle.dumps(fitted)


def test_explanations_embed_each_image_once_and_add_up(fitted, encoded):
    explained = fitted.explain(NEW)
    assert len(encoded) == len(NEW)
    np.testing.assert_allclose(explained.sum(axis=1), fitted.predict(NEW), atol=1e-6)
    assert np.corrcoef(explained["photo"], (PRICES - SIZES)[ROWS:])[0, 1] > 0.9
    assert abs(explained["baseline"].iloc[0] - PRICES[:ROWS].mean()) < 0.3


def test_export_names_the_column_and_the_way_round(fitted, tmp_path):
    with pytest.raises(ValueError, match=r"images in 'photo'.*fitsmith serve"):
        fitted.export_onnx(tmp_path / "model.onnx")


def test_a_refit_keeps_the_encoder_and_takes_validation_rows(saved):
    model = fs.load(saved).refit(TRAIN, -PRICES[:ROWS], validation=(NEW, -PRICES[ROWS:]))
    assert model.score(NEW, -PRICES[ROWS:]) > 0.9
    assert "embedded by tiny" in model.summary()
    assert not model.notices_


def test_repeated_images_are_embedded_once_and_do_not_validate_each_other(encoded):
    rng = np.random.default_rng(3)
    noise = [Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)) for _ in range(60)]
    owner = np.arange(240) % 60
    X = pd.DataFrame({"size": rng.normal(size=240), "photo": [noise[at] for at in owner]})
    y = rng.normal(size=60)[owner] + rng.normal(0, 0.3, 240)
    model = fit(X, y, metric="r2")
    assert len(encoded) <= 60 + 5, "a few are timed first"
    assert model.validation_score_ < 0.2 and notice(model, "180 rows repeat an image")
    leaky = fit(X, y, groups=np.arange(240), metric="r2")
    assert leaky.validation_score_ > 0.4 and notice(leaky, "an image that the model was trained on")
    overlapping = fit(X[:200], y[:200], validation=(X[200:], y[200:]), cv=None)
    assert notice(overlapping, "40 of the 40 validated rows")


def test_a_grey_array_is_read_as_its_file_is(fitted):
    cells = [np.full((20, 20), 90, np.uint8), png((90, 90, 90))]
    found = fitted.predict([{"size": 0, "photo": cell} for cell in cells])
    assert found[0] == pytest.approx(found[1])


def test_a_file_does_not_say_where_lost_images_were_sought(stock, tmp_path):
    model = fit(stock.assign(photo="elsewhere/" + stock["photo"]))
    assert notice(model, "not found from .*secret_place")
    model.save(tmp_path / "model")
    assert not notice(fs.load(tmp_path / "model"), "secret_place")


def test_a_placeholder_is_no_leak():
    X = TRAIN.assign(photo=[PHOTOS[0] if at % 3 else PHOTOS[at] for at in range(ROWS)])
    assert not fit(X).notices_


def test_several_columns_of_images_serve_several_targets():
    X = TABLE.assign(back=PHOTOS[::-1], same=PHOTOS[0])
    y = np.column_stack([COLOURS[:, 0], COLOURS[::-1, 1]]) > 128
    model = fs.AutoClassifier(**QUICK).fit(X[:ROWS], y[:ROWS])
    assert kinds(model) == ["number", "image", "image", "ignored"]
    assert (model.predict(X[ROWS:]) == y[ROWS:]).mean() > 0.85


def test_trees_learn_from_images_alone():
    model = fit(TRAIN[["photo"]], COLOURS[:ROWS, 1], learners="lightgbm", quantiles=[0.1, 0.9])
    assert model.score(NEW, COLOURS[ROWS:, 1]) > 0.8
    assert model.predict_quantiles(NEW).shape == (len(NEW), 2)


def test_a_pipeline_says_that_it_leaves_them_out(stock):
    model = fs.PipelineRegressor(**QUICK).fit(stock, PRICES)
    assert kinds(model) == ["number", "ignored"] and notice(model, "images in 'photo' are not used")


@pytest.mark.parametrize(
    ("absent", "told", "kind"),
    [
        ("hub", f"{DEFAULT} could not be loaded", "image"),
        ("safetensors", "needs the images extra", "image"),
        ("PIL", "need Pillow", "ignored"),
    ],
)
def test_what_is_lacking_is_named(monkeypatch, stock, absent, told, kind):
    def hub(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", hub)
    monkeypatch.setitem(sys.modules, absent, None)
    monkeypatch.delenv(SWITCH)
    model = fit(stock[:40])
    assert notice(model, told) and kinds(model)[1] == kind


def test_a_folder_that_holds_no_image_encoder_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    with pytest.raises(ValueError, match="is no image encoder: it is neither a ViT nor"):
        fit(pretrained=tmp_path)


@pytest.mark.parametrize(
    ("seconds", "detail", "told"),
    [
        (4000, "32 x 32 pixels; embedded by tiny", None),
        (200, "24 x 24 pixels; embedded by tiny", None),
        (40, "embedded by colour and edge histograms", r"would need a time budget of \d+ s"),
        (4, "images that are not used", r"would need a time budget of \d+ s"),
    ],
)
def test_the_budget_decides_the_size_and_the_encoder(
    monkeypatch, fake_clock, encoder, seconds, detail, told
):
    encode = ImageEncoder.encode

    def slowly(self, inputs):
        fake_clock.advance(np.prod(self._layout.size) / 1000 if self._session else 0.02)
        return encode(self, inputs)

    monkeypatch.setattr(ImageEncoder, "encode", slowly)
    budget = Budget(seconds)
    schema, _ = ImageEncoding(encoder).embed(budget, *Schema.infer_and_read(TRAIN), TRAIN, 0)
    name = schema.image_encoder and schema.image_encoder["name"]
    assert detail in f"{schema.columns[1].detail()}; embedded by {name}"
    assert [bool(re.search(told, each)) for each in schema.notices] == [True] * bool(told)
    assert budget.elapsed < 0.55 * seconds


def test_the_command_line_finds_paths_beside_each_table(shop, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("later/photos").mkdir(parents=True)
    Path("later/photos/private 0.PNG").write_bytes(png((230, 90, 30)))
    Path("later/new.csv").write_text("size,photo\n0,photos/private 0.PNG\n")
    options = ["--models", "1", "--jobs", "1", "--encoder", str(encoder), "--quiet"]
    for command in (
        ["fit", str(shop / "stock.csv"), "--target", "price", "-o", "m", *options],
        ["predict", "m", "later/new.csv", "-o", "out.csv"],
        ["report", "m", "-o", "report.html"],
    ):
        with pytest.raises(SystemExit, match="0"):
            main(command)
    assert "embedded by tiny" in Path("report.html").read_text()
    assert pd.read_csv("out.csv")["price"].item() == pytest.approx(200 / 45, abs=0.8)


def in_base64(photo):
    return base64.b64encode(photo).decode()


def test_a_server_takes_base64_and_never_touches_a_path(fitted, saved, shop, watched_server):
    url = "/predict"
    with watched_server(saved, shop) as client:
        rows = NEW[:3].assign(photo=NEW["photo"].map(in_base64))
        sent = [rows.to_dict("records"), rows.to_numpy().tolist()]
        answers = [client.post(url, json=each, params={"explain": "true"}) for each in sent]
        csv = {"Content-Type": "text/csv"}
        answers.append(client.post(url, content=rows.to_csv(index=False), headers=csv))
        refusals = []
        for name in "photos/private 0.PNG", "photos/private gone.png":
            for cell in name, str(shop / name), {"path": name}, {"bytes": name}, [name]:
                for body in {"size": 0, "photo": cell}, {"size": 0, "Photo ": cell}:
                    refusals.append(client.post(url, json=body))
                refusals.append(client.post(url + "?explain=true", json=[[0, cell]]))
            refusals.append(client.post(url, content=f"size,photo\n0,{name}", headers=csv))
    for answer in answers:
        np.testing.assert_allclose(answer.json()["predictions"], fitted.predict(NEW[:3]), rtol=1e-6)
    assert {(each.status_code, each.json()["detail"]) for each in refusals} == {
        (
            422,
            "Column 'photo', row 1: it must be an image file's bytes in base64. "
            "Paths and URLs are never opened.",
        )
    }


def test_a_server_limits_the_images_and_their_pixels(saved, encoded):
    def status(photos):
        rows = [{"size": 0, "photo": photo and in_base64(photo)} for photo in photos]
        return client.post("/predict", json=rows).status_code

    def claiming(side):
        return b"P5 %d %d 255\n" % (side, side)

    client = TestClient(create_app(saved))
    encoded.clear()
    assert status([claiming(side) for side in range(1, 1002)]) == 413
    assert status([claiming(8000 + more) for more in range(7)]) == 413
    assert status([claiming(10_000)]) == 422
    assert not encoded
    assert status([PHOTOS[0], None] * 1000) == 200
    cell = client.get("/openapi.json").json()["components"]["schemas"]["Record"]["properties"]
    assert cell["photo"]["contentEncoding"] == "base64"
