"""A first row of data is kept, and a first row of names is a header."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from .schemas import schema_of

RNG = np.random.default_rng(0)
ROWS = 40
COLUMNS = pd.DataFrame(
    {
        "x": RNG.normal(size=ROWS).round(3),
        "y": RNG.normal(size=ROWS).round(3),
        "count": RNG.integers(0, 9, ROWS),
        "flag": RNG.integers(0, 2, ROWS),
        "year": RNG.integers(1990, 2024, ROWS),
        "colour": RNG.choice(["red", "green", "blue"], ROWS),
        "size": RNG.choice(["small", "large"], ROWS),
        "code": [f"AB-{n}" for n in range(100, 100 + ROWS)],
        "day": pd.date_range("2024-01-01", periods=ROWS).astype(str),
        "words": [f"{'very ' * n}good" for n in range(ROWS)],
    }
)


def bare(frame, **options):
    return frame.to_csv(index=False, header=False, **options)


@pytest.mark.parametrize(
    "names",
    [
        "x y",
        "count flag",
        "x",
        "year",
        "colour x",
        "code day",
        "colour size",
        "words size",
        "code",
        "colour",
    ],
)
def test_a_file_reads_alike_with_and_without_its_header(read, names):
    table = COLUMNS[names.split()]
    assert read(table.to_csv(index=False)).to_dict("list") == table.to_dict("list")
    assert read.notes == ""
    frame = read(bare(table))
    assert frame.to_numpy().tolist() == table.to_numpy().tolist()
    assert list(frame) == ["column_1", "column_2"][: table.shape[1]]
    assert "no header" in read.notes


def test_other_ways_to_save_a_file_without_a_header(read):
    COLUMNS.to_excel(file := io.BytesIO(), index=False, header=False)
    for content, name in [
        (file.getvalue(), "t.xlsx"),
        (bare(COLUMNS, sep=";", decimal=","), "t.csv"),
        ("Measurements\n\n" + bare(COLUMNS), "t.csv"),
        (bare(COLUMNS).replace("\n", ",\n"), "t.csv"),
    ]:
        assert read(content, name).to_numpy().tolist() == COLUMNS.to_numpy().tolist()


@pytest.mark.parametrize("first", ["0,0,0,0", "1.5,,,", "NA,?,3,1", "900,-900,900,1"])
def test_an_unusual_first_row_is_still_data(read, first):
    assert len(read(f"{first}\n" + bare(COLUMNS.iloc[:, :4]))) == ROWS + 1


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("0,1,2", "count flag count"),
        ("0,1", "x y"),
        ("0,1,2", "colour size code"),
        ("1,2,3,4", "count count flag count"),
        ("2021,2022,2023", "x y count"),
        ("2023,2022", "count flag"),
        ("town,2024", "words count"),
        ("town,2024-01,2024-02", "words x y"),
        ("400.5,402.1,405.9", "x y x"),
        ("7,3,price", "count flag x"),
        ("colour,red", "colour x"),
    ],
)
def test_numbers_and_dates_may_be_names(read, header, names):
    frame = read(f"{header}\n" + bare(COLUMNS[names.split()]))
    assert (list(frame), len(frame), read.notes) == (header.split(","), ROWS, "")


def test_the_option_settles_a_file_that_could_be_either(read):
    assert len(read("Ann,Leeds\nBob,York\n")) == 1
    assert len(read("Ann,Leeds\nBob,York\n", header=False)) == 2
    assert len(read("5,3\n4,6\n")) == 2
    assert list(read("5,3\n4,6\n", header=True)) == ["5", "3"]
    assert read.notes == ""
    assert len(read("5,1\n4,6\n", target="1")) == 2
    with pytest.raises(ValueError, match="header must be"):
        read("5,3\n4,6\n", header=0)


@pytest.mark.parametrize("target", ["column_1", "column_4"])
@pytest.mark.parametrize("n_rows", [1, ROWS])
def test_a_model_fitted_without_a_header_reads_new_files_by_position(read, target, n_rows):
    training = read(bare(COLUMNS[["flag", "x", "colour", "size"]]))
    features = training.drop(columns=target)
    schema = schema_of(features)
    expected, named = schema.read(features[:n_rows]), features.set_axis(list("abc"), axis=1)
    for text in (
        bare(training[:n_rows]),
        bare(features[:n_rows]),
        named[:n_rows].to_csv(index=False),
    ):
        table = schema.read(read(text, like=schema))
        assert_array_equal(table.numbers, expected.numbers)
        assert_array_equal(table.categories, expected.categories)


def test_a_model_with_names_takes_a_file_without_them_if_it_is_as_wide(read):
    features = COLUMNS[["x", "colour"]]
    schema = schema_of(features)
    assert read(bare(features), like=schema).to_dict("list") == features.to_dict("list")
    assert "no header" in read.notes
    with pytest.raises(ValueError, match=r"3 columns .* takes 2: 'x', 'colour'"):
        read(bare(COLUMNS[["y", "x", "colour"]]), like=schema)


def test_a_model_fitted_on_an_array_takes_a_file_with_or_without_a_header(read):
    schema = schema_of(np.eye(2))
    for text in "0,1\n5,6\n", "a,b\n5,6\n", "5,6\n":
        assert schema.read(read(text, like=schema)).numbers.tolist() == [[5, 6]]
