"""Every kind of column and every feature block computes in a graph what it does in NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fitsmith.data import Schema
from fitsmith.data.features import RECIPES, Encoder, Features, Supervision
from fitsmith.data.features.recipes import BLOCKS, TARGET_BLOCKS
from fitsmith.data.graphs.columns import from_columns
from fitsmith.data.graphs.features import recipe_matrices
from fitsmith.graph import Graph, Session, concatenate
from fitsmith.task import REGRESSION

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ODD_TEXTS = [
    *("", " ", "N/A", " null ", "...", "a", "lovely lovely  LOVELY!", "\tbroken\n", "x" * 6000),
    *("ΟΔΟΣ ΣΟΦΟΣ", "İSTANBUL İ", "Straße, 5% off_$3", "很好的商品", "👍 red 𝐀𝐁", "é e\u0301"),  # noqa: RUF001
]


def run(schema, function, inputs):
    graph = Graph()
    names = {name: name for name in inputs}
    graph.output("out", from_columns(graph, schema, names, function), None)
    return Session(graph.to_bytes()).run(inputs)["out"]


def assert_reads_alike(schema, new, inputs):
    table = schema.read(new)
    found = run(schema.private(), lambda own: concatenate([own.numbers, own.categories]), inputs)
    np.testing.assert_array_equal(found, np.hstack([table.numbers, table.categories]))
    return found


@pytest.mark.parametrize("rows", [1, 6], ids=["hashed", "clear"])
def test_categories_match_however_they_are_spelled(rows, onnx_inputs):
    known = {
        "town": ["New York", "Zürich", "Straße", "Việt Nam", "Acme Inc.", "東京", "none", ""],
        "code": ["007", "12", "1.5", "-3", "0", "x1", "True", "100"],
        "gene": ["AA", "Aa", "aa", "Bb", "bb", "BB", "c", "C"],
    }
    train = pd.DataFrame(known).iloc[[*np.repeat(range(8), rows), *[0] * 6]]
    schema, _ = Schema.infer_and_read(train, dict.fromkeys(known, "category"))
    spelled = [
        *(
            " NEW \u00a0york ",
            "zu\u0308rich",
            "STRASSE",
            "Vie\u0323\u0302t nam",
            "acme inc",
            "東京",
        ),
        *("7", "0012", "12.0", "1.50", "-3.", "+100", "0.0", "\uff381", "1", "TRUE", " Aa", "aA"),
        *("", " ", "N/A", "unknown", "None", "-", "new", "10", "x1.", "1.5.", "new\u200b york"),
        *(value for values in known.values() for value in values),
    ]
    X = pd.DataFrame(dict.fromkeys(known, spelled))
    found = assert_reads_alike(schema, X, onnx_inputs(X))
    assert (found[:6, 0] >= 0).all()


def test_categories_that_are_also_numbers_or_ranks(onnx_inputs):
    sizes = ["low", "mid", "high"]
    train = pd.DataFrame(
        {
            "grade": pd.Categorical(sizes[:2] * 20 + sizes[2:] * 2, sizes, ordered=True),
            "price": pd.Categorical(["10", "2.5"] * 20 + ["1,200", "$7"]),
        }
    )
    schema, _ = Schema.infer_and_read(train)
    assert [column.also for column in schema.columns] == ["rank", "number"]
    new = ["HIGH", "mid", "", "10", "2.50", "1,200", "$7", "-4e2", "15%", "€ 3.25", "ten", "9" * 30]
    X = pd.DataFrame({"grade": new, "price": new})
    assert_reads_alike(schema, X, onnx_inputs(X))


@pytest.mark.parametrize("zone", [None, "Europe/London", "Australia/Lord_Howe", "+05:30"])
def test_dates_have_the_same_parts_through_clock_changes_and_leap_years(zone, onnx_inputs):
    rng = np.random.default_rng(0)
    hours = pd.date_range("2024-03-30", "2024-04-08", freq="30min", tz="UTC")
    moments = pd.to_datetime(rng.integers(-2e9, 5e9, 2000), unit="s", utc=True).append(hours)
    edges = ["1900-03-01", "2000-02-29", "2000-12-31", "2100-03-01", "1969-12-31 23:59:59.5", None]
    moments = moments.append(pd.to_datetime(edges, format="mixed", utc=True))
    X = pd.DataFrame({"when": moments.tz_convert(zone)})
    schema, table = Schema.infer_and_read(X)
    assert table.numbers.shape[1] >= 6
    assert_reads_alike(schema, X, onnx_inputs(X))


def test_booleans_and_vectors(onnx_inputs):
    rng = np.random.default_rng(0)
    fixed, ragged = rng.normal(size=(40, 3)), rng.integers(99, size=(40, 4)) / 4
    ragged[np.arange(4) >= np.arange(40)[:, None] % 5] = np.nan
    X = pd.DataFrame({"fixed": list(fixed), "ragged": [row[~np.isnan(row)] for row in ragged]})
    X = X.assign(flag=rng.random(40) < 0.5, size=rng.normal(size=40))
    schema, _ = Schema.infer_and_read(X)
    assert [column.kind for column in schema.columns] == ["vector", "vector", "boolean", "number"]
    X["flag"] = [np.nan, 2, 0, 1] * 10
    assert_reads_alike(
        schema, X, onnx_inputs(X[["flag", "size"]]) | {"fixed": fixed, "ragged": ragged}
    )


def blocks_both_ways(train, y, new, inputs):
    schema, table = Schema.infer_and_read(train)
    target = Supervision(y, REGRESSION, np.ones(len(y)), np.arange(len(y)) % 5)
    exported = Features(table, np.arange(len(y)), target, seed=0).export(RECIPES)
    exported["recipes"] = {name: [name] for name in exported["blocks"]}
    expected = {
        name: matrix.toarray() if sparse.issparse(matrix) else matrix
        for name, matrix in Encoder(exported)(schema.read(new)).items()
    }

    def dense(table):
        matrices = recipe_matrices(exported, table)
        return concatenate([matrices[n][:, np.arange(x.shape[1])] for n, x in expected.items()])

    ends = np.cumsum([matrix.shape[1] for matrix in expected.values()])
    found = np.hsplit(run(schema.private(), dense, inputs), ends[:-1])
    return dict(zip(expected, zip(found, expected.values(), strict=True), strict=True))


@pytest.fixture(scope="module")
def blocks(customers, onnx_inputs):
    X, y = customers(700)
    rng = np.random.default_rng(1)
    X = X.assign(count=rng.integers(-6, 6, 700), price=rng.lognormal(size=700).round(1))
    X["note"] = [" ".join(rng.choice(ODD_TEXTS[9:], 3)) + f" {n % 300}" for n in range(700)]
    X["product"] = pd.Categorical([f"p{n}" for n in np.arange(700) % 210])
    new = X[500:].reset_index(drop=True)
    for column in "review", "note", "shop":
        new.loc[: len(ODD_TEXTS) - 1, column] = ODD_TEXTS
    new.loc[:5, "size"] = new.loc[2:7, "price"] = [np.nan, np.inf, -np.inf, 1e300, 0, -1e-310]
    return blocks_both_ways(X[:500], np.asarray(y[:500]), new, onnx_inputs(new))


# Export refuses embeddings, which test_pretrained.py and test_image_columns.py in tabular/ check.
@pytest.mark.parametrize(
    "name", [n for n in [*BLOCKS, *TARGET_BLOCKS] if not n.startswith(("embed", "image"))]
)
def test_each_block_has_a_graph_that_equals_it(name, blocks):
    found, expected = blocks[name]
    assert np.nanstd(expected) > 0, "the table must give this block something to compute"
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    # Trees may split on a value itself, so nearly all must agree to the last bit.
    assert np.isclose(found, expected, rtol=0, atol=0, equal_nan=True).mean() > 0.99


def test_blocks_of_a_sparse_matrix():
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 400), density=0.03, format="csr", rng=rng)
    X.data -= 0.3
    new = X[200:].toarray()
    new[0], new[1, :2] = 0, [np.nan, np.inf]
    both = blocks_both_ways(X[:200], rng.normal(size=200), new, {"X": new})
    assert "token_means" in both
    for found, expected in both.values():
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/Lisbon", "America/Toronto"])
def test_offsets_that_change_with_the_season_are_found_from_utc(zone, onnx_inputs):
    moments = pd.Series(pd.date_range("2023-01-01", periods=900, freq="29h", tz=zone))
    written = pd.DataFrame({"when": [moment.isoformat() for moment in moments]})
    schema, _ = Schema.infer_and_read(written[:300])
    found = assert_reads_alike(schema, written, onnx_inputs(moments.to_frame("when")))
    assert found[:, -1].tolist() == moments.dt.hour.tolist()
