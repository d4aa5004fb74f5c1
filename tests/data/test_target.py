import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import DataConversionWarning

import fitsmith as fs
from fitsmith.data import UNSEEN, Target, infer_task
from fitsmith.persistence.model_schema import TARGET


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        ([True, False], "b"),
        (pd.array([True, False], "boolean"), "b"),
        (np.array([5, -1], np.int8), "i"),
        (pd.Series([5, -1], dtype="Int64"), "i"),
        (np.array([5, -1], object), "i"),
        (pd.Categorical([5, -1]), "i"),
        (np.array([2, 1], np.float32), "f"),
        ([1.5, 0.5] * 10, "f"),
        (np.array(["7", "007"]), "U"),
        (np.array([b"b", b"a"]), "S"),
        (pd.Series(["a", "A"], dtype="string"), "O"),
        (pl.Series(["NA", ""]), "O"),
        (["one", 1], "O"),
        ([Decimal(2), Decimal(1)], "O"),
        ([dt.date(2024, 1, 2), dt.date(2024, 1, 1)], "O"),
        (pd.Series(pd.to_datetime(["2024-01-02", "2024-01-01"])), "M"),
        (pd.cut([5, 1], [0, 2, 9]), "O"),
    ],
)
def test_labels_come_back_as_they_were_given(y, kind):
    target = Target.infer(y, "classification")
    target = TARGET.decode(json.loads(json.dumps(TARGET.encode(target))), {TARGET: Target})
    codes = target.encode(y)
    assert codes[:2].tolist() == [1, 0]
    assert list(target.decode(codes)) == list(y)
    assert target.decode(codes).dtype.kind == kind


def test_labels_match_after_a_file_has_changed_their_type():
    assert Target.infer([False, True], "classification").encode(["TRUE", "false"]).tolist() == [
        1,
        0,
    ]
    assert Target.infer(["01", "02"], "classification").encode([2, 1]).tolist() == [1, 0]
    target = Target.infer(["07", "007"], "classification")
    assert target.encode([7, "07"], allow_unseen=True).tolist() == [UNSEEN, 1]
    with pytest.raises(ValueError, match="never saw: 'x'"):
        target.encode(["x"])


@pytest.mark.parametrize("y", [["1.5", 2], pa.array([1.5, 2]), pl.Series([1.5, 2]), (1.5, 2)])
def test_regression_targets_become_floats(y):
    assert Target.infer(y, "regression").encode(y).tolist() == [1.5, 2]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_one_column_table_is_accepted_with_a_warning(frame):
    y = frame({"churn": ["b", "a"]})
    with pytest.warns(DataConversionWarning, match="column-vector"):
        target = Target.infer(y, "classification")
    assert (target.name, target.encode(y).tolist()) == ("churn", [1, 0])


@pytest.mark.parametrize(
    ("y", "task", "message"),
    [
        (None, "regression", "target y is None"),
        (["a", "b", np.nan], "classification", r"NaN\) in 1 row, first in row 3"),
        (pd.array([1, None], "Int64"), "regression", "NaN"),
        ([1, np.inf], "regression", "infinite"),
        ([1, np.inf], "classification", "infinite"),
        ([0.1, 0.2, 0.3], "classification", "continuous"),
        (["a", "a"], "classification", "one class"),
        (np.arange(2001).repeat(3), "classification", "2,001 classes.*2,000"),
        (np.arange(500), "classification", "must recur"),
        (np.ones((3, 2)), "regression", r"\(3, 2\)"),
        (["low", "high"], "regression", "must be numbers.*'low'"),
        ([1j, 2j], "regression", "Complex"),
    ],
)
def test_refusals(y, task, message):
    with pytest.raises(ValueError, match=message):
        Target.infer(y, task)


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b", "c"], "classification"),
        ([True, False], "classification"),
        ([0.0, 1.0], "classification"),
        (list(range(15)) * 10, "classification"),
        (pd.Categorical(range(50)), "classification"),
        ([0.5, 1.5, 2.0] * 10, "regression"),
        (list(range(50)) * 10, "regression"),
        ([100, 250, 320, 410, 999], "regression"),
        ([*map(str, range(50)), "oops"], "regression"),
    ],
)
def test_the_task_follows_from_the_target(y, task):
    assert infer_task(y)[0] == task


def test_a_target_in_several_currencies_is_refused():
    with pytest.raises(ValueError, match="mixes the currencies"):
        fs.AutoRegressor(verbose=False).fit([[1], [2], [3]], ["$5", "$7", "¥900"])
