"""Makes the scikit-learn objects that an expression describes."""

from collections.abc import Callable
from functools import reduce
from importlib import import_module
from operator import methodcaller
from typing import Any

from sklearn.preprocessing import FunctionTransformer

from fitsmith.pipelines.expressions import ALIASES, HOMES, Call, Function, Variable


def step(function: Callable, **options: Any) -> FunctionTransformer:
    return FunctionTransformer(function, kw_args=options, feature_names_out="one-to-one")


def method(name: str, *arguments: Any, **options: Any) -> FunctionTransformer:
    return step(methodcaller(name, *arguments, **options))


def after_predicting(function: Callable, **options: Any) -> FunctionTransformer:
    return FunctionTransformer(None, function, check_inverse=False, inv_kw_args=options)


def _find(name: str, module: str) -> Any:
    path = [part for part in name.split(".") if part not in ALIASES]
    return reduce(getattr, path, import_module(module))


HELPERS: dict[str, Any] = {"step": step, "method": method, "after_predicting": after_predicting}
"""A script defines these for itself. What they return holds nothing of this package."""
_OBJECTS = {name: _find(name, module) for name, module in HOMES.items()} | HELPERS


def build(expression: Any) -> Any:
    """The unfitted object."""
    match expression:
        case Call(name, arguments, options):
            return _OBJECTS[name](*build(arguments), **build(options))
        case Function(name):
            return _OBJECTS[name]
        case Variable(_, value):
            return build(value)
        case list() | tuple():
            return type(expression)(map(build, expression))
        case dict():
            return {key: build(value) for key, value in expression.items()}
    return expression
