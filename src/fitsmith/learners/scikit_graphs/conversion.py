"""What all the converters share."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from fitsmith.graph import Value, concatenate

Converter = Callable[[Any, Value], Value]
"""From a fitted step and its input, rows x columns, to its output."""
CHECKED_ROWS = 200
"""On which a new graph is compared with its estimator."""
_TOLERANCE = 1e-5
"""Of the outputs' range. Trees sum their leaves to float32's precision."""
_AGREEING_SHARE = 0.97
"""A row that lies on a threshold may round to either side of it."""
_NOISE = 0.02
"""Of the outputs' range: the mean effect of splits on rounding errors, at its worst."""
NEIGHBOURS = {"KNeighborsClassifier", "KNeighborsRegressor"}
_PARTS = (
    "steps",
    "transformer_list",
    "estimators_",
    "final_estimator_",
    "regressor_",
    "calibrated_classifiers_",
)
"""The attributes in which an estimator keeps fitted others."""


class NotConvertible(ValueError):
    """A step, or one of its settings, has no graph."""


def name_of(step: Any) -> str:
    return type(step).__name__


def by_name(converters: Mapping[str, Converter]) -> dict[str, Converter]:
    """Each key lists the classes that its converter serves."""
    return {name: each for names, each in converters.items() for name in names.split()}


def convert(converters: Mapping[str, Converter], step: Any, x: Value) -> Value:
    if name_of(step) not in converters:
        raise NotConvertible(f"{name_of(step)} has no ONNX graph")
    return converters[name_of(step)](step, x)


def chosen(options: Mapping[str, Any], step: Any, setting: str) -> Any:
    """The option for the value that a step's setting has."""
    if (value := getattr(step, setting)) not in options:
        raise NotConvertible(f"{name_of(step)} has no ONNX graph for {setting}={value!r}")
    return options[value]


def steps_of(step: Any) -> list[Any]:
    """The steps of nested pipelines, in one row."""
    if name_of(step) == "Pipeline":
        return [inner for _, each in step.steps for inner in steps_of(each)]
    return [] if step == "passthrough" else [step]


def within(model: Any) -> Iterator[Any]:
    """The estimator and all the fitted ones inside it."""
    if isinstance(model, list | tuple | np.ndarray):
        parts = list(model)
    elif name_of(model) == "_CalibratedClassifier":
        parts = [model.estimator]
    elif name_of(model) == "FixedThresholdClassifier":
        parts = [model.estimator_]
    else:
        yield model
        parts = [vars(model)[name] for name in _PARTS if name in getattr(model, "__dict__", ())]
    for part in parts:
        yield from within(part)


def probabilities(raw: Value, n_classes: int) -> Value:
    """From a score for each class or, with two, from the log-odds of the second."""
    return (concatenate([raw * 0, raw]) if n_classes == 2 else raw).op("Softmax", axis=1)


def normalised(x: Value) -> Value:
    return x / x.sum(1, keepdims=True)


def agree(got: np.ndarray, wanted: np.ndarray) -> bool:
    """Whether a graph's outputs are an estimator's, but for rounding."""
    tolerance = _TOLERANCE * np.ptp(wanted) + 1e-7 * np.abs(wanted).max()
    are_close = (np.abs(got - wanted) <= tolerance).reshape(len(wanted), -1).all(axis=1)
    return bool(are_close.mean() >= _AGREEING_SHARE)


def differ_by_chance(model: Any, got: np.ndarray, wanted: np.ndarray) -> bool:
    """Whether outputs that do not `agree` follow from choices that the model leaves to chance.

    Of neighbours that are equally near, a graph may take others. Histogram boosting may split
    values that differ only in how they were rounded.
    """
    names = set(map(name_of, within(model)))
    is_noise = np.abs(got - wanted).mean() < _NOISE * np.ptp(wanted)
    return bool(names & NEIGHBOURS or (is_noise and any("HistGradient" in each for each in names)))
