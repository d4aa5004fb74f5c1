"""`fitsmith tune`: search a space for the arguments that give a command its best result."""

import json
import re
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fitsmith.cli.options import Quiet, Scheduler

if TYPE_CHECKING:
    from fitsmith.study.fidelity import Fidelity
    from fitsmith.study.study import Callback
    from fitsmith.study.trial import Trial

_DEFAULT_TRIALS = 100


def tune(
    space: Annotated[Path, Argument(help="The search space, in JSON or YAML.")],
    command: Annotated[list[str], Argument(help="After --: the command, with {name} for values.")],
    trials: Annotated[
        int | None,
        Option(min=1, help="Trials in all, stored ones included. [default: 100 without --time]"),
    ] = None,
    time: Annotated[float | None, Option(help="Seconds for this run.")] = None,
    trial_timeout: Annotated[float | None, Option(help="Seconds before a trial is killed.")] = None,
    jobs: Annotated[int, Option(help="Trials to run at once; -1 for one on each core.")] = 1,
    scheduler: Scheduler = None,
    storage: Annotated[Path | None, Option(help="A SQLite file to save to and resume.")] = None,
    warm_start: Annotated[Path | None, Option(help="An earlier study's file.")] = None,
    optimizer: Annotated[str, Option(help="auto, tpe, etpe, gp, random, grid...")] = "auto",
    metric: Annotated[
        str | None,
        Option(metavar="NAME", help="The printed number to optimise.  [default: the last line]"),
    ] = None,
    last_line: Annotated[
        bool, Option("--last-line", help="The last line is the result, whatever else is printed.")
    ] = False,
    maximize: Annotated[
        bool | None,
        Option("--maximize/--minimize", help="Seek the highest value, or the lowest."),
    ] = None,
    noisy: Annotated[bool, Option("--noisy", help="Allow a config to be repeated.")] = False,
    fidelity: Annotated[
        str | None,
        Option(metavar="NAME:MIN:MAX[:ETA]", help="halving, hyperband or asha, for {budget}."),
    ] = None,
    max_initial_failures: Annotated[
        int, Option(min=1, help="Give up if the first so many trials fail.")
    ] = 10,
    seed: Annotated[int, Option(help="The optimiser's random seed.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    quiet: Quiet = False,
) -> None:
    """Tune any command that prints its loss on its last line, or a named metric.

    For example: fitsmith tune space.json --trials 50 -- python train.py --lr {lr}
    """
    from fitsmith.runtime import ClusterError
    from fitsmith.runtime.printing import printable
    from fitsmith.space import Space
    from fitsmith.study import Study, TrialsFailed
    from fitsmith.study.command import Command
    from fitsmith.study.command_output import AmbiguousResult

    parsed = Space(space)
    schedule = _read_fidelity(fidelity) if fidelity else None
    if metric and last_line:
        raise ValueError("Pass --metric or --last-line, not both.")
    if last_line and maximize is None:
        raise ValueError("With --last-line, pass --maximize or --minimize too.")
    if metric and maximize is None:
        maximize = _direction_of(metric, quiet)
    objective = Command(
        command, parsed, schedule is not None, scheduler is None, metric, maximize, last_line
    )
    if objective.unused:
        names = ", ".join(f"{{{name}}}" for name in objective.unused)
        warnings.warn(f"the command never uses {names}", stacklevel=1)
    new_file = storage if storage and not storage.expanduser().exists() else None
    study = Study(
        parsed,
        optimizer,
        seed,
        storage,
        maximize=bool(maximize),
        noisy=noisy,
        fidelity=schedule,
        warm_start=warm_start,
    )
    objective.check_continues(study.history)
    if trials is None and time is None:
        trials = _DEFAULT_TRIALS
    try:
        study.run(
            objective,
            trials,
            time,
            jobs,
            not quiet,
            trial_timeout=trial_timeout,
            isolate=True,  # even for one job, so that the command never outlives this process
            scheduler=scheduler,
            callbacks=_stop_if_ambiguous(),
            max_initial_failures=max_initial_failures,
        )
        best = study.best_trial
    except AmbiguousResult as error:
        states = {trial.state for trial in [*study.history, *study.pending]}
        if new_file and not states & {"complete", "running"}:
            new_file.expanduser().unlink()  # it would tie the next run to this run's direction
        raise ValueError(f"Stopped, because {error}") from None
    except TrialsFailed as error:
        # The first stack is fitsmith's own; any other is in the command's last output.
        message = re.sub(r"(?m)^Traceback .*\n( .*\n)+.*\n?", "", str(error), count=1)
        message = message.replace("max_initial_failures", "--max-initial-failures").rstrip()
        print(printable(f"Error: {message}"), file=sys.stderr)
        raise typer.Exit(1) from None
    except ClusterError:
        if study.history:
            print(study, file=sys.stderr)
        raise
    result = {"loss": best.loss, "config": best.config, "trial": best.number, "budget": best.budget}
    print(json.dumps(result, default=str) if as_json else study)
    if study.stop_reason == "interrupted":
        raise typer.Exit(130)


def _direction_of(metric: str, quiet: bool) -> bool:
    from fitsmith.study.command_output import higher_is_better

    if (maximize := higher_is_better(metric)) is None:
        raise ValueError(
            f"Pass --maximize if a higher {metric!r} is better, or --minimize if a lower one is."
        )
    if not quiet:
        doing, other = ("Maximising", "--minimize") if maximize else ("Minimising", "--maximize")
        print(f"{doing} {metric} ({other} overrides).", file=sys.stderr)
    return maximize


def _stop_if_ambiguous() -> "Callback":
    """Ambiguous output stops the study only until one trial has succeeded."""
    from fitsmith.study.command_output import AmbiguousResult

    any_read = False

    def check(_: object, trial: "Trial") -> None:
        nonlocal any_read
        any_read |= trial.state == "complete"
        kind, _, message = (trial.error or "").partition(": ")
        if kind == AmbiguousResult.__name__ and not any_read:
            raise AmbiguousResult(message)

    return check


def _read_fidelity(text: str) -> "Fidelity":
    from fitsmith.study.fidelity import FIDELITIES

    name, *fields = text.split(":")
    try:
        kind = FIDELITIES[name]
        low, high, *eta = (int(field) if field.isdigit() else float(field) for field in fields)
        (factor,) = eta or [kind.eta]
    except (KeyError, ValueError):
        raise ValueError(
            f"--fidelity must be NAME:MIN:MAX[:ETA] with a NAME of {', '.join(FIDELITIES)}, "
            f"such as hyperband:1:27; got {text!r}"
        ) from None
    return kind(low, high, factor)
