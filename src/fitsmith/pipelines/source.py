"""Expressions as tidy Python source. Text is only ever written through `repr`."""

import math
from typing import Any

from fitsmith.pipelines.expressions import ALIASES, HOMES, Call, Function, Variable

_WIDTH = 88
_INDENT = "    "
_STANDARD_LIBRARY = ("csv", "operator", "re", "sys", "warnings")


class Source:
    """Gathers the imports and assignments of one script."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self.assignments: list[str] = []
        self._variables: dict[str, str] = {}
        self._imports: dict[str, set[str]] = {}

    def assign(self, label: str, value: Any) -> str:
        """The variable that holds `value`. It is defined once, after those that it needs."""
        key = repr((label, value))
        if key not in self._variables:
            name, number = label, 1
            while name in self._variables.values():
                name = f"{label}_{(number := number + 1)}"
            self._variables[key] = name
            self.assignments.append(self.lines(value, f"{name} = "))
        return self._variables[key]

    def need(self, module: str, name: str = "") -> None:
        """Import a name from a module, or else the module."""
        self._imports.setdefault(module, set()).add(name)

    def imports(self) -> str:
        aliases = {module: f" as {alias}" for alias, module in ALIASES.items()}
        groups: dict[bool, list[str]] = {True: [], False: []}
        for module, names in sorted(self._imports.items(), key=lambda i: ("" not in i[1], i[0])):
            listed = sorted(names, key=lambda name: (not name.isupper(), name))
            line = f"from {module} import {', '.join(listed)}"
            if "" in names:
                line = f"import {module}{aliases.get(module, '')}"
            elif len(line) > _WIDTH:
                line = f"from {module} import (\n{''.join(f'    {n},{chr(10)}' for n in listed)})"
            groups[module in _STANDARD_LIBRARY].append(line)
        return "\n\n".join("\n".join(group) for group in groups.values())

    def lines(self, value: Any, before: str = "", after: str = "", indent: str = "") -> str:
        """On one line if it fits, and otherwise with a line for each part."""
        line = f"{indent}{before}{self._flat(value)}{after}"
        opening, parts, closing = self._parts(value)
        if len(line) <= _WIDTH or not parts:
            return line
        if isinstance(value, Call) and not value.options and len(parts) == 1:
            return self.lines(parts[0][1], before + opening, closing + after, indent)
        inner = indent + _INDENT
        body = [self.lines(part, prefix, ",", inner) for prefix, part in parts]
        if all(isinstance(part, str | int | float) for _, part in parts):
            body = _packed(body)
        return "\n".join([indent + before + opening, *body, indent + closing + after])

    def _flat(self, value: Any) -> str:
        opening, parts, closing = self._parts(value)
        comma = "," if isinstance(value, tuple) and len(value) == 1 else ""
        return opening + ", ".join(p + self._flat(part) for p, part in parts) + comma + closing

    def _parts(self, value: Any) -> tuple[str, list[tuple[str, Any]], str]:
        """What opens a value, each part with what stands before it, and what closes it."""
        match value:
            case Call(name, arguments, options):
                parts = [("", a) for a in arguments] + [(f"{k}=", v) for k, v in options.items()]
                return f"{self._name(name)}(", parts, ")"
            case Function(name):
                return self._name(name), [], ""
            case Variable(label, inner):
                return self.assign(label, inner), [], ""
            case list() if len(value) > 5 and repr(value) == repr(list(range(len(value)))):
                return f"list(range({len(value)}))", [], ""
            case list():
                return "[", [("", item) for item in value], "]"
            case tuple():
                return "(", [("", item) for item in value], ")"
            case dict():
                return "{", [(f"{literal(key)}: ", item) for key, item in value.items()], "}"
        return literal(value), [], ""

    def _name(self, name: str) -> str:
        self.used.add(name)
        if HOMES.get(name, "builtins") != "builtins":
            self.need(HOMES[name], "" if "." in name else name)
        return name


def literal(value: str | float | None) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, float) and abs(value) >= 1e6 and float(f"{value:g}") == value:
        return f"{value:g}"
    if not isinstance(value, str) or '"' in value or "'" in value:
        return repr(value)
    if "\\" in value and value.isprintable() and not value.endswith("\\"):
        return f'r"{value}"'
    return f'"{repr(value)[1:-1]}"'


def _packed(lines: list[str]) -> list[str]:
    packed = lines[:1]
    for line in lines[1:]:
        joined = f"{packed[-1]} {line.lstrip()}"
        packed[-1:] = [joined] if len(joined) <= _WIDTH else [packed[-1], line]
    return packed
