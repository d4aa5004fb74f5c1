"""A large file, read a part at a time, gives what it would give if read whole."""

import csv
import gzip
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitsmith as fs
from fitsmith.data.io import read_parts, source, write_table

from .schemas import schema_of

ROWS = 31_000


SCHEMA = schema_of(
    pd.DataFrame({"n": [1.5, 2.5], "town": ["a", "b"], "day": ["31/01/2024", "01/02/2024"]})
)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def lines(day="13/01/2024"):
    return [f"{row},a,{day}\n" for row in range(ROWS)]


def in_parts(path, **options):
    parts = list(read_parts(path, like=SCHEMA, part_bytes=1000, **options))
    assert len(parts) > 2
    return parts


def numbers(parts):
    return np.concatenate([SCHEMA.read(part).numbers for part in parts])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "_BLOCK_BYTES", 50_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_parts_agree_with_the_whole_whatever_the_file_holds(tmp_path, encoding, ending):
    body = lines()
    body[10_097] = '10097,"two\nlines",13/01/2024\n'  # across the edge of a block
    body[15_000] = "15000,Zürich,13/01/2024\n"  # the first sign of the encoding
    body[20_000:20_000] = ["\n", "n,town,day\n", ",,\n"]
    text = "".join(["Sales\n", "n,town,day\n", *body, "\nSource: us\n"])
    path = tmp_path / "big.csv.gz"
    path.write_bytes(gzip.compress(text.replace("\n", ending).encode(encoding), 1))
    parts, whole = in_parts(path), fs.read_table(path, like=SCHEMA)
    assert numbers(parts)[:, 0].tolist()[:20_000] == list(range(20_000))
    np.testing.assert_array_equal(numbers(parts), numbers([whole]))
    towns = pd.concat(parts)["town"].tolist()
    assert (len(towns), towns[10_097], towns[15_000]) == (ROWS + 1, f"two{ending}lines", "Zürich")


def test_a_last_row_that_adds_up_all_the_parts_is_skipped_with_the_padding_below(tmp_path):
    body = "".join(f"a,{row},13/01/2024\n" for row in range(ROWS))
    (tmp_path / "t.csv").write_text(
        f"town,n,day\n{body}Total,{sum(range(ROWS))},\n" + ",,\n" * 25_000
    )
    assert sum(map(len, in_parts(tmp_path / "t.csv"))) == ROWS


def test_what_the_first_part_shows_settles_the_later_ones(tmp_path):
    body = ["1,5;a;01/13/2024\n", *["1,250;a;02/03/2024\n"] * ROWS]
    (tmp_path / "t.csv").write_text("".join(["n;town;day\n", *body]))
    expected = SCHEMA.read(pd.DataFrame({"n": [1.25], "town": "a", "day": "2024-02-03"})).numbers
    np.testing.assert_array_equal(numbers(in_parts(tmp_path / "t.csv"))[-1:], expected)


@pytest.mark.parametrize(
    ("last", "option"), [("1,a,01/13/2024\n", "--date-order"), ('"1,5",a,\n', "--decimal")]
)
def test_a_convention_that_shows_too_late_is_an_error(tmp_path, last, option):
    (tmp_path / "t.csv").write_text("".join(["n,town,day\n", *lines(day="02/03/2024"), last]))
    with pytest.raises(ValueError, match=f"only after row .*{option}"):
        in_parts(tmp_path / "t.csv")


def test_messages_give_the_rows_and_lines_of_the_file(tmp_path):
    body = lines()
    body[25_000] = "many,a,13/01/2024\n"
    (tmp_path / "t.csv").write_text("".join(["n,town,day\n", *body]))
    with pytest.warns(UserWarning, match="first in row 25001"):
        numbers(in_parts(tmp_path / "t.csv"))
    (tmp_path / "t.csv").write_text("".join(["n,town,day\n", *body, "1,2,3,4\n"]))
    with pytest.raises(ValueError, match=f"line {ROWS + 2} has 4 cells"):
        in_parts(tmp_path / "t.csv")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_parts_are_written_and_read_back(tmp_path, suffix):
    table = pd.DataFrame({"n": np.arange(3000.0), "town": "a", "day": "2024-01-13"})
    write_table([table[:1000], table[1000:]], tmp_path / f"t.{suffix}")
    if suffix == "csv":
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), table)
    else:
        assert numbers(in_parts(tmp_path / f"t.{suffix}"))[:, 0].tolist() == list(range(3000))


def test_a_key_may_first_come_in_a_late_part_but_must_come(tmp_path):
    early = '{"town": "a", "day": "2024-01-13"}\n' * 6000
    (tmp_path / "t.jsonl").write_text(early + '{"n": 4}\n')
    assert np.nansum(numbers(in_parts(tmp_path / "t.jsonl"))[:, 0]) == 4
    (tmp_path / "t.jsonl").write_text(early)
    with pytest.raises(ValueError, match=r"lacks columns .*'n'"):
        numbers(in_parts(tmp_path / "t.jsonl"))


def test_a_named_index_is_a_column_of_every_part(tmp_path):
    pd.DataFrame({"n": 1.0}, pd.RangeIndex(5, 605, 2, name="id")).to_parquet(tmp_path / "t.parquet")
    assert pd.concat(in_parts(tmp_path / "t.parquet"))["id"].tolist() == list(range(5, 605, 2))


def test_a_parquet_column_takes_a_type_that_holds_every_part(tmp_path):
    parts = [pd.DataFrame({"a": [1], "b": [7]}), pd.DataFrame({"a": [1.5], "b": ["x"]})]
    write_table(parts, tmp_path / "t.parquet")
    assert pd.read_parquet(tmp_path / "t.parquet").to_dict("list") == {
        "a": [1, 1.5],
        "b": ["7", "x"],
    }


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(*[st.text('ab ,"\n\\é', max_size=4)] * 2), min_size=1, max_size=3))
def test_rows_far_down_are_read_as_the_first_are(tmp_path_factory, cells):
    rows, text = [[*row, "z"] for row in cells], io.StringIO()
    csv.writer(text).writerows([["p", "q", "r"], *[["x", "y", "z"]] * 120, *rows])
    path = tmp_path_factory.getbasetemp() / "far.csv"
    path.write_bytes(text.getvalue().encode())
    with warnings.catch_warnings(action="ignore"):
        read = fs.read_table(path).fillna("")
    assert read[120:].to_numpy().tolist() == [[cell.strip() for cell in row] for row in rows]
