"""Pickles that a fresh interpreter can load."""

import io
import sys
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle


@cache
def _importable(name: str) -> bool:
    """Whether a new process would find this module, whatever `sys.modules` holds here."""
    package = name.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


class _Pickler(cloudpickle.Pickler):
    """Sends by value the code of modules loaded from a path, as test runners and plug-ins are."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.registered: list[ModuleType] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, FunctionType | type):
            module = sys.modules.get(obj.__module__)
            if (
                module is not None
                and str(getattr(module, "__file__", "")).endswith(".py")
                and not _importable(module.__name__)
                and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
            ):
                cloudpickle.register_pickle_by_value(module)
                self.registered.append(module)
        return super().reducer_override(obj)


def dumps(value: Any) -> bytes:
    """Pickle anything, lambdas and notebook functions included."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(value)
    finally:
        for module in pickler.registered:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()
