"""Writing a model as one ONNX graph, which is first checked against the model itself."""

import datetime as dt
import json
import os
import warnings
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from fitsmith.data.words import listing, nearest_hint
from fitsmith.estimators.quantiles import quantiles_of
from fitsmith.evaluation.blend import choose_labels
from fitsmith.evaluation.graphs import label_codes
from fitsmith.graph import Graph, Session, Value, concatenate
from fitsmith.graph.builder import RESERVED_PREFIX
from fitsmith.persistence.atomic import atomic_write, check_writable
from fitsmith.persistence.file_kinds import ONNX
from fitsmith.version import __version__

if TYPE_CHECKING:
    from fitsmith.estimators.model import Model

PREDICTION, PROBABILITIES, QUANTILES = "prediction", "probabilities", "quantiles"
TOLERANCE = 1e-4
_MOST_DIFFERING = 0.005
"""Of the probe rows. Rounding can take a row to the other side of a tree's threshold."""


def export_onnx(
    model: "Model", path: str | os.PathLike[str], rename: Mapping[str, str] | None = None
) -> None:
    check_writable(path, ONNX)
    names = _input_names(model, rename or {})
    content = onnx_graph(model.private(), names)
    _check(model, Session(content), names)
    model.warn_of_disclosures(path)
    with atomic_write(path) as file:
        file.write(content)


def onnx_graph(model: "Model", names: Mapping[str, str]) -> bytes:
    graph, classes = Graph(), model.target.classes
    outputs = model.graph(graph, names)
    kinds = {names[name]: kind for name, kind in model.graph_inputs().items()}
    metadata = {"columns": json.dumps(kinds, ensure_ascii=False)}
    if model.target.task.has_several_targets:
        metadata |= _add_targets(graph, model, outputs)
    elif model.quantiles:
        graph.output(PREDICTION, outputs[:, 0], ["rows"])
        graph.output(QUANTILES, outputs[:, 1:], ["rows", len(model.quantiles.levels)])
        metadata["quantiles"] = json.dumps(model.quantiles.levels)
    elif classes is None:
        graph.output(PREDICTION, outputs, ["rows"])
    else:
        labels = onnx_labels(classes)
        codes = label_codes(outputs, model.class_weights)
        graph.output(PREDICTION, graph.constant(labels)[codes], ["rows"])
        graph.output(PROBABILITIES, outputs, ["rows", len(classes)])
        metadata["classes"] = json.dumps(labels.tolist(), ensure_ascii=False)
    return graph.to_bytes(metadata | {"fitsmith": __version__})


def _add_targets(graph: Graph, model: "Model", outputs: Value) -> dict[str, str]:
    """Outputs of rows x targets. Gives their metadata."""
    parts = model.per_target
    shape: list[int | str] = ["rows", len(parts)]
    metadata = {"targets": json.dumps([part.target.name for part in parts], ensure_ascii=False)}
    if model.target.task.is_regression:
        graph.output(PREDICTION, outputs, shape)
        return metadata
    labels, codes = _labels_by_target(model), []
    for at, part in enumerate(parts):
        own = concatenate([1 - outputs[:, at : at + 1], outputs[:, at : at + 1]])
        codes.append((label_codes(own, part.class_weights) + 2 * at).reshape(-1, 1))
    graph.output(PREDICTION, graph.constant(labels.ravel())[concatenate(codes)], shape)
    graph.output(PROBABILITIES, outputs, shape)
    return metadata | {"classes": json.dumps(labels.tolist(), ensure_ascii=False)}


def _labels_by_target(model: "Model") -> np.ndarray:
    """Targets x classes, all of one type."""
    labels = [
        label for part in model.per_target for label in pd.Index(part.target.classes).tolist()
    ]
    return onnx_labels(np.array(labels, object)).reshape(len(model.per_target), -1)


def onnx_labels(classes: np.ndarray) -> np.ndarray:
    """Booleans, int64 or float64 if all the labels are such, dates as seconds, or else strings."""
    labels = pd.Index(classes).tolist()
    if all(isinstance(label, bool) for label in labels):
        return np.array(labels, bool)
    if all(isinstance(label, int) for label in labels):
        if -(2**63) <= min(labels) <= max(labels) < 2**63:
            return np.array(labels, np.int64)
    elif all(isinstance(label, int | float | Decimal) for label in labels):
        return np.array(labels, np.float64)
    elif all(isinstance(label, dt.date) for label in labels):
        return np.array([pd.Timestamp(label).timestamp() for label in labels])
    texts = [x.decode(errors="backslashreplace") if isinstance(x, bytes) else x for x in labels]
    return np.array(list(map(str, texts)), object)


def _input_names(model: "Model", rename: Mapping[str, str]) -> dict[str, str]:
    names = {name: rename.get(name, name) for name in model.graph_inputs()}
    for name in rename.keys() - names.keys():
        raise ValueError(f"The model has no input {name!r} to rename.{nearest_hint(name, names)}")
    outputs = [PREDICTION, *[PROBABILITIES] * model.target.task.is_classification]
    outputs += [QUANTILES] if model.quantiles else []
    for column, name in names.items():
        if not name or "\0" in name or name in outputs or name.startswith(RESERVED_PREFIX):
            reason = "an output has that name" if name in outputs else "the name is not allowed"
            raise ValueError(
                f"Column {column!r} cannot be the ONNX input {name!r}, since {reason}. Give the "
                f"input another, with rename={{{column!r}: 'NAME'}} or --rename '{column}=NAME'."
            )
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise ValueError(f"More than one input would be named {listing(repeated)}.")
    return names


def _check(model: "Model", session: Session, names: Mapping[str, str]) -> None:
    X, inputs = model.probe_rows()
    with warnings.catch_warnings(action="ignore"):  # made-up rows are unlike the training rows
        expected = model.probe_outputs(X)
        table = cast(Any, model).schema.read(X) if model.quantiles else None
        quantiles = None if table is None else quantiles_of(model, expected, table)
    found = session.run({names[name]: values for name, values in inputs.items()})
    if model.target.classes is None:
        pairs = zip(model.split(found[PREDICTION]), model.split(expected), strict=True)
        differs = np.any([differing_rows(*pair) for pair in pairs], axis=0)
    else:
        differs = differing_rows(found[PROBABILITIES], expected)
        # Of the graph's own probabilities, as rounding may decide between two equal ones.
        own = model.per_target, model.split(found[PROBABILITIES]), _labels_by_target(model)
        predicted = found[PREDICTION].reshape(len(expected), -1).T
        for part, probabilities, labels, given in zip(*own, predicted, strict=True):
            differs |= given != labels[choose_labels(probabilities, part.class_weights)]
    if quantiles is not None:
        differs |= (
            differing_rows(found[QUANTILES].ravel(), quantiles.ravel())
            .reshape(quantiles.shape)
            .any(axis=1)
        )
    if differs.mean() > _MOST_DIFFERING:
        raise ValueError(
            f"The ONNX graph differs from the model on {differs.sum():,} of {len(differs):,} test "
            "rows, so it was not written. Use the model file, or `fitsmith serve`."
        )


def differing_rows(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Probabilities are compared as they are. Values are, relative to their size or the usual."""
    if expected.ndim == 2:
        return ~(abs(found - expected) <= TOLERANCE).all(axis=1)
    return ~np.isclose(found, expected, TOLERANCE, TOLERANCE * np.median(abs(expected)))
