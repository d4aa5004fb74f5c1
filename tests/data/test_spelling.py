import datetime as dt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from .schemas import schema_of

quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def read(values):
    frame = pd.DataFrame({"a": pd.Series(values, dtype=object)})
    return schema_of(frame).read(frame).numbers


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("$1,234.50", 1234.5),
        ("1.234,5 €", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("CHF 1'234.50", 1234.5),
        ("₹12,34,567", 1234567),
        ("12.3%", 0.123),
        ("($7.50)", -7.5),
        ("-£7.50", -7.5),
        ("7.5-", -7.5),
        ("\u22127.5", -7.5),
        ("\uff17\uff0e\uff15", 7.5),
        ("1,5E-3", 0.0015),
        ("-Infinity", -np.inf),
        ("1:30 PM", 48600),
        ("2 days 00:00:30", 172830),
        ("#DIV/0!", np.nan),
        ("n.a.", np.nan),
    ],
)
def test_numbers_as_people_write_them(text, number):
    assert_array_equal(read([text, "2", "3"])[:, 0], [number, 2, 3])


@pytest.mark.parametrize("values", [["1-5", "6-9"], ["1.2.10", "1.3.11"], ["1,2,3", "4,5,6"]])
def test_ranges_versions_and_lists_are_neither_numbers_nor_dates(values):
    assert read(values).size == 0


def test_thousands_are_recognised_from_the_pattern_of_a_column():
    amounts = [412, 655, 987, *range(1001, 20000, 1111)]
    assert read([f"{n:,}".replace(",", ".") for n in amounts])[:, 0].tolist() == amounts


@quick
@given(
    cents=st.lists(st.integers(-(10**12), 10**12), min_size=2, max_size=20, unique=True),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    pattern=st.sampled_from(["{}", "{} €", "USD {}", " {} "]),
)
def test_amounts_survive_any_notation(cents, marks, pattern):
    local = str.maketrans(",.", marks)
    texts = [pattern.format(f"{n / 100:,.2f}".translate(local)) for n in cents]
    assert read(texts)[:, 0].tolist() == [n / 100 for n in cents]


@quick
@given(
    moments=st.lists(st.datetimes(dt.datetime(1970, 1, 1), dt.datetime(2059, 1, 1)), min_size=1),
    day=st.sampled_from(
        [
            *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y"),
            *("%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"),
        ]
    ),
    clock=st.sampled_from([" %H:%M", " %I:%M %p", " %H:%M:00 +0200"]),
)
def test_dates_survive_any_notation(moments, day, clock):
    moments = [m.replace(second=0, microsecond=0) for m in [*moments, dt.datetime(1969, 3, 25)]]
    assert_array_equal(read([moment.strftime(day + clock) for moment in moments]), read(moments))


def test_month_names_of_other_languages():
    texts = ["3. März 2024", "1er août 2023", "25 de diciembre de 2022"]
    assert_array_equal(read(texts), read(["2024-03-03", "2023-08-01", "2022-12-25"]))


@quick
@given(
    st.lists(
        st.none()
        | st.text()
        | st.text("0123456789.,-%e:( naAN", max_size=7)
        | st.floats()
        | st.booleans()
        | st.dates()
        | st.lists(st.integers(), max_size=2),
        min_size=1,
        max_size=12,
    )
)
def test_any_cells_can_be_read_and_every_fitted_category_is_known(values):
    frame = pd.DataFrame({"a": pd.Series(values, dtype=object)})
    for types in (None, {"a": "category"}):
        table = schema_of(frame, types).read(frame)
        assert len(table) == len(values)
        assert (table.categories >= 0).all()
