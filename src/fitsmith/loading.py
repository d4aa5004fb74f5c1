"""Opening a model file of any family."""

import os
from typing import Any

import fitsmith
from fitsmith.archive import read_archive
from fitsmith.estimators.model import KIND, VERSION

_PREFIXES = {"table": "Auto", "pipeline": "Pipeline", "image": "Image"}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a saved model as the estimator that saved it. No code from the file is run."""
    return read_archive(path, KIND, VERSION, _restore)


def _restore(contents: dict[str, Any]) -> Any:
    ((family, content),) = contents.items()
    task = "Regressor" if "classes" not in content["target"] else "Classifier"
    kind = getattr(fitsmith, _PREFIXES[family] + task)  # imports only that family
    estimator = kind(**content["settings"])
    estimator._adopt(kind._model_class.restore(content))
    return estimator
