"""The network's embeddings, compiled products and old states. The contract covers the rest."""

from dataclasses import replace

import numpy as np
import pytest

from fitsmith.graph import Graph, Session
from fitsmith.learners import LEARNERS, EarlyStopping, Fold
from fitsmith.learners.network import products
from fitsmith.task import REGRESSION

NETWORK = LEARNERS["neural_net"]
QUICK = {"width": 64, "layers": 2, "epochs": 30}


def fold_of(function, columns=3, rows=1500):
    x = np.random.default_rng(0).uniform(-2, 2, (rows + 500, columns)).astype(np.float32)
    y = function(x)
    return Fold(x[:rows], y[:rows], np.ones(rows), x[rows:], y[rows:], np.ones(500), REGRESSION)


def fitted(fold, **params):
    stopping = EarlyStopping(lambda values: np.mean((values - fold.y_valid) ** 2))
    NETWORK.fit(fold, NETWORK.defaults() | QUICK | params, stopping)
    return stopping.checkpoints[-1].state


def squared_error(fold, state):
    return np.mean((NETWORK.load([state])(fold.x_valid)[0] - fold.y_valid) ** 2)


def through_graph(state, x):
    graph = Graph()
    graph.output("y", NETWORK.graph(state, graph.input("x", x.dtype, x.shape)), None)
    return Session(graph.to_bytes()).run({"x": x})["y"]


@pytest.mark.parametrize("wide_vectors", [True, False])
def test_products_match_numpy_in_any_shape(wide_vectors, monkeypatch):
    monkeypatch.setattr(products, "_HAS_WIDE_VECTORS", wide_vectors)
    rng = np.random.default_rng(0)
    for columns in range(1, 200):
        rows, depth = rng.integers(1, 20, 2)
        left, right = (
            rng.integers(-9, 9, shape).astype(np.float32, order=rng.choice(["C", "F"]))
            for shape in ((rows, depth), (depth, columns))
        )
        room = np.full((rows + 2, columns), 0.5, np.float32)
        products.multiply(left, right, room[1:-1])
        np.testing.assert_array_equal(room[1:-1], left @ right)
        assert (room[[0, -1]] == 0.5).all()


def test_embeddings_learn_a_jagged_effect():
    heights = np.random.default_rng(1).normal(size=17)
    fold = fold_of(lambda x: np.interp(x[:, 0], np.linspace(-2, 2, 17), heights) + x[:, 1] / 2)
    error = squared_error(fold, fitted(fold))
    assert error < 0.01
    assert error < squared_error(fold, fitted(fold, waves=0)) / 3


def test_useless_columns_fade_out():
    fold = fold_of(lambda x: x[:, 0] * x[:, 1], columns=40)
    state = fitted(fold)
    sizes = np.linalg.norm(state["weights"][0][:40], axis=1)
    assert sizes[:2].min() > 5 * sizes[2:].max()
    assert squared_error(fold, state) < 0.05


def test_folds_that_embed_different_columns_predict_together():
    fold = fold_of(lambda x: np.abs(x).sum(axis=1), rows=200)
    with_flag = replace(fold, x=np.column_stack([fold.x[:, 0] > 0, fold.x[:, 1:]]))
    states = [fitted(with_flag, epochs=6), fitted(fold, epochs=6)]
    assert len(states[0]["curves"]) < len(states[1]["curves"])
    x = np.float32([[0.3, -1.7, 2.0], [3, -3, 0], [50, -50, 3.1]])
    apart = [through_graph(state, x) for state in states]
    np.testing.assert_allclose(NETWORK.load(states)(x), apart, rtol=1e-6)


def test_a_stored_network_of_sines_predicts_its_formula():
    state = {
        "weights": [np.float32([[1], [0], [2]]), np.float32([[3]])],
        "biases": [np.float32([0.5]), np.float32([-1])],
        "periodic_columns": np.array([1]),
        "frequency": np.float32([4]),
        "phase": np.float32([0.25]),
        "task": REGRESSION,
        "log_link": False,
    }
    x = np.random.default_rng(0).normal(size=(20, 2)).astype(np.float32)
    expected = 3 * np.maximum(x[:, 0] + 2 * np.sin(4 * x[:, 1] + 0.25) + 0.5, 0) - 1
    np.testing.assert_allclose(NETWORK.load([state])(x)[0], expected, atol=1e-5)
    np.testing.assert_allclose(through_graph(state, x), expected, atol=1e-5)
