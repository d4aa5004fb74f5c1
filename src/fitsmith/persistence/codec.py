"""The parts from which a file's schema is declared, each with its encoder and decoder.

Encoding turns objects into the JSON values, arrays and bytes that an archive holds. Decoding
checks them against the schema and makes objects again. This package knows none of their classes,
so the caller passes `makers`: for each `Record`, the class or function that takes its attributes.
"""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any

Makers = Mapping["Record", Callable[..., Any]]
_REQUIRED: Any = object()
ABSENT: Any = object()
"""As a default: a dict's key that is left out of the dict when the file lacks it."""


class SchemaError(ValueError):
    """A value does not fit the schema. The message begins with the value's place."""

    def __init__(self, problem: str, place: tuple[Any, ...] = ()) -> None:
        super().__init__(f"{'.'.join(map(str, place)) or 'the content'} {problem}")
        self.problem, self.place = problem, place


class Codec(ABC):
    @abstractmethod
    def encode(self, value: Any) -> Any: ...

    @abstractmethod
    def decode(self, stored: Any, makers: Makers) -> Any: ...


Spec = Codec | type | UnionType
"""A type, such as `int | None`, stands for a value that is stored as it is."""


def encode(spec: Spec, value: Any) -> Any:
    return spec.encode(value) if isinstance(spec, Codec) else value


def decode(spec: Spec, stored: Any, makers: Makers, *place: Any) -> Any:
    try:
        if isinstance(spec, Codec):
            return spec.decode(stored, makers)
        if isinstance(stored, spec):
            return stored
        raise SchemaError(f"must be {getattr(spec, '__name__', spec)}, not {reprlib.repr(stored)}")
    except SchemaError as error:
        raise SchemaError(error.problem, (*place, *error.place)) from None


@dataclass(frozen=True)
class Key:
    """A key of a `Record` that needs more than a spec."""

    spec: Spec
    attribute: str = ""
    """Its name in the program, if that is not the key."""
    default: Any = _REQUIRED
    """A value that is stored by leaving the key out."""
    source: str = ""
    """The property or dotted path from which it is written, if that is not the attribute."""


class Record(Codec):
    """An object or a dict with a fixed set of keys. Without a maker, it is decoded as a dict."""

    def __init__(self, unstored: tuple[str, ...] = (), /, **keys: Spec | Key) -> None:
        """`unstored` names the attributes that are left out of the file on purpose."""
        self.keys = {name: key if isinstance(key, Key) else Key(key) for name, key in keys.items()}
        self.attributes = {name: key.attribute or name for name, key in self.keys.items()}
        self.known = {*self.attributes.values(), *unstored}

    def encode(self, value: Any) -> Any:
        if isinstance(value, dict) and (unknown := value.keys() - self.known):
            raise SchemaError(f"holds {sorted(unknown)}, which the file's schema does not list")
        stored = {}
        for name, key in self.keys.items():
            attribute = self.attributes[name]
            if not isinstance(value, dict):
                item = attrgetter(key.source or attribute)(value)
            else:
                item = value.get(attribute, ABSENT) if key.default is ABSENT else value[attribute]
            if not (item is key.default or (isinstance(item, str | int) and item == key.default)):
                stored[name] = encode(key.spec, item)
        return stored

    def decode(self, stored: Any, makers: Makers) -> Any:
        if unknown := decode(dict, stored, makers).keys() - self.keys.keys():
            raise SchemaError(f"has the unknown key {unknown.pop()!r}")
        values = {}
        for name, key in self.keys.items():
            if name in stored:
                values[self.attributes[name]] = decode(key.spec, stored[name], makers, name)
            elif key.default is _REQUIRED:
                raise SchemaError("is missing", (name,))
            elif key.default is not ABSENT:
                values[self.attributes[name]] = key.default
        return makers.get(self, dict)(**values)


class Row(Record):
    """A record that is stored as the list of its values, in the order of its keys."""

    def encode(self, value: Any) -> Any:
        return list(super().encode(value).values())

    def decode(self, stored: Any, makers: Makers) -> Any:
        if len(decode(list, stored, makers)) != len(self.keys):
            raise SchemaError(f"must have {len(self.keys)} values, not {len(stored)}")
        return super().decode(dict(zip(self.keys, stored, strict=True)), makers)


@dataclass(frozen=True)
class OneOf(Codec):
    """One of several records, chosen by the value under `tag`. A class knows its own tag."""

    tag: str
    records: dict[str, Record]

    def encode(self, value: Any) -> Any:
        tag = value[self.tag] if isinstance(value, dict) else getattr(value, self.tag)
        return {self.tag: tag} | self._record(tag).encode(value)

    def decode(self, stored: Any, makers: Makers) -> Any:
        rest = dict(decode(dict, stored, makers))
        record = self._record(tag := rest.pop(self.tag, None))
        value = record.decode(rest, makers)
        return value | {self.tag: tag} if isinstance(value, dict) else value

    def _record(self, tag: Any) -> Record:
        if tag not in self.records:
            listed = ", ".join(self.records)
            raise SchemaError(f"must be one of the schema's {listed}, not {tag!r}", (self.tag,))
        return self.records[tag]


@dataclass(frozen=True)
class ListOf(Codec):
    item: Spec
    container: type = list

    def encode(self, value: Any) -> Any:
        return [encode(self.item, item) for item in value]

    def decode(self, stored: Any, makers: Makers) -> Any:
        items = decode(list, stored, makers)
        # A column may have a million categories, so their types are checked all at once.
        if not set(map(type, items)) <= {self.item if isinstance(self.item, type) else None}:
            items = [decode(self.item, item, makers, at) for at, item in enumerate(items)]
        return self.container(items)


@dataclass(frozen=True)
class DictOf(Codec):
    """Values of one kind, under any names."""

    item: Spec

    def encode(self, value: Any) -> Any:
        return {name: encode(self.item, item) for name, item in value.items()}

    def decode(self, stored: Any, makers: Makers) -> Any:
        items = decode(dict, stored, makers).items()
        return {name: decode(self.item, item, makers, name) for name, item in items}


@dataclass(frozen=True)
class OrNone(Codec):
    spec: Codec
    plain: type | UnionType = NoneType
    """What is stored as it is, in place of a value of `spec`."""

    def encode(self, value: Any) -> Any:
        return value if isinstance(value, self.plain) else self.spec.encode(value)

    def decode(self, stored: Any, makers: Makers) -> Any:
        return stored if isinstance(stored, self.plain) else self.spec.decode(stored, makers)


@dataclass(frozen=True)
class Adapter(Codec):
    """A value that `write` turns into one that fits `spec`, and that `read` turns back."""

    spec: Spec
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]

    def encode(self, value: Any) -> Any:
        return encode(self.spec, self.write(value))

    def decode(self, stored: Any, makers: Makers) -> Any:
        return self.read(decode(self.spec, stored, makers))
