"""A space, and one of its configs, as trees."""

import math
from dataclasses import dataclass, field

import numpy as np

from fitsmith.report.figures import Tree, TreeItem
from fitsmith.report.parameters import SELECTOR, Clause, Parameters
from fitsmith.report.text import number, shortened
from fitsmith.runtime.printing import counted

_MAX_OPTIONS = 12


@dataclass
class _Namespace:
    """A namespace, found again from the flat keys."""

    members: dict[tuple[str, bool], "int | _Namespace"] = field(default_factory=dict)
    """By name, and by whether it is a group."""
    selector: int | None = None

    def group(self, name: str) -> "_Namespace":
        found = self.members.setdefault((name, True), _Namespace())
        assert isinstance(found, _Namespace)
        return found


def space_tree(space: Parameters) -> Tree:
    def nodes(group: _Namespace) -> list[TreeItem]:
        found = []
        bans: dict[str, None] = {}
        for (name, _), member in group.members.items():
            if isinstance(member, _Namespace):
                note = "" if member.selector is None else f"one of{_when(space, member.selector)}"
                found.append(TreeItem(name, note, nodes(member), marked=group.selector is not None))
            else:
                found.append(TreeItem(name, _range(space, member) + _when(space, member)))
                bans |= dict.fromkeys(_clauses(space, ban) for ban in space.forbidden(member))
        if group.selector is not None:
            bans |= dict.fromkeys(_clauses(space, ban) for ban in space.forbidden(group.selector))
        return found + [TreeItem("", f"never {ban}") for ban in bans]

    caption = f"Varying: {counted(len(space.varying), 'parameter')}."
    return Tree("Search space", caption, nodes(_grouped(space)))


def config_tree(space: Parameters, point: np.ndarray, title: str, caption: str) -> Tree:
    def nodes(group: _Namespace) -> list[TreeItem]:
        found = []
        for (name, _), member in group.members.items():
            if not isinstance(member, _Namespace):
                if not math.isnan(point[member]):
                    found.append(TreeItem(name, space.text(member, point[member])))
            elif member.selector is None:
                if children := nodes(member):  # the chosen branch is named by its choice
                    found += (
                        children if group.selector is not None else [TreeItem(name, "", children)]
                    )
            elif not math.isnan(code := point[member.selector]):
                found.append(TreeItem(name, space.text(member.selector, code), nodes(member), True))
        return found

    return Tree(title, caption, nodes(_grouped(space)))


def _grouped(space: Parameters) -> _Namespace:
    root = _Namespace()
    for index, name in enumerate(space.names):
        group, rest = root, name
        while ":" in rest:
            # A branch's own name may hold a colon.
            branches = [] if group.selector is None else space.options[group.selector]
            heads = [branch for branch in branches if rest.startswith(f"{branch}:")]
            head = max(heads, key=len, default=rest.partition(":")[0])
            group, rest = group.group(head), rest[len(head) + 1 :]
        if rest == SELECTOR and index in space.options:
            group.selector = index
            for branch in space.options[index]:
                group.group(branch)
        else:
            group.members[rest, False] = index
    return root


def _range(space: Parameters, index: int) -> str:
    entry = space.entries[index]
    if index not in space.varying:
        return f"always {space.text(index, entry.get('low', 0))}"
    if index in space.options:
        options = space.options[index]
        more = len(options) - _MAX_OPTIONS
        listed = " | ".join(shortened(option) for option in options[:_MAX_OPTIONS])
        return listed + (f" and {more:,} more" if more > 0 else "")
    parts = [f"{space.text(index, entry['low'])} to {space.text(index, entry['high'])}"]
    if step := entry["step"]:
        is_every_integer = entry["type"] == "int" and step == 1
        parts.append("integer" if is_every_integer else f"in steps of {number(step)}")
    return ", ".join(parts + ["log scale"] * entry["log"])


def _when(space: Parameters, index: int) -> str:
    """The conditions that the parameter's place in the tree does not already show."""
    name = space.names[index]
    shown = [
        (parent, codes)
        for parent, codes in space.conditions[index]
        if not name.startswith(f"{space.label(parent)}:{space.text(parent, codes[0])}:")
    ]
    return f", if {_clauses(space, shown)}" if shown else ""


def _clauses(space: Parameters, clauses: list[Clause]) -> str:
    return " and ".join(
        f"{space.label(index).rpartition(':')[2]} = "
        + " or ".join(space.text(index, code) for code in codes)
        for index, codes in clauses
    )
