import pickle

import numpy as np
import onnx
import pytest

from fitsmith.graph import Graph, Session, concatenate, sum_of_trees, where
from fitsmith.graph.trees import BY_SET, MISSING_RIGHT

X = np.array([[1.0, -2.0, np.nan], [0.5, 4.0, 3.0], [2.0, 0.0, -1.0]])


def built(function, x):
    graph = Graph()
    result = function(graph.input("x", x.dtype, ["rows", *x.shape[1:]]))
    graph.output("y", result, None)
    return graph.to_bytes()


def run(function, x=X):
    return Session(built(function, x)).run({"x": x})["y"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (1 - x) * np.arange(3) / 2 + abs(-x) ** 2,
        lambda x: x[:, :2] @ np.ones((2, 4)),
        lambda x: x[:, None, [2, 0]],
        lambda x: x[1:, 0, None],
        lambda x: x[:, np.array([True, False, True])],
        lambda x: (x > 0) & ~(x >= 3),
        lambda x: x.clip(-1, 2),
        lambda x: x[:, :2].sum(1, keepdims=True) + x[:, :2].max(0),
        lambda x: x[:, :2].argmax(1),
    ],
)
def test_values_compute_as_arrays_do(function):
    np.testing.assert_array_equal(run(function), function(X))


def test_where_concatenate_and_constant_rows():
    def function(x):
        return concatenate([x.for_each_row([]), where(x.isnan(), 9, x), x.for_each_row([7])])

    np.testing.assert_array_equal(run(function), np.c_[np.nan_to_num(X, nan=9), [7] * 3])


def test_strings_are_looked_up():
    words = np.array(["b", "", "é", "new"], object)
    assert run(lambda x: x.lookup(["é", "b", ""], [1.5, 2.5, 0], -1), words).tolist() == [
        2.5,
        0,
        1.5,
        -1,
    ]
    assert run(lambda x: x.index_in([]), words).tolist() == [-1] * 4


@pytest.mark.parametrize("rows", [0, 1, 4, 9])
def test_an_inlined_graph_with_batches_gives_every_row(rows):
    x = np.arange(2.0 * rows).reshape(rows, 2)
    inner = built(lambda x: x.graph.in_batches(lambda batch: batch * 3, [x], rows=4), x)

    def twice(x):
        return x.graph.inline(inner, {"x": x.graph.inline(inner, {"x": x + 1})["y"]})["y"]

    np.testing.assert_array_equal(run(twice, x), (x + 1) * 9)


def test_what_no_output_needs_is_left_out():
    def function(x):
        x.graph.constant(["secret"]).index_in(["hidden"])
        return x + 1

    assert b"secret" not in built(function, X)
    assert b"hidden" not in built(function, X)


def test_trees_split_exactly_and_by_sets():
    trees = {
        "roots": np.array([0, ~2, 1, 3]),
        "children": np.array([~0, ~1, 2, ~3, ~4, ~5, ~6, ~7]),
        "feature": np.array([0, 1, 0, 1]),
        "threshold": np.array([0.1, 0, 0.1, 0]),
        "rule": np.array([0, BY_SET, MISSING_RIGHT, BY_SET]),
        "set_sizes": np.array([2, 1]),
        "bits": np.array([0b101, 0b10, 0], np.uint32),
        "values": 2.0 ** np.arange(8)[:, None],
    }
    x = np.array([[0.1, 0], [np.nextafter(0.1, 1), 33], [np.nan, 2], [0, 1], [0, np.nan], [0, -1]])
    expected = [[first, 4 + 128] for first in [1 + 16, 2 + 32, 1 + 32, 1 + 8, 1 + 8, 1 + 8]]
    assert run(lambda x: sum_of_trees(x, trees, 2), x).tolist() == expected


def test_a_session_survives_pickling():
    session = pickle.loads(pickle.dumps(Session(built(lambda x: x + 1, X))))
    np.testing.assert_array_equal(session.run({"x": X})["y"], X + 1)


def test_a_session_reads_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load_model_from_string(built(lambda x: x + np.arange(3), X))
    onnx.save(model, "model.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(ValueError, match="data in another file"):
        Session((tmp_path / "model.onnx").read_bytes())


def test_a_session_refuses_custom_operators_and_other_bytes():
    with pytest.raises(ValueError, match=r"custom operator com\.microsoft\.Gelu"):
        Session(built(lambda x: x.op("com.microsoft.Gelu"), X))
    with pytest.raises(ValueError, match="cannot be loaded"):
        Session(b"not a graph")
