"""The first generation: pipelines that are strong on many tables, the quickest and surest first."""

import math
from typing import Any

from fitsmith.pipelines.catalogue import INPUT, Catalogue
from fitsmith.space.grammar import Node

_NOT_ALLOWED = Node("not allowed")


def seeds(catalogue: Catalogue) -> list[Node]:
    """Those that the catalogue has the operators for."""
    facts, grammar = catalogue.facts, catalogue.grammar

    def make(name: str, *children: Node, **values: Any) -> Node:
        if name not in grammar.productions or _NOT_ALLOWED in children:
            return _NOT_ALLOWED
        ways = grammar.productions[name].parameters.get("training")
        if "training" in values and values["training"] not in getattr(ways, "options", ()):
            return _NOT_ALLOWED
        return grammar.node(name, *children or [INPUT], **values)

    def smooth(features: Node, gamma: float, alpha: float, **more: Any) -> Node:
        """Kernel ridge on random features, which stands in for the models that keep their rows."""
        ridge = "ridge" if facts.task.is_classification else "linear"
        return make(ridge, make("kernel_features", features, gamma=gamma, **more), alpha=alpha)

    narrow, leaves = 1 / facts.width, math.sqrt(facts.rows) / 2.5
    unit_range, unskewed = make("min_max_scaler"), make("power")
    rounds = min(1000, 6 * math.sqrt(facts.rows))
    found = [
        make("linear"),
        make("boosting", max_features=0.9),
        *(make("boosting", max_features=0.9, training=way.name) for way in facts.training[1:]),
        make("extra_trees"),
        *(make("linear", training=way.name) for way in facts.training[1:]),
        make(
            "boosting", max_iter=rounds, learning_rate=0.04, max_leaf_nodes=leaves, max_features=0.3
        ),
        smooth(INPUT, 0.4 * narrow, 0.2),
        make("kernel_ridge", gamma=0.4 * narrow),
        make("svm"),
        make("neural_net"),
        make("exact_boosting"),
        make("linear", make("splines"), C=1, alpha=0.3),
        make("random_forest"),
        smooth(unit_range, 6 * narrow, 0.005 if facts.task.is_classification else 0.03),
        # Telling many classes apart takes more random features than the default.
        *[smooth(unit_range, 6 * narrow, 0.005, n_components=3000)] * facts.task.is_multiclass,
        make("linear", C=0.03, alpha=100),
        make("lasso"),
        make("boosting", max_iter=rounds, learning_rate=0.06, max_leaf_nodes=4),
        make("svm", unit_range, gamma=8 * narrow, C=8),
        make("neighbours"),
        make("linear", make("union", INPUT, make("kernel_features", gamma=narrow)), C=3, alpha=0.5),
        smooth(unskewed, 0.2 * narrow, 0.1),
        make("kernel_ridge", unskewed, gamma=0.2 * narrow, alpha=0.1),
        make("linear", unskewed, C=0.1),
        make("neural_net", unskewed, hidden_layer_sizes=(64, 64)),
        make("linear", make("polynomial"), C=0.03, alpha=30),
        make("linear", make("select_by_test")),
        make("extra_trees", make("union", INPUT, make("pca")), min_samples_leaf=2),
        make("discriminant"),
        make("tree"),
        make("stack", make("linear"), make("extra_trees", min_samples_leaf=3)),
        make("ridge"),
        make("kernel_ridge"),
    ]
    return [tree for tree in found if tree != _NOT_ALLOWED]
