"""The trees that one table allows, and what each is as a pipeline, in words and in seconds.

A model's child is its features: the `INPUT`, under transformers and unions. A stack feeds one
model's predictions to another, and a vote, which is only ever the root, averages its children.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fitsmith.data.words import listing, nearest_hint
from fitsmith.evaluation.blend import Adjustment
from fitsmith.evaluation.losses import LEAST_SQUARES
from fitsmith.learners.objectives import Quantile
from fitsmith.pipelines.expressions import ROUNDED, Call, Function, Variable, call, chain
from fitsmith.pipelines.facts import Facts
from fitsmith.pipelines.operators import KEEP_ROWS, aimed, models, transformers
from fitsmith.space import Int
from fitsmith.space.grammar import Grammar, Node, Production
from fitsmith.task import BINARY, REGRESSION

INPUT = Node("input")
BASELINE = Node("baseline", children=(INPUT,))
MOST_VOTERS, HEAVIEST_VOTE = 4, 6
"""Limits on a vote's members and weights, which keep the exported pipeline readable."""
_INNER_FOLDS = 3
"""For stacking and calibration. Each one is another fit."""
_JOINERS = ("union", "stack", "vote")
_RESCALERS = {"standard_scaler", "min_max_scaler", "robust_scaler", "power", "quantiles"}
_TREES = {"tree", "random_forest", "extra_trees", "boosting", "exact_boosting"}
_KEEP_VALUES = {"min_max_scaler", "robust_scaler", "quantiles", "splines"}
"""These store each column's extremes, median or quantiles."""
_MIX_COLUMNS = {"pca", "kernel_features"}
"""What these give is on another scale, and is no cell of the table."""
_FURTHEST = 6
"""Standard deviations. A value further out is an outlier, whose size alone could name a person."""
_ROWS_FOR_TWO_DECIMALS = 200
"""From here, a hundredth of a standard deviation holds about one row in the middle of a column."""
_MOST_CELLS = 100_000_000
"""A step that would make a larger matrix is never tried, as it may exhaust the memory."""
_LOGARITHMS = {
    "log": (Function("np.log"), Function("np.exp")),
    "log1p": (Function("np.log1p"), Function("np.expm1")),
}
_NODE_SECONDS = 2e-6
"""To convert one node of a decision tree, and to load it."""
_REACH = 1000
"""How many times the target's range an adjustment's line covers on either side."""


def is_vote(tree: Node) -> bool:
    return tree.name.startswith("vote")


def members(tree: Node) -> tuple[Node, ...]:
    """The voters, or else the tree itself."""
    return tree.children if is_vote(tree) else (tree,)


def shares(tree: Node) -> list[int]:
    return [value for _, value in tree.values] if is_vote(tree) else [1]


def features_of(tree: Node) -> Node:
    return tree.children[0] if len(tree.children) == 1 else INPUT


def describe(tree: Node) -> str:
    inner = [describe(child) for child in tree.children]
    if len(inner) > 1:
        return f"{tree.name.partition('_')[0]}({', '.join(inner)})"
    return tree.name if features_of(tree) == INPUT else f"{inner[0]} > {tree.name}"


def as_line(adjustment: Adjustment, y: np.ndarray) -> Call:
    """The adjustment, as a transformer of the target that a pipeline can hold."""
    slope, intercept, floor = adjustment
    # The ends are round numbers, or they would give away the least and the greatest target.
    digits = math.ceil(math.log10(_REACH * float(np.ptp(y) or 1)))
    middle, reach = round(float(y.mean()), 2 - digits), 10.0**digits
    ends = [max(floor, middle - reach), middle + reach]
    given = [(end - intercept) / slope for end in ends]
    return call("after_predicting", Function("np.interp"), xp=given, fp=ends)


def operator_names() -> list[str]:
    """Of both tasks."""
    plain = Facts(100, 80, 10, REGRESSION, 50, False, (LEAST_SQUARES,), False, False, 0)
    every = models(plain) | models(replace(plain, task=BINARY)) | transformers(plain)
    return [*every, *_JOINERS]


