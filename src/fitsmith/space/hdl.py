"""Reads a space: UltraOpt's HDL format, with parameter objects allowed wherever a leaf is."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

from fitsmith.space.parameters import Choice, Float, Int, Parameter
from fitsmith.space.rules import Clause, Namespace, SpaceColumn

# These refuse a runaway file quickly, such as YAML whose aliases refer to each other.
MAX_DEPTH = 32
MAX_KEYS = 10_000
SELECTOR = "__choice__"
CHOICE_SUFFIX = "(choice)"
_RULES = ("__condition", "__activate", "__forbidden")
_RANGES = [
    f"{kind}{q}{log}uniform" for kind in ("", "int_") for q in ("", "q") for log in ("", "log")
]
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


def read_file(path: Path) -> Any:
    """The contents of a JSON or YAML file."""
    # YAML 1.2, in which 1e-4 is a number and `no` is a word.
    from ruamel.yaml import YAML, YAMLError

    suffix = path.suffix.lower()
    if suffix not in (".json", ".yaml", ".yml"):
        raise ValueError(f"A space file must end in .json, .yaml or .yml, got {str(path)!r}")
    load: Any = json.loads if suffix == ".json" else YAML(typ="safe", pure=True).load
    try:
        return load(path.read_bytes())
    except RecursionError:
        raise ValueError(f"Cannot read the space in {path}: {_TOO_DEEP}") from None
    except (ValueError, YAMLError) as error:
        raise ValueError(f"Cannot read the space in {path}: {error}") from None


def join(path: str, key: object) -> str:
    return f"{path}:{key}" if path else str(key)


class _BadSpace(ValueError):
    """An error that already names its key."""


@contextmanager
def _at(path: str) -> Iterator[None]:
    try:
        yield
    except _BadSpace:
        raise
    except (ValueError, OverflowError) as error:
        raise _BadSpace(f"Bad space at '{path}': {error}") from None


class Parser:
    """Turns a spec into `columns`, `forbidden` conjunctions and the `root` namespace."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.columns: list[SpaceColumn] = []
        self.forbidden: list[list[Clause]] = []
        self._keys = 0
        self._flat_keys: set[str] = set()
        self.root = self._namespace(spec, "", is_choice=False, depth=1)
        self._inherit(self.root, [])

    def _namespace(self, spec: Any, path: str, is_choice: bool, depth: int) -> Namespace:
        if not _is_namespace(spec):
            raise ValueError(f"must be a dict of sub-dicts, got {spec!r}")
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        namespace = Namespace()
        branches: list[str] = []
        if is_choice:
            branches = [_name(k) for k, v in spec.items() if k not in _RULES and _is_branch(v)]
            if not branches:
                raise ValueError(f"a choice needs at least one sub-dict, got {spec!r}")
            namespace.selector = self._column(join(path, SELECTOR), Choice(branches))
        for key, value in spec.items():
            if key in _RULES:
                continue
            with _at(join(path, key)):
                name = _name(key)
                if name.endswith(")") and name not in branches and _is_namespace(value):
                    raise ValueError(f"the only suffix for a dict is {CHOICE_SUFFIX}")
                if name in namespace.members:
                    raise ValueError(f"the name {name!r} is used twice")
                if name in branches and value is None:  # a bare `name:` in YAML
                    value = {}
                member = self._member(value, join(path, name), name != key, depth)
                if isinstance(member, Namespace) and namespace.selector is not None:
                    member.conditions.append((namespace.selector, (float(branches.index(name)),)))
                namespace.members[name] = member
        readers = (self._conditions, self._activations, self._bans)
        for key, read in zip(_RULES, readers, strict=True):
            if key in spec:
                with _at(join(path, key)):
                    read(spec[key], namespace)
        return namespace

    def _member(self, value: Any, path: str, is_choice: bool, depth: int) -> int | Namespace:
        self._keys += 1
        if self._keys > MAX_KEYS:
            raise ValueError(f"a space may have at most {MAX_KEYS:,} keys")
        if is_choice or _is_namespace(value):
            return self._namespace(value, path, is_choice, depth + 1)
        if isinstance(value, Mapping):
            value = _leaf(value)
        return self._column(path, value if isinstance(value, Parameter) else Choice([value]))

    def _column(self, name: str, parameter: Parameter) -> int:
        if name in self._flat_keys:
            raise ValueError(f"the flat key {name!r} is used twice")
        self._flat_keys.add(name)
        self.columns.append(SpaceColumn(name, parameter))
        return len(self.columns) - 1

    def _conditions(self, rules: Any, namespace: Namespace) -> None:
        for rule in _dicts(rules):
            if set(rule) != {"_child", "_parent", "_values"}:
                raise ValueError(f"each needs _child, _parent and _values, got {rule!r}")
            clause = self._clause(namespace, rule["_parent"], rule["_values"])
            self._restrict(namespace, rule["_child"], clause)

    def _activations(self, rules: Any, namespace: Namespace) -> None:
        if not isinstance(rules, Mapping) or not all(
            isinstance(r, Mapping) for r in rules.values()
        ):
            raise ValueError(f"must be {{parent: {{value: [children]}}}}, got {rules!r}")
        for parent, children_of in rules.items():
            parameter = self.columns[_column_of(namespace, parent)].parameter
            for key, children in children_of.items():
                for child in children if isinstance(children, list | tuple) else [children]:
                    clause = self._clause(namespace, parent, [_unquoted(key, parameter)])
                    self._restrict(namespace, child, clause)

    def _bans(self, rules: Any, namespace: Namespace) -> None:
        for rule in _dicts(rules):
            self.forbidden.append([self._clause(namespace, *item) for item in rule.items()])

    def _clause(self, namespace: Namespace, name: Any, values: Any) -> Clause:
        index = _column_of(namespace, name)
        parameter = self.columns[index].parameter
        if not isinstance(values, list | tuple) or (
            isinstance(values, tuple) and _accepts(parameter, values)
        ):
            values = [values]
        if not values:
            raise ValueError(f"{name!r} needs at least one value, got none")
        try:
            return index, tuple(sorted({parameter.encode(value) for value in values}))
        except ValueError as error:
            raise ValueError(f"{name!r} {error}") from None

    def _restrict(self, namespace: Namespace, name: Any, clause: Clause) -> None:
        child = _sibling(namespace, name)
        if isinstance(child, Namespace) and namespace.selector is not None:
            raise ValueError(f"{name!r} is a branch, which only its choice can make active")
        conditions = (child if isinstance(child, Namespace) else self.columns[child]).conditions
        # A parent has one value at a time, so its rules for one child are alternatives.
        parent, codes = clause
        merged = dict(conditions)
        merged[parent] = tuple(sorted({*codes, *merged.get(parent, ())}))
        conditions[:] = merged.items()

    def _inherit(self, namespace: Namespace, conditions: list[Clause]) -> None:
        conditions = conditions + namespace.conditions
        for member in (namespace.selector, *namespace.members.values()):
            if isinstance(member, Namespace):
                self._inherit(member, conditions)
            elif member is not None:
                self.columns[member].conditions[:0] = conditions


