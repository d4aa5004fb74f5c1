"""A column that is lost at prediction is named, and ordinary data gets no warning."""

import json

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.data import Schema
from fitsmith.estimators.model import SHARED_MAKERS
from fitsmith.persistence.model_schema import SCHEMA

pytestmark = pytest.mark.filterwarnings("error")
N, RANDOM = 4000, np.random.default_rng(0)
ROWS = np.arange(N)
DAYS = pd.Series(pd.date_range("2020-01-01", periods=N))
FRAME = pd.DataFrame(
    {
        "amount": RANDOM.lognormal(5, 1.5, N),
        "share": RANDOM.uniform(0, 1, N),
        "change": RANDOM.normal(size=N),
        "height": RANDOM.normal(172, 8, N),
        "rare": np.where(RANDOM.random(N) < 0.9, np.nan, RANDOM.uniform(1, 9, N)),
        "sensor": np.where(ROWS % 300 < 60, np.nan, RANDOM.uniform(1, 9, N)),
        "counter": RANDOM.exponential(size=N).cumsum(),
        "order_id": RANDOM.permutation(N) + 10**6 * (ROWS >= 500),
        "customer": [f"C{row // 5}" for row in ROWS],
        "quarter": [f"season {row // 100}" for row in ROWS],
        "day": DAYS,
        "country": RANDOM.choice(["NA", "DE", "ZA"], N),
        "colour": RANDOM.choice(["red", "green", None], N),
        "member": RANDOM.random(N) < 0.5,
        "review": [f"parcel {row} came on time" for row in ROWS],
        "embedding": list(RANDOM.normal(size=(N, 3))),
    }
)
NEW = FRAME[500:700]


@pytest.fixture(scope="module")
def schema():
    return SCHEMA.decode(
        json.loads(json.dumps(SCHEMA.encode(Schema.infer_and_read(FRAME[:500])[0]))), SHARED_MAKERS
    )


@pytest.mark.parametrize("size", [1, 3, 10, 25, 60, 500, 3500])
def test_later_rows_get_no_warning(schema, size):
    for start in np.linspace(500, N - size, 12).astype(int):
        assert len(schema.read(FRAME[start : start + size])) == size


def test_a_selection_of_rows_gets_no_warning(schema):
    for name in "amount", "share", "height":
        for rows in NEW.nlargest(30, name), NEW.nsmallest(30, name), NEW[NEW.country == "NA"]:
            assert len(schema.read(rows)) == len(rows)


@pytest.mark.parametrize("name", FRAME.columns.drop("rare"))
@pytest.mark.parametrize("blank", [None, ""])
def test_an_empty_column_is_named(schema, name, blank):
    with pytest.warns(UserWarning, match=f"'{name}' has no value in any row") as caught:
        schema.read(NEW.assign(**{name: blank}))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        *((name, f) for name in ("amount", "share", "change", "embedding") for f in (100, 0.01)),
        ("share", 10),
        ("height", 1 / 2.54),
        ("counter", 1000),
    ],
)
def test_another_scale_is_named(schema, name, factor):
    rows = FRAME[:500] if name == "counter" else NEW
    with pytest.warns(UserWarning, match=f"'{name}' seems to be on another scale"):
        schema.read(rows.assign(**{name: rows[name] * factor}))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("country", NEW.country.map({"NA": "Namibia", "DE": "Germany", "ZA": "South Africa"})),
        ("colour", NEW.colour.map({"red": "rot", "green": "grün"})),
        ("customer", ROWS[:200]),
    ],
)
def test_unseen_categories_are_named(schema, name, values):
    with pytest.warns(UserWarning, match=f"'{name}' holds only categories that training never"):
        schema.read(NEW.assign(**{name: values}))


def test_only_small_whole_numbers_are_stored(schema):
    for rows, grows, magnitudes, _ in SCHEMA.encode(schema)["profiles"].values():
        assert rows % 10 == 0 and type(grows) is bool
        assert all(type(each) is int and abs(each) < 100 for each in magnitudes or [])


@pytest.mark.parametrize("estimator", [fs.AutoRegressor, fs.PipelineRegressor])
def test_a_saved_model_warns(estimator, tmp_path):
    X = FRAME[["amount", "country"]][:100]
    options = {"learners": ["linear"]} if estimator is fs.AutoRegressor else {}
    model = estimator(n_models=1, cv=2, n_jobs=1, verbose=False, **options).fit(
        X, X.amount + ROWS[:100] % 50
    )
    model.save(tmp_path / "model")
    with pytest.warns(UserWarning, match="'amount' seems to be on another scale"):
        fs.load(tmp_path / "model").predict(X.assign(amount=X.amount * 1000))
