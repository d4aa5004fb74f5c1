"""`fitsmith tune`: search a space for the arguments that give a command its best result."""

import json
import math
import re
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from fitsmith.cli import tune_options as read
from fitsmith.cli.options import Quiet, Scheduler

if TYPE_CHECKING:
    from fitsmith.study.study import Callback, Study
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
    name: Annotated[str | None, Option(help="The study's name in that file.")] = None,
    logs: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep each trial's output.  [default: beside --storage]"),
    ] = None,
    initial_config: Annotated[
        list[str] | None,
        Option(metavar="JSON|FILE", help="A config to try first, or a file of some. Repeatable."),
    ] = None,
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
    objective: Annotated[
        list[str] | None,
        Option(metavar="NAME[:minimize|:maximize]", help="One of several printed objectives."),
    ] = None,
    constraint: Annotated[
        list[str] | None,
        Option(metavar="BOUND", help="On a printed number, such as 'ms<=20'. Repeatable."),
    ] = None,
    prune: Annotated[
        bool, Option("--prune", help="Stop a trial whose printed learning curve cannot win.")
    ] = False,
    noisy: Annotated[
        bool, Option("--noisy", help="Repeat promising configs, and choose by their means.")
    ] = False,
    fidelity: Annotated[
        str | None,
        Option(metavar="NAME:MIN:MAX[:ETA]", help="halving, hyperband or asha, for {budget}."),
    ] = None,
    max_initial_failures: Annotated[
        int, Option(min=1, help="Give up if the first so many trials fail.")
    ] = 10,
    max_repeated_failures: Annotated[
        int | None, Option(min=1, help="Stop if so many in a row fail alike.  [default: auto]")
    ] = None,
    retries: Annotated[int, Option(min=0, help="How often to rerun a trial that fails.")] = 0,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Run the stored study's failed trials again.")
    ] = False,
    seed: Annotated[int, Option(help="The optimiser's random seed.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    quiet: Quiet = False,
) -> None:
    """Tune any command that prints its loss on its last line, or a named metric.

    For example: fitsmith tune space.json --trials 50 -- python train.py --lr {lr}
    """
    from fitsmith.runtime import ClusterError
    from fitsmith.runtime.printing import printable
    from fitsmith.study import Study, TrialsFailed
    from fitsmith.study.command import Command
    from fitsmith.study.command_output import AmbiguousResult
    from fitsmith.study.lists import read_space

    parsed = read_space(space)
    schedule = read.fidelity(fidelity) if fidelity else None
    if objective and (metric or last_line or maximize is not None):
        raise ValueError("--objective replaces --metric, --last-line, --maximize and --minimize.")
    objectives, constraints = read.objectives(objective or []), read.constraints(constraint or [])
    if metric and last_line:
        raise ValueError("Pass --metric or --last-line, not both.")
    if last_line and maximize is None:
        raise ValueError("With --last-line, pass --maximize or --minimize too.")
    if metric and maximize is None:
        maximize = _direction_of(metric, quiet)
    program = Command(
        *(command, parsed, schedule is not None, scheduler is None, metric, maximize, last_line),
        objectives=list(objectives),
        constraints=list(constraints),
        prunes=prune,
        logs=logs and logs.expanduser().absolute(),
    )
    if program.unused:
        names = ", ".join(f"{{{unused}}}" for unused in program.unused)
        warnings.warn(f"the command never uses {names}", stacklevel=1)
    study = Study(
        parsed,
        optimizer,
        seed,
        storage,
        maximize=bool(maximize),
        noisy=noisy,
        fidelity=schedule,
        initial_configs=read.configs(initial_config or []),
        warm_start=warm_start,
        objectives=objectives or None,
        constraints=constraints,
        name=name,
    )
    is_new = not (study.history or study.pending or study.queue)
    program.check_continues(study.history)
    if logs is None and scheduler is None:  # a cluster's workers may not have the folder
        program.logs = study._store.folder / "logs"
    if retry_failed:
        study.retry_failed()
    if trials is None and time is None:
        trials = _DEFAULT_TRIALS
    try:
        study.run(
            program,
            trials,
            time,
            jobs,
            not quiet,
            trial_timeout=trial_timeout,
            isolate=True,  # even for one job, so that the command never outlives this process
            scheduler=scheduler,
            callbacks=_stop_if_ambiguous(),
            max_initial_failures=max_initial_failures,
            max_repeated_failures=max_repeated_failures or "auto",
            retries=retries,
        )
    except AmbiguousResult as error:
        states = {trial.state for trial in [*study.history, *study.pending]}
        if is_new and study._store.storage and not states & {"complete", "running"}:
            study._store.storage.delete()  # it would tie the next run to this run's direction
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
    if prune and study.history and not any(len(trial.curve) > 1 for trial in study.history):
        wanted = next(iter(objectives), metric or "loss")
        warnings.warn(
            f"Nothing could be pruned, as the command printed no {wanted!r} as it ran. Print it "
            "after each step, or pass --metric with the name that it has.",
            stacklevel=1,
        )
    if not quiet and program.logs and (logs or storage):
        print(printable(f"Each trial's output is in {program.logs}"), file=sys.stderr)
    if not as_json:
        print(study)
    best = _described(study.best_trial)
    if as_json:
        print(json.dumps(best | _summary(study), default=str))
    if study.stop_reason in ("interrupted", "failed"):
        raise typer.Exit(130 if study.stop_reason == "interrupted" else 1)


def _described(trial: "Trial") -> dict[str, Any]:
    from fitsmith.study.trial import METRIC

    info = {key: value for key, value in (trial.info or {}).items() if key != METRIC}
    result = {"loss": trial.loss, "config": trial.config, "trial": trial.number}
    return result | {"budget": trial.budget, "values": trial.values or {}, "info": info}


def _summary(study: "Study") -> dict[str, Any]:
    """What the whole study adds to its best trial."""
    summary: dict[str, Any] = {"loss": study.best_loss}
    if math.isfinite(study.best_standard_error):
        summary["standard_error"] = study.best_standard_error
    if study._store.goals.is_multi:
        summary["pareto_front"] = list(map(_described, study.best_trials))
    return summary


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
