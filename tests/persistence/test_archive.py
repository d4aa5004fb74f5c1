import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import fitsmith as fs
from fitsmith.persistence import archive
from fitsmith.persistence.archive import read_archive, write_archive

START = b'{"format": "fitsmith model", "version": 1, "content": '
LIMIT = 10**6


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(archive, "FREE_MEMORY_BYTES", LIMIT)


def packed(path, content, member=b"", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        file.writestr("manifest.json", START + content + b"}")
        file.writestr("a", member)
    return path


def assert_refused_cheaply(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            fs.load(path)
        assert tracemalloc.get_traced_memory()[1] < 5 * LIMIT
    finally:
        tracemalloc.stop()


def array_header(shape):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


@pytest.mark.parametrize(
    ("content", "member", "message"),
    [
        (b"[" + b"{}," * 10**5 + b"0]", b"", "bloated"),
        (b" " * 10**7 + b"0", b"", "bloated"),
        (b'{"$bytes": "a"}', bytes(10**7), "bloated"),
        (b"[" + b'{"$bytes": "a"},' * 99 + b"0]", bytes(10**5), "damaged"),
        (b'{"$array": "a"}', array_header((10**12,)), "size that it declares"),
    ],
    ids=["values", "padding", "member", "repeated member", "array's shape"],
)
def test_a_small_file_that_would_fill_the_memory_is_refused(tmp_path, content, member, message):
    fs.load  # noqa: B018 (its imports are not to be measured)
    assert_refused_cheaply(packed(tmp_path / "model", content, member), message)


def test_a_member_is_not_unpacked_past_the_size_that_it_declares(tmp_path):
    path = packed(tmp_path / "model", b'{"$bytes": "a"}', bytes(10**7))
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 10**7), struct.pack("<I", 10)))
    assert_refused_cheaply(path, "damaged")
    assert_refused_cheaply(packed(path, b"0", method=zipfile.ZIP_BZIP2), "other than Deflate")


def test_whatever_is_written_opens_however_well_it_packs(tmp_path):
    content = {"rows": np.zeros((10**5, 3), order="F"), "texts": ["same"] * 10**4}
    write_archive(tmp_path / "model", "model", 1, content)
    read = read_archive(tmp_path / "model", "model", 1, lambda content, _: content)
    assert np.array_equal(read["rows"], content["rows"]) and read["texts"] == content["texts"]


def test_an_archive_replaces_only_its_own_kind(tmp_path):
    write_archive(tmp_path / "past.fitsmith", "experience", 1, 0)
    fs.Study({"x": fs.Float(0, 1)}, storage=tmp_path / "study.db")
    packed(tmp_path / "model.zip", b"0")
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as photos:
        photos.writestr("a.png", "")
    for name, text in {"rows.csv": "a\n1", "notes": "a", "empty": "", "cut.fitsmith": "PK"}.items():
        (tmp_path / name).write_text(text)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path, old in before.items():
        if path.name in ("model.zip", "empty", "cut.fitsmith"):
            write_archive(path, "model", 1, 7)
            assert read_archive(path, "model", 1, lambda content, _: content) == 7
        else:
            with pytest.raises(ValueError, match="not a model, so it is not replaced"):
                write_archive(path, "model", 1, 7)
            assert path.read_bytes() == old
    assert set(tmp_path.iterdir()) == set(before)
