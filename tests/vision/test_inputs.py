import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fitsmith.runtime.budget import Budget
from fitsmith.task import Task
from fitsmith.vision.data import GivenImages, read_data
from fitsmith.vision.folders import class_folders, image_files
from fitsmith.vision.images import Images
from fitsmith.vision.layout import Layout
from fitsmith.vision.outputs import Classes


def decoded(images, layout=None):
    images = Images(images)
    layout = layout or images.natural_layout()
    pixels, problems = images.read(np.arange(len(images)), layout, images.span(layout), 2)
    assert not problems
    return pixels


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def test_every_form_of_the_same_images_gets_the_same_probabilities(fitted, shapes, tmp_path):
    images = shapes(6, seed=1)[0]
    paths = [tmp_path / f"{i}.png" for i in range(6)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    forms = [
        images / 255,
        images.astype(np.float32),
        images.astype(np.int64),
        images.astype(np.uint16) * 257,
        torch.from_numpy(images).permute(0, 3, 1, 2),
        np.concatenate([images, np.full((6, 16, 16, 1), 255, np.uint8)], axis=3),
        list(images),
        images.tolist(),
        map(Image.fromarray, images),
        [path.read_bytes() for path in paths],
        pd.Series(map(str, paths)),
        tmp_path,
    ]
    expected = fitted.predict_proba(images)
    for form in forms:
        np.testing.assert_array_equal(fitted.predict_proba(form), expected)
    np.testing.assert_allclose(fitted.predict_proba(paths[2]), expected[2:3], atol=0.02)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(-1e4, 1e4), st.floats(1.5, 1e4), st.integers(5, 9), st.integers(5, 9))
def test_any_scale_of_floats_keeps_its_contrast_and_holds_for_one_image(low, span, height, width):
    ramp = np.linspace(0, 1, 4 * height * width).reshape(4, height, width)
    images = low + span * ramp
    layout = Images(images).natural_layout()
    pixels = decoded(images, layout)
    assert (np.diff(pixels.ravel().astype(int)) >= 0).all()
    assert pixels.max() > 60
    np.testing.assert_array_equal(decoded(images[3:], layout), pixels[3:])


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *[(mode, "PNG") for mode in ("RGB", "RGBA", "P")],
        *[("RGB", kind) for kind in ("JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")],
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
    ],
)
def test_modes_and_formats_keep_their_colour(mode, kind):
    image = Image.new("RGB", (50, 70), (204, 51, 0)).convert(mode)
    pixels = decoded([encoded(image, kind)], Layout((16, 16), 3, None))
    np.testing.assert_allclose(pixels, np.broadcast_to([204, 51, 0], pixels.shape), atol=4)


def test_sixteen_bits_are_scaled_and_not_clipped():
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    full, twelve = (encoded(Image.fromarray(ramp.astype(np.uint16) * k)) for k in (257, 16))
    np.testing.assert_array_equal(decoded([full, encoded(Image.fromarray(ramp))])[0, ..., 0], ramp)
    pnm = encoded(Image.fromarray(ramp.astype(np.uint16) * 257), "PPM")
    np.testing.assert_array_equal(decoded([pnm], Layout((16, 16), 1, None))[0, ..., 0], ramp)
    np.testing.assert_allclose(decoded([twelve])[0, ..., 0], ramp, atol=1)


def test_the_scale_of_training_holds_whatever_else_is_in_the_batch():
    dim = np.full((60, 8, 8), 200, np.uint16)
    layout, bright = Images(dim).natural_layout(), dim[:1] + 80
    assert (decoded(bright, layout) == 255).all()
    assert (decoded(np.concatenate([dim, bright]), layout)[-1] == 255).all()
    for other in dim * 100, dim / 255:
        with pytest.raises(ValueError, match="fitted on pixels from 0 to 255"):
            decoded(other, layout)


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_clear_background_shows(ink):
    drawing = np.full((16, 16, 4), ink, np.uint8)
    drawing[..., 3] = 255 * np.eye(16)
    np.testing.assert_array_equal(decoded([drawing])[0, ..., 0], np.where(np.eye(16), ink, 128))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_honoured(kind, mode, orientation, turns, tmp_path):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16] = 255
    exif, path = Image.Exif(), tmp_path / "turned"
    exif[0x0112] = orientation
    options = {} if kind == "TIFF" else {"quality": 95}
    Image.fromarray(np.rot90(upright, turns)).convert(mode).save(path, kind, exif=exif, **options)
    for form in path, path.read_bytes(), Image.open(io.BytesIO(path.read_bytes())):
        np.testing.assert_allclose(decoded([form])[0, ..., 0], upright[..., 0], atol=12)


