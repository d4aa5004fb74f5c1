import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fitsmith.data import UNSEEN, Schema
from fitsmith.estimators.model import SHARED_MAKERS
from fitsmith.persistence.model_schema import SCHEMA

from .schemas import schema_of

NAN = np.nan


def saved(schema):
    copy = SCHEMA.decode(
        json.loads(json.dumps(SCHEMA.encode(schema), allow_nan=False)), SHARED_MAKERS
    )
    assert copy == schema
    return copy


def fitted(values, kind=None):
    frame = pd.DataFrame({"a": values})
    schema = saved(schema_of(frame, kind and {"a": kind}))
    return schema, schema.read(frame)


def kinds(schema):
    return [kind for _, kind, _ in schema.describe()]


def assert_same(table, other):
    for block in ("numbers", "categories", "texts"):
        assert_array_equal(getattr(table, block), getattr(other, block))


DAY, LATER = dt.date(2024, 2, 29), dt.date(2024, 3, 2)
NOON = dt.datetime(2024, 2, 29, 12)
ARROW_COLUMNS = [
    *((pa.array([1, 0, None], t), "number") for t in (pa.int8(), pa.uint64(), pa.float32())),
    (pa.array([Decimal("1.5"), Decimal("2.5"), None]), "number"),
    (pa.array([dt.timedelta(1), dt.timedelta(0), None]), "number"),
    (pa.array([dt.time(1), dt.time(2), None], pa.time64("ns")), "number"),
    (pa.array([True, False, None]), "boolean"),
    *((pa.array([DAY, LATER, None], t), "date") for t in (pa.date32(), pa.date64())),
    *(
        (pa.array([NOON, NOON + dt.timedelta(hours=13), None], pa.timestamp(unit, zone)), "date")
        for unit, zone in (("s", None), ("ns", "Asia/Tokyo"), ("us", "UTC"))
    ),
    *((pa.array(["x", "z", None], t), "category") for t in (pa.string(), pa.large_string())),
    (pa.array(["x", "z", None]).dictionary_encode(), "category"),
    (pa.array([b"x", b"\xff", None]), "category"),
    (pa.array([["x", "y"], ["z"], None]), "category"),
    (pa.array([{"k": "x"}, {"k": "z"}, None]), "category"),
    (pa.array([None, None, None]), "ignored"),
]


@pytest.mark.parametrize(
    ("column", "kind"), ARROW_COLUMNS, ids=lambda v: str(getattr(v, "type", ""))
)
def test_a_column_reads_alike_in_every_library(column, kind):
    arrow = pa.table({"a": pa.chunked_array([column] * 4)})
    schema = saved(schema_of(arrow))
    expected = schema.read(arrow)
    assert kinds(schema) == [kind]
    if kind != "ignored":
        values = np.hstack([expected.numbers, expected.categories])
        assert (values[0] != values[1]).any()
        assert np.isnan(expected.numbers[2]).all()
    polars = pl.from_arrow(arrow)
    for frame in (
        arrow.to_pandas(),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        polars,
        polars.lazy(),
    ):
        assert kinds(schema_of(frame)) == [kind]
        assert_same(schema.read(frame), expected)
        for row in range(3):
            assert_same(schema.read(frame[row : row + 1]), expected.take([row]))


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        (pd.array([1, None, 3], "Int64"), [1, NAN, 3]),
        (pd.array([0.5, None, 3], "Float32"), [0.5, NAN, 3]),
        (pd.array([True, None, False], "boolean"), [1, NAN, 0]),
        (np.array([0.5, 1, 2], np.float16), [0.5, 1, 2]),
        (pd.arrays.SparseArray([0.0, 0.0, 2.0], fill_value=0), [0, 0, 2]),
        (pd.arrays.IntervalArray.from_breaks([0, 2, 4, 8]), [1, 3, 6]),
        (pd.to_timedelta(["1min", None, "2D"]), [60, NAN, 172800]),
        ([1.0, np.inf, -np.inf], [1, np.inf, -np.inf]),
        ([1.5, "2.25", "?", None, Decimal(4), pd.NA], [1.5, 2.25, NAN, NAN, 4, NAN]),
        (["Yes", "no ", "YES", "n/a"], [1, 0, 1, NAN]),
        ([f"{n},5 kg" for n in range(20)], [n + 0.5 for n in range(20)]),
        (pd.Categorical(["hi", "lo", "mid"], ["lo", "mid", "hi"], ordered=True), [2, 0, 1]),
        (pd.cut([15, 5, 150], [0, 10, 100, 1000]), [1, 0, 2]),
    ],
)
def test_numbers(values, numbers):
    assert_array_equal(fitted(values)[1].numbers[:, 0], numbers)


