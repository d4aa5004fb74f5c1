"""One candidate on one fold, for every target: together where its learner can, or in turn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fitsmith.evaluation.fitting import (
    Candidate,
    FoldFit,
    FoldJob,
    fit_fold,
    has_something_to_learn,
    label_losses,
)
from fitsmith.evaluation.out_of_fold import Scored, assemble
from fitsmith.learners import LEARNERS
from fitsmith.learners.early_stopping import Checkpoint
from fitsmith.learners.heads import fits_together, head
from fitsmith.learners.objectives import MEAN
from fitsmith.runtime import clock
from fitsmith.tabular.several.problem import JointProblem, TargetProblem

Settings = Mapping[int, tuple[Candidate, int | None]]
"""By target: the candidate, and the checkpoint at which a refit stops."""
SEPARATELY = "separately"
"""The setting of a candidate that fits each target alone, though its learner need not."""
_OVERRUN = 1.5
"""Of a job's time. Targets whose turn has not come by then do without this candidate."""
_LEAST_LOSS = 1e-3
"""For each row. A target that is all but perfectly predicted must not decide when all stop."""


@dataclass
class JointFit:
    fits: dict[int, FoldFit] = field(default_factory=dict)
    """By target. One that lacks rows in the fold, or time, has none."""
    together: list[list[int]] = field(default_factory=list)
    """The targets that share a trunk."""
    seconds: float = 0.0


@dataclass
class JointScored:
    scored: dict[int, Scored]
    seconds: float

    @property
    def predictions(self) -> dict[int, np.ndarray]:
        return {at: each.predictions for at, each in self.scored.items()}


def is_joint(candidate: Candidate) -> bool:
    return fits_together(candidate.learner) and not candidate.params.get(SEPARATELY)


def fit_targets(
    problem: JointProblem,
    candidate: Candidate,
    fold: int,
    seconds: float = math.inf,
    refits: Settings | None = None,
) -> JointFit:
    """A refit is only of the targets in `refits`."""
    LEARNERS[candidate.learner].import_libraries()
    started, result = clock.now(), JointFit()
    scored = (at for at, each in enumerate(problem.targets) if fold in each.folds)
    settings: Settings = refits or dict.fromkeys(scored, (candidate, None))
    groups = _groups(problem, candidate, fold, settings)
    for done, group in enumerate(groups):
        elapsed = clock.now() - started
        if done and elapsed > _OVERRUN * seconds:
            break
        share = (seconds - elapsed) / (len(groups) - done)
        own, last = settings[group[0]]
        targets = [problem.targets[at] for at in group]
        fits = _fit_together(problem, targets, own, fold, share, last) if len(group) > 1 else None
        if fits:
            result.together += [group] * (candidate.learner != "linear")
        else:
            fits = [fit_fold(each, own, fold, share / len(group), last) for each in targets]
        result.fits |= zip(group, fits, strict=True)
    result.seconds = clock.now() - started
    return result


def _groups(
    problem: JointProblem, candidate: Candidate, fold: int, settings: Settings
) -> list[list[int]]:
    """The targets that can share a fit. Only a network can leave out single cells."""
    groups: dict[object, list[int]] = {}
    is_network = candidate.learner == "neural_net"
    for at, (_, last_checkpoint) in settings.items():
        target = problem.targets[at]
        training = candidate.training_loss(target)
        suits = not training.relative and (is_network or training.objective == MEAN)
        shares = is_joint(candidate) and suits and np.ptp(target.y[target.split(fold)[0]])
        key = training.objective, last_checkpoint, is_network or hash(target.rows.tobytes())
        groups.setdefault(key if shares else at, []).append(at)
    return sorted(groups.values(), key=len, reverse=True)


