"""Raw columns give the same through `predict`, `best_pipeline_` and the script."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fitsmith as fs

pytestmark = pytest.mark.usefixtures("in_process")
LINEAR = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}
N = 150
CODE = np.random.default_rng(0).permutation(N) % 50
AMOUNT = CODE * 1234.5 - 9000
MOMENT = pd.Series(pd.Timestamp("2023-01-01 03:00") + pd.to_timedelta(CODE * 7, unit="D"))
ZONED = MOMENT.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")


def spelt(*words):
    return [words[code * len(words) // 50] for code in CODE]


def with_missing(values, missing):
    return pd.Series(
        [missing if row % 40 == 0 else v for row, v in enumerate(values)], dtype=object
    )


COLUMNS = {
    "nullable": with_missing(CODE, None).astype("Int64"),
    "float32": AMOUNT.astype(np.float32),
    "infinite": np.where(CODE > 46, np.inf, np.where(CODE < 3, -np.inf, CODE)),
    "huge": CODE * 1e300,
    "objects": with_missing([a if a % 1 else str(a) for a in AMOUNT.tolist()], "?"),
    "money": [f"(${-a:,.2f})" if a < 0 else f"${a:,.2f}" for a in AMOUNT],
    "decimal comma": [f"{a:_.2f}".replace(".", ",").replace("_", ".") for a in AMOUNT],
    "per cent": [f"{code}.5%" for code in CODE],
    "unit": [f"{code} kg" for code in CODE],
    "timedelta": pd.to_timedelta(CODE, unit="h"),
    "clock": [f"{code // 4}:{code % 4 * 15:02}" for code in CODE],
    "bool": CODE >= 25,
    "yes or no": with_missing(spelt("No", "n", "YES", "yes "), "N/A"),
    "spellings": with_missing(spelt("Low", "low.", "Mid  Way", "mid way", "HIGH", " high"), "?"),
    "letter case": spelt("AA", "Aa", "aa"),
    "many categories": with_missing(
        [f"é{code // 2}_x" if code < 40 else f"k{code}" for code in CODE], None
    ),
    "codes": spelt("007", "07", "7", "0012"),
    "declared": pd.Categorical(with_missing(spelt(1, 2, 30), None)),
    "ordered": pd.Categorical(spelt("S", "M", "L"), ["S", "M", "L"], ordered=True),
    "text": [f"parcel {row} came and was {word}" for row, word in enumerate(spelt("bad", "good"))],
    "datetime": MOMENT.mask(np.arange(N) == 9),
    "zoned": ZONED,
    "offsets": [moment.isoformat() for moment in ZONED],
    "day first": with_missing(MOMENT.dt.strftime("%d/%m/%Y"), "unknown"),
    "short years": MOMENT.dt.strftime("%m/%d/%y"),
    "month names": MOMENT.dt.strftime("%d %B %Y"),
    "compact": MOMENT.dt.strftime("%Y%m%d").astype(int),
    "date objects": MOMENT.dt.date,
    "periods": MOMENT.dt.to_period("M"),
    "births": (MOMENT - pd.to_timedelta((50 - CODE) * 560, unit="D")).dt.strftime("%d.%m.%y"),
    "two units": [f"{c}000 g" if r % 9 == 0 else f"{c} kg" for r, c in enumerate(CODE)],
    "pounds": [f"{c * 2.2:.1f}lb" if r % 3 == 0 else f"{c},000 g" for r, c in enumerate(CODE)],
    "temperatures": [f"{c * 1.8 + 32} °F" if r < 9 else f"{c} °C" for r, c in enumerate(CODE)],
    "two currencies": [f"¥{c}00" if r % 30 == 0 else f"${c}" for r, c in enumerate(CODE)],
    "scraps": [
        f"({r})" if r % 50 == 0 else f"c. {r}" if r % 19 == 0 else str(1950 + c)
        for r, c in enumerate(CODE)
    ],
    "arrays": with_missing([np.array([np.sin(c), c], np.float32) for c in CODE], None),
    "lists": with_missing([[c, None, c % 3] for c in CODE.tolist()], [1]),
    "printed arrays": with_missing([str(np.linspace(0.1, c, 12)) for c in CODE], "?"),
    "printed scalars": [str([np.float64(c), np.float64(0.5)]) for c in CODE],
    "ragged lists": with_missing([[c + 0.5] * (1 + c % 4) for c in CODE.tolist()], []),
    "order date": 44_000 + 7 * CODE,
}


@pytest.mark.parametrize("name", COLUMNS)
def test_each_kind_of_column_is_read_by_plain_steps(name, agree):
    X = pd.DataFrame({name: COLUMNS[name]})
    model = fs.PipelineRegressor(**LINEAR).fit(X[:120], CODE[:120])
    assert model.score(X[120:], CODE[120:]) > 0.5
    agree(model, X[:120], CODE[:120], X)


@pytest.mark.parametrize(("written", "other"), [("%m/%d/%Y", "%d.%m.%Y"), ("%Y-%m-%d", "%y-%m-%d")])
def test_the_plain_pipeline_refuses_dates_in_another_format(written, other):
    model = fs.PipelineRegressor(**LINEAR).fit(MOMENT.dt.strftime(written).to_frame("a"), CODE)
    with pytest.raises(ValueError, match="format"):
        model.best_pipeline_.predict(MOMENT.dt.strftime(other).to_frame("a"))


def test_cells_are_not_parsed_again_by_fit_or_predict(monkeypatch):
    X = pd.DataFrame({name: COLUMNS[name] for name in ("money", "day first", "spellings")})
    model = fs.PipelineRegressor(**LINEAR).fit(X, CODE)
    expected = model.best_pipeline_.predict(X)
    monkeypatch.setattr(pd.core.generic.NDFrame, "replace", None)  # which every reader uses
    del model.model_.fitted
    model.model_.choice.graphs = None
    np.testing.assert_allclose(model.predict(X), expected)
    with pytest.raises(TypeError):
        model.best_pipeline_.predict(X)


def test_new_data_may_be_reordered_and_hold_surprises(customers, agree):
    X, y = customers(120)
    X = X.fillna(0)
    model = fs.PipelineClassifier(**LINEAR).fit(X, y > 3)
    new = X[:6].assign(size=[np.nan, np.inf, -np.inf, 1e300, 0, 1], extra=1).iloc[:, ::-1]
    new["shop"], new["review"] = ["S1 ", "new", None, "s2", "", "s3"], None
    agree(model, X, y > 3, new)
    assert list(model.predict(new)[1:3]) == [True, False]


NUMBERS = np.random.default_rng(1).normal(size=(60, 3))
FRAME = pd.DataFrame({"a": NUMBERS[:, 0], "b": list("xyz") * 20})
WIDE = sparse.hstack([NUMBERS, sparse.random(60, 3000, 0.01, random_state=0)], "csr")


@pytest.mark.parametrize(
    "X",
    [
        NUMBERS,
        NUMBERS.tolist(),
        FRAME.to_numpy(),
        FRAME.to_dict("records"),
        FRAME.assign(b=NUMBERS[:, 1]).set_axis(["frame", "read"], axis=1),
        FRAME.set_axis([5, 2.5], axis=1),
        FRAME.set_axis(pd.MultiIndex.from_tuples([("x", 1), ("x", 2)]), axis=1),
        pl.from_pandas(FRAME).with_columns(pl.col("b").cast(pl.Categorical)),
        pa.table(FRAME),
        sparse.csc_matrix(NUMBERS),
        WIDE,
    ],
    ids=lambda X: type(X).__name__,
)
def test_the_plain_pipeline_takes_the_same_sort_of_table(X, agree, tmp_path):
    y = NUMBERS[:, 0]
    model = fs.PipelineRegressor(**LINEAR).fit(X, y)
    assert model.score(X, y) > 0.8
    agree(model, X, y, X)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(fs.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize(
    "labels", [(0.5, 10.5, 2.5), (dt.date(2020, 1, 1), dt.date(2021, 1, 1)), (1, "a")]
)
def test_labels_that_scikit_learn_refuses_are_text_to_it(labels):
    y, X = pd.Series(spelt(*labels)), CODE[:, None]
    model = fs.PipelineClassifier(**LINEAR).fit(X, y)
    assert np.mean(model.predict(X) == y) > 0.9
    assert list(model.best_pipeline_.predict(X)) == list(map(str, model.predict(X)))