def checked_operators(operators: Any) -> list[str]:
    known = operator_names()
    if operators is None:
        return [name for name in known if name not in KEEP_ROWS]
    if not isinstance(operators, Iterable):
        raise ValueError(f"operators must be a list of names; got {operators!r}.")
    wanted = [operators] if isinstance(operators, str) else list(operators)
    if unknown := [name for name in wanted if name not in known]:
        hint = nearest_hint(str(unknown[0]), known)
        raise ValueError(
            f"operators must be among {', '.join(known)}; got {listing(unknown)}.{hint}"
        )
    return wanted


class Catalogue:
    def __init__(self, facts: Facts, wanted: Collection[str], max_size: int) -> None:
        self.facts = facts
        suitable = models(facts)
        self.operators = suitable | transformers(facts)
        productions = {INPUT.name: Production("features")}
        for name, operator in self.operators.items():
            kind = "model" if name in suitable else "features"
            if name in wanted:
                productions[name] = Production(kind, ("features",), operator.parameters)
        if not suitable.keys() & productions.keys():
            raise ValueError(
                f"operators must name a model that suits this table: one of {', '.join(suitable)}."
            )
        if "union" in wanted:
            productions["union"] = Production("features", ("features",) * 2)
        if "stack" in wanted:
            productions["stack"] = Production("model", ("model",) * 2)
        for n in range(2, MOST_VOTERS + 1) if "vote" in wanted else ():
            weights = {f"weight_{index}": Int(1, HEAVIEST_VOTE) for index in range(n)}
            productions[f"vote_{n}"] = Production("vote", ("model",) * n, weights)
        self.grammar = Grammar(productions, "model", max_size)

    def is_sensible(self, tree: Node) -> bool:
        """Whether no step is pointless, and scikit-learn can fit it."""
        for _, node in tree.walk():
            below = features_of(node).name
            if below == node.name != INPUT.name:
                return False
            if below in _RESCALERS and node.name in _RESCALERS | _TREES:
                return False
            if node.name == "union" and node.children[0].name >= node.children[1].name:
                return False  # so that each union has one spelling
            if node.name == "stack" and any(child.name == "stack" for child in node.children):
                return False
            is_ensemble = node.name == "stack" or is_vote(node)
            # Without metadata routing, weights do not reach a model inside an inner pipeline.
            if is_ensemble and self.facts.weighted and any(c.size > 1 for c in node.children):
                return False
        return True

    def seconds(self, tree: Node, rows: float) -> float:
        """A rough cost of one fit. Infinite if a matrix on the way would be too large."""
        return self._cost(tree, rows, self.facts.width)[0]

    def conversion_seconds(self, tree: Node, rows: float) -> float:
        """To make and check its ONNX graph. For a forest that may take as long as the fit."""
        used = ((self.operators.get(node.name), dict(node.values)) for _, node in tree.walk())
        return _NODE_SECONDS * sum(each.nodes(rows, 0, values) for each, values in used if each)

    def _cost(self, node: Node, rows: float, width: float) -> tuple[float, float]:
        if not node.children:
            return 0.0, width
        costs, widths = zip(
            *(self._cost(child, rows, width) for child in node.children), strict=True
        )
        if node.name == "stack":
            return _INNER_FOLDS * costs[0] + costs[1], 0
        if len(costs) > 1:
            return sum(costs), sum(widths)
        operator, values = self.operators[node.name], dict(node.values)
        own = operator.seconds(rows, widths[0], values)
        own = 0.02 + 2.5 * own if operator.needs_calibration else own
        wider = operator.width(rows, widths[0], values)
        if wider > width and wider * rows > _MOST_CELLS:
            own = float("inf")
        return costs[0] + own, wider

    def pipeline(
        self,
        tree: Node,
        preprocessor: list[tuple[str, Any]],
        line: Call | None = None,
        **decision: Any,
    ) -> Call:
        """The whole of it. `line` adjusts its values; `decision` has a threshold's arguments."""
        steps = [] if tree == BASELINE else list(preprocessor)
        for name, step in self._steps_before(tree):
            steps.append((name + "_" + str(len(steps)) if name in dict(steps) else name, step))
        model = self.model(tree)
        if model.options.get("method") == "temperature":
            # This calibration takes numeric labels for positions. A vote of one numbers them.
            model = call("VotingClassifier", [(tree.name, model)], weights=[1], voting="soft")
        if line:
            model = call("TransformedTargetRegressor", model, transformer=line, check_inverse=False)
        if decision:
            model = call("FixedThresholdClassifier", model, **decision)
        return call("Pipeline", [*steps, ("model", model)])

    def model(self, tree: Node) -> Call:
        """The last step alone."""
        facts = self.facts
        if tree == BASELINE:
            return call(f"Dummy{facts.task.estimator_suffix}", **self._baseline_options())
        if is_vote(tree):
            names = [child.name for child in tree.children]
            names = [f"{n}_{i + 1}" if names.count(n) > 1 else n for i, n in enumerate(names)]
            pairs = zip(names, tree.children, strict=True)
            voters = [(name, Variable(name, self._branch(child))) for name, child in pairs]
            soft = {"voting": "soft"} if facts.task.is_classification else {}
            return call(
                f"Voting{facts.task.estimator_suffix}", voters, weights=shares(tree), **soft
            )
        if tree.name == "stack":
            base, final = tree.children
            return call(
                f"Stacking{facts.task.estimator_suffix}",
                [(base.name, self._branch(base))],
                final_estimator=self._branch(final),
                cv=call("KFold", _INNER_FOLDS, shuffle=True, random_state=facts.seed),
                passthrough=True,
            )
        operator = self.operators[tree.name]
        values = dict(tree.values)
        training = values.pop("training", facts.training[0].name)
        model = operator.call(values)
        if operator.needs_calibration:
            method = "sigmoid" if facts.task.is_binary else "temperature"
            return call(
                "CalibratedClassifierCV", model, method=method, cv=_INNER_FOLDS, ensemble=False
            )
        if facts.task.is_classification:
            return model
        way = next(way for way in facts.training if way.name == training)
        own = aimed(model, way.objective, facts.rows)
        model, steps = own or model, []
        if way.scale != "plain":
            there, back = _LOGARITHMS[way.scale]
            steps.append(call("FunctionTransformer", there, back, check_inverse=False))
        if operator.scales_target or facts.odd_scale:
            keeps_sign = {"with_mean": False} if own and way.objective.log_link else {}
            steps.append(call("StandardScaler", **keeps_sign))
        return (
            call("TransformedTargetRegressor", model, transformer=chain(steps)) if steps else model
        )

    def _baseline_options(self) -> dict[str, Any]:
        if self.facts.constant is not None:
            return {"strategy": "constant", "constant": self.facts.constant}
        if isinstance(objective := self.facts.training[0].objective, Quantile):
            return {"strategy": "quantile", "quantile": objective.level}
        return {}

    def _branch(self, tree: Node) -> Any:
        return chain([*(step for _, step in self._steps_before(tree)), self.model(tree)])

    def _steps_before(self, model: Node) -> list[tuple[str, Any]]:
        steps = self._steps(features_of(model))
        return [*steps, ("rounded", ROUNDED)] if steps and model.name == "boosting" else steps

    def _steps(self, node: Node) -> list[tuple[str, Any]]:
        if node == INPUT:
            return []
        if node.name == "union":
            sides = [chain([step for _, step in self._steps(child)]) for child in node.children]
            return [("union", call("make_union", *sides))]
        return [*self._steps(node.children[0]), *self.own_steps(node)]

    def own_steps(self, node: Node) -> list[tuple[str, Any]]:
        """Of a transformer, without those of its input."""
        steps = [(node.name, self.operators[node.name].call(dict(node.values)))]
        is_telling = node.name in _KEEP_VALUES and node.children[0].name not in _MIX_COLUMNS
        return [("blurred", _blurred(self.facts.rows)), *steps] if is_telling else steps


def _blurred(rows: int) -> Variable:
    """For standardised columns: no value that a later step keeps is then a row's own."""
    clip = call("step", Function("np.clip"), a_min=-_FURTHEST, a_max=_FURTHEST)
    decimals = 1 if rows < _ROWS_FOR_TWO_DECIMALS else 2
    steps = [clip, call("step", Function("np.round"), decimals=decimals)]
    return Variable("blurred", chain(steps))