def test_one_row_beside_text_reads_as_it_does_among_others():
    arrow = pa.table({f"c{at}": column for at, (column, _) in enumerate(ARROW_COLUMNS)})
    others = {
        "id": [2**60 + 1, 2**60 + 2, 3],
        "size": np.float32([0.1, 0.2, NAN]),
        "count": pd.array([1, None, 3], "Int64"),
        "grade": pd.Categorical([1, None, 3]),
        "month": pd.period_range("2020-01", periods=3, freq="M"),
    }
    for types in (None, pd.ArrowDtype):
        frame = pd.concat([arrow.to_pandas(types_mapper=types).assign(**others)] * 4)
        schema = schema_of(frame, {"id": "category", "size": "category"})
        for row in range(3):
            assert_same(schema.read(frame.iloc[[row]]), schema.read(frame).take([row]))


def test_one_row_of_plain_numbers_reads_as_it_does_among_others():
    fitted_on = pd.DataFrame({"mass": ["1 kg", "500 g", "3 kg"], "id": [2**60 + 1, 2**60 + 2, 3]})
    schema = schema_of(pd.concat([fitted_on] * 4), {"mass": "number", "id": "category"})
    frame = pd.concat([fitted_on.assign(mass=[2, NAN, 0.25])] * 4).astype(object)
    for row, mass in enumerate([2, NAN, 0.25]):
        table = schema.read(frame.iloc[[row]])
        assert_array_equal(table.numbers[0, 0], mass)
        assert_same(table, schema.read(frame).take([row]))


def test_types_that_only_one_library_has():
    polars = pl.DataFrame(
        [
            pl.Series("enum", ["hi", "lo"], pl.Enum(["lo", "hi"])),
            pl.Series("wide", [2**100, 1], pl.Int128),
            pl.Series("object", [1.5, "2"], pl.Object),
        ]
    )
    assert_array_equal(schema_of(polars).read(polars).numbers, [[1, 2.0**100, 1.5], [0, 1, 2]])
    views = pa.table({"a": pa.array(["x", "z", "z"], pa.string_view())})
    assert schema_of(views).read(views).categories[:, 0].tolist() == [1, 0, 0]
    schema, table = fitted(pd.period_range("1970-01", periods=2, freq="M"))
    assert kinds(schema) == ["date"]
    assert table.numbers[:, 0].tolist() == [0, 31]


def test_a_date_becomes_its_local_parts_whatever_zone_it_arrives_in():
    moments = pd.to_datetime(["2024-07-06 14:30", "2023-01-02 23:00"]).tz_localize("Asia/Tokyo")
    schema, table = fitted(moments)
    assert table.numbers[0].tolist() == pytest.approx([19910 + 14.5 / 24, 2024, 7, 6, 5, 188, 14.5])
    assert schema.number_sources == ["a"] * 7
    utc = moments.tz_convert("UTC")
    for other in (utc, [moment.isoformat() for moment in utc], moments.tz_localize(None)):
        assert_same(schema.read(pd.DataFrame({"a": other})), table)


def test_offsets_that_change_with_the_season_keep_the_clock_time():
    _, table = fitted(["2024-01-06T09:00:00+01:00", "2024-07-07T23:30:00+02:00"])
    assert table.numbers[:, -1].tolist() == [9, 23.5]


