"""A command line as an objective."""

import difflib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from fitsmith.runtime.interface import describe_exit
from fitsmith.space import Space
from fitsmith.space.hdl import SELECTOR
from fitsmith.study.command_output import check_last_line, last_name, read_last_line, read_metric
from fitsmith.study.trial import Trial

_TAIL_BYTES = 65_536  # of the output, in which the last line is looked for
_ERROR_LINES = 20
_METRIC = "--metric"  # the key of `Trial.info` for its name; no command would print this key
_BRACES = re.compile(r"\{\{([\w:.-]+)\}\}|\{([^{}]+)\}")
# An argument that is a value and no more: `{lr}`, `--lr={lr}` or `lr={lr}`.
_VALUE_ARGUMENT = re.compile(r"([\w.+-]+=)?\{([\w:.-]+)\}")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


class CommandFailed(Exception):
    """The command gave no loss."""


class Command:
    """Runs `arguments`, never through a shell, with each `{name}` replaced by its value.

    Unless it is `local`, the program need only exist where the workers are. The result is the
    number named `metric`, or else the last line. `maximize` is None if the user gave no direction.
    An ambiguous last line is refused, unless `last_line` says that it is the result.
    """

    def __init__(
        self,
        arguments: list[str],
        space: Space,
        has_budget: bool,
        local: bool = True,
        metric: str | None = None,
        maximize: bool | None = None,
        last_line: bool = False,
    ) -> None:
        self._arguments, self._space = arguments, space
        self._metric, self._maximize, self._last_line = metric, maximize, last_line
        self._names_checked: set[str | None] = set()
        self._keys = {name: name for name in space.names}
        self._keys |= {name.removesuffix(f":{SELECTOR}"): name for name in space.names}
        self._known = {*self._keys, "config", *["budget"] * has_budget}
        used = {name for argument in arguments for _, name in _BRACES.findall(argument)}
        reached = (
            set(space.names)
            if "config" in used - set(self._keys)
            else set(map(self._keys.get, used))
        )
        # The parameters whose values the command never sees.
        self.unused = [
            c.name for c in space.columns if c.parameter.size > 1 and c.name not in reached
        ]
        for argument in arguments:
            if (match := _VALUE_ARGUMENT.fullmatch(argument)) and match[2] not in self._known:
                near = difflib.get_close_matches(match[2], self._known, 1)
                hint = (
                    f"did you mean {{{near[0]}}}?" if near else f"it has {', '.join(self._keys)}."
                )
                raise ValueError(
                    f"{{{match[2]}}} is not in the space: {hint} "
                    f"For the braces themselves, write {{{{{match[2]}}}}}"
                )
        if has_budget and "budget" not in used:
            raise ValueError("with a fidelity, the command must take {budget}")
        if has_budget and "budget" in self._keys:
            raise ValueError("with a fidelity, no parameter may be called 'budget'")
        if local and not _BRACES.search(arguments[0]) and not shutil.which(arguments[0]):
            raise ValueError(
                f"cannot run {arguments[0]!r}: no such program. Give the program and each of its "
                "arguments as separate words after --"
            )

    def __call__(self, config: dict[str, Any], budget: float | None = None) -> Any:
        # Files, not pipes: any amount of output fits, and a child left running cannot block us.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            arguments = self._filled(config, budget)
            code = subprocess.call(arguments, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
            output, errors = _last_lines(out), _last_lines(err)
            if code == 0 and self._metric:
                value = read_metric(self._metric, [_lines(out), _lines(err)])
                return {"loss": value, _METRIC: self._metric}
        if code == 0 and not self._last_line:
            self._check_once(output, errors)
        if code == 0 and (loss := read_last_line(output)) is not None:
            return loss
        if code:
            cause = describe_exit(code)
            cause += "".join(f": {line[:200]}" for line in (errors or output)[-1:])
        elif output:
            cause = f"the last line of output must be the loss, got {output[-1][:200]!r}"
        else:
            cause = "the last line of output must be the loss, got no output"
        failure = CommandFailed(cause)
        failure.add_note("\n".join([f"Command: {arguments}", *(errors or output)[-_ERROR_LINES:]]))
        raise failure

    def check_continues(self, history: list[Trial]) -> None:
        """Values of two metrics must not be compared in one study."""
        for trial in history:
            stored = (trial.info or {}).get(_METRIC)
            if stored and stored.casefold() != (self._metric or "").casefold():
                raise ValueError(
                    f"The file is a study of {stored!r}. Pass that as --metric, or give "
                    "--storage a new file."
                )

    def _check_once(self, output: list[str], errors: list[str]) -> None:
        """Checks each name once, so that a later trial's values cannot fail a good script."""
        if (name := last_name(output)) is None or name not in self._names_checked:
            check_last_line(output, errors, self._maximize)
            self._names_checked.add(name)

    def _filled(self, config: dict[str, Any], budget: float | None) -> list[str]:
        flat = self._space.flatten(self._space.encode(config))
        values = {"config": config, "budget": budget}
        values |= {name: flat.get(key, ...) for name, key in self._keys.items()}

        def fill(match: re.Match[str]) -> str:
            if match[1]:
                return match[0][1:-1]
            return _text(values[match[2]]) if match[2] in self._known else match[0]

        filled: list[str] = []
        for before, argument in zip(["", *self._arguments], self._arguments, strict=False):
            alone = _VALUE_ARGUMENT.fullmatch(argument)
            if not alone or values[alone[2]] is not ...:
                filled.append(_BRACES.sub(fill, argument))
            elif not alone[1] and re.fullmatch(r"--?\w[\w.-]*", before):
                filled.pop()  # an inactive parameter takes its option with it
        return filled


def _text(value: Any) -> str:
    if value is ...:
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    if isinstance(value, float) and value < 0:  # argparse takes -1e-05 for an option
        return np.format_float_positional(value, trim="0")
    return str(value)


def _lines(file: IO[bytes], start: int = 0) -> Iterator[str]:
    """Those that are not blank. A progress bar's carriage return ends a line too."""
    file.seek(start)
    for raw in file:
        yield from filter(str.strip, _COLOUR.sub("", raw.decode(errors="replace")).splitlines())


def _last_lines(file: IO[bytes]) -> list[str]:
    return list(_lines(file, max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES)))
