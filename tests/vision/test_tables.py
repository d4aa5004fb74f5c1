"""The commands, given a table of paths and their labels or values."""

import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.cli.images import labelled_images

QUICK = "--no-pretrained --models 1 --jobs 1 --output m.fitsmith"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert bool(stop.value.code) == fails, err
        return out + err if fails or not out else out

    return run


def saved(images, folder):
    """Their paths from this folder, which is not the working directory."""
    (folder / "images").mkdir(parents=True)
    paths = [f"images/{at}.png" for at in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(folder / path)
    return paths


def test_numbers_from_a_table_whose_paths_start_at_its_folder(run, discs, tmp_path):
    images, truth = discs(200)
    paths = saved(images, tmp_path / "data")
    table = pd.DataFrame(
        {"mask": paths[::-1], "file": paths, "x": truth.x, "lot": np.arange(200) // 4}
    )
    table["id"], table["camera"] = [f"IMG{at:05}" for at in range(200)], "A"
    table.loc[3, "file"], table.loc[4, "file"] = "images/gone.png", None
    table.to_csv("data/train.csv", index=False)
    table[5:].to_csv("data/new.csv", index=False)
    assert "regression" in run(f"fit data/train.csv -t x --ignore mask --group lot {QUICK}")
    model = fs.load("m.fitsmith")
    assert isinstance(model, fs.ImageRegressor)
    assert "gone.png (No such file or directory); image 5 (it is missing)" in model.notices_[0]

    found = pd.read_csv(
        io.StringIO(run("predict m.fitsmith data/new.csv --keep file --coverage .9"))
    )
    assert list(found) == ["file", "x", "x_lower", "x_upper"]
    np.testing.assert_allclose(found.x, model.predict(images[5:]), atol=1e-5)
    np.testing.assert_allclose(
        found.x, model.predict(fs.read_table("data/new.csv").file), atol=1e-5
    )
    scores = json.loads(run("evaluate m.fitsmith data/new.csv --weight lot --json"))
    assert scores == pytest.approx(model.evaluate(images[5:], truth.x[5:], table.lot[5:]))
    assert scores["r2"] > 0.9

    assert "gone.png: No such file" in run("predict m.fitsmith data/train.csv", fails=True)
    assert "is not replaced" in run("predict m.fitsmith data/new.csv -o data/train.csv", fails=True)
    assert "table of paths and numbers" in run("evaluate m.fitsmith data/images", fails=True)
    table.to_csv("moved.csv", index=False)
    for line in "predict m.fitsmith moved.csv", "fit moved.csv -t x --ignore mask --group lot":
        assert "starts at the folder of the table's file" in run(line, fails=True)


def test_several_labels_in_a_cell_with_a_table_for_validation(run, tagged, tmp_path):
    images, lists = tagged(160)
    table = pd.DataFrame({"path": saved(images, tmp_path / "data"), "tags": map(" ".join, lists)})
    table[:120].to_csv("data/train.csv", index=False)
    table[120:].to_csv("data/valid.csv", index=False)
    options = "--label-separator ' ' --validation data/valid.csv --threshold 0.4"
    run(f"fit data/train.csv -t tags {options} {QUICK}")
    model = fs.load("m.fitsmith")
    assert "on 40 given images" in model.summary()
    scores = json.loads(run("evaluate m.fitsmith data/valid.csv --json"))
    assert scores == pytest.approx(model.evaluate(images[120:], lists[120:]))
    assert scores["accuracy"] > 0.9
    found = pd.read_csv(io.StringIO(run("predict m.fitsmith data/images/0.png --proba")))
    assert [name for name in ("red", "green", "blue") if found[name].item()] == lists[0]
    assert "is not replaced" in run("predict m.fitsmith data/images -o data/train.csv", fails=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a", "b", "a; b", None], [{"a"}, {"b"}, {"a", "b"}, set()]),
        (["a|b", "b"], [{"a", "b"}, {"b"}]),
        (["a;c", "b;c", "d"], [{"a", "c"}, {"b", "c"}, {"d"}]),
        (["pet|cat", "pet|dog"], None),
        (["a,b", "b", "a"], [{"a", "b"}, {"b"}, {"a"}]),
        (["['a b', 'c']", "[]", None, '["c"]'], [{"a b", "c"}, set(), {"c"}]),
        (["['a' 'b']", "['b' 'c']"], [{"a", "b"}, {"b", "c"}]),
        ([np.array(["a", "b"]), [], None], [{"a", "b"}, set()]),
        (["Paris, France", "Lyon, France", "France"], None),
        (["t shirt", "shirt", "t"], None),
        (["[0, 10]", "[10, 20]"], None),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_a_cell_is_split_into_labels_only_on_good_evidence(cells, expected):
    frame = pd.DataFrame({"path": "a.png", "tags": cells})
    rows, _ = labelled_images(frame, ["tags"], None, None, None)
    assert rows.y.tolist() == (expected or cells)