def test_the_order_of_day_and_month_is_never_guessed():
    unsettled = ["01/02/2024", "03/04/2024"]
    with pytest.raises(ValueError, match=r"'a'.*01/02/2024.*date:dmy"):
        fitted(unsettled)
    assert fitted(unsettled, "date:dmy")[1].numbers[0, 0] == 19754  # 1 February
    assert fitted(unsettled, "date:mdy")[1].numbers[0, 0] == 19724  # 2 January
    beside = pd.DataFrame({"a": unsettled, "b": ["01/25/2024", "01/02/2024"]})
    assert schema_of(beside).read(beside).numbers[0, 0] == 19724
    one_row = pd.DataFrame({"a": unsettled[:1]})
    assert fitted(["25/01/2024", *unsettled])[0].read(one_row).numbers[0, 0] == 19754
    with pytest.raises(ValueError, match="--date-order"):
        fitted(["2024-01-25", "2024-05-05"])[0].read(one_row)


def test_dates_that_became_numbers():
    schema, table = fitted([20240131, 20230615])
    assert_same(schema.read(pd.DataFrame({"a": [45322, 45092]})), table)
    serial = pd.DataFrame({"order date": [45322, 45092]})
    assert_same(schema_of(serial).read(serial), table)
    assert_same(fitted(["31012024", "15062023"], "date:%d%m%Y")[1], table)


def test_categories_are_ranked_by_frequency_and_found_however_they_are_typed():
    schema, table = fitted(["Oslo", "oslo ", "OSLO", "Rome", None, "N/A", "none"])
    assert table.categories[:, 0].tolist() == [0, 0, 0, 3, 1, 1, 2]
    assert table.cardinalities == (4,)
    new = pd.DataFrame({"a": pd.Categorical([" rome", "Bern", "null"])})
    assert schema.read(new).categories[:, 0].tolist() == [3, UNSEEN, 1]


@pytest.mark.parametrize(
    "categories",
    [["AA", "Aa", "aa"], ["NA", "ZA", "DE", None], ["7", "07", "007"], ["y", "n", "t"]],
)
def test_categories_that_only_look_alike_stay_apart(categories):
    assert fitted(categories * 10)[1].cardinalities == (len(categories),)


def test_codes_match_after_losing_their_type():
    schema, table = fitted(["00501", "01234", "90210"] * 5)
    for codes in ([501, 1234, 90210], [501.0, 1234.0, 90210.0], ["501", "1234", "90210.0"]):
        assert_same(schema.read(pd.DataFrame({"a": codes})), table.take(slice(3)))
    long_codes = pd.array([2**60, 2**60 + 1, None], "Int64")
    assert fitted(long_codes, "category")[1].cardinalities == (3,)


def test_strings_are_told_apart():
    rows = range(200)
    frame = pd.DataFrame(
        {
            "key": [f"C-{n:05d}" for n in rows],
            "card": [str(4 * 10**18 + n) for n in rows],
            "row_id": [n * 1000 for n in rows],
            "review": [f"bought it {n} times and liked it" for n in rows],
            "title": [f"Engineer grade {n % 40}" for n in rows],
            "product": [f"P{n % 40}" for n in rows],
            "constant": "x",
            "empty": NAN,
            "ticked": ["x", None] * 100,
        }
    )
    schema = saved(schema_of(frame))
    assert kinds(schema) == [
        *("ignored", "ignored", "number", "text", "category", "category"),
        *("ignored", "ignored", "category"),
    ]
    assert [notice.split("'")[1] for notice in schema.notices] == ["key", "card", "row_id"]
    assert schema.category_sources == ["title", "product", "ticked"]
    texts = schema.read(frame.drop(columns=["key", "empty"])).texts
    assert texts[1].tolist() == ["bought it 1 times and liked it", "Engineer grade 1"]


def test_words_among_numbers():
    schema, table = fitted([*(f"{n}.5" for n in range(30)), "refused"])
    assert np.isnan(table.numbers[-1, 0])
    assert "'refused'" in schema.notices[0]
    schema, _ = fitted([1.5, 2.5])
    with pytest.warns(UserWarning, match="'oops'.*row 3"):
        table = schema.read(pd.DataFrame({"a": ["1", 2, "oops"]}))
    assert_array_equal(table.numbers[:, 0], [1, 2, NAN])
    with pytest.raises(ValueError, match=r"'a'.*'red'"):
        schema.read(pd.DataFrame({"a": ["red", "blue"]}))


