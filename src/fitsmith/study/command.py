"""A command line as an objective."""

import difflib
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith.runtime.interface import describe_exit
from fitsmith.space import Space
from fitsmith.space.hdl import SELECTOR
from fitsmith.study import command_output as reading
from fitsmith.study.command_process import CommandProcess
from fitsmith.study.trial import METRIC, Pruned, Trial

_ERROR_LINES = 20
_BRACES = re.compile(r"\{\{([\w:.-]+)\}\}|\{([^{}]+)\}")
# An argument that is a value and no more: `{lr}`, `--lr={lr}` or `lr={lr}`.
_VALUE_ARGUMENT = re.compile(r"([\w.+-]+=)?\{([\w:.-]+)\}")


class CommandFailed(Exception):
    """The command gave no loss."""


class Command:
    """Runs `arguments`, never through a shell, with each `{name}` replaced by its value.

    Unless it is `local`, the program need only exist where the workers are. The result is the
    number named `metric`, or else the last line. `maximize` is None if the user gave no direction.
    An ambiguous last line is refused, unless `last_line` says that it is the result. The
    `objectives` and `constraints` are read by name too. If it `prunes`, the objectives' values are
    reported as they are printed. `logs` is the folder that keeps the output.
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
        *,
        objectives: Sequence[str] = (),
        constraints: Sequence[str] = (),
        prunes: bool = False,
        logs: Path | None = None,
    ) -> None:
        self._objectives, self._constraints = list(objectives), list(constraints)
        self._prunes, self.logs = prunes, logs
        self._arguments, self._space = arguments, space
        self._metric, self._maximize, self._last_line = metric, maximize, last_line
        self._names_checked: set[str | None] = set()
        self._keys = {name: name for name in space.names}
        self._keys |= {name.removesuffix(f":{SELECTOR}"): name for name in space.names}
        self._known = {*self._keys, "config", "trial", "folder", *["budget"] * has_budget}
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

    def __call__(self, config: dict[str, Any], trial: Trial) -> Any:
        arguments = self._filled(config, trial)
        log = self.logs / str(trial.number) if self.logs else None
        with CommandProcess(arguments, log, unbuffered=self._prunes) as process:
            if self._prunes:
                self._follow(process, trial)
            code, (output, errors) = process.wait(), process.last_lines()
            if code == 0 and (result := self._read(process, output, errors)) is not None:
                return result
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
            stored = (trial.info or {}).get(METRIC)
            if stored and stored.casefold() != (self._metric or "").casefold():
                raise ValueError(
                    f"The file is a study of {stored!r}. Pass that as --metric, or give "
                    "--storage a new file."
                )

    def _follow(self, process: CommandProcess, trial: Trial) -> None:
        """Report the values in each line as it is printed. A line with no step has the next."""
        names, step = self._objectives or [self._metric or "loss"], 0.0
        for line in process.new_lines():
            printed_step, values = reading.read_progress(line, names)
            if values:
                step = step + 1 if printed_step is None else printed_step
                trial.report(values if self._objectives else values[names[0]], step)
                if trial.should_prune() and process.is_running():
                    raise Pruned

    def _read(self, process: CommandProcess, output: list[str], errors: list[str]) -> Any:
        """The result of a command that succeeded, or None if it printed none."""
        names = [*self._objectives, *self._constraints]
        named = {name: reading.read_metric(name, process.streams()) for name in names}
        result = reading.read_record(output) | named
        if self._objectives:
            return result
        if self._metric:
            value = reading.read_metric(self._metric, process.streams())
            result.pop("score", None)  # a study would take it for a second candidate
            return result | {"loss": value, METRIC: self._metric}
        if "loss" in result or ("score" in result and self._maximize):
            return result
        if not self._last_line:
            self._check_once(output, errors)
        loss = reading.read_last_line(output)
        return None if loss is None else result | {"loss": loss}

    def _check_once(self, output: list[str], errors: list[str]) -> None:
        """Checks each name once, so that a later trial's values cannot fail a good script."""
        if (name := reading.last_name(output)) is None or name not in self._names_checked:
            reading.check_last_line(output, errors, self._maximize)
            self._names_checked.add(name)

    def _filled(self, config: dict[str, Any], trial: Trial) -> list[str]:
        flat = self._space.flatten(self._space.encode(config))
        values: dict[str, Any] = {"config": config, "budget": trial.budget, "trial": trial.id}
        if "folder" not in self._keys and any("{folder}" in each for each in self._arguments):
            values["folder"] = trial.folder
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
