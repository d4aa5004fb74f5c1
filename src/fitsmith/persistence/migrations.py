"""Older model files, converted to the current version before the schema decodes them.

A step changes the stored content in place, and uses only stored keys, never attribute names.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fitsmith.persistence.state_schema import stored_task

Content = dict[str, Any]
Flatten = Callable[[str, bytes, int], Content]
"""From a learner's name, its library's own bytes and its count of outputs, `trees` and `start`."""
Aggregate = Callable[[Content, Content, np.ndarray | None], Content]
"""From a model, a sample of its out-of-fold rows and its class weights, what replaces them."""


def upgrade(
    family: str, model: Content, version: int, flatten: Flatten, aggregate: Aggregate
) -> None:
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    if version < 3:
        _flatten_boosters(model, flatten)
    if version < 4:
        _from_3_to_4(family, model)
        _aggregate_samples(model, aggregate)


def _from_3_to_4(family: str, model: Content) -> None:
    """Keys took the field's words, and those that older files could lack became required."""
    _fill(model, decision=None)
    target = model["target"]
    has_classes = "classes" in target
    target["classes"] = (
        {"labels": target["classes"], "dtype": target.pop("dtype")} if has_classes else None
    )
    record = model["record"]
    # A metric was known by its name alone. The settings lack one that was the user's own code.
    spec = record["metric"] if "metric" in model["settings"] else None
    _fill(record, metric_spec=spec, class_ranks=None, importance=None)
    for row in record["leaderboard"]:
        row["status"] = "pruned" if row["status"] == "dropped" else row["status"]
    _baseline_to_4(model)
    if family == "image":
        _rename(model, power="inverse_temperature", favours="class_weights")
        _fill(model["network"], shifted=False)
        return
    del model["schema"]["version"]
    _fill(model, background=None)
    _fill(model["schema"], optional=[], profiles={})
    for column in model["schema"]["columns"]:
        _rename(column, levels="categories", strays="has_invalid")
    (_table_to_4 if family == "table" else _pipeline_to_4)(model)


def _aggregate_samples(model: Content, aggregate: Aggregate) -> None:
    """Formats 1 to 3 held a sample of the out-of-fold rows, and format 4 holds no row."""
    sample = model.pop("validation")
    for choice in model.get("choices", {}).values():
        threshold = choice["threshold"]
        rule = None if threshold is None else np.array([threshold, 1 - threshold])
        choice |= aggregate(model, choice.pop("validation"), rule)
    if "choices" in model and model["chosen"] in model["choices"]:
        chosen = model["choices"][model["chosen"]]
        model |= {key: chosen[key] for key in ("aggregates", "uncertainty")}
    else:
        rule = model.get("blend", model).get("class_weights")
        model |= aggregate(model, sample, rule)


def _baseline_to_4(model: Content) -> None:
    """The baseline was called a guess, in notices and among pipelines."""
    record, old_name, new_name = model["record"], "guess_0", "baseline_0"
    record["notices"] = [
        notice.replace("no better than guessing", "no better than the baseline")
        for notice in record["notices"]
    ]
    for row in record["leaderboard"]:
        if row["model"] == old_name:
            row.update(model=new_name, pipeline="baseline", learner="baseline")
    if old_name in (choices := model.get("choices", {})):
        choices[old_name]["summary"] = "baseline"
        model["choices"] = {
            new_name if name == old_name else name: choices[name] for name in choices
        }
        model["chosen"] = new_name if model["chosen"] == old_name else model["chosen"]


def _table_to_4(model: Content) -> None:
    model |= {"trend": {}, "is_older": True}
    _fill(model["trend"], lines=[], hidden=[], level=None, floor=-math.inf, ceiling=math.inf)
    _rename(model["blend"], power="inverse_temperature", favour="class_weights")
    _fill(model["blend"], stretch=None, adjustment=None)
    _features_to_4(model["features"])
    for bag in model["bags"]:
        _fill(bag, detrended=True)
        for state in bag["states"]:
            _state_to_4(state)


def _features_to_4(features: Content) -> None:
    blocks = features["blocks"]
    names = {
        "gaps": "missing",
        "level_means": "category_means",
        "rare_level_means": "rare_category_means",
    }
    _rename(blocks, **names)
    for recipe in features["recipes"].values():
        recipe[:] = [names.get(name, name) for name in recipe]
    _rename(blocks.get("codes", {}), levels="cardinalities")
    _rename(blocks.get("one_hot", {}), level="category")
    for vocabulary in blocks["tokens"]["columns"] if "tokens" in blocks else []:
        vocabulary.pop("share_read", None)


def _state_to_4(state: Content) -> None:
    learner = state["learner"]
    _rename(state, guess="baseline", waved="periodic_columns")
    _fill(state, columns=None, fold=0, offered=state["rows"])
    if learner in ("lightgbm", "xgboost", "catboost", "linear", "kernel", "neural_net"):
        _fill(state, log_link=False)
    if learner == "neighbours":
        _fill(state, quantile=None)
    if learner == "xgboost":
        # These are XGBoost's own thresholds, and the file predicted with slightly lower ones.
        threshold = state["trees"]["threshold"]
        state["trees"]["threshold"] = threshold - 1e-6 * np.abs(threshold)


def _pipeline_to_4(model: Content) -> None:
    _rename(model, proof="reference")
    training = model["training"]
    table = {name: training.pop(name) for name in ("numbers", "categories", "cardinalities")}
    rows, texts, sparse = len(training["y"]), training.pop("texts"), training.pop("sparse")
    by_row = [text for row in zip(*texts, strict=True) for text in row]
    if sparse:
        shape = [rows, model["schema"]["n_columns"]]
        sparse = dict(zip(("data", "indices", "indptr"), sparse, strict=True), shape=shape)
    texts = {"shape": [rows, len(texts)], "values": by_row}
    training["table"] = table | {"texts": texts, "sparse": sparse}
    recipe = {name: training.pop(name) for name in ("forms", "n_rows", "seed", "repeated")}
    _fill(model, graphs=[], recipe=recipe | {"weighted": training["weight"] is not None})


def _flatten_boosters(model: Content, flatten: Flatten) -> None:
    """Formats 1 and 2 held boosters as their library's own bytes, and format 3 holds arrays."""
    for bag in model.get("bags", []):
        for state in bag["states"]:
            if state["learner"] in ("lightgbm", "xgboost", "catboost") and "model" in state:
                outputs = stored_task(state["n_classes"]).n_outputs
                state |= flatten(state["learner"], state.pop("model"), outputs)


def _rename(content: Content, **new_names: str) -> None:
    for old in new_names.keys() & content.keys():
        content[new_names[old]] = content.pop(old)


def _fill(content: Content, **defaults: Any) -> None:
    for key, value in defaults.items():
        content.setdefault(key, value)