def test_a_stated_decimal_mark_holds_for_one_row():
    schema, table = fitted(["1,234", "2,500"], "number:comma")
    assert table.numbers[:, 0].tolist() == [1.234, 2.5]
    assert schema.read(pd.DataFrame({"a": ["1.234"]})).numbers[0, 0] == 1234


FRAME = pd.DataFrame({"unit price": [1.0, 2.0], "Size": [3.0, 4.0]}, index=["r", "r"])


@pytest.mark.parametrize(
    "new",
    [
        FRAME.assign(extra=1j).iloc[:, ::-1],
        FRAME.set_axis(["UNIT_PRICE", " size "], axis=1),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
        FRAME.to_dict("records"),
        FRAME.to_dict("list"),
        pd.DataFrame(FRAME.to_numpy()),
        sparse.coo_matrix(FRAME.to_numpy()),
        sparse.dok_array(FRAME.to_numpy()),
    ],
)
def test_other_forms_of_the_same_table(new):
    assert schema_of(FRAME).read(new).numbers.tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize("labels", [[0, 1], [10, 5], pd.MultiIndex.from_product([["a"], [1, 2]])])
def test_names_of_any_type_are_matched(labels):
    frame = FRAME.set_axis(labels, axis=1)
    assert saved(schema_of(frame)).read(frame.iloc[:, ::-1]).numbers[0].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (FRAME.rename(columns={"Size": "Sizes"}), "lacks.*'Size'.*Did you mean 'Sizes'"),
        (pd.concat([FRAME, FRAME[["Size"]]], axis=1), "2 columns are named 'Size'"),
        (np.ones((2, 1)), "X has 1 features, but fitsmith is expecting 2 features as input"),
        (np.ones(2), "Reshape your data"),
        (FRAME["Size"], "Reshape your data"),
        (FRAME.iloc[:0], "0 sample"),
        ([[1, 2], [3]], "equally long"),
        ("new.csv", "read_table"),
    ],
)
def test_refusals_at_prediction(new, message):
    with pytest.raises(ValueError, match=message):
        schema_of(FRAME).read(new)


@pytest.mark.parametrize(
    ("X", "types", "message"),
    [
        (FRAME.set_axis(["n", "n"], axis=1), None, "named 'n'"),
        (FRAME * 1j, None, "'unit price'.*Complex data not supported"),
        (np.ones((1, 100_001)), None, "100,001 columns.*100,000"),
        (FRAME, {"Sise": "category"}, "Did you mean 'Size'"),
        (FRAME, {2: "category"}, "position 2"),
        (FRAME, {"Size": "integer"}, "one of number.*'integer'"),
        (FRAME.assign(Size=["S", "M"]), {"Size": "number"}, "cannot be read as a number"),
    ],
)
def test_refusals_at_fitting(X, types, message):
    with pytest.raises(ValueError, match=message):
        schema_of(X, types)


def test_overrides_by_name_and_position():
    assert kinds(schema_of(FRAME, {0: "ignored", "size": "category"})) == ["ignored", "category"]


def test_the_training_rows_read_the_same_as_new_ones(customers):
    X = customers(60)[0].assign(price=[f"${n},000.50" for n in range(1, 61)], flat=1)
    X["day"] = X["day"].dt.strftime("%d/%m/%Y")
    schema, table = Schema.infer_and_read(X, {"shop": "ignored"})
    for block in "numbers", "categories", "texts":
        assert_array_equal(getattr(table, block), getattr(schema.read(X), block))
    assert Schema.infer_and_read(sparse.eye_array(3))[1].sparse.nnz == 3


@pytest.mark.parametrize("n_values", [40, 1000])
@pytest.mark.parametrize("position", [0, 1])
def test_a_common_word_does_not_cost_a_column_its_numbers_or_dates(n_values, position):
    days = pd.date_range("2020-01-01", periods=n_values).strftime("%Y-%m-%d")
    for values in [f"{n}.5" for n in range(n_values)], list(days):
        values[position:position] = ["pending"] * 2 * n_values
        schema, table = Schema.infer_and_read(pd.DataFrame({"a": values}))
        assert np.diff(table.numbers[-5:, 0]).tolist() == [1] * 4
        assert "'pending'" in schema.notices[0]


