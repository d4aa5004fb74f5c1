"""What an answer can hold. A new entry in `FIELDS` is served, and described in OpenAPI."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data import Table
from fitsmith.estimators.explainer import Explainer, Explanation
from fitsmith.estimators.quantiles import quantiles_of
from fitsmith.estimators.uncertainty import intervals_of, label_sets_of

Json = dict[str, Any]
NUMBER = {"type": "number"}
_MOST_EXPLAINED_ROWS = 1000
"""Of one request. They take some tens of seconds, for which other large requests wait."""
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number"}


@dataclass(frozen=True)
class Option:
    """A parameter in a request's query string."""

    name: str
    kind: type
    description: str
    default: Any = None

    def parse(self, text: str) -> Any:
        try:
            return {"true": True, "false": False}[text] if self.kind is bool else self.kind(text)
        except (KeyError, ValueError):
            wanted = "true or false" if self.kind is bool else "a number"
            raise ValueError(f"{self.name} must be {wanted}; got {text!r}.") from None

    @property
    def schema(self) -> Json:
        default = {} if self.default is None else {"default": self.default}
        return {"type": _JSON_TYPES.get(self.kind, "string"), **default}


@dataclass(frozen=True)
class Predicted:
    """One request, once the model has run."""

    estimator: Any
    X: Any
    """The rows or images, as the estimator's methods take them."""
    outputs: np.ndarray
    """Probabilities, or values."""
    options: dict[str, Any]
    table: Table | None
    """The rows, as the schema read them."""


@dataclass(frozen=True)
class Field:
    name: str
    description: str
    items: Callable[[Any], Json]
    """From the estimator, the JSON schema of one item of the field's list."""
    values: Callable[[Predicted], Any]
    suits: Callable[[Any], bool] = lambda estimator: True
    option: Option | None = None
    """If it has one, the field is left out while that is None or false."""
    is_slow: bool = False
    """Whether `values` runs the model again, which must not hold up other requests."""

    def is_wanted(self, options: dict[str, Any]) -> bool:
        value = options[self.option.name] if self.option else True
        return value is not None and value is not False


def as_list(values: Any) -> list[Any]:
    """NumPy would turn a date into a count of nanoseconds."""
    if not isinstance(values, np.ndarray):
        is_nested = isinstance(values, list) and values and isinstance(values[0], np.ndarray)
        return list(map(as_list, values)) if is_nested else values
    if values.ndim > 1 and values.dtype.kind in "mM":
        return list(map(as_list, values))
    return (pd.Index(values) if values.dtype.kind in "mM" else values).tolist()


def list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def _for_each_target(items: Callable[[Any], Json]) -> Callable[[Any], Json]:
    """With several targets, an item becomes a list with one for each."""
    return lambda model: list_of(items(model)) if _has_several_targets(model) else items(model)


def _has_several_targets(estimator: Any) -> bool:
    return bool(estimator.target_.task.has_several_targets)


def _has_quantiles(estimator: Any) -> bool:
    return estimator.model_.quantiles is not None


def _is_classifier(estimator: Any) -> bool:
    return hasattr(estimator, "classes_")


def _prediction_schema(estimator: Any) -> Json:
    if not _is_classifier(estimator):
        return NUMBER
    own = (as_list(part.target.classes) for part in estimator.model_.per_target)
    labels = list({(type(x), x): x for each in own for x in each}.values())
    return {"type": sorted({_JSON_TYPES.get(type(x), "string") for x in labels}), "enum": labels}


def _explanations(found: Predicted) -> list[Any]:
    most = max(_MOST_EXPLAINED_ROWS // found.estimator.target_.task.n_targets, 1)
    if len(found.outputs) > most:
        raise ValueError(f"One request can explain {most:,} rows; got {len(found.outputs):,}.")
    explainers = Explainer(found.estimator.model_, found.estimator.n_jobs).for_each_target()
    own = [_explained(each.explain(found.X)) for each in explainers]
    return own[0] if len(own) == 1 else list(zip(*own, strict=True))


def _explained(explained: Explanation) -> list[Json]:
    names = list(map(str, explained.contributions.columns[:-1]))
    answers = [
        {"baseline": baseline, "contributions": dict(zip(names, values, strict=True))}
        for *values, baseline in explained.contributions.to_numpy().tolist()
    ]
    if explained.labels is None:
        return answers
    return [{"label": x} | each for x, each in zip(as_list(explained.labels), answers, strict=True)]


def _explanation_schema(estimator: Any) -> Json:
    label = {"label": _prediction_schema(estimator)} if _is_classifier(estimator) else {}
    contributions = {"type": "object", "additionalProperties": NUMBER}
    properties = label | {"baseline": NUMBER, "contributions": contributions}
    return {"type": "object", "properties": properties}


_COVERAGE = Option("coverage", float, "Add intervals or sets of labels with this coverage: 0.9.")
_PROBABILITIES = Option("probabilities", bool, "Whether to give probabilities.", default=True)
FIELDS = [
    Field(
        "predictions",
        "A prediction for each row or image, in order.",
        _for_each_target(_prediction_schema),
        lambda found: found.estimator.model_.labels_or_values(found.outputs),
    ),
    Field(
        "targets",
        "The targets' names. Each item of the other lists has an entry for each, in this order.",
        lambda _: {"type": "string"},
        lambda found: found.estimator.target_.names,
        _has_several_targets,
    ),
    Field(
        "probabilities",
        "For each row or image, a probability for each of `classes`, or for the second class of "
        "each of `targets`.",
        lambda _: list_of(NUMBER),
        lambda found: found.outputs,
        _is_classifier,
        _PROBABILITIES,
    ),
    Field(
        "classes",
        "The labels, in the order of the probabilities.",
        _for_each_target(_prediction_schema),
        lambda found: found.estimator.classes_,
        _is_classifier,
        _PROBABILITIES,
    ),
    Field(
        "quantiles",
        "For each row, the quantiles of its target at each of `quantile_levels`.",
        lambda _: list_of(NUMBER),
        lambda found: quantiles_of(found.estimator.model_, found.outputs, found.table),
        _has_quantiles,
    ),
    Field(
        "quantile_levels",
        "The levels that the model was fitted for, such as 0.9, in the order of the quantiles.",
        lambda _: NUMBER,
        lambda found: found.estimator.model_.quantiles.levels,
        _has_quantiles,
    ),
    Field(
        "intervals",
        "For each row, the lower and the upper end of its prediction interval.",
        _for_each_target(lambda _: list_of(NUMBER)),
        lambda found: intervals_of(
            found.estimator.model_, found.outputs, found.table, found.options["coverage"]
        ),
        lambda estimator: not _is_classifier(estimator),
        _COVERAGE,
    ),
    Field(
        "sets",
        "For each row or image, its plausible labels. The most probable is first.",
        _for_each_target(lambda estimator: list_of(_prediction_schema(estimator))),
        lambda found: label_sets_of(
            found.estimator.model_, found.outputs, found.options["coverage"]
        ),
        _is_classifier,
        _COVERAGE,
    ),
    Field(
        "explanations",
        "For each row, a baseline and each column's contribution. They sum to the predicted "
        "value, or to the probability of `label`.",
        _for_each_target(_explanation_schema),
        _explanations,
        lambda estimator: hasattr(estimator, "explain"),
        Option("explain", bool, "Whether to explain each prediction.", default=False),
        is_slow=True,
    ),
]