def test_a_png_may_keep_its_orientation_after_its_pixels():
    exif = Image.Exif()
    exif[0x0112] = 6
    usual = encoded(Image.new("L", (32, 16)), exif=exif)
    chunk, pixels, end = (usual.index(name) - 4 for name in (b"eXIf", b"IDAT", b"IEND"))
    moved = usual[:chunk] + usual[pixels:end] + usual[chunk:pixels] + usual[end:]
    assert decoded([moved]).shape == (1, 32, 16, 1)


def test_unreadable_and_oversized_images_are_named(fitted, shapes, tmp_path):
    whole = encoded(Image.fromarray(shapes(1, 64)[0][0]), "JPEG")
    (tmp_path / "cut.jpg").write_bytes(whole[:-400])
    (tmp_path / "words.png").write_text("no image")
    Image.new("1", (9000, 9000)).save(tmp_path / "vast.png")
    Image.new("L", (9, 9)).save(tmp_path / "script.png", "EPS")
    reasons = {"cut.jpg": "truncated", "words.png": "not an image", "vast.png": "too large"}
    for name, reason in (reasons | {"script.png": "not an image", "gone.png": "No such"}).items():
        with pytest.raises(ValueError, match=f"{name}: .*{reason}"):
            fitted.predict([whole, tmp_path / name])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((5, 256)), r"got \(5, 256\). Reshape"),
        (np.zeros((16, 16, 3)), "single image in a list"),
        ([np.zeros(7)], r"got \(7,\)"),
        ([], "no images"),
        (np.stack([np.zeros((16, 16, 3)), np.full((16, 16, 3), np.nan)]), "image 2: it has NaN"),
        (np.linspace(-900, 900, 512).reshape(2, 16, 16), "run from -900 to 900"),
    ],
)
def test_bad_arrays_are_refused(fitted, images, message):
    with pytest.raises(ValueError, match=message):
        fitted.predict(images)


def test_folders_are_read_past_their_litter(tmp_path):
    images = ["cat/B.JPG", "cat/a.png", "cat/old/c.webp", "dog/d.jpeg"]
    litter = [".DS_Store", "cat/._a.png", "cat/Thumbs.db", "__MACOSX/cat/a.png", ".cache/x/e.png"]
    for name in [*images, *litter, "dog/notes.txt", "loose.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "dog" / "loop").symlink_to(tmp_path)
    with pytest.warns(UserWarning, match="loose.png"):
        paths, labels = class_folders(tmp_path)
    assert (paths, labels) == ([tmp_path / name for name in images], ["cat"] * 3 + ["dog"])
    assert image_files(tmp_path) == [*paths, tmp_path / "loose.png"]
    with pytest.raises(ValueError, match="a subfolder of images for each class"):
        class_folders(tmp_path / "cat" / "old")
    (tmp_path / "cat").rename(tmp_path / "train")
    (tmp_path / "dog").rename(tmp_path / "test")
    with pytest.raises(ValueError, match="splits and not classes"):
        class_folders(tmp_path)


def read(images, y, groups=None, **limits):
    images = Images(images)
    layout, rng = images.natural_layout(), np.random.default_rng(0)
    given = GivenImages(images, y, y, rng.permutation(len(y)))
    outputs = Classes(Task.classification(y.max() + 1))
    return read_data(given, None, groups, outputs, layout, Budget(**limits), None, rng)


def test_a_set_larger_than_memory_streams(tmp_path):
    n, size = 600, 600 * 224 * 224 * 3
    images = np.lib.format.open_memmap(tmp_path / "all.npy", "w+", np.uint8, (n, 224, 224, 3))
    images[:, 0, 0, 0], images[:, -1, -1, 2] = np.arange(n) % 3, np.arange(n) // 3
    tracemalloc.start()
    data, notices = read(images, np.arange(n) % 3, memory=size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2
    assert (notices, len(data.y)) == ([], n)
    np.testing.assert_array_equal(data.pixels[data.valid][:, 0, 0, 0], data.y[data.valid])
    data.pixels.close()


def test_copies_and_groups_stay_on_one_side_and_lone_images_are_trained_on(shapes):
    images, y = np.tile(shapes(40)[0], (3, 1, 1, 1)), np.tile(np.arange(40).clip(0, 20), 3)
    data, _ = read(images, y)
    seen = {image.tobytes() for image in data.pixels[data.train]}
    assert len(data.valid) >= 9
    assert not any(image.tobytes() in seen for image in data.pixels[data.valid])
    assert set(data.y[data.train]) == set(y)

    images, groups = shapes(120)[0], np.arange(120) // 12
    images[:, 0, 0, 0] = groups
    data, _ = read(images, np.arange(120) % 3, groups)
    trained, held = (set(data.pixels[rows][:, 0, 0, 0]) for rows in (data.train, data.valid))
    assert (len(held), len(trained), trained & held) == (2, 8, set())


def test_images_need_none_of_the_boosting_libraries():
    code = (
        "import sys, fitsmith as fs; fs.ImageClassifier; import fitsmith.vision.fitting\n"
        "sys.exit(bool({'lightgbm', 'catboost', 'xgboost'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
