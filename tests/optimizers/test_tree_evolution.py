import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import fitsmith as fs
from fitsmith.optimizers.pareto import fronts, ranking
from fitsmith.optimizers.tree_evolution import TreeEvolution
from fitsmith.space.grammar import Grammar, Production

X = np.linspace(-2, 2, 21)
FORMULAS = Grammar(
    {
        "x": Production("term"),
        "times": Production("term", ("term", "term")),
        "plus": Production("term", ("term", "term")),
        "scaled": Production("term", ("term",), {"by": fs.Int(-5, 5, default=2)}),
    },
    "term",
    max_size=6,
)


def value(tree):
    parts = [value(child) for child in tree.children]
    if tree.name == "scaled":
        return dict(tree.values)["by"] * parts[0]
    return X if tree.name == "x" else (np.multiply if tree.name == "times" else np.add)(*parts)


def loss(config):
    return float(np.mean((value(config["tree"]) - (X * X - 3 * X)) ** 2))


def test_a_study_of_trees_finds_a_formula_and_tries_none_twice():
    study = fs.fmin(loss, FORMULAS, TreeEvolution, n_trials=400, verbose=False)
    trees = [trial.config["tree"] for trial in study.history]
    assert study.best_loss < 1e-20
    assert len(set(trees)) == len(trees)
    assert max(tree.size for tree in trees) <= 6


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 1000), st.permutations(range(5)))
def test_generations_do_not_depend_on_the_order_of_results(seed, order):
    def evolve(order):
        evolution = TreeEvolution(FORMULAS, seed, generation=5)
        for _ in range(4):
            points = [evolution.ask() for _ in range(5)]
            for index in order:
                assert evolution.ask() is None
                evolution.tell(points[index], loss(FORMULAS.decode(points[index])))
        assert [FORMULAS.decode(point)["tree"] for point in points] == list(evolution.origins)[-5:]
        return list(evolution.origins)

    assert evolve(order) == evolve(range(5))


def test_ranking_is_by_front_and_then_by_room():
    objectives = np.array([[5, 5], [0, 10], [1, 4], [1.1, 3.9], [10, 0], [6, 6]])
    assert fronts(objectives).tolist() == [1, 0, 0, 0, 0, 2]
    assert ranking(objectives).tolist() == [1, 4, 3, 2, 0, 5]


def test_the_largest_tree_fits_in_a_point_when_leaves_have_values():
    constant = Production("term", parameters={"value": fs.Int(0, 9)})
    grammar = Grammar(
        {"constant": constant, "plus": Production("term", ("term", "term"))}, "term", 3
    )
    tree = grammar.node("constant", value=0)
    for number in 1, 2, 3:
        tree = grammar.node("plus", tree, grammar.node("constant", value=number))
    assert grammar.decode(grammar.encode({"tree": tree})) == {"tree": tree}
