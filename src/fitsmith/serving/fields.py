"""What an answer can hold. A new entry in `FIELDS` is served, and described in OpenAPI."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data import Table
from fitsmith.estimators.explainer import Explainer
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
        return values
    return (pd.Index(values) if values.dtype.kind in "mM" else values).tolist()


def list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def _is_classifier(estimator: Any) -> bool:
    return hasattr(estimator, "classes_")


def _prediction_schema(estimator: Any) -> Json:
    if not _is_classifier(estimator):
        return NUMBER
    labels = as_list(estimator.classes_)
    return {"type": sorted({_JSON_TYPES.get(type(x), "string") for x in labels}), "enum": labels}


def _explanations(found: Predicted) -> list[Json]:
    if len(found.outputs) > _MOST_EXPLAINED_ROWS:
        raise ValueError(
            f"One request can explain {_MOST_EXPLAINED_ROWS:,} rows; got {len(found.outputs):,}."
        )
    explainer = Explainer(found.estimator.model_, found.estimator.n_jobs)
    explained = explainer.explain(found.X)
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
        _prediction_schema,
        lambda found: found.estimator.model_.labels_or_values(found.outputs),
    ),
    Field(
        "probabilities",
        "For each row or image, a probability for each of `classes`.",
        lambda _: list_of(NUMBER),
        lambda found: found.outputs,
        _is_classifier,
        _PROBABILITIES,
    ),
    Field(
        "classes",
        "The labels, in the order of the probabilities.",
        _prediction_schema,
        lambda found: found.estimator.classes_,
        _is_classifier,
        _PROBABILITIES,
    ),
    Field(
        "intervals",
        "For each row, the lower and the upper end of its prediction interval.",
        lambda _: list_of(NUMBER),
        lambda found: intervals_of(
            found.estimator.model_, found.outputs, found.table, found.options["coverage"]
        ),
        lambda estimator: not _is_classifier(estimator),
        _COVERAGE,
    ),
    Field(
        "sets",
        "For each row or image, its plausible labels. The most probable is first.",
        lambda estimator: list_of(_prediction_schema(estimator)),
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
        _explanation_schema,
        _explanations,
        lambda estimator: hasattr(estimator, "explain"),
        Option("explain", bool, "Whether to explain each prediction.", default=False),
        is_slow=True,
    ),
]