def _fit_together(
    problem: JointProblem,
    targets: list[TargetProblem],
    candidate: Candidate,
    fold: int,
    seconds: float,
    last_checkpoint: int | None,
) -> list[FoldFit] | None:
    """None if there is nothing to learn from."""
    job, task = FoldJob(problem, candidate, fold, len(targets)), targets[0].task
    known = np.any([target.positions[job.used] >= 0 for target in targets], axis=0)
    if not known.any():  # in a sample
        return None
    job.used, job.weight, valid = job.used[known], job.weight[known], job.valid
    y, y_valid = (_scaled(targets, candidate, fold, rows) for rows in (job.used, valid))
    objective = candidate.training_loss(targets[0]).objective
    data = job.data(task.for_targets(len(targets)), objective, y, y_valid, problem.weight[valid])
    if not has_something_to_learn(data):
        return None
    fit = job.fit(candidate.learner, data, np.arange(task.n_classes), seconds, last_checkpoint)
    named = {"learner": candidate.learner}

    def own_fit(at: int, target: TargetProblem) -> FoldFit:
        checkpoints, scored = [], ~np.isnan(y_valid[:, at])
        for each in fit.checkpoints:
            predictions = each.predictions[scored, at] if len(valid) else each.predictions
            if task.is_classification:
                predictions = np.column_stack([1 - predictions, predictions])
            checkpoints.append(Checkpoint(each.index, predictions, head(each.state | named, at)))
        rows = {"rows": int((~np.isnan(y[:, at])).sum()), "offered": len(target.split(fold)[0])}
        return FoldFit(
            head(fit.shared, at) | rows, checkpoints, fit.params, fit.seconds / len(targets)
        )

    return [own_fit(at, target) for at, target in enumerate(targets)]


def _scaled(
    targets: list[TargetProblem], candidate: Candidate, fold: int, rows: np.ndarray
) -> np.ndarray:
    """Rows x targets, each on its own scale, with NaN where one is missing."""
    y = np.full((len(rows), len(targets)), np.nan, np.float32)
    for target, column in zip(targets, y.T, strict=True):
        positions, scaling = target.positions[rows], candidate.scaling(target)
        values = candidate.targets(target, positions[positions >= 0], fold)
        column[positions >= 0] = scaling.apply(values) if scaling else values
    return y


def assemble_targets(
    problem: JointProblem, candidate: Candidate, fits: dict[int, JointFit]
) -> JointScored:
    """Each target that was fitted in all of its folds."""
    stopped = _stopped_together(problem, candidate, fits)
    scored = {}
    for at, target in enumerate(problem.targets):
        folds = [fold for fold in target.folds if fold in fits]
        if folds and all(at in fits[fold].fits for fold in folds):
            scored[at] = assemble(
                target, candidate, {f: stopped.get((f, at), fits[f].fits[at]) for f in folds}
            )
    return JointScored(scored, sum(fit.seconds for fit in fits.values()))


def _stopped_together(
    problem: JointProblem, candidate: Candidate, fits: dict[int, JointFit]
) -> dict[tuple[int, int], FoldFit]:
    """By fold and target, the fits that share a trunk, with only the checkpoint best for them all.

    With a checkpoint for each target, the trunk would be stored and run many times.
    """
    shared = {
        (fold, at): fit.fits[at]
        for fold, fit in fits.items()
        for group in fit.together
        for at in group
    }
    losses = np.zeros(max((len(fit.checkpoints) for fit in shared.values()), default=0))
    if len(losses) < 2:
        return {}
    for (fold, number), fit in shared.items():
        target = problem.targets[number]
        valid = target.splits[fold][1]
        y = _scaled([target], candidate, fold, target.rows[valid])[:, 0]
        stack = np.array([fit.checkpoint(at).predictions for at in range(len(losses))])
        if target.task.is_classification:
            by_row = label_losses(y, stack[..., 1])
        else:
            by_row = candidate.training_loss(target).objective.by_row(y, stack)
        # Logarithms, so that a target counts by its relative gain however well it is predicted.
        losses += np.log(by_row @ target.weight[valid] + _LEAST_LOSS * len(valid))
    best = int(losses.argmin())
    return {key: replace(fit, checkpoints=[fit.checkpoint(best)]) for key, fit in shared.items()}
