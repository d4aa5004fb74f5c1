"""Opening a model file of any family."""

import os
from importlib import import_module
from typing import Any

import fitsmith
from fitsmith.estimators.model import KIND, VERSION, Model
from fitsmith.persistence.archive import read_archive

_FAMILIES = {
    "table": ("tabular", "TableModel", "Auto"),
    "pipeline": ("pipelines", "PipelineModel", "Pipeline"),
    "image": ("vision", "ImageModel", "Image"),
}
"""The package, the model's class, and how its estimators' names begin."""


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
    return read_archive(path, KIND, VERSION, lambda contents: _estimator_of(_restore(contents)))


def load_model(path: str | os.PathLike[str]) -> Model:
    """The model alone, which spares importing an estimator and all that it could fit."""
    return read_archive(path, KIND, VERSION, _restore)


def _restore(contents: dict[str, Any]) -> Model:
    ((family, content),) = contents.items()
    package, name, _ = _FAMILIES[family]
    return getattr(import_module(f"fitsmith.{package}.model"), name).restore(content)


def _estimator_of(model: Model) -> Any:
    task = "Classifier" if model.target.n_classes else "Regressor"
    estimator = getattr(fitsmith, _FAMILIES[model.family][2] + task)(**model.settings)
    estimator._adopt(model)
    return estimator
