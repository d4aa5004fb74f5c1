import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fitsmith as fs
from fitsmith.persistence import archive


@pytest.fixture(scope="module")
def saved(customers, tmp_path_factory):
    X, y = customers(200)
    folder = tmp_path_factory.mktemp("secret-folder")
    model = fs.AutoClassifier(metric="f1", n_models=4, cv=2, checkpoint=folder, verbose=False)
    model.fit(X, y > 4).save(folder / "model.fitsmith")
    return model, folder / "model.fitsmith", X


def members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def rewrite(path, contents):
    with zipfile.ZipFile(path, "w") as file:
        for name, content in contents.items():
            file.writestr(name, content)
    return path


def test_a_loaded_model_is_the_saved_one(saved):
    model, path, X = saved
    loaded = fs.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.summary() == model.summary()
    pd.testing.assert_frame_equal(loaded.leaderboard(), model.leaderboard())


def test_the_file_holds_no_path(saved):
    assert not any(b"secret-folder" in content for content in members(saved[1]).values())


def test_a_pickle_in_the_file_is_never_run(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    trap = io.BytesIO()
    np.save(trap, np.array([Trap()]), allow_pickle=True)
    contents = members(saved[1])
    contents[next(name for name in contents if name.endswith(".npy"))] = trap.getvalue()
    with pytest.raises(ValueError, match="damaged"):
        fs.load(rewrite(tmp_path / "model", contents))
    assert not (tmp_path / "ran").exists()


def test_a_newer_file_asks_for_an_upgrade(saved, tmp_path):
    contents = members(saved[1])
    contents["manifest.json"] = json.dumps(json.loads(contents["manifest.json"]) | {"version": 99})
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        fs.load(rewrite(tmp_path / "model", contents))


def test_an_oversized_file_is_refused_and_never_written(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="over the limit"):
        fs.load(saved[1])
    (tmp_path / "old").write_text("old")
    with pytest.raises(ValueError, match="over the limit"):
        saved[0].save(tmp_path / "old")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(where=st.floats(0, 0.999), cut=st.booleans())
def test_damage_is_reported_or_harmless(saved, where, cut):
    model, path, X = saved
    content = bytearray(path.read_bytes())
    position = int(where * len(content))
    content[position] ^= 0x55
    damaged = path.with_name("damaged")
    damaged.write_bytes(content[:position] if cut else content)
    try:
        loaded = fs.load(damaged)
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        np.testing.assert_array_equal(loaded.predict_proba(X[:5]), model.predict_proba(X[:5]))


LEAVES = st.none() | st.integers() | st.floats() | st.text() | st.binary() | arrays("f4", 3)
KEYS = st.text() | st.integers() | st.sampled_from(["$array", "$bytes", "$float", "$pairs"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8)
)
def test_archives_return_what_they_were_given(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "archive"
    archive.write_archive(path, "thing", 1, content)
    np.testing.assert_equal(archive.read_archive(path, "thing", 1, lambda read, _: read), content)
