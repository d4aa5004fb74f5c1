"""Vectors, scraps, units, codes for missing values, and dates in doubt."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fitsmith as fs
from fitsmith.data import Schema
from fitsmith.data.missing_codes import missing_code_notices
from fitsmith.estimators.model import SHARED_MAKERS
from fitsmith.persistence.model_schema import SCHEMA

VECTORS = np.random.default_rng(0).normal(size=(40, 12)).round(4)
ROWS = np.arange(1000)


def column(values):
    return pd.DataFrame({"a": pd.Series(list(values), dtype=object)})


def fitted(X, kind=None):
    schema, table = Schema.infer_and_read(X, kind and {"a": kind})
    return SCHEMA.decode(
        json.loads(json.dumps(SCHEMA.encode(schema))), SHARED_MAKERS
    ), table.numbers


SPELLINGS = {
    "array": lambda vector: vector,
    "list": lambda vector: vector.tolist(),
    "tuple": tuple,
    "matrix": lambda vector: vector.reshape(3, 4),
    "printed array": str,
    "printed matrix": lambda vector: str(vector.reshape(3, 4)),
    "repr": lambda vector: repr(vector.astype(np.float32)),
    "printed scalars": lambda vector: str(list(vector)),
    "JSON": lambda vector: json.dumps(vector.tolist()),
    "PostgreSQL": lambda vector: "{" + ",".join(map(str, vector)) + "}",
    **{repr(mark): lambda vector, mark=mark: mark.join(map(str, vector)) for mark in " ,;|"},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_vectors_are_numbers_however_they_are_held(spelling):
    X = column([*map(SPELLINGS[spelling], VECTORS), None])
    schema, numbers = fitted(X)
    assert schema.describe() == [("a", "vector", "12 numbers")]
    assert_allclose(numbers, [*VECTORS, [np.nan] * 12])
    for other in X, column(VECTORS):
        assert_allclose(schema.read(other[:1]).numbers, VECTORS[:1])
    assert np.isnan(schema.read(X[-1:]).numbers).all()


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.list_(pa.float64(), 2), pa.list_(pa.int8())]
)
def test_arrow_and_polars_lists_are_vectors(kind):
    table = pa.table({"a": pa.array([[0, 0], [1, 2], None, [3, None]], kind)[1:]})
    for X in table, pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype):
        assert_array_equal(fitted(X)[1], [[1, 2], [np.nan] * 2, [3, np.nan]])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("vectors", [VECTORS, (VECTORS[:, :3] * 50).astype(int)])
def test_vectors_survive_a_file(suffix, vectors, tmp_path):
    X, path = column(vectors).assign(b=ROWS[:40] % 2), tmp_path / f"rows.{suffix}"
    if suffix == "jsonl":
        X.to_json(path, orient="records", lines=True)
    else:
        getattr(X, f"to_{suffix}")(path, index=False)
    schema, numbers = fitted(fs.read_table(path))
    assert_allclose(numbers[:, :-1], vectors)
    assert_array_equal(schema.read(fs.read_table(path, like=schema)).numbers, numbers)


def test_vectors_of_different_lengths_are_summarised():
    numbers = fitted(column([[1.5], [1.0, 2.0, 6.0], [], [0.5, 1.5]]))[1]
    assert_array_equal(
        numbers, [[1, 1.5, 1.5, 1.5], [3, 3, 1, 6], [0, *[np.nan] * 3], [2, 1, 0.5, 1.5]]
    )


@pytest.mark.parametrize(
    "values",
    [
        [[row % 7, 9, 11][: 1 + row % 3] for row in range(60)],
        [f"555 {100 + row % 9} {4000 + row % 5}" for row in range(60)],
        [f"({row % 9}, {row % 9 + 1}]" for row in range(60)],
        [["7", str(row % 3)] for row in range(60)],
    ],
    ids=["baskets", "phone numbers", "intervals", "tags"],
)
def test_other_lists_of_digits_are_not_vectors(values):
    assert fitted(column(values))[0].columns[0].kind != "vector"


def test_vectors_that_lost_numbers_are_refused():
    with pytest.raises(ValueError, match="'a' was fitted as a vector of 12 numbers"):
        fitted(column(VECTORS))[0].read(column(VECTORS[:, :5]))
    with pytest.raises(ValueError, match=r"'a' holds arrays that were saved with '\.\.\.'"):
        fitted(column(str(np.arange(2000.0) * row) for row in (1, 2)))


@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_years_among_many_scraps_are_numbers(n_rows):
    years = 1990.0 + np.arange(n_rows) % 7
    forms = ["c. {}", "{}?", "({})", "{}-", "see note {}", "{}s", "{}/94", "ref{}", "{}:30", "${}"]
    cells = [f"{year:.0f}" for year in years]
    for number, row in enumerate(range(0, n_rows, 25)):
        cells[row], years[row] = forms[number % 10].format(1200 + number), np.nan
    schema, numbers = fitted(column(cells))
    assert schema.columns[0].kind == "number"
    assert_array_equal(numbers[:, 0], years)
    assert_array_equal(schema.read(column(cells)).numbers, numbers)


@pytest.mark.parametrize(
    ("usual", "odd", "number"),
    [
        ("{} kg", "500 g", 0.5),
        ("{}g", "2 KG", 2000),
        ("{} kg", "10 lbs", 4.5359237),
        ("{},5 km", "1.200 m", 1.2),
        ("{} min", "2 hours", 120),
        ("{} °C", "212 °F", 100),
        ("{} rooms", "1 room", 1),
        ("{} MW", "5 mW", 5e-9),
        ("{} kg", "500 ml", np.nan),
        ("${}", "¥500", np.nan),
        ("${}", "500 USD", 500),
    ],
)
def test_another_unit_is_converted_or_missing(usual, odd, number):
    cells = [odd if row % 100 == 0 else usual.format(row) for row in ROWS]
    schema, numbers = fitted(column(cells))
    assert_allclose(numbers[:3, 0], [number, *(np.array([1, 2]) + 0.5 * ("," in usual))])
    assert any(odd in notice for notice in schema.notices) == np.isnan(number)
    assert_allclose(schema.read(column([odd, cells[1]])).numbers[0], number)


def test_thousands_and_millions_stand_beside_bare_numbers():
    cells = ["950", "1.2M", *(f"{row}k" for row in range(1, 99))]
    assert_allclose(fitted(column(cells))[1][:3, 0], [950, 1.2e6, 1000])


@pytest.mark.parametrize("spelling", ["c({}, {})", "POINT ({} {})", "DenseVector([{}, {}])"])
def test_vectors_as_other_programs_print_them(spelling):
    numbers = fitted(column([spelling.format(*row) for row in VECTORS[:, :2]]))[1]
    assert_allclose(numbers, VECTORS[:, :2])


def test_a_few_amounts_are_numbers_only_if_all_are():
    assert fitted(column(["1 kg", "2 kg", "3 kg", "4 kg", "500 g"]))[1][-1, 0] == 0.5
    lengths = [f"{n} years" for n in range(2, 13)] + ["13+ years"]
    assert fitted(column(lengths))[0].columns[0].kind == "category"


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.integers(1, 10**6), min_size=20, max_size=40, unique=True), st.randoms())
def test_any_mix_of_convertible_units_keeps_the_ratios(grams, random):
    cells = [random.choice([f"{n} g", f"{n / 1000:.4f}kg", f"{n}000 mg"]) for n in grams]
    numbers = fitted(column(cells))[1][:, 0]
    assert_allclose(numbers / numbers[0], np.array(grams) / grams[0])


def with_code(values, *codes, every=50):
    values = np.array(values, dtype=float)
    values[::every] = np.resize(codes, len(values[::every]))
    return values


RANDOM = np.random.default_rng(1)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (with_code(RANDOM.lognormal(5, 0.8, 1000), -200), "-200"),
        (with_code(RANDOM.uniform(650, 2000, 1000), -200, every=2), "-200"),
        (with_code(RANDOM.normal(15, 8, 50_000), -9999, every=30_001), "-9999"),
        (with_code(RANDOM.normal(15, 8, 1000), -999.9), "-999.9"),
        (with_code(RANDOM.integers(1, 6, 1000), 98, 99), "99 and 98"),
        (with_code(RANDOM.integers(0, 2, 1000), -9999), "-9999"),
        (with_code(RANDOM.integers(18, 90, 1000), -1), "-1"),
        (with_code(RANDOM.integers(1950, 2020, 1000), 0), "0"),
        (with_code(RANDOM.lognormal(3, 2, 1000), 0, every=2), None),
        (RANDOM.integers(-1, 10, 1000), None),
        (RANDOM.choice([19, 29, 49, 79, 99, 199], 1000), None),
        (RANDOM.choice([-1, 0, 1], 1000), None),
        (RANDOM.standard_cauchy(1000).round(), None),
        (np.full(5, np.nan), None),
    ],
)
def test_a_code_for_missing_gets_a_notice(values, codes):
    in_table = fitted(pd.DataFrame({"a": values, "b": values}))[0].notices
    in_target = missing_code_notices({"y": values}, "target")
    assert len(in_table) == len(in_target) == (codes is not None)
    if codes:
        assert f"columns 'a', 'b', {codes} may be a code" in in_table[0]
        assert f"target 'y', {codes} may be a code" in in_target[0]


DAYS = pd.Series(pd.date_range("2023-01-01", periods=365))
LAYOUTS = [f"%{a}{m}%{b}{m}%{c}" for m in "-/." for a, b, c in ("Ymd", "ymd", "dmY", "dmy")]
LAYOUTS += ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y", "%d %b %y"]


@pytest.mark.filterwarnings("ignore:.*its dates only fit so")
@pytest.mark.parametrize("trained", LAYOUTS)
def test_dates_in_another_spelling_are_read_rightly_or_refused(trained):
    schema, numbers = fitted(column(DAYS.dt.strftime(trained)))
    assert_array_equal(numbers, fitted(pd.DataFrame({"a": DAYS}))[1])
    for given_as in LAYOUTS:
        for rows in [246, 305, 334], ROWS[:365]:
            # Nothing shows that 04/09/2023 is no longer the 9th of April.
            is_swapped = given_as[2] == trained[2] and {given_as[1], trained[1]} == {"d", "m"}
            if is_swapped and len(rows) < 4:
                continue
            try:
                got = schema.read(column(DAYS[rows].dt.strftime(given_as))).numbers
            except ValueError as error:
                assert given_as != trained and "'a'" in str(error)
                assert len(rows) < 4 or "y" in (given_as[1], trained[1]), given_as
            else:
                assert_array_equal(got, numbers[rows], given_as)


def test_a_stated_order_settles_another_spelling(tmp_path):
    (tmp_path / "old.csv").write_text("a\n01/02/2023\n03/04/2023\n")
    (tmp_path / "new.csv").write_text("a\n01-02-2023\n")
    schema, numbers = fitted(fs.read_table(tmp_path / "old.csv", date_order="mdy"))
    with pytest.raises(ValueError, match="--date-order"):
        schema.read(fs.read_table(tmp_path / "new.csv", like=schema))
    new = fs.read_table(tmp_path / "new.csv", like=schema, date_order="mdy")
    assert_array_equal(schema.read(new).numbers, numbers[:1])


def test_a_year_that_may_be_a_day_is_asked_for():
    months = pd.Series(pd.date_range("2022-01-01", periods=30, freq="MS"))
    with pytest.raises(ValueError, match="date:ymd"):
        fitted(column(months.dt.strftime("%y-%m-%d")))


def test_births_with_two_digit_years_lie_in_the_past():
    births = pd.Series(pd.date_range("1935-01-01", "2006-01-01", freq="101D"))
    written, dated = column(births.dt.strftime("%d/%m/%y")), pd.DataFrame({"a": births})
    for schema, numbers in fitted(written), fitted(dated, "date:dmy"):
        assert_array_equal(numbers, fitted(dated)[1])
        assert_array_equal(schema.read(written[:1]).numbers, numbers[:1])


def test_utc_is_converted_to_the_offset_of_training():
    schema, numbers = fitted(column(["2024-01-06T09:00+09:00", "2024-02-07T23:30+09:00"]))
    utc = pd.DataFrame({"a": pd.to_datetime(["2024-01-06T00:00Z"] * 9)})
    for new in column(["2024-01-06T00:00Z"]), utc:
        assert_array_equal(schema.read(new).numbers[0], numbers[0])


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d", "%Y%m%d", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%d_%H%M%S", "%YM%m"),
        *("%Y-%m-%d_%H-%M", "%d%b%Y:%H:%M:%S", "%d/%b/%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y"),
        "quarters",
    ],
)
def test_distinct_sorted_dates_are_no_id(layout):
    moments = pd.Series(pd.date_range("2001-01-01", periods=60, freq="QS"))
    texts = (
        moments.dt.to_period("Q").astype(str) if "%" not in layout else moments.dt.strftime(layout)
    )
    assert_array_equal(fitted(column(texts))[1], fitted(pd.DataFrame({"a": moments}))[1])


@pytest.mark.parametrize(
    "saved", ["code;size\n98.033;1,5\n98.003;2,5\n", 'code,size\n"98,033",1.5\n"98,003",2.5\n']
)
def test_codes_that_a_spreadsheet_grouped_in_thousands_keep_their_categories(tmp_path, saved):
    X = pd.DataFrame({"code": pd.Categorical(["98033", "98003"] * 10), "size": [1.5, 2.5] * 10})
    schema = fitted(X)[0]
    (tmp_path / "new.csv").write_text(saved)
    new = schema.read(fs.read_table(tmp_path / "new.csv", like=schema))
    assert_array_equal(new.categories, schema.read(X[:2]).categories)
