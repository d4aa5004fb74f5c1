"""Storing once an array that several parts of a model hold."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.persistence.codec import Codec, ListOf, Makers, Record

_REFERENCE = "shared_array"
_STORED = Record(arrays=ListOf(np.ndarray), content=object)


@dataclass(frozen=True)
class SharingArrays(Codec):
    """An array that recurs goes into a list, and `{"shared_array": position}` stands for it."""

    spec: Codec

    def encode(self, value: Any) -> Any:
        content, found = self.spec.encode(value), list[np.ndarray]()
        _mapped(content, found.append)
        uses = Counter(map(id, found))
        shared = {id(array): array for array in found if uses[id(array)] > 1}
        references = {key: {_REFERENCE: at} for at, key in enumerate(shared)}
        content = _mapped(content, lambda array: references.get(id(array), array))
        return {"arrays": list(shared.values()), "content": content}

    def decode(self, stored: Any, makers: Makers) -> Any:
        stored = _STORED.decode(stored, makers)

        def resolved(item: Any) -> Any:
            return stored["arrays"][item[_REFERENCE]] if isinstance(item, dict) else item

        return self.spec.decode(_mapped(stored["content"], resolved), makers)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """With each array and each reference changed."""
    if isinstance(value, np.ndarray) or (isinstance(value, dict) and value.keys() == {_REFERENCE}):
        return change(value)
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    return [_mapped(item, change) for item in value] if isinstance(value, list) else value
