"""AutoML for tables, and the hyperparameter optimiser under it."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the optimiser and `--help` never pay for the learners.
_HOMES = {
    "AutoClassifier": "automl.estimators",
    "AutoRegressor": "automl.estimators",
    "load": "automl.estimators",
    "read_table": "tables.files",
    "SearchCV": "automl.search_cv",
    "Study": "study",
    "fmin": "study",
    "Trial": "study",
    "TrialsFailed": "study",
    "AsyncHalving": "study",
    "Hyperband": "study",
    "SuccessiveHalving": "study",
    "Choice": "space",
    "Float": "space",
    "Int": "space",
    "Space": "space",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fitsmith' has no attribute {name!r}")
    return getattr(import_module(f"fitsmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
