import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitsmith.data import Schema
from fitsmith.data.privacy import hashed
from fitsmith.estimators.model import SHARED_MAKERS
from fitsmith.persistence.model_schema import SCHEMA

SPELLINGS = st.sampled_from(
    [
        "7", "07", "007", "7.0", "$7", "true", "1", "0", "", "NA", "none", "unknown", "-",
        "Aa", "aa", "AA", "Zoë", "zoë.", " ZOË", "DE", "12.50", "12.5", "a  b", "A B",
    ]
)  # fmt: skip


def through_a_file(X, types=None):
    schema = Schema.infer_and_read(X, types)[0]
    stored = json.dumps(SCHEMA.encode(schema.private()), ensure_ascii=False)
    return schema, stored, SCHEMA.decode(json.loads(stored), SHARED_MAKERS)


def test_the_hash_is_murmurhash3():
    assert hashed("", 0) == "HASH:00000000514e28b7"  # the published values for the seeds 0 and 1


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.dictionaries(SPELLINGS, st.integers(1, 7), min_size=2), st.booleans())
def test_hashed_categories_are_read_as_the_clear_ones_are(counts, ordered):
    values = np.repeat(list(counts), list(counts.values()))
    X = pd.DataFrame({"c": pd.Categorical(values, list(counts), ordered)})
    schema, _, loaded = through_a_file(X, {"c": "category"})
    new = pd.DataFrame({"c": SPELLINGS.elements})
    with warnings.catch_warnings(action="ignore"):
        expected, got = schema.read(new), loaded.read(new)
    np.testing.assert_array_equal(got.categories, expected.categories)
    np.testing.assert_array_equal(got.numbers, expected.numbers)


def test_only_what_five_rows_share_is_in_the_clear():
    names = ["five"] * 5 + ["four"] * 4 + ["many"] * 50 + ["user-4711"]
    X = pd.DataFrame(
        {
            "name": names,
            "grade": pd.Categorical(names, ["unused", "four", "user-4711", "five", "many"], True),
            "amount": [*map(str, range(59)), "ask o'brien"],
        }
    )
    schema, stored, loaded = through_a_file(X)
    assert "five" in stored and "many" in stored
    assert not any(word in stored for word in ("four", "user-", "unused", "brien"))
    assert "o'brien" in schema.notices[0]
    assert loaded.notices[0].startswith("Column 'amount' is read as a number, so [withheld] (in 1")


def test_the_salt_follows_the_values():
    tables = [pd.DataFrame({"c": ["a"] * 9 + ["rare", other]}) for other in ("x", "x", "y")]
    first, same, other = (through_a_file(X)[2].columns[0].categories[1] for X in tables)
    assert first == same != other


def test_new_ids_are_told_from_a_wrong_column_without_the_old_ones():
    loaded = through_a_file(pd.DataFrame({"c": [f"shop-{n // 3}" for n in range(300)]}))[2]
    with warnings.catch_warnings(action="error"):
        loaded.read(pd.DataFrame({"c": [f"shop-{n}" for n in range(500, 520)]}))
    with pytest.warns(UserWarning, match=r"never saw, such as 'red', 'blue'\. The pred"):
        loaded.read(pd.DataFrame({"c": ["red", "blue"] * 10}))
