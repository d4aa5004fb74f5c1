"""A space as a study's file holds it, and back."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from fitsmith.report.parameters import Parameters
from fitsmith.space import Choice, Cube, Float, Int, Space
from fitsmith.space.hdl import SELECTOR
from fitsmith.space.parameters import label
from fitsmith.space.rules import Namespace, Rules, SpaceColumn


class OptionText(str):
    """Stands for an option, such as a function, of which a file has only the text."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def details_of(space: Space) -> dict[str, Any]:
    """What `Space.describe` leaves out: the nesting, the defaults and options such as tuples."""
    details: dict[str, Any] = {}
    for index, path in _paths(space._root, []):
        parameter = space.columns[index].parameter
        entry = details[space.names[index]] = {"path": path}
        if parameter.has_default:
            entry["default"] = parameter.encode(parameter.default)
        if isinstance(parameter, Choice) and any(label(o) is not o for o in parameter.options):
            entry["options"] = list(map(_tagged, parameter.options))
    return details


def restored_space(described: Mapping[str, Any], details: Mapping[str, Any] | None) -> Space:
    """Format 1 has no `details`."""
    plain, root, columns = plain_space(described), Namespace(), []
    for index, (name, entry) in enumerate(described.items()):
        detail = (details or {}).get(name, {"path": name.split(":"), "is_guessed": True})
        parameter = _restored_parameter(entry, detail)
        columns.append(SpaceColumn(name, parameter, plain.conditions[index]))
        *outer, last = detail["path"]
        namespace = root
        for part in outer:
            inner = namespace.members.setdefault(part, Namespace())
            assert isinstance(inner, Namespace)
            namespace = inner
        if last != SELECTOR:
            namespace.members[last] = index
            continue
        namespace.selector = index
        for code, branch in enumerate(entry["options"]):
            namespace.members[branch] = Namespace(conditions=[(index, (float(code),))])
    _restore_conditions(root, columns)
    bans = {tuple(ban): ban for index in range(len(columns)) for ban in plain.forbidden(index)}
    space = object.__new__(Space)
    space._assemble(columns, root, list(bans.values()))
    return space


def options_lost(space: Space) -> list[str]:
    """The parameters of a restored space whose options are only text."""
    choices = {c.name: c.parameter for c in space.columns if isinstance(c.parameter, Choice)}
    return [n for n, c in choices.items() if any(isinstance(o, OptionText) for o in c.options)]


def plain_space(described: Mapping[str, Any]) -> Parameters:
    sizes = [_parameter(entry).size for entry in described.values()]
    return Parameters(described, [index for index, size in enumerate(sizes) if size > 1])


def cube_of(space: Parameters) -> Cube:
    """Its axes are `space.varying`. Forbidden combinations are left in."""
    columns = [
        SpaceColumn(name, _parameter(entry), space.conditions[index])
        for index, (name, entry) in enumerate(zip(space.names, space.entries, strict=True))
    ]
    return Cube(columns, Rules(columns, []))


def _parameter(entry: Mapping[str, Any]) -> Float | Choice:
    if entry["type"] == "choice":
        return Choice(range(len(entry["options"])), entry["ordered"])
    kind = Int if entry["type"] == "int" else Float
    return kind(entry["low"], entry["high"], entry["log"], entry["step"])


def _restored_parameter(entry: Mapping[str, Any], detail: Mapping[str, Any]) -> Float | Choice:
    parameter = _parameter(entry)
    if isinstance(parameter, Choice):
        labels = entry["options"]
        tagged = detail.get("options") or [
            {"text": text} if "is_guessed" in detail and _is_printed_object(text, labels) else text
            for text in labels
        ]
        parameter = Choice(map(_untagged, tagged), entry["ordered"])
    if "default" in detail:
        parameter.default, parameter.has_default = parameter.decode(detail["default"]), True
    return parameter


def _is_printed_object(option: Any, labels: list[Any]) -> bool:
    """Format 1 does not tell a tuple, say, from text that looks like one."""
    return isinstance(option, str) and (option.endswith((*")]}>",)) or labels.count(option) > 1)


def _paths(namespace: Namespace, path: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The position of each parameter in a namespace, and the keys that lead to it."""
    if namespace.selector is not None:
        yield namespace.selector, [*path, SELECTOR]
    for name, member in namespace.members.items():
        if isinstance(member, Namespace):
            yield from _paths(member, [*path, name])
        else:
            yield member, [*path, name]


def _restore_conditions(namespace: Namespace, columns: list[SpaceColumn]) -> None:
    """A namespace has the conditions that all its parameters share."""
    if inside := [set(columns[index].conditions) for index, _ in _paths(namespace, [])]:
        namespace.conditions = list(set.intersection(*inside))
    for member in namespace.members.values():
        if isinstance(member, Namespace):
            _restore_conditions(member, columns)


def _tagged(option: Any) -> Any:
    with suppress(TypeError):
        return _as_json(option)
    return {"text": label(option)}


def _as_json(value: Any) -> Any:
    if type(value) in (list, tuple, dict):
        items = value.items() if isinstance(value, dict) else value
        return {type(value).__name__: list(map(_as_json, items))}
    if label(value) is value:
        return value
    if type(value) is float:
        return {"float": repr(value)}
    raise TypeError


def _untagged(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    kinds = {"list": list, "tuple": tuple, "dict": dict, "float": float, "text": OptionText}
    return kinds[tag](map(_untagged, content) if isinstance(content, list) else content)
