"""Pickles that a fresh interpreter can load, and what code a pickle would bring along."""

import io
import pickle
import sys
from collections.abc import Container
from functools import cache
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import cloudpickle


def _importable(module: ModuleType) -> bool:
    """Whether a new process may import this module by name."""
    # Still being imported, it is what started this work: importing it would start it again.
    loading = getattr(module.__spec__, "_initializing", False)
    return not loading and _found_by_name(module.__name__, str(module.__file__))


@cache
def _found_by_name(name: str, file: str) -> bool:
    specs = (finder.find_spec(name.partition(".")[0], None) for finder in sys.meta_path)
    if (spec := next(filter(None, specs), None)) is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return spec.origin == "frozen" or any(
        Path(file).resolve().is_relative_to(Path(place).resolve()) for place in places
    )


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
                and not _importable(module)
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


def dumps_shared(shared: Any) -> bytes:
    try:
        return dumps(shared)
    except Exception as error:
        raise TypeError(
            f"the work cannot be sent to a worker process ({error}). Open files, locks and "
            "connections inside the function that uses them, or run one job with no time limit"
        ) from error


def uses_only(packages: Container[str], value: Any) -> bool:
    """Whether every class and function that `value` holds comes from one of `packages`."""

    class Inspector(pickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            home = obj if isinstance(obj, FunctionType | BuiltinFunctionType | type) else type(obj)
            if (home.__module__ or "builtins").partition(".")[0] not in packages:
                raise pickle.PicklingError
            return NotImplemented

    try:
        # With a callback, arrays are handed over instead of copied.
        Inspector(io.BytesIO(), protocol=5, buffer_callback=lambda _: None).dump(value)
    except Exception:  # also whatever does not pickle by name, such as a lambda
        return False
    return True
