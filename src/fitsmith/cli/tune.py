"""`fitsmith tune`: search a space for the arguments that give a command its lowest loss."""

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
    maximize: Annotated[bool, Option("--maximize", help="Seek the highest value.")] = False,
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
    """Tune any command that prints its loss on its last line.

    For example: fitsmith tune space.json --trials 50 -- python train.py --lr {lr}
    """
    from fitsmith.printing import printable
    from fitsmith.space import Space
    from fitsmith.study import Study, TrialsFailed
    from fitsmith.study.command import Command
    from fitsmith.workers import ClusterError

    parsed = Space(space)
    schedule = _read_fidelity(fidelity) if fidelity else None
    objective = Command(command, parsed, has_budget=schedule is not None, local=scheduler is None)
    if objective.unused:
        names = ", ".join(f"{{{name}}}" for name in objective.unused)
        warnings.warn(printable(f"the command never uses {names}"), stacklevel=1)
    study = Study(
        parsed,
        optimizer,
        seed,
        storage,
        maximize=maximize,
        noisy=noisy,
        fidelity=schedule,
        warm_start=warm_start,
    )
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
            max_initial_failures=max_initial_failures,
        )
        best = study.best_trial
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
