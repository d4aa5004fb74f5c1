"""Opening a model file of any family."""

import os
from importlib import import_module
from typing import Any, cast

from fitsmith.estimators.model import Model
from fitsmith.persistence.archive import read_archive
from fitsmith.persistence.codec import decode
from fitsmith.persistence.migrations import upgrade
from fitsmith.persistence.model_schema import FAMILIES, KIND, VERSION

_FAMILIES = {
    "table": ("tabular", "tabular.estimators", "Auto"),
    "targets": ("tabular.several", "tabular.estimators", "Auto"),
    "pipeline": ("pipelines", "pipelines.estimators", "Pipeline"),
    "image": ("vision", "vision.estimator", "Image"),
    "image_targets": ("vision", "vision.estimator", "Image"),
}
"""The model's package, the module of its estimators, and how their names begin."""


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model. No code from the file is run.

    Parameters
    ----------
    path : path-like
        A file that `save` or `fitsmith fit` wrote.

    Returns
    -------
    estimator
        A fitted estimator of the class that saved it.
    """
    return read_archive(path, KIND, VERSION, lambda *read: _estimator_of(_restore(*read)))


def load_model(path: str | os.PathLike[str]) -> Model:
    """The model alone, which spares importing an estimator and all that it could fit."""
    return read_archive(path, KIND, VERSION, _restore)


def _restore(contents: dict[str, Any], version: int) -> Model:
    ((family, content),) = contents.items()
    upgrade(family, content, version, _flatten_booster, _aggregate)
    makers = import_module(f"fitsmith.{_FAMILIES[family][0]}.model").MAKERS
    return decode(FAMILIES[family], content, makers, family)


def _flatten_booster(learner: str, model: bytes, outputs: int) -> dict[str, Any]:
    from fitsmith.learners import LEARNERS

    return cast(Any, LEARNERS[learner]).flatten(model, outputs)


def _aggregate(*sample: Any) -> dict[str, Any]:
    from fitsmith.estimators.validation import aggregate_stored_sample

    return aggregate_stored_sample(*sample)


def _estimator_of(model: Model) -> Any:
    _, module, start = _FAMILIES[model.family]
    name = start + model.target.task.estimator_suffix
    estimator = getattr(import_module(f"fitsmith.{module}"), name)(**model.settings)
    estimator._adopt(model)
    return estimator