def _name(key: Any) -> str:
    if not isinstance(key, str) or not key.removesuffix(CHOICE_SUFFIX):
        raise ValueError(f"a name must be text that is not empty, got {key!r}")
    if key.startswith("__"):
        raise ValueError(f"only {', '.join(_RULES)} may start with '__', got {key!r}")
    return key.removesuffix(CHOICE_SUFFIX)


def _is_namespace(value: Any) -> bool:
    return isinstance(value, Mapping) and "_type" not in value and "_value" not in value


def _is_branch(value: Any) -> bool:
    return value is None or _is_namespace(value)


def _leaf(leaf: Mapping[str, Any]) -> Parameter:
    if not {"_type", "_value"} <= set(leaf) <= {"_type", "_value", "_default"}:
        raise ValueError(f"needs _type, _value and optionally _default, got the keys {list(leaf)}")
    kind, value, default = leaf["_type"], leaf["_value"], leaf.get("_default", ...)
    if kind in ("choice", "ordinal"):
        ordered = kind == "ordinal"
        if default is None and not _accepts(Choice(value), None):
            default = ...
        return Choice(value, ordered, default)
    if kind not in _RANGES:
        raise ValueError(f"_type must be choice, ordinal, {', '.join(_RANGES)}, got {kind!r}")
    stepped = "q" in kind
    if not isinstance(value, list | tuple) or not 2 <= len(value) <= 2 + stepped:
        shape = "[low, high, q] or [low, high]" if stepped else "[low, high]"
        raise ValueError(f"_value of {kind} must be {shape}, got {value!r}")
    make: type[Float] = Int if kind.startswith("int_") else Float
    low, high, step = value[0], value[1], value[2] if len(value) == 3 else None
    if stepped and step is None and kind != "int_qloguniform":
        step = _common_step(make(low, high))
    return make(low, high, "log" in kind, step, None if default is ... else default)


def _common_step(bounds: Float) -> float | None:
    """UltraOpt's step when q is left out: the greatest common divisor of the bounds."""
    low, high = Fraction(repr(bounds.low)), Fraction(repr(bounds.high))
    if low == 0 or high == 0:  # that step would allow only the two bounds
        return None
    scale = math.lcm(low.denominator, high.denominator)
    return math.gcd(int(low * scale), int(high * scale)) / scale


def _dicts(rules: Any) -> list[Mapping[str, Any]]:
    if isinstance(rules, list | tuple) and all(isinstance(r, Mapping) and r for r in rules):
        return list(rules)
    raise ValueError(f"must be a list of dicts that are not empty, got {rules!r}")


def _sibling(namespace: Namespace, name: Any) -> int | Namespace:
    if name == SELECTOR and namespace.selector is not None:
        return namespace.selector
    member = namespace.members.get(str(name).removesuffix(CHOICE_SUFFIX))
    if member is None:
        raise ValueError(f"{name!r} is not among the siblings {list(namespace.members)}")
    return member


def _column_of(namespace: Namespace, name: Any) -> int:
    member = _sibling(namespace, name)
    index = member.selector if isinstance(member, Namespace) else member
    if index is None:
        raise ValueError(f"{name!r} is a namespace, which has no value")
    return index


def _accepts(parameter: Parameter, value: Any) -> bool:
    try:
        parameter.encode(value)
    except ValueError:
        return False
    return True


def _unquoted(key: Any, parameter: Parameter) -> Any:
    """The value that a key stands for: in JSON, true and 3 can be keys only as text."""
    if not isinstance(key, str) or _accepts(parameter, key):
        return key
    try:
        return json.loads("null" if key == "None" else key.lower())
    except ValueError:
        return key