def test_long_integer_codes_stay_apart():
    table = fitted(np.array([2**60, 2**60 + 1, 2**60 + 2] * 3))[1]
    assert table.categories[:3, 0].tolist() == [0, 1, 2]


def test_a_tuple_may_hold_a_list():
    assert fitted([(1, [2]), (1, [3]), (1, [2])])[1].categories[:, 0].tolist() == [0, 1, 0]


def test_a_dict_of_values_is_one_row():
    record = FRAME.iloc[1].to_dict()
    assert schema_of(FRAME).read(record).numbers.tolist() == [[2, 4]]


@pytest.mark.parametrize("form", ["%m.%d.%Y", "%d.%m.%Y", "%m/%d/%y", "%y-%m-%d"])
def test_one_date_is_read_in_the_fitted_order(form):
    days = pd.DataFrame({"a": pd.date_range("2024-01-01", periods=60)})
    written = days.assign(a=days["a"].dt.strftime(form))
    schema, table = Schema.infer_and_read(written)
    assert_array_equal(table.numbers, Schema.infer_and_read(days)[1].numbers)
    assert_array_equal(schema.read(written[1:2]).numbers, table.numbers[1:2])


def test_a_sparse_matrix_stays_sparse():
    matrix = sparse.random(20, 5, density=0.3, format="csc", random_state=0)
    schema = saved(schema_of(matrix))
    for X in (matrix, matrix.toarray()):
        table = schema.read(X)
        assert table.numbers.shape == (20, 0)
        assert_array_equal(table.sparse.toarray(), matrix.toarray())


def test_a_schema_of_version_1_still_reads():
    record = """{"optional": [], "profiles": {}, "n_columns": 7, "named": true, "notices": [],
      "conventions": {"decimal": ",", "date_order": "dmy", "encoding": "cp1252", "separator": ";"},
      "columns": [
      {"name": "a", "kind": "number", "decimal": ",", "has_invalid": true, "unit": "kg"},
      {"name": "b", "kind": "boolean"},
      {"name": "c", "kind": "date", "parts": ["month", "hour"], "order": "dmy", "zone": "UTC"},
      {"name": "d", "kind": "category", "categories": ["lo", "hi"], "also": "rank",
       "ranking": ["lo", "hi"]},
      {"name": "e", "kind": "category", "categories": ["", "007"], "also": "number"},
      {"name": "f", "kind": "text"},
      {"name": "g", "kind": "ignored", "reason": "constant"}]}"""
    row = ["1.234 kg", "yes", "01/02/2024 10:30 +01:00", "HI", 7, " Some words"]
    table = SCHEMA.decode(json.loads(record), SHARED_MAKERS).read(
        [dict(zip("abcdef", row, strict=True))]
    )
    assert table.numbers.tolist() == [[1234, 1, 2, 9.5, 1, 7]]
    assert table.categories.tolist() == [[1, 1]]
    assert table.texts.tolist() == [["Some words"]]


def test_a_row_of_a_frame_is_one_row():
    assert_array_equal(
        schema_of(FRAME).read(FRAME.iloc[1]).numbers, schema_of(FRAME).read(FRAME).numbers[1:]
    )


def test_a_record_with_a_list_is_not_taken_for_columns():
    records = [{"size": 1, "tags": ["a", "b"]}, {"size": 2, "tags": ["c"]}]
    schema = schema_of(records)
    with pytest.raises(ValueError, match=r"'tags'.*\[record\]"):
        schema.read(records[0])
    assert schema.read(records[:1]).categories.tolist() == [[0]]


@pytest.mark.parametrize("ending", ["", ".250", "+02:00"])
def test_many_timestamps_read_as_a_few_do(ending):
    stamps = pd.date_range("2023-12-30", periods=1500, freq="97min").astype(str) + ending
    frame = pd.DataFrame({"a": [*stamps, None]})
    schema, table = Schema.infer_and_read(frame)
    assert kinds(schema) == ["date"]
    assert table.numbers[0, 0] == pytest.approx(19721)
    assert_array_equal(schema.read(frame).numbers, table.numbers)
    assert_array_equal(schema.read(frame[-500:]).numbers, table.numbers[-500:])
